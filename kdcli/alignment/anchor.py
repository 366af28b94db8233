"""The reference as the search sees it: its field, tabulated once for each width.

For a kernel or a σ that no lookup holds, the last steps take the kernel's own gradient.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kdcli.alignment import stages
from kdcli.alignment.climbing import POSE, measure
from kdcli.alignment.coarse import PrincipalAxes, coarsened, principal_axes
from kdcli.alignment.lookup import narrowest_width, tabulate
from kdcli.alignment.poses import Motions, posed
from kdcli.arrays import Floats
from kdcli.engines.direct.field import field_at, without_weights
from kdcli.kernels import smoothness
from kdcli.kernels.catalogue import Kernel
from kdcli.runtime.workers import SERIAL
from kdcli.shapes.atoms import Atoms

# From the quadrature's error to a shape's atoms, with three coordinates.
Source = Callable[[float], Atoms]

_MANY_ATOMS = 20_000  # past this, the finest grids are widened, by up to a factor of 2
_CLOSE_WIDTHS = 0.4  # of a halving: no lookup is made for a width this near to the next
_MOST_PAIRS = 4e6  # in one sum, which then takes about 20 ms
_FAINT = 1e-5  # pairs are skipped where the kernel is below this share of its peak
_DIFFERENCE = 1e-3  # of σ


class Exact(NamedTuple):
    """What the last steps need, where the last lookup is not the kernel itself."""

    atoms: Atoms
    side: float
    width: float


class Anchor:
    """Any number of threads may align shapes to one anchor."""

    def __init__(
        self, source: Source, motions: Motions, kernel: Kernel, sigma: float, width: float
    ) -> None:
        """`width` is that of the Gaussian which stands in for the kernel."""
        self.motions, self.kernel, self.sigma = motions, kernel, sigma
        rough, dimension = source(stages.ROUGH_ERROR), motions.dimension
        self.schedule = stages.IN_SPACE if dimension == 3 else stages.IN_THE_PLANE
        self.axes = axes = principal_axes(rough, dimension)
        self.radius = radius = axes.radius or width
        # The lookups lie along the principal axes, which makes them small and the search the same
        # in every pose.
        self.home = home = motions.into(axes)
        widest = stages.WIDEST * radius
        last = narrowest_width(posed(rough, home), dimension, min(width, radius))
        halvings = math.ceil(max(math.log2(widest / last) - _CLOSE_WIDTHS, 0))
        self.widths: list[float] = np.geomspace(last, widest, halvings + 1)[::-1].tolist()
        # A step is at most a width long, and so turns even a thin shape by under 2 radians.
        self.generators = motions.generators(axes.spreads, self.widths[0] / 2)

        self.fine_unit = min(last, widest)
        count = len(self.fine(rough, axes).positions)
        self.thinned = count > _MANY_ATOMS
        self.fine_unit *= float(np.clip(math.sqrt(count / _MANY_ATOMS), 1, 2))
        fine, finest = self.fine(rough, axes), self.finest(source, rough, axes)
        self.atoms = posed(fine, home)
        self.lookups = [
            tabulate(posed(finest, home) if each == last else self.atoms, dimension, each)
            for each in self.widths
        ]
        # The lookup errs a little. Taking that off the gradient lets a copy land exactly.
        self.kappa, self.bias = measure(home, finest, self.lookups[-1], self.generators)
        self.fine_kappa = measure(home, fine, self.lookups[-1], self.generators)[0]
        self.wide_kappa = measure(home, fine, self.lookups[0], self.generators)[0]

        self.exact: Exact | None = None
        if not (kernel.is_gaussian and math.isclose(last, width)):
            width = min(width, radius)
            side = affordable_side(rough, axes, kernel, sigma, stages.EXACT.side * width)
            # Atoms farther apart than the kernel is wide would mislead more than the lookup does.
            if side <= width:
                self.exact = Exact(posed(coarsened(rough, axes, side), home), side, width)

    def fine(self, rough: Atoms, axes: PrincipalAxes) -> Atoms:
        """A shape's atoms for the last stage."""
        return coarsened(rough, axes, self.schedule.last.side * self.fine_unit)

    def finest(self, source: Source, rough: Atoms, axes: PrincipalAxes) -> Atoms:
        """Those for twins and ties. They are merged only if they are many."""
        atoms = source(stages.FINE_ERROR) if len(rough.positions) <= _MANY_ATOMS else rough
        if len(atoms.positions) <= 2 * _MANY_ATOMS:
            return atoms
        return coarsened(
            atoms, axes, min(stages.TWINS.side, self.schedule.last.side) * self.fine_unit
        )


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

        def at(places: Floats) -> Floats:
            return field_at(kernel, sigma, fixed, without_weights(places), SERIAL, _FAINT)[0]

        step = _DIFFERENCE * sigma
        differences = [at(points + offset) - at(points - offset) for offset in step * np.eye(3)]
        field, forces = at(points), np.einsum("ic,dic->id", weights, differences) / (2 * step)
    else:
        field, forces = field_at(kernel, sigma, fixed, Atoms(points, weights), SERIAL, _FAINT)
    channels = weights.shape[1]
    moments = np.zeros(POSE)
    moments[0, :3, :3], moments[0, 3, :3] = moving.positions.T @ forces, forces.sum(axis=0)
    moments[1, :channels, :channels] = moving.weights.T @ field
    return float((weights * field).sum()), moments
