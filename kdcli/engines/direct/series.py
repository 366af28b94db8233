"""The Gaussian between two small tiles, as two factors and a short series.

With x = p + u and y = q + v about the tiles' centres, K = f(x) g(y) exp(z), z = 2 <u, v> / σ².
z is small, so six terms give exp(z). The first two are sums over each tile alone. The rest add up
to about z²/2, which is so little of K that float32 serves, at twice the speed.
"""

import math

import numpy as np

from kdcli.arrays import Floats, aligned_zeros
from kdcli.engines.direct.tiles import BOXED, TILE
from kdcli.runtime import simd
from kdcli.runtime.jit import inlined, inner
from kdcli.runtime.simd import (
    LANES,
    LOG2_E,
    Pointer,
    Vector,
    advance,
    fma,
    like,
    load,
    splat,
    store,
)

Room = tuple[Pointer, Pointer]

_DEGREE = 5
# What float32 takes from the high terms, where a tile's atoms coincide and all round one way.
_ROUNDING = 2.5e-7
# The sum of two boxes' squared diagonals, over σ².
_MOST_SQUARES = 4.0
NO_SERIES = np.zeros(1)
# The places in a series' table: 1/σ, the limit on |z|, a scale for u, and then the terms.
_OVER_SIGMA, _LIMIT, _SCALE, _TERMS = range(4)


