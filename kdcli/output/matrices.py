"""Matrix files, written a strip of rows at a time so that the whole is never held."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, Literal

import numpy as np
import orjson

from kdcli import __version__
from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.files.own_outputs import VERSION_KEY
from kdcli.output.atomic import check_writable, open_outputs
from kdcli.output.destination import Destination
from kdcli.output.text import SEPARATORS, delimited, printable, to_json
from kdcli.runtime.progress import warn

Quantity = Literal["distance", "squared_distance", "gram", "cosine", "features"]

_NUMBERS_AT_ONCE = 1 << 17
_PHYLIP_NAME = 10
_BYTES_OF_TEXT = 18  # a full-precision number and its separator


@dataclass(frozen=True)
class Matrix:
    """A matrix whose consecutive full-width blocks of rows are `strips`."""

    rows: Sequence[str]
    columns: Sequence[str]
    strips: Iterable[Floats]
    resolution: float  # a bound on an entry's error
    settings: Mapping[str, object]
    quantity: Quantity = "features"
    square: bool = False  # Rows and columns are the same shapes.
    extra: Mapping[str, object] = field(default_factory=dict)  # more keys for JSON

    def blocks(self) -> Iterator[tuple[int, Floats]]:
        """(first row, rows), few enough at a time that their text is small."""
        height = max(1, _NUMBERS_AT_ONCE // len(self.columns))
        done = 0
        for strip in self.strips:
            if strip.shape[1:] != (len(self.columns),):
                raise ValueError(f"a strip of {strip.shape} among {len(self.columns)} columns")
            for start in range(0, len(strip), height):
                yield done + start, np.ascontiguousarray(strip[start : start + height], "<f8")
            done += len(strip)
        if done != len(self.rows):
            raise ValueError(f"the strips held {done} rows of {len(self.rows)}")

    def text_rows(self, separator: str) -> Iterator[tuple[int, bytes]]:
        for first, block in self.blocks():
            yield from enumerate(format_rows(block, separator), first)


def format_rows(values: Floats, separator: str) -> list[bytes]:
    """Each row as text that reads back exactly. `repr` would take longer than many a distance."""
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
    return [row.replace(b",", separator.encode()) for row in text[2:-2].split(b"],[")]


def check_matrix_destination(
    destination: Destination, rows: int, columns: int, square: bool, quantity: Quantity
) -> None:
    """Refuse a format that cannot hold this matrix, or a disk that cannot."""
    name = destination.format
    if name in ("condensed", "phylip"):
        if not square:
            raise KdcliError(
                f"{name} holds the distances within one collection, not between two; "
                "use --format csv, npy or long"
            )
        if quantity not in ("distance", "squared_distance"):
            raise KdcliError(
                f"{name} holds distances, whose diagonal is zero, not a {quantity} matrix; "
                "use --format csv or npy"
            )
    count = rows * (rows - 1) // 2 if square and name in ("condensed", "long") else rows * columns
    each = {"npy": 8, "condensed": 8, "table": 0}.get(name, _BYTES_OF_TEXT)
    check_writable(destination.path, count * each)


def write_matrix(destination: Destination, matrix: Matrix) -> None:
    sizes, name = (len(matrix.rows), len(matrix.columns)), destination.format
    check_matrix_destination(destination, *sizes, matrix.square, matrix.quantity)
    files = destination.label_files
    # A file of columns that is left from an earlier run must not go on describing other ones.
    if files and not files[1].exists() and (matrix.square or matrix.quantity == "features"):
        del files[1]
    with open_outputs(destination.path, *files) as (stream, *label_streams):
        for label_stream, labels in zip(label_streams, (matrix.rows, matrix.columns), strict=False):
            label_stream.writelines(f"{printable(label)}\n".encode() for label in labels)
        if name in SEPARATORS:
            _write_delimited(stream, matrix, SEPARATORS[name])
        elif name in ("npy", "condensed"):
            _write_npy(stream, matrix, name == "condensed")
        else:
            writers = {"long": _write_long, "phylip": _write_phylip, "json": _write_json}
            writers[name](stream, matrix)


def _write_delimited(stream: BinaryIO, matrix: Matrix, separator: str) -> None:
    mark = separator.encode()
    names = _fields(matrix.rows, separator)
    header = mark + mark.join(_fields(matrix.columns, separator)) + b"\n"
    for row, numbers in matrix.text_rows(separator):
        # The header waits for a first row, so that a run which fails early prints nothing.
        stream.write(b"".join((b"" if row else header, names[row], mark, numbers, b"\n")))


def _write_long(stream: BinaryIO, matrix: Matrix) -> None:
    """A line for each pair; within one collection, each unordered pair comes once."""
    firsts, seconds = _fields(matrix.rows, ","), _fields(matrix.columns, ",")
    past_diagonal = matrix.quantity != "gram"
    stream.write(f"a,b,{matrix.quantity}\n".encode())
    for row, numbers in matrix.text_rows(","):
        start = row + past_diagonal if matrix.square else 0
        pairs = zip(seconds[start:], numbers.split(b",")[start:], strict=True)
        if start < len(seconds):
            lead = firsts[row] + b","
            stream.write(lead + (b"\n" + lead).join(map(b",".join, pairs)) + b"\n")


def _write_phylip(stream: BinaryIO, matrix: Matrix) -> None:
    """The relaxed form: a name ends at the first space, and is not cut to ten characters."""
    if long := [name for name in matrix.rows if len(printable(name).encode()) > _PHYLIP_NAME]:
        warn(
            f"names such as {long[0]} are over {_PHYLIP_NAME} characters, which PHYLIP's own "
            "programs refuse; readers of relaxed PHYLIP, such as scikit-bio, take them"
        )
    stream.write(b"%d\n" % len(matrix.rows))
    for row, numbers in matrix.text_rows(" "):
        name = re.sub(r"\s", "_", printable(matrix.rows[row]))
        stream.write(b"%-10s %s\n" % (name.encode(), numbers))


def _write_json(stream: BinaryIO, matrix: Matrix) -> None:
    head = {
        VERSION_KEY: __version__,
        "quantity": matrix.quantity,
        "rows": list(matrix.rows),
        "columns": list(matrix.columns),
        "error_bound": matrix.resolution,
        "settings": matrix.settings,
        **matrix.extra,
    }
    fields = "".join(f'  "{key}": {to_json(value)},\n' for key, value in head.items())
    stream.write(f'{{\n{fields}  "values": ['.encode())
    for row, numbers in matrix.text_rows(","):
        stream.write(b"%s\n    [%s]" % (b"," if row else b"", numbers))
    stream.write(b"\n  ]\n}\n")


def _write_npy(stream: BinaryIO, matrix: Matrix, condensed: bool) -> None:
    """`condensed` is the upper triangle, row by row, as scipy.spatial.distance.pdist orders it."""
    count = len(matrix.rows)
    shape = (count * (count - 1) // 2,) if condensed else (count, len(matrix.columns))
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    for first, block in matrix.blocks():
        for row, values in enumerate(block, first):
            stream.write(values[row + 1 if condensed else 0 :].data)


def _fields(labels: Sequence[str], separator: str) -> list[bytes]:
    if separator == "\t":  # scikit-bio takes a line of TSV that starts with # for a comment.
        labels = [f"./{label}" if label.lstrip().startswith("#") else label for label in labels]
    return delimited([[label] for label in labels], separator).splitlines()
