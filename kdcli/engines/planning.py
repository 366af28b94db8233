"""The choice between the engines, and of their parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines import costs, mercer
from kdcli.engines.accuracy import FINEST_SHARE, ROUNDING, Loss, Precision
from kdcli.engines.binning import REGION_BITS
from kdcli.engines.costs import Cost
from kdcli.engines.dense import project, three_extents
from kdcli.engines.direct import DirectSum
from kdcli.engines.features import Features, total_weight
from kdcli.engines.lattice import Lattice, aliasing, spacing_for
from kdcli.engines.mixture import gaussian_mixture, remainder
from kdcli.engines.pair_loops import NO_SERIES, gaussian_series
from kdcli.engines.terms import Term
from kdcli.engines.tiles import TILE
from kdcli.engines.workload import Workload
from kdcli.errors import KdcliError
from kdcli.kernels import smoothness
from kdcli.kernels.catalogue import GAUSSIAN, Kernel
from kdcli.shapes.atoms import Atoms

_STRIDES, _WIDEST_BOX = (1, 2, 3, 4, 6), 2.2
# Lifting only the difference of two shapes saves sweeps, not moments. Seconds for each atom:
_WORTH_SCOUTING = 4e-7
_SIDES = (0.4, 0.55, 0.75, 1.05, 1.5)
# Below these, planning an expansion would take longer than the direct sum.
_QUICK_SECONDS, _QUICK_MIXTURE_SECONDS = 2e-3, 0.1
# Box numbers must be exact in a float64.
_MOST_WIDTHS = 1e14
_REMAINDER_NANOSECONDS, _SERIES_NANOSECONDS = 2.0, 0.02
_ATOMS_FOR_SERIES = 1000

Lift = Callable[[Atoms], Floats]


@dataclass(frozen=True)
class Plan:
    engine: str
    terms: list[Term]
    losses: list[Loss]
    cost: Cost
    band_size: float  # the bytes of each shape that stay in memory until its band is full
    positive: bool  # whether κ(P, P) is the gross norm of positive weights
    scout: tuple[Lattice, Loss] | None = None  # finds a norm roughly, where the terms find none


class _Choice(NamedTuple):
    """A way to sum one Gaussian. Making it can wait until it has been chosen."""

    cost: Cost
    make: Callable[[], tuple[Lattice | Lift, Loss]]


def can_expand(kernel: Kernel, load: Workload) -> bool:
    return (kernel == GAUSSIAN or kernel.mixing is not None) and len(load.low) <= 3


def plan(kernel: Kernel, sigma: float, precision: Precision, load: Workload, engine: str) -> Plan:
    if engine == "expansion" and not can_expand(kernel, load):
        raise KdcliError(
            f"the expansion engine cannot sum {kernel.name!r} in {len(load.low)}-D: it takes the "
            "Gaussian, Laplacian, Cauchy, Matérn and energy kernels up to 3-D; use --engine auto"
        )
    direct = _direct(kernel, sigma, precision, load)
    quick = _QUICK_SECONDS if kernel == GAUSSIAN else _QUICK_MIXTURE_SECONDS
    if engine == "auto" and (direct.cost.seconds < quick or not can_expand(kernel, load)):
        return direct
    if engine == "direct":
        return direct
    if kernel == GAUSSIAN:
        expansion = _one_gaussian(sigma, precision, load)
    else:
        rival = direct.cost.seconds if engine == "auto" else math.inf
        expansion = _mixture(kernel, sigma, precision, load, rival)
    if engine == "auto" and direct.cost.seconds <= expansion.seconds:
        return direct
    if expansion.seconds == math.inf:
        raise KdcliError(
            "σ is too narrow here for the expansion engine to fit in memory; "
            "use --engine auto, or raise --max-memory"
        )
    return expansion.plan()


def _direct(kernel: Kernel, sigma: float, precision: Precision, load: Workload) -> Plan:
    diameter = load.diameter / sigma
    peak = smoothness.peak(kernel, diameter)
    # Under a long tail, every skipped pair can count.
    level = peak * precision.twins / (100 if kernel == GAUSSIAN else max(load.atoms, 100))
    reach = sigma * smoothness.reach(kernel, level)
    skips = reach < load.diameter
    program, squared = kernel.program(sigma), ROUNDING + skips * precision.twins / 10
    series, nanoseconds = NO_SERIES, program.nanoseconds()
    dense = len(load.low) <= 3 and load.atoms > _ATOMS_FOR_SERIES
    if kernel == GAUSSIAN and dense and load.radius_holding(TILE) < sigma / 4:
        series, nanoseconds = gaussian_series(sigma, precision.squared / 4), _SERIES_NANOSECONDS
        squared += precision.squared / 4
    term = DirectSum(program, reach if skips else math.inf, len(load.low), series)
    width = max(min(smoothness.reach(kernel, 0.37 * peak), 4 * diameter), 1e-12) * sigma
    loss, cost = Loss(width, peak, 0.0, squared), costs.direct(load, reach, nanoseconds)
    positive = smoothness.is_positive(kernel)
    return Plan("direct", [term], [loss], cost, cost.size, positive)


def best_side(
    load: Workload, width: float, extents: Floats, error: float, dropped: float
) -> tuple[Cost, float]:
    """The cheapest side for the boxes under a Mercer basis."""
    return min((costs.dense(load, width, extents, side, error, dropped), side) for side in _SIDES)


def _one_gaussian(sigma: float, precision: Precision, load: Workload) -> "_Choices":
    both = _gaussian(load, sigma, 1.0, precision.feature, precision.squared)
    if load.needs_kappas or both.cost.seconds < _WORTH_SCOUTING * load.atoms + 4e-3:
        return _Choices([both], None, both.cost.seconds)
    # The promise still needs a norm, but a rough one from below will do.
    once = _gaussian(load, sigma, 1.0, precision.feature, precision.squared, True)
    rough = 0.03 / precision.cancellation
    scout = _gaussian(load, sigma, 1.0, rough, rough / precision.cancellation)
    seconds = once.cost.seconds + scout.cost.seconds / 2
    if seconds < both.cost.seconds:
        return _Choices([once], None, seconds, scout)
    return _Choices([both], None, both.cost.seconds)


def _gaussian(
    load: Workload,
    width: float,
    weight: float,
    error: float,
    squared: float,
    by_difference: bool = False,
) -> _Choice:
    extents = three_extents(load.low, load.high, width)
    axes = int(np.count_nonzero(extents))
    spacing = spacing_for(min(squared, 0.02), axes)
    loss = Loss(width, weight, error, aliasing(spacing, axes) + ROUNDING * (not load.is_pair))
    best = _Choice(Cost(math.inf, 0), lambda: (term, loss))
    if extents.max() > _MOST_WIDTHS:
        return best
    for stride in _STRIDES:
        candidate = Lattice(
            width, weight, load.low, load.high, spacing, stride, error, by_difference
        )
        cost = costs.lattice(load, candidate)
        # Rounding windows to whole vectors makes the cost ragged, so one rise is not the end.
        if cost.seconds > 1.3 * best.cost.seconds or stride * spacing > _WIDEST_BOX:
            break
        if cost.seconds < best.cost.seconds:
            term, best = candidate, best._replace(cost=cost)
    # A pair holds one layer of regions of each shape; a collection, whole shapes and their pieces.
    layers = (
        max(np.median(extents) / (term.stride * spacing * 2**REGION_BITS), 1)
        if load.is_pair
        else 0.5
    )
    if 3 * best.cost.size / layers > load.memory:
        best = best._replace(cost=Cost(math.inf, 0))
    # Dropping eigenfunctions is a projection, so what it loses is an error in D², not in D.
    dropped = min(max(squared**0.5, FINEST_SHARE), 0.01)
    if load.is_pair or not mercer.is_feasible(extents, dropped):
        return best
    cost, side = best_side(load, width, extents, error, dropped)
    if cost.seconds > best.cost.seconds or 40 * cost.size > load.memory:
        return best

    def make() -> tuple[Lift, Loss]:
        basis = mercer.mercer_basis(load.low, load.high, width, dropped)
        lift = partial(project, basis.grid(side, error, weight), basis.triples)
        return lift, Loss(width, weight, error, basis.error**2)

    return _Choice(cost, make)


class _Choices(NamedTuple):
    gaussians: list[_Choice]
    rest: Callable[[], tuple[DirectSum, Loss, Cost]] | None
    seconds: float
    scout: _Choice | None = None

    def plan(self) -> Plan:
        made = [choice.make() for choice in self.gaussians]
        terms: list[Term] = [part for part, _ in made if isinstance(part, Lattice)]
        maps = [part for part, _ in made if not isinstance(part, Lattice)]
        losses = [loss for _, loss in made]
        sizes = [choice.cost.size for choice in self.gaussians]
        held = sum(size for size, (part, _) in zip(sizes, made, strict=True) if part in maps)
        if maps:
            terms.append(Features(maps))
        if self.rest:
            term, loss, cost = self.rest()
            terms, losses, sizes, held = (
                [*terms, term],
                [*losses, loss],
                [*sizes, cost.size],
                held + cost.size,
            )
        lifting = sum(choice.cost.lifting for choice in self.gaussians)
        total = Cost(self.seconds, sum(sizes), lifting)
        scout: Any = self.scout and self.scout.make()
        return Plan("expansion", terms, losses, total, held, len(losses) == 1 and not scout, scout)


def _mixture(
    kernel: Kernel, sigma: float, precision: Precision, load: Workload, rival: float
) -> _Choices:
    """Gaussians from the widest down, until the direct sum can take the rest more cheaply."""
    # The rule's ripple in r is a thousandth of its error, and the remainder's polynomial misses it.
    fit = max(min(precision.feature / 4, 300 * precision.squared), 1e-14)
    mixture = gaussian_mixture(kernel, max(load.diameter / sigma, 1e-9), len(load.low), fit)
    widths = sigma / np.sqrt(mixture.rates)
    crowds = np.array([load.share_within(width) + 1 / load.atoms for width in widths.tolist()])
    whole = mixture.weights @ crowds + mixture.constant
    # A term that holds little of the norm may be rough.
    slack = np.clip(np.sqrt(whole / (40 * mixture.weights * crowds)), 0.7, 1e-3 / precision.feature)
    chosen: list[_Choice] = []
    if mixture.constant:
        constant = (
            partial(total_weight, mixture.constant),
            Loss(1e9 * widths[0], mixture.constant, fit, 0.0),
        )
        chosen.append(_Choice(Cost(0.0, 8 * load.channels), lambda: constant))
    best, seconds = _Choices([], None, math.inf), 0.0
    for n, (width, weight) in enumerate(
        zip(widths.tolist(), mixture.weights.tolist(), strict=True)
    ):
        error, squared = 0.7 * precision.feature * slack[n], 0.3 * precision.squared * slack[n] ** 2
        # Without a small term's κ, the norm that the promise is held to is only a little lower.
        by_difference = not load.needs_kappas and slack[n] > 2
        chosen.append(_gaussian(load, width, weight, error, squared, by_difference))
        seconds += chosen[-1].cost.seconds
        if seconds >= min(best.seconds, rival):
            break
        if mixture.weights[n + 1 :].sum() < 1e-3 * precision.twins * whole:
            return _Choices(chosen, None, seconds)
        # Wider remainders still hold the kernel's shoulder, which no short polynomial follows.
        if width > min(load.diameter, 0.4 * sigma if kernel.has_sigma else math.inf):
            continue
        level = 0.3 * precision.squared * whole / (load.share_within(4 * width) + 1 / load.atoms)
        level = min(level, 0.01 * mixture.weights[n + 1])
        cost = costs.direct(load, sigma * mixture.tail_reach(n + 1, level), _REMAINDER_NANOSECONDS)

        def rest(
            first: int = n + 1, level: float = level, cost: Cost = cost
        ) -> tuple[DirectSum, Loss, Cost]:
            program, reach, error = remainder(mixture, first, level, sigma)
            # Its error is spread over its reach, but its share of the norm is far smaller.
            peak = mixture.weights[first:].sum() / 20
            loss = Loss(reach * sigma, peak, fit, error / peak + 20 * ROUNDING)
            return DirectSum(program, reach * sigma, len(load.low)), loss, cost

        if seconds + cost.seconds < best.seconds:
            best = _Choices(chosen.copy(), rest, seconds + cost.seconds)
    return best
