"""How far each member lies from each vertex of the mean.

A length cannot be read off a blurred field, since the two sides of a thin wall cancel in it. So it
is measured, to the nearest part of the member that faces the way the vertex does.
"""

from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.measure.fields import vertex_directions
from kdcli.prepare.collection import Collection
from kdcli.prepare.members import Member
from kdcli.settings import Settings
from kdcli.shapes.cells import cell_vectors
from kdcli.shapes.nearest import Nearest
from kdcli.shapes.normals import has_outside, outward_normals
from kdcli.shapes.orientation import turned_outward
from kdcli.shapes.representations import CURRENT
from kdcli.shapes.shape import Shape
from kdcli.shapes.vectors import unit_rows

# Facing the wrong way must cost more than the members lie from the mean. If it cost far more, a
# distant face would win on a rough surface. The limits are shares of the shapes' radius.
_FACING_IN_GAPS, _LEAST_FACING, _MOST_FACING = 1.5, 0.003, 0.05
_MEMBERS_TRIED, _POINTS_TRIED = 4, 2000


class Ruler(NamedTuple):
    mean: Shape
    normals: Floats | None  # outward, if the mean has an outside
    directions: Floats | None  # as its cells are wound, if the members' can be matched to them
    winding: Floats | None  # the mean's, if the members may be wound either way
    facing: float
    settings: Settings

    @classmethod
    def on(cls, mean: Shape, collection: Collection) -> "Ruler":
        signed, directions = collection.settings.representation_row.signed, None
        mean = mean if signed else turned_outward(mean)
        if signed or has_outside(mean):
            directions = unit_rows(vertex_directions(mean, CURRENT))
        points = mean.vertices[:: len(mean.vertices) // _POINTS_TRIED + 1]
        some = collection.members[:: -(-len(collection.members) // _MEMBERS_TRIED)]
        gaps = [Nearest(collection.shape(member)).find(points).distances for member in some]
        size = collection.discretizer.size
        share = np.clip(
            _FACING_IN_GAPS * np.quantile(gaps, 0.99) / size, _LEAST_FACING, _MOST_FACING
        )
        winding = _winding(mean) if has_outside(mean) and not signed else None
        return cls(
            mean, outward_normals(mean), directions, winding, share * size, collection.settings
        )

    def lengths_to(self, member: Member) -> Floats:
        """(vertices, 1) outward from the mean or, if it has no outside, (vertices, d)."""
        mean, directions = self.mean, self.directions
        shape = member.shape(self.settings, mean.dimension)
        if directions is None or shape.order != mean.order:
            directions = None
        elif self.winding is not None:
            # Nothing has checked this member's winding, and a flat one has no outside to go by.
            shape = turned_outward(shape)
            directions = directions * np.copysign(1, _winding(shape) @ self.winding)
        facing = 0.0 if directions is None else self.facing
        offsets = Nearest(shape, facing).find(mean.vertices, directions).offsets
        return offsets if self.normals is None else np.vecdot(offsets, self.normals)[:, None]


def _winding(shape: Shape) -> Floats:
    """How far its normals point outward, and their sum. Reversing the shape negates both."""
    assert shape.cells is not None
    normals, corners = cell_vectors(shape), shape.vertices[shape.cells[:, 0]]
    normals = normals[:, ::-1] * [1, -1] if shape.order == 1 else normals
    corners -= corners.mean(axis=0)
    return np.append(np.vdot(normals, corners) / (corners.std() or 1), normals.sum(axis=0))
