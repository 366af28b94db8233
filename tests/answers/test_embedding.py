import json
from pathlib import Path

import figures
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support import ROOT, SAMPLES

import kdcli
from kdcli.shapes.motion import in_dimension

OUTLINES = sorted((SAMPLES / "outlines").iterdir())
FIXTURES = ROOT / "tests" / "fixtures"


def error_of(features, shapes, **settings):
    """The largest, as a share of the norm."""
    exact = kdcli.distance_matrix(shapes, **settings)
    if settings.get("kernel") == "energy":
        return np.abs(cdist(features, features) - exact).max() / exact.max()
    norms = np.sqrt(kdcli.distance_matrix(shapes, gram=True, **settings).diagonal())
    return (np.abs(cdist(features, features) - exact) / np.maximum.outer(norms, norms)).max()


@pytest.mark.parametrize("method", ["mercer", "pca"])
@pytest.mark.parametrize(
    ("shapes", "settings"),
    [
        (OUTLINES, {"sigma": 0.1, "representation": "varifold"}),
        (OUTLINES, {"sigma": 50}),
        (SAMPLES / "solids", {"sigma": 0.8}),
        (SAMPLES / "clouds", {"tol": 1e-8}),
        ([[0], [1e-4], [0.5, 2], [7]], {"sigma": 0.3}),
    ],
)
def test_rows_are_as_far_apart_as_their_shapes(method, shapes, settings):
    embedding, tol = kdcli.embed(shapes, method=method, **settings), settings.get("tol", 1e-6)
    assert error_of(embedding.features, shapes, **settings) <= tol
    assert embedding.error <= tol
    grams = [kdcli.distance_matrix(source, gram=True, **settings) for source in (embedding, shapes)]
    assert np.allclose(*grams, atol=4 * tol * grams[1].max())


def test_separate_jobs_share_one_basis_and_join(kd):
    kd("embed", OUTLINES[0], "-s", 0.3, "--box=-2:2", "-o", "basis.npz")
    Path("parts").mkdir()
    for path in OUTLINES:
        kd("embed", path, "--like", "basis.npz", "-o", f"parts/{path.stem}.npz")
    kd("embed", "parts", "-o", "all.npz")
    joined = kdcli.load_embedding("all.npz")
    assert joined.labels == [path.name for path in OUTLINES]
    assert error_of(joined.features, OUTLINES, sigma=0.3) <= 1e-6
    assert kd("matrix", "parts").out == kd("matrix", "all.npz").out
    found = kd("nearest", OUTLINES[5], "--in", "all.npz", "--top", 1).out.splitlines()[1].split(",")
    assert found[2] == OUTLINES[5].name and float(found[3]) < 1e-6


def test_like_inherits_an_alignments_reference(tmp_path):
    kdcli.save(tmp_path / "e.npz", stored := kdcli.embed(OUTLINES[4:8], align="similarity"))
    turned = figures.moved(
        in_dimension(kdcli.load(OUTLINES[5]), 2),
        figures.rotation(np.random.default_rng(0), 2),
        5,
        3,
    )
    row = kdcli.embed([turned], like=tmp_path / "e.npz").features[0]
    assert np.linalg.norm(row - stored.features[1]) <= 1e-3 * np.linalg.norm(row)


@pytest.mark.parametrize(
    "kernel", ["gaussian", "laplacian", "cauchy", "matern32", "matern52", "energy"]
)
def test_random_features_converge_as_one_over_root_dim(kernel):
    shapes = list(np.random.default_rng(0).normal(size=(4, 12, 5)))
    settings = {"kernel": kernel, "sigma": 3.0, "normalize": True}
    exact = kdcli.distance_matrix(shapes, **settings)

    def error(dim):
        runs = (
            kdcli.embed(shapes, method="fourier", dim=dim, seed=seed, **settings).features
            for seed in range(8)
        )
        return np.sqrt(np.mean([(cdist(rows, rows) - exact) ** 2 for rows in runs])) / exact.max()

    coarse, fine = error(256), error(256 * 64)
    assert 4 < coarse / fine < 16 and fine < 0.03


def test_random_features_repeat_with_their_seed():
    first, again, other = (kdcli.embed(OUTLINES[:3], method="fourier", seed=n) for n in (1, 1, 2))
    assert (first.features == again.features).all() and (first.features != other.features).any()
    assert (kdcli.embed(OUTLINES[1], like=first).features == first.features[1]).all()


def test_dim_keeps_the_leading_axes():
    for method in ("mercer", "pca"):
        whole, few = (kdcli.embed(OUTLINES, method=method, dim=dim) for dim in (None, 5))
        assert np.allclose(few.features, whole.features[:, :5], atol=1e-6)
        assert few.error > 1e-3


