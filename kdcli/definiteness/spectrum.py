"""The radial Fourier transform F(ω) ∝ ∫ K(r) Ω_d(ωr) r^(d-1) dr, with a bound on its error.

K is definite in R^d exactly if F ≥ 0 (Bochner). A profile that has not died out within the reach
of the integral is first multiplied by a Gaussian window. A product of definite kernels is definite
(Schur), so a window can hide a violation but never make one. Reaches of every size are tried.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.polynomial import legendre

from kdcli.arrays import Floats
from kdcli.definiteness.survey import ORDER, TO_LEGENDRE, WEIGHTS, Survey, panel_nodes
from kdcli.errors import imported

# Further up, a dip that the lower dimensions lack is smaller than the rounding of the integral.
HIGHEST_DIMENSION = 64
LARGEST_PHASE = 512
WAVE_ERROR = 1e-12
_LOWER_DIMENSIONS = (1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32)

# In units of the reach, so that one table of waves serves every reach.
_PANELS = 32
_EDGES = np.linspace(0, 1, _PANELS + 1)
_RADII = panel_nodes(_EDGES[:-1], _EDGES[1:])
_FREQUENCIES = np.linspace(0, LARGEST_PHASE, 641)


@dataclass(frozen=True)
class Dip:
    """The deepest band of frequencies, in radians per σ, in which the spectrum is negative."""

    frequency: float
    low: float
    high: float
    depth: float  # as a share of the peak


@dataclass(frozen=True)
class Spectrum:
    dimension: int
    window: float | None  # L in the factor exp(-r²/L²), if one was needed
    frequencies: Floats = field(repr=False)
    values: Floats = field(repr=False)  # as shares of the peak, the largest absolute value
    error: float
    dip: Dip | None


@dataclass(frozen=True)
class _Projection:
    """K on [0, reach], as its integrals against each node's Lagrange polynomial."""

    reach: float
    moments: Floats  # (panel, node)
    mass: Floats  # ∫ |K| on each panel
    error: Floats  # ∫ |error of K| on each panel


def radial_wave(dimension: int, t: Floats) -> Floats:
    """Ω_d(t), the mean of cos(t u₁) over unit vectors u: cos t, J₀(t), sin(t)/t for d = 1, 2, 3."""
    if dimension == 1:
        return np.cos(t)
    return np.asarray(imported("scipy.special").hyp0f1(dimension / 2, -(t**2) / 4))


def dimensions_up_to(dimension: int) -> list[int]:
    """A violation in a subspace is a violation, and it is often plainer there."""
    top = min(dimension, HIGHEST_DIMENSION)
    return [*(lower for lower in _LOWER_DIMENSIONS if lower < top), top]


def highest_frequency(survey: Survey) -> float:
    return float(LARGEST_PHASE / _reaches(survey)[0])


def _reaches(survey: Survey) -> Floats:
    last = min(300 * survey.outer, float(survey.edges[-1]))
    first = min(10 * survey.inner, last)
    # In high dimensions, a profile that ends is resolved only by a reach that ends with it.
    fitting = np.clip(1.01 * survey.outer, first / 10, last)
    return np.union1d(np.geomspace(first, last, 1 + round(np.log2(last / first))), [fitting])


def spectra(survey: Survey, dimensions: list[int]) -> list[Spectrum]:
    """For each dimension, the spectrum that shows a violation best, or else the kernel best."""
    projections = [_project(survey, float(reach)) for reach in _reaches(survey)]

    def preference(spectrum: Spectrum) -> tuple[bool, bool, float]:
        plain = spectrum.window is None and spectrum.error < 1e-8
        if spectrum.dip and not plain:
            return True, False, spectrum.dip.depth - spectrum.error
        # A band of 50 radians per scale holds the main lobe and several more.
        mismatch = abs(np.log(spectrum.frequencies[-1] * survey.scale / 50))
        return spectrum.dip is not None, plain and (mismatch < 2 or bool(spectrum.dip)), -mismatch

    return [max(_transforms(survey, projections, d), key=preference) for d in dimensions]


def _project(survey: Survey, reach: float) -> _Projection:
    edges = np.union1d(survey.edges[survey.edges < reach], reach * _EDGES)
    low, high = edges[:-1], edges[1:]
    starts = np.searchsorted(low, reach * _EDGES[:-1])
    panel = np.searchsorted(reach * _EDGES, low, side="right") - 1
    r = panel_nodes(low, high)
    terms = survey.kernel.profile(r) * np.outer((high - low) / reach, WEIGHTS / 2)
    basis = legendre.legvander(2 * (r / reach * _PANELS - panel[:, None]) - 1, ORDER - 1)
    moments: Floats = np.add.reduceat(np.einsum("pn,pnk->pk", terms, basis), starts) @ TO_LEGENDRE.T
    errors = survey.errors[np.searchsorted(survey.edges, low, side="right") - 1]
    mass = np.add.reduceat(np.abs(terms).sum(axis=1), starts)
    return _Projection(reach, moments, mass, np.add.reduceat(errors * (high - low) / reach, starts))


def _transforms(
    survey: Survey, projections: list[_Projection], dimension: int
) -> Iterator[Spectrum]:
    waves = radial_wave(dimension, np.outer(_FREQUENCIES, _RADII))
    volume = _RADII ** (dimension - 1)
    # Six widths beyond its peak, the windowed volume has fallen below rounding.
    width = 1 / (6 + float(np.sqrt(dimension / 2)))
    for part in projections:
        tail = _tail(survey, part.reach, dimension, width=np.inf)
        windowed = not tail <= 1e-14 * np.abs(part.moments * volume).sum()
        weight = volume * np.exp(-((_RADII / width) ** 2)) if windowed else volume
        if windowed:
            tail = _tail(survey, part.reach, dimension, width)
        values = waves @ (weight * part.moments).ravel()
        fastest = weight * np.exp(1j * LARGEST_PHASE * _RADII)
        unresolved = np.abs(fastest @ TO_LEGENDRE[:, -2:]).sum(axis=1)
        largest = weight.max(axis=1)
        error = 4 * (tail + part.mass @ (unresolved + WAVE_ERROR * largest) + part.error @ largest)
        peak = max(np.abs(values).max(), error) or 1.0
        frequencies, values, error = _FREQUENCIES / part.reach, values / peak, float(error / peak)
        window = width * part.reach if windowed else None
        yield Spectrum(
            dimension, window, frequencies, values, error, _dip(frequencies, values, error)
        )


def _tail(survey: Survey, reach: float, dimension: int, width: float) -> float:
    """∫ |K| r^(d-1) exp(-r²/width²) dr beyond the reach, in units of the reach."""
    if width == np.inf and 10 * reach > survey.radii[-1]:
        return np.inf
    start = np.searchsorted(survey.radii, reach) - 1
    r, values = survey.radii[start:] / reach, survey.values[start:]
    with np.errstate(all="ignore"):
        logarithm = np.log(np.abs(values)) + (dimension - 1) * np.log(r) - (r / width) ** 2
        return float(np.trapezoid(np.exp(logarithm), r))


def _dip(frequencies: Floats, values: Floats, error: float) -> Dip | None:
    deepest = int(values.argmin())
    if not values[deepest] < -error:
        return None
    outside = np.flatnonzero(values >= -error)
    low = outside[outside < deepest].max(initial=0)
    high = outside[outside > deepest].min(initial=len(values) - 1)
    return Dip(*map(float, (*frequencies[[deepest, low, high]], -values[deepest])))
