"""From binned atoms to Gaussian features, in one pass.

Each box's moments are swept along z into its column, each finished column along y into a ring of
rows, and each finished row along x into the output. Only the output ever leaves the cache, and
every stage is the same six-row matrix product.
"""

import math
from typing import Any

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.engines.binning import Bins
from kdcli.engines.grid import ROWS, Grid, padded
from kdcli.runtime import simd
from kdcli.runtime.jit import inlined, inner, jit
from kdcli.runtime.simd import LANES, Pointer, Vector, advance, fma, load, pointer, splat, store
from kdcli.shapes.atoms import Atoms

# Atoms whose polynomials are in hand at once.
BATCH = 32
Six = tuple[Vector, Vector, Vector, Vector, Vector, Vector]


def sweep(atoms: Atoms, bins: Bins, grid: Grid, start: int, stop: int) -> tuple[Ints, Floats]:
    """The features of boxes start to stop: each block's place (b, 3), and its values (b, size)."""
    boxes, steps, channels = bins.boxes[start:stop], grid.steps, atoms.weights.shape[1]
    strides, widths = grid.layout[:, 3], grid.layout[:, 4]
    corner = boxes.min(axis=0) * strides // LANES
    spans = ((boxes.max(axis=0) * strides + widths - 1) // LANES - corner + 1).tolist()
    size = math.prod(grid.block_shape(channels))
    room = min(math.prod(spans), len(boxes) * math.prod((widths // LANES + 2).tolist()))
    # Block 0 takes the padding. Pages that no block reaches are never touched.
    blocks, places = simd.aligned_empty((room + 1) * size), np.empty((room + 1, 3), np.int64)
    ring, depth = padded(widths[1], ROWS), padded(steps.terms[2] * channels, LANES)
    parts = [
        (3 * int(steps.terms.max()) + 3 + channels + ROWS + 2 * depth) * BATCH,
        len(steps.pairs) * depth,
        (len(steps.pairs) + 1) * channels * (spans[2] + 1) * LANES,
        spans[2] * ring * channels * len(steps.runs) * LANES,
    ]
    given: list[Any] = [*atoms, bins.order, bins.starts[start : stop + 1], boxes]
    given += (grid.frames, grid.layout, grid.tables, *steps, corner)
    marks = (
        np.zeros((ring + 1, spans[2]), np.int8),
        np.zeros(padded(widths[0], ROWS) + ring, np.int64),
    )
    given += (simd.aligned_zeros(sum(parts)), np.cumsum(parts), *marks, np.zeros(spans, np.int32))
    given += (size, blocks, places)
    count = _sweep(*given)
    return places[1 : count + 1] + corner, blocks[size : (count + 1) * size].reshape(count, size)


@inlined
def _six(a: Pointer, row: int, step: int, b: Pointer, pitch: int, count: int) -> Six:
    """Σ_k a[r row + k step] b[k pitch] for six rows r, with b a vector."""
    s0 = s1 = s2 = s3 = s4 = s5 = splat(0.0)
    for _ in range(count):
        vector = load(b, 0)
        s0, s1 = fma(splat(a[0]), vector, s0), fma(splat(a[row]), vector, s1)
        s2, s3 = fma(splat(a[2 * row]), vector, s2), fma(splat(a[3 * row]), vector, s3)
        s4, s5 = fma(splat(a[4 * row]), vector, s4), fma(splat(a[5 * row]), vector, s5)
        a, b = advance(a, step), advance(b, pitch)
    return s0, s1, s2, s3, s4, s5


@inlined
def _scatter(out: Pointer, offsets: Pointer, first: int, step: int, scale: int, six: Six) -> None:
    simd.accumulate(out, offsets[first] * scale, six[0])
    simd.accumulate(out, offsets[first + step] * scale, six[1])
    simd.accumulate(out, offsets[first + 2 * step] * scale, six[2])
    simd.accumulate(out, offsets[first + 3 * step] * scale, six[3])
    simd.accumulate(out, offsets[first + 4 * step] * scale, six[4])
    simd.accumulate(out, offsets[first + 5 * step] * scale, six[5])


@inlined
def _clear(values: Pointer, count: int, pitch: int) -> None:
    for i in range(count):
        store(values, i * pitch, splat(0.0))


@inner
def _add_moments(
    moments: Pointer,
    fresh: bool,
    work: Pointer,
    count: int,
    channels: int,
    terms: Pointer,
    pairs: Pointer,
    depths: Pointer,
    groups: int,
) -> None:
    """moments[pair, l c + channel] += Σ T_j(x) T_k(y) T_l(z) a. `work` starts with x, y, z, a."""
    depth = (terms[2] * channels + LANES - 1) // LANES * LANES
    most = max(terms[0], terms[1], terms[2]) * BATCH
    polynomials = advance(work, (3 + channels) * BATCH)
    products = advance(polynomials, 3 * most)
    by_term = advance(products, ROWS * BATCH)
    by_atom = advance(by_term, depth * BATCH)
    for i in range(0, count, LANES):
        for axis in range(3):
            before, now = load(work, axis * BATCH + i), splat(1.0)
            twice = before + before
            for n in range(terms[axis]):
                store(polynomials, axis * most + n * BATCH + i, now)
                before, now = now, fma(twice, now, splat(-0.0) - before)
        for n in range(terms[2]):
            value = load(polynomials, 2 * most + n * BATCH + i)
            for channel in range(channels):
                weighted = value * load(work, (3 + channel) * BATCH + i)
                store(by_term, (n * channels + channel) * BATCH + i, weighted)
    for i in range(0, count, 4):
        for n in range(0, depth, 4):
            simd.transpose(
                advance(by_atom, i * depth + n), depth, advance(by_term, n * BATCH + i), BATCH
            )
    for group in range(groups):
        for r in range(ROWS):
            x = advance(polynomials, pairs[3 * (group * ROWS + r)] * BATCH)
            y = advance(polynomials, most + pairs[3 * (group * ROWS + r) + 1] * BATCH)
            for i in range(0, BATCH, LANES):
                if i < count:
                    store(products, r * BATCH + i, load(x, i) * load(y, i))
        for n in range(0, depths[group] * channels, LANES):
            out = advance(moments, group * ROWS * depth + n)
            s0, s1, s2, s3, s4, s5 = _six(products, BATCH, 1, advance(by_atom, n), depth, count)
            if not fresh:
                s0, s1, s2 = s0 + load(out, 0), s1 + load(out, depth), s2 + load(out, 2 * depth)
                s3, s4 = s3 + load(out, 3 * depth), s4 + load(out, 4 * depth)
                s5 = s5 + load(out, 5 * depth)
            store(out, 0, s0)
            store(out, depth, s1)
            store(out, 2 * depth, s2)
            store(out, 3 * depth, s3)
            store(out, 4 * depth, s4)
            store(out, 5 * depth, s5)


@inlined
def _table(tables: Floats, layout: Ints, axis: int, box: int) -> Pointer:
    index = axis * tables.shape[1] + (box if layout[axis, 5] > 1 else 0)
    return advance(pointer(tables), index * tables.shape[2] * tables.shape[3])


@jit(
    "i8(f8[:, ::1], f8[:, ::1], i4[::1], i8[::1], i8[:, ::1], f8[:, ::1], i8[:, ::1],"
    " f8[:, :, :, ::1], i8[::1], i8[:, ::1], i8[::1], i8[::1], i8[::1], f8[::1], i8[::1],"
    " i1[:, ::1], i8[::1], i4[:, :, ::1], i8, f8[::1], i8[:, ::1])"
)
def _sweep(
    positions: Floats,
    weights: Floats,
    order: np.ndarray,
    starts: Ints,
    boxes: Ints,
    frames: Floats,
    layout: Ints,
    tables: Floats,
    terms: Ints,
    pairs: Ints,
    depths: Ints,
    runs: Ints,
    corner: Ints,
    scratch: Floats,
    ends: Ints,
    touched: np.ndarray,
    offsets: Ints,
    slots: np.ndarray,
    size: int,
    blocks: Floats,
    places: Ints,
) -> int:
    """`touched` marks the vectors along z in use: for each row of the ring, then the column."""
    channels, pitch, chunks = weights.shape[1], tables.shape[3], touched.shape[1]
    depth = (terms[2] * channels + LANES - 1) // LANES * LANES
    work, out, where = pointer(scratch), pointer(blocks), pointer(offsets)
    moments, column, rows = advance(work, ends[0]), advance(work, ends[1]), advance(work, ends[2])
    ring, height, row_size = len(touched) - 1, (chunks + 1) * LANES, channels * len(runs) * LANES
    x_rows, y_side = len(offsets) - ring, LANES if layout[1, 0] >= 0 else 1
    _clear(out, size // LANES, LANES)
    count = 0
    for b in range(len(boxes)):
        for first in range(starts[b], starts[b + 1], BATCH):
            batch = min(BATCH, starts[b + 1] - first)
            for axis in range(3):
                if layout[axis, 0] >= 0:
                    values = advance(pointer(positions), layout[axis, 0])
                    anchor, scale, middle = frames[axis, 0], frames[axis, 1], boxes[b, axis] + 0.5
                    for i in range(batch):
                        value = values[order[np.uint64(first + i)] * positions.shape[1]]
                        work[axis * BATCH + i] = 2 * ((value - anchor) * scale - middle)
            for channel in range(channels):
                values = advance(pointer(weights), channel)
                for i in range(batch):
                    work[(3 + channel) * BATCH + i] = values[order[np.uint64(first + i)] * channels]
            shape = pointer(terms), pointer(pairs), pointer(depths), len(depths)
            _add_moments(moments, first == starts[b], work, batch, channels, *shape)

        # Along z, into column[pair, channel, z].
        table, z = (
            _table(tables, layout, 2, boxes[b, 2]),
            boxes[b, 2] * layout[2, 3] - corner[2] * LANES,
        )
        for group in range(len(depths)):
            for channel in range(channels):
                source = advance(moments, group * ROWS * depth + channel)
                for n in range(0, layout[2, 4], LANES):
                    six = _six(source, depth, channels, advance(table, n), pitch, depths[group])
                    target = advance(column, channel * height + z + n)
                    _scatter(
                        target, pointer(pairs), 3 * group * ROWS + 2, 3, channels * height, six
                    )
        for chunk in range(z // LANES, (z + layout[2, 4] - 1) // LANES + 1):
            touched[ring, chunk] = 1
        same_plane = b + 1 < len(boxes) and boxes[b + 1, 0] == boxes[b, 0]
        if same_plane and boxes[b + 1, 1] == boxes[b, 1]:
            continue

        # Along y, into rows[chunk, y, channel, j].
        table, y = (
            _table(tables, layout, 1, boxes[b, 1]),
            boxes[b, 1] * layout[1, 3] - corner[1] * LANES,
        )
        for n in range(ring):
            where[x_rows + n] = (y + n) % ring
        for chunk in range(chunks):
            if touched[ring, chunk]:
                touched[ring, chunk] = 0
                for n in range(layout[1, 4]):
                    touched[where[x_rows + n], chunk] = 1
                for channel in range(channels):
                    source = advance(column, channel * height + chunk * LANES)
                    target = advance(rows, chunk * ring * row_size + channel * len(runs) * LANES)
                    for run in runs:
                        for n in range(0, ring, ROWS):
                            six = _six(advance(table, n), 1, pitch, source, channels * height, run)
                            _scatter(target, where, x_rows + n, 1, row_size, six)
                        _clear(source, run, channels * height)
                        source, target = (
                            advance(source, run * channels * height),
                            advance(target, LANES),
                        )

        # Along x, for the rows that no later column of this plane reaches.
        table, x = (
            _table(tables, layout, 0, boxes[b, 0]),
            boxes[b, 0] * layout[0, 3] - corner[0] * LANES,
        )
        done = (boxes[b + 1, 1] - boxes[b, 1]) * layout[1, 3] if same_plane else ring
        for node in range(y, y + min(done, layout[1, 4])):
            row = where[x_rows + node - y]
            for chunk in range(chunks):
                if not touched[row, chunk]:
                    continue
                touched[row, chunk] = 0
                for n in range(layout[0, 4]):
                    i, j = (x + n) >> 3, node >> 3
                    slot = slots[np.uint64(i), np.uint64(j), chunk]
                    if slot == 0:
                        count += 1
                        slots[i, j, chunk] = slot = count
                        places[count, 0], places[count, 1], places[count, 2] = i, j, chunk
                        _clear(advance(out, count * size), size // LANES, LANES)
                    inside = ((x + n) & 7) * y_side + (node & 7)
                    where[n] = slot * size + inside * channels * LANES
                source = advance(rows, (chunk * ring + row) * row_size)
                for channel in range(channels):
                    values = advance(source, channel * len(runs) * LANES)
                    for n in range(0, x_rows, ROWS):
                        six = _six(advance(table, n), 1, pitch, values, LANES, len(runs))
                        _scatter(advance(out, channel * LANES), where, n, 1, 1, six)
                _clear(source, row_size // LANES, LANES)
    return count
