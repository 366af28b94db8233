"""Smooth displacements of space: cubic B-splines on a grid, whose coefficients are blurred.

If a displacement v has a slope below 1 everywhere, x + v(x) is one to one: it brings no two points
together. A spline's slope is an average of its coefficients' differences, so these bound it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from kdcli.alignment.lookup import spline_weights
from kdcli.arrays import Floats, Ints
from kdcli.runtime import simd
from kdcli.runtime.jit import jit
from kdcli.runtime.simd import LANES, advance, fma, load, pointer, splat, store
from kdcli.shapes.strays import box_without_strays

# A spline has a variance of 1/3 of a cell squared, and the blur adds 1. Together they make the
# bump exp(-2r²/w²), of variance w²/4, when a cell is this share of w.
SPACING = math.sqrt(3) / 4
# Cells round the shape, in which a displacement fades to nothing.
_MARGIN = 5
MOST_NODES = 300_000


def least_width(points: Floats) -> float:
    """The narrowest bumps whose grid round these points is within MOST_NODES."""
    low, high = box_without_strays(points)
    width = float((high - low).max()) / MOST_NODES
    while width and np.prod((high - low) / (SPACING * width) + 2 * _MARGIN + 1) > MOST_NODES:
        width *= 1.1
    return width


@dataclass(frozen=True, eq=False)
class SplineGrid:
    """Coefficients are arrays of shape (*counts, d)."""

    corner: Floats
    spacing: float
    counts: Ints

    @classmethod
    def around(cls, points: Floats, width: float) -> Self:
        (low, high), spacing = box_without_strays(points), SPACING * width
        counts = np.ceil((high - low) / spacing).astype(np.int64) + 2 * _MARGIN + 1
        return cls((low + high - (counts - 1) * spacing) / 2, spacing, counts)

    @cached_property
    def _blurs(self) -> list[Floats]:
        return [np.exp(-(np.subtract.outer(n, n) ** 2) / 2) for n in map(np.arange, self.counts)]

    def blurred(self, coefficients: Floats) -> Floats:
        """This map is its own transpose."""
        shape = coefficients.shape
        for axis, blur in enumerate(self._blurs):
            coefficients = blur @ coefficients.reshape(math.prod(shape[:axis]), len(blur), -1)
        return coefficients.reshape(shape)

    def steepest_slope(self, coefficients: Floats) -> float:
        """No less than the norm of the displacement's Jacobian, anywhere in space."""
        square = 0.0
        for axis in range(len(self.counts)):
            steps = np.diff(coefficients, axis=axis, prepend=0, append=0)
            square += np.square(steps).dot(np.ones(len(self.counts))).max()
        return math.sqrt(square) / self.spacing

    def displacements(self, coefficients: Floats, points: Floats) -> Floats:
        """(n, d)."""
        nodes, values = self._nodes(), np.zeros(points.shape)
        self._inside(nodes)[...] = coefficients
        self._exchange(nodes, points, values, False)
        return values

    def pull_back(self, gradient: Floats, points: Floats) -> Floats:
        """The transpose: from a gradient for the points' positions to one for the coefficients."""
        nodes = self._nodes()
        self._exchange(nodes, points, gradient, True)
        return self._inside(nodes).copy()

    def _nodes(self) -> Floats:
        """With three layers of zeros all round, and room for the last vectors to overrun."""
        return np.zeros(np.prod(self.counts + 6) * len(self.counts) + 2 * LANES)

    def _inside(self, nodes: Floats) -> Floats:
        whole = nodes[: -2 * LANES].reshape(*self.counts + 6, -1)
        return whole[(slice(3, -3),) * len(self.counts)]

    def _exchange(self, nodes: Floats, points: Floats, values: Floats, spreads: bool) -> None:
        corner, scratch = self.corner - 3 * self.spacing, np.zeros(12 + 2 * LANES)
        _exchange(
            nodes, self.counts + 6, corner, 1 / self.spacing, points, values, spreads, scratch
        )


@jit("void(f8[::1], i8[::1], f8[::1], f8, f8[:, ::1], f8[:, ::1], b1, f8[::1])")
def _exchange(
    nodes: Floats,
    counts: Ints,
    corner: Floats,
    scale: float,
    points: Floats,
    values: Floats,
    spreads: bool,
    scratch: Floats,
) -> None:
    """Read each point's value off the nodes, or spread it onto them.

    A point touches four nodes along each axis. Those along the last axis fit in two vectors.
    """
    dimension, weights = len(counts), pointer(scratch)
    row, last = advance(weights, 12), advance(weights, 8)
    # The axes that a flat grid lacks come first, with one node of weight 1.
    weights[0] = weights[4] = 1.0
    x_nodes, y_nodes = 4 if dimension > 2 else 1, 4 if dimension > 1 else 1
    y_step = counts[dimension - 1] * dimension
    x_step = y_step * counts[max(dimension - 2, 0)]
    for i in range(len(points)):
        first, inside = 0, True
        for axis in range(dimension):
            place = (points[i, axis] - corner[axis]) * scale
            inside &= 1 <= place < counts[axis] - 2
            cell = int(place) if inside else 1
            own = advance(weights, 4 * (3 - dimension + axis))
            own[0], own[1], own[2], own[3] = spline_weights(place - cell)
            first = first * counts[axis] + cell - 1
        if not inside:
            continue
        low = high = splat(0.0)
        if spreads:
            for n in range(4):
                for axis in range(dimension):
                    row[n * dimension + axis] = last[n] * values[i, axis]
            low, high = load(row, 0), load(row, LANES)
        for x in range(x_nodes):
            for y in range(y_nodes):
                at = advance(pointer(nodes), first * dimension + x * x_step + y * y_step)
                weight = splat(weights[x] * weights[4 + y])
                if spreads:
                    simd.accumulate(at, 0, weight * low)
                    simd.accumulate(at, LANES, weight * high)
                else:
                    low, high = fma(weight, load(at, 0), low), fma(weight, load(at, LANES), high)
        if not spreads:
            store(row, 0, low)
            store(row, LANES, high)
            for n in range(4):
                for axis in range(dimension):
                    values[i, axis] += last[n] * row[n * dimension + axis]
