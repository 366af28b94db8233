"""The last steps on the kernel's own gradient, for a kernel or a σ that no lookup holds."""

from functools import partial

import numpy as np

from kdcli.alignment.climbing import POSE
from kdcli.alignment.coarse import PrincipalAxes, coarsened
from kdcli.alignment.poses import posed
from kdcli.arrays import Floats
from kdcli.engines.direct.field import field_and_slope, field_at
from kdcli.kernels import smoothness
from kdcli.kernels.catalogue import Kernel
from kdcli.runtime.workers import SERIAL
from kdcli.shapes.atoms import Atoms

_MOST_PAIRS = 4e6  # in one sum, which then takes about 20 ms
_FAINT = 1e-5  # pairs are skipped where the kernel is below this share of its peak
_DIFFERENCE = 1e-3  # of σ


def affordable_side(
    atoms: Atoms, axes: PrincipalAxes, kernel: Kernel, sigma: float, side: float
) -> float:
    """The least grid, from `side` up, on which these atoms have few enough pairs within reach."""
    reach = sigma * smoothness.reach(kernel, _FAINT * smoothness.peak(kernel, 1.0))
    within_reach = min(reach / (2 * axes.radius or reach), 1.0) ** 2 if reach < np.inf else 1.0
    while within_reach * len(coarsened(atoms, axes, side).positions) ** 2 > _MOST_PAIRS:
        side *= 1.3
    return side


def exact_overlap(
    kernel: Kernel, sigma: float, fixed: Atoms, moving: Atoms, pose: Floats
) -> tuple[float, Floats]:
    """κ between the fixed atoms and the moving ones in a pose, and its moments."""
    points, weights = posed(moving, pose)
    if kernel.derivative is None:
        at = partial(field_at, kernel, sigma, fixed, workers=SERIAL, error=_FAINT)
        step = _DIFFERENCE * sigma
        differences = [at(points + offset) - at(points - offset) for offset in step * np.eye(3)]
        field, slopes = at(points), np.stack(differences, axis=2) / (2 * step)
    else:
        field, slopes = field_and_slope(kernel, sigma, fixed, points, SERIAL, error=_FAINT)
    forces, channels = np.einsum("ic,icd->id", weights, slopes), weights.shape[1]
    moments = np.zeros(POSE)
    moments[0, :3, :3], moments[0, 3, :3] = moving.positions.T @ forces, forces.sum(axis=0)
    moments[1, :channels, :channels] = moving.weights.T @ field
    return float((weights * field).sum()), moments
