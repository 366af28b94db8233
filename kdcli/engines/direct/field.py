"""The field u(p) = Σ K(x_i, p) a_i of some atoms, and its slope, summed pair by pair."""

from functools import partial

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.direct import tiles
from kdcli.engines.direct.pair_loops import Job, apply_kernel, column_sums, distances, list_near
from kdcli.engines.direct.summation import TASK_SECONDS, pair_seconds
from kdcli.engines.direct.tiles import TILE, Tiles
from kdcli.kernels import smoothness
from kdcli.kernels.catalogue import Kernel
from kdcli.runtime.jit import inner, jit
from kdcli.runtime.simd import LANES, Pointer, accumulate, advance, fma, load, pointer, splat
from kdcli.runtime.workers import Workers
from kdcli.shapes.atoms import Atoms

# A shorter task is not worth handing to another thread.
_LEAST_TASK_SECONDS = 1e-3


def without_weights(points: Floats) -> Atoms:
    """Probes that ask for values alone."""
    return Atoms(np.ascontiguousarray(points), np.empty((len(points), 0)))


def field_at(
    kernel: Kernel, sigma: float, atoms: Atoms, probes: Atoms, workers: Workers, error: float
) -> tuple[Floats, Floats]:
    """The field (m, c), and the slope of <weights, field> (m, d) if the probes have weights.

    Pairs are skipped where K is below `error` of its peak. An atom has no slope at its own place.
    """
    (count, dimension), channels = probes.positions.shape, atoms.weights.shape[1]
    reach = sigma * smoothness.reach(kernel, error * smoothness.peak(kernel, 1.0))
    program = kernel.program(sigma)
    derivative = kernel.derivative_program(sigma) if probes.weights.shape[1] else program
    sources = tiles.pack(atoms, tiles.spatial_order(atoms.positions, reach))
    order = tiles.spatial_order(probes.positions, reach)
    targets = tiles.pack(probes, order)
    tiled = np.zeros((len(targets.sizes), channels + dimension, TILE))

    # Each task takes a run of target tiles: an eighth of them, within the limits on its time.
    per_pair = pair_seconds(dimension, channels, program.nanoseconds())
    per_tile = TILE**2 * len(sources.sizes) * per_pair
    seconds = np.clip(per_tile * len(tiled) / 8, _LEAST_TASK_SECONDS, TASK_SECONDS)
    length = max(int(seconds / per_tile), 1)

    def sum_run(start: int) -> None:
        job, slope = (Job.of(each, reach, dimension, sources) for each in (program, derivative))
        _sum_tiles(job, slope, sources, targets.run(start, length), tiled[start : start + length])

    list(workers.local.map([partial(sum_run, i) for i in range(0, len(tiled), length)], "field"))
    sums = np.empty((count, channels + dimension))
    sums[order] = tiled.mT.reshape(-1, channels + dimension)[:count]
    return sums[:, :channels].copy(), 2 * sums[:, channels:]


@jit("void(Job, Job, Tiles, Tiles, f8[:, :, ::1])")
def _sum_tiles(job: Job, derivative: Job, sources: Tiles, targets: Tiles, sums: Floats) -> None:
    """For each target tile, `sums` has a row for each channel, and then one for each axis."""
    values, pulls, dimension = pointer(job.room), pointer(derivative.room), job.dimension
    channels = sums.shape[1] - dimension
    for t in range(len(sums)):
        y, out = pointer(targets.data[t]), pointer(sums[t])
        for s in job.near[: list_near(job, targets, t, sources, 0)]:
            x, rows = pointer(sources.data[s]), sources.sizes[s]
            distances(values, x, y, rows, dimension)
            if targets.data.shape[1] > dimension:
                apply_kernel(derivative, values, rows)
                _add_slopes(advance(out, channels * TILE), pulls, x, y, rows, dimension, channels)
            apply_kernel(job, values, rows)
            for channel in range(channels):
                weights = advance(x, (dimension + channel) * TILE)
                for n, part in enumerate(column_sums(values, weights, rows)):
                    accumulate(out, channel * TILE + n * LANES, part)


@inner
def _add_slopes(
    out: Pointer, pulls: Pointer, x: Pointer, y: Pointer, rows: int, dimension: int, channels: int
) -> None:
    """Σ K' <a_i, b_j> (y_j - x_i) over i, from K' in `pulls`. The step is 0 at a cusp's tip."""
    for i in range(rows):
        for j in range(0, TILE, LANES):
            product = splat(0.0)
            for at in range(dimension * TILE, (dimension + channels) * TILE, TILE):
                product = fma(splat(x[at + i]), load(y, at + j), product)
            pull = product * load(pulls, i * TILE + j)
            for at in range(0, dimension * TILE, TILE):
                accumulate(out, at + j, pull * (load(y, at + j) - splat(x[at + i])))
