"""A mesh of fewer triangles that a search can bend in place of a fine one."""

import numpy as np

from kdcli.arrays import sums_by
from kdcli.shapes.cells import cell_vectors, vertex_sums
from kdcli.shapes.shape import Shape
from kdcli.shapes.topology import distinct_rows

# A mesh with fewer triangles is quick to bend as it is.
_LEAST_TRIANGLES = 30_000
# The side of the cubes whose vertices merge, in σ.
_SIDE = 0.25


def stand_in_for(shape: Shape, sigma: float) -> Shape | None:
    """The vertices of each cube that face one way become one. None if that saves under half."""
    if shape.order != 2 or shape.weights is not None or shape.count < _LEAST_TRIANGLES:
        return None
    assert shape.cells is not None
    vertices, every = shape.vertices, np.arange(len(shape.vertices))
    normals = vertex_sums(shape, cell_vectors(shape))
    # The two sides of a thin wall must stay apart, or their currents would cancel.
    axes = np.abs(normals).argmax(axis=1)
    facings = 2 * axes + (normals[every, axes] > 0)
    cubes = np.floor((vertices - vertices.min(axis=0)) / (_SIDE * sigma))
    merged = distinct_rows(np.column_stack([cubes, facings]))
    cells = merged[shape.cells]
    cells = cells[(cells != np.roll(cells, 1, axis=1)).all(axis=1)]
    if not 0 < len(cells) < shape.count / 2:
        return None
    return Shape(sums_by(merged, vertices) / np.bincount(merged)[:, None], cells)
