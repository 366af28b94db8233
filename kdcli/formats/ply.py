"""Stanford PLY.

trimesh loads triangle meshes. It refuses mixed polygons, turns strips into a cloud and can
reverse edges, so files with those are read from their elements.
"""

import io
import re
from struct import Struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdcli.errors import KdcliError, imported
from kdcli.formats.binary import TYPES, records
from kdcli.formats.cells import Runs, strip_triangles, whole
from kdcli.formats.geometry import NORMALS, WEIGHT, Geometry
from kdcli.formats.opening import (
    ShapeFile,
    cut_short,
    damaged,
    declared,
    decoding,
    excerpt,
    frame_in,
    left_out,
)
from kdcli.formats.words import Words

CORNER_LISTS = {"vertex_indices", "vertex_index"}
EDGE_ENDS = (("vertex1", "vertex2"), ("v1", "v2"), ("v0", "v1"), ("source", "target"))
_MAGIC = re.compile(rb"(?:\xef\xbb\xbf)?\s*ply[ \t]*(\r\n|\r|\n)", re.IGNORECASE)
_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\r|\n|\Z)")
_FORMAT = re.compile(rb"(?i)[\r\n][ \t]*format[ \t]+(?:ascii|binary_(little|big)_endian)(?!\S)")
_PLURALS = {"vertex": "vertices", "face": "faces", "edge": "edges"}

Column = NDArray[Any] | Runs
Columns = dict[str, Column]


class Property(NamedTuple):
    name: str
    type: str  # with its byte order, as NumPy and struct take it
    length_type: str | None = None  # set for a list


class Element(NamedTuple):
    name: str
    rows: int
    properties: list[Property]


def read(file: ShapeFile) -> Geometry:
    elements, is_text, start = _header(file.data)
    body = memoryview(file.data)[start:]
    if is_text:
        body = _text_as_doubles(file.data, start, elements)
    found = _triangle_mesh(body, elements, is_text) or _any_cells(
        _elements(body, elements, is_text)
    )
    found.frame, found.is_scan = frame_in(file.data[:start]), True
    used = {*"xyz", WEIGHT, *CORNER_LISTS}
    if found.faces is None and found.lines is None:
        used.update(*NORMALS)
    for element in elements:
        if element.name in ("vertex", "face"):
            names = [entry.name for entry in element.properties if entry.name not in used]
            found.details += left_out(f"{element.name} data", names)
    return found


def _triangle_mesh(body: memoryview, elements: list[Element], is_text: bool) -> Geometry | None:
    """trimesh's reading, if the file is of the kind that it reads right."""
    match elements:
        case [("vertex", vertices, properties), ("face", faces, [(_, index, str(length))])]:
            names, types = [p.name for p in properties], [np.dtype(p.type) for p in properties]
        case _:
            return None
    if names[:3] != list("xyz") or WEIGHT in names or any(p.length_type for p in properties):
        return None
    start, face = vertices * sum(t.itemsize for t in types), _row_type(index, length, 3)
    if len(body) != start + faces * face.itemsize:
        return None
    lengths = np.frombuffer(body, face, faces, start)["length"]
    if (lengths != 3).any():
        return None
    if is_text:  # The lengths are doubles too, and trimesh needs whole numbers there.
        length, lengths.view(np.int64)[:] = "q", 3
    # With no comments, and no names that would make trimesh build colours or split texture seams.
    names[3:] = (f"other{column}" for column in range(3, len(names)))
    lines = [
        f"ply\nformat binary_{'big' if index[0] == '>' else 'little'}_endian 1.0",
        f"element vertex {vertices}",
        *(f"property {item.name} {name}" for item, name in zip(types, names, strict=True)),
        f"element face {faces}",
        f"property list {np.dtype(length).name} {np.dtype(index).name} vertex_indices",
    ]
    load_ply = imported("trimesh.exchange.ply").load_ply
    with decoding("PLY"), io.BytesIO("\n".join([*lines, "end_header\n"]).encode() + body) as stream:
        mesh = load_ply(stream, fix_texture=False, skip_materials=True)
    return Geometry(mesh["vertices"], Runs.of_rows(mesh["faces"]))


def _any_cells(elements: dict[str, Columns]) -> Geometry:
    vertex = elements.pop("vertex", None)
    if vertex is None:
        raise damaged("it holds no vertices")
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
            raise damaged("all of its triangle strips are empty")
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
    return np.column_stack(chosen) if len(chosen) == len(names) else None


def _corners(columns: Columns, noun: str) -> Runs:
    lists = {name: column for name, column in columns.items() if isinstance(column, Runs)}
    for name, (indices, sizes) in lists.items():
        # A face's only list is its corners, by whatever name.
        if name in CORNER_LISTS or (noun == "faces" and len(lists) == 1 and name != "texcoord"):
            return Runs(whole(indices), sizes)
    raise damaged(f"its {noun} have no list of vertex_indices")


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


