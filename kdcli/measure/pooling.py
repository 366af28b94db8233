"""Weighted sums of many members, pooled on a grid: quick, and good to three digits.

Each atom is shared among the corners of its cell. That keeps its weight and its centre, and blurs
it a little, which one pass over the grid then undoes.
"""

from functools import partial, reduce

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.errors import imported
from kdcli.kernels.smoothness import smoothness
from kdcli.prepare.collection import Collection
from kdcli.prepare.resources import Resources
from kdcli.runtime.jit import jit
from kdcli.runtime.simd import LANES, accumulate, load, pointer, splat
from kdcli.shapes.atoms import Atoms

_NODES_PER_WIDTH = 4
# Sharing adds a variance of 1/6 of a cell squared along each axis, and this takes as much away.
_SHARPEN = np.array([-1, 14, -1]) / 12
# Quadrature errors of many cells average out.
_QUADRATURE_ERROR = 0.01
# The members are pooled in this many runs, whatever the number of workers, for the same digits.
_RUNS = 4


def pooled_atoms(
    collection: Collection, factors: Floats, resources: Resources
) -> list[Atoms] | None:
    """Σ factor · member for each row of factors. None if the grid would not fit in memory."""
    how, members = collection.discretizer, collection.members
    spacing = smoothness(how.kernel).width * how.sigma / _NODES_PER_WIDTH
    low = collection.boxes[:, 0].min(axis=0) - 1.5 * spacing
    counts = np.ceil((collection.boxes[:, 1].max(axis=0) - low) / spacing) + 3
    channels = how.settings.representation_row.channels(how.dimension, members[0].summary.order)
    if 8 * counts.prod() * (len(factors) * channels + LANES) * (_RUNS + 2) > resources.memory:
        return None
    # A node has the channels of every sum, in whole vectors.
    width = len(factors) * channels
    shape = *counts.astype(int).tolist(), -(-width // LANES) * LANES

    def pool(numbers: Ints) -> Floats:
        grid, row = np.zeros(shape), np.zeros(shape[-1])
        strides = np.array(grid.strides[:-1]) // grid.itemsize
        for n in numbers.tolist():
            for (positions, weights), _ in how.source(members[n], _QUADRATURE_ERROR).chunks():
                places = (positions - low) / spacing
                _share(places, weights, factors[:, n].copy(), strides, row, grid.reshape(-1))
        return grid[..., :width].reshape(*shape[:-1], len(factors), channels)

    tasks = [partial(pool, run) for run in np.array_split(np.arange(len(members)), _RUNS)]
    grid = reduce(np.add, resources.workers.local.map(tasks, "averaging"))
    for axis in range(how.dimension):
        grid = imported("scipy.ndimage").convolve1d(grid, _SHARPEN, axis, mode="constant")
    nodes = np.argwhere(grid.any(axis=(-2, -1))).copy()
    weights = grid[tuple(nodes.T)]
    return [Atoms(low + spacing * nodes, weights[:, row].copy()) for row in range(len(factors))]


@jit("void(f8[:, ::1], f8[:, ::1], f8[::1], i8[::1], f8[::1], f8[::1])")
def _share(
    places: Floats, weights: Floats, factors: Floats, strides: Ints, row: Floats, grid: Floats
) -> None:
    """`places` are in cells. `row` is room for one atom's weights in every sum."""
    for i in range(len(places)):
        for n in range(len(factors)):
            for channel in range(weights.shape[1]):
                row[n * weights.shape[1] + channel] = factors[n] * weights[i, channel]
        for corner in range(1 << len(strides)):
            node, share = 0, 1.0
            for axis in range(len(strides)):
                cell, upper = int(places[i, axis]), corner >> axis & 1
                node += (cell + upper) * strides[axis]
                share *= places[i, axis] - cell if upper else cell + 1 - places[i, axis]
            for at in range(0, len(row), LANES):
                accumulate(pointer(grid), node + at, splat(share) * load(pointer(row), at))
