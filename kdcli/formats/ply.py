"""Stanford PLY.

trimesh loads triangle meshes. It refuses mixed polygons, turns strips into a cloud and can
reverse edges, so files with those are read from their elements.
"""

import io
import re
import struct
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdcli.arrays import Ints
from kdcli.errors import KdcliError, imported
from kdcli.formats.cells import Runs, spans, strip_triangles, whole
from kdcli.formats.geometry import NORMALS, WEIGHT, Geometry
from kdcli.formats.number_types import TYPES
from kdcli.formats.opening import (
    DAMAGED,
    cut_short,
    declared,
    decoding,
    excerpt,
    frame_in,
    left_out,
)
from kdcli.formats.reading import ShapeFile
from kdcli.formats.words import Words

CORNER_LISTS = {"vertex_indices", "vertex_index"}
EDGE_ENDS = (("vertex1", "vertex2"), ("v1", "v2"), ("v0", "v1"), ("source", "target"))
BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_MAGIC = re.compile(rb"(?:\xef\xbb\xbf)?\s*ply[ \t]*(\r\n|\r|\n)", re.IGNORECASE)
_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\r|\n|\Z)")
_PLURALS = {"vertex": "vertices", "face": "faces", "edge": "edges"}

Columns = dict[str, NDArray[Any] | Runs]


class Property(NamedTuple):
    name: str
    type: str
    length_type: str | None = None  # set for a list


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def plural(self) -> str:
        return _PLURALS.get(self.name, f"{excerpt(self.name)} rows")


class Header(NamedTuple):
    encoding: str
    elements: list[Element]
    size: int  # in bytes


def read(file: ShapeFile) -> Geometry:
    header = read_header(file.data)
    body = read_body(file.data, header)
    found = _triangle_mesh(body, header) or _any_cells(body, header)
    found.frame, found.is_scan = frame_in(file.data[: header.size]), True
    used = {*"xyz", WEIGHT, *CORNER_LISTS}
    if found.faces is None and found.lines is None:
        used.update(*NORMALS)
    for element in header.elements:
        if element.name in ("vertex", "face"):
            names = [entry.name for entry in element.properties if entry.name not in used]
            found.details += left_out(f"{element.name} data", names)
    return found


def _triangle_mesh(body: memoryview, header: Header) -> Geometry | None:
    """trimesh's reading, if the file is of the kind that it reads right."""
    if [element.name for element in header.elements] != ["vertex", "face"]:
        return None
    vertex, face = header.elements
    if (
        [entry.name for entry in vertex.properties[:3]] != list("xyz")
        or any(entry.length_type or entry.name == WEIGHT for entry in vertex.properties)
        or len(face.properties) != 1
    ):
        return None
    encoding, types = header.encoding, [entry.type for entry in vertex.properties]
    _, index_type, length_type = face.properties[0]
    if length_type is None:
        return None
    if is_text := encoding == "ascii":
        # trimesh takes the numbers in binary form. They keep all their digits, whatever the type.
        encoding, types = "binary_little_endian", ["double"] * len(types)
        index_type = length_type = "double"
    start = vertex.count * sum(np.dtype(TYPES[name]).itemsize for name in types)
    length = np.dtype(BYTE_ORDERS[encoding] + TYPES[length_type])
    stride = length.itemsize + 3 * np.dtype(TYPES[index_type]).itemsize
    if len(body) != start + face.count * stride:
        return None
    lengths: NDArray[Any] = np.ndarray(face.count, length, body, start, (stride,))
    if (lengths != 3).any():
        return None
    if is_text:
        length_type, lengths.view(np.int64)[:] = "int64", 3
    # With no comments, and no names that would make trimesh build colours or split texture seams.
    names = [*"xyz", *(f"other{column}" for column in range(3, len(types)))]
    lines = [
        f"ply\nformat {encoding} 1.0\nelement vertex {vertex.count}",
        *(f"property {item} {name}" for item, name in zip(types, names, strict=True)),
        f"element face {face.count}\nproperty list {length_type} {index_type} vertex_indices",
        "end_header\n",
    ]
    load_ply = imported("trimesh.exchange.ply").load_ply
    stream = io.BytesIO("\n".join(lines).encode() + body)
    with decoding("PLY"), np.errstate(invalid="ignore"), stream:
        mesh = load_ply(stream, fix_texture=False, skip_materials=True)
    return Geometry(mesh["vertices"], Runs.of_rows(mesh["faces"]))


