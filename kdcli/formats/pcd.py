"""The Point Cloud Library's PCD: text, binary and compressed."""

import re
import struct
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdcli.errors import KdcliError
from kdcli.formats.geometry import NORMALS, Geometry
from kdcli.formats.opening import ShapeFile, cut_short, damaged, declared, decode, excerpt, left_out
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


def read(file: ShapeFile) -> Geometry:
    mark = _DATA.search(file.data)
    if not mark:
        raise damaged("it has no DATA line, so it is not a whole PCD file")
    fields, count = _header(decode(file.data[: mark.start()]))
    readers = {"ascii": _text, "binary": _binary, "binary_compressed": _compressed}
    if (encoding := mark[1].decode().lower()) not in readers:
        raise KdcliError(f"its encoding {excerpt(encoding)} is unknown; save it as binary or ascii")
    columns = readers[encoding](file.data, mark.end(), fields, count)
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
        raise damaged("FIELDS, SIZE, TYPE and COUNT are not of one length")
    fields = []
    for name, size, kind, count in zip(names, sizes, kinds, counts, strict=True):
        if (code := kind.lower() + size) not in _TYPES:
            raise damaged(f"the field {excerpt(name)} has an unknown TYPE or SIZE")
        fields.append(Field(name, np.dtype(f"<{code}"), declared(count, "values in a field")))
    if not {"x", "y"} <= {field.name for field in fields if field.width == 1}:
        raise KdcliError("it has no fields x and y, so it holds no positions; check the file")
    width, height, points = (
        declared("".join(entries[key]), "points") if key in entries else None
        for key in ("WIDTH", "HEIGHT", "POINTS")
    )
    grid = None if width is None else declared(width * (height or 1), "points")
    if grid and points is not None and grid != points:
        raise damaged(f"POINTS is {points} but WIDTH times HEIGHT is {grid}")
    if not (total := points or grid):
        raise damaged("the header declares no points")
    return fields, total


def _places(fields: list[Field], in_bytes: bool, size: int = 0) -> tuple[dict[Field, int], int]:
    """Where each field that is used starts in a point, and the point's size: in bytes, or values.

    Padding is rarely printed and never packed, so it counts only if it makes up any given `size`.
    """
    sizes = [field.width * (field.type.itemsize if in_bytes else 1) for field in fields]
    if size not in (0, sum(sizes)):
        return _places([field for field in fields if field.name != "_"], in_bytes)
    starts = zip(fields, accumulate(sizes, initial=0), strict=False)
    return {f: at for f, at in starts if f.width == 1 and f.name in USED}, sum(sizes)


def _text(data: bytes, start: int, fields: list[Field], count: int) -> Columns:
    words = Words(data, start)
    if len(words) < count:
        raise cut_short(count, "points", len(words))
    if len(words) > count:
        raise damaged(f"the header declares {count} points but {len(words)} follow")
    places, width = _places(fields, False, words.widths[0])
    if (uneven := words.widths != width).any():
        row = int(uneven.argmax())
        raise damaged(f"point {row + 1} has {words.widths[row]} values, not {width}")
    return {field.name: words.numbers(words.firsts[:-1] + at) for field, at in places.items()}


def _binary(data: bytes, start: int, fields: list[Field], count: int) -> Columns:
    """Point after point. PCL pads the file to a whole page."""
    places, size = _places(fields, True)
    if (present := (len(data) - start) // size) < count:
        raise cut_short(count, "points", present)
    if len(data[start + count * size :].strip(b"\0\r\n")) >= size:
        raise damaged(f"it holds more points than the {count} declared")
    return {
        f.name: np.ndarray(count, f.type, data, start + at, (size,)) for f, at in places.items()
    }


def _compressed(data: bytes, start: int, fields: list[Field], count: int) -> Columns:
    """Field after field, packed with LZF."""
    packed_size, total = struct.unpack("<II", data[start : start + 8].ljust(8, b"\0"))
    if len(data) - start < 8 + packed_size:
        raise cut_short(8 + packed_size, "bytes of compressed data", len(data) - start)
    places, size = _places(fields, True, total // count)
    if total != count * size or total > _BEST_LZF_RATIO * packed_size:
        raise damaged(f"the compressed data cannot hold the {count} points declared")
    content = np.empty(total, np.uint8)
    if _unpack_lzf(np.frombuffer(data, np.uint8, packed_size, start + 8).copy(), content) != total:
        raise damaged("the compressed data are damaged")
    return {f.name: np.frombuffer(content, f.type, count, count * at) for f, at in places.items()}


@jit("i8(u1[::1], u1[::1])")
def _unpack_lzf(packed: NDArray[np.uint8], out: NDArray[np.uint8]) -> int:
    """The number of bytes written, or -1 if the stream is damaged or `out` is too small."""
    read = written = 0
    while read < len(packed):
        control = np.int64(packed[read])
        read += 1
        if control < 32:  # a run of literal bytes
            source, origin, length = packed, read, int(control) + 1
            read += length
        else:  # a copy of earlier output, which it may overlap
            length = int(control >> 5) + 2
            if length == 9 and read < len(packed):
                length += int(packed[read])
                read += 1
            back = (int(control & 31) << 8) + int(packed[min(read, len(packed) - 1)]) + 1
            source, origin, read = out, written - back, read + 1
        if read > len(packed) or origin < 0 or written + length > len(out):
            return -1
        for step in range(length):
            out[written + step] = source[origin + step]
        written += length
    return written
