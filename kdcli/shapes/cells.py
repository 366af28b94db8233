"""The size and direction of each cell, and what they add up to."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, Ints, row_norms, sums_by, unit_rows
from kdcli.runtime import simd
from kdcli.runtime.jit import jit
from kdcli.runtime.simd import LANES, fma, splat
from kdcli.shapes.representations import require_channels
from kdcli.shapes.shape import AtomShape, Shape


def cell_vectors(shape: Shape) -> Floats:
    """(m, c): each cell's tangent, normal or k-vector, as long as the cell is large.

    Points have their unit normals. Weights are not applied.
    """
    if shape.cells is None:
        assert shape.normals is not None
        return unit_rows(shape.normals)
    if shape.order == 2 and shape.dimension == 3:
        normals = np.empty((shape.count, 3))
        _triangle_normals(shape.vertices, shape.cells, normals)
        return normals
    if shape.order == 1:
        tails, heads = shape.cells.T
        return np.asarray(shape.vertices.take(heads, axis=0) - shape.vertices.take(tails, axis=0))
    edges = _edges(shape.vertices, shape.cells)
    require_channels(math.comb(shape.dimension, shape.order))
    minors = combinations(range(shape.dimension), shape.order)
    wedge: Floats = np.stack([np.linalg.det(edges[:, :, axes]) for axes in minors], axis=1)
    return wedge / math.factorial(shape.order)


def cell_sizes(shape: Shape, vectors: Floats | None = None) -> Floats:
    """(m,): length, area or volume; 1 for a point. `vectors` are the cells', if at hand."""
    if shape.cells is None:
        return row_norms(shape.vectors) if isinstance(shape, AtomShape) else np.ones(shape.count)
    if shape.order == 1 or shape.dimension <= 4:
        return row_norms(cell_vectors(shape) if vectors is None else vectors)
    triangular = np.linalg.qr(_edges(shape.vertices, shape.cells).transpose(0, 2, 1), mode="r")
    volumes: Floats = np.abs(np.diagonal(triangular, 0, 1, 2).prod(axis=1))
    return volumes / math.factorial(shape.order)


def cell_masses(shape: Shape) -> Floats:
    sizes = cell_sizes(shape)
    return sizes if shape.weights is None else sizes * np.abs(shape.weights)


def edge_lengths(shape: Shape) -> Floats:
    """(edges of a cell, m)."""
    assert shape.cells is not None
    ends = combinations(shape.cells.T, 2)
    return np.array([row_norms(shape.vertices[a] - shape.vertices[b]) for a, b in ends])


def vertex_sums(shape: Shape, rows: Floats) -> Floats:
    """For each vertex, the sum of the rows of the cells round it."""
    assert shape.cells is not None
    return sums_by(shape.cells.ravel(), rows.repeat(shape.order + 1, axis=0), len(shape.vertices))


def _edges(vertices: Floats, cells: Ints) -> Floats:
    return np.asarray(vertices.take(cells[:, 1:], axis=0) - vertices.take(cells[:, :1], axis=0))


@jit("void(f8[:, ::1], i8[:, ::1], f8[:, ::1])")
def _triangle_normals(vertices: Floats, cells: Ints, normals: Floats) -> None:
    for i in range(len(cells)):
        a, b, c = np.uint64(cells[i, 0]), np.uint64(cells[i, 1]), np.uint64(cells[i, 2])
        x, y, z = vertices[a, 0], vertices[a, 1], vertices[a, 2]
        ux, uy, uz = vertices[b, 0] - x, vertices[b, 1] - y, vertices[b, 2] - z
        vx, vy, vz = vertices[c, 0] - x, vertices[c, 1] - y, vertices[c, 2] - z
        normals[i, 0] = 0.5 * (uy * vz - uz * vy)
        normals[i, 1] = 0.5 * (uz * vx - ux * vz)
        normals[i, 2] = 0.5 * (ux * vy - uy * vx)


class Extent(NamedTuple):
    """Where a shape's mass lies. Cells that weigh nothing, and spare vertices, do not count."""

    mass: float
    centroid: Floats
    radius: float  # root mean square, about the centroid
    low: Floats
    high: Floats


def extent_of(shape: Shape, masses: Floats) -> Extent:
    cells = np.arange(shape.count)[:, None] if shape.cells is None else shape.cells
    mass = float(masses.sum())
    # Moments about a vertex of the shape keep their digits far from the origin.
    anchor = shape.vertices[cells[masses.argmax(), 0]]
    dimension, corners = shape.dimension, cells.shape[1]
    table = np.empty((4, dimension + LANES))
    _moments(shape.vertices, cells, masses if mass else np.ones(shape.count), anchor, table)
    total = corners * (mass or shape.count)
    mean = table[0, :dimension] / total
    square = sum(table[1, :dimension].tolist()) / ((corners + 1) * total)
    radius = math.sqrt(max(square - mean.dot(mean), 0))
    return Extent(mass, anchor + mean, radius, table[2, :dimension], table[3, :dimension])


@jit("void(f8[:, ::1], i8[:, ::1], f8[::1], f8[::1], f8[:, ::1])")
def _moments(vertices: Floats, cells: Ints, masses: Floats, anchor: Floats, table: Floats) -> None:
    """Along each axis: sums for the simplices' exact mean and mean square, and the bounds."""
    dimension, out, pitch = vertices.shape[1], simd.pointer(table), table.shape[1]
    for axis in range(0, dimension, LANES):
        origin = simd.load_some(simd.pointer(anchor), axis, dimension - axis)
        mean = square = splat(0.0)
        low, high = splat(np.inf), splat(-np.inf)
        for i in range(len(cells)):
            if masses[i] > 0:
                linear = quadratic = splat(0.0)
                for corner in range(cells.shape[1]):
                    at = cells[i, corner] * dimension + axis
                    x = simd.load_some(simd.pointer(vertices), at, dimension - axis)
                    low, high, x = simd.lesser(x, low), simd.greater(x, high), x - origin
                    linear, quadratic = linear + x, fma(x, x, quadratic)
                mean = fma(splat(masses[i]), linear, mean)
                square = fma(splat(masses[i]), fma(linear, linear, quadratic), square)
        simd.store(out, axis, mean)
        simd.store(out, pitch + axis, square)
        simd.store(out, 2 * pitch + axis, low)
        simd.store(out, 3 * pitch + axis, high)
