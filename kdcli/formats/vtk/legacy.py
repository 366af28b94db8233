"""Legacy VTK: polygonal data, and unstructured grids of the same flat cells."""

import math
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from kdcli.errors import KdcliError, prefixed
from kdcli.formats import binary
from kdcli.formats.cells import Runs
from kdcli.formats.geometry import WEIGHT, Geometry
from kdcli.formats.opening import ShapeFile, check_text, cut_short, damaged, declared, excerpt
from kdcli.formats.vtk.cells import Arrays, by_type, from_offsets, polydata
from kdcli.formats.words import Words

# Binary data are big-endian, and a long has eight bytes.
_CODES = binary.TYPES | {"long": "q", "unsigned_long": "Q"}
TYPES = {name: np.dtype(f">{code}") for name, code in _CODES.items()}
SECTIONS = {
    "vertices": "verts",
    "lines": "lines",
    "polygons": "polys",
    "triangle_strips": "strips",
    "cells": "cells",
}
# Attributes written as KEYWORD name type -> values for each point or cell.
WIDTHS = {"vectors": 3, "normals": 3, "tensors": 9, "tensors6": 6}
WIDTHS |= dict.fromkeys(["global_ids", "pedigree_ids", "edge_flags"], 1)
_SIZED = {"scalars", "color_scalars", "lookup_table", "texture_coordinates"}

Size = tuple[int, int, str]  # rows, values in a row, and their type
_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*# *vtk[^\r\n]*[\r\n]"
    rb"(?:\r?\n?[^\r\n]*[\r\n])??"  # the title
    rb"\s*(ascii|binary)\s+dataset\s",
    re.IGNORECASE,
)
_FRAME = re.compile(rb"LPS|RAS")
_WORD = re.compile(rb"\s*(\S{0,1024})")
_WIDTH = re.compile(rb"(?:[ \t]+(?=\d))?(\d*)")
_LINE = re.compile(rb"([^\n]*)\n?")


