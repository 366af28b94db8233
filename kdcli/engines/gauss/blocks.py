"""Sparse vectors of lattice features, as blocks with a place each, and their sums."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, Ints, aligned_zeros
from kdcli.engines.gauss.sweeps import Swept
from kdcli.runtime import simd
from kdcli.runtime.jit import jit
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
    if (room := math.prod(int(along.max()) + 1 for along in offsets)) >= 1 << 63:
        offsets = [np.unique(along, return_inverse=True)[1] for along in offsets]
    keys = np.ravel_multi_index(offsets, [along.max() + 1 for along in offsets])
    if room > 4 * len(keys):
        return np.unique(keys, return_inverse=True, return_counts=True)[1:]
    counts = np.bincount(keys)
    return (np.cumsum(counts > 0) - 1)[keys], counts[counts > 0]


def merged(pieces: Sequence[Swept]) -> Swept:
    """Their sum. That of several pieces is in float64."""
    if len(pieces) == 1:
        return pieces[0]
    every = np.concatenate([piece.places for piece in pieces])
    ranks, counts = rank_places(every)
    places = np.empty((len(counts), 3), np.int64)
    places[ranks] = every
    values, start = np.zeros((len(counts), pieces[0].values.shape[1])), 0
    for piece in pieces:
        rows, start = ranks[start : start + len(piece.places)], start + len(piece.places)
        _add_rows(values, rows, piece.values.astype(float, copy=False))
    return Swept(places, values, np.vecdot(values, values))


@jit("void(f8[:, ::1], i8[::1], f8[:, ::1])")
def _add_rows(out: Floats, rows: Ints, values: Floats) -> None:
    size = values.shape[1]
    for i in range(len(rows)):
        for k in range(0, size, LANES):
            simd.accumulate(pointer(out), rows[i] * size + k, load(pointer(values), i * size + k))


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
    firsts = np.flatnonzero(np.diff(table[:, :3], axis=0).any(axis=1)) + 1
    step = max(_TASK_VALUES // size, len(firsts) // 16, 1)
    tasks = [partial(_sums, part, size) for part in np.split(table, firsts[step::step])]
    return sum(workers.stream(tasks) if len(tasks) > 1 else [tasks[0]()], np.zeros(4))


def _sums(table: Ints, size: int) -> Floats:
    sums = np.zeros(4)
    _sum_blocks(table, aligned_zeros(2 * size), sums)
    return sums


@jit("void(i8[:, ::1], f8[::1], f8[::1])")
def _sum_blocks(table: Ints, scratch: Floats, sums: Floats) -> None:
    """Rows of `table` are (x, y, z, owner, address), sorted."""
    both, size = simd.pointer(scratch), len(scratch) // 2
    for i in range(len(table)):
        values = simd.at_address(table[i, 4])
        for at in range(0, size, LANES):
            simd.accumulate(both, table[i, 3] * size + at, load(values, at))
        more = i + 1 < len(table)
        for axis in range(3):
            more = more and table[i + 1, axis] == table[i, axis]
        if more:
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
