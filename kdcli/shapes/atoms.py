"""Weighted positions: the one form in which the engines see every kind of shape.

κ(P, Q) = Σ Σ K(x_i, y_j) <a_i, b_j>, for measures, currents and varifolds alike.
"""

import math
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.runtime.jit import jit
from kdcli.shapes.cells import cell_sizes, cell_vectors, require_channels
from kdcli.shapes.quadrature import Quadrature, place_points
from kdcli.shapes.shape import AtomShape, Shape


class Atoms(NamedTuple):
    positions: Floats  # (n, d)
    weights: Floats  # (n, c)


def make_atoms(
    shape: Shape, representation: str, quadrature: Quadrature, origin: Floats, scale: float = 1.0
) -> Atoms:
    """The shape's atoms about `origin`, with their weights times `scale`."""
    weights = cell_weights(shape, representation)
    if shape.weights is not None:
        weights = weights * shape.weights[:, None]
    if scale != 1:
        weights = weights * scale
    if shape.cells is not None:
        return Atoms(*place_points(shape.vertices, shape.cells, weights, quadrature, origin))
    positions = shape.vertices - origin if origin.any() else shape.vertices
    if shape.weights is not None and not shape.weights.all():
        kept = shape.weights != 0
        kept[kept.argmax()] = True
        return Atoms(positions[kept], weights[kept])
    return Atoms(positions, weights)


def cell_weights(shape: Shape, representation: str) -> Floats:
    if isinstance(shape, AtomShape):
        return shape.vectors
    if representation == "measure":
        return cell_sizes(shape)[:, None]
    vectors = cell_vectors(shape)
    return vectors if representation == "current" else varifold_weights(vectors)


def channel_count(representation: str, dimension: int, order: int) -> int:
    """c. Order 0 stands for points with normals."""
    size = math.comb(dimension, max(order, 1))
    return {"measure": 1, "current": size, "varifold": size * (size + 1) // 2}[representation]


def varifold_weights(vectors: Floats) -> Floats:
    """Weights w with <w_i, w_j> = |v_i| |v_j| cos²(v_i, v_j).

    (n, c) -> (n, c(c+1)/2): the upper triangle of v vᵀ / |v|, with √2 off the diagonal.
    """
    channels = vectors.shape[1] * (vectors.shape[1] + 1) // 2
    require_channels(channels)
    weights = np.empty((len(vectors), channels))
    _outer_products(np.ascontiguousarray(vectors), weights)
    return weights


@jit("void(f8[:, ::1], f8[:, ::1])")
def _outer_products(vectors: Floats, weights: Floats) -> None:
    size = vectors.shape[1]
    for i in range(len(vectors)):
        square = 0.0
        for j in range(size):
            square += vectors[i, j] * vectors[i, j]
        inverse = 1 / math.sqrt(square) if square > 0 else 0.0
        column = 0
        for j in range(size):
            unit = vectors[i, j] * inverse
            for k in range(j, size):
                weights[i, column] = unit * vectors[i, k] * (1.0 if j == k else math.sqrt(2.0))
                column += 1
