"""Meshes, paths and clouds of trimesh, Open3D and PyVista, read without importing those packages.

An object is known by its attributes. One whose cells cannot be read is refused, since taking its
vertices alone would answer another question.
"""

from typing import Any

import numpy as np

from kdcli.errors import KdcliError
from kdcli.formats.cells import Runs
from kdcli.formats.geometry import Geometry, to_shape
from kdcli.formats.reading import Reading
from kdcli.shapes.shape import Shape

_PACKAGES = ("trimesh", "open3d", "pyvista", "vtkmodules")
_ARRAY_ATTRIBUTES = ("vertices", "points", "vertex", "point")
_CELL_ATTRIBUTES = ("faces", "triangles", "tetras", "lines", "edges", "cells")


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
