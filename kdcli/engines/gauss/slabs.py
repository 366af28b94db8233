"""κ between the sparse vectors of two bands, summed over one slab of places at a time.

Each place takes only the shapes that reach it, which may be few of them.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Doubles, Floats, Ints, RealRows, Reals, Wholes, aligned_zeros
from kdcli.engines.accuracy import dropped_in_a_loop
from kdcli.engines.gauss.blocks import Blocks, rank_places
from kdcli.engines.term import Patch, Task
from kdcli.runtime import simd
from kdcli.runtime.jit import inlined, inner, jit_for_both
from kdcli.runtime.memory import Stored, read_rows
from kdcli.runtime.products import ROWS, multiply, squared_differences
from kdcli.runtime.simd import LANES, Pointer, advance, fma, load, pointer, splat

# Blocks in float64 are multiplied. In float32 the squares of a - b are summed, so that the rounding
# is a share of D², however small that is. This many terms are added up in a row, before they join
# the block's sum.
_DOUBLE_CHAIN, _SINGLE_CHAIN = 384, 32
# What float32 adds to D, as a share of D. A block takes about 44 roundings in a row. All one
# way they would give 44 · 2^-24 / 8 = 3e-7, but even on flat sheets they stay under a third of it.
DIFFERENCE_ROUNDING = 1e-7
# In float32 the largest norm is scaled to about 2^this, and the least must stay over 2^that.
_LARGEST_EXPONENT, _LEAST_EXPONENT = 56, 16
# The values that one task reads, so that each shape's share is a read of some length.
_TASK_VALUES = 1 << 22
# The blocks that are transposed together, so that each takes one lane.
_PANEL = 2 * LANES


class _Slab(NamedTuple):
    """The blocks that the shapes of one band have in a range of places, shape after shape."""

    values: list[Stored]  # of each shape in the band
    factors: Floats  # which bring each shape's values to one unit
    owners: Ints  # the shape of each block
    rows: Ints  # of each block among its shape's values
    ranks: Ints  # of each block's place, from the slab's first


class _Side(NamedTuple):
    """A slab in memory. The blocks at place p are `order[starts[p] : starts[p + 1]]`."""

    values: RealRows
    factors: Doubles
    owners: Wholes
    order: Wholes
    starts: Wholes
    # Room for the blocks at one place, and for each one's shape and sum of squares.
    blocks: Reals
    shapes: Wholes
    squares: Doubles


def product_tasks(rows: Sequence[Blocks], columns: Sequence[Blocks], single: bool) -> list[Task]:
    bands = [rows] if rows is columns else [rows, columns]
    exponents = [math.frexp(blocks.own)[1] // 2 for band in bands for blocks in band if blocks.own]
    unit = 2.0 ** (max(exponents, default=0) - _LARGEST_EXPONENT)
    if np.ptp(exponents or 0) > _LARGEST_EXPONENT - _LEAST_EXPONENT:
        single = False
    ranks, counts = rank_places([np.concatenate([b.places for b in band]) for band in bands])
    work = np.cumsum(counts) * rows[0].values.shape[1]
    cuts = [0, *np.flatnonzero(np.diff(work // _TASK_VALUES)) + 1, len(counts)]
    slabs = [_slabs(band, own, cuts, unit) for band, own in zip(bands, ranks, strict=True)]
    return [
        partial(_slab_product, single, unit, stop - start, *sides)
        for (start, stop), *sides in zip(pairwise(cuts), *slabs, strict=True)
        if all(len(side.ranks) for side in sides) and counts[start:stop].max() > 1
    ]


def _slabs(band: Sequence[Blocks], ranks: Ints, cuts: list[int], unit: float) -> list[_Slab]:
    lengths = [len(blocks.places) for blocks in band]
    owners, firsts = np.repeat(np.arange(len(band)), lengths), np.cumsum([0, *lengths])
    # Short keys are sorted by counting.
    numbers = np.arange(len(cuts) - 1, dtype=np.min_scalar_type(len(cuts)))
    numbers = np.repeat(numbers, np.diff(cuts))[ranks]
    ends = np.cumsum(np.bincount(numbers, minlength=len(cuts) - 1))
    values = [blocks.values for blocks in band]
    factors = np.array([blocks.unit / unit if blocks.own else 0.0 for blocks in band])
    return [
        _Slab(values, factors, owners[own], own - firsts[owners[own]], ranks[own] - cut)
        for cut, own in zip(cuts, np.split(numbers.argsort(kind="stable"), ends[:-1]), strict=False)
    ]


def _slab_product(single: bool, unit: float, places: int, *slabs: _Slab) -> Patch:
    sides = [_read(slab, places, single) for slab in slabs]
    size = sides[0].values.shape[1]
    room = aligned_zeros((size + ROWS) * _PANEL, sides[0].values.dtype)
    total = np.zeros((1 if single else 2, len(slabs[0].values), len(slabs[-1].values)))
    add_products = _add_products[room.itemsize]
    add_products(sides[0], sides[-1], room, places, size, len(slabs) == 1, single, unit, total)
    return Patch(0, 0, reduce(np.add, total))


def _read(slab: _Slab, places: int, single: bool) -> _Side:
    firsts = np.flatnonzero(np.diff(slab.owners, prepend=-1))
    runs = slab.owners[firsts], slab.rows[firsts], np.diff(firsts, append=len(slab.owners))
    spans = zip(*(column.tolist() for column in runs), strict=True)
    values = read_rows([(slab.values[shape], start, count) for shape, start, count in spans])
    values = values if single else values.astype(float, copy=False)
    counts = np.bincount(slab.ranks, minlength=places)
    lists = slab.owners, slab.ranks.argsort(kind="stable"), np.append(0, counts.cumsum())
    most = counts.max() + _PANEL
    blocks = aligned_zeros(most * values.shape[1], values.dtype)
    return _Side(values, slab.factors, *lists, blocks, np.empty(most, np.int64), np.empty(most))


@inner
def _take_place(side: _Side, place: int, size: int) -> int:
    """Gather its blocks, and count them. The factors are powers of two, so nothing is rounded."""
    rows = advance(side.order, side.starts[place])
    count = side.starts[place + 1] - side.starts[place]
    for n in range(count):
        side.shapes[n] = side.owners[rows[n]]
        factor, squares = splat(side.factors[side.shapes[n]]), splat(0.0)
        coming = rows[min(n + 2, count - 1)]
        for at in range(0, size, LANES):
            simd.prefetch(side.values, coming * size + at)
            value = simd.like(side.squares, load(side.values, rows[n] * size + at)) * factor
            simd.store(side.blocks, n * size + at, value)
            squares = fma(value, value, squares)
        side.squares[n] = simd.total(squares)
    return int(count)


@inlined
def _add(entry: Pointer, term: float, total: Floats) -> None:
    before = entry[0]
    entry[0] = before + term
    if len(total) > 1:
        entry[total.shape[1] * total.shape[2]] += dropped_in_a_loop(before, term)


@jit_for_both("void(_Side, _Side, real[::1], i8, i8, b1, b1, f8, f8[:, :, ::1])")
def _add_products(
    row_arrays: _Side,
    column_arrays: _Side,
    room: Floats,
    places: int,
    size: int,
    triangle: bool,
    by_differences: bool,
    unit: float,
    total: Floats,
) -> None:
    """Add κ to total[0], and what rounding drops from it to total[1], if there is one.

    With `triangle`, the two sides are one, and only what lies above the diagonal is right.
    """
    a, b, panel = pointer(row_arrays), pointer(column_arrays), pointer(room)
    sums, pitch = advance(panel, size * _PANEL), total.shape[2]
    chain = _SINGLE_CHAIN if by_differences else _DOUBLE_CHAIN
    for place in range(places):
        rows = _take_place(a, place, size)
        columns = rows if triangle else _take_place(b, place, size)
        for j in range(triangle, columns if rows else 0, _PANEL):
            width = min(columns - j, _PANEL)
            for n in range(0, width, LANES):
                for k in range(0, size, LANES):
                    source = advance(b.blocks, (j + n) * size + k)
                    simd.transpose(advance(panel, k * _PANEL + n), _PANEL, source, size)
            for i in range(0, j + width - 1 if triangle else rows, ROWS):
                for m in range(i, min(i + ROWS, rows)):
                    for n in range(j, j + width, LANES // 2):
                        simd.prefetch(pointer(total), a.shapes[m] * pitch + b.shapes[n])
                for k in range(0, size, chain):
                    out, left = (sums, _PANEL, LANES), (advance(a.blocks, i * size + k), size, 1)
                    right = advance(panel, k * _PANEL), _PANEL
                    sizes = (width + LANES - 1) // LANES, min(chain, size - k), k
                    if by_differences:
                        squared_differences(out, left, right, sizes)
                    else:
                        multiply(out, left, right, sizes)
                for m in range(i, min(i + ROWS, rows)):
                    row = advance(pointer(total), a.shapes[m] * pitch)
                    for n in range(j, j + width):
                        kappa = sums[(m - i) * _PANEL + n - j]
                        if by_differences:
                            kappa = (a.squares[m] + b.squares[n] - kappa) / 2
                        _add(advance(row, b.shapes[n]), unit * (unit * kappa), total)
