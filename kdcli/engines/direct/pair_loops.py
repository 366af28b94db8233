"""The double sum over two runs of tiles.

Each pair of tiles takes three passes through one buffer in the first-level cache: squared
distances, the kernel's program, and the weights. So one loop serves every dimension and kernel.
"""

from typing import NamedTuple

import numpy as np

from kdcli.arrays import DoubleRows, Doubles, Floats, Wholes, aligned_empty
from kdcli.engines.accuracy import dropped_in_a_loop
from kdcli.engines.direct.tiles import BOXED, GROUP, TILE, Tiles
from kdcli.kernels.program import Program
from kdcli.runtime import simd
from kdcli.runtime.jit import inlined, inner, jit
from kdcli.runtime.products import ROWS, squared_differences
from kdcli.runtime.simd import LANES, Pointer, Vector, advance, fma, load, pointer, splat

# Which pairs of tiles count: all, those of two different shapes, or those of one shape.
ALL, CROSS, OWN = range(3)


class Job(NamedTuple):
    """A kernel, to be summed against some tiles."""

    kernel: int  # the address of its program
    numbers: Doubles  # which the program reads
    room: Doubles  # for its values on one pair of tiles
    reach: float
    dimension: int
    groups: DoubleRows  # the boxes of the tiles' groups
    near: Wholes  # room for a list of the tiles

    @classmethod
    def of(cls, program: Program, reach: float, dimension: int, tiles: Tiles) -> "Job":
        room, near = aligned_empty((TILE + ROWS) * TILE), np.empty_like(tiles.sizes)
        return cls(
            program.address, program.numbers, room, reach, dimension, tiles.merged_boxes(), near
        )


@inlined
def _near(a: Floats, i: int, b: Floats, j: int, reach: float) -> bool:
    """Whether box i of a and box j of b come within reach."""
    square = 0.0
    for axis in range(BOXED):
        gap = max(a[i, axis] - b[j, BOXED + axis], b[j, axis] - a[i, BOXED + axis], 0.0)
        square += gap * gap
    return square <= reach * reach


@inner
def list_near(job: Job, a: Tiles, i: int, b: Tiles, first: int) -> int:
    """List the tiles of b, from the first on, that are near tile i of a, and count them."""
    count = 0
    for group in range(first // GROUP, len(job.groups)):
        if _near(a.boxes, i, job.groups, group, job.reach):
            for tile in range(max(group * GROUP, first), min((group + 1) * GROUP, len(b.boxes))):
                job.near[count] = tile
                count += _near(a.boxes, i, b.boxes, tile, job.reach)
    return count


@inner
def distances(out: Pointer, x: Pointer, y: Pointer, rows: int, dimension: int) -> None:
    """Squared, from some atoms of tile x to all of tile y. The last ROWS may run past those."""
    for i in range(0, rows, ROWS):
        target, sizes = (advance(out, i * TILE), TILE, LANES), (TILE // LANES, dimension, 0)
        squared_differences(target, (advance(x, i), 1, TILE), (y, TILE), sizes)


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


@inlined
def apply_kernel(job: Job, squares: Pointer, rows: int) -> None:
    """Its values go to the job's room."""
    simd.call(job.kernel, pointer(job.room), squares, pointer(job.numbers), rows * TILE)


@jit("void(Job, Tiles, Tiles, i8, b1, f8[:, :, ::1])")
def sum_pairs(job: Job, a: Tiles, b: Tiles, mode: int, triangle: bool, sums: Floats) -> None:
    """Add κ for each pair of owners to sums[0], and what rounding drops from it to sums[1].

    OWN writes a single column. With `triangle`, the two runs are one, whose pairs count once.
    """
    values, own = pointer(job.room), mode == OWN
    for s in range(len(a.data)):
        x, rows = pointer(a.data[s]), a.sizes[s]
        for t in job.near[: list_near(job, a, s, b, s * triangle)]:
            if mode != ALL and own != (a.owners[s] == b.owners[t]):
                continue
            y = pointer(b.data[t])
            distances(values, x, y, rows, job.dimension)
            apply_kernel(job, values, rows)
            term = _weighted_sum(values, x, y, rows, job.dimension, a.data.shape[1] * TILE)
            term *= 2.0 if own and not (triangle and s == t) else 1.0
            i, j = a.owners[s] - a.owners[0], 0 if own else b.owners[t] - b.owners[0]
            sums[1, i, j] += dropped_in_a_loop(sums[0, i, j], term)
            sums[0, i, j] += term
