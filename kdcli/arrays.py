"""Names for the array types in signatures, and small operations on rows."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_CACHE_LINE = 64

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
# For the fields of records that compiled loops take. `real` is float64 or float32.
Doubles = Annotated[Floats, "f8[::1]"]
Reals = Annotated[NDArray[Any], "real[::1]"]
Wholes = Annotated[Ints, "i8[::1]"]
DoubleRows = Annotated[Floats, "f8[:, ::1]"]
RealRows = Annotated[NDArray[Any], "real[:, ::1]"]
WholeRows = Annotated[Ints, "i8[:, ::1]"]


def sums_by(bins: Ints, rows: Floats, count: int = 0) -> Floats:
    """The sum of the rows in each bin, for at least `count` bins."""
    return np.stack([np.bincount(bins, column, count) for column in rows.T], axis=1, dtype=float)


def aligned_empty(size: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """An array that starts on a cache line: a load that straddles two costs double."""
    room = np.empty(size + _CACHE_LINE, dtype)
    start = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[start : start + size]


def aligned_zeros(size: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    zeros = aligned_empty(size, dtype)
    zeros.fill(0)
    return zeros


def with_columns(rows: Floats, count: int, filler: float = 0.0) -> Floats:
    """The rows cut to this length, or filled up to it."""
    if rows.shape[1] >= count:
        return np.ascontiguousarray(rows[:, :count])
    return np.hstack([rows, np.full((len(rows), count - rows.shape[1]), filler)])


def islands_of(low: Floats | Ints, high: Floats | Ints, gap: float) -> Ints:
    """Number the boxes so that any two with different numbers are a gap apart along some axis."""
    runs = np.empty(low.shape, np.int64)
    for axis in range(low.shape[1]):
        order = np.argsort(low[:, axis])
        reached = np.maximum.accumulate(high[order, axis])
        runs[order, axis] = np.append(0, low[order[1:], axis] > reached[:-1] + gap).cumsum()
    return np.unique(runs, axis=0, return_inverse=True)[1].ravel() if runs.any() else runs[:, 0]


def row_norms(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows)))


def unit_rows(rows: Floats) -> Floats:
    """A row of zeros has no direction, and stays 0."""
    return rows / np.maximum(row_norms(rows), 1e-300)[:, None]
