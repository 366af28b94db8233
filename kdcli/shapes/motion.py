"""Moving a shape without bending it."""

from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, with_columns
from kdcli.shapes.orientation import winding_of
from kdcli.shapes.representations import REPRESENTATIONS
from kdcli.shapes.shape import AtomShape, Shape


class Motion(NamedTuple):
    """x -> scale · rotation (x - centre) + target."""

    centre: Floats
    scale: float
    rotation: Floats | None  # None leaves directions as they are; a reflection mirrors
    target: Floats
    rivals: tuple["Motion", ...] = ()  # others that an alignment found nearly as good
    tied: bool = True  # False for a rival that fits less well than the best

    @classmethod
    def none(cls, dimension: int) -> "Motion":
        return cls(np.zeros(dimension), 1.0, None, np.zeros(dimension))

    @property
    def mirrored(self) -> bool:
        return self.rotation is not None and bool(np.linalg.det(self.rotation) < 0)

    def apply(self, points: Floats) -> Floats:
        offsets = (points - self.centre) * self.scale
        return (offsets if self.rotation is None else offsets @ self.rotation.T) + self.target

    def move(self, shape: Shape) -> Shape:
        """A mirrored shape keeps its outside out."""
        moved = shape.moved_to(self.apply(shape.vertices), self.rotation)
        if not self.mirrored:
            return moved
        if isinstance(moved, AtomShape):
            signed = REPRESENTATIONS[moved.provenance.representation].signed
            return moved.replace(vectors=-moved.vectors) if signed and is_outline(shape) else moved
        if shape.cells is None or (shape.order == 1 < shape.dimension and not is_outline(shape)):
            return moved
        # Swapping two corners reverses a cell. In the opposite order, segments still join up.
        cells = shape.cells[:, [1, 0, *range(2, shape.order + 1)]]
        rows = -1 if shape.order == 1 else 1
        weights = None if shape.weights is None else shape.weights[::rows]
        return moved.replace(cells=cells[::rows], weights=weights)

    def then(self, pose: Floats, scale: float = 1.0) -> "Motion":
        """Followed by a scaling and then a rigid motion, given as a matrix on columns (x, 1)."""
        size = len(self.centre)
        turn, shift = pose[:size, :size], pose[:size, -1]
        rotation = turn if self.rotation is None else turn @ self.rotation
        return Motion(self.centre, scale * self.scale, rotation, scale * turn @ self.target + shift)

    def inverse(self) -> "Motion":
        turn = None if self.rotation is None else self.rotation.T
        return Motion(self.target, 1 / self.scale, turn, self.centre)


def is_outline(shape: Shape) -> bool:
    """Whether this is a curve in the plane that has an inside, so that a mirror must reverse it.

    Any other curve runs from the mirror image of its start to that of its end.
    """
    if isinstance(shape, AtomShape):
        return (shape.provenance.order, shape.dimension) == (1, 2) and bool(
            shape.provenance.winding
        )
    return (shape.order, shape.dimension) == (1, 2) and bool(winding_of(shape))


def in_dimension(shape: Shape, dimension: int, height: float = 0.0) -> Shape:
    """A flat shape taken from space into the plane, or put back in space at this height."""
    if shape.dimension == dimension:
        return shape
    normals = None if shape.normals is None else with_columns(shape.normals, dimension)
    return shape.replace(vertices=with_columns(shape.vertices, dimension, height), normals=normals)
