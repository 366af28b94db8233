"""Lengths and outer products of many short vectors."""

import math

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError

MOST_CHANNELS = 100_000


def row_norms(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows)))


def unit_rows(rows: Floats) -> Floats:
    """A row of zeros has no direction, and stays 0."""
    return rows / np.maximum(row_norms(rows), 1e-300)[:, None]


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
