"""Atoms sorted into the boxes that they occupy. Empty space costs nothing."""

import math
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.engines.grid import Grid
from kdcli.runtime import simd
from kdcli.runtime.jit import inlined, jit

# A crowded box is listed several times, so that its work can be shared and interrupted.
MOST_ATOMS_IN_A_BOX = 1 << 15
# A region is 2^REGION_BITS boxes along each axis. The sweeps take one at a time.
REGION_BITS = 6


class Bins(NamedTuple):
    """Boxes in order of region and then of x, y, z. Box b holds order[starts[b]:starts[b+1]]."""

    order: np.ndarray
    starts: Ints
    boxes: Ints  # (b, 3)


def bin_atoms(positions: Floats, grid: Grid, regions: bool) -> Bins:
    spans = (grid.layout[:, 2] - grid.layout[:, 1] + 1).tolist()
    room = min(len(positions), math.prod(spans)) + len(positions) // MOST_ATOMS_IN_A_BOX
    table = np.zeros(2 << min(room, math.prod(spans)).bit_length(), np.int32)
    found, homes = np.empty((room + 1, 4), np.int64), np.empty(len(positions), np.int32)
    found = found[1 : 1 + _find_boxes(positions, grid.frames, grid.layout, table, found, homes)]
    boxes = found[:, :3]
    if regions and max(spans) > 1 << REGION_BITS:
        x, y, z = (boxes & (1 << REGION_BITS) - 1).T
        # Short keys are sorted by counting.
        inside = (y << REGION_BITS | z).astype(np.uint16), x.astype(np.uint8)
        ranking = np.lexsort((*inside, *(boxes >> REGION_BITS).T[::-1]))
    else:
        ranking = np.argsort(boxes @ [spans[1] * spans[2], spans[2], 1], kind="stable")
    starts = np.zeros(len(found) + 1, np.int64)
    np.cumsum(found[ranking, 3], out=starts[1:])
    places = np.empty(len(found), np.int64)
    places[ranking] = starts[:-1]
    order = np.empty(len(positions), np.int32)
    _deal(homes, places, order)
    return Bins(order, starts, boxes[ranking])


@inlined
def _box_along(point: simd.Pointer, axis: tuple[int, int, int, float, float]) -> int:
    source, first, last, anchor, scale = axis
    return min(max(int(np.floor((point[source] - anchor) * scale)), first), last)


@inlined
def _axis(frames: Floats, layout: Ints, n: int) -> tuple[int, int, int, float, float]:
    return max(layout[n, 0], 0), layout[n, 1], layout[n, 2], frames[n, 0], frames[n, 1]


@jit("i8(f8[:, ::1], f8[:, ::1], i8[:, ::1], i4[::1], i8[:, ::1], i4[::1])")
def _find_boxes(
    positions: Floats,
    frames: Floats,
    layout: Ints,
    table: np.ndarray,
    found: Ints,
    homes: np.ndarray,
) -> int:
    """Rows of `found`, from 1, are (x, y, z, atoms). `table` hashes a box to its row."""
    count, mask = 0, len(table) - 1
    rows, slots = simd.pointer(found), simd.pointer(table)
    along_x, along_y, along_z = (
        _axis(frames, layout, 0),
        _axis(frames, layout, 1),
        _axis(frames, layout, 2),
    )
    # A table with room for every box is indexed directly, and never collides.
    ny, nz = along_y[2] - along_y[1] + 1, along_z[2] - along_z[1] + 1
    p, q, r = ny * nz << 32, nz << 32, 1 << 32
    if float(along_x[2] - along_x[1] + 1) * ny * nz > mask:
        p, q, r = 0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9
    for i in range(len(positions)):
        point = simd.advance(simd.pointer(positions), i * positions.shape[1])
        x, y, z = _box_along(point, along_x), _box_along(point, along_y), _box_along(point, along_z)
        slot = (x * p + y * q + z * r) >> 32 & mask
        row = slots[slot]
        while row and (rows[4 * row] ^ x) | (rows[4 * row + 1] ^ y) | (rows[4 * row + 2] ^ z):
            slot = (slot + 1) & mask
            row = slots[slot]
        if row == 0 or rows[4 * row + 3] == MOST_ATOMS_IN_A_BOX:
            count += 1
            slots[slot] = row = count
            rows[4 * row], rows[4 * row + 1], rows[4 * row + 2], rows[4 * row + 3] = x, y, z, 0
        rows[4 * row + 3] += 1
        homes[i] = row - 1
    return count


@jit("void(i4[::1], i8[::1], i4[::1])")
def _deal(homes: np.ndarray, places: Ints, order: np.ndarray) -> None:
    for i in range(len(homes)):
        home = np.uint32(homes[i])
        order[np.uint64(places[home])] = i
        places[home] += 1
