"""Lists of vertex indices of any length: polygons, polylines and triangle strips."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdcli.arrays import Ints
from kdcli.errors import KdcliError
from kdcli.formats.files import DAMAGED


class Runs(NamedTuple):
    """Index lists laid end to end, and the length of each."""

    indices: Ints
    sizes: Ints

    @classmethod
    def of_rows(cls, rows: NDArray[Any]) -> "Runs":
        sizes = np.broadcast_to(rows.shape[1], len(rows))
        if rows.flags.c_contiguous or rows.dtype.kind not in "iu" or rows.shape[1] > 4:
            return cls(whole(rows).reshape(-1), sizes)
        # NumPy copies a few long columns much faster than many short rows.
        indices = np.empty(rows.shape, np.int64)
        for at, column in enumerate(rows.T):
            indices[:, at] = column
        return cls(indices.reshape(-1), sizes)

    @classmethod
    def in_order(cls, sizes: Iterable[int] | Ints) -> "Runs":
        """Runs that take the vertices one after another."""
        lengths = np.fromiter(sizes, np.int64)
        return cls(np.arange(lengths.sum()), lengths)

    @classmethod
    def gathered(cls, values: NDArray[Any], starts: Ints, sizes: Ints) -> "Runs":
        return cls(whole(values[spans(starts, sizes)]), sizes)

    @classmethod
    def joined(cls, parts: Iterable["Runs | None"]) -> "Runs | None":
        present = [part for part in parts if part is not None and len(part.sizes)]
        if len(present) < 2:
            return present[0] if present else None
        return cls(*(np.concatenate(arrays) for arrays in zip(*present, strict=True)))

    @property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @property
    def are_triangles(self) -> bool:
        repeats_one_size = self.sizes.strides == (0,)
        return bool((self.sizes[: 1 if repeats_one_size else None] == 3).all())

    def select(self, chosen: NDArray[np.bool_]) -> "Runs":
        return Runs(self.indices[np.repeat(chosen, self.sizes)], self.sizes[chosen])

    def shifted(self, offset: int) -> "Runs":
        return Runs(self.indices + offset, self.sizes) if offset else self

    def check(self, vertex_count: int, noun: str, first: int = 0) -> None:
        """Refuse an index that names no vertex. `first` is the format's own first index."""
        if len(self.indices) and (self.indices.min() < 0 or self.indices.max() >= vertex_count):
            at = np.argmax((self.indices < 0) | (self.indices >= vertex_count))
            run = np.searchsorted(np.cumsum(self.sizes), at, side="right")
            raise KdcliError(
                f"{noun} {run + 1} uses vertex {self.indices[at] + first}, but the vertices "
                f"run from {first} to {vertex_count - 1 + first}; {DAMAGED}"
            )


def whole(values: NDArray[Any]) -> Ints:
    """Indices or counts, which text readers hold as floats."""
    if values.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            sound = (np.abs(values) < 2.0**53) & (values == np.rint(values))
        if not sound.all():
            raise KdcliError(
                f"{values[~sound][0]:g} stands where an index or a count should be; {DAMAGED}"
            )
    return values.astype(np.int64, copy=False)


def spans(starts: Ints, sizes: Ints) -> Ints:
    """start, start + 1, ... for `size` steps, for each pair in turn."""
    shifts: Ints = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    return shifts + np.arange(len(shifts))


def segments(polylines: Runs) -> Ints:
    indices = polylines.indices
    if len(polylines.sizes) == 1:  # An outline, of which there may be tens of thousands to read.
        return np.array([indices[:-1], indices[1:]]).T
    at = spans(polylines.starts, np.maximum(polylines.sizes - 1, 0))
    return np.column_stack([indices[at], indices[at + 1]])


def strip_triangles(strips: Runs) -> Runs:
    """Every second triangle of a strip is stored backwards."""
    counts = np.maximum(strips.sizes - 2, 0)
    starts = strips.starts
    at = spans(starts, counts)
    odd = (at - np.repeat(starts, counts)) & 1
    a, b, c = (strips.indices[corner] for corner in (at + odd, at + 1 - odd, at + 2))
    return Runs.of_rows(np.column_stack([a, b, c]))
