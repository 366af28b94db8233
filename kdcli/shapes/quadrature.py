"""Points on cells, with each cell's rule chosen from its size."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError
from kdcli.runtime import simd
from kdcli.runtime.jit import inlined, inner, jit
from kdcli.runtime.simd import LANES, Pointer, advance, fma, load, pointer, splat, store
from kdcli.shapes import rules

MOST_ATOMS = 200_000_000
# Where a shape's atoms are made all at once, they are copied when they are sorted, and two shapes
# are in hand at a time.
COPIES_IN_MEMORY = 4
_WAY_OUT = "use a wider σ, a larger `--tol`, or `--quadrature centroid`"
# A cell's key is EMPTY, a symmetric rule from 1, or a pair of levels from _FIRST_CONE.
_EMPTY = 0
_SMALL_TABLE = 1000
_FIRST_CONE = 1 + len(rules.SYMMETRIC_RULES)


@dataclass(frozen=True)
class Quadrature:
    """Integrate a Gaussian of this `width` within `error`, with points at most `spacing` apart.

    An infinite width gives one point at each centroid.
    """

    width: float = math.inf
    error: float = 1.0
    spacing: float = math.inf
    memory: float = math.inf


CENTROIDS = Quadrature()


class CellRules(NamedTuple):
    """The rule of each cell. Rule k is `sizes[k]` of the `rows`, from `starts[k]` on."""

    keys: Ints  # for each cell, the number of its rule
    apexes: np.ndarray  # for each cell, the corner that the rule takes as its first
    starts: Ints
    sizes: Ints
    rows: Floats  # barycentric coordinates, and then the weight

    @property
    def points(self) -> int:
        """Of the points on all cells."""
        return int(self.sizes.take(self.keys).sum())

    def of_cells(self, some: slice) -> "CellRules":
        return self._replace(keys=self.keys[some], apexes=self.apexes[some])


def place_points(
    vertices: Floats, cells: Ints, weights: Floats, quadrature: Quadrature, origin: Floats
) -> tuple[Floats, Floats]:
    """Positions about `origin`, and each one's share of its cell's weights."""
    weights = np.ascontiguousarray(weights)
    chosen = choose_rules(vertices, cells, weights, quadrature)
    _require_room(chosen.points, vertices.shape[1] + weights.shape[1], quadrature)
    return place_points_by(chosen, vertices, cells, weights, origin)


def choose_rules(
    vertices: Floats, cells: Ints, weights: Floats, quadrature: Quadrature
) -> CellRules:
    """Except among centroids, a cell whose weights are all 0 gets no points."""
    keys, apexes = np.zeros(len(cells), np.int64), np.zeros(len(cells), np.int8)
    order = cells.shape[1] - 1
    if quadrature.width == math.inf:
        centroid = np.array([[1 / (order + 1)] * (order + 1) + [1.0]])
        return CellRules(keys, apexes, np.zeros(1, np.int64), np.ones(1, np.int64), centroid)
    spacing = quadrature.spacing / quadrature.width
    steps = rules.ladder(quadrature.error, spacing if spacing < 10 else math.inf)
    _classify(vertices, cells, weights, *_squared_limits(steps, quadrature.width), keys, apexes)
    tallies = np.bincount(keys)
    used = tuple(tallies.nonzero()[0].tolist())
    counts = {key: _cone_size(steps, order, key) for key in used if key >= _FIRST_CONE}
    if (count := sum(tallies[key] * size for key, size in counts.items())) > MOST_ATOMS:
        raise KdcliError(
            f"σ is so far below the size of the cells that the integral takes {count:.1e} points "
            f"or more, past the limit of {MOST_ATOMS:.0e}; {_WAY_OUT}"
        )
    # No chunk is smaller than one cell, and each rule is kept as a table.
    rows = sum(counts.values())
    _require_room(rows, vertices.shape[1] + weights.shape[1], quadrature)
    table_for = _small_table if rows < _SMALL_TABLE else _table
    return CellRules(keys, apexes, *table_for(steps, order, used))


@lru_cache(maxsize=64)
def _squared_limits(steps: rules.Ladder, width: float) -> tuple[Floats, Floats]:
    return (width * steps.longest) ** 2, (width * steps.triangle_longest) ** 2


@lru_cache(maxsize=4096)
def _cone_size(steps: rules.Ladder, order: int, key: int) -> float:
    return rules.conical_size(steps, order, *_levels(key))


def _table(steps: rules.Ladder, order: int, used: tuple[int, ...]) -> tuple[Ints, Ints, Floats]:
    """The starts, sizes and rows of the rules with these keys."""
    table = [
        rules.conical_rule(steps, order, *_levels(key))
        if key >= _FIRST_CONE
        else np.empty((0, order + 2))
        if key == _EMPTY
        else rules.symmetric_rule(key - 1)
        for key in used
    ]
    sizes = np.zeros(used[-1] + 1, np.int64)
    sizes[list(used)] = [len(rule) for rule in table]
    return sizes.cumsum() - sizes, sizes, np.concatenate(table)


# The shapes of a collection mostly use the same few rules.
_small_table = lru_cache(maxsize=256)(_table)


def place_points_by(
    chosen: CellRules, vertices: Floats, cells: Ints, weights: Floats, origin: Floats
) -> tuple[Floats, Floats]:
    """Positions and weights, in the order of the cells."""
    dimension, channels = vertices.shape[1], weights.shape[1]
    if not (count := chosen.points):
        return vertices[cells[:1, 0]] - origin, np.zeros((1, channels))
    # The loop stores whole vectors, which run past the last row.
    positions, shares = np.empty(count * dimension + LANES), np.empty(count * channels + LANES)
    edges = np.zeros((cells.shape[1], LANES))
    _place(vertices, cells, weights, origin, *chosen, edges, positions, shares)
    return positions[:-LANES].reshape(count, -1), shares[:-LANES].reshape(count, -1)


def _require_room(count: float, columns: int, quadrature: Quadrature) -> None:
    if (excess := 8 * count * columns * COPIES_IN_MEMORY / quadrature.memory) > 1:
        raise KdcliError(
            f"the integral takes {count:.1e} points, {excess:.1f} times "
            f"what fits in memory; raise `--max-memory`, or {_WAY_OUT}"
        )


def _levels(key: int) -> tuple[int, int]:
    """(long, short), which `_classify` numbers along the rows of a triangle."""
    long = (math.isqrt(8 * (key - _FIRST_CONE) + 1) - 1) // 2
    return long, key - _FIRST_CONE - long * (long + 1) // 2


@inner
def _level(limits: Floats, square: float) -> int:
    level = 0
    while level < len(limits) - 1 and square > limits[level]:
        level += 1
    return level


@inner
def _squared_edge(points: Pointer, dimension: int, a: int, b: int) -> float:
    square = 0.0
    for axis in range(dimension):
        step = points[a * dimension + axis] - points[b * dimension + axis]
        square += step * step
    return square


@jit("void(f8[:, ::1], i8[:, ::1], f8[:, ::1], f8[::1], f8[::1], i8[::1], i1[::1])")
def _classify(
    vertices: Floats,
    cells: Ints,
    weights: Floats,
    limits: Floats,
    triangle_limits: Floats,
    keys: Ints,
    apexes: np.ndarray,
) -> None:
    points, dimension, corners = pointer(vertices), vertices.shape[1], cells.shape[1]
    for i in range(len(cells)):
        empty = True
        for channel in range(weights.shape[1]):
            empty &= weights[i, channel] == 0
        if empty:
            keys[i] = _EMPTY
            continue
        longest = 0.0
        if corners == 3:
            a = _squared_edge(points, dimension, cells[i, 1], cells[i, 2])
            b = _squared_edge(points, dimension, cells[i, 2], cells[i, 0])
            c = _squared_edge(points, dimension, cells[i, 0], cells[i, 1])
            rule = 0
            for limit in triangle_limits:
                rule += a + b + c > 3 * limit
            if rule < len(triangle_limits):
                keys[i] = 1 + rule
                continue
            # The apex faces the shortest edge, so a sliver is divided along its length.
            apexes[i] = 0 if a <= b and a <= c else 1 if b <= c else 2
            longest, shortest = max(a, b, c), min(a, b, c)
        else:
            for j in range(corners):
                for k in range(j):
                    longest = max(
                        longest, _squared_edge(points, dimension, cells[i, j], cells[i, k])
                    )
            shortest = longest if corners > 2 else 0.0
        long = _level(limits, longest)
        keys[i] = _FIRST_CONE + long * (long + 1) // 2 + _level(limits, shortest)


@jit(
    "void(f8[:, ::1], i8[:, ::1], f8[:, ::1], f8[::1], i8[::1], i1[::1], i8[::1], i8[::1],"
    " f8[:, ::1], f8[:, ::1], f8[::1], f8[::1])"
)
def _place(
    vertices: Floats,
    cells: Ints,
    weights: Floats,
    origin: Floats,
    keys: Ints,
    apexes: np.ndarray,
    starts: Ints,
    sizes: Ints,
    rows: Floats,
    edges: Floats,
    positions: Floats,
    shares: Floats,
) -> None:
    dimension, corners, channels = vertices.shape[1], cells.shape[1], weights.shape[1]
    done, given = 0, (pointer(vertices), pointer(origin), pointer(edges))
    for i in range(len(cells)):
        key = np.uint64(keys[i])
        rule, size = advance(pointer(rows), starts[key] * (corners + 1)), sizes[key]
        cell, out = (
            advance(pointer(cells), i * corners),
            advance(pointer(positions), done * dimension),
        )
        # Constants unroll the loops for the usual case.
        if corners == dimension == 3:
            _points_on_cell(out, given, cell, apexes[i], rule, size, 3, 3)
        else:
            _points_on_cell(out, given, cell, apexes[i], rule, size, corners, dimension)
        channel = (channels - 1) & -LANES
        while channel >= 0:
            whole = simd.load_some(pointer(weights), i * channels + channel, channels - channel)
            for n in range(size):
                share = splat(rule[n * (corners + 1) + corners]) * whole
                store(pointer(shares), (done + n) * channels + channel, share)
            channel -= LANES
        done += size


@inlined
def _points_on_cell(
    out: Pointer,
    given: tuple[Pointer, Pointer, Pointer],
    cell: Pointer,
    apex: int,
    rule: Pointer,
    size: int,
    corners: int,
    dimension: int,
) -> None:
    points, origin, edges = given
    # A vector's spare lanes spill into the next row, so a row's last vector goes first.
    axis = (dimension - 1) & -LANES
    while axis >= 0:
        first = simd.load_some(points, cell[apex] * dimension + axis, dimension - axis)
        start = first - simd.load_some(origin, axis, dimension - axis)
        for corner in range(1, corners):
            far = cell[corner + apex - corners * (corner + apex >= corners)] * dimension
            store(
                edges, corner * LANES, simd.load_some(points, far + axis, dimension - axis) - first
            )
        for n in range(size):
            row = advance(rule, n * (corners + 1))
            point = splat(row[1]) * load(edges, LANES)
            for corner in range(2, corners):
                point = fma(splat(row[corner]), load(edges, corner * LANES), point)
            store(out, n * dimension + axis, point + start)
        axis -= LANES
