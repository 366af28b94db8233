"""Polygons to triangles that cover the same area and wind the same way."""

import numpy as np

from kdcli.arrays import Floats, Ints, with_columns
from kdcli.formats.cells import Runs

# A triangle may face backwards by this share of its polygon's area and still count as flat.
ROUNDING = 1e-12


def triangulate(vertices: Floats, polygons: Runs) -> tuple[Ints, int]:
    """n - 2 triangles for each polygon of n >= 3 corners, and how many polygons cross themselves.

    A fan from the first corner is what other tools make, so it is kept wherever it does not fold.
    """
    sizes = polygons.sizes
    points = with_columns(vertices, 3)
    triangles = np.empty((len(polygons.indices) - 2 * len(sizes), 3), np.int64)
    starts = polygons.starts
    first_triangles = starts - 2 * np.arange(len(sizes))
    crossed = 0
    for size in np.unique(sizes):
        chosen = sizes == size
        corners = polygons.indices[starts[chosen, None] + np.arange(size)]
        split, failures = _split_alike(points, corners)
        triangles[first_triangles[chosen, None] + np.arange(size - 2)] = split
        crossed += failures
    return triangles, crossed


def _split_alike(points: Floats, corners: Ints) -> tuple[Ints, int]:
    """(m, n) polygons -> (m, n-2, 3) triangles, and the number that could not be unfolded."""
    split = _fans(corners)
    if corners.shape[1] == 3:
        return split, 0
    folded = np.flatnonzero(_folds(points, split))
    if corners.shape[1] == 4:
        others = _fans(np.roll(corners[folded], -1, axis=1))
    else:
        others = split[folded]
        for row, polygon in enumerate(corners[folded]):
            others[row] = _clip_ears(points, polygon)
    # The summed normal depends on the boundary alone, so every true split has the fan's.
    found, wanted = (_normals(points, each).sum(axis=1) for each in (others, split[folded]))
    same_boundary = ((found - wanted) ** 2).sum(axis=1) <= 1e-6 * (wanted**2).sum(axis=1)
    mended = same_boundary & ~_folds(points, others)
    split[folded[mended]] = others[mended]
    return split, int(np.count_nonzero(~mended))


def _fans(corners: Ints) -> Ints:
    hubs = np.broadcast_to(corners[:, :1], corners[:, 2:].shape)
    return np.stack([hubs, corners[:, 1:-1], corners[:, 2:]], axis=2)


def _normals(points: Floats, triangles: Ints) -> Floats:
    a, b, c = (points[triangles[..., corner]] for corner in range(3))
    return np.cross(b - a, c - a)


def _folds(points: Floats, split: Ints) -> np.ndarray:
    """Whether some triangle faces against its polygon, and so covers ground outside it."""
    normals = _normals(points, split)
    total = normals.sum(axis=1, keepdims=True)
    squared = (total**2).sum(axis=2)
    backwards = ((normals * total).sum(axis=2) < -ROUNDING * squared).any(axis=1)
    cancelled = squared[:, 0] < ROUNDING * (normals**2).sum(axis=(1, 2))
    return np.asarray(backwards | cancelled)


def _clip_ears(points: Floats, polygon: Ints) -> Ints:
    from mapbox_earcut import triangulate_float64

    normal = _normals(points, _fans(polygon[None])[0]).sum(axis=0)
    flat = np.delete(points[polygon] - points[polygon[0]], np.abs(normal).argmax(), axis=1)
    ring_ends = np.array([len(polygon)], np.uint32)
    ears = polygon[triangulate_float64(np.ascontiguousarray(flat), ring_ends).reshape(-1, 3)]
    if _normals(points, ears).sum(axis=0) @ normal < 0:
        ears = ears[:, ::-1]
    # Earcut passes over repeated and collinear corners. Empty triangles keep the count at n - 2.
    split = np.full((len(polygon) - 2, 3), polygon[0])
    split[: len(ears)] = ears[: len(split)]
    return split
