"""The Point Cloud Library's PCD: text, binary and compressed."""

import re
import struct
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdcli.errors import KdcliError
from kdcli.formats.geometry import NORMALS, Geometry
from kdcli.formats.opening import DAMAGED, cut_short, declared, excerpt, left_out
from kdcli.formats.reading import ShapeFile
from kdcli.formats.text import decode
from kdcli.formats.words import Words
from kdcli.runtime.jit import jit

AXES = ("x", "y", "z")
USED = {*AXES, *NORMALS[0], *NORMALS[1]}
_TYPES = {"f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"}
_DATA = re.compile(rb"[\r\n][ \t]*DATA[ \t]+(\w+)[ \t]*(?:\r?\n|\r|\Z)")

Columns = dict[str, NDArray[Any]]
_BEST_LZF_RATIO = 88  # Three bytes can stand for 264.


class Field(NamedTuple):
    name: str
    type: np.dtype[Any]
    width: int

    @property
    def size(self) -> int:
        return self.type.itemsize * self.width


def read(file: ShapeFile) -> Geometry:
    mark = _DATA.search(file.data)
    if not mark:
        raise KdcliError(f"it has no DATA line, so it is not a whole PCD file; {DAMAGED}")
    fields, count = _header(decode(file.data[: mark.start()]))
    readers = {"ascii": _text, "binary": _binary, "binary_compressed": _compressed}
    if (encoding := mark[1].decode().lower()) not in readers:
        raise KdcliError(f"its encoding {excerpt(encoding)} is unknown; save it as binary or ascii")
    columns = readers[encoding](file.data, mark.end(), fields, count)
    with np.errstate(invalid="ignore"):
        found = Geometry(np.column_stack([columns[axis] for axis in AXES if axis in columns]))
        for names in NORMALS:
            if columns.keys() >= {*names, "z"}:
                found.normals = np.column_stack([columns[name] for name in names])
    others = [field.name for field in fields if field.name not in USED and field.name != "_"]
    found.details, found.is_scan = left_out("point data", others), True
    return found


def _header(text: str) -> tuple[list[Field], int]:
    entries = {words[0].upper(): words[1:] for line in text.split("\n") if (words := line.split())}
    names = [name.lower() for name in entries.get("FIELDS") or entries.get("COLUMNS", [])]
    sizes, kinds, counts = (
        entries.get(key, [default] * len(names))
        for key, default in (("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1"))
    )
    if not len(names) == len(sizes) == len(kinds) == len(counts):
        raise KdcliError(f"FIELDS, SIZE, TYPE and COUNT are not of one length; {DAMAGED}")
    fields = []
    for name, size, kind, count in zip(names, sizes, kinds, counts, strict=True):
        if (code := kind.lower() + size) not in _TYPES:
            raise KdcliError(f"the field {excerpt(name)} has an unknown TYPE or SIZE; {DAMAGED}")
        fields.append(Field(name, np.dtype(f"<{code}"), declared(count, "values in a field")))
    if not {"x", "y"} <= {field.name for field in fields if field.width == 1}:
        raise KdcliError("it has no fields x and y, so it holds no positions; check the file")
    width, height, points = (
        declared("".join(entries[key]), "points") if key in entries else None
        for key in ("WIDTH", "HEIGHT", "POINTS")
    )
    grid = None if width is None else declared(width * (height or 1), "points")
    if grid and points is not None and grid != points:
        raise KdcliError(f"POINTS is {points} but WIDTH times HEIGHT is {grid}; {DAMAGED}")
    if not (total := points or grid):
        raise KdcliError(f"the header declares no points; {DAMAGED}")
    return fields, total


def _text(data: bytes, start: int, fields: list[Field], count: int) -> Columns:
    words = Words(data, start)
    if len(words) < count:
        raise cut_short(count, "points", len(words))
    if len(words) > count:
        raise KdcliError(f"the header declares {count} points but {len(words)} follow; {DAMAGED}")
    widths = words.widths
    if widths[0] != sum(field.width for field in fields):
        fields = [field for field in fields if field.name != "_"]  # Padding is rarely printed.
    starts = list(accumulate((field.width for field in fields), initial=0))
    if (uneven := widths != starts[-1]).any():
        row = int(uneven.argmax())
        raise KdcliError(f"point {row + 1} has {widths[row]} values, not {starts[-1]}; {DAMAGED}")
    return {
        field.name: words.columns(range(count), 1, "point", skip=at)[:, 0]
        for field, at in zip(fields, starts, strict=False)
        if field.width == 1 and field.name in USED
    }


def _binary(data: bytes, start: int, fields: list[Field], count: int) -> Columns:
    """Point after point. PCL pads the file to a whole page."""
    body = memoryview(data)[start:]
    starts = list(accumulate((field.size for field in fields), initial=0))
    if len(body) < count * starts[-1]:
        raise cut_short(count, "points", len(body) // starts[-1])
    if len(bytes(body[count * starts[-1] :]).strip(b"\0\r\n")) >= starts[-1]:
        raise KdcliError(f"it holds more points than the {count} declared; {DAMAGED}")
    return {
        field.name: np.ndarray(count, field.type, body, at, (starts[-1],))
        for field, at in zip(fields, starts, strict=False)
        if field.width == 1
    }


def _compressed(data: bytes, start: int, fields: list[Field], count: int) -> Columns:
    """Field after field, packed with LZF."""
    body = data[start:]
    packed_size, size = struct.unpack("<II", body[:8].ljust(8, b"\0"))
    if len(body) < 8 + packed_size:
        raise cut_short(8 + packed_size, "bytes of compressed data", len(body))
    if size != count * sum(field.size for field in fields):
        fields = [field for field in fields if field.name != "_"]  # PCL packs no padding.
    starts = list(accumulate((count * field.size for field in fields), initial=0))
    if size != starts[-1] or size > _BEST_LZF_RATIO * packed_size:
        raise KdcliError(f"the compressed data cannot hold the {count} points declared; {DAMAGED}")
    content = np.empty(size, np.uint8)
    if _unpack_lzf(np.frombuffer(body, np.uint8, packed_size, 8).copy(), content) != size:
        raise KdcliError(f"the compressed data are damaged; {DAMAGED}")
    return {
        field.name: np.frombuffer(content, field.type, count, at)
        for field, at in zip(fields, starts, strict=False)
        if field.width == 1
    }


@jit("i8(u1[::1], u1[::1])")
def _unpack_lzf(packed: NDArray[np.uint8], out: NDArray[np.uint8]) -> int:
    """The number of bytes written, or -1 if the stream is damaged or `out` is too small."""
    read = written = 0
    while read < len(packed):
        control = np.int64(packed[read])
        read += 1
        if control < 32:  # a run of literal bytes
            length = int(control) + 1
            if read + length > len(packed) or written + length > len(out):
                return -1
            for step in range(length):
                out[written + step] = packed[read + step]
            read += length
        else:  # a copy of earlier output, which it may overlap
            length = int(control >> 5) + 2
            if length == 9 and read < len(packed):
                length += int(packed[read])
                read += 1
            if read == len(packed):
                return -1
            origin = written - (int(control & 31) << 8) - int(packed[read]) - 1
            read += 1
            if origin < 0 or written + length > len(out):
                return -1
            for step in range(length):
                out[written + step] = out[origin + step]
        written += length
    return written
