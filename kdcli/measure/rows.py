"""An embedding's vectors, which may stay in their files until a part of them is needed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from kdcli.arrays import Floats
from kdcli.runtime.memory import Spilled, Stored, read_rows


class Rows:
    """Matrices of one width, one above the other. `rows[a:b, c:d]` reads only that block."""

    def __init__(self, pieces: Sequence[Stored]) -> None:
        self.pieces = list(pieces)
        self._starts = [0, *accumulate(map(len, pieces))]
        self.shape = self._starts[-1], pieces[0].shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: tuple[slice, slice]) -> Floats:
        rows, columns = (range(size)[part] for size, part in zip(self.shape, index, strict=True))
        block = np.empty((len(rows), len(columns)))
        for piece, start in zip(self.pieces, self._starts, strict=False):
            if own := range(max(rows.start - start, 0), min(rows.stop - start, len(piece))):
                block[start + own.start - rows.start :][: len(own)] = _block(piece, own, columns)
        return block

    def last(self, count: int) -> "Rows":
        """`count` must end at the start of a piece."""
        return Rows(self.pieces[self._starts.index(len(self) - count) :])

    def whole(self) -> Floats:
        first = self.pieces[0]
        return first if len(self.pieces) == 1 and isinstance(first, np.ndarray) else self[:, :]

    def column_slices(self, numbers: int = 1 << 20) -> list[slice]:
        """Runs of columns that each hold about this many numbers."""
        step = max(numbers // len(self), 64)
        return [slice(start, start + step) for start in range(0, self.shape[1], step)]


def _block(piece: Stored, rows: range, columns: range) -> Floats:
    if not isinstance(piece, Spilled):
        return piece[rows.start : rows.stop, columns.start : columns.stop]
    numbers = replace(piece, shape=(math.prod(piece.shape),))
    runs = [(numbers, row * piece.shape[1] + columns.start, len(columns)) for row in rows]
    return read_rows(runs).reshape(len(rows), -1)
