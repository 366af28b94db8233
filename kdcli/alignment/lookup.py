"""The reference's field u(x) = Σ exp(-|x - y|²/w²) b, tabulated so that κ costs a look-up an atom.

Atoms are spread on a grid by cubic B-splines, the grid is blurred, and the same splines read it.
Positions have three coordinates here, with 0 on any axis that the shapes lack. A node's channels
fill one vector of eight lanes.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from kdcli.arrays import Doubles, Floats, aligned_empty
from kdcli.runtime import simd
from kdcli.runtime.jit import inlined, inner, jit
from kdcli.runtime.simd import LANES, accumulate, fma, load, pointer, splat
from kdcli.shapes.atoms import Atoms

Four = tuple[float, float, float, float]
Stacks = Annotated[Floats, "f8[:, :, :, ::1]"]

_NODES_PER_WIDTH = 3  # the field is then good to about 1e-3, and its errors average out
_REACH = 3  # in widths; the Gaussian has fallen to 1e-4
_MOST_NODES, _MOST_ALONG_AN_AXIS = 500_000, 256  # 32 MB


class Lookup(NamedTuple):
    nodes: Stacks  # (z, y, x, LANES), with one layer along an axis that the shapes lack
    corner: Doubles  # the position of the first node
    spacing: float


def narrowest_width(atoms: Atoms, dimension: int, wanted: float) -> float:
    """`wanted`, or the first width above it whose lookup is not too large."""
    spans = np.ptp(atoms.positions, axis=0)[:dimension]
    width = max(wanted, spans.max() * _NODES_PER_WIDTH / _MOST_ALONG_AN_AXIS)
    while ((spans / width + 2 * _REACH) * _NODES_PER_WIDTH).prod() > _MOST_NODES:
        width *= 1.1
    return float(width)


def tabulate(atoms: Atoms, dimension: int, width: float) -> Lookup:
    spacing, used = width / _NODES_PER_WIDTH, np.arange(3) < dimension
    # With a node at the origin, a shape and its mirror image have mirrored lookups.
    margin = _REACH * _NODES_PER_WIDTH
    first = (np.floor(atoms.positions.min(axis=0) / spacing) - margin) * used
    last = (np.ceil(atoms.positions.max(axis=0) / spacing) + margin) * used
    grid = np.zeros((*(last - first + 1).astype(int)[::-1], LANES))
    _spread(atoms.positions / spacing - first, atoms.weights, grid)
    # In units of the spacing, each of the two splines adds a variance of 1/3 to the blur's.
    whole = _NODES_PER_WIDTH**2 / 2
    variance = whole - 2 / 3
    for axis in range(3 - dimension, 3):
        steps = np.arange(grid.shape[axis])
        blur = np.exp(-((steps[:, None] - steps) ** 2) / (2 * variance))
        blur *= math.sqrt(whole / variance) * (blur > 1e-30)  # tiny numbers slow the processor
        rows = grid.reshape(math.prod(grid.shape[:axis]), len(steps), -1)
        grid = (blur @ rows).reshape(grid.shape)
    nodes = aligned_empty(grid.size).reshape(grid.shape)
    nodes[...] = grid
    return Lookup(nodes, first * spacing, spacing)


@inlined
def _spline(place: float, nodes: int) -> tuple[int, int, Four, Four]:
    """The first node that a place touches, how many it touches, their weights and their slopes."""
    if nodes == 1:
        return 0, 1, (1.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0)
    if not 1 <= place < nodes - 2:
        return 0, 0, (0.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0)
    node = int(place)
    t = place - node
    s = 1 - t
    slopes = -0.5 * s * s, t * (1.5 * t - 2), s * (2 - 1.5 * s), 0.5 * t * t
    return node - 1, 4, spline_weights(t), slopes


@inlined
def spline_weights(t: float) -> Four:
    """Of the four nodes round a place that lies `t` of the way from the second to the third."""
    s, sixth = 1 - t, 1 / 6
    return s**3 * sixth, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t**3 * sixth


@jit("void(f8[:, ::1], f8[:, ::1], f8[:, :, :, ::1])")
def _spread(places: Floats, weights: Floats, grid: Floats) -> None:
    layers, rows, columns, _ = grid.shape
    for n in range(len(places)):
        weight = simd.load_some(pointer(weights), n * weights.shape[1], weights.shape[1])
        x, _, along_x, _ = _spline(places[n, 0], columns)
        y, count_y, along_y, _ = _spline(places[n, 1], rows)
        z, count_z, along_z, _ = _spline(places[n, 2], layers)
        for k in range(count_z):
            for j in range(count_y):
                for i in range(4):
                    node = ((z + k) * rows + y + j) * columns + x + i
                    share = along_z[k] * along_y[j] * along_x[i]
                    accumulate(pointer(grid), node * LANES, weight * splat(share))


@inner
def overlap(table: Lookup, atoms: Atoms, pose: Floats, moments: Floats) -> float:
    """κ between the lookup's shape and these atoms in a pose (see `climbing`), and its moments."""
    (nodes, corner, spacing), (positions, weights) = table, atoms
    layers, rows, columns, _ = nodes.shape
    lookup, turn, twist = pointer(nodes), pointer(pose[1]), pointer(moments[1])
    kappa, per_length, pitch = splat(0.0), 1 / spacing, columns * LANES
    for at in range(0, 2 * LANES * LANES, LANES):
        simd.store(pointer(moments), at, splat(0.0))
    for n in range(len(positions)):
        p, q, r = positions[n, 0], positions[n, 1], positions[n, 2]
        x = p * pose[0, 0, 0] + q * pose[0, 1, 0] + r * pose[0, 2, 0] + pose[0, 3, 0]
        y = p * pose[0, 0, 1] + q * pose[0, 1, 1] + r * pose[0, 2, 1] + pose[0, 3, 1]
        z = p * pose[0, 0, 2] + q * pose[0, 1, 2] + r * pose[0, 2, 2] + pose[0, 3, 2]
        i, count_x, along_x, slope_x = _spline((x - corner[0]) * per_length, columns)
        j, count_y, along_y, slope_y = _spline((y - corner[1]) * per_length, rows)
        k, count_z, along_z, slope_z = _spline((z - corner[2]) * per_length, layers)
        if count_x * count_y * count_z == 0:
            continue
        u = u_x = u_y = u_z = splat(0.0)
        step = pitch if count_y > 1 else 0
        for layer in range(count_z):
            at = ((k + layer) * rows + j) * pitch + i * LANES
            value = value_x = value_y = splat(0.0)
            for row in range(4):
                line = line_x = splat(0.0)
                for column in range(4):
                    node = load(lookup, at + row * step + column * LANES)
                    line = fma(node, splat(along_x[column]), line)
                    line_x = fma(node, splat(slope_x[column]), line_x)
                value = fma(line, splat(along_y[row]), value)
                value_x = fma(line_x, splat(along_y[row]), value_x)
                value_y = fma(line, splat(slope_y[row]), value_y)
            share = splat(along_z[layer])
            u, u_z = fma(value, share, u), fma(value, splat(slope_z[layer]), u_z)
            u_x, u_y = fma(value_x, share, u_x), fma(value_y, share, u_y)
        turned = splat(0.0)
        for channel in range(weights.shape[1]):
            weight = splat(weights[n, channel])
            turned = fma(weight, load(turn, channel * LANES), turned)
            accumulate(twist, channel * LANES, weight * u)
        kappa = fma(turned, u, kappa)
        turned = turned * splat(per_length)
        forces = simd.total(turned * u_x), simd.total(turned * u_y), simd.total(turned * u_z)
        for axis in range(3):
            moments[0, 0, axis] += p * forces[axis]
            moments[0, 1, axis] += q * forces[axis]
            moments[0, 2, axis] += r * forces[axis]
            moments[0, 3, axis] += forces[axis]
    return float(simd.total(kappa))
