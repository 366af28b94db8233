"""Boxes, the Chebyshev moments to take in each, and the tables that turn moments into features.

The Gaussian's lifting map is a product over axes, so along each axis a table holds the Chebyshev
coefficients of every feature that a box touches. There are always three axes; flat ones come first.

What is expanded is a feature times exp(u²), with u in widths from the box's middle, and the
moments carry exp(-u²) to match. That shrinks coefficient n by about 2^(n/2).
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, Ints, WholeRows, Wholes, aligned_zeros
from kdcli.runtime.products import NODE_TILE, ROWS
from kdcli.runtime.simd import LANES

# Enough for a box 2.2 widths wide, the widest that is planned, to be exact to rounding.
MOST_TERMS = 32
# A lattice this fine (in widths) aliases by exp(-(π / 2 / 0.17)²) = 1e-37, whose root is rounding.
EXACT_SPACING = 0.17
# A coefficient below this is the rounding of the transform that found it: about 20 times 2^-52.
_NOISE = 4e-15


def bumps(offsets: Floats, spacing: float) -> Floats:
    """g on a lattice: K(x, y) = Σ g(z - x) g(z - y) over its nodes z. Lengths are in widths."""
    return np.asarray(math.sqrt(spacing) * (4 / math.pi) ** 0.25 * np.exp(-2 * offsets**2))


def chebyshev_table(features: Callable[[Floats], Floats], half_side: float, terms: int) -> Floats:
    """(..., terms, features), from a function of t in [-1, 1] with values (..., t, features)."""
    nodes, transform = chebyshev_points(MOST_TERMS + 8)
    return np.asarray(transform[:terms] * np.exp((half_side * nodes) ** 2) @ features(nodes))


@lru_cache(maxsize=16)
def chebyshev_points(count: int) -> tuple[Floats, Floats]:
    """The points, and the matrix that takes values at them to Chebyshev coefficients."""
    angles = np.pi * (np.arange(count) + 0.5) / count
    transform = np.cos(np.outer(np.arange(count), angles)) * 2 / count
    transform[0] /= 2
    return np.cos(angles), transform


class Staircase(NamedTuple):
    """The moments T_j(x) T_k(y) T_l(z) that matter.

    The pairs (j, k) are sorted by how many terms in l they have, from the most down, and are
    multiplied in groups of ROWS.
    """

    terms: Wholes  # (3,) along each axis
    pairs: WholeRows  # (groups · ROWS, 3): j, k, and the pair's rank in the order of (j, k)
    depths: Wholes  # for each group, the terms in l
    runs: Wholes  # for each j, the terms in k


def staircase(half_sides: Sequence[float], error: float) -> Staircase:
    """The fewest moments that place a lone atom within `error`, even in a box's corner."""
    # Rounding to the safe side lets nearby requests share one answer.
    sides = tuple(2 ** (math.ceil(16 * math.log2(a)) / 16) if a else 0.0 for a in half_sides)
    return _staircase(sides, 2 ** (math.floor(2 * math.log2(error)) / 2))


@lru_cache(maxsize=256)
def _overlaps(half_side: float) -> Floats:
    """|<c_m, c_n>| for the Chebyshev coefficients of the lifting map along one axis."""
    if not half_side:
        return np.ones((1, 1))
    nodes = np.arange(-40, 41) * EXACT_SPACING
    table = chebyshev_table(
        lambda t: bumps(nodes - half_side * t[:, None], EXACT_SPACING), half_side, MOST_TERMS
    )
    sizes = np.sqrt((table**2).sum(axis=1))
    table = table[: 1 + np.flatnonzero(sizes > _NOISE * math.exp(half_side**2)).max()]
    return np.abs(table @ table.T)


