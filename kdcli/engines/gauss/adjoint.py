"""From a lifted vector back to its field, and the field's slope, at any points.

The field of a vector F is u(x) = Σ F(z) g(z - x) over the lattice's nodes z. These are the sweeps
of lifting, transposed:

    along x   blocks [x][y][z]       ->  a plane's strips [j][y][z]
    along y   those strips           ->  a column [z][j, k]
    along z   that column            ->  the coefficients [l][j, k] of one box's polynomial

A strip is LANES nodes along y, and a chunk as many along z. Each is made only when some box needs
it, and then serves the boxes that follow. Fields never use a long run's small blocks.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types

from kdcli.arrays import Floats, Ints, aligned_empty, aligned_zeros
from kdcli.engines.gauss.binning import AXES_TYPE, Bins
from kdcli.engines.gauss.grid import Axis, Grid, Staircase, padded
from kdcli.engines.gauss.polynomials import BATCH, Polynomial, Probes, evaluate, workspace_size
from kdcli.runtime import simd
from kdcli.runtime.jit import inlined, jit
from kdcli.runtime.products import ROWS, multiply
from kdcli.runtime.simd import LANES, Pointer, advance, pointer
from kdcli.shapes.atoms import Atoms

# As a count of kept vectors: add to every one.
_ALL = 1 << 40


class Tables(NamedTuple):
    """A lattice's tables, with zeros up to a whole group of terms."""

    values: Pointer  # (3, terms, pitch)
    terms: int
    pitch: int
    pair_rows: Pointer  # (terms, terms): the row of each pair (j, k), or else a spare row

    @classmethod
    def of(cls, grid: Grid) -> "Tables":
        steps, pitch = grid.steps, int(grid.windows.max())
        terms, used = padded(grid.tables.shape[2], ROWS), int(steps.runs.sum())
        values = np.zeros((3, terms, pitch))
        values[:, : grid.tables.shape[2]] = grid.tables[:, 0, :, LANES : LANES + pitch]
        pair_rows = np.full((terms, terms), padded(len(steps.pairs), LANES))
        pair_rows[steps.pairs[:used, 0], steps.pairs[:used, 1]] = np.arange(used)
        return cls(values.ravel(), terms, pitch, pair_rows.ravel())


class _Planes(NamedTuple):
    """The vector's blocks, and for each chunk a ring of the latest strips made from them."""

    blocks: Pointer
    block_size: int
    block_at: Pointer  # (x, strip, chunk): a block's number, or -1 where the vector is 0
    strips: int
    chunks: int
    values: Pointer  # (chunks, j, ring · y, channels, LANES)
    made_for: Pointer  # (chunks, ring): the plane and strip that each place in the ring holds
    ring: int
    y_side: int  # of a block: LANES, or 1 if the axis is flat
    row: int  # from one j to the next
    size: int  # from one chunk to the next


class _Column(NamedTuple):
    by_pair: Pointer  # (pairs + 1, channels, LANES): one chunk, as the sweep along y gives it
    row_starts: Pointer  # where that sweep stores each k
    values: Pointer  # (z, channels, pairs)
    made_for: Pointer  # the column that each chunk holds


