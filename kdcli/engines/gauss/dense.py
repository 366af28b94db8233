"""Atoms summed against a product of one-axis functions that each span a whole box."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from kdcli.arrays import Floats, Ints
from kdcli.engines.gauss import single
from kdcli.engines.gauss.binning import Bins, bin_atoms
from kdcli.engines.gauss.grid import (
    FLAT,
    Axis,
    Grid,
    Staircase,
    chebyshev_table,
    live_axes,
    staircase,
)
from kdcli.engines.gauss.sweeps import sweep
from kdcli.shapes.atoms import Atoms

# From positions along an axis, scaled to [-1, 1], to the value of every function at each.
Functions = Callable[[Floats], Floats]
# In float32, no feature may hold more than this share of κ.
_MOST_IN_ONE_FEATURE = 0.4


def boxes_along(extents: Floats, side: float) -> list[int]:
    """For the three axes, with lengths in widths."""
    return [max(math.ceil(extent / side), 1) for extent in extents.tolist()]


def three_extents(low: Floats, high: Floats, width: float) -> Floats:
    return np.array([(high - low)[i] / width if i >= 0 else 0.0 for i in live_axes(low, high)])


def dense_steps(extents: Floats, side: float, error: float) -> Staircase:
    return staircase((extents / boxes_along(extents, side) / 2).tolist(), error)


def dense_grid(
    low: Floats,
    high: Floats,
    width: float,
    functions: Sequence[Functions],
    side: float,
    error: float,
    gain: float = 1.0,
) -> Grid:
    """Boxes of at most `side` widths, with moments that serve a Gaussian of that width."""
    extents = three_extents(low, high, width)
    steps = dense_steps(extents, side, error)
    axes = []
    for i, (source, count) in enumerate(
        zip(live_axes(low, high), boxes_along(extents, side), strict=True)
    ):
        if source < 0:
            axes.append(FLAT)
            continue
        start, half = float(low[source]), float(extents[i] / count / 2)
        table = chebyshev_table(partial(_in_each_box, functions[i], count), half, steps.terms[i])
        scale = float(count / (high[source] - start))
        axes.append((Axis(source, start, scale, half, 0, count - 1, 0, table.shape[2]), table))
    return Grid.of(axes, steps, gain, small_blocks=True)


def _in_each_box(functions: Functions, count: int, t: Floats) -> Floats:
    return np.array([functions((2 * box + 1 + t) / count - 1) for box in range(count)])


@dataclass(frozen=True, eq=False)
class Projection:
    """Σ a · f_i(x) f_j(y) f_k(z) for each of the triples (i, j, k), with all its channels."""

    grid: Grid
    triples: Ints
    # The Gaussian's width and the error allowed, if the sweeps may be in float32.
    in_single: tuple[float, float] | None = None
    _indices: dict[int, Ints] = field(default_factory=dict, init=False)

    def __call__(self, atoms: Atoms) -> Floats:
        bins = bin_atoms(atoms.positions, self.grid, False)
        if self.in_single and single.suits_atoms(atoms, bins, *self.in_single):
            sums = self._sums(atoms, bins, np.float32, single.gain_for(atoms, self.grid))
            if single.is_spread(sums**2, _MOST_IN_ONE_FEATURE, self.in_single[1]):
                return sums
        return self._sums(atoms, bins, np.float64, 1.0)

    def _sums(self, atoms: Atoms, bins: Bins, real: DTypeLike, gain: float) -> Floats:
        blocks = sweep(atoms, bins, self.grid, 0, len(bins.boxes), real, gain).values
        channels = atoms.weights.shape[1]
        if channels not in self._indices:
            self._indices[channels] = self._locate(channels)
        return np.asarray(np.multiply(blocks.take(self._indices[channels]), 1 / gain, dtype=float))

    def _locate(self, channels: int) -> Ints:
        """Where the features lie. Every box reaches every block, so the blocks fill a grid."""
        sides = [axis.side for axis in self.grid.axes]
        places, (x, y, z) = (part.T[..., None] for part in np.divmod(self.triples, sides))
        shape = *-(-self.grid.windows // sides), *self.grid.block_shape(channels)
        return np.ravel(np.ravel_multi_index((*places, x, y, np.arange(channels), z), shape))
