"""The chain rule, from a shape's atoms back to its vertices.

An atom's position is a fixed blend of its cell's corners, and its weights are a fixed share of
the cell's: a = share · scale · w · W(v), with w the cell's own weight, v its vector, W the
representation, and scale = 1 / Σ |w| |v| under --normalize.
"""

import math
from itertools import combinations

import numpy as np

from kdcli.arrays import Floats, Ints, row_norms, sums_by
from kdcli.errors import KdcliError
from kdcli.runtime.jit import inlined, jit
from kdcli.shapes.atoms import Atoms, scaled_weights
from kdcli.shapes.cells import cell_masses, cell_vectors
from kdcli.shapes.quadrature import CellRules, Quadrature, choose_rules, place_points
from kdcli.shapes.representations import MEASURE, Representation
from kdcli.shapes.shape import Shape

# A cell below this share of the mean size is flat but for rounding, so its direction is noise.
_FLAT = 1e-10


def rules_for(shape: Shape, quadrature: Quadrature) -> CellRules | None:
    """Points on every cell: one of no size weighs nothing, but a current's has a gradient."""
    if shape.cells is None:
        return None
    return choose_rules(shape.vertices, shape.cells, np.ones((shape.count, 1)), quadrature)


class MovingAtoms:
    """A shape's atoms about `origin`, which can pass a gradient back to its vertices."""

    def __init__(
        self,
        shape: Shape,
        representation: Representation,
        rules: CellRules | None,
        origin: Floats,
        normalize: bool,
    ) -> None:
        self._shape, self._representation, self._rules = shape, representation, rules
        mass = float(cell_masses(shape).sum()) if normalize else 1.0
        if not mass:
            raise KdcliError("a shape that weighs nothing cannot be normalised")
        self._scale, self._normalize = 1 / mass, normalize
        self._weights = scaled_weights(shape, representation, self._scale)
        if rules is None or shape.cells is None:
            self.atoms = Atoms(shape.vertices - origin, self._weights)
        else:
            self.atoms = place_points(rules, shape.vertices, shape.cells, self._weights, origin)

    def pull_back(self, by_weight: Floats, by_position: Floats) -> Floats:
        """(vertices, d), from the gradients for the atoms' weights (n, c) and positions (n, d)."""
        shape, rules = self._shape, self._rules
        if rules is None or shape.cells is None:
            return by_position
        gradient, by_cell = np.zeros(shape.vertices.shape), np.zeros(self._weights.shape)
        _collect_points(rules, shape.cells, by_weight, by_position, by_cell, gradient)
        vectors = cell_vectors(shape)
        sizes = row_norms(vectors)
        vectors[sizes <= _FLAT * sizes.mean()] = 0
        by_vector = self._representation.pull_back(vectors, by_cell) * self._scale
        if shape.weights is not None:
            by_vector *= shape.weights[:, None]
        if self._normalize:
            by_mass = -self._scale * np.vdot(by_cell, self._weights)
            density = np.ones(shape.count) if shape.weights is None else np.abs(shape.weights)
            by_vector += MEASURE.pull_back(vectors, by_mass * density[:, None])
        _add_through_vectors(gradient, shape.vertices, shape.cells, by_vector)
        return gradient


@jit("void(CellRules, i8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1])")
def _collect_points(
    rules: CellRules, cells: Ints, by_weight: Floats, by_place: Floats, by_cell: Floats, out: Floats
) -> None:
    """Each point's share of `by_weight` goes to its cell, and of `by_place` to the corners."""
    keys, apexes, starts, sizes, rows = rules
    corners, first = cells.shape[1], 0
    for i in range(len(cells)):
        rule = rows[starts[keys[i]] : starts[keys[i]] + sizes[keys[i]]]
        _blend(by_cell[i], rule[:, corners], by_weight[first:])
        for n in range(corners):
            corner = n + apexes[i] - corners * (n + apexes[i] >= corners)
            _blend(out[cells[i, corner]], rule[:, n], by_place[first:])
        first += len(rule)


@inlined
def _blend(out: Floats, shares: Floats, rows: Floats) -> None:
    for column in range(len(out)):
        total = 0.0
        for n in range(len(shares)):
            total += shares[n] * rows[n, column]
        out[column] += total


def _add_through_vectors(
    gradient: Floats, vertices: Floats, cells: Ints, by_vector: Floats
) -> None:
    """The transpose of `cell_vectors`' derivative. A minor's gradient is its cofactors."""
    order, dimension = cells.shape[1] - 1, vertices.shape[1]
    if order == 2 and dimension == 3:
        _add_through_normals(gradient, vertices, cells, np.ascontiguousarray(by_vector))
        return
    by_edge = by_vector[:, None]
    if order > 1:
        edges = vertices[cells[:, 1:]] - vertices[cells[:, :1]]
        by_edge = np.zeros(edges.shape)
        for minor, axes in zip(by_vector.T, combinations(range(dimension), order), strict=True):
            for edge, column in np.ndindex(order, order):
                rest = np.delete(np.delete(edges[:, :, axes], edge, axis=1), column, axis=2)
                cofactor = (-1) ** (edge + column) * np.linalg.det(rest)
                by_edge[:, edge, axes[column]] += minor * cofactor / math.factorial(order)
    gradient += sums_by(cells[:, 1:].ravel(), by_edge.reshape(-1, dimension), len(vertices))
    gradient -= sums_by(cells[:, 0], by_edge.sum(axis=1), len(vertices))


@jit("void(f8[:, ::1], f8[:, ::1], i8[:, ::1], f8[:, ::1])")
def _add_through_normals(gradient: Floats, points: Floats, cells: Ints, by_normal: Floats) -> None:
    """A corner gets half of the cross product of the opposite edge and the normal's gradient."""
    for i in range(len(cells)):
        x, y, z = by_normal[i, 0] / 2, by_normal[i, 1] / 2, by_normal[i, 2] / 2
        a, b, c = np.uint64(cells[i, 0]), np.uint64(cells[i, 1]), np.uint64(cells[i, 2])
        for _ in range(3):
            ex, ey = points[b, 0] - points[c, 0], points[b, 1] - points[c, 1]
            ez = points[b, 2] - points[c, 2]
            gradient[a, 0] += ey * z - ez * y
            gradient[a, 1] += ez * x - ex * z
            gradient[a, 2] += ex * y - ey * x
            a, b, c = b, c, a
