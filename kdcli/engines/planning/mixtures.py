"""Where to cut a mixture of Gaussians, and how finely to sum each of its terms."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.accuracy import FINEST_SHARE, ROUNDING, Loss, Part, Precision
from kdcli.engines.direct.summation import DirectSum
from kdcli.engines.features import total_weight
from kdcli.engines.gauss.mixture import Mixture, gaussian_mixture, remainder
from kdcli.engines.planning import costs
from kdcli.engines.planning.bundling import choose_bundle, choose_waves, crowding
from kdcli.engines.planning.costs import Cost
from kdcli.engines.planning.gaussians import choose_gaussian
from kdcli.engines.planning.plans import Choice, Choices
from kdcli.engines.planning.resolution import Resolution
from kdcli.engines.workload import Workload
from kdcli.kernels.catalogue import Kernel
from kdcli.shapes.atoms import Atoms

# What vectors may lose is shared by the trapezoid rule and the Gaussians: 0.25 + 0.7 < 1.
_RULE_SHARE, _FEATURE_SHARE = 0.25, 0.7
# What D² may lose is shared by the Gaussians and by the tail, which is either summed pair by pair
# or left out. 0.3 + 0.3 leaves room for error in the guesses of what each term holds.
_SQUARED_SHARE, _REMAINDER_SHARE, _LEFT_OUT_SHARE = 0.3, 0.3, 0.1
# The losses of about this many terms add up.
_TERMS = 40
# No term is summed more roughly than this, where the bounds on moments and windows still hold.
_ROUGHEST = 3e-3
# A wider remainder, in σ, still holds the kernel's shoulder, which no short polynomial follows.
_WIDEST_REMAINDER = 0.4
_REMAINDER_NANOSECONDS = 2.0


def choose_mixture(
    kernel: Kernel, sigma: float, precision: Precision, workload: Workload, rival: float
) -> Choices:
    """Gaussians from the widest down, until the direct sum can take the rest more cheaply."""
    # The rule's ripple in r is under 1/300 of its error, and the remainder's polynomial misses it.
    fit = max(min(_RULE_SHARE * precision.feature, 300 * precision.squared), 1e-14)
    mixture = gaussian_mixture(kernel, _diameter(workload, sigma), len(workload.low), fit)
    terms, whole = _terms(kernel, mixture, sigma, precision.feature, precision.squared, workload)
    allowed = precision.squared * whole
    widest_cut = min(workload.diameter, _WIDEST_REMAINDER * sigma if kernel.has_sigma else math.inf)
    best = Choices([], math.inf)
    if bundle := choose_waves(terms, whole, _REMAINDER_SHARE * allowed, workload):
        chosen = [*_constant(mixture.constant, workload), bundle]
        best = Choices(chosen, _seconds(workload, chosen))
    for count, chosen in enumerate(_choices(mixture.constant, terms, workload), 1):
        seconds, width = _seconds(workload, chosen), terms[count - 1].width
        if seconds >= min(best.seconds, rival):
            break
        tail = mixture.weights[count:]
        if tail.sum() * crowding(workload, width) < _LEFT_OUT_SHARE * allowed:
            losses = [Loss(term.width, tail.sum(), 0.0, 1.0) for term in terms[count : count + 1]]
            return Choices([*chosen, _free(None, losses)], seconds)
        if width <= widest_cut:
            # The remainder reaches about four widths, and its error counts for every pair in reach.
            level = _REMAINDER_SHARE * allowed / crowding(workload, 4 * width)
            rest = _remainder(mixture, count, min(level, tail[0] / 100), sigma, fit, workload)
            if seconds + rest.cost.seconds < best.seconds:
                best = Choices([*chosen, rest], seconds + rest.cost.seconds)
    return best


def choose_folded(
    kernel: Kernel, sigma: float, precision: Precision, workload: Workload, resolution: Resolution
) -> Choices:
    """Gaussians down to the resolved width, with the narrower ones folded into the last.

    The last gains the weight that keeps their integral over a flat cell. So nothing is lost where
    shapes are smooth on that scale, unless they also pass that close to each other.
    """
    narrowest, fit = resolution.length / sigma, max(_RULE_SHARE * precision.feature, 1e-14)
    # The Gaussians that are wider than the shapes are merged, and the last must not be among them.
    diameter = max(_diameter(workload, sigma), 2 * narrowest)
    mixture = gaussian_mixture(kernel, diameter, len(workload.low), fit, narrowest)
    count = int(np.count_nonzero(mixture.widths > narrowest * 0.999))
    widths, tail = mixture.widths[count:], mixture.weights[count:]
    gained = tail @ (widths / narrowest) ** resolution.order
    weights = np.append(mixture.weights[: count - 1], mixture.weights[count - 1] + gained)
    folded = Mixture(mixture.constant, mixture.rates[:count], weights)
    # The tail is by far the largest error in D², so the Gaussians may add a little to it.
    squared = max(precision.squared, resolution.share_at(resolution.length) / 4)
    terms, _ = _terms(kernel, folded, sigma, precision.feature, squared, workload)
    *_, chosen = _choices(mixture.constant, terms, workload)
    # Shapes need not be smooth, so all of the tail counts as an error in D². For shapes that are
    # alike that is at most the sum of their squared norms, or half of (‖P‖ + ‖Q‖)². The atoms show
    # nothing below a third of the last width, so terms past the fourth are counted with it.
    parts = zip(sigma * widths[:4], [*tail[:3], tail[3:].sum()], strict=False)
    losses = [Loss(width, peak, 0.0, 0.5) for width, peak in parts]
    tip = partial(_counterweight, tail.sum() - gained) if kernel.conditional else None
    return Choices([*chosen, _free(tip, losses)], _seconds(workload, chosen))


def _diameter(workload: Workload, sigma: float) -> float:
    return max(workload.diameter / sigma, 1e-9)


def _terms(
    kernel: Kernel,
    mixture: Mixture,
    sigma: float,
    feature: float,
    squared: float,
    workload: Workload,
) -> tuple[list[Part], float]:
    """Each Gaussian with what it may lose, and the squared gross norm of a unit of mass."""
    widths = sigma * mixture.widths
    held = np.ones(len(widths))
    if kernel.conditional:
        # The weights sum to 0, so a wide term sees only their spread, about a quarter of the box.
        held = np.minimum((workload.diameter / 4 / widths) ** 2 + 1e-12, 1)
    parts = mixture.weights * held * [crowding(workload, width) for width in widths.tolist()]
    whole = parts.sum() + mixture.constant
    # Every term may lose the same amount, so one that holds little of the norm may be rough.
    slacks = np.maximum(np.sqrt(whole / (_TERMS * parts)), 0.7)
    errors = np.minimum(_FEATURE_SHARE * feature * slacks, _ROUGHEST) * np.sqrt(held)
    squares = np.minimum(_SQUARED_SHARE * squared * slacks**2, _ROUGHEST) * held
    errors = np.maximum(errors, FINEST_SHARE)
    columns = np.array([widths, mixture.weights, errors, squares, held])
    return [Part(*row) for row in columns.T.tolist()], float(whole)


def _choices(constant: float, terms: list[Part], workload: Workload) -> Iterator[list[Choice]]:
    """The cheapest way that is found to sum the first term, the first two, and so on."""
    chosen = first = _constant(constant, workload)
    for count, term in enumerate(terms, 1):
        chosen = [*chosen, _alone(term, workload)]
        if together := choose_bundle(terms[:count], workload):
            chosen = min(chosen, [*first, together], key=partial(_seconds, workload))
        yield chosen


def _seconds(workload: Workload, choices: list[Choice]) -> float:
    size = sum(choice.cost.size for choice in choices)
    return sum(choice.cost.seconds for choice in choices) + costs.spilling(workload, size)


def _alone(term: Part, workload: Workload) -> Choice:
    choice = choose_gaussian(workload, term)

    def make() -> tuple[Any, list[Loss]]:
        part, [loss] = choice.make()
        return part, [term.discounted(loss, workload.diameter)]

    return Choice(choice.cost, make)


def _constant(weight: float, workload: Workload) -> list[Choice]:
    loss = Loss(2 * workload.diameter or 1.0, weight, 0.0, 0.0)
    return [_free(partial(total_weight, weight), [loss])] if weight else []


def _free(part: Any, losses: list[Loss]) -> Choice:
    """A part that takes no time to speak of, or with None one that is left out."""
    return Choice(Cost(0.0, 8.0), lambda: (part, losses))


def _counterweight(weight: float, atoms: Atoms) -> Floats:
    """The counterweight is a point, so its norm needs the cusp's tip, which folding took off."""
    is_there = not atoms.positions[-1].any()
    return atoms.weights[-1:].ravel() * (math.sqrt(weight) * is_there)


def _remainder(
    mixture: Mixture, first: int, level: float, sigma: float, fit: float, workload: Workload
) -> Choice:
    def make() -> tuple[DirectSum, list[Loss]]:
        program, reach, error = remainder(mixture, first, level, sigma)
        # Its error is spread over its reach, where it averages about a twentieth of its peak.
        peak = mixture.weights[first:].sum() / 20
        loss = Loss(reach * sigma, peak, fit, error / peak + 20 * ROUNDING)
        return DirectSum(program, reach * sigma, len(workload.low)), [loss]

    reach = sigma * mixture.tail_reach(first, level)
    return Choice(costs.direct(workload, reach, _REMAINDER_NANOSECONDS), make)
