"""Lengths and outer products of many short vectors, in compiled loops."""

import math

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.runtime import simd
from kdcli.runtime.jit import jit
from kdcli.runtime.simd import LANES, fma, splat

MOST_CHANNELS = 100_000


def row_norms(rows: Floats) -> Floats:
    norms = np.empty(len(rows) + LANES)
    _row_norms(np.ascontiguousarray(rows), norms)
    return norms[:-LANES]


@jit("void(f8[:, ::1], f8[::1])")
def _row_norms(rows: Floats, norms: Floats) -> None:
    columns = rows.shape[1]
    for i in range(0, len(rows), LANES):
        square = splat(0.0)
        for column in range(columns):
            first = simd.advance(simd.pointer(rows), i * columns + column)
            x = simd.load_spaced(first, columns, len(rows) - i)
            square = fma(x, x, square)
        simd.store(simd.pointer(norms), i, simd.sqrt(square))


def unit_rows(rows: Floats) -> Floats:
    """A row of zeros has no direction, and stays 0."""
    return rows / np.maximum(row_norms(rows), 1e-300)[:, None]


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


def require_channels(count: int) -> None:
    if count > MOST_CHANNELS:
        raise KdcliError(
            f"a direction here has {count} components, past the limit of {MOST_CHANNELS}; "
            "use `--as measure`"
        )