def gaussian_series(sigma: float, error: float) -> Floats:
    """A quarter of the error goes to the terms that are left out, and the rest to rounding."""
    reach = 2 * (error / 16 * math.factorial(_DEGREE + 1)) ** (1 / (_DEGREE + 1))
    limit = min(reach, math.sqrt(1.5 * error / _ROUNDING), 0.5)
    terms = [1 / math.factorial(k) for k in range(_DEGREE + 3)]
    # Chebyshev's economisation folds Taylor's next two terms into the earlier ones.
    for top in (_DEGREE + 2, _DEGREE + 1):
        for k in range(1, top // 2 + 1):
            share = top / (top - k) * math.comb(top - k, k) * (-(limit**2) / 4) ** k
            terms[top - 2 * k] -= terms[top] * share
    # In z times `scale` the polynomial is monic, which turns a product into a sum.
    scale = terms[_DEGREE] ** (1 / _DEGREE)
    return np.array([1 / sigma, limit, 2 * scale, *(terms[:_DEGREE] / scale ** np.arange(_DEGREE))])


def suits_tiles(series: Floats, radius: float) -> bool:
    """Whether it serves most pairs of tiles of this radius."""
    return bool(2.5 * (radius * series[_OVER_SIGMA]) ** 2 < series[_LIMIT])


# Rows of TILE values in the room of float64: the factors, the offsets, u's part of f's exponent,
# and the low terms. That of float32 has one channel's weights, the offsets, and the high terms.
_F, _G, _U, _V, _U_SQUARED, _LOW_TERMS, _END = (TILE * row for row in (0, 1, 2, 5, 8, 9, 10))
_WEIGHTS, _HIGH_TERMS = _F, _END


def series_room() -> tuple[Floats, Floats]:
    return aligned_zeros(_END), aligned_zeros(_END + TILE * TILE, np.float32)


@inlined
def series_serves(a: Pointer, b: Pointer, series: Pointer) -> bool:
    """Whether these two boxes are small enough."""
    product = squares = 0.0
    for axis in range(BOXED):
        u, v = a[BOXED + axis] - a[axis], b[BOXED + axis] - b[axis]
        product, squares = product + u * v, squares + u * u + v * v
    # Against a flat box a long one has a small product, but factors that overflow.
    rate = series[_OVER_SIGMA] ** 2
    return bool(squares * rate <= _MOST_SQUARES and product * rate / 2 <= series[_LIMIT])


@inlined
def _offsets(
    room: Room, at: int, tile: Pointer, box: Pointer, scale: float, dimension: int
) -> None:
    """From the tile's centre. Axes that the shapes lack keep the zeros that the room has."""
    for axis in range(dimension):
        centre = splat((box[axis] + box[BOXED + axis]) / 2)
        for i in range(axis * TILE, (axis + 1) * TILE, LANES):
            offset = (load(tile, i) - centre) * splat(scale)
            store(room[0], at + i, offset)
            store(room[1], at + i, offset)


@inlined
def _twice_gap(a: Pointer, b: Pointer, axis: int) -> float:
    """Between two boxes' centres, which are rounded just as in `_offsets`."""
    return float((a[axis] + a[BOXED + axis]) - (b[axis] + b[BOXED + axis]))


@inlined
def _dot(rows: Pointer, i: int, x: Vector, y: Vector, z: Vector, start: Vector) -> Vector:
    last = fma(z, load(rows, 2 * TILE + i), start)
    return fma(x, load(rows, i), fma(y, load(rows, TILE + i), last))


@inner
def start_row(
    room: Room, x: Pointer, a: Pointer, series: Pointer, dimension: int, pitch: int
) -> float:
    """Do what serves all of tile x's pairs, and give the unit for its weights in float32."""
    doubles, size = room[0], splat(0.0)
    _offsets(room, _U, x, a, series[_OVER_SIGMA] * series[_SCALE], dimension)
    for i in range(0, TILE, LANES):
        u = advance(doubles, _U + i)
        square = _dot(u, 0, load(u, 0), load(u, TILE), load(u, 2 * TILE), splat(0.0))
        store(doubles, _U_SQUARED + i, square * splat(-LOG2_E / series[_SCALE] ** 2))
    for at in range(dimension * TILE, pitch, LANES):
        size = size + simd.absolute(load(x, at))
    return float(simd.total(size) + 1e-290)


@inner
def sum_by_series(
    room: Room,
    tiles: tuple[Pointer, Pointer],
    boxes: tuple[Pointer, Pointer],
    unit: float,
    series: Pointer,
    dimension: int,
    pitch: int,
) -> float:
    """Σ K <a, b> over two tiles, after `start_row` for the first."""
    (doubles, singles), (x, y), (a, b) = room, tiles, boxes
    u, v, terms = advance(doubles, _U), advance(doubles, _V), advance(series, _TERMS)
    _offsets(room, _V, y, b, series[_OVER_SIGMA], dimension)
    half, slope = series[_OVER_SIGMA] / 2, -2 * LOG2_E / series[_SCALE]
    dx, dy, dz = half * _twice_gap(a, b, 0), half * _twice_gap(a, b, 1), half * _twice_gap(a, b, 2)
    # With d between the centres, f = exp(-u² - 2 <u, d>) and g = exp(-|v - d|²).
    for i in range(0, TILE, LANES):
        square = load(doubles, _U_SQUARED + i)
        power = _dot(u, i, splat(slope * dx), splat(slope * dy), splat(slope * dz), square)
        store(doubles, _F + i, power)
        p, q = load(v, i) - splat(dx), load(v, TILE + i) - splat(dy)
        r = load(v, 2 * TILE + i) - splat(dz)
        store(doubles, _G + i, fma(p, p, fma(q, q, r * r)) * splat(-LOG2_E))
    for i in range(_F, _G + TILE, LANES):
        store(doubles, i, simd.exp2_of_negative(load(doubles, i)))
    _high_terms(singles, terms)

    lanes, inverse = splat(0.0), splat(1 / unit)
    for at in range(dimension * TILE, pitch, TILE):
        whole = along_x = along_y = along_z = splat(0.0)
        for i in range(0, TILE, LANES):
            weight = load(x, at + i) * load(doubles, _F + i)
            store(singles, _WEIGHTS + i, weight * inverse)
            whole, along_x = whole + weight, fma(weight, load(u, i), along_x)
            along_y = fma(weight, load(u, TILE + i), along_y)
            along_z = fma(weight, load(u, 2 * TILE + i), along_z)
        # Stored here, these long chains of sums run while the columns are summed.
        low = advance(doubles, _LOW_TERMS)
        low[0], low[1] = terms[0] * simd.total(whole), terms[1] * simd.total(along_x)
        low[2], low[3] = terms[1] * simd.total(along_y), terms[1] * simd.total(along_z)
        sums = _column_sums(advance(singles, _HIGH_TERMS), advance(singles, _WEIGHTS))
        whole, along_x = splat(low[0]), splat(low[1])
        along_y, along_z = splat(low[2]), splat(low[3])
        for n in range(TILE // LANES):
            j = n * LANES
            linear = _dot(v, j, along_x, along_y, along_z, whole)
            field = fma(like(doubles, sums[n]), splat(unit), linear)
            lanes = lanes + field * (load(y, at + j) * load(doubles, _G + j))
    return float(simd.total(lanes))


@inlined
def _high_terms(singles: Pointer, terms: Pointer) -> None:
    """In two passes, since the processor overlaps short chains better than long ones."""
    u, v, out = advance(singles, _U), advance(singles, _V), advance(singles, _HIGH_TERMS)
    for i in range(TILE):
        x, y = simd.load_splat(u, i), simd.load_splat(u, TILE + i)
        z = simd.load_splat(u, 2 * TILE + i)
        for j in range(0, TILE, LANES):
            store(out, i * TILE + j, _dot(v, j, x, y, z, like(out, splat(-0.0))))
    second, third = like(out, splat(terms[2])), like(out, splat(terms[3]))
    fourth = like(out, splat(terms[4]))
    for i in range(0, TILE * TILE, TILE):
        for j in range(i, i + TILE, LANES):
            t = load(out, j)
            square = t * t
            store(out, j, square * fma(t + fourth, square, fma(third, t, second)))


@inlined
def _column_sums(values: Pointer, weights: Pointer) -> tuple[Vector, Vector, Vector, Vector]:
    """Even and odd rows are summed apart, so that neither waits for the other."""
    s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = like(values, splat(0.0))
    for i in range(0, TILE, 2):
        weight, row = simd.load_splat(weights, i), advance(values, i * TILE)
        s0, s1 = fma(load(row, 0), weight, s0), fma(load(row, 8), weight, s1)
        s2, s3 = fma(load(row, 16), weight, s2), fma(load(row, 24), weight, s3)
        weight, row = simd.load_splat(weights, i + 1), advance(row, TILE)
        t0, t1 = fma(load(row, 0), weight, t0), fma(load(row, 8), weight, t1)
        t2, t3 = fma(load(row, 16), weight, t2), fma(load(row, 24), weight, t3)
    return s0 + t0, s1 + t1, s2 + t2, s3 + t3
