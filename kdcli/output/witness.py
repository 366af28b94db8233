"""Two shapes and their witness function, as one PLY file for MeshLab or ParaView."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError
from kdcli.output.atomic import open_output
from kdcli.shapes.shape import Shape

# Blue where the second shape has more, through grey, to red where the first has.
DIVERGING_COLOURS = (
    np.array([(24, 72, 160), (104, 164, 216), (226, 226, 226), (238, 138, 100), (172, 20, 40)])
    / 255
)

# MeshLab takes a scalar only under the name `quality`, and ParaView only as a texture coordinate.
_PROPERTIES = {
    **dict.fromkeys(("x", "y", "z"), "double"),
    **dict.fromkeys(("red", "green", "blue"), "uchar"),
    **dict.fromkeys(("quality", "u", "v"), "float"),
    "witness": "double",
    "shape": "uchar",
}
_DTYPES = {"double": "<f8", "float": "<f4", "uchar": "u1"}


def write_witness(path: Path, shapes: Sequence[Shape], values: Sequence[Floats]) -> None:
    """`values` holds the witness at each vertex of each shape."""
    counts = [len(shape.vertices) for shape in shapes]
    witness = np.concatenate(values)
    single = witness.clip(-np.finfo("f4").max, np.finfo("f4").max)
    owners = np.repeat(np.arange(len(shapes)), counts)
    columns = (
        *np.concatenate([positions_in_space(shape) for shape in shapes]).T,
        *np.rint(255 * witness_colours(witness, witness_limit(values))).T,
        *(single, single, owners),
        *(witness, owners),
    )
    vertices = np.empty(sum(counts), [(name, _DTYPES[kind]) for name, kind in _PROPERTIES.items()])
    for name, column in zip(_PROPERTIES, columns, strict=True):
        vertices[name] = column

    firsts = np.cumsum([0, *counts[:-1]])
    cells = [drawn_cells(shape) + first for shape, first in zip(shapes, firsts, strict=True)]
    edges, triangles = (_of_size(cells, corners) for corners in (2, 3))
    faces = np.empty(len(triangles), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, triangles

    header = [
        "ply",
        "format binary_little_endian 1.0",
        "comment kdcli witness",
        f"element vertex {len(vertices)}",
        *(f"property {kind} {name}" for name, kind in _PROPERTIES.items()),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
    ]
    if len(edges):
        header += [f"element edge {len(edges)}", "property int vertex1", "property int vertex2"]
    with open_output(path) as stream:
        stream.write("\n".join([*header, "end_header\n"]).encode())
        stream.writelines(part.tobytes() for part in (vertices, faces, edges.astype("<i4")))


def positions_in_space(shape: Shape) -> Floats:
    """The vertices as (n, 3), with 0 on the axes that the shape lacks."""
    if shape.dimension > 3:
        raise KdcliError(
            f"the witness can be shown in up to 3 dimensions, "
            f"but {shape.name or 'a shape'} has {shape.dimension}"
        )
    return np.pad(shape.vertices, ((0, 0), (0, 3 - shape.dimension)))


def drawn_cells(shape: Shape) -> Ints:
    """Points (m, 1), segments (m, 2) or triangles (m, 3); tetrahedra show as their faces."""
    if shape.cells is None:
        return np.arange(shape.count, dtype=np.int64)[:, None]
    if shape.order <= 2:
        return shape.cells
    return shape.cells[:, list(combinations(range(shape.order + 1), 3))].reshape(-1, 3)


def witness_limit(values: Sequence[Floats]) -> float:
    """The end of a scale that both shapes share, and that has 0 in its middle."""
    return max(float(np.abs(each).max()) for each in values) or 1.0


def witness_colours(values: Floats, limit: float) -> Floats:
    """(n,) -> (n, 3): red, green and blue, from 0 to 1."""
    stops = np.linspace(-1, 1, len(DIVERGING_COLOURS))
    return np.stack([np.interp(values / limit, stops, part) for part in DIVERGING_COLOURS.T], 1)


def _of_size(cells: Sequence[Ints], corners: int) -> Ints:
    matching = [each for each in cells if each.shape[1] == corners]
    return np.concatenate([np.empty((0, corners), np.int64), *matching])
