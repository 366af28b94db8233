"""The checks that an array passes before a compiled loop, which trusts its input, may see it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError

# Squared norms hold the fourth power of a length, which must not overflow.
LARGEST_NUMBER = 1e50


def as_reals(values: ArrayLike, noun: str, copy: bool) -> Floats:
    """A read-only array of finite numbers. `noun` is what a message calls one row."""
    array = as_array(values, noun, f"the {noun} rows have different lengths")
    if array.dtype.kind not in "biuf":
        raise KdcliError(f"each {noun} must be made of real numbers, not {array.dtype}")
    with np.errstate(invalid="ignore", over="ignore"):
        real = read_only(np.array(array, np.float64, order="C", ndmin=1, copy=copy or None))
    if real.size and not (real.min() >= -LARGEST_NUMBER and real.max() <= LARGEST_NUMBER):
        where = tuple(np.argwhere(~(np.abs(real) <= LARGEST_NUMBER))[0])
        value = real[where]
        fault = "NaN" if np.isnan(value) else f"{value:g}, past the limit of {LARGEST_NUMBER:g}"
        raise KdcliError(f"{noun} {where[0] + 1} holds {fault}")
    return real


def as_cells(cells: ArrayLike, vertex_count: int, dimension: int, copy: bool) -> Ints:
    """A read-only array of simplices whose indices are all in range."""
    array = as_array(cells, "cell", "the cells have different sizes; split polygons into triangles")
    if array.size == 0:
        raise KdcliError("there are no cells")
    whole = array.dtype.kind in "iu" or (array.dtype.kind == "f" and (array == array.round()).all())
    if array.ndim != 2 or array.shape[1] < 2 or not whole:
        raise KdcliError("cells must be an (m, k+1) array of whole numbers, with k at least 1")
    if array.shape[1] > dimension + 1:
        raise KdcliError(f"a simplex of {array.shape[1]} vertices does not fit in {dimension}-D")
    if array.min() < 0 or array.max() >= vertex_count:
        row, column = np.argwhere((array < 0) | (array >= vertex_count))[0]
        raise KdcliError(
            f"cell {row + 1} uses vertex index {array[row, column]}, "
            f"but the indices run from 0 to {vertex_count - 1}"
        )
    return read_only(np.array(array, np.int64, order="C", copy=copy or None))


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view that refuses writing. The memory behind it is writable, as compiled loops expect."""
    view = (array if array.flags.carray else array.copy()).view()
    view.setflags(write=False)
    return view


def is_masked(values: object) -> bool:
    # Only a subclass can be a masked array, and numpy.ma is slow to import.
    subclass = isinstance(values, np.ndarray) and type(values) is not np.ndarray
    return subclass and np.ma.is_masked(values)


def as_array(values: ArrayLike, noun: str, if_ragged: str) -> NDArray[Any]:
    if is_masked(values):
        raise KdcliError(f"a {noun} is masked; only points can be left out in that way")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise KdcliError(if_ragged) from error
