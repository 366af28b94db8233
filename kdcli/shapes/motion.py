"""Moving a shape without bending it."""

from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.shapes.shape import Shape


class Motion(NamedTuple):
    """x -> scale · rotation (x - centre) + target."""

    centre: Floats
    scale: float
    rotation: Floats | None  # None leaves directions as they are
    target: Floats

    def apply(self, points: Floats) -> Floats:
        moved = (points - self.centre) * self.scale
        return (moved if self.rotation is None else moved @ self.rotation.T) + self.target

    def move(self, shape: Shape) -> Shape:
        moved = shape.replace(vertices=self.apply(shape.vertices))
        if shape.normals is None or self.rotation is None:
            return moved
        return moved.replace(normals=shape.normals @ self.rotation.T)

    def matrix(self) -> Floats:
        """The (d+1, d+1) matrix that acts on columns (x, 1)."""
        size = len(self.centre)
        matrix = np.eye(size + 1)
        matrix[:size, :size] = self.scale * (
            np.eye(size) if self.rotation is None else self.rotation
        )
        matrix[:size, size] = self.target - matrix[:size, :size] @ self.centre
        return matrix


def flattened(shape: Shape, dimension: int) -> Shape:
    """Without the coordinates from `dimension` on."""
    if shape.dimension == dimension:
        return shape
    normals = None if shape.normals is None else shape.normals[:, :dimension].copy()
    return shape.replace(vertices=shape.vertices[:, :dimension].copy(), normals=normals)
