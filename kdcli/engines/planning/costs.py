"""What each way of summing would cost, in seconds on one core and bytes for each shape.

Each cost counts units of work and prices them by RATES, which `benchmarks/cost_model.py` fits to
timings. `benchmarks/scaling.py choice` checks the choices that they lead to. They steer speed,
never accuracy.
"""

import math
from typing import NamedTuple

from kdcli.arrays import Floats
from kdcli.engines.accuracy import Part
from kdcli.engines.direct.summation import pair_seconds
from kdcli.engines.direct.tiles import GROUP, TILE
from kdcli.engines.gauss import mercer
from kdcli.engines.gauss.dense import boxes_along, dense_steps, three_extents
from kdcli.engines.gauss.grid import Staircase, block_sides, padded
from kdcli.engines.gauss.lattice import Lattice
from kdcli.engines.workload import Workload
from kdcli.runtime.products import NODE_TILE, ROWS
from kdcli.runtime.simd import LANES
from kdcli.shapes.chunks import MOST_ATOMS_IN_A_CHUNK
from kdcli.shapes.quadrature import COPIES_IN_MEMORY


class Rates(NamedTuple):
    """Seconds for one unit of each kind of work."""

    call: float  # the Python round one lifting
    atom: float  # sorting it into its box, and its fading factor
    atom_value: float  # one of its polynomials, or a product of two
    moment: float  # a multiply-add into a moment
    box: float
    along_z: float  # a multiply-add in each sweep
    along_y: float
    along_x: float
    feature: float  # writing it, and copying it once
    product: float  # a multiply-add in BLAS
    disk_byte: float  # writing it to the scratch file, and reading it back


RATES = Rates(
    call=1.7e-4,
    atom=1.4e-8,
    atom_value=2.6e-10,
    moment=3.1e-11,
    box=3.3e-7,
    along_z=2.9e-11,
    along_y=9.5e-11,
    along_x=2.6e-11,
    feature=6.4e-9,
    product=6e-11,
    disk_byte=1.3e-9,
)
# What a multiply-add in float32 takes of one in float64.
SINGLE = 0.5
_SINGLE_PRODUCT = 0.75
# Sorting an atom into a tile, without and with the spatial order that skipping needs.
_PACKING, _SORTING = 2e-8, 1.5e-7
# A plan whose atoms would not fit in memory is the last resort.
_TOO_LARGE = 1e3


class Cost(NamedTuple):
    seconds: float
    size: float
    lifting: float = 0.0  # the seconds that go into single shapes, not pairs


def direct(workload: Workload, reach: float, kernel_nanoseconds: float) -> Cost:
    atoms, dimension = workload.atoms + TILE / 2, len(workload.low)
    share, sorting = 1.0, _PACKING
    if reach < workload.diameter and workload.atoms > GROUP * TILE:
        share, sorting = workload.share_within(reach, TILE), _SORTING
    pairs = (workload.pairs + workload.shapes / 2) * atoms**2 * share
    seconds = pairs * pair_seconds(dimension, workload.channels, kernel_nanoseconds)
    seconds *= _TOO_LARGE if COPIES_IN_MEMORY * workload.atoms_size > workload.memory else 1
    lifting = workload.shapes * atoms * sorting
    return Cost(seconds + lifting, 8 * atoms * (dimension + workload.channels), lifting)


def _lifting(
    workload: Workload,
    steps: Staircase,
    windows: list[int],
    counts: tuple[float, float, float],
    single: bool = False,
) -> float:
    """`counts` are of the boxes, and of the values that the sweeps along y and x start from.

    `windows` are the nodes that each of those is spread to, with the padding.
    """
    depths, pairs, c = steps.depths.tolist(), int(steps.runs.sum()), workload.channels
    moments = ROWS * sum(padded(depth * c, LANES) for depth in depths)
    atom = RATES.atom + RATES.atom_value * (pairs + steps.terms[2] * (3 + 2 * c))
    products = (
        RATES.moment * workload.atoms * moments
        + RATES.along_z * counts[0] * c * ROWS * (sum(depths) + 2 * len(depths)) * windows[2]
        + RATES.along_y * counts[1] * c * pairs * windows[1]
        + RATES.along_x * counts[2] * c * len(steps.runs) * windows[0]
    )
    others = workload.atoms * atom + counts[0] * RATES.box + RATES.call
    return float(workload.shapes * (others + products * (SINGLE if single else 1)))


