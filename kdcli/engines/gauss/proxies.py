"""Few atoms that stand for many: weights on a grid of Chebyshev points, by interpolation."""

import math
from functools import partial

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.gauss.dense import Projection, dense_grid, three_extents
from kdcli.engines.gauss.grid import EXACT_SPACING, bumps, chebyshev_points, live_axes

LONGEST_AXIS = 200
BOX_SIDE = 0.55


def proxies_for(
    low: Floats, high: Floats, width: float, error: float, most: float
) -> tuple[Floats, Projection] | None:
    """Their positions, and the map from atoms to their weights. None if it takes over `most`.

    They are good to `error` for Gaussians of this width or wider.
    """
    if len(low) > 3 or (extents := three_extents(low, high, width)).max() > LONGEST_AXIS:
        return None
    counts = [_points_along(extent, error / 4) for extent in extents.tolist()]
    if math.prod(counts) > most:
        return None
    functions = [partial(_lagrange, count) for count in counts]
    grid = dense_grid(low, high, width, functions, BOX_SIDE, error / 2)
    triples = np.argwhere(np.ones(counts, bool)).copy()
    positions = np.tile(low, (len(triples), 1))
    for source, count, numbers in zip(live_axes(low, high), counts, triples.T, strict=True):
        if source >= 0:
            shares = (1 + chebyshev_points(count)[0][numbers]) / 2
            positions[:, source] += (high - low)[source] * shares
    return positions, Projection(grid, triples)


def _lagrange(count: int, t: Floats) -> Floats:
    return np.polynomial.chebyshev.chebvander(t, count - 1) @ chebyshev_points(count)[1]


def _points_along(extent: float, error: float) -> int:
    if not extent:
        return 1
    points, transform = chebyshev_points(math.ceil(8 * extent) + 30)
    nodes = np.arange(-extent / 2 - 5, extent / 2 + 5, EXACT_SPACING)
    values = bumps(nodes - extent / 2 * points[:, None], EXACT_SPACING)
    sizes = np.sqrt(((transform @ values) ** 2).sum(axis=1))
    sizes[sizes < 1e-14] = 0
    return max(int((2 * sizes[::-1].cumsum() > error).sum()), 1)
