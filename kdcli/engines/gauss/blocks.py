"""Sparse vectors of lattice features, as blocks with a place each, and their sums."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from kdcli.arrays import Floats, Ints, aligned_zeros
from kdcli.engines.gauss.sweeps import Swept
from kdcli.runtime import simd
from kdcli.runtime.jit import jit, jit_for_both
from kdcli.runtime.memory import Stored
from kdcli.runtime.simd import LANES, fma, load, pointer, splat
from kdcli.runtime.workers import Workers

# A task of a pair sums at least this many values.
_TASK_VALUES = 1 << 18


class Blocks(NamedTuple):
    """One shape's features."""

    places: Ints  # (blocks, 3), sorted
    values: Stored  # (blocks, size), in multiples of `unit`
    own: float  # κ of the shape with itself
    unit: float = 1.0


def rank_places(places: Ints) -> tuple[Ints, Ints]:
    """Each row's rank among the distinct places, and the number of rows at each rank."""
    offsets = [along - along.min() for along in places.T]
    # Beside a stray point, no one integer holds all three.
    if math.prod(int(along.max()) + 1 for along in offsets) >= 1 << 63:
        offsets = [np.unique(along, return_inverse=True)[1] for along in offsets]
    keys = np.ravel_multi_index(offsets, [along.max() + 1 for along in offsets])
    return np.unique(keys, return_inverse=True, return_counts=True)[1:]


def merged(pieces: Sequence[Swept]) -> Swept:
    """Their sum. They share one precision."""
    if len(pieces) == 1:
        return pieces[0]
    every = np.concatenate([piece.places for piece in pieces])
    ranks, counts = rank_places(every)
    places = np.empty((len(counts), 3), np.int64)
    places[ranks] = every
    like, start = pieces[0].values, 0
    values = np.zeros((len(counts), like.shape[1]), like.dtype)
    for piece in pieces:
        rows, start = ranks[start : start + len(piece.places)], start + len(piece.places)
        _add_rows[like.itemsize](values, rows, piece.values, np.arange(len(rows)), 1.0)
    return Swept(places, values, _squares(values))


def _squares(values: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", values, values, dtype=float))


def split(blocks: Swept, x: float) -> tuple[Swept, Swept]:
    """Views of those before this x, and of the rest."""
    places, values, squares = blocks
    at = np.searchsorted(places[:, 0], x)
    before = Swept(places[:at], values[:at], squares[:at])
    return before, Swept(places[at:], values[at:], squares[at:])


def rounded(blocks: Swept, real: DTypeLike) -> Swept:
    if blocks.values.dtype == real:
        return blocks
    values = blocks.values.astype(real)
    # κ(P, P) must be that of the rounded values, or twins would not cancel.
    return Swept(blocks.places, values, _squares(values))


def without_faint(layers: Sequence[Swept], share: float) -> Swept:
    """The layers' blocks, less the faintest, which together hold under this share of κ."""
    squares = np.concatenate([layer.squares for layer in layers])
    order = squares.argsort()
    sums = squares[order].cumsum()
    kept = order[sums.searchsorted(share * sums[-1]) :]
    kept.sort()
    values = np.empty((len(kept), layers[0].values.shape[1]), layers[0].values.dtype)
    first = done = 0
    for layer in layers:
        end = int(kept.searchsorted(first + len(layer.places)))
        layer.values.take(kept[done:end] - first, axis=0, out=values[done:end], mode="clip")
        first, done = first + len(layer.places), end
    places = np.concatenate([layer.places for layer in layers])
    return Swept(places.take(kept, axis=0), values, squares[kept])


def subtract(blocks: Swept, other: Swept) -> float:
    """Take the other's blocks from those at the same places, and give D² between the two."""
    ranks, _ = rank_places(np.concatenate([blocks.places, other.places]))
    ours, theirs = np.split(ranks, [len(blocks.places)])
    _, rows, other_rows = np.intersect1d(ours, theirs, True, True)
    _add_rows[8](blocks.values, rows, other.values, other_rows, -1.0)
    return float(_squares(blocks.values).sum() + np.delete(other.squares, other_rows).sum())


@jit_for_both("void(real[:, ::1], i8[::1], real[:, ::1], i8[::1], f8)")
def _add_rows(out: Floats, out_rows: Ints, values: Floats, rows: Ints, sign: float) -> None:
    for i in range(len(rows)):
        target, row = pointer(out[out_rows[i]]), pointer(values[rows[i]])
        for k in range(0, values.shape[1], LANES):
            simd.accumulate(target, k, load(row, k) * simd.like(row, splat(sign)))


def pair_sums(pieces: Sequence[Sequence[Swept]], frontier: float, workers: Workers) -> Floats:
    """κ(a, a), κ(b, b), κ(a, b) and D², from the pieces of each, over the blocks before an x."""
    # Addresses spare us copying the blocks.
    size, rows = next(piece for own in pieces for piece in own).values.shape[1], []
    for owner, own in enumerate(pieces):
        for places, values, _ in own:
            addresses = values.ctypes.data + 8 * size * np.arange(len(places))
            rows.append(np.column_stack([places, np.full(len(places), owner), addresses]))
    table = np.concatenate(rows)
    table = table[table[:, 0] < frontier]
    table = table[np.lexsort(table.T[3::-1])]
    is_last = np.append(np.diff(table[:, :3], axis=0).any(axis=1), True)[: len(table)]
    table, firsts = np.column_stack([table[:, 3:], is_last]), np.flatnonzero(is_last[:-1]) + 1
    step = max(_TASK_VALUES // size, len(firsts) // 16, 1)
    tasks = [partial(_sums, part, size) for part in np.split(table, firsts[step::step])]
    return sum(workers.run(tasks), np.zeros(4))


def _sums(table: Ints, size: int) -> Floats:
    sums = np.zeros(4)
    _sum_blocks(table, aligned_zeros(2 * size), sums)
    return sums


@jit("void(i8[:, ::1], f8[::1], f8[::1])")
def _sum_blocks(table: Ints, scratch: Floats, sums: Floats) -> None:
    """Rows of `table` are (owner, address, whether it is the last block at its place)."""
    both, size = simd.pointer(scratch), len(scratch) // 2
    for i in range(len(table)):
        values = simd.at_address(table[i, 1])
        for at in range(0, size, LANES):
            simd.accumulate(both, table[i, 0] * size + at, load(values, at))
        if not table[i, 2]:
            continue
        aa = bb = ab = gap = splat(0.0)
        for at in range(0, size, LANES):
            a, b = load(both, at), load(both, size + at)
            aa, bb, ab, gap = fma(a, a, aa), fma(b, b, bb), fma(a, b, ab), fma(a - b, a - b, gap)
            simd.store(both, at, splat(0.0))
            simd.store(both, size + at, splat(0.0))
        sums[0] += simd.total(aa)
        sums[1] += simd.total(bb)
        sums[2] += simd.total(ab)
        sums[3] += simd.total(gap)
