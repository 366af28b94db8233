"""How far a deformation has stretched and squeezed the space round a shape.

Gauges are tiny simplices that are carried along with the shape. Their edges, over their first
length, are the deformation's Jacobian J.
"""

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.workload import scattered

# In widths of the narrowest bump: the side of a gauge, and the distance from one to the next.
_SIDE, _APART = 1e-4, 0.25
_MOST_CANDIDATES = 20_000
# Averages are of this power, so that one small pinch counts.
_POWER = 3


def gauges_on(vertices: Floats, width: float) -> Floats:
    """(m · (d + 1), d): the corners of gauges that are spread evenly over a shape."""
    candidates, dimension = vertices[scattered(len(vertices), _MOST_CANDIDATES)], vertices.shape[1]
    _, chosen = np.unique(np.floor(candidates / (_APART * width)), axis=0, return_index=True)
    corners = _SIDE * width * np.eye(dimension + 1, dimension, -1)
    return np.asarray(candidates[chosen, None] + corners).reshape(-1, dimension)


def strain(gauges: Floats) -> tuple[float, Floats]:
    """√(average |J|² · average |J⁻¹|²) / d - 1, and its gradient for the gauges' corners.

    It is 0 for a shift, a turn or an even scaling, and grows without bound towards a pinch.
    """
    dimension = gauges.shape[1]
    corners = gauges.reshape(-1, dimension + 1, dimension)
    edges = corners[:, 1:] - corners[:, :1]
    inverses = np.linalg.inv(edges).astype(float).mT
    (stretch, by_stretch), (squeeze, by_squeeze) = _average_square(edges), _average_square(inverses)
    product = (stretch * squeeze) ** 0.5 / dimension
    by_edge = product * (by_stretch * edges - by_squeeze * (inverses @ inverses.mT @ inverses))
    gradient = np.concatenate([-by_edge.sum(axis=1, keepdims=True), by_edge], axis=1)
    return product - 1, gradient.reshape(gauges.shape)


def _average_square(matrices: Floats) -> tuple[float, Floats]:
    """The average of the squared norms, and the derivative of its logarithm for each."""
    squares = np.einsum("mij,mij->m", matrices, matrices)[:, None, None]
    powers = (squares / squares.max()) ** _POWER
    return float(squares.max() * powers.mean() ** (1 / _POWER)), powers / powers.sum() / squares