class _Cursor:
    """A place in the file, from which words and arrays are taken in turn."""

    def __init__(self, data: bytes, position: int, is_text: bool) -> None:
        self.data, self.position, self.is_text = data, position, is_text
        self.words = Words(data, position) if is_text else None
        self.frame: str | None = None  # once an array has named it

    def take(self, pattern: re.Pattern[bytes]) -> str:
        found = pattern.match(self.data, self.position)
        assert found, "each pattern matches the empty string"
        self.position = found.end()
        return found[1].decode(errors="replace").lower()

    def name(self) -> str:
        """An array's name, which keeps its case and may start with #."""
        start = self.position
        self.take(_WORD)
        return unquote(self.data[start : self.position].strip().decode(errors="replace"))

    def word(self) -> str:
        while (word := self.take(_WORD)).startswith("#"):
            self.take(_LINE)
        return word

    def accept(self, keyword: str) -> bool:
        before = self.position
        if self.word() != keyword:
            self.position = before
        return self.position != before

    def count(self, noun: str) -> int:
        return declared(self.word(), noun)

    def skip_metadata(self, width: int) -> None:
        """It ends at a blank line, but a component with no name has a blank line too."""
        if not self.accept("metadata"):
            return
        self.take(_LINE)
        while line := self.take(_LINE).strip():
            if line == "component_names":
                for _ in range(min(width, len(self.data) - self.position)):
                    self.take(_LINE)

    def array(self, count: int, width: int, type_name: str, noun: str) -> NDArray[Any]:
        """`count` rows of `width` values, as a flat array."""
        block = self._block(count, width, type_name, noun)
        self.skip_metadata(width)
        if self.words is None:
            return np.frombuffer(memoryview(self.data)[block], TYPES[type_name])
        with prefixed(f"among the {count} {noun} that it declares"):
            return self.words.numbers(block)

    def skip(self, count: int, width: int, type_name: str, noun: str) -> None:
        if type_name in ("string", "utf8_string", "variant"):
            self._skip_strings(count * width, as_lines=self.is_text or type_name == "variant")
        elif type_name == "bit":  # A binary file packs eight in a byte.
            self._block(math.ceil(count * width / (1 if self.is_text else 8)), 1, "char", noun)
        else:
            self._block(count, width, type_name, noun)
        self.skip_metadata(width)

    def _block(self, count: int, width: int, type_name: str, noun: str) -> slice:
        """Step past an array, and say which words of a text, or which bytes, it takes up."""
        if type_name not in TYPES:
            raise damaged(f"its {noun} have the unknown type {excerpt(type_name)}")
        if self.words is None:
            self.take(_LINE)
            start, end, width = self.position, len(self.data), width * TYPES[type_name].itemsize
        else:
            start, end = self.words.index_at(self.position), len(self.words.values)
        if (stop := start + count * width) > end:
            raise cut_short(count, noun, (end - start) // width)
        if stop > start:
            self.position = max(self.position, self.words.end_of(stop - 1) if self.words else stop)
        return slice(start, stop)

    def _skip_strings(self, count: int, as_lines: bool) -> None:
        self.take(_LINE)
        for found in range(count):
            if self.position >= len(self.data):
                raise cut_short(count, "strings", found)
            if as_lines:
                self.take(_LINE)
                continue
            # The top two bits say how many bytes hold the length.
            size = 8 >> (self.data[self.position] >> 6)
            length = int.from_bytes(self.data[self.position : self.position + size], "big")
            self.position = min(self.position + size + length % 2 ** (8 * size - 2), len(self.data))


def read(file: ShapeFile) -> Geometry:
    cursor = _after_header(file.data)
    points, types = np.empty((0, 3)), np.empty(0)
    cells: dict[str, Runs] = {}
    arrays: Arrays = {}
    owner, count = "", 0  # of the attributes, which follow the geometry
    # All the attributes are gone through, since that shows a file that was cut short.
    while keyword := cursor.word():
        if keyword in ("point_data", "cell_data"):
            owner, count = keyword.removesuffix("_data"), cursor.count("values")
        elif keyword == "field" or (owner and keyword in {*WIDTHS, *_SIZED}):
            for name, role, size in _headings(cursor, keyword, count):
                fits = owner != "point" or size[0] == len(points)
                values = _attribute(cursor, name, role, size)
                arrays.setdefault((owner, name), values if fits else None)
        elif owner and cursor.word():
            break  # What VTK cannot read either, and no part of the geometry.
        elif owner:
            raise damaged(f"the file ends with {excerpt(keyword)}")
        elif keyword == "points" and not len(points):
            points = cursor.array(cursor.count("points"), 3, cursor.word(), "points").reshape(-1, 3)
        elif keyword in SECTIONS and SECTIONS[keyword] not in cells:
            cells[SECTIONS[keyword]] = _cells(cursor, keyword.replace("_", " "))
        elif keyword == "cell_types":
            types = cursor.array(cursor.count("cell types"), 1, "int", "cell types")
        else:
            raise damaged(
                f"{excerpt(keyword)} stands where a new section should start, "
                "so a count above it may be wrong"
            )
    sections = by_type(cells["cells"], types) if "cells" in cells else cells
    return polydata(points, sections, arrays, cursor.frame)


def _after_header(data: bytes) -> _Cursor:
    if b"<VTKFile" in data[:200] and not _HEADER.match(data):
        raise KdcliError("this is VTK's XML format; rename it to .vtp")
    if not (header := _HEADER.match(data)):
        check_text(data[:200])  # Names UTF-16 as the cause, if it is.
        raise damaged("it does not start as a legacy VTK data set does")
    is_text = header[1].lower() == b"ascii"
    if is_text and b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    cursor = _Cursor(data, header.end(), is_text)
    if (dataset := cursor.word().upper()) not in ("POLYDATA", "UNSTRUCTURED_GRID"):
        raise KdcliError(f"its data set is {excerpt(dataset)}; extract a surface, as POLYDATA")
    return cursor


def _cells(cursor: _Cursor, noun: str) -> Runs:
    count, size = cursor.count(noun), cursor.count(f"indices of {noun}")
    if not cursor.accept("offsets"):
        return Runs.counted(cursor.array(size, 1, "int", f"numbers for {noun}"), count)
    offsets = cursor.array(count, 1, cursor.word(), f"offsets of {noun}")
    if not cursor.accept("connectivity") or offsets[:1].any():
        raise damaged(f"the offsets of the {noun} are not as declared")
    indices = cursor.array(size, 1, cursor.word(), f"indices of {noun}")
    return from_offsets(offsets[1:], indices)


def _headings(cursor: _Cursor, keyword: str, count: int) -> Iterator[tuple[str, str, Size]]:
    """The name, role and size of an attribute, or of each array of a field."""
    name = cursor.name()
    if keyword != "field":
        yield name, keyword, _attribute_size(cursor, keyword, count)
        return
    for _ in range(cursor.count("arrays")):
        if (name := cursor.name()).lower() != "null_array":
            width, count = cursor.count("components"), cursor.count("tuples")
            yield name, name.lower(), (count, width, cursor.word())


def _attribute(cursor: _Cursor, name: str, role: str, size: Size) -> NDArray[Any] | None:
    """Read normals, weights and the frame, and step over any other array."""
    (_, width, type_name), start = size, cursor.position
    if type_name in TYPES and (role, width) == ("normals", 3):
        return cursor.array(*size, role).reshape(-1, 3)
    if type_name in TYPES and (name, width) == (WEIGHT, 1):
        return cursor.array(*size, name)
    cursor.skip(*size, f"values of {excerpt(name)}")
    if name == "SPACE" and (frame := _FRAME.search(cursor.data, start, cursor.position)):
        cursor.frame = frame[0].decode()
    return None


def _attribute_size(cursor: _Cursor, keyword: str, count: int) -> Size:
    """From the rest of an attribute's heading."""
    colour = "float" if cursor.is_text else "unsigned_char"
    if keyword in WIDTHS:
        return count, WIDTHS[keyword], cursor.word()
    if keyword == "texture_coordinates":
        return count, cursor.count("components"), cursor.word()
    if keyword == "color_scalars":
        return count, cursor.count("components"), colour
    if keyword == "lookup_table":
        return cursor.count("colours"), 4, colour
    type_name, given = cursor.word(), cursor.take(_WIDTH)
    if cursor.accept("lookup_table"):
        cursor.name()
    return count, declared(given or 1, "components"), type_name
