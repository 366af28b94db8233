"""Legacy VTK: polygonal data, and unstructured grids of the same flat cells."""

import re
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from kdcli.errors import KdcliError
from kdcli.formats import number_types
from kdcli.formats.cells import Runs
from kdcli.formats.geometry import WEIGHT, Geometry
from kdcli.formats.opening import DAMAGED, cut_short, declared, excerpt
from kdcli.formats.reading import ShapeFile
from kdcli.formats.text import check_text
from kdcli.formats.vtk.cells import NORMALS, Attributes, by_type, from_offsets, polydata
from kdcli.formats.words import Words

# Binary data are big-endian, and a long has eight bytes.
_CODES = number_types.TYPES | {"long": "q", "unsigned_long": "Q"}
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
        block = self.block(count, width, type_name, noun)
        self.skip_metadata(width)
        if self.words is None:
            return np.frombuffer(memoryview(self.data)[block], TYPES[type_name])
        try:
            return self.words.numbers(block)
        except KdcliError as error:
            raise KdcliError(
                f"among the {count} {noun} that it declares, {error.marked}"
            ) from error

    def block(self, count: int, width: int, type_name: str, noun: str) -> slice:
        """Step past an array, and say which words of a text, or which bytes, it takes up."""
        if type_name not in TYPES and type_name != "bit":
            raise KdcliError(f"its {noun} have the unknown type {excerpt(type_name)}; {DAMAGED}")
        size = count * width
        if self.words is not None:
            first = self.words.index_at(self.position)
            if (present := len(self.words.values) - first) < size:
                raise cut_short(count, noun, present // width)
            if size:
                self.position = max(self.position, self.words.end_of(first + size - 1))
            return slice(first, first + size)
        self.take(_LINE)
        bits = 1 if type_name == "bit" else 8 * TYPES[type_name].itemsize
        start, self.position = self.position, self.position + (size * bits + 7) // 8
        if self.position > len(self.data):
            raise cut_short(count, noun, (len(self.data) - start) * 8 // bits // width)
        return slice(start, self.position)

    def number_type(self) -> str:
        if (name := self.word()) not in TYPES:
            raise KdcliError(f"{excerpt(name)} stands where a type of number should be; {DAMAGED}")
        return name

    def skip(self, count: int, width: int, type_name: str, noun: str) -> None:
        if type_name in ("string", "utf8_string"):
            self._skip_strings(count * width, as_lines=self.is_text)
        elif type_name == "variant":
            self._skip_strings(count * width, as_lines=True)
        else:
            self.block(count, width, type_name, noun)
        self.skip_metadata(width)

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
    header = _HEADER.match(file.data)
    if not header:
        if b"<VTKFile" in file.data[:200]:
            raise KdcliError("this is VTK's XML format; rename it to .vtp")
        check_text(file.data[:200])  # Names UTF-16 as the cause, if it is.
        raise KdcliError(f"it does not start as a legacy VTK data set does; {DAMAGED}")
    is_text = header[1].lower() == b"ascii"
    data = file.data
    if is_text and b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    cursor = _Cursor(data, header.end(), is_text)
    if (dataset := cursor.word()) not in ("polydata", "unstructured_grid"):
        raise KdcliError(
            f"its data set is {excerpt(dataset.upper())}; extract a surface and save it as POLYDATA"
        )
    points, types = np.empty((0, 3)), np.empty(0)
    cells: dict[str, Runs] = {}
    attributes = Attributes()
    while (keyword := cursor.word()) not in ("", "point_data", "cell_data"):
        if keyword == "points" and not len(points):
            count = cursor.count("points")
            points = cursor.array(count, 3, cursor.number_type(), "points").reshape(-1, 3)
        elif keyword in SECTIONS and SECTIONS[keyword] not in cells:
            cells[SECTIONS[keyword]] = _cells(cursor, keyword.replace("_", " "))
        elif keyword == "cell_types":
            types = cursor.array(cursor.count("cell types"), 1, "int", "cell types")
        elif keyword == "field":
            _field(cursor, "field", attributes)
        else:
            raise KdcliError(
                f"{excerpt(keyword)} stands where a new section should start, "
                f"so a count above it may be wrong; {DAMAGED}"
            )
    if "cells" in cells:
        cells = by_type(cells["cells"], types)
    _attributes(cursor, keyword, attributes)
    for key, array in list(attributes.arrays.items()):
        if key[0] == "point" and len(array) != len(points):
            del attributes.arrays[key]
    return polydata(points, cells, attributes)


def _cells(cursor: _Cursor, noun: str) -> Runs:
    count, size = cursor.count(noun), cursor.count(f"indices of {noun}")
    if not cursor.accept("offsets"):
        return Runs.counted(cursor.array(size, 1, "int", f"numbers for {noun}"), count)
    offsets = cursor.array(count, 1, cursor.number_type(), f"offsets of {noun}")
    if not cursor.accept("connectivity") or offsets[:1].any():
        raise KdcliError(f"the offsets of the {noun} are not as declared; {DAMAGED}")
    indices = cursor.array(size, 1, cursor.number_type(), f"indices of {noun}")
    return from_offsets(offsets[1:], indices)


def _field(cursor: _Cursor, owner: str, found: Attributes) -> None:
    cursor.name()
    for _ in range(cursor.count("arrays")):
        if (name := cursor.name()).lower() != "null_array":
            width, count = cursor.count("components"), cursor.count("tuples")
            role = NORMALS if name.lower() == NORMALS else name
            _array(cursor, (owner, role), name, (count, width, cursor.word()), found)


def _attributes(cursor: _Cursor, keyword: str, found: Attributes) -> None:
    """Go through all the attributes, since that shows a file that was cut short."""
    owner, count = "", 0
    while keyword:
        if keyword in ("point_data", "cell_data"):
            owner, count = keyword.removesuffix("_data"), cursor.count("values")
        elif keyword == "field":
            _field(cursor, owner, found)
        elif keyword in WIDTHS or keyword in _SIZED:
            name = cursor.name()
            key = (owner, name if name == WEIGHT else keyword.replace("_", " "))
            _array(cursor, key, name, _attribute_size(cursor, keyword, count), found)
        elif cursor.word():
            break  # What VTK cannot read either, and no part of the geometry.
        else:
            raise KdcliError(f"the file ends with {excerpt(keyword)}; {DAMAGED}")
        keyword = cursor.word()


def _array(
    cursor: _Cursor, key: tuple[str, str], name: str, size: tuple[int, int, str], found: Attributes
) -> None:
    """Keep the normals, the weights and the frame, and step over any other array."""
    (owner, role), (count, width, type_name), start = key, size, cursor.position
    found.names.append((owner, name))
    if (role, width) in ((NORMALS, 3), (WEIGHT, 1)) and type_name in TYPES:
        values = cursor.array(count, width, type_name, role)
        if key not in found.arrays:
            found.arrays[key] = values.reshape(-1, 3) if width == 3 else values
            found.normals_name = name if key == ("point", NORMALS) else found.normals_name
        return
    cursor.skip(count, width, type_name, f"values of {excerpt(name)}")
    if name == "SPACE" and (frame := _FRAME.search(cursor.data, start, cursor.position)):
        found.frame = frame[0].decode()


def _attribute_size(cursor: _Cursor, keyword: str, count: int) -> tuple[int, int, str]:
    """Rows, values in a row and their type, from the rest of an attribute's heading."""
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
