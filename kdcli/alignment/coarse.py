"""Fewer atoms that stand for a shape, chosen in a way that turns with it."""

import math
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, row_norms, sums_by
from kdcli.shapes.atoms import Atoms
from kdcli.shapes.topology import distinct_rows

# These make one exact number of a cube's three indices.
_CUBE_KEYS = 200_003.0 ** np.arange(3)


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
    (positions, weights), to_grid = atoms, axes.directions / side
    # NumPy is slow along short rows, so the arithmetic is done on columns.
    cubes = np.floor(to_grid.T @ positions.T + (0.5 - axes.centre @ to_grid)[:, None])
    bins, masses = distinct_rows((_CUBE_KEYS @ cubes)[:, None]), row_norms(weights) + 1e-200
    centroids = sums_by(bins, (positions.T * masses).T) / np.bincount(bins, masses)[:, None]
    return Atoms(centroids, sums_by(bins, weights))
