"""Weighted sums of members, each as one set of atoms, as few as the kernel allows.

Many members can be pooled on a grid, which is quick and good to three digits. Each atom is shared
among the corners of its cell. That keeps its weight and its centre, and blurs it a little, which
one pass over the grid then undoes.
"""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from kdcli.arrays import Floats, Ints, sums_by
from kdcli.engines.accuracy import FINEST_SHARE, ErrorTerms, keeps
from kdcli.engines.features import LiftingMap
from kdcli.engines.gauss.proxies import proxies_for
from kdcli.errors import KdcliError, imported
from kdcli.kernels.smoothness import smoothness
from kdcli.measure.refinement import Attempt, Miss, hold_to_tol
from kdcli.prepare.collection import Collection
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.members import Member
from kdcli.prepare.resources import Resources
from kdcli.runtime.jit import jit
from kdcli.runtime.memory import show_size
from kdcli.runtime.simd import LANES, accumulate, load, pointer, splat
from kdcli.shapes.atoms import Atoms
from kdcli.shapes.topology import welded

# A proxy's weight, in the sums and in the workers' parts and scratch.
_BYTES_FOR_A_WEIGHT = 400
# The members' atoms, joined, sorted and merged.
_COPIES_OF_ATOMS = 4

# Pooling on a grid
_NODES_PER_WIDTH = 4
# Sharing adds a variance of 1/6 of a cell squared along each axis, and this takes as much away.
_SHARPEN = np.array([-1, 14, -1]) / 12
# Quadrature errors of many cells average out.
_QUADRATURE_ERROR = 0.01
# The members are pooled in this many runs, whatever the number of workers, for the same digits.
_RUNS = 4


def mean_atoms(
    collection: Collection, norm: float, gross: float, resources: Resources
) -> tuple[Atoms, float]:
    """The members' mean, held to tol of its own norm, and the share of that norm that it lost."""
    members, norm = collection.members, max(norm, 1e-300)
    error = max(collection.settings.tol / 4 * min(norm / (gross or 1), 1), 5 * FINEST_SHARE)

    def run(attempt: Attempt) -> tuple[tuple[Collection, float], Miss | None]:
        """Two such means must be within tol of each other. Their cells alone say if they are."""
        how = attempt.collection.discretizer
        missed = float(np.mean([how.roughness(member) for member in members]))
        terms = ErrorTerms(*np.repeat([[norm**2], [gross], [0], [missed]], 2, axis=1))
        miss = Miss("the mean", 0, terms, attempt.band_workload(0), None)
        return (attempt.collection, missed), None if keeps(how.settings.tol, 0, terms) else miss

    fine, missed = hold_to_tol(Attempt.first(collection.sampled(), 0.0), run)
    [atoms] = combined_atoms(fine, [[1 / len(members)] * len(members)], error, resources)
    inherited = collection.stored_errors.mean()
    return atoms, float((error * gross + missed) / norm + inherited)


def combined_atoms(
    collection: Collection, sums: Sequence[Sequence[float]], error: float, resources: Resources
) -> list[Atoms]:
    """Σ factor · member for each row of factors, within `error` of the members' gross norms."""
    factors = np.array(sums, float)
    used = np.flatnonzero(factors.any(axis=0) | (not factors.any()))
    collection, factors = collection.only(*used), factors[:, used]
    discretizer, members = collection.discretizer, collection.members
    workload = collection.sampled_workload(error / 2, 0)
    count, smooth, proxies = workload.atoms * len(members), smoothness(discretizer.kernel), None
    if not smooth.rough:
        most = min(count, resources.memory / _BYTES_FOR_A_WEIGHT / workload.channels)
        proxies = proxies_for(
            workload.low, workload.high, smooth.width * discretizer.sigma, error / 2, most
        )
    if proxies:
        positions, weigh = proxies
        tasks = [partial(_proxy_weights, discretizer, m, error / 2, weigh) for m in members]
        parts = zip(factors.T, resources.workers.map(tasks, "adding"), strict=True)
        totals = sum(np.multiply.outer(column, weights) for column, weights in parts)
        return [
            Atoms(positions, weights.reshape(len(positions), -1)) for weights in np.asarray(totals)
        ]
    size = (_COPIES_OF_ATOMS + len(factors) - 1) * len(members) * workload.atoms_size
    if size > resources.memory:
        raise KdcliError(
            "under this kernel and σ, a mean or a `--witness` map holds all of the shapes at once; "
            f"raise `--max-memory` by {show_size(size - resources.memory)}, "
            "or use a wider σ, a larger `--tol` or `--quadrature centroid`"
        )
    makers = [partial(_atoms, discretizer, member, error / 2) for member in members]
    every = list(resources.workers.map(makers, "adding"))
    positions, weights = map(np.concatenate, zip(*every, strict=True))
    # Members that share positions, as voxels do, get one atom for each.
    kept, labels = np.unique(welded(positions, np.arange(len(positions))), return_inverse=True)
    by_atom = np.repeat(factors, [len(atoms.positions) for atoms in every], axis=1)
    return [Atoms(positions[kept], sums_by(labels, weights * row[:, None])) for row in by_atom]


def _atoms(discretizer: Discretizer, member: Member, error: float) -> Atoms:
    return discretizer.atoms_under(member, discretizer.quadrature(member, error))


def _proxy_weights(
    discretizer: Discretizer, member: Member, error: float, weigh: LiftingMap
) -> Floats:
    chunks = discretizer.source(member, error).chunks()
    return np.asarray(sum(weigh(atoms) for atoms, _ in chunks))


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
