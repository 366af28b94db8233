"""Fewer atoms that stand for a shape, chosen in a way that turns with it."""

import math
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.runtime.jit import jit
from kdcli.shapes.atoms import Atoms
from kdcli.shapes.vectors import row_norms


class PrincipalAxes(NamedTuple):
    """A shape's principal axes, from the longest down."""

    centre: Floats
    directions: Floats  # (3, 3): the columns of a rotation that keeps the shape's own space
    spreads: Floats  # the RMS distance from the centre along each

    @property
    def radius(self) -> float:
        return math.hypot(*self.spreads)


def principal_axes(atoms: Atoms, dimension: int) -> PrincipalAxes:
    """For atoms with three coordinates, of which the first `dimension` are in use."""
    shares, columns = row_norms(atoms.weights), atoms.positions.T.copy()
    shares /= shares.sum() or 1.0
    centre = columns @ shares
    # The shapes arrive about centred, so this difference keeps its digits.
    covariance = np.einsum("in,jn->ij", columns * shares, columns) - np.outer(centre, centre)
    variances, vectors = np.linalg.eigh(covariance[:dimension, :dimension])
    directions, spreads = np.eye(3), np.zeros(3)
    directions[:dimension, :dimension] = vectors[:, ::-1]
    directions[:, 0] *= np.sign(np.linalg.det(directions))
    spreads[:dimension] = np.sqrt(np.maximum(variances[::-1], 0))
    return PrincipalAxes(centre, directions, spreads)


def traits_of(atoms: Atoms, axes: PrincipalAxes) -> Floats:
    """Lengths that no turn or mirror changes: principal spreads, and quantiles of the radius."""
    radii, masses = row_norms(atoms.positions - axes.centre), row_norms(atoms.weights)
    order = radii.argsort()
    shares = np.array([0.1, 0.3, 0.5, 0.7, 0.9, 0.02, 0.98]) * masses.sum()
    return np.append(axes.spreads, np.interp(shares, masses[order].cumsum(), radii[order]))


def coarsened(atoms: Atoms, axes: PrincipalAxes, side: float) -> Atoms:
    """One atom for each cube of a grid along the axes: the sum of its atoms, at their centroid."""
    count = len(atoms.positions)
    merged = Atoms(np.empty_like(atoms.positions), np.empty_like(atoms.weights))
    slots = np.full(2 << count.bit_length(), -1)
    scratch = np.empty(count, np.int64), np.empty(count)
    found = _merge(*atoms, axes.centre, axes.directions / side, slots, *scratch, *merged)
    return Atoms(merged.positions[:found], merged.weights[:found])


@jit(
    "i8(f8[:, ::1], f8[:, ::1], f8[::1], f8[:, ::1], i8[::1], i8[::1], f8[::1], f8[:, ::1],"
    " f8[:, ::1])"
)
def _merge(
    positions: Floats,
    weights: Floats,
    centre: Floats,
    to_grid: Floats,
    slots: Ints,
    keys: Ints,
    masses: Floats,
    centroids: Floats,
    sums: Floats,
) -> int:
    """`slots` is a hash lookup from a cube's key to its row in the last four arrays."""
    found, channels = 0, weights.shape[1]
    for n in range(len(positions)):
        x, y, z = positions[n, 0], positions[n, 1], positions[n, 2]
        key = 0
        for axis in range(3):
            place = (x - centre[0]) * to_grid[0, axis] + (y - centre[1]) * to_grid[1, axis]
            key = key * 2_000_003 + math.floor(place + (z - centre[2]) * to_grid[2, axis] + 0.5)
        slot = (key * 0x1E3779B97F4A7C15 >> 32) & (len(slots) - 1)
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot], keys[found], masses[found] = found, key, 0.0
            centroids[found, 0] = centroids[found, 1] = centroids[found, 2] = 0.0
            for channel in range(channels):
                sums[found, channel] = 0.0
            found += 1
        row, square = slots[slot], 0.0
        for channel in range(channels):
            sums[row, channel] += weights[n, channel]
            square += weights[n, channel] ** 2
        mass = math.sqrt(square) + 1e-200
        masses[row] += mass
        centroids[row, 0] += mass * x
        centroids[row, 1] += mass * y
        centroids[row, 2] += mass * z
    for row in range(found):
        for axis in range(3):
            centroids[row, axis] /= masses[row]
    return found
