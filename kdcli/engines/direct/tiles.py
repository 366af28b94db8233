"""Atoms packed for the direct sum: tiles of near neighbours, with a row for each coordinate."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from kdcli.arrays import DoubleRows, Floats, Ints, Wholes, aligned_empty, with_columns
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
    count, dimension = -(-len(order) // TILE), atoms.positions.shape[1]
    chosen = order.take(np.arange(count * TILE), mode="clip").reshape(count, TILE)
    columns = [*atoms.positions.T, *atoms.weights.T]
    data = aligned_empty(count * len(columns) * TILE).reshape(count, len(columns), TILE)
    for row, column in enumerate(columns):
        data[:, row] = column[chosen]
    sizes = np.minimum(len(order) - TILE * np.arange(count), TILE)
    data[-1:, dimension:, len(order) % TILE or TILE :] = 0
    corners = data[:, :dimension].min(axis=2), data[:, :dimension].max(axis=2)
    boxes = np.hstack([with_columns(corner, BOXED) for corner in corners])
    return Tiles(data, boxes, sizes, np.zeros(count, np.int64))


def join(shapes: Sequence[Tiles]) -> Tiles:
    if len(shapes) == 1:
        return shapes[0]
    parts, boxes, sizes, _ = zip(*shapes, strict=True)
    data = read_rows([(part, 0, len(part)) for part in parts])
    owners = np.repeat(np.arange(len(shapes)), [len(part) for part in parts])
    return Tiles(data, np.concatenate(boxes), np.concatenate(sizes), owners)


def spatial_order(positions: Floats, reach: float) -> Ints:
    """The order of a k-d tree's leaves, which are tiles.

    Unlike a curve through a grid, it is unmoved by a stray point.
    """
    order, axes = np.arange(len(positions)), positions.T[:BOXED]
    # Few tiles could be skipped in a small shape, or in one that the kernel reaches across.
    if len(order) <= TILE * GROUP or max(map(np.ptp, axes)) <= reach:
        return order
    # The tree's branches are runs of the order. Those of one length are all halved at once.
    starts_of = defaultdict(list, {len(order): [0]})
    while (length := max(starts_of)) > TILE:
        starts = starts_of.pop(length)
        unit = TILE * GROUP if length > TILE * GROUP else TILE
        middle = -(-length // unit) // 2 * unit
        runs = np.add.outer(starts, np.arange(length))
        some = order[runs[:, :: length // TILE]]  # enough atoms to show each run's widest axis
        widths = [np.ptp(along[some], axis=1) for along in axes]
        keys = positions[order[runs], np.argmax(widths, axis=0)[:, None]]
        order[runs] = order[runs[:, :1] + keys.argpartition(middle)]
        starts_of[middle] += starts
        starts_of[length - middle] += runs[:, middle].tolist()
    return order