def lattice(workload: Workload, term: Lattice) -> Cost:
    step, windows = term.spacing * term.width, term.windows
    live = max(sum(window > 1 for window in windows), 1)
    # Each count is that of a full grid, or of a shell round the shape if that is less.
    extents = three_extents(workload.low, workload.high, step).tolist()
    across = [max(extent / term.stride, 1) for extent in extents]
    sides = block_sides(live, term.in_single)
    thickness = [w + side if w > 1 else 1 for w, side in zip(windows, sides, strict=True)]
    nodes = [extent + width for extent, width in zip(extents, thickness, strict=True)]
    # The shell is made of cubes as wide as it is thick, with a rim a third of one wide.
    cubes = (workload.cells(math.prod(thickness) ** (1 / live) * step) ** (1 / live) + 0.35) ** live
    shell = min(0.85**live * cubes * math.prod(thickness), math.prod(nodes))
    boxes = min(workload.cells(term.stride * step), math.prod(across))
    # A surface leaves about two boxes in each column, and fills most of its shell in each plane.
    columns = min(boxes * (thickness[2] / 2.2 + term.stride), across[0] * across[1] * nodes[2])
    planes = min(0.8 * shell / term.stride if live == 3 else shell, across[0] * nodes[1] * nodes[2])
    padding = NODE_TILE - 1, NODE_TILE - 1, LANES - math.gcd(term.stride, LANES)
    spread = [window + more for window, more in zip(windows, padding, strict=True)]
    size = workload.channels * shell
    item = 4 if term.in_single else 8
    lifting = _lifting(workload, term.steps, spread, (boxes, columns, planes), term.in_single)
    lifting += workload.shapes * size * RATES.feature * item / 8
    seconds = lifting + 3 * RATES.call
    if not workload.is_pair:
        # Two shapes share all of their blocks if they are alike, and few if they are scattered.
        shared = (
            size * math.sqrt(shell / math.prod(nodes)) * (_SINGLE_PRODUCT if term.in_single else 1)
        )
        seconds += workload.pairs * shared * RATES.product + 3 * RATES.call * workload.shapes
    return Cost(seconds, item * size, lifting)


def sweeping_bytes(workload: Workload, term: Lattice, size: float) -> float:
    """What one task holds while it makes features of this size: strips, blocks and atoms."""
    nodes = three_extents(workload.low, workload.high, term.spacing * term.width)[0]
    # The strips are those of the planes within a window. The fullest planes are twice the mean.
    near = min(2 * (term.windows[0] + LANES) / (nodes + term.windows[0] + LANES), 1)
    strips = near * len(term.steps.runs) / term.stride
    chunks = max(workload.atoms / MOST_ATOMS_IN_A_CHUNK, 1)
    return float(size * (strips + max(near, 1 / chunks)) + workload.atoms_size / chunks)


def _ranks(extents: Floats, error: float) -> list[int]:
    return [mercer.rank_estimate(extent, error) for extent in extents.tolist()]


def features(workload: Workload, extents: Floats, dropped: float, lifting: float) -> Cost:
    """Making a Mercer basis, and keeping and multiplying the vectors."""
    size = mercer.size_estimate(extents, dropped) * workload.channels
    seconds = lifting + size * (
        4 * workload.shapes * RATES.feature + workload.pairs * RATES.product
    )
    # The basis takes an SVD for each axis, with 6 points and 6 nodes to a width, and one sort.
    basis = 80 * RATES.product * float(((6 * extents) ** 3).sum()) + 20 * RATES.call
    basis += _SORTING * math.prod(_ranks(extents, dropped))
    return Cost(seconds + basis, 8 * size, lifting)


def dense(workload: Workload, part: Part, extents: Floats, single: bool, side: float) -> Cost:
    across = boxes_along(extents, side)
    boxes = min(workload.cells(side * part.width), math.prod(across))
    x, y, z = map(padded, _ranks(extents, part.dropped), (NODE_TILE, NODE_TILE, LANES))
    columns, planes = min(0.8 * boxes, across[0] * across[1]), min(boxes, across[0])
    counts = boxes, max(columns, 1) * z, planes * y * z
    lifting = _lifting(workload, dense_steps(extents, side, part.error), [x, y, z], counts, single)
    return features(workload, extents, part.dropped, lifting)


def spilling(workload: Workload, size: float) -> float:
    """Writing and reading back what the store cannot hold of shapes of this size."""
    spilled = 0 if workload.is_pair else workload.shapes * size - workload.memory / 4
    return RATES.disk_byte * max(spilled, 0)