def field_in_boxes(
    grid: Grid,
    tables: Tables,
    vector: tuple[Ints, Floats],
    probes: Atoms,
    bins: Bins,
    run: tuple[int, int],
    out: tuple[Floats, Floats],
) -> None:
    """Fill the rows of `out` for the probes in a run of boxes within one region.

    `vector` is the blocks' places (b, 3), sorted, and their values. `out` is the field (m, c) and
    the slope of <weights, field> (m, d). Probes with no columns of weights get no slopes.
    """
    (start, stop), (places, blocks), steps = run, vector, grid.steps
    boxes, channels = bins.boxes[start:stop], out[0].shape[1]
    nodes = boxes * [axis.stride for axis in grid.axes]
    corner = np.array([along.min() for along in nodes.T]) // LANES
    nodes -= LANES * corner
    spans = (np.array([along.max() for along in nodes.T]) + grid.windows - 1) // LANES + 1
    low, high = np.searchsorted(places[:, 0], [corner[0], corner[0] + spans[0]])
    offsets = places[low:high] - corner
    inside = np.flatnonzero(((offsets >= 0) & (offsets < spans)).all(axis=1))
    block_at = np.full(spans, -1)
    block_at[tuple(offsets[inside].T)] = low + inside

    (_, strips, chunks), y_side = spans.tolist(), grid.block_shape(channels)[1]
    ring = min((grid.axes[1].window + 2 * LANES - 2) // LANES, strips)
    node, rows = channels * LANES, padded(len(steps.pairs), LANES)
    # The extra vector keeps a plane's rows from sharing a few sets of the cache.
    row = ring * y_side * node + LANES
    size = padded(len(steps.runs), ROWS) * row
    ring_values, ring_made_for = aligned_empty(chunks * size), np.full(chunks * ring, -1)
    planes = _Planes(
        blocks.ravel(),
        blocks.shape[1],
        block_at.ravel(),
        strips,
        chunks,
        ring_values,
        ring_made_for,
        ring,
        y_side,
        row,
        size,
    )
    column = _Column(
        aligned_zeros((rows + 1) * node),
        np.zeros(tables.terms, np.int64),
        aligned_empty(chunks * node * rows),
        np.full(chunks, -1),
    )
    polynomial = Polynomial(
        aligned_zeros(tables.terms * channels * rows),
        ROWS * (steps.depths > np.arange(tables.terms)[:, None]).sum(axis=1),
        aligned_zeros(workspace_size(tables.terms, rows, channels)),
        *(tables.terms, len(steps.pairs), rows, channels),
    )
    given: list[Any] = [grid.axes, steps, tables, planes, column, polynomial, boxes, nodes]
    given += (bins.order, bins.starts[start : stop + 1], *probes, *out)
    _transposed_sweeps(*given)


@inlined
def _along_x(
    planes: _Planes, tables: Tables, axis: Axis, terms: int, x: int, strip: int, chunk: int
) -> None:
    """Put one strip of the plane that starts at node x into the ring, unless it is there."""
    place = strip % planes.ring
    if planes.made_for[chunk * planes.ring + place] == x << 32 | strip:
        return
    planes.made_for[chunk * planes.ring + place] = x << 32 | strip
    length = (planes.row - LANES) // planes.ring
    out, kept, n = advance(planes.values, chunk * planes.size + place * length), 0, x
    while n < x + axis.window:
        count = min(x + axis.window, (n | 7) + 1) - n
        block = planes.block_at[((n // LANES) * planes.strips + strip) * planes.chunks + chunk]
        if block >= 0:
            for j in range(0, terms, ROWS):
                multiply(
                    (advance(out, j * planes.row), planes.row, LANES),
                    (advance(tables.values, j * tables.pitch + n - x), tables.pitch, 1),
                    (
                        advance(planes.blocks, block * planes.block_size + (n % LANES) * length),
                        length,
                    ),
                    (length // LANES, count, kept),
                )
            kept = _ALL
        n += count
    for j in range(0 if kept else terms):
        for at in range(0, length, LANES):
            simd.store(out, j * planes.row + at, simd.splat(0.0))


@inlined
def _along_y(
    planes: _Planes,
    column: _Column,
    tables: Tables,
    steps: Staircase,
    polynomial: Polynomial,
    nodes: tuple[int, int],
    chunk: int,
) -> None:
    """Make one chunk of the column that reaches this range of nodes along y."""
    (y, end), channels, rows, pitch = nodes, polynomial.channels, polynomial.rows, tables.pitch
    node, table = channels * LANES, advance(tables.values, tables.terms * pitch)
    plane, round_trip = advance(planes.values, chunk * planes.size), planes.ring * planes.y_side
    # The nodes come in two parts where the ring wraps round.
    first = y % round_trip
    before_wrap = min(end - y, round_trip - first)
    for j in range(steps.terms[0]):
        for k in range(tables.terms):
            column.row_starts[k] = tables.pair_rows[j * tables.terms + k] * node
        for part in range(1 + (before_wrap < end - y)):
            done, count = part * before_wrap, end - y - before_wrap if part else before_wrap
            for k in range(0, steps.runs[j], ROWS):
                multiply(
                    (column.by_pair, advance(column.row_starts, k), LANES),
                    (advance(table, k * pitch + done), pitch, 1),
                    (advance(plane, j * planes.row + (1 - part) * first * node), node),
                    (channels, count, part * _ALL),
                )
    # The next sweep runs along z, so the pairs take over the lanes.
    for channel in range(channels):
        for row in range(0, rows, LANES):
            out = advance(column.values, (chunk * node + channel) * rows + row)
            source = advance(column.by_pair, row * node + channel * LANES)
            simd.transpose(out, channels * rows, source, node)


@inlined
def _along_z(
    column: _Column, tables: Tables, polynomial: Polynomial, terms: int, z: int, window: int
) -> None:
    channels, rows, pitch = polynomial.channels, polynomial.rows, tables.pitch
    for degree in range(0, terms, ROWS):
        for channel in range(channels):
            out = advance(polynomial.coefficients, (degree * channels + channel) * rows)
            multiply(
                (out, channels * rows, LANES),
                (advance(tables.values, (2 * tables.terms + degree) * pitch), pitch, 1),
                (advance(column.values, (z * channels + channel) * rows), channels * rows),
                ((polynomial.rows_of_degree[degree] + LANES - 1) // LANES, window, 0),
            )


_REALS, _WHOLES, _TABLE = np.zeros(1), np.zeros(1, np.int64), np.zeros((1, 1), np.int64)


@jit(
    (
        AXES_TYPE,
        typeof(Staircase(_WHOLES, _TABLE, _WHOLES, _WHOLES)),
        typeof(Tables(_REALS, 0, 0, _WHOLES)),
        typeof(_Planes(_REALS, 0, _WHOLES, 0, 0, _REALS, _WHOLES, 0, 0, 0, 0)),
        typeof(_Column(_REALS, _WHOLES, _REALS, _WHOLES)),
        typeof(Polynomial(_REALS, _WHOLES, _REALS, 0, 0, 0, 0)),
        *(types.i8[:, ::1], types.i8[:, ::1], types.i4[::1], types.i8[::1]),
        *[types.f8[:, ::1]] * 4,
    )
)
def _transposed_sweeps(
    axes: tuple[Axis, Axis, Axis],
    staircase: Staircase,
    table_arrays: Tables,
    plane_arrays: _Planes,
    column_arrays: _Column,
    polynomial_arrays: Polynomial,
    boxes: Ints,
    nodes: Ints,
    order: np.ndarray,
    starts: Ints,
    positions: Floats,
    weights: Floats,
    values: Floats,
    slopes: Floats,
) -> None:
    """`nodes` holds the first node that each box reaches."""
    steps, tables, planes = pointer(staircase), pointer(table_arrays), pointer(plane_arrays)
    column, polynomial = pointer(column_arrays), pointer(polynomial_arrays)
    dimension, want_slopes = positions.shape[1], weights.shape[1] > 0
    probes = Probes(
        pointer(positions),
        pointer(weights),
        pointer(values),
        pointer(slopes),
        dimension,
        want_slopes,
    )
    for b in range(len(boxes)):
        x, y, z = nodes[b, 0], nodes[b, 1], nodes[b, 2]
        y_end = y + axes[1].window
        for chunk in range(z // LANES, (z + axes[2].window + LANES - 1) // LANES):
            if column.made_for[chunk] != x << 32 | y:
                column.made_for[chunk] = x << 32 | y
                for strip in range(y // LANES, (y_end + LANES - 1) // LANES):
                    _along_x(planes, tables, axes[0], steps.terms[0], x, strip, chunk)
                _along_y(planes, column, tables, steps, polynomial, (y, y_end), chunk)
        _along_z(column, tables, polynomial, steps.terms[2], z, axes[2].window)
        for first in range(starts[b], starts[b + 1], BATCH):
            box, count = advance(pointer(boxes), 3 * b), min(starts[b + 1] - first, BATCH)
            evaluate(polynomial, axes, steps, box, probes, advance(pointer(order), first), count)
