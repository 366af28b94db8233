"""VTK's cells, as the legacy and the XML formats both store them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdcli.errors import KdcliError
from kdcli.formats.cells import Runs, strip_triangles, whole
from kdcli.formats.geometry import WEIGHT, Geometry
from kdcli.formats.opening import DAMAGED, left_out
from kdcli.messages import counted

# Cell types of an unstructured grid -> the section of polygonal data that holds the same.
_SECTIONS = {"verts": (1, 2), "lines": (3, 4), "strips": (6,), "polys": (5, 7, 8, 9)}
_EMPTY, _PIXEL = 0, 8
NORMALS = "normals"


@dataclass
class Attributes:
    """The data beside the geometry. A key is "point" or "cell", and then an array's name."""

    names: list[tuple[str, str]] = field(default_factory=list)  # of all the arrays
    arrays: dict[tuple[str, str], NDArray[Any]] = field(default_factory=dict)  # NORMALS, WEIGHT
    normals_name: str = ""
    frame: str | None = None


def polydata(points: NDArray[Any], cells: Mapping[str, Runs], data: Attributes) -> Geometry:
    """cells has any of the keys verts, lines, strips and polys."""
    strips = strip_triangles(cells["strips"]) if "strips" in cells else None
    faces, lines = Runs.joined([cells.get("polys"), strips]), Runs.joined([cells.get("lines")])
    found = Geometry(points, faces, lines, frame=data.frame, is_scan=True)
    found.weights = data.arrays.get(("point", WEIGHT))
    used = {("point", WEIGHT)}
    if faces is None and lines is None:
        found.normals = data.arrays.get(("point", NORMALS))
        used.add(("point", data.normals_name))
    else:
        found.cell_weights = data.arrays.get(("cell", WEIGHT))
        used.add(("cell", WEIGHT))
        if "verts" in cells and (count := len(cells["verts"].sizes)):
            found.notes.append(f"left out {counted(count, 'vertex cell')}")
    for owner in ("point", "cell"):
        names = [name for key, name in data.names if key == owner and (key, name) not in used]
        found.details += left_out(f"{owner} data", list(dict.fromkeys(names)))
    return found


def from_offsets(ends: NDArray[Any], connectivity: NDArray[Any]) -> Runs:
    """Each cell ends where the next starts."""
    sizes = np.diff(whole(ends), prepend=0)
    if ((sizes < 0) | (sizes > len(connectivity))).any() or sizes.sum() != len(connectivity):
        raise KdcliError(f"the offsets of the cells do not fit their connectivity; {DAMAGED}")
    return Runs(whole(connectivity), sizes)


def by_type(cells: Runs, types: NDArray[Any]) -> dict[str, Runs]:
    """The cells of an unstructured grid, sorted into the sections of polygonal data."""
    if len(types) != len(cells.sizes):
        raise KdcliError(f"it has {len(cells.sizes)} cells but {len(types)} types; {DAMAGED}")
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
