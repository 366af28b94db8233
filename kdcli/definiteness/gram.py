"""Gram matrices K(x_i, x_j) of points in units of σ, and when wᵀKw < 0 can be believed.

How far a computed K(r) can be from the true one is a running error bound over its expression.
"""

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import imported
from kdcli.kernels.catalogue import Kernel
from kdcli.kernels.expression import OPERATIONS, Tree, parse

# A D² above minus this share of the sum of its terms' sizes is not evidence: it would be lost
# in the digits that `compare` keeps.
FAINTEST = 1e-9
# Several roundings for each operation, since the program unrolls powers and takes reciprocals.
ROUNDING = 8 * float(np.finfo(np.float64).eps)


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


def rounding_error(kernel: Kernel, r: Floats, slack: Floats | float = 0.0) -> Floats:
    """A bound on the error of `kernel.profile(r)`, where r itself may be off by `slack`."""
    with np.errstate(all="ignore"):
        _, error = _value_and_error(parse(kernel.formula), r, ROUNDING * r + slack)
    return np.broadcast_to(error, r.shape)


def error_across_jumps(kernel: Kernel, r: Floats, extent: Floats | float) -> Floats:
    """The same for distances between points within `extent` of the origin, jumps included.

    Moving or rescaling such points can round a distance across a jump of K.
    """
    slack = np.where(r > 0, ROUNDING * (r + extent), 0.0)
    jump = np.abs(kernel.profile(r + slack) - kernel.profile(r - slack))
    return rounding_error(kernel, r, slack) + jump


def _value_and_error(tree: Tree, r: Floats, r_error: Floats) -> tuple[Floats, Floats]:
    if not isinstance(tree, tuple):
        return (r, r_error) if isinstance(tree, str) else (np.array(tree), np.array(0.0))
    operation = OPERATIONS[str(tree[0])]
    operands, errors = zip(*(_value_and_error(part, r, r_error) for part in tree[1:]), strict=True)
    value = operation(*operands)
    total = np.zeros_like(value)
    if tree[0] == "<=":
        return value, total
    for i, error in enumerate(errors):
        if error.any():
            above, below = (
                operation(*operands[:i], operands[i] + shift, *operands[i + 1 :])
                for shift in (error, -error)
            )
            # One side may leave the domain, as in the root of a rounded zero.
            total = total + np.fmax(np.fmax(np.abs(above - value), np.abs(below - value)), 0)
    return value, total + ROUNDING * np.abs(value)
