"""A surface as a shaded image. matplotlib has no depth buffer, and is slow on large meshes."""

import math

import numpy as np
from numpy.typing import NDArray

from kdcli.arrays import Floats, Ints, sums_by, unit_rows
from kdcli.runtime.jit import jit
from kdcli.shapes import topology
from kdcli.shapes.cells import cell_vectors
from kdcli.shapes.shape import Shape

_LIGHT = np.array([-0.35, 0.45, 0.675**0.5])  # from the upper left, as in anatomical drawings
_AMBIENT = 0.42
# Cosines between a face's normal and its vertex's: a crease stays sharp, and a curve is smoothed.
_CREASE, _CURVE = 0.6, 0.8
_OUTLINE_STEP = 0.03  # a jump in depth of this share of the image's size gets a line
_OUTLINE_SHADE = 0.55


def surface_image(
    pixels: Floats, triangles: Ints, colours: Floats, width: int, height: int
) -> NDArray[np.uint8]:
    """(height, width, 4): red, green, blue and opacity, with the lowest row first.

    pixels (n, 3) are the vertices' column, row and nearness; colours (n, 3) are theirs too.
    """
    pixels = np.ascontiguousarray(pixels)
    image = np.full((height, width, 4), 255, np.uint8)
    depth = np.full((height, width), -np.inf)
    colours = np.ascontiguousarray(255.0 * colours)
    _paint(pixels, triangles, colours, _brightness(pixels, triangles), depth, image)
    image[..., 3] = np.where(depth > -np.inf, 255, 0)
    around = np.pad(depth, 1, constant_values=-np.inf)
    behind = np.minimum(
        np.minimum(around[:-2, 1:-1], around[2:, 1:-1]),
        np.minimum(around[1:-1, :-2], around[1:-1, 2:]),
    )
    outline = behind < depth - _OUTLINE_STEP * max(width, height)
    image[outline, :3] = image[outline, :3] * _OUTLINE_SHADE
    return image


def _brightness(vertices: Floats, triangles: Ints) -> Floats:
    """(m, 3), at each corner. Both sides of a face are lit alike, so winding does not matter."""
    normals = cell_vectors(Shape(vertices, triangles))
    corners = topology.welded(vertices, triangles)
    smooth = unit_rows(sums_by(corners.ravel(), np.repeat(normals, 3, axis=0)))
    flat = unit_rows(normals)
    cosines = np.abs(np.einsum("ijk,ik->ij", smooth[corners], flat))
    rounded = ((cosines - _CREASE) / (_CURVE - _CREASE)).clip(0, 1)
    facing = (
        rounded * np.abs(smooth @ _LIGHT)[corners] + (1 - rounded) * np.abs(flat @ _LIGHT)[:, None]
    )
    return np.asarray(_AMBIENT + (1 - _AMBIENT) * facing)


@jit("void(f8[:, ::1], i8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1], u1[:, :, ::1])")
def _paint(
    pixels: Floats,
    triangles: Ints,
    colours: Floats,
    brightness: Floats,
    depth: Floats,
    image: NDArray[np.uint8],
) -> None:
    height, width = depth.shape
    for i in range(len(triangles)):
        a, b, c = triangles[i, 0], triangles[i, 1], triangles[i, 2]
        ax, bx, cx = pixels[a, 0], pixels[b, 0], pixels[c, 0]
        ay, by, cy = pixels[a, 1], pixels[b, 1], pixels[c, 1]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if area == 0:
            continue
        left, right = max(min(ax, bx, cx), 0.0), min(max(ax, bx, cx), width - 1.0)
        low, high = max(min(ay, by, cy), 0.0), min(max(ay, by, cy), height - 1.0)
        for row in range(math.ceil(low), math.floor(high) + 1):
            for column in range(math.ceil(left), math.floor(right) + 1):
                # The pixel is p, q and r parts of the corners a, b and c.
                p = ((bx - column) * (cy - row) - (by - row) * (cx - column)) / area
                q = ((cx - column) * (ay - row) - (cy - row) * (ax - column)) / area
                r = 1 - p - q
                near = p * pixels[a, 2] + q * pixels[b, 2] + r * pixels[c, 2]
                if min(p, q, r) < -1e-9 or near <= depth[row, column]:
                    continue
                depth[row, column] = near
                light = p * brightness[i, 0] + q * brightness[i, 1] + r * brightness[i, 2]
                for k in range(3):
                    colour = p * colours[a, k] + q * colours[b, k] + r * colours[c, k]
                    image[row, column, k] = min(colour * light, 255.0)
