"""From tol to what each stage may lose, and back from those losses to a bound on D.

The promise is |printed D - true D| ≤ tol · max(‖P‖, ‖Q‖). Stages lose shares of a shape's gross
norm, the norm that it would have if no weights cancelled. They do so in two ways: by moving its
vector, which moves D as far, or by adding e to D², which is √e in D for near twins.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from kdcli.arrays import Floats
from kdcli.runtime.jit import inlined, jit
from kdcli.shapes.atoms import AtomSource

# What rounding adds to a D² made from three sums, as a share of the two gross norms' sum, squared.
# Each sum is good to about 2^-53 = 1.1e-16.
ROUNDING = 3e-16
# A feature takes some hundreds of roundings, so no finer share of it can be kept.
FINEST_SHARE = 2e-14
# The estimates of each stage's error are the first terms of series, which lead only below these.
_COARSEST_SHARE, _MOST_DROPPED = 3e-3, 0.01

# The parts of tol. With D as guessed, they add up to 0.35 + 0.4 + 0.24 = 0.99; for twins, to
# 0.35 + 0.4 + 0.2. Points need no quadrature, and give most of its part to the features.
_QUADRATURE_PART = 0.35
_FEATURE_PART, _FEATURE_PART_OF_POINTS = 0.4, 0.65
_SQUARED_PART, _TWINS_PART = 0.24, 0.2
# After a miss, the guesses go this far beyond what the run has shown, so that the next one holds.
_CANCELLATION_MARGIN, _SEPARATION_MARGIN = 1.2, 0.8
# Each run is at least this much finer than the last.
_LEAST_STEP = 1.3
# Past this, every share is already the finest.
_MOST_CANCELLATION = 1e12

Addend = TypeVar("Addend", float, Floats)


@dataclass(frozen=True)
class Precision:
    """The error allowed to each stage, as a share of the gross norm.

    It assumes values for the cancellation and for D. A run that proves them wrong is repeated.
    """

    tol: float
    cancellation: float  # gross norm over norm
    separation: float  # D over the larger norm
    integrates: bool  # whether quadrature takes a part

    def _share(self, part: float) -> float:
        """Two shapes, each moved by this share of its gross norm, move D by part · tol · norm."""
        return min(max(part * self.tol / (2 * self.cancellation), FINEST_SHARE), _COARSEST_SHARE)

    @property
    def quadrature(self) -> float:
        # Rounded down to a quarter of an octave, so that runs share their rules.
        return float(2 ** (math.floor(4 * math.log2(self._share(_QUADRATURE_PART))) / 4))

    @property
    def quadrature_loss(self) -> float:
        return self.quadrature * self.integrates

    @property
    def feature(self) -> float:
        return self._share(_FEATURE_PART if self.integrates else _FEATURE_PART_OF_POINTS)

    @property
    def squared(self) -> float:
        """A share s adds s (2 gross)² to D², and so 2 s gross² / D to D."""
        return max(self.twins, self._share(_SQUARED_PART) * self.separation / self.cancellation)

    @property
    def twins(self) -> float:
        """`squared` for shapes that may coincide, where it adds √s · 2 gross to D."""
        return self._share(_TWINS_PART) ** 2

    def after_miss(self, cancellation: float, separation: float) -> "Precision":
        """Better guesses, from what a run that missed has shown."""
        shown = _CANCELLATION_MARGIN * min(cancellation, _MOST_CANCELLATION)
        return replace(
            self,
            cancellation=max(_LEAST_STEP * self.cancellation, shown),
            separation=min(self.separation, _SEPARATION_MARGIN * separation),
        )


class Loss(NamedTuple):
    """What a part of a kernel, about peak · exp(-r²/width²), loses of its gross norm."""

    width: float
    peak: float
    feature: float
    squared: float
    of_norm: float = 0.0  # what it loses of the norm itself, independently of `feature`


class Part(NamedTuple):
    """One Gaussian of a kernel, with the shares of its gross norm that it may lose."""

    width: float
    weight: float
    error: float
    squared: float
    held: float = 1.0  # the share of its weight that counts in the gross norm

    @property
    def dropped(self) -> float:
        """Dropping eigenfunctions is a projection, so what it loses is an error in D², not in D."""
        return min(max(math.sqrt(self.squared), FINEST_SHARE), _MOST_DROPPED)

    def discounted(self, loss: Loss, diameter: float) -> Loss:
        """The same absolute loss, as a share of a gross norm that is `held` times smaller."""
        # Past the shapes' size every width has the same gross norm, which is then measured once.
        held, width = self.held, min(loss.width, 2 * diameter or math.inf)
        # This part's own norm may be far from the kernel's, but is no more than its gross norm.
        feature = math.hypot(loss.feature, loss.of_norm)
        return Loss(width, loss.peak * held, feature / held**0.5, loss.squared / held)


class ErrorTerms(NamedTuple):
    """For each shape: κ with itself, its gross norm, and its part of the error in D and D²."""

    self_kappa: Floats
    gross: Floats
    shift: Floats
    root: Floats  # two shapes add (root + root)² to D²

    def take(self, chosen: slice | list[int]) -> "ErrorTerms":
        return ErrorTerms(*(part[chosen] for part in self))

    @property
    def norms(self) -> Floats:
        return np.sqrt(np.abs(self.self_kappa))

    def pair_bound(self, squared: float) -> float:
        """For two shapes with this D²: the most that their D can be off."""
        return error_bounds(np.array([[squared]]), self.take([0]), self.take([1])).item()

    def pair_norm(self, squared: float) -> float:
        """And what tol is a share of."""
        return reference_norms(np.array([[squared]]), self.take([0]), self.take([1])).item()


def error_terms(
    own: Floats, sizes: Floats, losses: Sequence[Loss], quadrature: float
) -> ErrorTerms:
    """`sizes` (shapes, losses) are squared gross norms, and NaN where that is just `own`."""
    sizes = np.where(np.isnan(sizes), np.abs(own)[:, None], sizes)
    total = sizes.sum(axis=1)
    # They are estimates, and the norm itself is a floor for the gross one.
    sizes *= np.maximum(np.abs(own) / np.maximum(total, 1e-300), 1)[:, None]
    gross = np.sqrt(sizes.sum(axis=1))
    rounding = np.abs(own) * max(loss.of_norm for loss in losses) ** 2
    shift = quadrature * gross + np.sqrt(sizes @ [loss.feature**2 for loss in losses] + rounding)
    return ErrorTerms(own, gross, shift, np.sqrt(sizes @ [loss.squared for loss in losses]))


def error_bounds(squared: Floats, rows: ErrorTerms, columns: ErrorTerms) -> Floats:
    """The most that each D in a block can be off."""
    noise = np.add.outer(rows.root, columns.root)
    size = np.abs(squared)
    spread = np.sqrt(size) + np.sqrt(np.maximum(size - noise**2, 0))
    from_squares = noise * (noise / np.maximum(spread, noise + 1e-300))
    return np.asarray(np.add.outer(rows.shift, columns.shift) + from_squares)


def reference_norms(squared: Floats, rows: ErrorTerms, columns: ErrorTerms) -> Floats:
    """The larger norm. D/2 counts too, since a kernel that is 0 at 0 gives a point no norm."""
    larger = np.maximum.outer(rows.norms, columns.norms)
    return np.asarray(np.maximum(larger, np.sqrt(np.abs(squared)) / 2))


def keeps(tol: float, squared: float, pair: ErrorTerms) -> bool:
    return pair.pair_bound(squared) <= tol * pair.pair_norm(squared)


def dropped_by_sum(a: Addend, b: Addend) -> Addend:
    """What rounding takes from a + b, by Knuth's two-sum. Near twins need every bit of κ."""
    total = a + b
    added = total - a
    return (a - (total - added)) + (b - added)


