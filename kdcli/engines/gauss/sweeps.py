"""From binned atoms to Gaussian features, one plane of boxes at a time.

Three sweeps each turn one axis's moments into that axis's features, by a small matrix product:

    along z   a box's moments [j, k, l]     ->  its column of boxes [j, k][z]
    along y   a plane's columns [j, k][z]   ->  the plane's strips [y][j][z]
    along x   the strips of nearby planes   ->  blocks [x][y][z]

Features go in short runs along each axis, and only the runs that some box reaches exist. A run
along z, with all its channels, is called a chunk of the column. The last two sweeps gather
everything that reaches a node before they store it, so each value is written once.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from kdcli.arrays import Doubles, Floats, Ints, RealRows, Reals, WholeRows, Wholes, aligned_empty
from kdcli.engines.gauss.binning import Bins
from kdcli.engines.gauss.grid import Axis, Grid, Staircase
from kdcli.engines.gauss.moments import BATCH, Batch, add_moments, empty_batch, fill
from kdcli.runtime import simd
from kdcli.runtime.jit import inlined, inner, jit_for_both, pasted
from kdcli.runtime.products import NODE_TILE, ROWS, multiply, sum_products
from kdcli.runtime.simd import LANES, Pointer, advance, fma, load, pointer, splat
from kdcli.shapes.atoms import Atoms


class Queues(NamedTuple):
    """What waits for one sweep: a queue for each line along its axis, in the order of that axis.

    Queue q holds the entries from heads[q] to tails[q], counted from q · capacity.
    """

    values: Reals  # the data of all entries
    heads: Wholes
    tails: Wholes
    nodes: Wholes  # for each entry, the first node that it reaches
    table_starts: Wholes  # the place in the tables that node 0 would have
    value_starts: Wholes
    capacity: int
    entry_size: int
    window: int  # the nodes that an entry reaches
    side: int  # of a block along this axis


class Layout(NamedTuple):
    """The tables, and the blocks that a run of boxes may reach, counted from the lowest."""

    tables: Reals
    pitch: int  # from one term of a table to the next
    table_size: int
    table_count: int  # for each axis
    corner: Wholes  # (3,) the lowest block
    pair_starts: Wholes  # where each pair (j, k) goes in a chunk of a column
    strips: int  # along y
    chunks: int  # along z
    planes: int  # that are kept at once
    plane_size: int


class Swept(NamedTuple):
    places: WholeRows  # (blocks, 3), sorted
    values: RealRows  # (blocks, x · y · channels · z)
    squares: Doubles  # each block's sum of squares


def sweep(
    atoms: Atoms,
    bins: Bins,
    grid: Grid,
    start: int,
    stop: int,
    dtype: DTypeLike = np.float64,
    gain: float = 1.0,
) -> Swept:
    """The features of boxes start to stop, which lie in one region, times `gain`."""
    boxes, steps, channels = bins.boxes[start:stop], grid.steps, atoms.weights.shape[1]
    along = boxes.T.copy()
    lows, highs = along.min(axis=1).tolist(), along.max(axis=1).tolist()
    corner, spans, reached = [], [], []
    for axis, low, high in zip(grid.axes, lows, highs, strict=True):
        corner.append(low * axis.stride // axis.side)
        spans.append((high * axis.stride + axis.window - 1) // axis.side + 1 - corner[-1])
        reached.append(min((axis.window + 2 * axis.side - 2) // axis.side, spans[-1]))

    x, y, _ = grid.axes
    in_plane = np.bincount(along[0] - lows[0]).tolist()
    fullest, columns = max(in_plane), highs[1] - lows[1] + 1
    # A plane is kept until the last block that it reaches is made.
    waiting = (x.window + x.side - 2) // x.stride + 1 if x.stride else len(in_plane)
    planes = min(waiting, len(in_plane))
    lines, chunk = spans[1] * spans[2], channels * LANES
    column_size, strip_size = (len(steps.pairs) + 1) * chunk, y.side * len(steps.runs) * chunk
    plane_size = min(lines, fullest * reached[1] * reached[2]) * strip_size
    column_room = min(columns * spans[2], fullest * reached[2]) * column_size
    # Pages that nothing reaches are never touched.
    rooms = aligned_empty(column_room, dtype), aligned_empty(planes * plane_size, dtype)
    along_y = _queues(y, rooms[0], spans[2], columns, column_size)
    along_x = _queues(x, rooms[1], lines, len(in_plane), strip_size)
    _, table_count, terms, pitch = grid.tables.shape
    layout = Layout(
        tables=grid.tables.astype(dtype, copy=False).ravel(),
        pitch=pitch,
        table_size=terms * pitch,
        table_count=table_count,
        corner=np.array(corner),
        pair_starts=steps.pairs[:, 2] * chunk,
        strips=spans[1],
        chunks=spans[2],
        planes=planes,
        plane_size=plane_size,
    )
    room = min(math.prod(spans), (stop - start) * math.prod(reached))
    size = math.prod(grid.block_shape(channels))
    values = aligned_empty(room * size, dtype).reshape(room, size)
    out = Swept(np.empty((room, 3), np.int64), values, np.empty(room))
    count = _sweep_boxes[values.itemsize](
        *(*atoms, bins.order, bins.starts[start : stop + 1], boxes, grid.axes, steps),
        *(empty_batch(steps, channels, gain, dtype), layout, along_y, along_x, out),
    )
    return Swept(out.places[:count] + layout.corner, values[:count], out.squares[:count])


def _queues(axis: Axis, room: np.ndarray, count: int, capacity: int, entry_size: int) -> Queues:
    ends, entries = np.zeros((2, count), np.int64), np.empty((3, count * capacity), np.int64)
    lists = ends[0], ends[1], entries[0], entries[1], entries[2]
    return Queues(room, *lists, capacity, entry_size, axis.window, axis.side)


@inlined
def _locate(layout: Layout, axis: Axis, n: int, box: int) -> tuple[int, int]:
    """A box's first node along axis n, and the place in the tables that node 0 would have."""
    node = box * axis.stride - layout.corner[n] * axis.side
    table = n * layout.table_count + (0 if axis.stride else box)
    return node, table * layout.table_size + LANES - node


