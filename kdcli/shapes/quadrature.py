"""Points on cells, with each cell's rule chosen from its size."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import numpy as np

from kdcli.arrays import DoubleRows, Floats, Ints, Wholes
from kdcli.errors import KdcliError
from kdcli.runtime import simd
from kdcli.runtime.jit import inlined, inner, jit
from kdcli.runtime.simd import LANES, Pointer, advance, fma, load, pointer, splat, store
from kdcli.shapes import rules
from kdcli.shapes.atoms import Atoms

MOST_ATOMS = 200_000_000
# Where a shape's atoms are made all at once, they are copied when they are sorted, and two shapes
# are in hand at a time.
COPIES_IN_MEMORY = 4
_WAY_OUT = "use a wider σ, a larger `--tol`, or `--quadrature centroid`"
# A cell's key is EMPTY, a symmetric rule from 1, or from _FIRST_CONE a pair of levels.
_EMPTY = 0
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

    keys: Wholes  # for each cell, the number of its rule
    apexes: Annotated[np.ndarray, "i1[::1]"]  # for each cell, the corner that its rule takes first
    starts: Wholes
    sizes: Wholes
    rows: DoubleRows  # barycentric coordinates, and then the weight

    @property
    def points(self) -> int:
        """Of the points on all cells."""
        return int(self.sizes.take(self.keys).sum())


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
    limits = (quadrature.width * steps.longest) ** 2
    triangle_limits = (quadrature.width * steps.triangle_longest) ** 2
    _classify(vertices, cells, weights, limits, triangle_limits, keys, apexes)
    tallies = np.bincount(keys)
    used = tuple(tallies.nonzero()[0].tolist())
    cones = (key for key in used if key >= _FIRST_CONE)
    counts = {key: rules.conical_size(steps, order, *_levels(key)) for key in cones}
    if (count := sum(tallies[key] * size for key, size in counts.items())) > MOST_ATOMS:
        raise KdcliError(
            f"σ is so far below the size of the cells that the integral takes {count:.1e} points "
            f"or more, past the limit of {MOST_ATOMS:.0e}; {_WAY_OUT}"
        )
    # No chunk is smaller than one cell, and each rule is kept as a table.
    require_room(sum(counts.values()), vertices.shape[1] + weights.shape[1], quadrature)
    return CellRules(keys, apexes, *_table(steps, order, used))


@lru_cache(maxsize=4096)
def _levels(key: int) -> tuple[int, int]:
    """(long, short), which `_classify` numbers along the rows of a triangle."""
    long = (math.isqrt(8 * (key - _FIRST_CONE) + 1) - 1) // 2
    return long, key - _FIRST_CONE - long * (long + 1) // 2


def _table(steps: rules.Ladder, order: int, used: tuple[int, ...]) -> tuple[Ints, Ints, Floats]:
    """The starts, sizes and rows of the rules with these keys."""
    table, sizes = [np.empty((0, order + 2))], np.zeros(used[-1] + 1, np.int64)
    for key in sorted(set(used) - {_EMPTY}):
        if key < _FIRST_CONE:
            table.append(rules.symmetric_rule(key - 1))
        else:
            table.append(rules.conical_rule(steps, order, *_levels(key)))
        sizes[key] = len(table[-1])
    return sizes.cumsum() - sizes, sizes, np.concatenate(table)


def place_points(
    chosen: CellRules, vertices: Floats, cells: Ints, weights: Floats, origin: Floats
) -> Atoms:
    """Positions about `origin`, and each one's share of its cell's weights, in the cells' order."""
    dimension, channels = vertices.shape[1], weights.shape[1]
    if not (count := chosen.points):
        return Atoms(vertices[cells[:1, 0]] - origin, np.zeros((1, channels)))
    # The loops store whole vectors, which run past the last row.
    positions, shares = np.empty(count * dimension + LANES), np.empty(count * channels + LANES)
    _place(chosen, vertices, cells, origin, np.zeros((cells.shape[1], LANES)), positions)
    _share(chosen, weights, shares)
    return Atoms(positions[:-LANES].reshape(count, -1), shares[:-LANES].reshape(count, -1))


def require_room(count: float, columns: int, quadrature: Quadrature) -> None:
    if (excess := 8 * count * columns * COPIES_IN_MEMORY / quadrature.memory) > 1:
        raise KdcliError(
            f"the integral takes {count:.1e} points, {excess:.1f} times "
            f"what fits in memory; raise `--max-memory`, or {_WAY_OUT}"
        )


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
                    square = _squared_edge(points, dimension, cells[i, j], cells[i, k])
                    longest = max(longest, square)
            shortest = longest if corners > 2 else 0.0
        long = _level(limits, longest)
        keys[i] = _FIRST_CONE + long * (long + 1) // 2 + _level(limits, shortest)


@jit("void(CellRules, f8[:, ::1], i8[:, ::1], f8[::1], f8[:, ::1], f8[::1])")
def _place(
    chosen: CellRules, vertices: Floats, cells: Ints, origin: Floats, edges: Floats, out: Floats
) -> None:
    given = pointer(vertices), pointer(origin), pointer(edges), pointer(out)
    if cells.shape[1] == vertices.shape[1] == 3:  # Constants unroll the loops for the usual case.
        _place_all(chosen, cells, given, 3, 3)
    else:
        _place_all(chosen, cells, given, cells.shape[1], vertices.shape[1])


@inlined
def _place_all(chosen: CellRules, cells: Ints, given: Any, corners: int, dimension: int) -> None:
    (keys, apexes, starts, sizes, rows), (points, origin, sides, out) = chosen, given
    for i in range(len(cells)):
        rule, size = advance(pointer(rows), starts[keys[i]] * (corners + 1)), sizes[keys[i]]
        # A vector's spare lanes spill into the next row, so a row's last vector goes first.
        for axis in range((dimension - 1) & -LANES, -1, -LANES):
            apex, rest = apexes[i], dimension - axis
            first = simd.load_some(points, cells[i, apex] * dimension + axis, rest)
            start = first - simd.load_some(origin, axis, rest)
            for corner in range(1, corners):
                far = cells[i, corner + apex - corners * (corner + apex >= corners)] * dimension
                store(sides, corner * LANES, simd.load_some(points, far + axis, rest) - first)
            for n in range(size):
                row = advance(rule, n * (corners + 1))
                point = splat(row[1]) * load(sides, LANES)
                for corner in range(2, corners):
                    point = fma(splat(row[corner]), load(sides, corner * LANES), point)
                store(out, n * dimension + axis, point + start)
        out = advance(out, size * dimension)


@jit("void(CellRules, f8[:, ::1], f8[::1])")
def _share(chosen: CellRules, weights: Floats, shares: Floats) -> None:
    keys, _, starts, sizes, rows = chosen
    channels, width, out = weights.shape[1], rows.shape[1], pointer(shares)
    for i in range(len(keys)):
        rule, size = advance(pointer(rows), starts[keys[i]] * width), sizes[keys[i]]
        for channel in range((channels - 1) & -LANES, -1, -LANES):
            whole = simd.load_some(pointer(weights), i * channels + channel, channels - channel)
            for n in range(size):
                store(out, n * channels + channel, splat(rule[n * width + width - 1]) * whole)
        out = advance(out, size * channels)
