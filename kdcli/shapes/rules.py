"""Quadrature rules on simplices, and how large a cell each can take.

Lengths are in units of the Gaussian's width. A rule's error is the kernel norm of (rule - cell),
as a share of the cell's mass, so it bounds the error in D even between near twins. A rule is
rows of barycentric coordinates with the weight in the last column.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import permutations

import numpy as np

from kdcli.arrays import Floats

LARGEST_PANEL = 14
_LEVELS = 400

# Symmetric triangle rules: degree, error at unit RMS edge for the worst shape of triangle, and
# orbits (a, b, weight). These are the classical rules of Strang and Fix, Radon and Dunavant.
_ROOT = math.sqrt(15)
TRIANGLE_RULES = (
    (1, 0.145, [(1 / 3, 1 / 3, 1.0)]),
    (2, 6.3e-3, [(1 / 6, 1 / 6, 1 / 3)]),
    (
        4,
        1.05e-3,
        [
            (0.4459484909159649, 0.4459484909159649, 0.2233815896780115),
            (0.09157621350977074, 0.09157621350977074, 0.1099517436553219),
        ],
    ),
    (
        5,
        8.3e-4,
        [
            (1 / 3, 1 / 3, 9 / 40),
            ((6 - _ROOT) / 21, (6 - _ROOT) / 21, (155 - _ROOT) / 1200),
            ((6 + _ROOT) / 21, (6 + _ROOT) / 21, (155 + _ROOT) / 1200),
        ],
    ),
    (
        6,
        2.7e-5,
        [
            (0.249286745170910, 0.249286745170910, 0.116786275726379),
            (0.063089014491502, 0.063089014491502, 0.050844906370207),
            (0.310352451033784, 0.053145049844817, 0.082851075618374),
        ],
    ),
)


def gauss_rule(nodes: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """The Gauss rule with `count` points for a positive discrete measure (Golub and Welsch)."""
    basis = [np.sqrt(weights / weights.sum())]
    for _ in range(count - 1):
        vector = nodes * basis[-1]
        for _ in range(2):
            vector = vector - np.transpose(basis) @ (np.array(basis) @ vector)
        basis.append(vector / np.linalg.norm(vector))
    points, vectors = np.linalg.eigh(np.array(basis) * nodes @ np.transpose(basis))
    return points, vectors[0] ** 2 * weights.sum()


@cache
def _line_rule(count: int, power: int) -> tuple[Floats, Floats]:
    """Gauss's rule for ∫ f(u) u^power du over [0, 1]."""
    if power:
        nodes, weights = _line_rule(count + power, 0)
        return gauss_rule(nodes, weights * nodes**power, count)
    n = np.arange(1, count)
    points, vectors = np.linalg.eigh(np.diag(n / np.sqrt(4 * n**2 - 1), -1))
    return (points + 1) / 2, vectors[0] ** 2


def _longest_segment(count: int, error: float) -> float:
    """Gauss's remainder, with the norm of the Gaussian feature's derivative of order 2n."""
    n, factorial = count, math.factorial
    derivative = math.sqrt(factorial(4 * n) / factorial(2 * n))
    constant = factorial(n) ** 4 / ((2 * n + 1) * factorial(2 * n) ** 3) * derivative
    return float((error / constant) ** (1 / (2 * n)))


@dataclass(frozen=True, eq=False)
class Ladder:
    """Ever finer rules along one direction: level i has `panels[i]` rules of `points[i]` points."""

    longest: Floats
    panels: Floats
    points: Floats
    triangle_longest: Floats  # the RMS edge that each symmetric rule can take


@lru_cache(maxsize=64)
def ladder(error: float, spacing: float = math.inf) -> Ladder:
    """Rules within `error`, with points no farther apart than `spacing` on average."""
    counts = range(1, LARGEST_PANEL + 1)
    single = np.array([min(_longest_segment(n, error), n * spacing) for n in counts])
    lengths = single[-1] * 1.07 ** np.arange(1, _LEVELS - LARGEST_PANEL + 1)
    panels = np.ceil(lengths / single[-1])
    points = np.minimum(np.searchsorted(single, lengths / panels) + 1, LARGEST_PANEL)
    triangles = [
        min(
            (error / constant) ** (1 / (degree + 1)),
            spacing * math.sqrt(2 * len(symmetric_rule(index))),
        )
        for index, (degree, constant, _) in enumerate(TRIANGLE_RULES)
    ]
    return Ladder(
        np.concatenate([single, lengths]),
        np.concatenate([np.ones(LARGEST_PANEL), panels]),
        np.concatenate([counts, points]).astype(float),
        np.maximum.accumulate(triangles),
    )


@cache
def symmetric_rule(index: int) -> Floats:
    rows = {
        (*point, weight)
        for a, b, weight in TRIANGLE_RULES[index][2]
        for point in permutations((a, b, a if a == 1 / 3 else 1 - a - b))
    }
    return np.array(sorted(rows))


@lru_cache(maxsize=4096)
def conical_rule(steps: Ladder, order: int, long: int, short: int) -> Floats:
    """A simplex as a cone: level `long` from the first vertex, level `short` across the base.

    Sections near the apex are smaller, and get fewer points.
    """
    if order == 0:
        return np.ones((1, 2))
    panels, count = int(steps.panels[long]), int(steps.points[long])
    nodes, weights = _line_rule(count, 0)
    u = ((np.arange(panels)[:, None] + nodes) / panels).ravel()
    w = np.tile(weights / panels, panels) * u ** (order - 1)
    nodes, weights = _line_rule(count, order - 1)
    u[:count], w[:count] = nodes / panels, weights / panels**order
    levels = np.searchsorted(steps.longest, u * steps.longest[short]) * (order > 1)
    parts = []
    for level in sorted(set(levels.tolist())):
        base = conical_rule(steps, order - 1, level, level)
        heights, shares = u[levels == level], w[levels == level]
        part = np.empty((len(heights), len(base), order + 2))
        part[:, :, 0] = 1 - heights[:, None]
        part[:, :, 1:-1] = heights[:, None, None] * base[:, :-1]
        part[:, :, -1] = order * shares[:, None] * base[:, -1]
        parts.append(part.reshape(-1, order + 2))
    return np.concatenate(parts)


def conical_size(steps: Ladder, order: int, long: int, short: int) -> float:
    """About how many points `conical_rule` has, without making it."""
    along, across = (float(steps.panels[i] * steps.points[i]) for i in (long, short))
    taper = 1 if across <= LARGEST_PANEL else 1.2 ** (order - 1) / math.factorial(order)
    return along * math.prod([across] * (order - 1)) * taper