@inlined
def _append(queues: Queues, queue: int, node: int, table_start: int, value_start: int) -> None:
    entry = queue * queues.capacity + queues.tails[queue]
    queues.tails[queue] += 1
    queues.nodes[entry], queues.table_starts[entry] = node, table_start
    queues.value_starts[entry] = value_start


@inlined
def _reaches(queues: Queues, queue: int, node: int) -> bool:
    """Whether an entry reaches the run of nodes that starts here. Those behind it are dropped."""
    nodes = advance(queues.nodes, queue * queues.capacity)
    head, tail = queues.heads[queue], queues.tails[queue]
    while head < tail and nodes[head] + queues.window <= node:
        head += 1
    queues.heads[queue] = head
    return bool(head < tail and nodes[head] < node + queues.side)


@inner
def _gather(
    out: tuple[Pointer, int],
    queues: Queues,
    queue: int,
    node: int,
    tables: tuple[Pointer, int],
    rows: tuple[int, int, int],
) -> None:
    """Write a run of nodes, each `out[1]` after the last, from the entries that reach it.

    `rows` says what to take of each entry: where to start, how many terms, and their length.
    """
    (target, pitch), (table, table_pitch), (first_row, terms, length) = out, tables, rows
    head = end = queue * queues.capacity + queues.heads[queue]
    tail = queue * queues.capacity + queues.tails[queue]
    for row in range(0, queues.side, NODE_TILE):
        while head < tail and queues.nodes[head] + queues.window <= node + row:
            head += 1
        while end < tail and queues.nodes[end] < node + row + NODE_TILE:
            end += 1
        sum_products(
            (advance(target, row * pitch), pitch * (queues.side > 1)),
            (advance(table, node + row), advance(queues.table_starts, head), table_pitch),
            (advance(queues.values, first_row), advance(queues.value_starts, head), length),
            (length, terms, end - head),
        )


