"""From a lifted vector back to its field, and the field's slope, at any points.

The field of a vector F is u(x) = Σ F(z) g(z - x) over the lattice's nodes z. These are the sweeps
of lifting, transposed:

    along x   blocks [x][y][z]       ->  a plane's strips [j][y][z]
    along y   those strips           ->  a column [z][j, k]
    along z   that column            ->  the coefficients [l][j, k] of one box's polynomial

A strip is LANES nodes along y, and a chunk as many along z. Each is made only when some box needs
it, and then serves the boxes that follow. Fields never use a long run's small blocks.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from kdcli.arrays import (
    DoubleRows,
    Doubles,
    Floats,
    Ints,
    WholeRows,
    Wholes,
    aligned_empty,
    aligned_zeros,
)
from kdcli.engines.gauss.binning import Bins
from kdcli.engines.gauss.grid import Axis, Grid, Staircase, padded
from kdcli.engines.gauss.moments import BATCH, Batch, empty_batch, fill
from kdcli.engines.gauss.polynomials import Polynomial, slopes_at, values_at
from kdcli.engines.gauss.sweeps import Swept
from kdcli.runtime import simd
from kdcli.runtime.jit import inlined, jit
from kdcli.runtime.products import ROWS, multiply
from kdcli.runtime.simd import LANES, advance, pointer
from kdcli.shapes.atoms import Atoms

# As a count of kept vectors: add to every one.
_ALL = 1 << 40

# The field (m, c), and the slope of <weights, field> (m, d).
Sums = tuple[Floats, Floats]


class _Stages(NamedTuple):
    """The vector, and room for what the sweeps make of it."""

    tables: Annotated[Floats, "f8[:, :, ::1]"]  # (3, terms, LANES + nodes)
    blocks: DoubleRows
    block_at: Annotated[Ints, "i8[:, :, ::1]"]  # (x, strip, chunk): a block's number, or else -1
    # For each chunk and j, a ring of the latest strips, and the plane and strip in each place.
    strips: Annotated[Floats, "f8[:, :, ::1]"]
    strip_made_for: WholeRows
    by_pair: Doubles  # (pairs + 1, channels, LANES): one chunk, as the sweep along y gives it
    pair_starts: Wholes  # where it stores each pair, in the order of (j, k)
    column: DoubleRows  # (z and channel, pairs)
    chunk_made_for: Wholes  # the column that each chunk holds


def field_in_boxes(
    grid: Grid, vector: Swept, probes: Atoms, bins: Bins, out: Sums, run: tuple[int, int]
) -> None:
    """Fill the rows of `out` for the probes in a run of boxes within one region.

    Probes with no columns of weights get no slopes.
    """
    (start, stop), steps, channels = run, grid.steps, out[0].shape[1]
    nodes = bins.boxes[start:stop] * [axis.stride for axis in grid.axes]
    corner = np.array([along.min() for along in nodes.T]) // LANES
    nodes -= LANES * corner
    spans = (np.array([along.max() for along in nodes.T]) + grid.windows - 1) // LANES + 1

    low, high = np.searchsorted(vector.places[:, 0], [corner[0], corner[0] + spans[0]])
    offsets = vector.places[low:high] - corner
    inside = np.flatnonzero(((offsets >= 0) & (offsets < spans)).all(axis=1))
    block_at = np.full(spans, -1)
    block_at[tuple(offsets[inside].T)] = low + inside

    polynomial, (_, strips, chunks) = Polynomial.empty(steps, channels), spans.tolist()
    y, node, rows = grid.axes[1], channels * LANES, polynomial.rows
    ring = min((y.window + 2 * LANES - 2) // LANES, strips)
    # The extra vector keeps a plane's rows from sharing a few sets of the cache.
    shape = chunks, padded(len(steps.runs), ROWS), ring * y.side * node + LANES
    pair_rows = steps.pairs[: steps.runs.sum(), 2].argsort()
    stages = _Stages(
        tables=grid.tables[:, 0],
        blocks=vector.values,
        block_at=block_at,
        strips=aligned_empty(math.prod(shape)).reshape(shape),
        strip_made_for=np.full((chunks, ring), -1),
        by_pair=aligned_zeros((rows + 1) * node),
        pair_starts=np.append(pair_rows, [rows] * ROWS) * node,
        column=aligned_empty(chunks * node * rows).reshape(-1, rows),
        chunk_made_for=np.full(chunks, -1),
    )
    batch = empty_batch(steps, probes.weights.shape[1], 1.0, float)
    rooms, starts = (stages, polynomial, batch), bins.starts[start : stop + 1]
    given: list[Any] = [grid.axes, steps, *rooms, bins.order, starts, nodes, *probes, *out]
    _transposed_sweeps(*given)


@inlined
def _along_x(stages: _Stages, window: int, terms: int, x: int, strip: int, chunk: int) -> None:
    """Put one strip of the plane that starts at node x into the ring, unless it is there."""
    ring, row, pitch = (
        stages.strip_made_for.shape[1],
        stages.strips.shape[2],
        stages.tables.shape[2],
    )
    if stages.strip_made_for[chunk, strip % ring] == x << 32 | strip:
        return
    stages.strip_made_for[chunk, strip % ring] = x << 32 | strip
    length = (row - LANES) // ring
    out, kept, n = advance(pointer(stages.strips[chunk]), strip % ring * length), 0, x
    while n < x + window:
        count = min(x + window - n, LANES - n % LANES)
        block = stages.block_at[n // LANES, strip, chunk]
        if block >= 0:
            for j in range(0, terms, ROWS):
                multiply(
                    (advance(out, j * row), row, LANES),
                    (advance(pointer(stages.tables), j * pitch + LANES + n - x), pitch, 1),
                    (advance(pointer(stages.blocks[block]), n % LANES * length), length),
                    (length // LANES, count, kept),
                )
            kept = _ALL
        n += count
    for j in range(0 if kept else terms):
        for at in range(0, length, LANES):
            simd.store(out, j * row + at, simd.splat(0.0))


@inlined
def _along_y(stages: _Stages, axis: Axis, runs: Ints, channels: int, y: int, chunk: int) -> None:
    """Make one chunk of the column that starts at node y."""
    node, rows, pitch = channels * LANES, stages.column.shape[1], stages.tables.shape[2]
    table, by_pair = advance(pointer(stages.tables[1]), LANES), pointer(stages.by_pair)
    # The nodes come in two parts where the ring wraps round.
    round_trip, starts = stages.strip_made_for.shape[1] * axis.side, pointer(stages.pair_starts)
    first = y % round_trip
    before_wrap = min(axis.window, round_trip - first)
    for j in range(len(runs)):
        for part in range(1 + (before_wrap < axis.window)):
            done, count = part * before_wrap, axis.window - before_wrap if part else before_wrap
            # What a last group writes past this j's pairs, the next j writes over.
            for k in range(0, runs[j], ROWS):
                multiply(
                    (by_pair, advance(starts, k), LANES),
                    (advance(table, k * pitch + done), pitch, 1),
                    (advance(pointer(stages.strips[chunk, j]), (1 - part) * first * node), node),
                    (channels, count, part * _ALL),
                )
        starts = advance(starts, runs[j])
    # The next sweep runs along z, so the pairs take over the lanes.
    for channel in range(channels):
        for row in range(0, rows, LANES):
            out = advance(pointer(stages.column[chunk * node + channel]), row)
            simd.transpose(
                out, channels * rows, advance(by_pair, row * node + channel * LANES), node
            )


@inlined
def _along_z(stages: _Stages, polynomial: Polynomial, terms: int, z: int, window: int) -> None:
    channels, rows, pitch = polynomial.channels, polynomial.rows, stages.tables.shape[2]
    for degree in range(0, terms, ROWS):
        for channel in range(channels):
            out = advance(polynomial.coefficients, (degree * channels + channel) * rows)
            multiply(
                (out, channels * rows, LANES),
                (advance(pointer(stages.tables[2, degree]), LANES), pitch, 1),
                (pointer(stages.column[z * channels + channel]), channels * rows),
                ((polynomial.rows_of_degree[degree] + LANES - 1) // LANES, window, 0),
            )


@jit(
    "void(UniTuple(Axis, 3), Staircase, _Stages, Polynomial, Batch, i4[::1], i8[::1], i8[:, ::1],"
    " f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1])"
)
def _transposed_sweeps(
    axes: tuple[Axis, Axis, Axis],
    staircase: Staircase,
    stages: _Stages,
    polynomial_room: Polynomial,
    batch_room: Batch,
    order: np.ndarray,
    starts: Ints,
    nodes: Ints,
    positions: Floats,
    weights: Floats,
    values: Floats,
    slopes: Floats,
) -> None:
    """`nodes` holds the first node that each box reaches."""
    steps, polynomial, batch = pointer(staircase), pointer(polynomial_room), pointer(batch_room)
    probes, channels = (pointer(positions), pointer(weights), positions.shape[1]), values.shape[1]
    for b in range(len(nodes)):
        x, y, z = nodes[b, 0], nodes[b, 1], nodes[b, 2]
        for chunk in range(z // LANES, (z + axes[2].window + LANES - 1) // LANES):
            if stages.chunk_made_for[chunk] != x << 32 | y:
                stages.chunk_made_for[chunk] = x << 32 | y
                for strip in range(y // LANES, (y + axes[1].window + LANES - 1) // LANES):
                    _along_x(stages, axes[0].window, steps.terms[0], x, strip, chunk)
                _along_y(stages, axes[1], staircase.runs, channels, y, chunk)
        _along_z(stages, polynomial, steps.terms[2], z, axes[2].window)

        for first in range(starts[b], starts[b + 1], BATCH):
            listed, count = advance(pointer(order), first), min(starts[b + 1] - first, BATCH)
            fill(batch, probes, listed, count, axes, steps)
            values_at(polynomial, batch, steps.terms, count)
            for channel in range(channels):
                for i in range(count):
                    values[listed[i], channel] = polynomial.results[channel * BATCH + i]
            if batch.channels:
                slopes_at(polynomial, batch, axes, steps, count)
                for n, axis in enumerate(axes):
                    along = advance(polynomial.results, (channels + n) * BATCH)
                    for i in range(count if axis.source >= 0 else 0):
                        slopes[listed[i], axis.source] = 2 * axis.scale * along[i]