def _any_cells(body: memoryview, header: Header) -> Geometry:
    lists = set(CORNER_LISTS)
    for element in header.elements:
        names = [name for name, _, length in element.properties if length]
        if element.name == "face" and len(names) == 1 and names != ["texcoord"]:
            lists.update(names)  # A face's only list is its corners, by whatever name.
    elements = read_elements(body, header, lists)
    vertex = elements.pop("vertex", None)
    if vertex is None:
        raise KdcliError(f"it holds no vertices; {DAMAGED}")
    vertices = _stack(vertex, "xyz" if "z" in vertex else "xy")
    if vertices is None:
        raise KdcliError("its vertices have no x and y properties; name the coordinates x y z")
    found = Geometry(vertices, weights=_weights(vertex))
    found.cell_weights = _weights(elements.get("face") or elements.get("edge") or {})
    normals = (_stack(vertex, axes[: vertices.shape[1]]) for axes in NORMALS)
    found.normals = next((each for each in normals if each is not None), None)
    if "face" in elements:
        found.faces = _corners(elements.pop("face"), "faces")
    if "tristrips" in elements:
        strips = _restarted(_corners(elements.pop("tristrips"), "strips"))
        found.faces = Runs.joined([found.faces, strip_triangles(strips)])
        if found.faces is None:
            raise KdcliError(f"all of its triangle strips are empty; {DAMAGED}")
    if "edge" in elements:
        found.lines = _edges(elements.pop("edge"))
    for name, columns in elements.items():
        has_cells = found.faces is not None or found.lines is not None
        if not has_cells and name != "range_grid" and CORNER_LISTS & columns.keys():
            raise KdcliError(f"its cells are in an element {excerpt(name)}; name it face or edge")
        found.notes.append(f"ignored the element {excerpt(name)}")
    return found


def _weights(columns: Columns) -> NDArray[Any] | None:
    weights = _stack(columns, (WEIGHT,))
    return None if weights is None else weights[:, 0]


def _stack(columns: Columns, names: str | tuple[str, ...]) -> NDArray[Any] | None:
    chosen = [column for name in names if isinstance(column := columns.get(name), np.ndarray)]
    with np.errstate(invalid="ignore"):
        return np.column_stack(chosen) if len(chosen) == len(names) else None


def _corners(columns: Columns, noun: str) -> Runs:
    for column in columns.values():
        if isinstance(column, Runs):
            return column
    raise KdcliError(f"its {noun} have no list of vertex_indices; {DAMAGED}")


def _edges(columns: Columns) -> Runs:
    for names in EDGE_ENDS:
        if (ends := _stack(columns, names)) is not None:
            return Runs.of_rows(ends)
    return _corners(columns, "edges")


def _restarted(strips: Runs) -> Runs:
    """The index -1 ends one strip and starts another."""
    kept = strips.indices != -1
    cuts = np.union1d(np.flatnonzero(~kept), np.cumsum(strips.sizes))
    kept_before = np.concatenate([[0], np.cumsum(kept)])
    return Runs(strips.indices[kept], np.diff(kept_before[cuts], prepend=0))


def read_header(data: bytes) -> Header:
    magic, end = _MAGIC.match(data), _END.search(data)
    if not magic:
        raise KdcliError("it does not start with `ply`; check the extension, and that it is UTF-8")
    if not end:
        raise KdcliError(f"the file ends before `end_header`; {DAMAGED}")
    encoding = ""
    elements: list[Element] = []
    for line in data[: end.start()].splitlines():
        text = line.decode(errors="replace")
        match text.lower().split():
            case ["format", name, *_] if name in BYTE_ORDERS:
                encoding = name
            case ["element", name, count]:
                elements.append(Element(name, 0))
                elements[-1].count = declared(count, elements[-1].plural)
            case ["property", "list", length, item, name] if (
                elements and length in TYPES and item in TYPES
            ):
                elements[-1].properties.append(Property(name, item, length))
            case ["property", item, *names] if elements and item in TYPES and names:
                elements[-1].properties.append(Property(" ".join(names), item))
            case ["format" | "element" | "property", *_]:
                raise KdcliError(f"the header line {excerpt(text)} is not valid PLY; {DAMAGED}")
    if not encoding:
        raise KdcliError(f"the header has no `format` line; {DAMAGED}")
    # Where lines end in CR alone, an LF after the last one is the first byte of the data.
    size = end.end() - (magic[1] == b"\r" and end[1] == b"\r\n")
    return Header(encoding, [element for element in elements if element.count], size)


