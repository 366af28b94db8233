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
    if 8 * counts.prod() * len(factors) * channels * (_RUNS + 2) > resources.memory:
        return None
    shape = *counts.astype(int).tolist(), len(factors), channels

    def pool(numbers: Ints) -> Floats:
        grid = np.zeros(shape)
        strides = np.array(grid.strides[:-2]) // grid.strides[-3]
        for n in numbers.tolist():
            for (positions, weights), _ in how.source(members[n], _QUADRATURE_ERROR).chunks():
                places = (positions - low) / spacing
                _share(
                    places, weights, factors[:, n].copy(), strides, grid.reshape(-1, *shape[-2:])
                )
        return grid

    tasks = [partial(pool, run) for run in np.array_split(np.arange(len(members)), _RUNS)]
    grid = reduce(np.add, resources.workers.local.map(tasks, "averaging"))
    for axis in range(how.dimension):
        grid = imported("scipy.ndimage").convolve1d(grid, _SHARPEN, axis, mode="constant")
    nodes = np.argwhere(grid.any(axis=(-2, -1))).copy()
    weights = grid[tuple(nodes.T)]
    return [Atoms(low + spacing * nodes, weights[:, row].copy()) for row in range(len(factors))]


@jit("void(f8[:, ::1], f8[:, ::1], f8[::1], i8[::1], f8[:, :, ::1])")
def _share(places: Floats, weights: Floats, factors: Floats, strides: Ints, grid: Floats) -> None:
    """`places` are in cells, and `grid` is (nodes, sums, channels)."""
    for i in range(len(places)):
        for corner in range(1 << len(strides)):
            node, share = 0, 1.0
            for axis in range(len(strides)):
                cell, upper = int(places[i, axis]), corner >> axis & 1
                node += (cell + upper) * strides[axis]
                share *= places[i, axis] - cell if upper else cell + 1 - places[i, axis]
            for row in range(len(factors)):
                for channel in range(weights.shape[1]):
                    grid[node, row, channel] += share * factors[row] * weights[i, channel]
