import json
from pathlib import Path

import figures
import numpy as np
import pytest
from support import SAMPLES

import kdcli
from kdcli import Shape

SHAPES = {
    "mesh": figures.blob(500, 3),
    "outline": figures.outline(60, 3),
    "cloud": figures.surface_cloud(300, 3),
}


def applied(transform, points):
    return points @ transform[:-1, :-1].T + transform[:-1, -1]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("mesh", {"align": "rigid"}),
        ("mesh", {"align": "similarity", "representation": "varifold"}),
        ("outline", {"align": "similarity"}),
        ("outline", {"align": "rigid", "kernel": "cauchy", "sigma": 0.1}),
        ("cloud", {"align": "rigid", "sigma": 0.05}),
    ],
)
def test_a_moved_copy_comes_back(name, settings, seed):
    shape, random = SHAPES[name], np.random.default_rng(seed)
    scale = 2.5 if settings["align"] == "similarity" else 1
    copy = figures.moved(shape, figures.rotation(random, shape.dimension), 40.0, scale)
    found = kdcli.compare(shape, copy, **settings)
    assert found.distance < 1e-3 * found.norm
    assert np.abs(applied(found.transform, copy.vertices) - shape.vertices).max() < 1e-3


@pytest.mark.parametrize("kernel", ["gaussian", "cauchy"])
def test_no_nearby_motion_is_better(kernel):
    a, b, random = figures.outline(40, 1), figures.outline(50, 2), np.random.default_rng(0)
    found = kdcli.compare(a, b, align="rigid", sigma=0.4, kernel=kernel)
    b = Shape(applied(found.transform, b.vertices), b.cells)
    assert kdcli.distance(a, b, sigma=0.4, kernel=kernel) == pytest.approx(found.distance, abs=1e-5)
    for angle, *shift in random.normal(0, 0.01, (10, 3)):
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        assert (
            kdcli.distance(a, figures.moved(b, turn, shift), sigma=0.4, kernel=kernel)
            > found.distance
        )


def test_it_never_mirrors_even_a_flat_shape_in_space():
    flat = Shape(np.pad(SHAPES["outline"].vertices, ((0, 0), (0, 1))), SHAPES["outline"].cells)
    for shape in (flat, SHAPES["cloud"]):
        mirrored = figures.moved(shape, np.diag([-1.0, 1, 1]))
        found = kdcli.compare(shape, mirrored, align="rigid", representation="measure", sigma=0.15)
        assert found.distance > 0.05 * found.norm
        assert np.linalg.det(found.transform) == pytest.approx(1)


def test_center_and_scale():
    shape = SHAPES["mesh"]
    assert kdcli.distance(shape, figures.moved(shape, shift=5.0), align="center") < 1e-6
    assert kdcli.distance(shape, figures.moved(shape, shift=5.0, scale=3), align="scale") < 1e-6
    assert kdcli.distance(shape, figures.moved(shape, scale=3), align="center") > 1


def test_a_collection_turned_at_random_gives_the_same_matrix():
    random = np.random.default_rng(0)
    shapes = [figures.outline(40, seed) for seed in range(5)]
    turned = [figures.moved(s, figures.rotation(random, 2), random.normal(size=2)) for s in shapes]
    matrices = [kdcli.distance_matrix(each, align="rigid") for each in (shapes, turned)]
    assert np.allclose(*matrices, atol=2e-3)
    to_first = kdcli.distance_matrix(turned, align="rigid", reference=turned[0], sigma=0.5)
    assert to_first[0, 3] == pytest.approx(
        kdcli.distance(turned[0], turned[3], align="rigid", sigma=0.5), abs=1e-4
    )


def test_the_command_reports_the_transform_and_warns_of_far_shapes(kd):
    heart = SAMPLES / "outlines" / "heart_1.obj"
    far = figures.save(Path("far.obj"), figures.moved(kdcli.load(heart), shift=[30, 0, 0]))
    assert "only their sizes" in kd("compare", heart, far).err
    report = json.loads(kd("compare", heart, far, "--align", "rigid", "--format", "json").out)
    assert np.allclose(report["transform"], np.eye(4) - 30 * np.eye(4, k=3), atol=1e-6)
