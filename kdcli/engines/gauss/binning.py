"""Atoms sorted into the boxes that they occupy. Empty space costs nothing."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.engines.gauss.grid import Axis, Grid
from kdcli.runtime.jit import jit
from kdcli.runtime.simd import advance, pointer

# A crowded box is listed several times, so that its work can be shared and interrupted.
MOST_ATOMS_IN_A_BOX = 1 << 15
# A region is 2^REGION_BITS boxes along each axis. The sweeps take one at a time.
REGION_BITS = 7
_BATCH = 256
# The sweeps read up to this many entries past the end of `order`.
_READ_AHEAD = 128


class Bins(NamedTuple):
    """Boxes in order of region and then of x, y, z. Box b holds order[starts[b]:starts[b+1]]."""

    order: np.ndarray
    starts: Ints
    boxes: Ints  # (b, 3)
    walls: list[int]  # the first box of each region after the first

    def work(self, box_cost: int) -> Ints:
        """Before each box, and in all, in atoms. A box counts as this many more."""
        return self.starts + box_cost * np.arange(len(self.starts))

    def runs(self, count: int = 1, box_cost: int = 0) -> list[tuple[int, int]]:
        """The boxes in this many runs of equal work, which are also cut at the walls."""
        work = self.work(box_cost)
        cuts = np.searchsorted(work, np.arange(count) * work[-1] / count)
        return list(pairwise(sorted({*self.walls, *cuts.tolist(), len(self.boxes)})))


def bin_atoms(positions: Floats, grid: Grid, regions: bool) -> Bins:
    """Regions start at the lowest boxes in use, so a small shape has one wherever it lies."""
    possible = math.prod(axis.last - axis.first + 1 for axis in grid.axes)
    room = min(len(positions), possible) + len(positions) // MOST_ATOMS_IN_A_BOX
    table = np.zeros(2 << min(room, possible).bit_length(), np.int32)
    found, batch = np.empty((room + 1, 4), np.int64), np.empty((4, _BATCH), np.int64)
    box_index, slot = np.empty(len(positions), np.int32), np.empty(len(positions), np.int16)
    count = _find_boxes(positions, grid.axes, table, batch, found, box_index, slot)
    offsets, walls = found[1 : 1 + count, :3].T.copy(), []
    offsets -= offsets.min(axis=1, keepdims=True)
    spans = offsets.max(axis=1) + 1
    if spans.max() > 1 << REGION_BITS and regions:
        (x, y, z), region = offsets & (1 << REGION_BITS) - 1, offsets >> REGION_BITS
        # Short keys are sorted by counting.
        inside = (y << REGION_BITS | z).astype(np.uint16), x.astype(np.uint8)
        listed = np.lexsort((*inside, *region[::-1]))
        walls = (np.flatnonzero(np.diff(region[:, listed]).any(axis=0)) + 1).tolist()
    else:
        listed = np.ravel_multi_index(offsets, spans).argsort(kind="stable")
    order, starts = np.empty(len(positions) + _READ_AHEAD, np.int32), np.empty(count + 1, np.int64)
    boxes = np.empty((count, 3), np.int64)
    _list_atoms(found, listed, box_index, slot, order, starts, boxes)
    return Bins(order[:-_READ_AHEAD], starts, boxes, walls)


@jit("i8(f8[:, ::1], UniTuple(Axis, 3), i4[::1], i8[:, ::1], i8[:, ::1], i4[::1], i2[::1])")
def _find_boxes(
    positions: Floats,
    axes: tuple[Axis, Axis, Axis],
    table: np.ndarray,
    batch: Ints,
    found: Ints,
    box_index: np.ndarray,
    slot: np.ndarray,
) -> int:
    """Rows of `found`, from 1, are (x, y, z, atoms). `table` hashes a box to its row.

    `box_index[i]` is the box of atom i, and `slot[i]` its position within that box.
    """
    count, mask, dimension = 0, len(table) - 1, positions.shape[1]
    rows, row_of, xs = pointer(found), pointer(table), pointer(batch)
    ys, zs, hashes = advance(xs, _BATCH), advance(xs, 2 * _BATCH), advance(xs, 3 * _BATCH)
    # A table with room for every box is indexed directly, and never collides.
    ny, nz = axes[1].last - axes[1].first + 1, axes[2].last - axes[2].first + 1
    p, q, r = ny * nz << 32, nz << 32, 1 << 32
    collides = float(axes[0].last - axes[0].first + 1) * ny * nz > mask
    if collides:
        p, q, r = 0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9
    for first in range(0, len(positions), _BATCH):
        size = min(_BATCH, len(positions) - first)
        for n in range(3):
            axis = axes[n]
            source = advance(pointer(positions), first * dimension + max(axis.source, 0))
            for i in range(size):
                place = np.floor((source[i * dimension] - axis.anchor) * axis.scale)
                xs[n * _BATCH + i] = int(min(max(place, axis.first), axis.last))
        for i in range(size):
            hashes[i] = (xs[i] * p + ys[i] * q + zs[i] * r) >> 32 & mask
        for i in range(size):
            entry = hashes[i]
            row = row_of[entry]
            while collides and row:
                box = advance(rows, 4 * row)
                if not (box[0] ^ xs[i]) | (box[1] ^ ys[i]) | (box[2] ^ zs[i]):
                    break
                entry = (entry + 1) & mask
                row = row_of[entry]
            if row == 0 or rows[4 * row + 3] == MOST_ATOMS_IN_A_BOX:
                count += 1
                row_of[entry] = row = count
                rows[4 * row], rows[4 * row + 1], rows[4 * row + 2] = xs[i], ys[i], zs[i]
                rows[4 * row + 3] = 0
            filled = rows[4 * row + 3]
            rows[4 * row + 3] = filled + 1
            pointer(box_index)[first + i], pointer(slot)[first + i] = row - 1, filled
    return count


@jit("void(i8[:, ::1], i8[::1], i4[::1], i2[::1], i4[::1], i8[::1], i8[:, ::1])")
def _list_atoms(
    found: Ints,
    listed: Ints,
    box_index: np.ndarray,
    slot: np.ndarray,
    order: np.ndarray,
    starts: Ints,
    boxes: Ints,
) -> None:
    """Fill the last three for the listed boxes. In `found`, each box's size becomes its start."""
    rows, starts[0] = advance(pointer(found), 4), 0
    for n in range(len(listed)):
        row = advance(rows, 4 * listed[n])
        boxes[n, 0], boxes[n, 1], boxes[n, 2] = row[0], row[1], row[2]
        starts[n + 1], row[3] = starts[n] + row[3], starts[n]
    for i in range(len(box_index)):
        pointer(order)[rows[4 * box_index[i] + 3] + slot[i]] = i
    for i in range(len(box_index), len(order)):
        order[i] = 0