def read_body(data: bytes, header: Header) -> memoryview:
    """Rows of text may be broken across lines, so text is taken as a binary file of doubles."""
    if header.encoding != "ascii":
        return memoryview(data)[header.size :]
    words = Words(data, header.size)
    if len(header.elements) == 1:
        # Blender, with no faces to write, has put their list among the vertices' properties.
        vertex = header.elements[0]
        scalars = [entry for entry in vertex.properties if entry.length_type is None]
        if len(words) == vertex.count and (words.widths == len(scalars)).all():
            vertex.properties = scalars
    return words.numbers().view(np.uint8).data


def read_elements(body: memoryview, header: Header, lists: set[str]) -> dict[str, Columns]:
    """The numbers of every element, and those of its lists that are named in `lists`."""
    is_text = header.encoding == "ascii"
    found: dict[str, Columns] = {}
    position = 0
    for element in header.elements:
        rows = _Rows(body, position, element, BYTE_ORDERS[header.encoding], is_text)
        columns, position = rows.alike(lists) or rows.one_by_one(lists)
        if found.setdefault(element.name, columns) is not columns:
            raise KdcliError(f"the header declares {element.plural} twice; {DAMAGED}")
    surplus = bytes(body[position:])
    if surplus if is_text else surplus.strip(b"\0\x1a \t\r\n"):
        raise KdcliError(f"it holds more data than the header declares; {DAMAGED}")
    return found


class _Rows:
    """The rows of one element, which start at `start` in the body."""

    def __init__(
        self, body: memoryview, start: int, element: Element, order: str, text: bool
    ) -> None:
        def code(name: str) -> struct.Struct:
            return struct.Struct(order + ("d" if text else TYPES[name]))

        self.body, self.start, self.element = body, start, element
        self.layout = [
            (name, code(item), code(length) if length else None)
            for name, item, length in element.properties
        ]

    def alike(self, lists: set[str]) -> tuple[Columns, int] | None:
        """All rows at once, if each list is as long in every row as in the first."""
        count = self.element.count
        offsets, lengths, end = self._walk(1)
        stride = end - self.start
        present = (len(self.body) - self.start) // stride if stride else count
        if present < count:
            if any(length for _, _, length in self.layout):
                return None
            raise cut_short(count, self.element.plural, present)

        def strided(code: struct.Struct, offset: int, width: int) -> NDArray[Any]:
            return np.ndarray((count, width), code.format, self.body, offset, (stride, code.size))

        places = list(zip(self.layout, offsets[0].tolist(), lengths[0].tolist(), strict=True))
        for (_, _, length), offset, width in places:
            if length and (strided(length, offset - length.size, 1) != width).any():
                return None
        columns: Columns = {}
        for (name, item, length), offset, width in places:
            if not length:
                columns[name] = strided(item, offset, 1)[:, 0]
            elif name in lists:
                empty = np.empty((count, 0))
                columns[name] = Runs.of_rows(strided(item, offset, width) if width else empty)
        return columns, self.start + count * stride

    def one_by_one(self, lists: set[str]) -> tuple[Columns, int]:
        offsets, lengths, end = self._walk(self.element.count)
        columns: Columns = {}
        for (name, item, length), at, sizes in zip(self.layout, offsets.T, lengths.T, strict=True):
            # An item at every byte, since the rows are not aligned.
            places = max(len(self.body) - item.size + 1, 0)
            items: NDArray[Any] = np.ndarray(places, item.format, self.body, 0, (1,))
            if not length:
                columns[name] = items[at]
            elif name in lists:
                steps = spans(np.zeros_like(sizes), sizes)
                columns[name] = Runs(whole(items[np.repeat(at, sizes) + steps * item.size]), sizes)
        return columns, end

    def _walk(self, count: int) -> tuple[Ints, Ints, int]:
        """Where each value or list starts, and its length, as (row, property); and the end."""
        body, position = self.body, self.start
        offsets, lengths = [], []
        for row in range(count):
            for _, item, length in self.layout:
                size = 1
                if length:
                    position += length.size
                    if position > len(body):
                        break
                    (stored,) = length.unpack_from(body, position - length.size)
                    if not (stored >= 0 and stored % 1 == 0):
                        raise KdcliError(
                            f"row {row + 1} of the {self.element.plural} has a list of "
                            f"length {stored:g}; {DAMAGED}"
                        )
                    size = int(stored)
                offsets.append(position)
                lengths.append(size)
                position += size * item.size
            if position > len(body):
                raise cut_short(self.element.count, self.element.plural, row)
        shape = (count, len(self.layout))
        return np.reshape(offsets, shape), np.reshape(lengths, shape), position
