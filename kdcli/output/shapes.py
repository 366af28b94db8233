"""Shapes as PLY, OBJ or VTK files that MeshLab and ParaView read, or as arrays in NPZ.

A shape in the plane is written at z = 0, which kdcli reads as the plane again.
"""

import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdcli import __version__
from kdcli.arrays import Floats, Ints, with_columns
from kdcli.errors import KdcliError
from kdcli.files.own_outputs import SHAPE_SUFFIXES, VERSION_KEY
from kdcli.formats.catalogue import ARBITRARY_DIRECTIONS, TRACED
from kdcli.formats.geometry import WEIGHT
from kdcli.formats.npz import mark_array
from kdcli.output.atomic import check_writable, open_outputs, write_bytes
from kdcli.shapes.shape import Shape, mark_for, shape_arrays

WITNESS_SUFFIXES = (".ply", ".vtk")  # OBJ has no place for a number at each vertex.
Arrays = Mapping[str, NDArray[Any]]

_PLY_TYPES = {"f8": "double", "f4": "float", "i4": "int", "u1": "uchar"}


def check_shape_path(path: Path, what: str, suffixes: Sequence[str]) -> None:
    """Refuse, before any work is done, a file that could not hold the shape."""
    if path.suffix.lower() not in suffixes:
        raise KdcliError(f"{path}: for {what}, end the name in one of {', '.join(suffixes)}")
    check_writable(path)


def write_shape(path: Path, shape: Shape | Sequence[Shape], **extras: Any) -> None:
    check_shape_path(path, "a shape", (*SHAPE_SUFFIXES, ".npz"))
    write_bytes(path, encoded(path, shape, **extras))


def encoded(
    path: Path,
    shape: Shape | Sequence[Shape],
    *,
    arrays: Arrays | None = None,
    colours: Floats | None = None,
) -> bytes:
    """A shape, or several as one, in the format that the extension names.

    arrays hold a number for each vertex, under a name of one word. colours (n, 3) are red, green
    and blue, from 0 to 1. OBJ has no place for either.
    NPZ takes one shape of any dimension, and nothing beside it.
    """
    if path.suffix.lower() == ".npz" and isinstance(shape, Shape):
        return archive_bytes(shape_arrays(shape) | mark_array(shape))
    model = _Model([shape] if isinstance(shape, Shape) else shape, arrays or {}, colours)
    encode = {".ply": _ply, ".obj": _obj, ".vtk": _vtk}[path.suffix.lower()]
    if encode is _obj and model.weights:
        raise KdcliError(f"{path}: OBJ cannot hold this shape's weights; end the name in .ply")
    return b"".join(encode(model))


def suffix_for(shape: Shape, label: str = "") -> str:
    """The format that holds all of this shape. An OBJ or VTK file keeps its own, if that does."""
    if shape.dimension not in (2, 3) or shape.order > 2:
        return ".npz"
    own = Path(label).suffix.lower()
    return own if own == ".vtk" or (own == ".obj" and shape.weights is None) else ".ply"


def positions_in_space(shape: Shape) -> Floats:
    """The vertices as (n, 3), with 0 on the axes that the shape lacks."""
    if shape.dimension > 3:
        raise KdcliError(
            f"a mesh or a picture can be made in up to 3 dimensions, "
            f"but {shape.name or 'a shape'} has {shape.dimension}"
        )
    return with_columns(shape.vertices, 3)


def drawn_cells(shape: Shape) -> Ints:
    """Points (m, 1), segments (m, 2) or triangles (m, 3); tetrahedra show as their faces."""
    if shape.cells is None:
        return np.arange(shape.count, dtype=np.int64)[:, None]
    if shape.order <= 2:
        return shape.cells
    return shape.cells[:, list(combinations(range(shape.order + 1), 3))].reshape(-1, 3)


class _Model:
    """What goes into one file. Only a single shape keeps its weights and normals."""

    def __init__(self, shapes: Sequence[Shape], arrays: Arrays, colours: Floats | None) -> None:
        first, single = shapes[0], len(shapes) == 1
        self.vertices = np.concatenate([positions_in_space(shape) for shape in shapes])
        offsets = np.cumsum([0, *(len(shape.vertices) for shape in shapes[:-1])])
        cells = [drawn_cells(shape) + offset for shape, offset in zip(shapes, offsets, strict=True)]
        self.cells = [  # the points, the segments and the triangles
            np.concatenate([np.empty((0, size), int), *(c for c in cells if c.shape[1] == size)])
            for size in (1, 2, 3)
        ]
        weights, normals = (first.weights, first.normals) if single else (None, None)
        self.weights = {} if weights is None else {first.order: weights}
        self.normals = None if normals is None else with_columns(normals, 3)
        self.arrays = {
            name: np.asarray(values, "f8" if values.dtype.kind == "f" else "i4")
            for name, values in arrays.items()
        }
        self.colours = None if colours is None else np.rint(255 * colours).astype(np.uint8)
        self.comments = [
            mark_for(first).line(),
            *[f"SPACE={first.frame}"] * bool(first.frame),  # as 3D Slicer marks it
            *[ARBITRARY_DIRECTIONS] * first.arbitrary_direction,
            *[TRACED] * first.traced,
        ]


