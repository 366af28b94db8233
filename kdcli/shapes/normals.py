"""The direction that leads out of a shape, at each of its vertices."""

import numpy as np

from kdcli.arrays import Floats
from kdcli.shapes.cells import cell_vectors, vertex_sums
from kdcli.shapes.orientation import turned_outward
from kdcli.shapes.shape import Shape
from kdcli.shapes.vectors import unit_rows


def has_outside(shape: Shape) -> bool:
    """A curve in the plane has one, and so has a surface in space."""
    return (shape.order, shape.dimension) in ((1, 2), (2, 3))


def outward_normals(shape: Shape) -> Floats | None:
    """Unit vectors, if there is an outside. That of an open shape is the side that bulges."""
    if not has_outside(shape):
        return None
    shape = turned_outward(shape)
    assert shape.cells is not None
    normals, corners = cell_vectors(shape), shape.vertices[shape.cells[:, 0]]
    if shape.order == 1:
        normals = normals[:, ::-1] * [1, -1]
    sizes = np.linalg.norm(normals, axis=1)
    cone_volume = np.vdot(normals, corners - sizes @ corners / sizes.sum())
    return unit_rows(vertex_sums(shape, np.copysign(1, cone_volume) * normals))
