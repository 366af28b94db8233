"""For each of some points, the nearest part of a shape, or the nearest that faces the same way.

Between the two sides of a thin wall, the nearest face is often the wrong one. So cells are looked
up by (position, `facing` · unit direction), where `facing` is a length of about a wall's thickness.
"""

from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, Ints, unit_rows
from kdcli.errors import imported
from kdcli.runtime.jit import inlined, jit
from kdcli.shapes.cells import cell_masses, cell_vectors, edge_lengths
from kdcli.shapes.shape import Shape

# The cells whose sites are nearest are measured exactly, since a cell reaches beyond its site.
_CANDIDATES = 4
# A cell gets several sites if it is this many times as long as most, or is longer than this
# share of the shape. No cell is cut into more parts along an edge than the last number.
_LONG_CELL, _SHARE_OF_SHAPE, _MOST_CUTS = 2.0, 0.03, 64


class Sites(NamedTuple):
    points: Floats  # (n, d)
    cells: Ints  # the one that each lies in
    masses: Floats  # the length or area that each stands for; for a point, its weight


class Found(NamedTuple):
    offsets: Floats  # (m, d): from each point to the nearest point of its cell
    cells: Ints

    @property
    def distances(self) -> Floats:
        return np.asarray(np.linalg.norm(self.offsets, axis=1))


def sites_on(shape: Shape) -> Sites:
    """Points spread evenly over the cells."""
    masses = cell_masses(shape)
    if shape.cells is None:
        return Sites(shape.vertices, np.arange(shape.count), masses)
    longest = edge_lengths(shape).max(axis=0)
    size = float(np.linalg.norm(shape.vertices.max(axis=0) - shape.vertices.min(axis=0)))
    spacing = min(_LONG_CELL * float(np.median(longest)) or size, _SHARE_OF_SHAPE * size)
    cuts = np.ceil(longest / spacing).clip(1, _MOST_CUTS if shape.order <= 2 else 1).astype(int)
    parts = []
    for count in np.flatnonzero(np.bincount(cuts)).tolist():
        cells, shares = np.flatnonzero(cuts == count), _centres_of_parts(shape.order, count)
        points = np.tensordot(shares, shape.vertices.take(shape.cells[cells].T, axis=0), 1)
        owners = np.tile(cells, len(shares))
        parts.append((points.reshape(len(owners), -1), owners, masses[owners] / len(shares)))
    return Sites(*map(np.concatenate, zip(*parts, strict=True)))


def _centres_of_parts(order: int, cuts: int) -> Floats:
    """In barycentric coordinates, for a simplex whose edges are each cut into this many."""
    corners = np.indices((cuts,) * order).reshape(order, -1).T
    # A triangle has parts that point its own way, and others that point the opposite way.
    inner = np.vstack([corners + (n + 1) / (order + 1) for n in range(2 if order == 2 else 1)])
    inner = inner[inner.sum(axis=1) < cuts] / cuts
    return np.column_stack([inner, 1 - inner.sum(axis=1)])


def unit_directions(shape: Shape) -> Floats:
    """Each cell's normal or tangent, or each point's normal."""
    return unit_rows(cell_vectors(shape))


class Nearest:
    """A shape, ready to be searched. With `facing`, each search gives unit directions too."""

    def __init__(self, shape: Shape, facing: float = 0.0) -> None:
        self.shape, self.facing, self.sites = shape, facing, sites_on(shape)
        self.directions = unit_directions(shape) if facing else np.empty((shape.count, 0))
        keys = np.hstack([self.sites.points, facing * self.directions[self.sites.cells]])
        # These settings halve the time to build a tree, and slow a search little.
        self._tree = imported("scipy.spatial").cKDTree(
            keys, leafsize=24, balanced_tree=False, compact_nodes=False
        )

    def find(self, points: Floats, directions: Floats | None = None) -> Found:
        shape, cells = self.shape, self.shape.cells
        turns = np.empty((len(points), 0)) if directions is None or not self.facing else directions
        exact = cells is not None and shape.order <= 2
        count = min(_CANDIDATES if exact else 1, len(self.sites.cells))
        _, near = self._tree.query(np.hstack([points, self.facing * turns]), [*range(1, count + 1)])
        if cells is None or not exact:
            return Found(self.sites.points[near[:, 0]] - points, self.sites.cells[near[:, 0]])
        candidates = self.sites.cells[near]
        offsets = np.empty((*candidates.shape, shape.dimension))
        _offsets(shape.vertices, cells, np.ascontiguousarray(points), candidates, offsets)
        gaps = self.facing * (self.directions[candidates] - turns[:, None])
        costs = np.einsum("mkd,mkd->mk", offsets, offsets) + np.einsum("mkd,mkd->mk", gaps, gaps)
        best = np.arange(len(points)), costs.argmin(axis=1)
        return Found(offsets[best], candidates[best])


@inlined
def _clamped(top: float, bottom: float) -> float:
    return min(max(top / bottom, 0.0), 1.0) if bottom > 0 else 0.0


@jit("void(f8[:, ::1], i8[:, ::1], f8[:, ::1], i8[:, ::1], f8[:, :, ::1])")
def _offsets(vertices: Floats, cells: Ints, points: Floats, near: Ints, out: Floats) -> None:
    """To the nearest point a + s u + t v of each triangle. A segment is one with v = u."""
    for i in range(len(points)):
        for k in range(near.shape[1]):
            cell = near[i, k]
            a, b, c = cells[cell, 0], cells[cell, 1], cells[cell, cells.shape[1] - 1]
            uu = uv = vv = up = vp = 0.0
            for axis in range(points.shape[1]):
                u, v = vertices[b, axis] - vertices[a, axis], vertices[c, axis] - vertices[a, axis]
                p = points[i, axis] - vertices[a, axis]
                uu, uv, vv, up, vp = uu + u * u, uv + u * v, vv + v * v, up + u * p, vp + v * p
            area = uu * vv - uv * uv
            s, t = (vv * up - uv * vp) / area, (uu * vp - uv * up) / area
            if not (area > 1e-12 * uu * vv and s >= 0 and t >= 0 and s + t <= 1):
                # The nearest point of the plane lies outside, so the best of three edges is taken.
                w, least = _clamped(uu - uv - up + vp, uu - 2 * uv + vv), np.inf
                for x, y in ((_clamped(up, uu), 0.0), (0.0, _clamped(vp, vv)), (1 - w, w)):
                    cost = x * (x * uu + 2 * y * uv - 2 * up) + y * (y * vv - 2 * vp)
                    if cost < least:
                        s, t, least = x, y, cost
            for axis in range(points.shape[1]):
                on_cell = (1 - s - t) * vertices[a, axis] + s * vertices[b, axis]
                out[i, k, axis] = on_cell + t * vertices[c, axis] - points[i, axis]