def _ply(model: _Model) -> Iterator[bytes]:
    _, segments, triangles = (cells.astype("i4") for cells in model.cells)
    vertex: dict[str, NDArray[Any]] = dict(zip("xyz", model.vertices.T, strict=True))
    if model.normals is not None:
        vertex.update(zip(("nx", "ny", "nz"), model.normals.T, strict=True))
    if model.colours is not None:
        vertex.update(zip(("red", "green", "blue"), model.colours.T, strict=True))
    if model.arrays:
        # MeshLab takes a scalar only as `quality`, and ParaView only as a texture coordinate.
        first, second, *_ = (
            values.clip(-np.finfo("f4").max, np.finfo("f4").max).astype("f4")
            for values in 2 * [np.asarray(values, float) for values in model.arrays.values()]
        )
        vertex |= {"quality": first, "u": first, "v": second, **model.arrays}
    edge = {"vertex1": segments[:, 0], "vertex2": segments[:, 1]}
    face = {"": np.full(len(triangles), 3, "u1"), "vertex_indices": triangles}
    for order, columns in enumerate((vertex, edge, face)):
        if order in model.weights:
            columns[WEIGHT] = model.weights[order]

    header = ["ply", "format binary_little_endian 1.0", *(f"comment {c}" for c in model.comments)]
    bodies = []
    for element, columns in (("vertex", vertex), ("face", face), ("edge", edge)):
        types = [
            ("", column.dtype.newbyteorder("<"), column.shape[1:]) for column in columns.values()
        ]
        rows = np.rec.fromarrays(list(columns.values()), types)
        if len(rows):
            bodies.append(rows.tobytes())
            header.append(f"element {element} {len(rows)}")
            header += [
                f"property {'list uchar ' * (column.ndim - 1)}{_type_name(column)} {name}"
                for name, column in columns.items()
                if name
            ]
    yield "\n".join([*header, "end_header\n"]).encode()
    yield from bodies


def _type_name(array: NDArray[Any]) -> str:
    return _PLY_TYPES[array.dtype.str[1:]]


def _obj(model: _Model) -> Iterator[bytes]:
    def lines(key: str, rows: NDArray[Any]) -> bytes:
        pattern: str = (key + " %r" * rows.shape[1] + "\n") * len(rows)
        return (pattern % tuple(rows.ravel().tolist())).encode()

    yield "".join(f"# {comment}\n" for comment in model.comments).encode()
    yield lines("v", model.vertices)
    if model.normals is not None:
        yield lines("vn", model.normals)
    yield from (lines("l", line[None] + 1) for line in _polylines(model.cells[1]))
    yield lines("f", model.cells[2] + 1)


def _polylines(segments: Ints) -> list[Ints]:
    """Segments that follow one another, joined again."""
    breaks = np.flatnonzero(segments[1:, 0] != segments[:-1, 1]) + 1
    return [np.append(run[0, 0], run[:, 1]) for run in np.split(segments, breaks) if len(run)]


def _vtk(model: _Model) -> Iterator[bytes]:
    def block(heading: str, values: NDArray[Any]) -> bytes:
        big_endian = values.astype(values.dtype.newbyteorder(">"))
        return f"{heading}\n".encode() + big_endian.tobytes() + b"\n"

    def field(arrays: Arrays) -> Iterator[bytes]:
        # A plain VTK reader takes only the first SCALARS, but every array of a FIELD.
        yield f"FIELD arrays {len(arrays)}\n".encode() if arrays else b""
        for name, values in arrays.items():
            yield block(f"{name} 1 {len(values)} {_type_name(values)}", values)

    title, count = " ".join(model.comments), len(model.vertices)
    yield f"# vtk DataFile Version 4.2\n{title}\nBINARY\nDATASET POLYDATA\n".encode()
    yield block(f"POINTS {count} double", model.vertices)
    for section, cells in zip(("VERTICES", "LINES", "POLYGONS"), model.cells, strict=True):
        if not len(cells):
            continue
        runs, numbers = len(cells), np.insert(cells, 0, cells.shape[1], axis=1)
        if section == "LINES" and not model.weights:
            polylines = [np.append(len(line), line) for line in _polylines(cells)]
            runs, numbers = len(polylines), np.concatenate(polylines)
        yield block(f"{section} {runs} {numbers.size}", numbers.astype("i4"))
    for order, weights in model.weights.items():
        if order:
            yield f"CELL_DATA {len(weights)}\n".encode()
            yield from field({WEIGHT: weights})
    others = model.arrays | ({WEIGHT: model.weights[0]} if 0 in model.weights else {})
    if others or model.normals is not None or model.colours is not None:
        yield f"POINT_DATA {count}\n".encode()
    if model.normals is not None:
        yield block("NORMALS normals double", model.normals)
    if model.colours is not None:
        yield block("COLOR_SCALARS colours 3", model.colours)
    yield from field(others)


def write_archive(path: Path | None, arrays: Mapping[str, Any]) -> None:
    check_writable(path, sum(np.asarray(array).nbytes for array in arrays.values()))
    with open_outputs(path) as [stream]:
        np.savez(stream, **{**arrays, VERSION_KEY: __version__})


def archive_bytes(arrays: Mapping[str, Any]) -> bytes:
    np.savez(stream := io.BytesIO(), **{**arrays, VERSION_KEY: __version__})
    return stream.getvalue()