def _header(data: bytes) -> tuple[list[Element], bool, int]:
    """The elements that have rows, whether they are text, and where they start."""
    magic, end = _MAGIC.match(data), _END.search(data)
    if not magic:
        raise KdcliError("it does not start with `ply`; check the extension, and that it is UTF-8")
    if not end:
        raise damaged("the file ends before `end_header`")
    if not (encoding := _FORMAT.search(data, 0, end.start())):
        raise damaged("the header has no valid `format` line")
    is_text, order = not encoding[1], ">" if b"big" in encoding[0].lower() else "<"
    # Rows of text may be broken across lines, so text is taken as a binary file of doubles.
    types = {name: order + ("d" if is_text else code) for name, code in TYPES.items()}
    elements: list[Element] = []
    for line in data[: end.start()].splitlines():
        text = line.decode(errors="replace")
        match text.lower().split():
            case ["element", name, count]:
                elements.append(Element(name, declared(count, _plural(name)), []))
            case ["property", "list", size, item, name] if elements and {size, item} <= {*types}:
                elements[-1].properties.append(Property(name, types[item], types[size]))
            case ["property", item, *names] if elements and item in types and names:
                elements[-1].properties.append(Property(" ".join(names), types[item]))
            case ["element" | "property", *_]:
                raise damaged(f"the header line {excerpt(text)} is not valid PLY")
    # Where lines end in CR alone, an LF after the last one is the first byte of the data.
    start = end.end() - (magic[1] == b"\r" and end[1] == b"\r\n")
    return [element for element in elements if element.rows], is_text, start


def _plural(name: str) -> str:
    return _PLURALS.get(name) or f"{excerpt(name)} rows"


def _text_as_doubles(data: bytes, start: int, elements: list[Element]) -> memoryview:
    words = Words(data, start)
    if len(elements) == 1:
        # Blender, with no faces to write, has put their list among the vertices' properties.
        scalars = [entry for entry in elements[0].properties if entry.length_type is None]
        if len(words) == elements[0].rows and (words.widths == len(scalars)).all():
            elements[0].properties[:] = scalars
    return words.numbers().view(np.uint8).data


def _elements(body: memoryview, elements: list[Element], is_text: bool) -> dict[str, Columns]:
    found: dict[str, Columns] = {}
    for element in elements:
        if element.name in found:
            raise damaged(f"the header declares {_plural(element.name)} twice")
        columns, size = _alike(body, element) or _row_by_row(body, element, element.rows)
        names = (entry.name for entry in element.properties)
        found[element.name], body = dict(zip(names, columns, strict=True)), body[size:]
    if len(body) if is_text else bytes(body).strip(b"\0\x1a \t\r\n"):
        raise damaged("it holds more data than the header declares")
    return found


def _row_type(item: str, length: str | None, count: int) -> np.dtype[Any]:
    """Of one number, or of a list of `count`."""
    return np.dtype([("length", length), ("items", item, (count,))] if length else item)


def _alike(body: memoryview, element: Element) -> tuple[list[Column], int] | None:
    """All rows at once, and their bytes, if each list is as long in every row as in the first."""
    first, size = _row_by_row(body, element, 1)
    widths = [len(column.indices) if isinstance(column, Runs) else 0 for column in first]
    if element.rows * size > len(body) and any(entry.length_type for entry in element.properties):
        return None
    fields = [("", _row_type(*p[1:], n)) for p, n in zip(element.properties, widths, strict=True)]
    rows = records(body, 0, fields, element.rows, _plural(element.name))
    columns: list[Column] = []
    for name, width in zip(rows.dtype.names or (), widths, strict=True):
        column = rows[name]
        if not column.dtype.names:
            columns.append(column)
        elif (column["length"] == width).all():
            columns.append(Runs(column["items"].reshape(-1), np.broadcast_to(width, len(rows))))
        else:
            return None
    return columns, rows.nbytes


def _row_by_row(body: memoryview, element: Element, count: int) -> tuple[list[Column], int]:
    """The first `count` rows, and their bytes."""
    position, noun = 0, _plural(element.name)
    layout = [
        (Struct(item), Struct(length) if length else None, bytearray(), list[int]())
        for _, item, length in element.properties
    ]
    for row in range(count):
        for item, length, stored, sizes in layout:
            size = 1
            if length and (position := position + length.size) <= len(body):
                [size] = length.unpack_from(body, position - length.size)
                if not (size >= 0 and size % 1 == 0):
                    raise damaged(f"row {row + 1} of the {noun} has a list of length {size:g}")
                sizes.append(int(size))
            start, position = position, position + int(size) * item.size
            stored += body[start:position]
        if position > len(body):
            raise cut_short(element.rows, noun, row)
    columns: list[Column] = []
    for item, length, stored, sizes in layout:
        values = np.frombuffer(stored, item.format)
        columns.append(Runs(values, np.array(sizes)) if length else values)
    return columns, position
