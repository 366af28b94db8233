"""Sheets: small tables of text, such as specimens, pairs of files or a similarity matrix."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Collection

from kdcli.errors import KdcliError
from kdcli.formats.opening import naming, read_bytes
from kdcli.formats.text import decode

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
