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
_NEXT_TERM = 1.9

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
# These give up their highest degrees for a least error on the Gaussian itself, found by least
# squares over the shapes of a triangle. So each has the RMS edge that it can take at each of
# _TUNED_ERRORS, and serves no finer error.
_TUNED_ERRORS = 2e-8, 1e-7, 1e-6, 1e-5
TUNED_RULES = (
    (
        4,
        (0.38, 0.53, 0.69, 0.91),
        [
            (0.24758294153303226, 0.24758294153303226, 0.11952194237358824),
            (0.06423815848357152, 0.06423815848357152, 0.05240132693936165),
            (0.6348474877228264, 0.05199514569891705, 0.08070503201019172),
        ],
    ),
    (
        5,
        (0.59, 0.79, 0.99, 1.26),
        [
            (1 / 3, 1 / 3, 0.14168210916442495),
            (0.4588864877952619, 0.4588864877952619, 0.09405127748468603),
            (0.17229604216138536, 0.17229604216138536, 0.10284887815392532),
            (0.05166516941342417, 0.05166516941342417, 0.033675253006232496),
            (0.008990571943935773, 0.26571828340808795, 0.027765277483507267),
        ],
    ),
    (
        6,
        (1.02, 1.21, 1.44, 1.75),
        [
            (1 / 3, 1 / 3, 0.08781125100736127),
            (0.48519047032224033, 0.48519047032224033, 0.03642900116442601),
            (0.11235874718538824, 0.11235874718538824, 0.04684780699211317),
            (0.1437102884917782, 0.3096675623404725, 0.0714874844757213),
            (0.025622443556570538, 0.251798165104729, 0.028776714659149844),
            (0.009692933837546195, 0.06982275498502254, 0.010128854952299062),
        ],
    ),
)
SYMMETRIC_RULES = TRIANGLE_RULES + TUNED_RULES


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
    edges = [(error / constant) ** (1 / (degree + 1)) for degree, constant, _ in TRIANGLE_RULES]
    # The rule of three points is unusually good in its leading term, so the next one counts too.
    edges[1] /= math.hypot(1, _NEXT_TERM * edges[1]) ** (1 / 3)
    for _, longest, _ in TUNED_RULES:
        logarithm = np.interp(math.log(error), np.log(_TUNED_ERRORS), np.log(longest), -math.inf)
        edges.append(math.exp(logarithm))
    triangles = [
        min(edge, spacing * math.sqrt(2 * len(symmetric_rule(index))))
        for index, edge in enumerate(edges)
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
        for a, b, weight in SYMMETRIC_RULES[index][2]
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
