"""Lists of vertex indices of any length: polygons, polylines and triangle strips."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdcli.arrays import Ints
from kdcli.formats.opening import damaged


class Runs(NamedTuple):
    """Index lists laid end to end, and the length of each."""

    indices: Ints
    sizes: Ints

    @classmethod
    def of_rows(cls, rows: NDArray[Any]) -> "Runs":
        return cls(whole(rows).reshape(-1), np.broadcast_to(rows.shape[1], len(rows)))

    @classmethod
    def in_order(cls, sizes: Sequence[int] | Ints) -> "Runs":
        """Runs that take the vertices one after another."""
        lengths = np.asarray(sizes, np.int64)
        return cls(np.arange(lengths.sum()), lengths)

    @classmethod
    def counted(cls, values: NDArray[Any], count: int | None = None) -> "Runs":
        """From a stream of runs, `count` if known, in which each is its size and its indices."""
        step = int(values[0]) + 1 if len(values) and 0 <= values[0] < len(values) else 0
        if (
            step
            and not len(values) % step
            and count in (None, len(values) // step)
            and (values[::step] == step - 1).all()
        ):
            return cls.of_rows(values.reshape(-1, step)[:, 1:])
        stream = whole(values)
        starts, position = [], 0
        while position < len(stream) and (size := stream.item(position)) >= 0:
            starts.append(position)
            position += size + 1
        if position != len(stream) or count not in (None, len(starts)):
            raise damaged(
                f"the sizes of its {count or len(starts)} cells do not add up to the "
                f"{len(stream)} numbers declared"
            )
        return cls(np.delete(stream, starts), stream[starts])

    @classmethod
    def joined(cls, parts: Iterable["Runs | None"]) -> "Runs | None":
        present = [part for part in parts if part is not None and len(part.sizes)]
        if len(present) < 2:
            return present[0] if present else None
        return cls(*(np.concatenate(arrays) for arrays in zip(*present, strict=True)))

    @property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    def all_have_size(self, size: int) -> bool:
        return bool((self.sizes == size).all())

    def select(self, chosen: NDArray[np.bool_]) -> "Runs":
        return Runs(self.indices[np.repeat(chosen, self.sizes)], self.sizes[chosen])

    def split(self) -> list[Ints]:
        return np.split(self.indices, np.cumsum(self.sizes))[:-1]

    def shifted(self, offset: int) -> "Runs":
        return Runs(self.indices + offset, self.sizes) if offset else self

    def check(self, vertex_count: int, noun: str, first: int = 0) -> None:
        """Refuse an index that names no vertex. `first` is the format's own first index."""
        if (faulty := (self.indices < 0) | (self.indices >= vertex_count)).any():
            at = faulty.argmax()
            run = np.searchsorted(np.cumsum(self.sizes), at, side="right")
            raise damaged(
                f"{noun} {run + 1} uses vertex {self.indices[at] + first}, but the vertices "
                f"run from {first} to {vertex_count - 1 + first}"
            )


def whole(values: NDArray[Any]) -> Ints:
    """Indices or counts, which text readers hold as floats."""
    if values.dtype.kind != "f":
        return np.asarray(values, np.int64, order="C")
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int64)
        if (faulty := integers != values).any():
            raise damaged(f"{values[faulty][0]:g} stands where an index or a count should be")
    return integers


def spans(starts: Ints, sizes: Ints) -> Ints:
    """start, start + 1, ... for `size` steps, for each pair in turn."""
    shifts: Ints = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    return shifts + np.arange(len(shifts))


def segments(polylines: Runs) -> Ints:
    indices, sizes = polylines
    goes_on = np.ones(len(indices), bool)
    goes_on[np.cumsum(sizes)[sizes > 0] - 1] = False
    cells = np.empty((np.count_nonzero(goes_on), 2), np.int64)
    cells[:, 0] = indices[goes_on]
    cells[:, 1] = indices[1:][goes_on[:-1]]
    return cells


def grouped(labels: Ints) -> Runs:
    """For each label from 0 on, the positions that have it."""
    return Runs(np.argsort(labels, kind="stable"), np.bincount(labels))


def strip_triangles(strips: Runs) -> Runs:
    """Every second triangle of a strip is stored backwards."""
    counts = np.maximum(strips.sizes - 2, 0)
    starts = strips.starts
    at = spans(starts, counts)
    odd = (at - np.repeat(starts, counts)) & 1
    a, b, c = (strips.indices[corner] for corner in (at + odd, at + 1 - odd, at + 2))
    return Runs.of_rows(np.column_stack([a, b, c]))