def test_principal_axes_of_many_shapes():
    random = np.random.default_rng(0)
    shapes = list(random.normal(size=(1100, 1, 2)) * [1, 0.5])
    rows = kdcli.embed(shapes, sigma=2).features
    axes, strengths, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    found = kdcli.embed(shapes, sigma=2, method="pca", dim=2).features
    assert np.allclose(np.abs(found), np.abs(axes * strengths)[:, :2], atol=1e-5)


def test_refusals_give_the_way_out(kd):
    kd("embed", *OUTLINES[:3], "-s", 0.3, "-o", "a.npz")
    kd("embed", *OUTLINES[3:6], "-s", 0.3, "-o", "b.npz")
    kd("embed", *OUTLINES[:3], "--method", "pca", "-o", "p.npz")
    far = figures.save(Path("far.obj"), figures.moved(figures.outline(20, 0), shift=9.0))
    back = figures.save(Path("back.obj"), figures.reversed_cells(kdcli.load(OUTLINES[0])))
    np.savez("new.npz", **kdcli.load_embedding("a.npz").arrays() | {"format_version": 99})
    np.savez("cut.npz", **kdcli.load_embedding("a.npz").arrays() | {"labels": ["x"]})
    for line, words in [
        (["embed", far, "--like", "a.npz"], "--box="),
        (["embed", back, "--like", "a.npz"], "clockwise"),
        (["embed", OUTLINES[0], "--like", "a.npz", "-s", 0.4], "--sigma 0.3"),
        (["embed", OUTLINES[0], "--like", "a.npz", "--dim", 7], "--dim conflicts"),
        (["embed", OUTLINES[0], "--like", FIXTURES / "embedding_v1_pca.npz"], "not their axes"),
        (["nearest", OUTLINES[0], "--in", "p.npz"], "--method mercer"),
        (["embed", "a.npz", "--axes", "ends"], "on shape files"),
        (["embed", SAMPLES / "solids", "-s", 0.02], "wider σ"),
        (["embed", OUTLINES[0], "-k", "cauchy", "--method", "mercer"], "fourier or pca"),
        (["embed", "a.npz", OUTLINES[0], "-o", "a.npz"], "both an input and an output"),
        (["matrix", "a.npz", "b.npz"], "different bases"),
        (["matrix", "a.npz", "--as", "varifold"], "--as current"),
        (["matrix", "new.npz"], "upgrade"),
        (["matrix", "cut.npz"], "damaged"),
        (["compare", "a.npz", "b.npz"], "stored embedding"),
    ]:
        assert words in kd(*line, status=2).err


@pytest.mark.parametrize("method", ["mercer", "fourier", "pca"])
def test_format_version_1_opens_whole(kd, method):
    """The fixtures hold two segments and an L, at σ = 1. They are never made again."""
    shapes = [
        figures.polyline(p) for p in ([(0, 0), (1, 0)], [(0, 1), (1, 1)], [(0, 0), (1, 0), (1, 1)])
    ]
    path = FIXTURES / f"embedding_v1_{method}.npz"
    stored, raw = kdcli.load_embedding(path), np.load(path, allow_pickle=False)
    assert raw["format_version"] == 1 and stored.labels == ["low.obj", "high.obj", "ell.obj"]
    assert (stored.features == raw["features"]).all() and stored.settings["sigma"] == 1
    values = json.loads(kd("matrix", path, "--format", "json").out)["values"]
    slack = 0.2 if method == "fourier" else 1e-6
    assert np.allclose(values, kdcli.distance_matrix(shapes, sigma=1), atol=slack)
    if method != "pca":
        assert np.allclose(
            kdcli.embed(shapes, like=path).features, stored.features, atol=1e-4 * slack + 1e-6
        )


@pytest.mark.parametrize("axes", ["members", "mercer"])
def test_format_version_2_opens_whole(axes):
    """The same three shapes, on principal axes that are kept in each of the two ways."""
    shapes = [
        figures.polyline(p) for p in ([(0, 0), (1, 0)], [(0, 1), (1, 1)], [(0, 0), (1, 0), (1, 1)])
    ]
    path = FIXTURES / f"embedding_v2_{axes}.npz"
    stored = kdcli.load_embedding(path)
    assert np.load(path)["format_version"] == 2 and stored.axes.coordinates == axes
    assert stored.variance_shares.sum() == pytest.approx(1)
    assert np.allclose(kdcli.distance_matrix(path), kdcli.distance_matrix(shapes, sigma=1))
    assert np.allclose(kdcli.embed(shapes, like=path).features, stored.features, atol=1e-5)
