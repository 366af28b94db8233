"""The kernel two-sample test, against a plain NumPy one."""

import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import kstest

import kdcli
from kdcli.analysis import two_sample
from kdcli.api.pairs import two_sample_test

KERNELS = {"gaussian": lambda r: np.exp(-(r**2)), "laplacian": lambda r: np.exp(-r)}


def plain_test(a, b, kernel, permutations, rng):
    points, in_a = np.vstack([a, b]), np.arange(len(a) + len(b)) < len(a)
    gram = kernel(cdist(points, points))
    np.fill_diagonal(gram, np.nan)

    def statistic(x):
        return sum(
            sign * np.nanmean(gram[np.ix_(rows, columns)])
            for sign, rows, columns in ((1, x, x), (1, ~x, ~x), (-2, x, ~x))
        )

    observed = statistic(in_a)
    ranks = rng.random((permutations, len(points))).argsort().argsort()
    shuffled = np.array([statistic(in_a[order]) for order in ranks])
    return observed, (1 + (shuffled >= observed - 1e-12).sum()) / (1 + permutations)


@pytest.mark.parametrize("dimension", [1, 3, 20])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_same_shuffles_give_the_same_answer_as_numpy(kernel, dimension, monkeypatch):
    monkeypatch.setattr(two_sample, "_POINTS_IN_A_STRIP", 32)
    monkeypatch.setattr(two_sample, "_SHUFFLED_AT_ONCE", 1)
    points = np.random.default_rng(dimension).normal(size=(90, dimension)) / dimension**0.5 + 1e4
    a, b = points[:35], points[35:] + 0.1 / dimension
    found = two_sample_test(a, b, kernel=kernel, sigma=1, permutations=199, seed=5)
    expected = plain_test(a, b, KERNELS[kernel], 199, np.random.default_rng(5))
    assert (found.unbiased_squared_distance, found.p_value) == pytest.approx(expected)


def test_large_sets_give_the_same_answer_by_expansion(monkeypatch):
    points = np.random.default_rng(0).normal(size=(700, 2))
    options = {"sigma": 1, "permutations": 49, "engine": "expansion", "normalize": True}
    dense = two_sample_test(points[:300], points[300:], **options)
    monkeypatch.setattr(two_sample, "_MANY_POINTS", 0)
    found = two_sample_test(points[:300], points[300:], **options)
    assert found.p_value == dense.p_value
    assert found.unbiased_squared_distance == pytest.approx(
        dense.unbiased_squared_distance, abs=1e-6
    )


def test_p_is_uniform_under_the_null():
    samples = np.random.default_rng(1).normal(size=(200, 40, 2))
    values = [
        two_sample_test(x[:15], x[15:], permutations=99, seed=seed, threads=1).p_value
        for seed, x in enumerate(samples)
    ]
    assert kstest(values, "uniform").pvalue > 0.05


def test_ties_count_against_a_difference():
    assert two_sample_test([[0], [0], [1]], [[0], [1], [0]], sigma=1).p_value == 1


def test_the_command(kd):
    points = np.random.default_rng(2).normal(size=(120, 3))
    np.save("a.npy", points[:50])
    np.save("b.npy", points[50:] + 1)
    arguments = "compare", "a.npy", "b.npy", "--permutations", 99, "-s"
    found = json.loads(kd(*arguments, 1, "--format", "json").out)
    assert found["p_value"] == 0.01 and found["unbiased_squared_distance"] > 0
    assert found["distance"] == pytest.approx(kdcli.distance("a.npy", "b.npy", sigma=1))
    assert "p_value" in kd(*arguments, 1).out and "p_value" in kd(*arguments, "1,2").out
    assert "two samples of points" in kd(*arguments, 1, "--kind", "curve", status=2).err
    assert "--align" in kd(*arguments, 1, "--align", "center", status=2).err
    kd("compare", "a.npy", "b.npy", "--permutations", 0, status=2)
