"""Atoms packed for the direct sum: tiles of near neighbours, with a row for each coordinate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, Ints, aligned_zeros
from kdcli.runtime import simd
from kdcli.runtime.jit import inner, jit
from kdcli.shapes.atoms import Atoms

TILE = 32
# Tiles in a group. Far groups are skipped without a look at their tiles.
GROUP = 16
# The axes that bounding boxes cover.
BOXED = 3


class Tiles(NamedTuple):
    """One shape or several. A last tile is filled with copies of an atom that weigh nothing."""

    data: Floats  # (tiles, d + c, TILE)
    boxes: Floats  # (tiles, 2 BOXED): the low corner, then the high one
    sizes: Ints  # the atoms in each tile
    owners: Ints  # the shape that each tile belongs to, rising from 0


def pack(atoms: Atoms, small: float) -> Tiles:
    return pack_in_order(atoms, spatial_order(atoms.positions, small))


def pack_in_order(atoms: Atoms, order: Ints) -> Tiles:
    count, rows = -(-len(order) // TILE), atoms.positions.shape[1] + atoms.weights.shape[1]
    data = aligned_zeros(count * rows * TILE).reshape(count, rows, TILE)
    boxes = np.zeros((count, 2 * BOXED))
    _fill(atoms.positions, atoms.weights, order, data, boxes)
    sizes = np.full(count, TILE)
    sizes[-1] = len(order) - TILE * (count - 1)
    return Tiles(data, boxes, sizes, np.zeros(count, np.int64))


def join(shapes: Sequence[Tiles]) -> Tiles:
    if len(shapes) == 1:
        return shapes[0]
    counts = [len(tiles.data) for tiles in shapes]
    layout = (sum(counts), *shapes[0].data.shape[1:])
    data = aligned_zeros(int(np.prod(layout))).reshape(layout)
    return Tiles(
        np.concatenate([tiles.data for tiles in shapes], out=data),
        np.concatenate([tiles.boxes for tiles in shapes]),
        np.concatenate([tiles.sizes for tiles in shapes]),
        np.repeat(np.arange(len(shapes)), counts),
    )


def merged_boxes(boxes: Floats, starts: Ints) -> Floats:
    low, high = boxes[:, :BOXED], boxes[:, BOXED:]
    return np.hstack([np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)])


def spatial_order(positions: Floats, small: float) -> Ints:
    """The order of a k-d tree's leaves, which are tiles or at most `small` across.

    Unlike a curve through a grid, it is unmoved by a stray point.
    """
    order = np.arange(len(positions))
    if len(order) > 4 * TILE and small < np.inf:
        _split(positions[:, :BOXED].T.copy(), order, small, np.empty((128, 2), np.int64))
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


@jit("void(f8[:, ::1], f8[:, ::1], i8[::1], f8[:, :, ::1], f8[:, ::1])")
def _fill(positions: Floats, weights: Floats, order: Ints, data: Floats, boxes: Floats) -> None:
    dimension = positions.shape[1]
    for tile in range(len(data)):
        size = min(TILE, len(order) - tile * TILE)
        for lane in range(TILE):
            atom = np.uint64(order[tile * TILE + min(lane, size - 1)])
            for axis in range(dimension):
                data[tile, axis, lane] = positions[atom, axis]
            if lane < size:
                for channel in range(weights.shape[1]):
                    data[tile, dimension + channel, lane] = weights[atom, channel]
        for axis in range(min(dimension, BOXED)):
            low = high = data[tile, axis, 0]
            for lane in range(size):
                x = data[tile, axis, lane]
                low, high = (x if x < low else low), (x if x > high else high)
            boxes[tile, axis], boxes[tile, BOXED + axis] = low, high
