"""Kernels such as Cauchy's and Matérn's as sums of Gaussians, and what a cusp leaves over.

Each is K(r) = ∫ exp(-t r²) dμ(t). The trapezoid rule in log t errs by a small share of the
spectrum at every frequency, so D errs by that share even between near twins. Lengths are in σ.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.gauss.grid import chebyshev_points
from kdcli.kernels.catalogue import Kernel
from kdcli.kernels.expression import Tree
from kdcli.kernels.program import COEFFICIENTS, Program
from kdcli.shapes.rules import gauss_rule

# Gaussians wider than the shapes are nearly polynomials there. A Gauss rule of n points for them
# errs by about 2 / (16^n (2n)!), which is below 1e-15 at n = 6.
_WIDE_TERMS = 6
# The heaviest tail, the Laplacian's, falls as t^-½, so 90 in log t takes it below 1e-19.
_LOG_RATE_RANGE, _LEAST_WEIGHT = 90, 1e-22
_MOST_POLYNOMIAL_TERMS = 40


class Mixture(NamedTuple):
    """constant + Σ weight · exp(-rate r²), from the widest term to ones too narrow to matter."""

    constant: float
    rates: Floats
    weights: Floats

    @property
    def widths(self) -> Floats:
        return 1 / np.sqrt(self.rates)

    def tail(self, first: int, r: Floats) -> Floats:
        """The sum of the terms from `first` on."""
        return np.exp(-np.outer(r**2, self.rates[first:])) @ self.weights[first:]

    def tail_reach(self, first: int, level: float) -> float:
        # The next terms add less than the first one does, once it has fallen this far.
        heights = np.log(np.maximum(2 * self.weights[first:] / level, 1))
        return float(np.sqrt(heights / self.rates[first:]).max(initial=0))


def gaussian_mixture(
    kernel: Kernel, diameter: float, dimension: int, error: float, width: float = 1.0
) -> Mixture:
    """Good to `error` of the norm for shapes of this diameter. One term has just this `width`."""
    step = _step(kernel, dimension, error)
    centre, anchor = -2 * math.log(diameter), -2 * math.log(width)
    low, high = min(centre, 0) - _LOG_RATE_RANGE, max(centre, 0) + _LOG_RATE_RANGE
    rates = np.exp(anchor + step * np.arange((low - anchor) // step, (high - anchor) // step))
    weights = step * _density(kernel, rates)
    rates, weights = rates[weights > _LEAST_WEIGHT], weights[weights > _LEAST_WEIGHT]
    wide = rates * diameter**2 < 1
    if wide.sum() <= _WIDE_TERMS + 1:
        return Mixture(0.0, rates, weights)
    # The rule is for (exp(-t r²) - 1)/t, which stays bounded where a conditional kernel's weights
    # do not. Such a kernel has no use for a constant.
    nodes, masses = gauss_rule(rates[wide], (weights * rates)[wide], _WIDE_TERMS)
    constant = 0.0 if kernel.conditional else max(weights[wide].sum() - (masses / nodes).sum(), 0.0)
    return Mixture(
        constant, np.append(nodes, rates[~wide]), np.append(masses / nodes, weights[~wide])
    )


def _density(kernel: Kernel, rates: Floats) -> Floats:
    """The weight of the Gaussians for each unit of log t."""
    mixing = kernel.mixing
    assert mixing is not None
    g = (rates / mixing.scale) ** mixing.power
    logarithms = mixing.shape * np.log(g) - (0 if kernel.conditional else g)
    return np.asarray(np.exp(logarithms - math.lgamma(mixing.shape)))


def _step(kernel: Kernel, dimension: int, error: float) -> float:
    """The longest step in log t that keeps D within `error` of the norm."""
    steps, errors = _errors_of_steps(kernel, dimension)
    return float(steps[np.append(errors[:-1] <= error, True).argmax()])


@lru_cache(maxsize=32)
def _errors_of_steps(kernel: Kernel, dimension: int) -> tuple[Floats, Floats]:
    """Ever shorter steps, and the share of the norm by which each can move D.

    The spectrum at ω is S = ∫ f(u) du over u = log t. With a step of h the trapezoid rule errs by
    twice the Fourier transform of f at 2π/h, and D by half of that share of S. Where S is faint,
    shapes that differ there have a small D, and a share of √(S · S at ω = 1) is enough.
    """
    assert kernel.mixing is not None
    typical_rate = kernel.mixing.scale * kernel.mixing.shape**kernel.mixing.power
    count, spacing = 4096, 0.025
    t = np.exp(spacing * (np.arange(count) - count // 2))
    omega = 10 ** (np.arange(-8, 25)[:, None] / 12)  # row 8 is ω = 1
    f = _density(kernel, typical_rate * t) * t ** (-dimension / 2) * np.exp(-(omega**2) / 4 / t)
    transform = np.abs(np.fft.rfft(f))
    spectrum = transform[:, :1]
    allowed = np.maximum(spectrum, np.sqrt(spectrum * spectrum[8] + 1e-300))
    errors = (transform[:, 1:] / allowed).max(axis=0)
    # A step must not owe its place to a lucky zero of the transform.
    errors = np.maximum.accumulate(errors[::-1])[::-1]
    return count * spacing / np.arange(1, len(errors) + 1), errors


def remainder(
    mixture: Mixture, first: int, level: float, sigma: float
) -> tuple[Program, float, float]:
    """The terms from `first` on as one polynomial in r: its program, reach and largest error."""
    # Half of the level goes to cutting the tail off, and a quarter to the polynomial.
    reach = mixture.tail_reach(first, level / 2)
    count = 2 * _MOST_POLYNOMIAL_TERMS
    points, transform = chebyshev_points(count)
    series = transform @ mixture.tail(first, reach * (1 + points) / 2)
    rest = np.abs(series)[::-1].cumsum()[::-1]
    terms = int(np.clip((rest > max(level / 4, 4 * rest[count // 2])).sum(), 2, count // 2))
    powers = np.polynomial.chebyshev.cheb2poly(series[:terms])
    # Past the reach x stays at 1, where this makes the polynomial vanish.
    powers[0] -= powers.sum()
    x = ("-", ("min", ("*", "r", 2.0), 2.0), 1.0)
    horner: Tree = COEFFICIENTS[0]
    for coefficient in COEFFICIENTS[1:terms]:
        horner = "fma", horner, x, coefficient
    program = Program.of(horner, sigma * reach, powers[::-1].tolist())
    r = reach * np.linspace(0, 1, 200) ** 2
    error = np.abs(program((sigma * r) ** 2) - mixture.tail(first, r)).max()
    return program, reach, float(error)
