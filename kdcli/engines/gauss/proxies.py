"""Few atoms that stand for many: weights on a grid of Chebyshev points, by interpolation."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.engines.gauss.dense import Projection, dense_grid, three_extents
from kdcli.engines.gauss.grid import EXACT_SPACING, Grid, bumps, chebyshev_points, live_axes
from kdcli.shapes.atoms import Atoms

LONGEST_AXIS = 200
BOX_SIDE = 0.55


@dataclass(frozen=True)
class Proxies:
    low: Floats
    high: Floats
    grid: Grid

    @property
    def counts(self) -> Ints:
        """The points along each of three axes."""
        return self.grid.windows

    @property
    def positions(self) -> Floats:
        positions = np.empty((*self.counts, len(self.low)))
        positions[:] = self.low
        for axis, source in enumerate(live_axes(self.low, self.high)):
            if source >= 0:
                shares = (1 + chebyshev_points(self.counts[axis])[0]) / 2
                along = self.low[source] + (self.high - self.low)[source] * shares
                np.moveaxis(positions[..., source], axis, -1)[:] = along
        return positions.reshape(-1, len(self.low))

    @cached_property
    def _triples(self) -> Ints:
        return np.argwhere(np.ones(self.counts, bool)).copy()

    def weights(self, atoms: Atoms) -> Floats:
        return Projection(self.grid, self._triples)(atoms).reshape(len(self._triples), -1)


def proxies_for(
    low: Floats, high: Floats, width: float, error: float, most: float
) -> Proxies | None:
    """Good to `error` for Gaussians of this width or wider. None if it takes over `most` points."""
    if len(low) > 3 or (extents := three_extents(low, high, width)).max() > LONGEST_AXIS:
        return None
    counts = [_points_along(extent, error / 4) for extent in extents.tolist()]
    if math.prod(counts) > most:
        return None
    functions = [partial(_lagrange, count) for count in counts]
    return Proxies(low, high, dense_grid(low, high, width, functions, BOX_SIDE, error / 2))


def _lagrange(count: int, t: Floats) -> Floats:
    return (
        np.cos(np.outer(np.arccos(np.clip(t, -1, 1)), np.arange(count)))
        @ chebyshev_points(count)[1]
    )


def _points_along(extent: float, error: float) -> int:
    if not extent:
        return 1
    points, transform = chebyshev_points(math.ceil(8 * extent) + 30)
    nodes = np.arange(-extent / 2 - 5, extent / 2 + 5, EXACT_SPACING)
    values = bumps(nodes - extent / 2 * points[:, None], EXACT_SPACING)
    sizes = np.sqrt(((transform @ values) ** 2).sum(axis=1))
    sizes[sizes < 1e-14] = 0
    return max(int((2 * sizes[::-1].cumsum() > error).sum()), 1)
