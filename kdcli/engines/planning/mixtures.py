"""Where to cut a mixture of Gaussians, and how finely to sum each of its terms."""

import math
from functools import partial
from typing import Any

import numpy as np

from kdcli.engines.accuracy import FINEST_SHARE, ROUNDING, Loss, Precision
from kdcli.engines.direct import DirectSum
from kdcli.engines.features import total_weight
from kdcli.engines.mixture import Mixture, gaussian_mixture, remainder
from kdcli.engines.planning import costs
from kdcli.engines.planning.costs import Cost
from kdcli.engines.planning.gaussians import choose_gaussian
from kdcli.engines.planning.plans import Choice, Choices
from kdcli.engines.workload import Workload
from kdcli.kernels.catalogue import ENERGY, Kernel

_REMAINDER_NANOSECONDS = 2.0
# The losses of about this many terms add up.
_TERMS = 40


def choose_mixture(
    kernel: Kernel, sigma: float, precision: Precision, load: Workload, rival: float
) -> Choices:
    """Gaussians from the widest down, until the direct sum can take the rest more cheaply."""
    # The rule's ripple in r is a thousandth of its error, and the remainder's polynomial misses it.
    fit = max(min(precision.feature / 4, 300 * precision.squared), 1e-14)
    mixture = gaussian_mixture(kernel, max(load.diameter / sigma, 1e-9), len(load.low), fit)
    widths = sigma / np.sqrt(mixture.rates)
    # Under `energy` the weights sum to 0, so a wide term holds far less of the norm than it weighs.
    held = (
        np.minimum((load.diameter / 4 / widths) ** 2 + 1e-12, 1) if kernel == ENERGY else widths**0
    )
    crowds = np.array([load.share_within(width) + 1 / load.atoms for width in widths.tolist()])
    whole = (mixture.weights * held) @ crowds + mixture.constant
    # A term that holds little of the norm may be rough.
    slack = np.sqrt(whole / (_TERMS * mixture.weights * held * crowds))
    slack = np.clip(slack, 0.7, 1e-3 / precision.feature) * np.sqrt(held)
    chosen = [_constant(mixture.constant, 1e9 * widths[0], fit, load)] if mixture.constant else []
    best = Choices([], math.inf)
    for n, width in enumerate(widths.tolist()):
        error, squared = 0.7 * precision.feature * slack[n], 0.3 * precision.squared * slack[n] ** 2
        # Without a small term's κ, the norm that the promise is held to is only a little lower.
        once = not load.needs_kappas and slack[n] > 2 and width < load.diameter / 15
        choice = choose_gaussian(
            load, width, mixture.weights[n], max(error, FINEST_SHARE), squared, once
        )
        chosen.append(choice._replace(make=partial(_discounted, choice, held[n])))
        work, size, _ = np.sum([each.cost for each in chosen], axis=0).tolist()
        seconds = work + costs.spilling(load, size)
        if seconds >= min(best.seconds, rival):
            break
        if mixture.weights[n + 1 :].sum() < 1e-3 * precision.twins * whole:
            return Choices(chosen, seconds)
        # Wider remainders still hold the kernel's shoulder, which no short polynomial follows.
        if width <= min(load.diameter, 0.4 * sigma if kernel.has_sigma else math.inf):
            share = load.share_within(4 * width) + 1 / load.atoms
            level = min(0.3 * precision.squared * whole / share, 0.01 * mixture.weights[n + 1])
            rest = _remainder(mixture, n + 1, level, sigma, fit, load)
            if seconds + rest.cost.seconds < best.seconds:
                best = Choices([*chosen, rest], seconds + rest.cost.seconds)
    return best._replace(counterweighted=kernel == ENERGY)


def _discounted(choice: Choice, held: float) -> tuple[Any, Loss]:
    """The same absolute loss, as a share of a gross norm that is `held` times smaller."""
    part, (width, peak, feature, squared) = choice.make()
    return part, Loss(width, peak * held, feature / held**0.5, squared / held)


def _constant(weight: float, width: float, error: float, load: Workload) -> Choice:
    made = partial(total_weight, weight), Loss(width, weight, error, 0.0)
    return Choice(Cost(0.0, 8 * load.channels), lambda: made)


def _remainder(
    mixture: Mixture, first: int, level: float, sigma: float, fit: float, load: Workload
) -> Choice:
    def make() -> tuple[DirectSum, Loss]:
        program, reach, error = remainder(mixture, first, level, sigma)
        # Its error is spread over its reach, but its share of the norm is far smaller.
        peak = mixture.weights[first:].sum() / 20
        loss = Loss(reach * sigma, peak, fit, error / peak + 20 * ROUNDING)
        return DirectSum(program, reach * sigma, len(load.low)), loss

    reach = sigma * mixture.tail_reach(first, level)
    return Choice(costs.direct(load, reach, _REMAINDER_NANOSECONDS), make)