@pasted
def _along_z(
    batch: Batch,
    steps: Staircase,
    table: Pointer,
    pitch: int,
    out: tuple[Pointer, Pointer, int],
    width: int,
    kept: int,
) -> None:
    """Spread a box's moments over `width` chunks of its column, of which `kept` exist already."""
    (column, pair_starts, chunk_size), channels, length = out, batch.channels, batch.row_length
    for group in range(batch.pairs // ROWS):
        last = steps.depths[group] - 1  # the small terms come first, and so are rounded least
        for channel in range(channels):
            terms = advance(batch.term_starts, (channel + 1) * steps.terms[2] - 1 - last)
            multiply(
                (advance(column, channel * LANES), advance(pair_starts, group * ROWS), chunk_size),
                (advance(batch.moments, group * ROWS * length), LANES, terms),
                (advance(table, last * pitch), -pitch),
                (width, last + 1, kept),
            )


@pasted
def _along_y(
    columns: Queues,
    strips: Queues,
    layout: Layout,
    steps: Staircase,
    length: int,
    x: tuple[int, int],
    plane: int,
) -> None:
    """Empty the queues of a plane, which `x` locates, and queue its strips."""
    free, terms = plane % layout.planes * layout.plane_size, steps.terms[0]
    for chunk in range(layout.chunks):
        if not columns.tails[chunk]:
            continue
        nodes = advance(columns.nodes, chunk * columns.capacity)
        stop = nodes[columns.tails[chunk] - 1] + columns.window
        first_row, strip_start = 0, free
        for j in range(terms):
            columns.heads[chunk], strip_start = 0, free
            for y in range(nodes[0] & -columns.side, stop, columns.side):
                if not _reaches(columns, chunk, y):
                    continue
                out = advance(strips.values, strip_start + j * length), terms * length
                rows = first_row, steps.runs[j], length
                _gather(out, columns, chunk, y, (layout.tables, layout.pitch), rows)
                if j == 0:
                    line = y // columns.side * layout.chunks + chunk
                    _append(strips, line, x[0], x[1], strip_start)
                strip_start += strips.entry_size
            first_row += steps.runs[j] * length
        free, columns.tails[chunk] = strip_start, 0


@pasted
def _along_x(
    strips: Queues, layout: Layout, x: int, shape: tuple[int, int, int], out: Swept, count: int
) -> int:
    """Make the blocks that start at node x, after the `count` so far, and give the new count.

    `shape` is that of a strip: its nodes along y, its terms, and the length of a chunk.
    """
    y_side, terms, length = shape
    size = strips.side * y_side * length
    for line in range(layout.strips * layout.chunks):
        if not _reaches(strips, line, x):
            continue
        block = advance(out.values, count * size)
        for y in range(y_side):
            target = advance(block, y * length), y_side * length
            rows = y * terms * length, terms, length
            _gather(target, strips, line, x, (layout.tables, layout.pitch), rows)
        squares = splat(0.0)
        for i in range(0, size, LANES):
            value = simd.like(out.squares, load(block, i))
            squares = fma(value, value, squares)
        place, out.squares[count] = advance(out.places, 3 * count), simd.total(squares)
        place[0], place[1], place[2] = x // strips.side, line // layout.chunks, line % layout.chunks
        count += 1
    return count


@jit_for_both(
    "i8(f8[:, ::1], f8[:, ::1], i4[::1], i8[::1], i8[:, ::1], UniTuple(Axis, 3), Staircase, Batch,"
    " Layout, Queues, Queues, Swept)"
)
def _sweep_boxes(
    positions: Floats,
    weights: Floats,
    order: np.ndarray,
    box_starts: Ints,
    box_places: Ints,
    axes: tuple[Axis, Axis, Axis],
    staircase: Staircase,
    batch_room: Batch,
    layout_arrays: Layout,
    column_room: Queues,
    strip_room: Queues,
    out: Swept,
) -> int:
    steps, batch, layout = pointer(staircase), pointer(batch_room), pointer(layout_arrays)
    columns, strips, starts = pointer(column_room), pointer(strip_room), pointer(box_starts)
    atoms, boxes = (pointer(positions), pointer(weights), positions.shape[1]), len(box_starts) - 1
    length = batch.channels * LANES
    atom = batch_end = starts[0]
    count = plane = next_x = chunks_made = next_chunk = 0
    for box in range(boxes):
        while atom < starts[box + 1]:
            if atom == batch_end:
                fill(batch, atoms, advance(pointer(order), atom), starts[boxes] - atom, axes, steps)
                batch_end = atom + BATCH
            stop = min(starts[box + 1], batch_end)
            first = atom + BATCH - batch_end
            add_moments(batch, atom > starts[box], first, stop - atom, steps.depths)
            atom = stop

        place = advance(pointer(box_places), 3 * box)  # the next box's follows it
        z, z_table = _locate(layout, axes[2], 2, place[2])
        low, high = z // LANES, (z + axes[2].window + LANES - 1) // LANES
        kept = max(next_chunk - low, 0)
        column = advance(columns.values, (chunks_made - kept) * columns.entry_size)
        target = column, layout.pair_starts, columns.entry_size
        along_z = advance(layout.tables, z_table + LANES * low)
        _along_z(batch, steps, along_z, layout.pitch, target, high - low, kept)
        y, y_table = _locate(layout, axes[1], 1, place[1])
        for chunk in range(low + kept, high):
            _append(columns, chunk, y, y_table, chunks_made * columns.entry_size)
            chunks_made += 1

        same_plane = box + 1 < boxes and place[3] == place[0]
        next_chunk = high if same_plane and place[4] == place[1] else 0
        if same_plane:
            continue
        x = _locate(layout, axes[0], 0, place[0])
        _along_y(columns, strips, layout, steps, length, x, plane)
        plane, chunks_made = plane + 1, 0
        # A block is complete once no later plane can reach it.
        stop = x[0] + strips.window
        if box + 1 < boxes:
            stop = min(stop, (x[0] + (place[3] - place[0]) * axes[0].stride) & -strips.side)
        next_x = max(next_x, x[0] & -strips.side)
        while next_x < stop:
            shape = columns.side, steps.terms[0], length
            count = _along_x(strips, layout, next_x, shape, pointer(out), count)
            next_x += strips.side
    return count
