"""The currents of two masks on one voxel grid, compared without making their meshes.

The result is that of the masks' boundaries, within tol. It is several times quicker, because
the boundaries are closed, and are made of only 256 kinds of piece (see formats/imaging/boundary).

The current of a closed surface is minus the gradient of the function χ that is 1 inside it. So
for the Gaussian kernel, with waves of frequency k,

    κ(A, B) = Σ |k|² exp(-σ²|k|²/4) χ̂_A(k) χ̂_B(k)*,  up to a constant.

χ̂ is found as in a non-uniform Fourier transform. Each cube's piece of surface is spread onto a
fine grid with B-splines, by one look-up in a table. The grid is transformed an axis at a time,
and the splines' own spectrum is divided out. Only the z part of the normals is spread: that is
∂χ/∂z, whose transform is k_z χ̂. The frequencies are odd multiples of π / period, so k_z is never 0.

The sum leaves out high frequencies, and takes in periodic copies and the grid's aliases. For a
function whose square integrates to V, these change the squared norm by at most `error` · σ · V.
If that could move D or a norm by more than tol, the caller is told to use the meshes instead.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Bools, Floats, Ints, row_norms
from kdcli.engines import tuning
from kdcli.formats.imaging.boundary import case_triangles, cube_cases, mixed_cubes
from kdcli.formats.imaging.masks import Mask, Piece, placed
from kdcli.runtime import simd
from kdcli.runtime.jit import jit
from kdcli.runtime.simd import LANES, load_some, pointer, splat
from kdcli.shapes.topology import connected

FINEST_TOL = 1e-8  # The table's own integrals are good to a tenth of this.
_NODES_PER_SIGMA, _MOST_NODES_PER_VOXEL = 4, 12
_SLAB, _BLOCK = 4, 512  # planes of nodes, and (y, z) frequencies
_SAME_GRID = 1e-9  # voxels


class _Axis(NamedTuple):
    nodes_per_voxel: int
    order: int  # of the B-spline, which covers this many nodes
    frequencies: Floats  # each twice, for its cosine and its sine
    basis: Floats  # (frequencies, nodes): the transform, weighted by the root of the kernel's


def compare_masks(a: Mask, b: Mask, sigma: float, tol: float, memory: float) -> list[float] | None:
    """κ(a, a), κ(b, b), κ(a, b) and D².

    None if the meshes are needed: on different grids, or where they are quicker or finer.
    """
    if tol < FINEST_TOL or len(a.axes) != 3:
        return None
    if (start := a.start_of(b, max(_SAME_GRID, tol / 100))) is None:
        return None
    sizes = row_norms(a.axes)
    pieces = [*a.pieces, *(Piece(corner + start, inside) for corner, inside in b.pieces)]
    # Pieces out of each other's reach are summed apart, so stray voxels need no large grid.
    lows, highs = np.array([(at, at + inside.shape) for at, inside in pieces]).swapaxes(0, 1)
    gaps = np.maximum(lows[:, None] - highs, lows - highs[:, None]).clip(0) * sizes
    near = np.argwhere(np.square(gaps).sum(axis=2) < -2 * math.log(tol / 10) * sigma**2)
    islands, total = connected(near)[near[:, 0] == near[:, 1]], np.zeros((2, 3))
    for island in range(islands.max() + 1):
        numbers = np.flatnonzero(islands == island).tolist()
        ours, theirs = ([pieces[n] for n in numbers if (n < len(a.pieces)) == x] for x in (1, 0))
        if (sums := _sums(ours, theirs, sizes, sigma, tol, memory)) is None:
            return None
        total += sums
    (squares, lost), (aa, bb, squared) = total, total[0].tolist()
    ends = np.sqrt(np.maximum([squares - lost, squares + lost], 0))
    kept = np.abs(ends - np.sqrt(squares)).max() <= tol * max(aa, bb) ** 0.5
    return [aa, bb, (aa + bb - squared) / 2, squared] if kept else None


def _sums(
    a: list[Piece], b: list[Piece], sizes: Floats, sigma: float, tol: float, memory: float
) -> Floats | None:
    """κ(a, a), κ(b, b) and D², and under them the most that each is off."""
    # The grid holds the pieces of both sides, with a margin of a voxel.
    low = np.min([corner for corner, _ in a + b], axis=0) - 1
    shape = np.max([corner + inside.shape for corner, inside in a + b], axis=0) + 1 - low
    refinement = np.ceil(_NODES_PER_SIGMA * sizes / sigma - 1e-9).clip(1)
    # The spectra and their squares take up to three times the bytes of the whole grid.
    if refinement.max() > _MOST_NODES_PER_VOXEL or 24 * np.prod(shape * refinement + 16) > memory:
        return None
    cases = [cube_cases(placed(side, shape, -low)) for side in (a, b)]
    cubes = [mixed_cubes(own, 3) for own in cases]
    # A, B and A - B are 0 outside these many cubes, and at most 1 in size inside them.
    counts = np.array([np.count_nonzero(values) for values in (*cases, cases[0] != cases[1])])
    # A squared norm is about πσ² times the area, so a thick shape needs a smaller error. Powers
    # of two let most pairs share their tables.
    side = sizes.prod() ** (1 / 3)
    thickness = side * counts.max() / max(map(len, cubes)) / (math.pi * sigma)
    error = tol / 2 ** max(math.ceil(math.log2(1.25 * thickness)), 0)
    axes = [
        _axis(float(sizes[at]), int(shape[at]), int(refinement[at]), sigma, error, at == 2)
        for at in range(3)
    ]
    (mx, nx), (my, ny), (mz, nz) = (axis.basis.shape for axis in axes)
    seconds = 2 * tuning.PRODUCT_SECONDS * mz * nx * (ny * (nz + my) + mx * my)
    per_cube = tuning.CUBE_SECONDS + tuning.NARROW_CUBE_SECONDS * (side / sigma) ** 2
    if seconds > per_cube * sum(map(len, cubes)) + tuning.MESH_SECONDS:
        return None
    first, second = (_planes(own, at, shape, axes) for own, at in zip(cases, cubes, strict=True))
    squares = _energies(first, second, axes)
    return np.array([squares, error * sigma * sizes.prod() * counts])


@lru_cache(maxsize=16)
def _reach(error: float) -> float:
    """ρ: the period leaves a gap of ρσ, and the frequencies go up to 2ρ/σ.

    The higher frequencies then hold at most 4ρ² π^1.5 exp(-ρ²) σV, by Parseval's identity, and
    the periodic copies add at most 12πρ exp(-ρ²) σV, by Young's inequality. Both share
    half the error.
    """
    rho = np.arange(1, 7, 0.02)
    lost = (4 * rho**2 * math.pi**1.5 + 12 * math.pi * rho) * np.exp(-(rho**2))
    return float(rho[(lost <= error / 2).argmax()])


@lru_cache(maxsize=16)
def _spline_order(spacing: float, error: float) -> int:
    """The lowest that keeps the aliases to the other half. `spacing` is in units of σ.

    A frequency takes in its nearest alias with the factor ratio^order. Its weight is doubled here,
    for the aliases along the other two axes.
    """
    u = np.linspace(0.5, _reach(error), 40)  # σk / 2
    weight, ratio = 8 * math.pi**1.5 * (u**2 + 1) * np.exp(-(u**2)), u / (math.pi / spacing - u)
    return max(math.ceil((np.log(error / 2 / weight) / np.log(ratio)).max()), 2)


@lru_cache(maxsize=256)
def _axis(
    size: float, voxels: int, refinement: int, sigma: float, error: float, is_z: bool
) -> _Axis:
    spacing, reach = size / refinement, _reach(error)
    # Spreading ∂χ/∂z with a spline is spreading χ with the spline of one order less.
    order = _spline_order(spacing / sigma, error) + is_z
    nodes = np.arange((voxels - 1) * refinement + order - 1)
    period = (voxels - 2) * size + reach * sigma
    count = math.ceil(reach * period / (math.pi * sigma) - 0.5)
    k = (np.arange(count) + 0.5) * 2 * math.pi / period
    weights = np.sqrt(2 * sigma * math.sqrt(math.pi) / period * np.exp(-((sigma * k / 2) ** 2)))
    weights /= np.sinc(k * spacing / (2 * math.pi)) ** order
    # The table's areas are in square voxels.
    weights *= 1 if is_z else size
    phases = np.outer(k, spacing * nodes)
    basis = np.vstack([np.cos(phases), np.sin(phases)]) * np.tile(weights, 2)[:, None]
    return _Axis(refinement, order, np.tile(k, 2), basis)


def _planes(cases: np.ndarray, cubes: Ints, shape: Ints, axes: list[_Axis]) -> Floats:
    """k_z χ̂ for one mask, as y and z frequencies on each plane of nodes along x."""
    table, faces_up = _table(*((axis.nodes_per_voxel, axis.order) for axis in axes))
    x, y, z = (axis.basis for axis in axes)
    # A third of the cubes hold upright walls alone, whose normals have no z part.
    cubes = cubes[faces_up[cases[cubes]]]
    cases, corners = cases[cubes], np.column_stack(np.unravel_index(cubes, shape))
    nodes = corners * [axis.nodes_per_voxel for axis in axes]  # the first that each cube reaches
    planes = np.zeros((x.shape[1], len(y), len(z)))
    # A slab of the grid at a time stays in the cache, and spans only the cubes that reach it.
    for first in range(nodes[0, 0], nodes[-1, 0] + table.shape[1], _SLAB) if len(nodes) else ():
        start, stop = nodes[:, 0].searchsorted([first - table.shape[1] + 1, first + _SLAB])
        if start == stop:
            continue
        near, count = nodes[start:stop], min(_SLAB, len(planes) - first)
        low = np.array([first, near[:, 1].min(), near[:, 2].min()])
        high = near[:, 1].max() + table.shape[2], near[:, 2].max() + table.shape[3]
        grid = np.zeros((count, high[0] - low[1], high[1] - low[2]))
        _spread(table, cases[start:stop], near - low, grid)
        along_z = z[:, low[2] : high[1]]  # The table's rows end in zeros, to fill a vector.
        rows = grid.reshape(-1, grid.shape[2])[:, : along_z.shape[1]] @ along_z.T
        along_y = y[:, low[1] : high[0]]
        np.matmul(along_y, rows.reshape(count, -1, len(z)), out=planes[first : first + count])
    return planes.reshape(len(planes), -1)


def _energies(first: Floats, second: Floats, axes: list[_Axis]) -> Floats:
    """Σ |k|² |χ̂|² for both masks and their difference, in blocks that stay in the cache."""
    kx, ky, kz = (axis.frequencies**2 for axis in axes)
    # |k|² / k_z² is kx² · over_z + across.
    over_z, across = np.tile(1 / kz, len(ky)), (np.add.outer(ky, kz) / kz).ravel()
    totals = np.zeros(3)
    for start in range(0, len(across), _BLOCK):
        block = slice(start, start + _BLOCK)
        a, b = (axes[0].basis @ planes[:, block] for planes in (first, second))
        _add_squares(a, b, kx, over_z[block], across[block], totals)
    return totals


@jit("void(f8[:, ::1], f8[:, ::1], f8[::1], f8[::1], f8[::1], f8[::1])")
def _add_squares(
    a: Floats, b: Floats, kx: Floats, over_z: Floats, across: Floats, totals: Floats
) -> None:
    aa = bb = gaps = splat(0.0)
    for i in range(len(kx)):
        for k in range(0, len(across), LANES):
            left = len(across) - k
            one, other = load_some(pointer(a[i]), k, left), load_some(pointer(b[i]), k, left)
            weight = load_some(pointer(over_z), k, left) * splat(kx[i])
            weight = weight + load_some(pointer(across), k, left)
            aa, bb = aa + weight * one * one, bb + weight * other * other
            gaps = gaps + weight * (one - other) * (one - other)
    totals[0] += simd.total(aa)
    totals[1] += simd.total(bb)
    totals[2] += simd.total(gaps)


@jit("void(f8[:, :, :, ::1], u1[::1], i8[:, ::1], f8[:, :, ::1])")
def _spread(table: Floats, cases: np.ndarray, nodes: Ints, grid: Floats) -> None:
    """Add each cube's block of the table to the grid, less the planes that lie outside it."""
    _, width, height, depth = table.shape
    values, out = pointer(table), pointer(grid)
    for cube in range(len(cases)):
        x, y, z = nodes[cube, 0], nodes[cube, 1], nodes[cube, 2]
        for i in range(max(-x, 0), min(len(grid) - x, width)):
            for j in range(height):
                at = ((np.int64(cases[cube]) * width + i) * height + j) * depth
                row = ((x + i) * grid.shape[1] + y + j) * grid.shape[2] + z
                for k in range(0, depth, LANES):
                    simd.accumulate(out, row + k, simd.load(values, at + k))