@lru_cache(maxsize=1024)
def _staircase(half_sides: tuple[float, ...], error: float) -> Staircase:
    overlaps = [_overlaps(a) for a in half_sides]
    x, y, z = (np.maximum.accumulate(np.sqrt(o.diagonal())[::-1])[::-1] for o in overlaps)
    sizes = x[:, None, None] * y[:, None] * z

    def loss(least: float) -> float:
        dropped = (sizes < least).astype(float)
        mixed = overlaps[1] @ dropped @ overlaps[2]
        return math.sqrt((overlaps[0] @ mixed.reshape(len(x), -1)).ravel() @ dropped.ravel())

    # Bisect for the size of the least moment that is kept. Only `high` may break the bound.
    low, high = error / 1024, min(error, sizes[0, 0, 0])
    for _ in range(6):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if loss(middle) <= error else (low, middle)
    depths = (sizes >= low).sum(axis=2)
    j, k = np.nonzero(depths)
    order = np.argsort(-depths[j, k], kind="stable")
    pairs = np.zeros((-(-len(j) // ROWS) * ROWS, 3), np.int64)
    pairs[:, 2] = len(j)  # padding goes to a spare row
    pairs[: len(j)] = np.stack([j[order], k[order], order], axis=1)
    terms = np.array([j.max() + 1, k.max() + 1, depths[0, 0]])
    return Staircase(terms, pairs, depths[j, k][order][::ROWS].copy(), np.bincount(j))


class Axis(NamedTuple):
    """How one axis is cut into boxes, and which features each box reaches."""

    source: int  # the atoms' coordinate, or -1 for a flat axis
    anchor: float  # where box 0 starts
    scale: float  # boxes to a unit of length
    half_side: float  # of a box, in widths
    first: int  # the range of boxes
    last: int
    stride: int  # from one box's first feature to the next one's; 0 if each box reaches them all
    window: int  # the features that a box reaches
    side: int = 1  # the features along a block


FLAT = Axis(-1, 0.0, 1.0, 0.0, 0, 0, 0, 1), np.ones((1, 1, 1))


class Grid(NamedTuple):
    axes: tuple[Axis, Axis, Axis]
    steps: Staircase
    tables: Floats  # (3, boxes, terms, features), with a vector of zeros or more at each end
    gain: float  # on every feature, and already in the tables

    @classmethod
    def of(
        cls, axes: Sequence[tuple[Axis, Floats]], steps: Staircase, gain: float, small_blocks: bool
    ) -> "Grid":
        """From each axis and its tables. With a stride, all of its boxes share one table."""
        count, terms, features = np.max([table.shape for _, table in axes], axis=0)
        size = (3, count, padded(terms, ROWS), padded(features, LANES) + 2 * LANES)
        tables = aligned_zeros(math.prod(size)).reshape(size)
        for room, (_, table) in zip(tables[..., LANES:], axes, strict=True):
            room[tuple(map(slice, table.shape))] = table
        tables[2] *= gain
        sides = block_sides(sum(axis.source >= 0 for axis, _ in axes), small_blocks)
        x, y, z = (axis._replace(side=side) for (axis, _), side in zip(axes, sides, strict=True))
        return cls((x, y, z), steps, tables, gain)

    @property
    def windows(self) -> Ints:
        return np.array([axis.window for axis in self.axes])

    def block_shape(self, channels: int) -> tuple[int, int, int, int]:
        """Features come in blocks, indexed by x, y, channel, z."""
        x, y, z = self.axes
        return x.side, y.side, channels, z.side


def block_sides(live: int, small: bool) -> tuple[int, int, int]:
    """Small blocks follow a surface closely, which repays their upkeep only in a long run."""
    side = NODE_TILE if small and live == 3 else LANES
    return side if live == 3 else 1, side if live > 1 else 1, LANES


def padded(count: int, unit: int) -> int:
    return -(-int(count) // unit) * unit


def live_axes(low: Floats, high: Floats) -> list[int]:
    """The coordinate on each of the three axes, or -1."""
    return [-1, -1, -1, *np.flatnonzero(high > low).tolist()][-3:]
