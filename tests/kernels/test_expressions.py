"""Expressions, from text to values, against numpy."""

import numpy as np
import pytest

from kdcli.definiteness.gram import rounding_error
from kdcli.errors import KdcliError
from kdcli.kernels.catalogue import find_kernel
from kdcli.kernels.expression import DEEPEST_NESTING, LONGEST_TEXT, parse
from kdcli.kernels.program import Program

NUMPY = {name: getattr(np, name) for name in ("exp", "sqrt", "log", "sin", "cos", "abs")}
NUMPY |= {"min": np.minimum, "max": np.maximum, "pi": np.pi, "e": np.e}
FORMS = (
    "({0}+{1})", "({0}-{1})", "({0}*{1})", "({0}*{0})", "({0}/(1+abs({1})))", "({0}/3)", "(-{0})",
    "min({0},{1})", "max({0},{1})", "({0})**2", "({0})**3", "({0})**0", "(abs({0})+1)**-2",
    "(abs({0})+1)**1.5", "(abs({0})+1)**-0.3", "2**sin({0})", "(1+r)**cos({0})", "exp(-abs({0}))",
    "exp(sin({0}))", "exp(-2*r)", "exp(-r**2/3)", "sqrt(1+abs({0}))", "log(1+abs({0}))", "sin({0})",
    "cos({0})", "(1.0*(r<1.234)*{0})", "(1.0*({0}>=0.4321))",
)  # fmt: skip


def random_expression(random, depth):
    if depth == 0:
        return random.choice(["r", "r", "r", "1.0", "2.0", "0.0", "0.37", "pi", "e"])
    parts = (random_expression(random, random.integers(depth)) for _ in range(2))
    return random.choice(FORMS).format(*parts)


def by_numpy(text, r):
    return np.broadcast_to(eval(text, {**NUMPY, "r": r}), r.shape)


@pytest.mark.parametrize("seed", range(8))
def test_random_expressions_agree_with_numpy(seed):
    random = np.random.default_rng(seed)
    distances = np.concatenate([[0], random.uniform(0, 3, 1100)])
    for _ in range(150):
        text, sigma = random_expression(random, 6), random.choice([1, 0.7, 2.5])
        if len(text) <= LONGEST_TEXT:
            values = Program.of(parse(text), sigma)(distances**2)
            expected = by_numpy(text, distances / sigma)
            np.testing.assert_allclose(values, expected, rtol=1e-9, atol=1e-9, err_msg=text)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="no extended precision here")
@pytest.mark.parametrize(
    "text",
    [
        "exp(-r**2)",
        "1e8+exp(-r)-1e8",
        "(1-cos(max(r,1e-6)))/max(r,1e-6)**2",
        "cos(1000*r)",
        "max(0,1-r)**4*(4*r+1)",
        "sqrt(abs(1-r))",
        "exp(-r**2.1)*(1+r)**20",
    ],
)
def test_the_error_bound_covers_the_error(text):
    r = np.geomspace(1e-7, 20, 4000)
    kernel = find_kernel(text)
    error = np.abs(kernel.profile(r) - by_numpy(text, r.astype(np.longdouble)))
    assert (error <= rounding_error(kernel, r) + 1e-300).all()


def test_built_ins_follow_their_formulas():
    r = np.array([0, 0.3, 1, 1.5, 7])
    formulas = {
        "gaussian": np.exp(-(r**2)),
        "laplacian": np.exp(-r),
        "cauchy": 1 / (1 + r**2),
        "matern32": (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
        "matern52": (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
        "box": [1, 1, 1, 0, 0],
        "indicator": [1, 0, 0, 0, 0],
        "energy": -r,
    }
    for name, expected in formulas.items():
        np.testing.assert_allclose(find_kernel(name).profile(r), expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("r < 1", [1, 0, 0]),
        ("r <= 1", [1, 1, 0]),
        ("r > 1", [0, 0, 1]),
        ("r >= 1", [0, 1, 1]),
        ("r == 1", [0, 1, 0]),
        ("r != 1", [1, 0, 1]),
        ("0 < r < 2", [0, 1, 0]),
        ("-r^2 + 1", [1, 0, -3]),
        ("min(r, 3, 1.5)", [0, 1, 1.5]),
        ("2", [2, 2, 2]),
        (" +r\n", [0, 1, 2]),
    ],
)
def test_comparisons_and_spellings(text, expected):
    np.testing.assert_array_equal(find_kernel(text).profile([0, 1, 2]), expected)


@pytest.mark.parametrize("sigma", [0.1, 0.3, 3.0, 49.0, 1e-7])
def test_a_point_exactly_sigma_away_is_in_the_box(sigma):
    assert find_kernel("box").program(sigma)(np.array([sigma**2])) == 1


@pytest.mark.parametrize(
    "text",
    [
        "", "x + r", "r.real", "r[0]", "'r'", "True", "1j", "r % 2", "r // 2", "tan(r)", "exp",
        "exp()", "exp(r, r)", "exp(x=r)", "min(r)", "max(*r, 1)", "lambda: r", "r if r else 1",
        "r and 1", "r in r", "(r := 1)", "r; r", "2r", "exp(-r", "r\0", "print(r)",
    ],
)  # fmt: skip
def test_a_refusal_says_what_is_allowed(text):
    with pytest.raises(KdcliError, match="may use r, numbers"):
        find_kernel(text)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(KdcliError, match="did you mean gaussian"):
        find_kernel("gausian")


def test_limits():
    assert find_kernel("abs(" * DEEPEST_NESTING + "r" + ")" * DEEPEST_NESTING).profile(2) == 2
    for text, fault in [
        ("r" + " + r" * LONGEST_TEXT, "characters"),
        ("-" * (DEEPEST_NESTING + 1) + "r", "nested"),
        ("1e301", "above 1e300"),
        ("9" * 350, "above 1e300"),
    ]:
        with pytest.raises(KdcliError, match=fault):
            find_kernel(text)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("1/r", "infinite at r = 0"),
        ("log(r)", "infinite at r = 0"),
        ("sin(r)/r", "NaN at r = 0.*max"),
        ("sqrt(1-r)", "NaN at r = 1"),
        ("max(0, sqrt(1-r))", "NaN at r = 1"),
        ("min(sqrt(1-r), 1)", "NaN at r = 1"),
        ("sqrt(1-r) < 1", "NaN at r = 1"),
        ("exp(log(1-r))", "NaN at r = 1"),
        ("1/(r-1)", "infinite at r = 1"),
        ("1/(r-pi)", "infinite at r = 3.14159"),
        ("1/(r**2-2)**2", "infinite at r = 1.41421"),
        ("log(abs(r-e))", "infinite at r = 2.71828"),
        ("exp(-r)/cos(r)", "infinite"),
        ("exp(r)", "infinite"),
        ("9**9**9**9", "infinite"),
        ("r/0", "NaN"),
        ("(-1)**0.5", "NaN"),
    ],
)
def test_poles_and_nans_are_refused(text, fault):
    with pytest.raises(KdcliError, match=fault):
        find_kernel(text)


@pytest.mark.parametrize(
    "text",
    ["1/(1e-6+(r-pi)**2)", "r < pi", "cos(r)", "sqrt(abs(r-e))", "1/(1+exp(r))", "r**3*cos(r)"],
)
def test_peaks_jumps_and_waves_are_not_poles(text):
    assert find_kernel(text).formula == text
