"""The usual scores of a segmentation: overlap, false and missed pieces, and surface distances."""

import math
from typing import Any

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.errors import imported
from kdcli.formats.imaging.boundary import boundary_cubes, case_areas
from kdcli.formats.imaging.masks import Mask, placed
from kdcli.runtime.jit import jit
from kdcli.shapes.nearest import Nearest
from kdcli.shapes.shape import Shape

# Headers hold their grids in float32, so two that are meant to be one differ by about this.
_SAME_GRID = 1e-3
# Parts of a boundary: how far each is from the other boundary, and its area or length.
Gaps = tuple[Floats, Floats]


def overlap_scores(a: Mask | None, b: Mask | None) -> dict[str, Any]:
    """`a` is the truth. Two empty regions agree."""
    (missed, in_a, shared_a), (false, in_b, shared_b) = _against(a, b), _against(b, a)
    dice = (shared_a + shared_b) / (in_a + in_b) if a or b else 1.0
    return {"dice": dice, "false_parts": false, "missed_parts": missed}


def _against(own: Mask | None, other: Mask | None) -> tuple[int, float, float]:
    """How many parts of a mask touch nothing of the other; its volume; and the volume in both."""
    if own is None:
        return 0, 0.0, 0.0
    lone, voxels, shared = np.zeros(3, np.int64)
    start = other.start_of(own, _SAME_GRID) if other else None
    for corner, inside in own.pieces:
        both = np.zeros(inside.shape, bool)
        if other and start is not None:
            both = inside & placed(other.pieces, np.array(inside.shape), -start - corner).view(bool)
        elif other:  # On another grid, each voxel looks up the one that holds its centre.
            centres = (np.argwhere(inside) + corner) @ own.axes + own.origin - other.origin
            nearest = np.rint(centres @ np.linalg.pinv(other.axes)).astype(np.int64)
            padded = placed(other.pieces, other.shape + 2, np.ones_like(other.shape))
            both[inside] = padded[tuple((nearest + 1).clip(0, other.shape + 1).T)]
        # Voxels that meet at a corner are of one part.
        parts, count = imported("scipy.ndimage").label(inside, np.ones((3,) * inside.ndim))
        lone += count - np.count_nonzero(np.bincount(parts[both]))
        voxels, shared = voxels + np.count_nonzero(inside), shared + np.count_nonzero(both)
    volume = math.sqrt(np.linalg.det(own.axes @ own.axes.T))
    return int(lone), float(voxels * volume), float(shared * volume)


def surface_scores(sides: list[Gaps], within: float) -> dict[str, float]:
    """From the gaps of both boundaries. With only one, the other is empty and infinitely far."""
    if len(sides) < 2:
        far = math.inf if sides else 0.0
        return {
            "hausdorff": far,
            "hd95": far,
            "mean_distance": far,
            "surface_dice": 1.0 - len(sides),
        }
    gaps, areas = map(np.concatenate, zip(*sides, strict=True))
    return {
        "hausdorff": float(gaps.max()),
        "hd95": max(_percentile(*side) for side in sides),
        "mean_distance": float(gaps @ areas / areas.sum()),
        "surface_dice": float(areas[gaps <= within * (1 + 1e-6)].sum() / areas.sum()),
    }


def _percentile(gaps: Floats, areas: Floats) -> float:
    """The least gap that holds 95% of the area. NumPy's weighted quantile takes thrice as long."""
    order = gaps.argsort()
    totals = areas[order].cumsum()
    return float(gaps[order[totals.searchsorted(0.95 * totals[-1])]])


def gaps_of_shapes(a: Shape, b: Shape) -> list[Gaps]:
    """To the nearest point of any cell. Corners have no area, but may be the farthest points."""
    both, sides = (Nearest(a), Nearest(b)), []
    for own, other in (both, both[::-1]):
        shape, (points, _, masses) = own.shape, own.sites
        corners = (
            shape.vertices[:0] if shape.cells is None else shape.vertices[np.unique(shape.cells)]
        )
        gaps = other.find(np.vstack([points, corners])).distances
        sides.append((gaps, np.append(masses, np.zeros(len(corners)))))
    return sides


def gaps_of_masks(a: Mask, b: Mask) -> list[Gaps] | None:
    """Between the centres of the cubes that the boundaries cross. None on different grids."""
    if (start := a.start_of(b, _SAME_GRID)) is None:
        return None
    sizes = np.linalg.norm(a.axes, axis=1)
    areas, sides = case_areas(*sizes.tolist()), []
    for mask, shift in ((a, 0), (b, start)):
        each = [(boundary_cubes(inside), corner + shift) for corner, inside in mask.pieces]
        cubes = np.concatenate([cubes + corner for (cubes, _), corner in each])
        cases = np.concatenate([cases for (_, cases), _ in each])
        sides.append((np.pad(cubes, [(0, 0), (3 - len(sizes), 0)]), areas[cases]))
    sizes = np.append(np.ones(3 - len(sizes)), sizes)
    return [(_gaps(own, other, sizes), area) for (own, area), (other, _) in (sides, sides[::-1])]


def _gaps(own: Ints, other: Ints, sizes: Floats) -> Floats:
    low = other.min(axis=0)
    own, other = own - low, other - low
    width, height = other[:, 0].max() + 1, other[:, 1].max() + 1
    columns = other[:, 0] * height + other[:, 1]
    starts = np.append(0, np.bincount(columns, minlength=width * height).cumsum())
    squares = np.empty(len(own))
    _least_squares(own, other[columns.argsort(kind="stable"), 2], starts, height, sizes, squares)
    return np.sqrt(squares)


@jit("void(i8[:, ::1], i8[::1], i8[::1], i8, f8[::1], f8[::1])")
def _least_squares(
    own: Ints, levels: Ints, starts: Ints, height: int, sizes: Floats, out: Floats
) -> None:
    """Column (x, y) has its cubes at levels[starts[n] : starts[n + 1]], for n = x height + y.

    The search goes outward from the nearest column, until the columns are farther than the best.
    """
    width = (len(starts) - 1) // height
    for i in range(len(own)):
        x, y, z, best = own[i, 0], own[i, 1], own[i, 2], np.inf
        first_u, first_v = min(max(x, 0), width - 1), min(max(y, 0), height - 1)
        for u_step in (1, -1):
            for u in range(first_u - (u_step < 0), width if u_step > 0 else -1, u_step):
                along = ((x - u) * sizes[0]) ** 2
                if along >= best:
                    break
                for v_step in (1, -1):
                    for v in range(first_v - (v_step < 0), height if v_step > 0 else -1, v_step):
                        across = along + ((y - v) * sizes[1]) ** 2
                        if across >= best:
                            break
                        for n in range(starts[u * height + v], starts[u * height + v + 1]):
                            best = min(best, across + ((z - levels[n]) * sizes[2]) ** 2)
        out[i] = best
