"""Similarity matrices: NPY, or a table with or without labels on its rows and columns."""

import io
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.files.sheets import Rows, read_rows
from kdcli.formats.npz import read_npy
from kdcli.formats.opening import decoding, excerpt, naming, read_bytes
from kdcli.formats.tables.delimited import is_number, is_value, respelled
from kdcli.messages import counted


def read_similarity(path: str | os.PathLike[str]) -> tuple[NDArray[Any], list[str] | None]:
    """The entries, in the precision that they were stored in, and the labels if there are any."""
    if os.fspath(path).lower().endswith(".npy"):
        with naming(path), decoding("NPY"):
            data = read_bytes(path)
            return read_npy(io.BytesIO(data), len(data)), None
    rows = read_rows(path)
    with naming(path):
        return _table(rows)


def _table(rows: Rows) -> tuple[Floats, list[str] | None]:
    if not rows:
        raise KdcliError("there are no rows; give a square table of numbers")
    first = rows[0][1]
    labelled = not first[0] or not any(is_value(fields[0]) for _, fields in rows[-2:])
    width = len(rows[-1][1]) - labelled
    # pandas heads unnamed columns 0, 1, 2.
    numbered = first == list(map(str, range(width))) and len(rows) == width + 1
    headed = not first[0] or numbered or not any(map(is_value, first[-width:]))
    body = rows[headed:]
    if not (body and width):
        raise KdcliError("there are no numbers; give a square table of them")
    for line, fields in body:
        if len(fields) != width + labelled:
            raise KdcliError(
                f"line {line} has {counted(len(fields), 'field')} but line {body[-1][0]} has "
                f"{width + labelled}; give the whole square matrix"
            )
    entries = np.array([_numbers(line, fields[labelled:]) for line, fields in body])
    row_labels = [fields[0] for _, fields in body] if labelled else None
    column_labels = first[-width:] if headed else None
    if row_labels != column_labels and sorted(row_labels or []) == sorted(column_labels or []):
        raise KdcliError("its rows and columns are in different orders; sort them alike")
    return entries, row_labels or column_labels


def _numbers(line: int, cells: list[str]) -> Floats:
    try:
        return np.array(cells, dtype=np.float64)
    except ValueError:
        for cell in cells:
            if not is_number(cell):
                raise KdcliError(f"line {line}: {excerpt(cell)} is not a number") from None
        return np.array(list(map(respelled, cells)), dtype=np.float64)
