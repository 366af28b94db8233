"""What theory says: why each built-in kernel is definite, and whether D separates shapes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kdcli.definiteness.gram import rounding_error
from kdcli.definiteness.survey import Survey


@dataclass(frozen=True)
class Separation:
    """Whether D = 0 only for equal shapes. For an expression, it assumes that K is definite."""

    kind: Literal["metric", "pseudometric", "unknown", "none"]
    reason: str


NO_DISTANCE = Separation("none", "D² can be negative")


def separation(survey: Survey, dimension: int) -> Separation:
    """For a kernel in which no violation is known."""
    kernel, values = survey.kernel, survey.values
    if kernel.definite_in(dimension):
        return Separation("metric", kernel.metric_reason)
    if (np.abs(values - values[0]) <= rounding_error(kernel, survey.radii)).all():
        return Separation("pseudometric", "K is constant, so D sees only the total weight")
    if dimension > 1:
        return Separation("metric", "on point sets, as for any radial K that is not constant")
    if period := _period(survey):
        return Separation("pseudometric", f"two points {period:.6g} σ apart have D = 0")
    if abs(values[-1] - values[-1000]) <= 1e-6 * abs(values[0]):
        return Separation("metric", "on point sets, as for any K that settles to a limit")
    return Separation("unknown", "on a line, a K that never settles can confuse two shapes")


def first_rise(survey: Survey) -> float | None:
    """Where K first grows with distance by more than rounding."""
    noise = rounding_error(survey.kernel, survey.radii)
    lowest = np.minimum.accumulate(survey.values + noise)
    # Below the normal range, numbers lose their relative precision.
    rising = np.flatnonzero(survey.values - noise > lowest + np.finfo(np.float64).tiny)
    return float(survey.radii[rising[0] - 1]) if len(rising) else None


def _period(survey: Survey) -> float | None:
    """The first r at which K climbs back to K(0)."""
    values, top = survey.values, survey.values[0]
    peaks = np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:])) + 1
    for peak in peaks[(values[peaks] > 0.9 * top) & (survey.radii[peaks] > survey.inner)][:64]:
        r, step = survey.radii[peak], survey.radii[peak + 1] - survey.radii[peak]
        for zoom in range(6):
            grid = r + np.linspace(-step, step, 65) / 32**zoom
            r = grid[survey.kernel.profile(grid).argmax()]
        if survey.kernel.profile(r) >= top * (1 - 1e-12):
            return float(r)
    return None
