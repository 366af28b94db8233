"""The cheapest expansion of one Gaussian: on a lattice, or in a Mercer basis."""

import math
from dataclasses import replace

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines import tuning
from kdcli.engines.accuracy import ROUNDING, Loss, Part
from kdcli.engines.features import LiftingMap
from kdcli.engines.gauss import mercer
from kdcli.engines.gauss.binning import REGION_BITS
from kdcli.engines.gauss.dense import Projection, three_extents
from kdcli.engines.gauss.lattice import Lattice, aliasing, spacing_for
from kdcli.engines.gauss.single import MOMENT_ROUNDING, SWEEP_ROUNDING
from kdcli.engines.gauss.slabs import DIFFERENCE_ROUNDING
from kdcli.engines.planning import costs
from kdcli.engines.planning.costs import Cost
from kdcli.engines.planning.plans import Choice
from kdcli.engines.workload import Workload
from kdcli.shapes.chunks import MOST_ATOMS_IN_A_CHUNK

# The sides of a box to try: on a lattice in nodes (up to a limit in widths), and else in widths.
_STRIDES, _WIDEST_BOX = (1, 2, 3, 4, 6), 2.2
_SIDES = (0.4, 0.55, 0.75, 1.05, 1.5)
# Box numbers must be exact in a float64.
_MOST_WIDTHS = 1e14
# The formula for aliasing is a leading term, which holds up to this.
_MOST_ALIASING = 0.02
# float32 is used down to this error. Its rounding then takes up to 0.27 of tol more. Weights that
# cancel less than is guessed leave that spare; where they do not, the run is repeated.
_LEAST_ERROR_FOR_SINGLE = 0.8 * SWEEP_ROUNDING
# A mixture's Gaussians each get a part of the error, but its rounding counts only once.
_BLURRED_ROOM = 3
# The copies of a lifted shape that are in memory at once, outside the tasks: on a lattice, one for
# each of two shapes; and in a basis, a few shapes with the planes that they are swept from.
_LATTICE_COPIES, _BASIS_COPIES = 2, 40
# A band's shape is held in layers, summed, and copied without its faint blocks.
_BAND_COPIES = 3


def best_side(workload: Workload, part: Part, extents: Floats, single: bool) -> tuple[Cost, float]:
    """The cheapest side for the boxes under a Mercer basis."""
    return min((costs.dense(workload, part, extents, single, side), side) for side in _SIDES)


def best_lattice(
    workload: Workload, part: Part, blurred: bool = False
) -> tuple[Cost, Lattice, Loss]:
    """Its cost is infinite if no lattice fits in memory. A `blurred` one serves a bundle."""
    width, weight, error, squared = part[:4]
    extents = three_extents(workload.low, workload.high, width)
    axes = int(np.count_nonzero(extents))
    spacing = spacing_for(min(squared, _MOST_ALIASING), axes)
    # A pair's D² is a sum of squared differences, while that of a band comes from three sums.
    loss = Loss(width, weight, error, aliasing(spacing, axes) + ROUNDING * (not workload.is_pair))
    best = Lattice(width, weight, workload.low, workload.high, spacing, 1, error)
    if extents.max() > _MOST_WIDTHS:
        return Cost(math.inf, 0), best, loss
    least = costs.lattice(workload, best)
    if _repays_single(workload, error * (_BLURRED_ROOM if blurred else 1), least):
        best = replace(best, in_single=True)
        least, loss = costs.lattice(workload, best), rounded_in_single(loss, DIFFERENCE_ROUNDING)
    best, least = _within_memory(workload, best, least)
    for stride in _STRIDES[1:]:
        if stride * spacing > _WIDEST_BOX:
            break
        candidate = replace(best, stride=stride)
        candidate, cost = _within_memory(workload, candidate, costs.lattice(workload, candidate))
        # Rounding windows to whole vectors makes the cost ragged, so one rise is not the end.
        if cost.seconds > 1.3 * least.seconds:
            break
        if cost.seconds < least.seconds:
            best, least = candidate, cost
    return least, best, loss


def _repays_single(workload: Workload, error: float, cost: Cost) -> bool:
    allowed = workload.in_bands and error >= _LEAST_ERROR_FOR_SINGLE
    return allowed and cost.seconds > tuning.LEAST_SECONDS_FOR_SINGLE


def rounded_in_single(loss: Loss, product_rounding: float = 0.0) -> Loss:
    return loss._replace(
        feature=math.hypot(loss.feature, MOMENT_ROUNDING),
        of_norm=math.hypot(SWEEP_ROUNDING, product_rounding),
    )


def _within_memory(workload: Workload, lattice: Lattice, cost: Cost) -> tuple[Lattice, Cost]:
    """The lattice with a limit on its tasks, and its cost, which is infinite if none fits."""
    nodes = three_extents(workload.low, workload.high, lattice.spacing * lattice.width)[0]
    # A band holds whole shapes. A pair holds one layer of regions of each, or one chunk's.
    held = _BAND_COPIES / _LATTICE_COPIES
    if workload.is_pair:
        regions = nodes / (lattice.stride * 2**REGION_BITS)
        chunks = min(workload.atoms / MOST_ATOMS_IN_A_CHUNK, nodes / lattice.windows[0])
        held = 1 / max(regions, chunks / 2, 1)
    room = 0.75 * workload.memory - _LATTICE_COPIES * cost.size * held
    tasks = room / costs.sweeping_bytes(workload, lattice, cost.size * min(held * 2, 1))
    # One task at a time leaves a second core idle.
    seconds = cost.seconds * (math.inf if tasks < 1 else 2 if tasks < 2 else 1)
    return replace(lattice, most_tasks=max(int(tasks), 1)), cost._replace(seconds=seconds)


def choose_gaussian(workload: Workload, part: Part) -> Choice:
    (width, weight, error), dropped = part[:3], part.dropped
    cost, lattice, loss = best_lattice(workload, part)
    best = Choice(cost, lambda: (lattice, [loss]))
    extents = three_extents(workload.low, workload.high, width)
    if workload.is_pair or not mercer.is_feasible(extents, dropped):
        return best
    cost, side = best_side(workload, part, extents, single=False)
    in_single = _repays_single(workload, error, cost) and workload.cells(width) > tuning.FEW_CELLS
    if in_single:
        cost, side = best_side(workload, part, extents, single=True)
    if cost.seconds > best.cost.seconds or _BASIS_COPIES * cost.size > workload.memory:
        return best

    def make() -> tuple[LiftingMap, list[Loss]]:
        basis = mercer.mercer_basis(workload.low, workload.high, width, dropped)
        grid, loss = basis.grid(side, error, weight), Loss(width, weight, error, basis.error**2)
        if in_single:
            return Projection(grid, basis.triples, (width, error)), [rounded_in_single(loss)]
        return Projection(grid, basis.triples), [loss]

    return Choice(cost, make)
