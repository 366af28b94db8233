"""Make a counterexample smaller: drop its lightest points, then move the rest to deepen it again.

With unit weights w, the least eigenvalue has the gradient 2 w_i Σ_j w_j K'(r_ij) (x_i - x_j)/r_ij.
The effort is counted in operations, not seconds, so that the result does not depend on the load.
"""

import numpy as np

from kdcli.arrays import Floats
from kdcli.definiteness.gram import FAINTEST, distances, least_eigenvector
from kdcli.kernels.catalogue import Kernel

# Up to here, several ways to drop one point are followed at once.
FEW_POINTS = 40
TRIALS = 8
STEPS_FOR_FEW = 100
STEPS_FOR_MANY = 16
MOST_PAIRS = 4e7


def shrink(kernel: Kernel, points: Floats, dimension: int) -> Floats:
    """As few points as could be kept with a negative eigenvalue."""
    random = np.random.default_rng(0)
    weights = least_eigenvector(kernel.profile(distances(points)))
    spare_axes = min(dimension - points.shape[1], 2)
    share, pairs = 0.1, 0
    while len(points) > 3 and pairs < MOST_PAIRS:
        lightest = np.argsort(np.abs(weights), kind="stable")
        if len(points) <= FEW_POINTS:
            dropped, steps = 1, STEPS_FOR_FEW
            kept = np.array([np.delete(lightest, i % len(points)) for i in range(TRIALS)])
        else:
            dropped, steps = max(1, int(share * len(points))), STEPS_FOR_MANY
            kept = lightest[None, dropped:]
        # Trimming alone keeps the pattern's plain coordinates, and points on the edge of a jump.
        depth, moved, vector = _descend(kernel, points[kept], 1)
        if depth <= 0:
            trials = np.pad(points[kept], [(0, 0), (0, 0), (0, spare_axes)])
            # A symmetric pattern is a saddle, which the gradient would never leave.
            trials += 0.02 * _spacing(points) * random.normal(size=trials.shape)
            depth, moved, vector = _descend(kernel, trials, steps)
            pairs += steps * kept.size * kept.shape[1]
            spare_axes *= depth <= 0
        pairs += kept.size * kept.shape[1]
        if depth > 0:
            points, weights = moved, vector
        elif dropped <= 1 + len(points) // 50:
            break
        else:
            share /= 2
    return points


def _spacing(points: Floats) -> float:
    """The typical distance to a nearest neighbour."""
    return float(np.median(np.partition(distances(points), 1)[:, 1]))


def _descend(kernel: Kernel, points: Floats, steps: int) -> tuple[float, Floats, Floats]:
    """Lower the least eigenvalue of each trial (t, n, d). The deepest violation met, and where."""
    spacing = _spacing(points[0])
    best = (0.0, points[0], np.empty(0))
    velocity = np.zeros_like(points)
    for step in range(steps):
        r = np.array([distances(trial) for trial in points])
        grams = kernel.profile(r)
        if not np.isfinite(grams).all():
            break
        weights = np.array([least_eigenvector(gram) for gram in grams])
        energies = (weights[:, None, :] @ grams @ weights[:, :, None]).ravel()
        # Ten times the usual margin leaves room to round the points and the weights.
        depths = -energies - 10 * FAINTEST * weights.shape[1] * np.abs(grams).max()
        if depths.max() > best[0]:
            i = depths.argmax()
            best = (float(depths[i]), points[i], weights[i])
        # A wide difference sees a kink or a jump before a point crosses it.
        stride = 0.05 * spacing * (1 - step / steps)
        widening = np.sqrt(1 + stride / spacing / 2)
        pulls = kernel.profile(r * widening) - kernel.profile(r / widening)
        pulls *= weights[:, None, :] / (r**2 + 1e-12 * spacing**2)
        gradient = pulls.sum(axis=2, keepdims=True) * points - pulls @ points
        # The sign of w_i in place of w_i lets light points move as fast as heavy ones.
        gradient *= np.sign(weights)[:, :, None]
        speed = np.sqrt(np.square(gradient).sum(axis=2).mean(axis=1))[:, None, None]
        velocity = 0.7 * velocity - stride * gradient / (speed + 1e-300)
        points = points + velocity
    return best
