"""The closed, outward boundary of a mask: marching cubes in 3-D, and marching squares in 2-D.

The boundary has a vertex halfway between each voxel of the mask and each neighbour outside it.
Eight neighbouring voxel centres make a cube, and which of them are inside decides the cube's
triangles. scikit-image gives the triangles for each of the 256 cases. They are then looked up
for all cubes at once, which is several times faster than its own loop, and releases the GIL.
"""

from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from kdcli.arrays import Bools, Floats, Ints
from kdcli.errors import KdcliError, require

Cases = NDArray[np.uint8]

MOST_CUBES = 50_000_000
# At exactly one half, voxels that touch along an edge are a tie, which gives doubled faces.
# Just below it they are joined.
_LEVEL = 0.499


def boundary(mask: Bools, axes: Floats, origin: Floats) -> tuple[Floats, Ints]:
    """Vertices and cells. The voxel at `index` lies at origin + index @ axes, right-handed."""
    corners, cases = boundary_cubes(mask)
    dimension, shape = mask.ndim, np.array(mask.shape) + 2
    strides = shape[::-1].cumprod()[::-1] // shape
    # Each cube owns the vertices on the edges that leave its lowest corner.
    cubes, centres = (corners + 1) @ strides, corners @ axes + origin
    vertex_on = np.empty((dimension, shape.prod()), np.int32)
    vertices, count = [], 0
    for axis in range(dimension):
        crossed = np.flatnonzero((cases ^ (cases >> 2**axis)) & 1 != 0)
        vertex_on[axis, cubes[crossed]] = np.arange(count, count := count + len(crossed))
        vertices.append(centres.take(crossed, axis=0) + axes[axis] / 2)

    edge_axes, edge_corners, cell_counts = _case_table(dimension)
    edges = edge_axes * shape.prod() + edge_corners @ strides
    counts = cell_counts.take(cases)
    first_rows = (cell_counts.cumsum() - cell_counts).take(cases)
    rows = np.repeat(first_rows - (counts.cumsum() - counts), counts)
    rows += np.arange(len(rows))
    cells = vertex_on.take(edges.take(rows, axis=0) + np.repeat(cubes, counts)[:, None])
    return np.concatenate(vertices), cells.astype(np.int64)


def boundary_cubes(mask: Bools) -> tuple[Ints, Cases]:
    """The lowest corner of each cube that the boundary crosses, from -1 on, and its case."""
    # A margin of empty voxels closes a region that touches the border.
    padded = np.zeros([size + 2 for size in mask.shape], np.uint8)
    padded[(slice(1, -1),) * mask.ndim] = mask
    cases = cube_cases(padded)
    cubes = mixed_cubes(cases, mask.ndim)
    return np.column_stack(np.unravel_index(cubes, padded.shape)) - 1, cases[cubes]


@lru_cache(maxsize=4)
def case_areas(*sizes: float) -> Floats:
    """The area, or in the plane the length, of the boundary in a cube of each case."""
    axes, corners, counts = _case_table(len(sizes))
    points = (corners + np.eye(len(sizes))[axes] / 2) * sizes
    edges = points[:, 1:] - points[:, :1]
    areas = np.sqrt(np.abs(np.linalg.det(edges @ edges.mT))) / (len(sizes) - 1)
    return np.asarray(np.bincount(np.repeat(np.arange(len(counts)), counts), areas))


def cube_cases(padded: Cases) -> Cases:
    """For the cube whose lowest corner is each voxel in turn, a bit for each corner inside."""
    cases = padded.reshape(-1)
    for axis, step in enumerate(padded.strides):
        cases = cases[:-step] | cases[step:] * np.uint8(2**2**axis)
    return cases


def mixed_cubes(cases: Cases, dimension: int) -> Ints:
    """Those that the boundary passes through."""
    cubes = np.flatnonzero((cases != 0) & (cases != 2**2**dimension - 1))
    if len(cubes) > MOST_CUBES:
        raise KdcliError(
            f"its boundary crosses {len(cubes):,} voxels, past the limit of {MOST_CUBES:,}; "
            "resample it to larger voxels"
        )
    return cubes


def case_triangles() -> tuple[Floats, Ints]:
    """The triangles of all the cases in the unit cube, as (n, 3, 3), and the case of each."""
    axes, corners, counts = _case_table(3)
    return corners + np.eye(3)[axes] / 2, np.repeat(np.arange(len(counts)), counts)


@cache
def _case_table(dimension: int) -> tuple[Ints, Ints, Ints]:
    """The cells of all the cases, one after another, and how many each case has.

    A cell's vertex lies on an edge of the cube, which is given as its axis and its lower corner.
    """
    measure = require("skimage.measure", "formats", "reading a label map")
    cells = []
    for case in range(1, 2**2**dimension - 1):
        inside = (case >> np.arange(2**dimension) & 1).reshape((2,) * dimension, order="F")
        if dimension == 3:
            vertices, faces, *_ = measure.marching_cubes(
                inside, _LEVEL, gradient_direction="ascent"
            )
            cells.append(vertices[faces])
        else:
            cells.append(measure.find_contours(inside, _LEVEL, positive_orientation="high"))
    halves = np.rint(2 * np.concatenate(cells)).astype(np.int64)
    return (halves == 1).argmax(axis=2), halves // 2, np.array([0, *map(len, cells)])