dropped_in_a_loop = inlined(dropped_by_sum)


def gross_sizes(source: AtomSource, losses: Sequence[Loss]) -> Floats:
    """The squared gross norm under each loss. Between close widths it is a power of the width."""
    widths = sorted({loss.width for loss in losses})
    widest_in_octave = {math.frexp(width)[1]: width for width in widths}
    measured = sorted({*widths[:1], *widest_in_octave.values()})
    sizes = [gross_squared(source, width) for width in measured]
    if not any(sizes):
        return np.zeros(len(losses))
    wanted = np.log([loss.width for loss in losses])
    peaks = np.array([loss.peak for loss in losses])
    return np.asarray(peaks * np.exp(np.interp(wanted, np.log(measured), np.log(sizes))))


def gross_squared(source: AtomSource, width: float) -> float:
    """About Σ Σ exp(-r²/width²) |a| |b|: the squared masses of cells as wide as that Gaussian."""
    first = next(chunks := source.rough(width))
    count, dimension = first.positions.shape
    # A cell of side √π width has the Gaussian's integral along a line, over a sheet and in a solid.
    side = math.sqrt(math.pi * min(3 / dimension, 1)) * width
    masses = np.zeros(min(2 << count.bit_length(), 1 << 20))
    # One atom sits in the middle of its cell, so a shape far smaller than a cell is never cut.
    for positions, weights in chain([first], chunks):
        _cell_masses(positions, weights, first.positions[0] - side / 2, 1 / side, masses)
    return float(masses @ masses)


@jit("void(f8[:, ::1], f8[:, ::1], f8[::1], f8, f8[::1])")
def _cell_masses(
    positions: Floats, weights: Floats, corner: Floats, scale: float, masses: Floats
) -> None:
    """Cells that share a hash are added up, which errs on the safe side."""
    for i in range(len(positions)):
        code, square = 0, 0.0
        for axis in range(positions.shape[1]):
            x = (positions[i, axis] - corner[axis]) * scale
            code = (code + int(np.floor(x if abs(x) < 4e18 else 0.0))) * 0x1E3779B97F4A7C15
        for channel in range(weights.shape[1]):
            square += weights[i, channel] * weights[i, channel]
        masses[code >> 40 & len(masses) - 1] += math.sqrt(square)


def cosines_of(squared: Floats, aa: Floats, bb: Floats) -> Floats:
    """From D² between some rows and columns, and the κ of each with itself. NaN without a norm."""
    return scaled_to_cosines((np.add.outer(aa, bb) - squared) / 2, squared, aa, bb)


def scaled_to_cosines(gram: Floats, squared: Floats, aa: Floats, bb: Floats) -> Floats:
    roots = (np.sqrt(np.where(own > 0, own, np.nan)) for own in (aa, bb))
    cosines = gram / np.outer(*roots)
    # Rounding may leave twins just short of 1, or take any pair just past it.
    excess = np.abs(cosines) - 1
    return np.where(
        (squared == 0) | ((excess > -1e-15) & (excess < 1e-9)), np.sign(cosines), cosines
    )
