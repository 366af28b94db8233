"""Like shapes end in like poses, whatever else the collection holds."""

import csv
import io
from pathlib import Path

import figures
import numpy as np
import pytest
from support import SHARED, needs_shared

import kdcli
from kdcli import Shape

CASES = SHARED / "cases"


def ring(radius_at, count=120):
    t = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return figures.polyline(radius_at(t)[:, None] * np.c_[np.cos(t), np.sin(t)], closed=True)


FLOWER, DISC = ring(lambda t: 1 + 0.3 * np.cos(5 * t)), ring(np.ones_like)


def posed(shape, random):
    size = shape.dimension
    return figures.moved(shape, figures.rotation(random, size), random.normal(size=size))


def norm(shape, sigma):
    return kdcli.compare(shape, shape, sigma=sigma).norm


@pytest.mark.parametrize("mirror", ["never", "auto", "always"])
@pytest.mark.parametrize(
    ("reference", "shapes"),
    [
        (FLOWER, [figures.outline(50, 1), ring(lambda t: 1 + 0.3 * np.cos(3 * t))]),
        (DISC, [figures.outline(50, 1), FLOWER]),
        (None, [figures.outline(50, 1), FLOWER, DISC]),
        (figures.cube(1, (2, 2, 0.5)), [figures.blob(150, 1)]),
    ],
)
def test_copies_meet_under_any_reference(reference, shapes, mirror):
    random = np.random.default_rng(0)
    copies = [posed(shape, random) for shape in shapes for _ in range(3)]
    options = {"align": "rigid", "sigma": 0.4, "mirror": mirror, "reference": reference}
    matrix = kdcli.distance_matrix(copies, **options)
    for n, shape in enumerate(shapes):
        assert matrix[3 * n : 3 * n + 3, 3 * n : 3 * n + 3].max() < 1e-3 * norm(shape, 0.4)


def family(seed, count, random):
    """Outlines that differ a little from each other."""
    shape = figures.outline(50, seed)
    stretches = (np.eye(2) + random.normal(0, 0.02, (2, 2)) for _ in range(count))
    return [posed(shape.replace(vertices=shape.vertices @ each), random) for each in stretches]


def test_among_tied_poses_a_shape_takes_the_nearest_to_the_others():
    shapes = family(1, 6, np.random.default_rng(0))
    found = kdcli.align(shapes, reference=FLOWER, sigma=0.4, mirror="never")
    assert kdcli.distance_matrix(found.shapes, sigma=0.4).max() < 0.3 * norm(shapes[0], 0.4)
    alone = [kdcli.distance(FLOWER, s, align="rigid", sigma=0.4, mirror="never") for s in shapes]
    np.testing.assert_allclose(found.distances, alone, rtol=0.01)


@pytest.mark.parametrize("method", ["mercer", "fourier", "pca"])
def test_a_member_of_an_embedding_lands_on_its_own_row(method):
    random = np.random.default_rng(0)
    shapes = [figures.outline(50, seed) for seed in range(4)]
    stored = kdcli.embed(shapes, align="rigid", reference=FLOWER, sigma=0.4, method=method)
    again = kdcli.embed([posed(shape, random) for shape in shapes * 2], like=stored).features
    gaps = np.linalg.norm(again - np.vstack([stored.features] * 2), axis=1)
    assert gaps.max() < 1e-3 * norm(shapes[0], 0.4)


def test_nearest_gives_each_pair_its_own_best_distance():
    shapes = [figures.outline(40, seed) for seed in range(6)]
    options = {"align": "rigid", "sigma": 0.3, "mirror": "never"}
    best = np.array([kdcli.distance(shapes[0], other, **options) for other in shapes[1:]])
    found = kdcli.nearest(shapes[1:], shapes[:1], top=2, reference=FLOWER, **options)
    assert found.indices[0].tolist() == best.argsort()[:2].tolist()
    np.testing.assert_allclose(found.distances[0], np.sort(best)[:2], rtol=1e-3)


@pytest.mark.parametrize("align", ["rigid", "similarity"])
def test_a_new_shape_joins_a_folder(kd, align):
    random = np.random.default_rng(0)
    shapes = [*family(1, 3, random), *family(2, 2, random), FLOWER]
    Path("scans").mkdir()
    for n, shape in enumerate(shapes):
        figures.save(Path(f"scans/{n}.obj"), shape)
    figures.save(Path("new.obj"), posed(shapes[4], random))
    kd("align", "scans", "--align", align, "-o", "study")
    kd("align", "new.obj", "--align", align, "--reference", "study", "-o", "study")
    found = kdcli.compare("study/4.obj", "study/new.obj")
    assert found.distance < 1e-3 * found.norm
    assert kdcli.distance_matrix("study").shape == (7, 7)
    other = {"rigid": "similarity", "similarity": "rigid"}[align]
    refusal = kd("align", "new.obj", "--align", other, "--reference", "study", status=2).err
    assert f"--align {align}" in refusal
    assert "not aligned" in kd("align", "new.obj", "--reference", "scans", status=2).err


def test_rigid_results_lie_where_the_reference_does(kd):
    figures.save(Path("a.obj"), figures.moved(figures.blob(200, 1), shift=20.0))
    figures.save(Path("b.obj"), figures.blob(200, 2))
    out = kd("align", "b.obj", "--reference", "a.obj", "-s", 0.5, "-o", "out").out
    printed = float(next(csv.DictReader(io.StringIO(out)))["distance"])
    assert float(kd("compare", "a.obj", "out/b.obj", "-s", 0.5).out) == pytest.approx(printed, 1e-3)


@needs_shared
def test_the_shared_copies():
    folder = CASES / "copies"
    matrix = kdcli.distance_matrix(folder, align="rigid", reference=folder / "plate.obj", sigma=0.6)
    assert matrix[1:, 1:].max() < 1e-3 * 1.52


@needs_shared
def test_the_shared_specks_do_not_change_a_scale():
    names = [CASES / "specks" / f"{name}.nii.gz" for name in ("b0", "n30", "n150")]
    scales = kdcli.align(names, align="similarity", reference=CASES / "specks" / "a.nii.gz").scales
    np.testing.assert_allclose(scales, scales[0], rtol=1e-3)


@needs_shared
def test_outlines_of_one_class_meet_in_a_mixed_collection():
    files = sorted((SHARED / "data" / "mpeg7").iterdir())[::5]
    shapes = [kdcli.load(file) for file in files]
    shapes = [Shape(shape.vertices[:, :2], shape.cells) for shape in shapes]
    options = {"align": "similarity", "mirror": "auto", "sigma": 0.25, "orient": "outward"}
    matrix = kdcli.distance_matrix(shapes, tol=1e-3, **options)
    ratios = [
        matrix[n, n + 1] / kdcli.distance(shapes[n], shapes[n + 1], tol=1e-3, **options)
        for n in range(0, len(shapes), 2)
    ]
    assert np.mean(np.array(ratios) > 1.5) <= 0.05
