"""Names for the array types in signatures, and sums by label."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def sums_by(labels: Ints, rows: Floats, count: int = 0) -> Floats:
    """The sum of the rows that have each label, for at least `count` labels."""
    return np.stack([np.bincount(labels, column, count) for column in rows.T], axis=1, dtype=float)
