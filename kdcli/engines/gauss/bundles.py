"""The features of several Gaussians, from one pass over the atoms.

The pass lifts a shape onto the lattice of one narrow Gaussian. A wider Gaussian is a blur of that
one, so its eigenfunctions are sums of the lattice's bumps, and take a matrix product for each axis.
Narrow Gaussians have many eigenfunctions each, and share one Fourier series instead.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.engines.gauss.dense import Functions, three_extents
from kdcli.engines.gauss.grid import bumps, chebyshev_points
from kdcli.engines.gauss.lattice import Lattice
from kdcli.engines.gauss.mercer import Basis
from kdcli.shapes.atoms import Atoms

_SMALL_GRID = 4000
# About how many directions wider Gaussians add to those of the narrowest.
_MORE_DIRECTIONS = 4


class _Step(NamedTuple):
    """From values on a grid to their sums against products of one-axis functions."""

    factors: list[Floats]  # for each axis, (nodes, functions)
    kept: Ints  # the triples of functions that are features; with none, the sums replace the grid
    gains: Floats
    # Each step in float32 adds about 1.3e-7 of the norm, so a chain of them would add too much.
    in_single: bool = False


class Waves(NamedTuple):
    """Gaussians as a Fourier series, up to the frequency `band`.

    The series repeats the box with a `gap` between its copies, which the Gaussians must not cross.
    """

    widths: Floats
    weights: Floats
    gap: float
    band: float

    def size(self, extents: Floats) -> float:
        """About how many waves lie within the band."""
        periods = extents[extents > 0] + self.gap
        ball = (1, 2, math.pi, 4 * math.pi / 3)[len(periods)]
        return ball * math.prod((self.band * periods / (2 * math.pi)).tolist())

    def step(self, lattice: Lattice) -> _Step:
        factors, squares, spectra, width = [], np.zeros(1), [], lattice.width
        for extent, nodes in _axes(lattice):
            period = extent * width + self.gap
            # The constant, then a sine and a cosine at each frequency.
            n = np.arange(2 * int(self.band * period / (2 * math.pi)) + 1 if extent else 1)
            frequencies = 2 * math.pi / period * ((n + 1) // 2)
            waves = np.cos(np.outer(nodes * width, frequencies) - n % 2 * math.pi / 2)
            squares = np.add.outer(squares, frequencies**2).ravel()
            spectrum = np.exp(-np.outer(frequencies**2, self.widths**2 - width**2) / 4)
            # Each Gaussian's spectrum is taken over the lattice's own, which is in the sums.
            scales = lattice.spacing * self.widths / period if extent else 1.0
            factors.append(waves * np.sqrt(1 + (n > 0)))
            spectra.append(spectrum * scales)
        x, y, z = spectra
        kept = np.flatnonzero(squares <= self.band**2)
        gains = np.sqrt((x[:, None] * y * self.weights @ z.T).ravel()[kept])
        triples = np.stack(np.unravel_index(kept, (len(x), len(y), len(z))), axis=1)
        return _Step(list(factors), triples, gains, lattice.in_single)


def blur_spacing(ratio: float, error: float) -> float:
    """The widest spacing at which a lattice gives a Gaussian `ratio` times as wide as its own.

    A bump of the wider one is an integral of the lattice's bumps, and the trapezoid rule errs on
    it by exp(-(2π / spacing)² (1 - ratio⁻²) / 8) on each side of each axis.
    """
    return 2 * math.pi * math.sqrt((1 - ratio**-2) / 8 / math.log(10 / error))


@dataclass(frozen=True)
class Bundle:
    lattice: Lattice  # of weight 1
    steps: list[_Step]

    @classmethod
    def of(
        cls,
        bases: Sequence[Basis],
        weights: Sequence[float],
        error: float,
        lattice: Lattice,
        waves: Waves | None = None,
    ) -> "Bundle":
        """The bases share the lattice's box, and run from the widest Gaussian to the narrowest."""
        cutoff = max(error / 30, 1e-15)
        axes = [
            _AlongAxis.of(extent, nodes, lattice.spacing, [b.functions[i] for b in bases], cutoff)
            for i, (extent, nodes) in enumerate(_axes(lattice))
        ]
        steps = [waves.step(lattice)] if waves else []
        for n in reversed(range(len(bases))):
            # The Gaussians still to come span few directions, so a large grid shrinks to those.
            size = math.prod(len(axis.sums) for axis in axes)
            ranks = [axis.factor(n).shape[1] for axis in axes]
            few = math.prod(rank + _MORE_DIRECTIONS * (rank > 1) for rank in ranks)
            if n and size > max(_SMALL_GRID, 2 * few):
                spans, shrunk = zip(*(axis.shrunk(n, 3 * cutoff) for axis in axes), strict=True)
                nothing = np.empty((0, 3), np.int64), np.empty(0)
                steps, axes = [*steps, _Step(list(spans), *nothing)], list(shrunk)
            factors, kept = [axis.factor(n) for axis in axes], bases[n].triples
            steps.append(_Step(factors, kept, np.full(len(kept), math.sqrt(weights[n]))))
        return cls(lattice, steps)

    def __call__(self, atoms: Atoms) -> Floats:
        (values, gain), channels = self._on_nodes(atoms), atoms.weights.shape[1]
        end = sum(len(step.kept) for step in self.steps)
        features = np.empty((end, channels))
        for factors, kept, gains, in_single in self.steps:
            values = values if in_single else values.astype(float, copy=False)
            sums, start = _contracted(values, factors), end - len(kept)
            i, j, k = kept.T
            np.multiply(sums[i, j, :, k], (gains / gain)[:, None], out=features[start:end])
            values, end = values if len(kept) else sums, start
        return features.ravel()

    def _on_nodes(self, atoms: Atoms) -> tuple[Floats, float]:
        """(x, y, channels, z): the lattice's features times a gain, and 0 where no block is."""
        layers, gain = self.lattice.swept(atoms)
        x, y, channels, z = self.lattice.grid.block_shape(atoms.weights.shape[1])
        counts = [len(factor) for factor in self.steps[0].factors]
        i, j, k = (-(-count // side) for count, side in zip(counts, (x, y, z), strict=True))
        values = np.zeros((i, x, j, y, channels, k, z), layers[0].values.dtype)
        # As one item, a run along z is copied several times as fast.
        run = np.dtype((np.void, z * values.itemsize))
        runs = values.view(run)[..., 0].transpose(0, 2, 5, 1, 3, 4)
        for places, blocks, _ in layers:
            runs[tuple(places.T)] = blocks.view(run).reshape(-1, x, y, channels)
        return values.reshape(i * x, j * y, channels, k * z), gain


def _contracted(values: Floats, factors: Sequence[Floats]) -> Floats:
    """Σ values[a, b, c, d] x[a, i] y[b, j] z[d, k], as [i, j, c, k], in the precision of `values`.

    `values` may have spare nodes after those of the factors x, y and z.
    """
    x, y, z = (factor.astype(values.dtype, copy=False) for factor in factors)
    _, across, channels, along = values.shape
    rows = values[: len(x)].reshape(-1, along)[:, : len(z)] @ z
    strips = y.T @ rows.reshape(len(x), across, -1)[:, : len(y)]
    sums = x.T @ strips.reshape(len(x), -1)
    return np.asarray(sums).reshape(x.shape[1], y.shape[1], channels, -1)


def _axes(lattice: Lattice) -> list[tuple[float, Floats]]:
    """The box's extent along each of three axes, and the nodes about its middle, in widths."""
    extents, axes = three_extents(lattice.low, lattice.high, lattice.width).tolist(), []
    for extent, axis in zip(extents, lattice.grid.axes, strict=True):
        numbers = np.arange(axis.last * axis.stride + axis.window) - (axis.window - 1) / 2
        axes.append((extent, numbers * lattice.spacing + axis.half_side - extent / 2))
    return axes


class _AlongAxis(NamedTuple):
    """The eigenfunctions of the Gaussians still to come, side by side, along one axis."""

    values: Floats  # (points of the box, functions)
    sums: Floats  # (nodes, functions): each function as a sum of the grid's own
    ends: list[int]  # of each Gaussian's functions

    @classmethod
    def of(
        cls, extent: float, nodes: Floats, spacing: float, sets: Sequence[Functions], cutoff: float
    ) -> "_AlongAxis":
        """With the smallest sums of the nodes' bumps that give the functions on the box."""
        t = chebyshev_points(2 * len(nodes))[0]
        design = bumps(nodes - extent / 2 * t[:, None], spacing) if extent else np.ones((len(t), 1))
        each = [functions(t) for functions in sets]
        sums = np.asarray(np.linalg.lstsq(design, np.hstack(each), rcond=cutoff)[0], float)
        return cls(np.hstack(each), sums, [0, *accumulate(own.shape[1] for own in each)])

    def factor(self, n: int) -> Floats:
        return self.sums[:, self.ends[n] : self.ends[n + 1]]

    def shrunk(self, n: int, cutoff: float) -> tuple[Floats, "_AlongAxis"]:
        """The fewest functions that span the Gaussians up to n, and those as sums of the few."""
        end = self.ends[n + 1]
        _, sizes, mixes = np.linalg.svd(self.values[:, :end], full_matrices=False)
        mixes = mixes[sizes > cutoff]
        return self.sums[:, :end] @ mixes.T, self._replace(sums=mixes)
