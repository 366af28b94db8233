"""The error stays within tol. benchmarks/accuracy.py runs every case at every tol."""

import math
from itertools import product

import figures
import hard_cases
import numpy as np
import pytest

import kdcli
from kdcli import Shape
from kdcli.shapes import rules

TOLS = [10.0**-n for n in range(2, 10)]
CASES = [
    *hard_cases.point_cases(),
    *hard_cases.cell_cases(),
    *list(hard_cases.mixture_cases())[::2],
]


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case.family for case in CASES])
def test_hard_cases(number):
    case, tol = CASES[number], TOLS[number % len(TOLS)]
    truth = case.truth()
    for engine in ("auto", "expansion", "direct"):
        for share in hard_cases.shares_used(case, truth, tol, engine):
            # Only sums of pairs have a floor, and only near twins meet it.
            has_floor = engine == "direct" or case.settings.get("kernel", "gaussian") != "gaussian"
            assert (has_floor and truth[0] < 1e-2 * truth[1]) if share is None else share <= 1


@pytest.mark.parametrize("case", list(hard_cases.clump_cases())[::3], ids=lambda case: case.family)
def test_clumps(case):
    assert max(hard_cases.shares_used(case, case.truth(), 1e-6, "expansion")) <= 1


def test_below_the_direct_floor_auto_expands_and_direct_says_what_it_can_keep():
    a = figures.surface_cloud(50, 0)
    b = figures.moved(a, shift=1e-10)
    assert kdcli.compare(a, b, tol=1e-9).settings["engine"] == "expansion"
    with pytest.raises(kdcli.KdcliError, match="can be kept") as refusal:
        kdcli.distance(a, b, tol=1e-9, engine="direct")
    offered = float(str(refusal.value).split("tol=")[2].split()[0])
    assert kdcli.distance(a, b, tol=offered, engine="direct") < 1e-5


def test_a_sheet_stored_both_ways_has_no_norm_to_hold_to():
    cube = figures.cube()
    both = Shape(cube.vertices, np.vstack([cube.cells, cube.cells[:, ::-1]]))
    found = kdcli.compare(both, cube, orient="keep")
    assert found.distance == pytest.approx(kdcli.compare(cube, cube, sigma=found.sigma).norm)
    with pytest.raises(kdcli.KdcliError, match="cancel"):
        kdcli.distance(both, figures.moved(both, shift=0.1), orient="keep")


@pytest.mark.parametrize("index", range(len(rules.SYMMETRIC_RULES)))
def test_each_triangle_rule_has_its_degree(index):
    x, y, _, weights = rules.symmetric_rule(index).T
    degree = rules.SYMMETRIC_RULES[index][0]
    for i, j in ((m, n) for m in range(degree + 1) for n in range(degree + 1 - m)):
        exact = 2 * math.factorial(i) * math.factorial(j) / math.factorial(i + j + 2)
        assert weights @ (x**i * y**j) == pytest.approx(exact, abs=1e-14)


@pytest.mark.parametrize("error", [1e-9, 2e-8, 5e-8, 1.05e-7, 4e-7, 3e-6, 1e-5, 1e-3])
def test_each_triangle_rule_keeps_its_error_on_any_triangle(error):
    """The norm of (rule - triangle), from the Gaussian's power series, against a product rule."""
    nodes, shares = np.polynomial.legendre.leggauss(14)
    u, v = (grid.ravel() for grid in np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2))
    exact = np.c_[1 - u, u * (1 - v), u * v, -np.outer(shares, shares).ravel() * u / 2]
    n = np.arange(30)
    scales = np.sqrt(2.0**n / np.cumprod(np.maximum(n, 1.0)))
    random = np.random.default_rng(0)
    apexes = [(0, 0), (0.25, 0), (0.5, 0), (0.5, 0.866), *random.random((20, 2)) ** 2]
    longest = rules.ladder(error).triangle_longest
    for index in np.flatnonzero(np.diff(longest, prepend=0)):
        rows = np.vstack([rules.symmetric_rule(index), exact])
        for apex, share in product(apexes, (0.6, 1)):
            corners = np.array([(0, 0), (1, 0), apex]) - np.add(apex, (1, 0)) / 3
            corners *= share * longest[index] / (corners**2).sum() ** 0.5
            points = (rows[:, :3] @ corners).T[..., None]
            x, y = np.exp(-(points**2)) * points**n * scales
            assert np.linalg.norm(x.T * rows[:, 3] @ y) <= error


def test_refinement_past_the_limit_is_refused():
    with pytest.raises(kdcli.KdcliError, match="past the limit"):
        kdcli.distance(figures.cube(), figures.cube(1), sigma=1e-9)
    with pytest.raises(kdcli.KdcliError, match="fits in memory"):
        kdcli.distance(figures.cube(), figures.cube(1), sigma=2e-3, max_memory="500M")