@lru_cache(maxsize=4)
def _table(*splines: tuple[int, int]) -> tuple[Floats, Bools]:
    """For each case, ∫ n_z · each node's spline over its triangles, and whether any is not 0."""
    triangles, owners = case_triangles()
    distinct, which = np.unique(triangles, axis=0, return_inverse=True)
    # Gauss's rule on a square, with one side collapsed to make a triangle.
    nodes, weights = np.polynomial.legendre.leggauss(5 + max(count for count, _ in splines))
    u, v = (grid.ravel() for grid in np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2))
    points = np.column_stack([1 - u, u * (1 - v), u * v]) @ distinct
    areas = np.linalg.det(distinct[:, 1:, :2] - distinct[:, :1, :2]) / 2  # as seen along z
    shares = np.outer(areas, np.outer(weights, weights).ravel() * u / 2)
    x, y, z = (_splines(points[..., at], *spline) for at, spline in enumerate(splines))
    z = np.pad(z * shares[..., None], [(0, 0), (0, 0), (0, -z.shape[2] % LANES)])
    table = np.zeros((256, x.shape[2], y.shape[2], z.shape[2]))
    for number in np.flatnonzero(shares.any(axis=1)):
        table[owners[which.ravel() == number]] += x[number].T[:, None] * y[number].T @ z[number]
    return table, np.asarray(table.any(axis=(1, 2, 3)))


def _splines(places: Floats, refinement: int, order: int) -> Floats:
    """At places from 0 to 1 in a cube, the B-spline of each node that reaches the cube."""
    distinct, which = np.unique(places, return_inverse=True)
    # From the right, the last node's own interval would be empty.
    inside = np.minimum(distinct * refinement, refinement - 1e-13)
    x = inside[:, None] - np.arange(1 - order, refinement + order - 1)
    values = ((x >= 0) & (x < 1)).astype(float)
    for degree in range(1, order):  # the recurrence of Cox and de Boor
        x = x[:, :-1]
        values = (x * values[:, :-1] + (degree + 1 - x) * values[:, 1:]) / degree
    return np.asarray(values[which.reshape(places.shape)])
