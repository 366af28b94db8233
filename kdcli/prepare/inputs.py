"""What a caller passes as a shape or as many, in the two forms that the rest of kdcli knows.

Objects of trimesh, Open3D and PyVista are known by their attributes, without importing those
packages. One whose cells cannot be read is refused, since its vertices answer another question.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from kdcli.errors import KdcliError
from kdcli.files.discovery import find_files
from kdcli.formats import array_file, shapes_in
from kdcli.formats.catalogue import format_of
from kdcli.formats.cells import Runs
from kdcli.formats.geometry import Geometry, to_shape
from kdcli.formats.opening import Reading, ShapeFile
from kdcli.settings import Settings
from kdcli.shapes.shape import AtomShape, Shape
from kdcli.shapes.validation import as_array, is_masked

Input = Path | Shape
_PACKAGES = ("trimesh", "open3d", "pyvista", "vtkmodules")
_ARRAY_ATTRIBUTES = ("vertices", "points", "vertex", "point")
_CELL_ATTRIBUTES = ("faces", "triangles", "tetras", "lines", "edges", "cells")


class Embedded:
    """The base of `Embedding`, by which one is known here without importing its package."""


def as_input(value: Any, settings: Settings | None = None, copy: bool = False) -> Input:
    """One shape. Without `copy`, a Shape may share the caller's array of points."""
    first, *others = _inputs(value, Reading.of(settings) if settings else Reading(), copy)
    if others:
        raise KdcliError(
            f"the array holds {len(others) + 1} shapes; "
            "give it to a function that takes many, such as distance_matrix"
        )
    return first


def expand(values: Any, settings: Settings) -> list[Input]:
    """One input or many, with each directory replaced by its shape files."""
    reading = Reading.of(settings)
    items = [item for value in _each(values, reading) for item in _inputs(value, reading, False)]
    find = partial(find_files, recursive=settings.recursive, glob=settings.glob, kind=settings.kind)
    found: list[Input] = []
    for are_paths, run in groupby(items, lambda item: isinstance(item, Path)):
        some: list[Any] = list(run)
        found += find(some) if are_paths else some
    if not found:
        raise KdcliError("there are no shapes; name some files or a directory")
    return found


def expand_with_embeddings(values: Any, settings: Settings) -> Sequence[Input | Embedded]:
    each = values if isinstance(values, list | tuple) else [values]
    if not any(isinstance(value, Embedded) for value in each):
        return expand(values, settings)
    parts = ([v] if isinstance(v, Embedded) else expand([v], settings) for v in each)
    return [item for part in parts for item in part]


def is_label_map(item: Input | ShapeFile, settings: Settings) -> bool:
    row = format_of(item.name, settings.kind) if isinstance(item, Path) else None
    return row.label_map if row else isinstance(item, ShapeFile)


def as_label_map(value: Any, reading: Reading) -> ShapeFile | None:
    """A nibabel image, or an array that is said to be a mask, as the file that it would make."""
    if hasattr(value, "dataobj") and hasattr(value, "to_bytes"):
        return ShapeFile(value.to_bytes(), value.valid_exts[0], reading)
    if reading.kind == "mask" and _is_array(value):
        return array_file(np.ma.filled(value, 0), reading)
    return None


def _each(values: Any, reading: Reading) -> list[Any]:
    """The members of a collection. An (N, n, d) array is N shapes."""
    if isinstance(values, Mapping):
        raise KdcliError("a collection is a list of shapes, not a dict; pass its .values()")
    if isinstance(values, str | os.PathLike | Shape) or is_foreign(values):
        return [values]
    splits = (reading.split_by or (reading.split and reading.kind == "mask")) and _is_array(values)
    if splits or not isinstance(values, Iterable):
        return [values]
    members = [] if getattr(values, "ndim", None) == 2 else list(values)
    if getattr(values, "ndim", None) == 2 or _are_points(members):
        raise KdcliError(
            "an (n, d) array is one shape, and not a collection; pass a list of such arrays, or "
            "an (N, n, d) array. Write points on a line as (n, 1)"
        )
    return members


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def _are_points(members: list[Any]) -> bool:
    """Numbers, or rows of two or three. Other flat lists are shapes: points on a line."""

    def width(each: Any) -> int | None:
        if isinstance(each, Real):
            return 0
        is_list = isinstance(each, list | tuple) or getattr(each, "ndim", None) == 1
        return len(each) if is_list and isinstance(next(iter(each), None), Real) else None

    return {width(each) for each in members} in ({0}, {2}, {3})


