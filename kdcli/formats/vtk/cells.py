"""VTK's cells, as the legacy and the XML formats both store them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdcli.errors import KdcliError, counted
from kdcli.formats.cells import Runs, strip_triangles, whole
from kdcli.formats.geometry import WEIGHT, Geometry
from kdcli.formats.opening import damaged, left_out

# Cell types of an unstructured grid -> the section of polygonal data that holds the same.
_SECTIONS = {"verts": (1, 2), "lines": (3, 4), "strips": (6,), "polys": (5, 7, 8, 9)}
_EMPTY, _PIXEL = 0, 8
# The data beside the geometry, by owner ("point" or "cell") and name. Only weights and normals are
# read; the others are None.
Arrays = dict[tuple[str, str], NDArray[Any] | None]


def polydata(
    points: NDArray[Any], cells: Mapping[str, Runs], arrays: Arrays, frame: str | None
) -> Geometry:
    """cells has any of the keys verts, lines, strips and polys."""
    strips = strip_triangles(cells["strips"]) if "strips" in cells else None
    faces, lines = Runs.joined([cells.get("polys"), strips]), Runs.joined([cells.get("lines")])
    found = Geometry(points, faces, lines, frame=frame, is_scan=True)
    found.weights = arrays.pop(("point", WEIGHT), None)
    if faces or lines:
        found.cell_weights = arrays.pop(("cell", WEIGHT), None)
        if "verts" in cells and (count := len(cells["verts"].sizes)):
            found.notes.append(f"left out {counted(count, 'vertex cell')}")
    elif normals := [key for key in arrays if key[0] == "point" and arrays[key] is not None]:
        found.normals = arrays.pop(normals[0])
    for owner in ("point", "cell"):
        found.details += left_out(f"{owner} data", [name for of, name in arrays if of == owner])
    return found


def from_offsets(ends: NDArray[Any], connectivity: NDArray[Any]) -> Runs:
    """Each cell ends where the next starts."""
    sizes = np.diff(whole(ends), prepend=0)
    if ((sizes < 0) | (sizes > len(connectivity))).any() or sizes.sum() != len(connectivity):
        raise damaged("the offsets of the cells do not fit their connectivity")
    return Runs(whole(connectivity), sizes)


def by_type(cells: Runs, types: NDArray[Any]) -> dict[str, Runs]:
    """The cells of an unstructured grid, sorted into the sections of polygonal data."""
    if len(types) != len(cells.sizes):
        raise damaged(f"it has {len(cells.sizes)} cells but {len(types)} types")
    flat = [_EMPTY, *(code for codes in _SECTIONS.values() for code in codes)]
    if (others := types[~np.isin(types, flat)]).size:
        raise KdcliError(
            f"it has solid or curved cells (VTK type {others[0]:g}); "
            "extract the surface and save it as POLYDATA"
        )
    # A pixel lists its corners row by row, not around its edge.
    third = cells.starts[(types == _PIXEL) & (cells.sizes == 4)] + 2
    indices = cells.indices.copy()
    indices[third], indices[third + 1] = cells.indices[third + 1], cells.indices[third]
    around = Runs(indices, cells.sizes)
    return {name: around.select(np.isin(types, codes)) for name, codes in _SECTIONS.items()}
