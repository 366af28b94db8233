"""What is known of a job before it runs: how many atoms, and how closely they crowd."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.engines.features import squared_distances

_SAMPLE = 256
# Fewer pairs than this say little of a radius, and are mostly atoms of one sampled cell.
_LEAST_PAIRS = 100
# A ball of this radius holds about as much of a curve, a surface or a solid as a cell of side 1.
_CELL_RADIUS = 0.46


def scattered(count: int, most: int) -> Ints:
    """Up to `most` fixed indices. A stride could fall in step with the rows of a mesh."""
    if count <= most:
        return np.arange(count)
    picks = np.sort((np.arange(most) ** 2 * 0.6180339887498949 % 1 * count).astype(np.int64))
    return np.asarray(picks[np.diff(picks, prepend=-1) > 0])


@dataclass(frozen=True)
class Sample:
    """Some or all of the positions of a shape that has `atoms` atoms."""

    positions: Floats
    atoms: float

    @cached_property
    def _crowding(self) -> tuple[Floats, Floats]:
        """log r against the log of the share of pairs of atoms within r."""
        points = self.positions[scattered(len(self.positions), _SAMPLE)]
        squares = squared_distances(points, points)
        # The squared distances are counted by their binary exponent, which starts at bit 52.
        tallies = np.bincount(squares[np.tri(len(points), k=-1, dtype=bool)].view(np.int64) >> 52)
        counts = tallies.cumsum()
        seen = np.flatnonzero((tallies > 0) & (counts >= min(_LEAST_PAIRS, tallies.sum())))
        if len(seen) < 2:
            return np.zeros(1), np.zeros(1)
        radii, shares = (seen - 1022) * math.log(2) / 2, np.log(counts[seen] / counts[-1])
        # Below what the sample resolves, the shape is taken to keep its dimension.
        last = min(len(seen) - 1, 4)
        slope = min(max((shares[last] - shares[0]) / (radii[last] - radii[0]), 0.8), 12)
        return np.append(radii[0] - 50, radii), np.append(shares[0] - 50 * slope, shares)

    def share_within(self, radius: float) -> float:
        return math.exp(np.interp(math.log(max(radius, 1e-300)), *self._crowding))

    def radius_holding(self, atoms: float) -> float:
        return math.exp(np.interp(math.log(atoms / self.atoms), *self._crowding[::-1]))

    def cells(self, side: float) -> float:
        """How many cells of this side the shape occupies."""
        room = 1 / self.share_within(_CELL_RADIUS * side)
        return -room * math.expm1(-self.atoms / room)


@dataclass(frozen=True)
class Workload:
    samples: Sequence[Sample]  # each stands for an equal share of the shapes
    channels: int
    low: Floats
    high: Floats
    shapes: int
    pairs: float
    atoms: float  # in the average shape
    memory: float
    in_bands: bool = False  # whether each shape is lifted and kept, even if there are only two

    @property
    def is_pair(self) -> bool:
        return self.shapes == 2 and not self.in_bands

    @property
    def atoms_size(self) -> float:
        return 8 * self.atoms * (len(self.low) + self.channels)

    @cached_property
    def diameter(self) -> float:
        return math.hypot(*(self.high - self.low).tolist())

    def share_within(self, radius: float, margin_in_atoms: float = 0.0) -> float:
        """Of all pairs of atoms. The margin is the width of a patch of that many atoms."""
        near = whole = 0.0
        for sample in self.samples:
            margin = 2.1 * sample.radius_holding(margin_in_atoms) if margin_in_atoms else 0.0
            near += sample.atoms**2 * sample.share_within(radius + margin)
            whole += sample.atoms**2
        return near / whole

    def cells(self, side: float) -> float:
        return sum(sample.cells(side) for sample in self.samples) / len(self.samples)
