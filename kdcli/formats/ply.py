"""Stanford PLY.

trimesh loads triangle meshes. It refuses mixed polygons, turns strips into a cloud and can
reverse edges, so files with those are read from their elements.
"""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdcli.errors import KdcliError, imported
from kdcli.formats.cells import Runs, strip_triangles
from kdcli.formats.geometry import NORMALS, WEIGHT, Geometry
from kdcli.formats.number_types import TYPES
from kdcli.formats.opening import DAMAGED, decoding, excerpt, frame_in, left_out
from kdcli.formats.ply_elements import (
    BYTE_ORDERS,
    Columns,
    Header,
    read_body,
    read_elements,
    read_header,
)
from kdcli.formats.reading import ShapeFile

CORNER_LISTS = {"vertex_indices", "vertex_index"}
EDGE_ENDS = (("vertex1", "vertex2"), ("v1", "v2"), ("v0", "v1"), ("source", "target"))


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
