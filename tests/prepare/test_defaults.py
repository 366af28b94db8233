"""The default σ and representation, and the advice that a run gives."""

import logging

import figures
import numpy as np
import pytest
from support import SAMPLES, SHARED, needs_shared

import kdcli
from kdcli import KdcliError, Shape
from kdcli.prepare.inputs import expand
from kdcli.prepare.intake import gather
from kdcli.prepare.resources import open_resources
from kdcli.settings import Settings


def chosen(shapes, **options):
    settings = Settings.of(**options)
    with open_resources(settings) as resources:
        return gather([expand(shapes, settings)], settings, resources).settings


def shell(thickness):
    outer = figures.sphere(3)
    inner = figures.reversed_cells(figures.moved(outer, scale=1 - thickness))
    cells = np.vstack([outer.cells, inner.cells + len(outer.vertices)])
    return Shape(np.vstack([outer.vertices, inner.vertices]), cells)


@pytest.mark.parametrize("far", [-99999, 3e38, 500])
@pytest.mark.parametrize(("count", "strays"), [(20, 1), (400, 1), (5000, 60)])
def test_stray_points_do_not_move_the_default_sigma(far, count, strays):
    clean = figures.surface_cloud(count, 0).vertices
    spoilt = np.insert(clean, [7] * strays, far, axis=0)
    assert chosen([clean, spoilt]).sigma == chosen([clean, clean]).sigma
    found = kdcli.distance(clean, spoilt, align="scale", sigma=0.5)
    assert found == pytest.approx(strays, rel=1e-4)


@pytest.mark.parametrize("shape", [figures.outline(200, 0), figures.blob(2000, 0)])
@pytest.mark.parametrize("far", [-99999, 300])
def test_nor_does_a_stray_vertex_of_a_curve_or_a_mesh(shape, far):
    vertices = shape.vertices.copy()
    vertices[50] = far
    spoilt = chosen([shape.replace(vertices=vertices)], representation="varifold")
    assert spoilt.sigma == pytest.approx(chosen([shape]).sigma, rel=0.03)


def test_a_detached_crumb_does_not_change_the_scale():
    blob, crumb = figures.blob(320, 0), figures.moved(figures.sphere(0), shift=3, scale=0.15)
    cells = np.vstack([blob.cells, crumb.cells + len(blob.vertices)])
    both = Shape(np.vstack([blob.vertices, crumb.vertices]), cells)
    found = kdcli.compare(blob, both, align="similarity")
    assert found.transform == pytest.approx(np.eye(4), abs=1e-3)


@pytest.mark.parametrize(
    ("thickness", "halvings"), [(0.5, 0), (0.3, 1), (0.14, 2), (0.075, 2), (0.035, 3), (0.002, 3)]
)
def test_the_default_sigma_narrows_until_a_wall_survives(thickness, halvings, caplog):
    # Two flat sheets t apart keep the share sqrt(tanh(t²/2σ²)), which is 0.55 at σ = 1.27 t,
    # 0.75 at 0.89 t, and 0.3 at 2.35 t.
    walls = [shell(thickness)] * 2
    assert chosen(walls, align="scale").sigma == 0.5 / 2**halvings
    assert ("thin walls" in caplog.text) == (halvings > 0)
    assert "RMS radii" in caplog.text
    assert chosen(walls, align="scale", representation="varifold").sigma == 0.5


def test_one_thin_shape_among_solid_ones_changes_nothing():
    assert chosen([figures.sphere(), shell(0.01), figures.cube()], align="scale").sigma == 0.5


@pytest.mark.parametrize(
    ("folder", "sigma"),
    [(SAMPLES / "solids", 0.44), (SAMPLES / "outlines", 0.42), (SAMPLES / "clouds", 0.45)]
    + [
        pytest.param(SHARED / "data" / name, sigma, marks=needs_shared)
        for name, sigma in {
            "bottles": 140,
            "clouds_animals": 27,
            "fornix": 6.3,
            "hearts": 0.22,
            "meshes": 0.36,
            "mpeg7": 57,
            "neurons_pn": 18,
            "scans": 1.5,
        }.items()
    ],
)
def test_sound_folders_run_at_the_sigma_of_the_first_release(folder, sigma):
    assert chosen(folder).sigma == sigma


def test_skeletons_make_a_run_of_varifolds(tmp_path):
    (tmp_path / "a.swc").write_text("1 1 0 0 0 1 -1\n2 3 1 0 0 1 1\n3 3 -1 1 0 1 1\n")
    backwards = Shape([[1, 0, 0], [0, 0, 0], [-1, 1, 0]], [[0, 1], [1, 2]])
    for skeleton in (tmp_path / "a.swc", kdcli.load(tmp_path / "a.swc")):
        assert kdcli.distance(backwards, skeleton, sigma=1) < 1e-6
    assert kdcli.distance(backwards, skeleton, sigma=1, representation="current") > 1


def fibres(count):
    offsets = np.random.default_rng(count).normal(0, 0.1, (count, 1, 3))
    points = (np.outer(np.linspace(0, 2, 9), [1, 0, 0]) + offsets).reshape(-1, 3)
    starts = np.flatnonzero(np.arange(len(points)) % 9 < 8)
    return Shape(points, np.column_stack([starts, starts + 1]))


CLOUD = figures.surface_cloud


@pytest.mark.parametrize(
    ("a", "b", "warns"),
    [
        (CLOUD(100, 0), CLOUD(400, 0), True),
        (CLOUD(9000, 0), CLOUD(5000, 1), True),
        (fibres(20), fibres(60), True),
        (CLOUD(400, 0), CLOUD(400, 1), False),
        (CLOUD(400, 0), figures.moved(CLOUD(520, 1), shift=1), False),
        (figures.sphere(), figures.moved(figures.sphere(), scale=2), False),
    ],
)
def test_a_warning_names_normalize_when_the_totals_decide(a, b, warns, caplog):
    caplog.set_level(logging.WARNING)
    kdcli.distance(a, b, sigma=0.5, normalize=True)
    assert not caplog.text
    kdcli.distance(a, b, sigma=0.5)
    assert ("normalize" in caplog.text) == warns


def test_an_error_about_sigma_suggests_the_units():
    large = figures.moved(figures.cube(), scale=1e5)
    with pytest.raises(KdcliError, match="check that σ is in the files' units"):
        kdcli.distance(large, figures.moved(large, shift=1), sigma=0.5)
    with pytest.raises(KdcliError, match=r"shape 2 is 1e\+05 times the size of shape 1; check the"):
        kdcli.distance(figures.cube(), large, sigma=0.5)
