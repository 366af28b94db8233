"""Sparse vectors of lattice features, as blocks with a place each, and their sums."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from kdcli.arrays import Floats, Ints
from kdcli.engines.gauss.sweeps import Swept
from kdcli.runtime import simd
from kdcli.runtime.jit import jit_for_both
from kdcli.runtime.memory import Stored
from kdcli.runtime.simd import LANES, load, pointer, splat
from kdcli.runtime.workers import Workers

# A task of a pair sums about this many values of each shape.
_TASK_VALUES = 1 << 18


class Blocks(NamedTuple):
    """One shape's features."""

    places: Ints  # (blocks, 3), sorted
    values: Stored  # (blocks, size), in multiples of `unit`
    own: float  # κ of the shape with itself
    unit: float = 1.0


def rank_places(lists: Sequence[Ints]) -> tuple[list[Ints], Ints]:
    """For each list, its places' ranks among the distinct ones; and how many share each rank."""
    offsets = [along - along.min() for along in np.concatenate(lists).T]
    # Beside a stray point, no one integer holds all three.
    if math.prod(int(along.max()) + 1 for along in offsets) >= 1 << 63:
        offsets = [np.unique(along, return_inverse=True)[1] for along in offsets]
    keys = np.ravel_multi_index(offsets, [along.max() + 1 for along in offsets])
    _, ranks, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.split(ranks, np.cumsum([len(places) for places in lists[:-1]], dtype=int)), counts


def merged(pieces: Sequence[Swept]) -> Swept:
    """Their sum. They share one precision."""
    if len(pieces) == 1:
        return pieces[0]
    ranks, counts = rank_places([piece.places for piece in pieces])
    places, like = np.empty((len(counts), 3), np.int64), pieces[0].values
    values = np.zeros((len(counts), like.shape[1]), like.dtype)
    for piece, rows in zip(pieces, ranks, strict=True):
        places[rows] = piece.places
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
    (ours, theirs), _ = rank_places([blocks.places, other.places])
    _, rows, other_rows = np.intersect1d(ours, theirs, True, True)
    _add_rows[8](blocks.values, rows, other.values, other_rows, -1.0)
    return float(_squares(blocks.values).sum() + np.delete(other.squares, other_rows).sum())


@jit_for_both("void(real[:, ::1], i8[::1], real[:, ::1], i8[::1], f8)")
def _add_rows(out: Floats, out_rows: Ints, values: Floats, rows: Ints, sign: float) -> None:
    for i in range(len(rows)):
        target, row = pointer(out[out_rows[i]]), pointer(values[rows[i]])
        for k in range(0, values.shape[1], LANES):
            simd.accumulate(target, k, load(row, k) * simd.like(row, splat(sign)))


def pair_sums(a: list[Swept], b: list[Swept], frontier: float, workers: Workers) -> Floats:
    """κ(a, a), κ(b, b), κ(a, b) and D², from the pieces of each, over the blocks before an x."""
    pieces = [split(piece, frontier)[0] for piece in a + b]
    if not any(len(piece.places) for piece in pieces):
        return np.zeros(4)
    ranks, counts = rank_places([piece.places for piece in pieces])
    size = pieces[0].values.shape[1]
    step = min(_TASK_VALUES // size + 1, len(counts))

    def sums_from(first: int) -> Floats:
        both = np.zeros((2, step, size))
        for n, (piece, own) in enumerate(zip(pieces, ranks, strict=True)):
            if len(rows := np.arange(*own.searchsorted([first, first + step]))):
                _add_rows[8](both[int(n >= len(a))], own[rows] - first, piece.values, rows, 1.0)
        x, y = both.reshape(2, -1)
        return np.array([x @ x, y @ y, x @ y, (gap := x - y) @ gap])

    tasks = [partial(sums_from, first) for first in range(0, len(counts), step)]
    return sum(workers.run(tasks), np.zeros(4))
