"""Sheets: small tables of text, such as specimens, pairs of files or a similarity matrix."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdcli.arrays import Floats
from kdcli.errors import KdcliError, counted
from kdcli.formats.npz import read_npy
from kdcli.formats.opening import decode, decoding, excerpt, naming, read_bytes
from kdcli.formats.tables.delimited import is_number, is_value, respelled

Rows = list[tuple[int, list[str]]]  # each with the number of its line

# A name such as #12.obj has no space after the mark.
_COMMENT = re.compile(r"(#+|%|//)(\s|$)|sep=")


def read_rows(path: str | os.PathLike[str], headings: Collection[str] = ()) -> Rows:
    """Less empty rows and comments. `headings` are those that the caller hopes to find."""

    def fitness(rows: Rows) -> tuple[bool, int]:
        """A column of notes may hold any delimiter, but the true one divides every row alike."""
        wide = [fields for _, fields in rows if len(fields) > 1]
        named = any(field.casefold() in headings for fields in wide[:20] for field in fields)
        return named, max(Counter(map(len, wide)).values(), default=0)

    with naming(path):
        text = decode(read_bytes(path))
        rows = max(
            (_split(text, mark) for mark in "\t;,|" if mark in text), key=fitness, default=[]
        )
        if 2 * fitness(rows)[1] <= len(rows) and not fitness(rows)[0]:
            rows = max(rows, _split(text, " "), key=fitness) or _split(text, " ")
        for number, fields in rows:
            if any("\ufffd" in field for field in fields):
                raise KdcliError(f"line {number} is not UTF-8 text; save the file as CSV UTF-8")
    # A spreadsheet may pad every row with empty cells.
    width = max((at + 1 for _, fields in rows for at, cell in enumerate(fields) if cell), default=0)
    return [(number, fields[:width]) for number, fields in rows]


def _split(text: str, delimiter: str) -> Rows:
    lines = (line.strip() if delimiter == " " else line for line in io.StringIO(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [field.strip() for field in fields]) for fields in reader]
    except csv.Error as error:
        raise KdcliError(f"line {reader.line_num}: {error}; check its quotes") from error
    rows = [row for row in rows if any(row[1]) and not _COMMENT.match(delimiter.join(row[1]))]
    # Among rows of several fields, one that is only "#aside" is a comment too.
    is_wide = any(fields[1:] for _, fields in rows)
    return [row for row in rows if not (is_wide and len(row[1]) == 1 and row[1][0][0] == "#")]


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