def _inputs(value: Any, reading: Reading, copy: bool) -> list[Input]:
    if isinstance(value, str | os.PathLike):
        return [Path(value)]
    if isinstance(value, Shape):
        return [_as_kind(value, reading)]
    if is_foreign(value):
        return [_as_kind(foreign_shape(value), reading)]
    if file := as_label_map(value, reading):
        return [shape.replace(name=shape.part or "") for shape in shapes_in(file)]
    is_sequence = hasattr(value, "__getitem__") and not isinstance(value, Mapping)
    if not (is_sequence or _is_array(value) or np.isscalar(value)):
        raise KdcliError(
            f"kdcli does not know a {type(value).__name__} as a shape; "
            "pass a path, an (n, d) array, or kdcli.Shape(vertices, cells)"
        )
    if hasattr(value, "to_records"):  # A DataFrame's column names say which are coordinates.
        value = value.to_records(index=False) if _has_names(value) else value.to_numpy()
    named = bool(getattr(getattr(value, "dtype", None), "names", None))
    if reading == Reading(max_memory=reading.max_memory) and not named:
        return [Shape(value, copy=copy)]
    if not (named or reading.columns):
        # The caller made the array, so its columns are not in doubt as a file's may be.
        reading = reading._replace(columns="all")
    return [*_array_shapes(value, reading)]


def _has_names(table: Any) -> bool:
    return all(isinstance(name, str) for name in table.columns)


def _array_shapes(value: Any, reading: Reading) -> list[Shape]:
    if is_masked(value) and value.ndim <= 2:
        value = value[~np.ma.getmaskarray(value).reshape(len(value), -1).any(axis=1)]
    elif is_masked(value):
        raise KdcliError("an (m, n, d) array with masked rows is not one shape; pass its slices")
    array = as_array(value, "vertex", "the vertex rows have different lengths").copy()
    return [shape.replace(name=shape.part or "") for shape in shapes_in(array_file(array, reading))]


def _as_kind(shape: Shape, reading: Reading) -> Shape:
    """A ready-made shape, taken as a file with the same content would be."""
    joins = shape.cells is None and reading.kind == "curve"
    strips = shape.cells is not None and reading.kind == "points"
    if isinstance(shape, AtomShape) or not (
        joins or strips or (reading.closed and shape.order == 1)
    ):
        return shape
    if strips:
        return shape.replace(cells=None, weights=None)
    lines = None if shape.cells is None else Runs.of_rows(shape.cells)
    found = Geometry(shape.vertices, lines=lines, weights=shape.weights if joins else None)
    curve = to_shape(found, Reading("curve", reading.closed))
    if joins or shape.weights is None:
        return shape.replace(cells=curve.cells, weights=curve.weights, normals=None)
    if curve.count > shape.count:
        raise KdcliError("a closing segment would have no weight; add it, and drop `--closed`")
    return shape


def is_foreign(value: Any) -> bool:
    if isinstance(value, np.ndarray | list | tuple) and not hasattr(value, "_fields"):
        return False
    if type(value).__module__.partition(".")[0] in _PACKAGES:
        return not hasattr(value, "__array__") and not type(value).__name__.startswith("Vector")
    return not hasattr(value, "columns") and any(hasattr(value, a) for a in _ARRAY_ATTRIBUTES)


