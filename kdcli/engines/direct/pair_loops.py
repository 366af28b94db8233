"""The double sum over two runs of tiles.

Each pair of tiles takes three passes through one buffer in the first-level cache: squared
distances, the kernel's program, and the weights. So one loop serves every dimension and kernel.
"""

from typing import NamedTuple

from numba import types

from kdcli.arrays import Floats, Ints
from kdcli.engines.accuracy import dropped_in_a_loop
from kdcli.engines.direct.tiles import BOXED, GROUP, TILE
from kdcli.kernels.program import run
from kdcli.runtime import simd
from kdcli.runtime.jit import inlined, inner, jit
from kdcli.runtime.simd import LANES, Pointer, Vector, advance, fma, load, pointer, splat, store

# Which pairs of tiles count: all, those of two different shapes, or those of one shape.
ALL, CROSS, OWN = range(3)


@inlined
def near(a: Pointer, b: Pointer, reach: float) -> bool:
    square = 0.0
    for axis in range(BOXED):
        gap = max(a[axis] - b[BOXED + axis], b[axis] - a[BOXED + axis], 0.0)
        square += gap * gap
    return square <= reach * reach


@inlined
def _strip(out: Pointer, x: Pointer, y: Pointer, dimension: int) -> None:
    """Squared distances from four atoms to a vector of atoms."""
    s0 = s1 = s2 = s3 = splat(0.0)
    for axis in range(dimension):
        row, column = advance(x, axis * TILE), load(y, axis * TILE)
        d0, d1 = column - splat(row[0]), column - splat(row[1])
        s0, s1 = fma(d0, d0, s0), fma(d1, d1, s1)
        d2, d3 = column - splat(row[2]), column - splat(row[3])
        s2, s3 = fma(d2, d2, s2), fma(d3, d3, s3)
    store(out, 0, s0)
    store(out, TILE, s1)
    store(out, 2 * TILE, s2)
    store(out, 3 * TILE, s3)


@inner
def distances(out: Pointer, x: Pointer, y: Pointer, rows: int, dimension: int) -> None:
    for i in range(0, rows, 4):
        for j in range(0, TILE, LANES):
            # A constant unrolls the loop over axes.
            if dimension == 3:
                _strip(advance(out, i * TILE + j), advance(x, i), advance(y, j), 3)
            elif dimension == 2:
                _strip(advance(out, i * TILE + j), advance(x, i), advance(y, j), 2)
            else:
                _strip(advance(out, i * TILE + j), advance(x, i), advance(y, j), dimension)


@inlined
def column_sums(
    values: Pointer, weights: Pointer, rows: int
) -> tuple[Vector, Vector, Vector, Vector]:
    s0 = s1 = s2 = s3 = splat(0.0)
    for i in range(rows):
        weight, row = splat(weights[i]), advance(values, i * TILE)
        s0, s1 = fma(load(row, 0), weight, s0), fma(load(row, 8), weight, s1)
        s2, s3 = fma(load(row, 16), weight, s2), fma(load(row, 24), weight, s3)
    return s0, s1, s2, s3


@inlined
def _weighted_sum(
    values: Pointer, x: Pointer, y: Pointer, rows: int, dimension: int, pitch: int
) -> float:
    lanes = splat(0.0)
    for at in range(dimension * TILE, pitch, TILE):
        s0, s1, s2, s3 = column_sums(values, advance(x, at), rows)
        low = fma(s0, load(y, at), s1 * load(y, at + 8))
        lanes = lanes + (low + fma(s2, load(y, at + 16), s3 * load(y, at + 24)))
    return float(simd.total(lanes))


class Run(NamedTuple):
    """A run of tiles in memory, as in `Tiles`, with a box for each group of them."""

    data: Floats
    boxes: Floats
    groups: Floats
    sizes: Ints
    owners: Ints


class Job(NamedTuple):
    code: Ints  # the kernel's program
    memory: Floats  # its registers, of which the first takes the squared distances
    reach: float
    dimension: int
    mode: int
    triangle: bool  # whether the two runs are one, whose pairs count once


_ROWS, _WORDS = types.f8[:, ::1], types.i8[::1]
_RUN = types.BaseTuple.from_types((types.f8[:, :, ::1], _ROWS, _ROWS, _WORDS, _WORDS), Run)
_JOB = types.BaseTuple.from_types(
    (types.i8[:, ::1], types.f8[::1], types.f8, types.i8, types.i8, types.b1), Job
)


@jit((_JOB, _RUN, _RUN, types.f8[:, :, ::1]))
def sum_pairs(job: Job, a: Run, b: Run, sums: Floats) -> None:
    """Add κ for each pair of owners to sums[0], and what rounding drops from it to sums[1].

    OWN writes a single column.
    """
    code, memory, reach, dimension, mode, triangle = job
    values, pitch, own = pointer(memory), a.data.shape[1] * TILE, mode == OWN
    for g in range(len(a.groups)):
        for h in range(g if triangle else 0, len(b.groups)):
            group = advance(pointer(b.groups), 2 * BOXED * h)
            if not near(advance(pointer(a.groups), 2 * BOXED * g), group, reach):
                continue
            for s in range(g * GROUP, min((g + 1) * GROUP, len(a.data))):
                box, rows = advance(pointer(a.boxes), 2 * BOXED * s), (a.sizes[s] + 3) // 4 * 4
                x = advance(pointer(a.data), s * pitch)
                for t in range(max(h * GROUP, s * triangle), min((h + 1) * GROUP, len(b.data))):
                    if mode != ALL and own != (a.owners[s] == b.owners[t]):
                        continue
                    if not near(box, advance(pointer(b.boxes), 2 * BOXED * t), reach):
                        continue
                    y = advance(pointer(b.data), t * pitch)
                    distances(values, x, y, rows, dimension)
                    run(code, values, len(memory), rows * TILE)
                    term = _weighted_sum(values, x, y, rows, dimension, pitch)
                    term *= 2.0 if own and not (triangle and s == t) else 1.0
                    i, j = a.owners[s] - a.owners[0], 0 if own else b.owners[t] - b.owners[0]
                    sums[1, i, j] += dropped_in_a_loop(sums[0, i, j], term)
                    sums[0, i, j] += term
