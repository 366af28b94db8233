"""The ways of weighing a shape, one row each.

A cell has a vector v: its tangent, normal or k-vector, as long as the cell is large. A
representation turns v into the cell's weights a, and κ = Σ Σ K(x_i, y_j) <a_i, b_j>.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kdcli.arrays import Floats, row_norms, unit_rows
from kdcli.errors import KdcliError

MOST_CHANNELS = 100_000


def varifold_weights(vectors: Floats) -> Floats:
    """Weights w with <w_i, w_j> = |v_i| |v_j| cos²(v_i, v_j).

    (n, c) -> (n, c(c+1)/2): the upper triangle of v vᵀ / |v|, with √2 off the diagonal.
    """
    require_channels(math.comb(vectors.shape[1] + 1, 2))
    rows, columns = np.triu_indices(vectors.shape[1])
    weights = unit_rows(vectors).take(rows, axis=1)
    weights *= vectors.take(columns, axis=1)
    weights *= np.where(rows == columns, 1, math.sqrt(2))
    return weights


def require_channels(count: int) -> None:
    if count > MOST_CHANNELS:
        raise KdcliError(
            f"a direction here has {count} components, past the limit of {MOST_CHANNELS}; "
            "use `--as measure`"
        )


@dataclass(frozen=True)
class Representation:
    name: str
    summary: str  # for the help
    directed: bool  # whether it needs v, which plain points lack, or only its length
    signed: bool  # whether a reversed cell counts against the original, so that winding matters
    usual_cancellation: float  # a first guess at the gross norm over the norm; it steers speed
    channels_for: Callable[[int], int]  # from the length of v to that of a
    weights: Callable[[Floats], Floats]  # (m, n) vectors -> (m, c) weights
    pull_back: Callable[[Floats, Floats], Floats]  # vectors and ∂f/∂a (m, c) -> ∂f/∂v (m, n)
    turn: Callable[[Floats], Floats]  # an orthogonal R -> W, with weights(v Rᵀ) = weights(v) W

    def channels(self, dimension: int, order: int) -> int:
        """c. Order 0 stands for points with normals."""
        return self.channels_for(math.comb(dimension, max(order, 1)))


def _symmetric_basis(size: int) -> Floats:
    """(c, n, n): the orthonormal matrices E for which a varifold's weights are vᵀ E v / |v|."""
    rows, columns = np.triu_indices(size)
    basis, channels = np.zeros((len(rows), size, size)), np.arange(len(rows))
    entries = np.where(rows == columns, 1, math.sqrt(0.5))
    basis[channels, rows, columns] = basis[channels, columns, rows] = entries
    return basis


def _varifold_pull_back(vectors: Floats, slopes: Floats) -> Floats:
    """With S = Σ slope · E and u = v / |v|, the gradient of vᵀ S v / |v| is 2 S u - (uᵀ S u) u."""
    units, size = unit_rows(vectors), vectors.shape[1]
    matrices = slopes @ _symmetric_basis(size).reshape(-1, size * size)
    images = np.einsum("ijk,ik->ij", matrices.reshape(-1, size, size), units)
    return np.asarray(2 * images - np.einsum("ij,ij->i", images, units)[:, None] * units)


def _varifold_turn(rotation: Floats) -> Floats:
    basis = _symmetric_basis(len(rotation))
    return np.asarray(np.einsum("aij,bij->ab", rotation @ basis @ rotation.T, basis))


CURRENT = Representation(
    name="current",
    summary="follows each piece's direction",
    directed=True,
    signed=True,
    usual_cancellation=1.6,
    channels_for=lambda size: size,
    weights=lambda vectors: vectors,
    pull_back=lambda vectors, slopes: slopes,
    turn=lambda rotation: rotation.T,
)
VARIFOLD = Representation(
    name="varifold",
    summary="follows it too, but cannot tell forwards from backwards",
    directed=True,
    signed=False,
    usual_cancellation=1.5,
    channels_for=lambda size: size * (size + 1) // 2,
    weights=varifold_weights,
    pull_back=_varifold_pull_back,
    turn=_varifold_turn,
)
MEASURE = Representation(
    name="measure",
    summary="counts only where the mass lies",
    directed=False,
    signed=False,
    usual_cancellation=1.1,
    channels_for=lambda size: 1,
    weights=lambda vectors: row_norms(vectors)[:, None],
    pull_back=lambda vectors, slopes: slopes * unit_rows(vectors),
    turn=lambda rotation: np.ones((1, 1)),
)

REPRESENTATIONS = {row.name: row for row in (CURRENT, VARIFOLD, MEASURE)}


def usual_representation(order: int, arbitrary_direction: bool) -> Representation:
    """The default for cells of this order. Order 0 stands for points."""
    if not order:
        return MEASURE
    return VARIFOLD if arbitrary_direction else CURRENT