def foreign_shape(value: Any) -> Shape:
    if hasattr(value, "entities"):
        return _trimesh_path(value)
    if hasattr(value, "n_cells"):
        return _pyvista(value)
    if hasattr(value, "to_legacy"):  # Open3D's tensor classes
        value = value.to_legacy()
    vertices = getattr(value, "vertices", getattr(value, "points", None))
    if vertices is None or callable(vertices):
        raise _refusal(value, "it has no vertices that kdcli can find")
    for name in _CELL_ATTRIBUTES:
        if (cells := getattr(value, name, None)) is not None and len(cells := _rows(value, cells)):
            return _of_cells(value, np.asarray(vertices), cells, name)
    # A cloud says so by its name, by an empty list of cells, or by holding nothing else.
    fields = {*getattr(value, "_fields", ()), *getattr(value, "__dict__", ())}
    is_bare = fields and fields <= {"vertices", "points", "normals", "colors", "name"}
    is_empty = any(hasattr(value, name) for name in _CELL_ATTRIBUTES)
    if not (is_bare or is_empty or "Cloud" in type(value).__name__):
        raise _refusal(value, "it may have cells that kdcli cannot find")
    normals = np.asarray(getattr(value, "normals", ()))
    return Shape(vertices, normals=normals if normals.shape == np.shape(vertices) else None)


def _rows(value: Any, cells: Any) -> np.ndarray:
    try:
        rows = np.asarray(cells)
    except ValueError:
        raise _refusal(value, "its cells have different sizes") from None
    if rows.ndim != 2 and rows.size:
        raise _refusal(value, "its cells are not rows of indices")
    return rows


def _of_cells(value: Any, vertices: np.ndarray, cells: np.ndarray, name: str) -> Shape:
    if cells.shape[1] <= 3 or name == "tetras":
        return Shape(vertices, cells)
    if name != "faces":
        raise _refusal(value, f"its {name} may be polygons or solids")
    return _of_runs(vertices, faces=Runs.of_rows(cells))


def _of_runs(vertices: Any, **runs: Any) -> Shape:
    """Polygons and polylines are cut into simplices just as a file's are."""
    kind = "surface" if runs.get("faces") is not None else "curve"
    return to_shape(Geometry(np.array(vertices), **runs), Reading(kind))


def _trimesh_path(path: Any) -> Shape:
    """Lines name their vertices. Arcs and splines name control points, and trimesh draws them."""
    pieces = [np.asarray(entity.discrete(path.vertices)) for entity in path.entities]
    pieces = [piece for piece in pieces if len(piece) > 1]
    if not pieces:
        raise _refusal(path, "it has no lines")
    return _of_runs(np.concatenate(pieces), lines=Runs.in_order([len(each) for each in pieces]))


def _pyvista(mesh: Any) -> Shape:
    if not hasattr(mesh, "faces"):
        if mesh.n_cells:
            raise _refusal(mesh, "its cells may be solids", "its .extract_surface()")
        return Shape(mesh.points)
    if np.size(getattr(mesh, "strips", ())):
        raise _refusal(mesh, "it has triangle strips", "its .triangulate()")
    stored = (np.ravel(getattr(mesh, name, ())) for name in ("faces", "lines"))
    try:
        faces, lines = (Runs.counted(values) if values.size else None for values in stored)
    except KdcliError:
        raise _refusal(mesh, "its cells are damaged") from None
    if faces is None and lines is None:
        data = getattr(mesh, "point_data", {})
        return Shape(mesh.points, normals=data["Normals"] if "Normals" in data else None)  # noqa: SIM401
    return _of_runs(mesh.points, faces=faces, lines=lines)


def _refusal(value: Any, cause: str, way: str = "kdcli.Shape(vertices, cells)") -> KdcliError:
    return KdcliError(
        f"this {type(value).__name__} is not taken as a shape, as {cause}; pass {way}"
    )
