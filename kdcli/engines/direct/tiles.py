"""Atoms packed for the direct sum: tiles of near neighbours, with a row for each coordinate."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from kdcli.arrays import (
    DoubleRows,
    Floats,
    Ints,
    Wholes,
    aligned_zeros,
)
from kdcli.runtime import simd
from kdcli.runtime.jit import inner, jit
from kdcli.runtime.memory import read_rows, rows_of
from kdcli.shapes.atoms import Atoms

TILE = 32
# Tiles in a group. Far groups are skipped without a look at their tiles.
GROUP = 16
# The axes that bounding boxes cover.
BOXED = 3


class Tiles(NamedTuple):
    """One shape or several. A last tile is filled with copies of an atom that weigh nothing."""

    data: Annotated[Any, "f8[:, :, ::1]"]  # (tiles, d + c, TILE), in memory or on disk
    boxes: DoubleRows  # (tiles, 2 BOXED): the low corner, then the high one
    sizes: Wholes  # the atoms in each tile
    owners: Wholes  # the shape that each tile belongs to, rising from 0

    def run(self, start: int, length: int) -> "Tiles":
        stop = min(start + length, len(self.sizes))
        own = slice(start, stop)
        return Tiles(
            rows_of(self.data, start, stop), self.boxes[own], self.sizes[own], self.owners[own]
        )

    def merged_boxes(self, length: int = GROUP) -> Floats:
        """One box for each run of this many tiles."""
        starts = np.arange(0, len(self.boxes), length)
        low, high = self.boxes[:, :BOXED], self.boxes[:, BOXED:]
        return np.hstack([np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)])


def pack(atoms: Atoms, order: Ints) -> Tiles:
    count, rows = -(-len(order) // TILE), atoms.positions.shape[1] + atoms.weights.shape[1]
    data = aligned_zeros(count * rows * TILE).reshape(count, rows, TILE)
    boxes, sizes = np.zeros((count, 2 * BOXED)), np.empty(count, np.int64)
    tiles = Tiles(data, boxes, sizes, np.zeros(count, np.int64))
    _fill(atoms.positions, atoms.weights, order, tiles)
    return tiles


def join(shapes: Sequence[Tiles]) -> Tiles:
    if len(shapes) == 1:
        return shapes[0]
    parts, boxes, sizes, _ = zip(*shapes, strict=True)
    data = read_rows([(part, 0, len(part)) for part in parts])
    owners = np.repeat(np.arange(len(shapes)), [len(part) for part in parts])
    return Tiles(data, np.concatenate(boxes), np.concatenate(sizes), owners)


def spatial_order(positions: Floats, reach: float) -> Ints:
    """The order of a k-d tree's leaves, which are tiles or lie well within the kernel's reach.

    Unlike a curve through a grid, it is unmoved by a stray point.
    """
    order = np.arange(len(positions))
    if len(order) > 4 * TILE and reach < np.inf:
        _split(positions[:, :BOXED].T.copy(), order, reach / 8, np.empty((128, 2), np.int64))
    return order


@jit("void(f8[:, ::1], i8[::1], f8, i8[:, ::1])")
def _split(axes: Floats, order: Ints, small: float, stack: Ints) -> None:
    stack[0, 0], stack[0, 1] = 0, len(order)
    depth = 1
    while depth:
        depth -= 1
        start, stop = stack[depth, 0], stack[depth, 1]
        widest, width = 0, 0.0
        for axis in range(len(axes)):
            row = simd.advance(simd.pointer(axes), axis * len(order))
            low = high = row[start]
            for i in range(start, stop):
                low, high = (row[i] if row[i] < low else low), (row[i] if row[i] > high else high)
            if high - low > width:
                widest, width = axis, high - low
        if stop - start <= TILE or width <= small:
            continue
        unit = TILE * GROUP if stop - start > TILE * GROUP else TILE
        middle = start + (stop - start + unit - 1) // unit // 2 * unit
        _select(axes, order, widest, start, stop - 1, middle)
        stack[depth, 1], stack[depth + 1, 0], stack[depth + 1, 1] = middle, middle, stop
        depth += 2


@inner
def _select(axes: Floats, order: Ints, axis: int, left: int, right: int, middle: int) -> None:
    """Hoare's selection: the atoms before `middle` become the lowest along the axis."""
    count, values, index = len(order), simd.pointer(axes), simd.pointer(order)
    key = simd.advance(values, axis * count)
    draw = 1
    while left < right:
        draw = (draw * 48271) % 2147483647
        pivot = key[left + draw % (right - left + 1)]
        i, j = left, right
        while i <= j:
            while key[i] < pivot:
                i += 1
            while key[j] > pivot:
                j -= 1
            if i <= j:
                index[i], index[j] = index[j], index[i]
                for row in range(len(axes)):
                    a, b = row * count + i, row * count + j
                    values[a], values[b] = values[b], values[a]
                i, j = i + 1, j - 1
        if j < middle:
            left = i
        if middle < i:
            right = j


@jit("void(f8[:, ::1], f8[:, ::1], i8[::1], Tiles)")
def _fill(positions: Floats, weights: Floats, order: Ints, tiles: Tiles) -> None:
    (data, boxes, sizes, _), dimension = tiles, positions.shape[1]
    for tile in range(len(data)):
        sizes[tile] = min(TILE, len(order) - tile * TILE)
        for lane in range(TILE):
            atom = np.uint64(order[tile * TILE + min(lane, sizes[tile] - 1)])
            for axis in range(dimension):
                data[tile, axis, lane] = positions[atom, axis]
            for channel in range(weights.shape[1] if lane < sizes[tile] else 0):
                data[tile, dimension + channel, lane] = weights[atom, channel]
        for axis in range(min(dimension, BOXED)):
            low = high = data[tile, axis, 0]
            for x in data[tile, axis]:
                low, high = (x if x < low else low), (x if x > high else high)
            boxes[tile, axis], boxes[tile, BOXED + axis] = low, high
