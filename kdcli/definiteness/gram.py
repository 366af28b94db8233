"""Gram matrices K(x_i, x_j) of points in units of σ, and when wᵀKw < 0 can be believed."""

import numpy as np

from kdcli.arrays import Floats
from kdcli.definiteness.rounding import error_across_jumps
from kdcli.errors import imported
from kdcli.kernels.catalogue import Kernel

# A D² above minus this share of the sum of its terms' sizes is not evidence: it would be lost
# in the digits that `compare` keeps.
FAINTEST = 1e-9


def distances(points: Floats) -> Floats:
    """(n, d) -> (n, n), from differences, so that near points keep their digits."""
    return np.asarray(imported("scipy.spatial.distance").cdist(points, points))


def gram_and_errors(kernel: Kernel, points: Floats) -> tuple[Floats, Floats]:
    """The Gram matrix, and how far each entry must be allowed to move."""
    r = distances(points)
    gram = kernel.profile(r)
    errors = error_across_jumps(kernel, r, float(np.abs(points).max()))
    return gram, errors + FAINTEST * np.abs(gram)


def surely_negative(matrix: Floats, errors: Floats, weights: Floats) -> bool:
    """Whether wᵀAw < 0 for every A within `errors` of the matrix, entry by entry."""
    sizes = np.abs(weights)
    return bool(weights @ matrix @ weights + sizes @ errors @ sizes < 0)


def least_eigenvector(matrix: Floats) -> Floats:
    return np.linalg.eigh(matrix)[1][:, 0]


def centred(matrix: Floats) -> Floats:
    """The same quadratic form on weights that sum to zero, and zero on constant weights."""
    rows = matrix - matrix.mean(axis=0)
    return np.asarray(rows - rows.mean(axis=1, keepdims=True))
