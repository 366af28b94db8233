"""Fitting a template: what it reaches, that it cannot fold, and the files that it writes."""

import csv
import io
import json
from pathlib import Path

import figures
import numpy as np
import pytest
from support import SAMPLES, SHARED, needs_shared

import kdcli
from kdcli import KdcliError, Shape
from kdcli.fitting import bending
from kdcli.fitting.lbfgs import Curvature
from kdcli.fitting.splines import SplineGrid
from kdcli.fitting.stand_in import stand_in_for
from kdcli.fitting.strain import gauges_on, strain
from kdcli.shapes.cells import cell_vectors


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_a_spline_has_its_transpose_and_is_no_steeper_than_its_bound(dimension):
    random = np.random.default_rng(dimension)
    grid = SplineGrid.around(random.uniform(-1, 1, (50, dimension)), 1.0)
    coefficients = grid.blurred(random.normal(size=(*grid.counts, dimension)))
    # Many of these lie on the grid's rim or beyond it.
    points, forces = random.uniform(-5, 5, (2, 3000, dimension))
    moves = grid.displacements(coefficients, points)
    assert np.vdot(moves, forces) == pytest.approx(
        np.vdot(coefficients, grid.pull_back(forces, points))
    )
    nudged = [grid.displacements(coefficients, points + 1e-6 * e) for e in np.eye(dimension)]
    jacobians = np.moveaxis((nudged - moves) / 1e-6, 0, 2)
    steepest = np.linalg.norm(jacobians, 2, axis=(1, 2)).max()
    assert steepest <= grid.steepest_slope(coefficients) < 4 * steepest
    inside = np.abs(points).max(axis=1) < 2
    assert np.allclose(grid.displacements(0 * coefficients + 1, points[inside]), 1)


@pytest.mark.parametrize("dimension", [2, 3])
def test_strain_ignores_a_similarity_and_has_its_gradient(dimension):
    random = np.random.default_rng(dimension)
    gauges = gauges_on(random.uniform(-1e4, 1e4, (9, dimension)), 1e4)
    assert strain(3 * gauges @ figures.rotation(random, dimension))[0] == pytest.approx(0, abs=1e-9)
    bent, nudge = gauges + 0.1 * random.normal(size=gauges.shape), random.normal(size=gauges.shape)
    slope = (strain(bent + 1e-5 * nudge)[0] - strain(bent - 1e-5 * nudge)[0]) / 2e-5
    assert np.vdot(strain(bent)[1], nudge) == pytest.approx(slope, rel=1e-4)


def test_lbfgs_solves_a_badly_scaled_quadratic():
    scales, x, curvature = np.geomspace(1e-3, 1, 6), np.ones(6), Curvature()
    for _ in range(60):
        step = curvature.step(scales * x)
        curvature.learn(step, scales * step)
        x += step
    assert np.abs(x).max() < 1e-6  # Plain descent would still be at 0.94.


def flow(points, size=0.15):
    return points + size * np.sin(points[:, ::-1] + 0.5)


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        (figures.outline(80, 1), {}),
        (figures.outline(80, 1), {"representation": "measure", "normalize": True}),
        (figures.outline(80, 1), {"kernel": "cauchy"}),
        (figures.blob(300, 1), {"representation": "varifold"}),
        (figures.surface_cloud(300, 1), {}),
        (figures.surface_cloud(100, 1), {"kernel": "energy", "sigma": None}),
        (Shape(np.linspace(0, 3, 20)), {}),
    ],
)
def test_a_smooth_deformation_is_found_again(shape, settings):
    settings = {"sigma": 0.4} | settings
    target = shape.replace(vertices=flow(shape.vertices))
    fits = kdcli.fit(shape, target, carry=shape.vertices[::7], **settings)
    [fitted], [carried] = fits.shapes, fits.points
    assert np.array_equal(fitted.cells, shape.cells)
    assert np.array_equal(carried, fitted.vertices[::7])
    for distance, start in ((fits.before[0], shape), (fits.after[0], fitted)):
        found = kdcli.compare(start, target, **{"normalize": shape.kind == "points"} | settings)
        assert abs(distance - found.distance) <= 2e-6 * found.norm
    assert fits.after[0] < 0.15 * fits.before[0]
    errors = (np.linalg.norm(s.vertices - target.vertices, axis=1).mean() for s in (fitted, shape))
    assert next(errors) < 0.5 * next(errors)


@pytest.mark.parametrize(("shift", "scale"), [(0.5, 1), (40, 1), (0, 1.5), (0.3, 0.6)])
def test_a_target_several_sigma_away_is_reached(shift, scale):
    outline = figures.outline(150, 1)
    fits = kdcli.fit(outline, figures.moved(outline, shift=shift, scale=scale), sigma=0.1)
    assert fits.after[0] < 0.03 * fits.before[0]


def test_space_does_not_fold_even_when_the_target_asks_for_it():
    """Each point is drawn to the other's place, and a sheet of triangles is carried along."""
    template = Shape([[-0.5, 0], [0.5, 0], [0, 1]], weights=[1, -1, 1])
    target = Shape([[0.5, 0], [-0.5, 0], [0, -1]], weights=[1, -1, 1])
    nodes = np.mgrid[-3:3:40j, -3:3:40j].reshape(2, -1).T
    triangles = nodes[:, None] + 1e-7 * np.array([[0, 0], [1, 0], [0, 1]])
    fits = kdcli.fit(template, target, sigma=0.7, carry=triangles.reshape(-1, 2))
    moved = fits.points[0].reshape(-1, 3, 2)
    assert fits.after[0] < 0.7 * fits.before[0]
    assert (np.linalg.det(moved[:, 1:] - moved[:, :1]) > 0).all()


def test_a_stiffer_template_bends_less():
    a, b = figures.outline(80, 1), figures.outline(80, 2)
    soft, usual, stiff = (kdcli.fit(a, b, sigma=0.2, stiffness=s).after[0] for s in (0.4, None, 8))
    assert soft == usual < stiff / 3


def test_a_shape_is_its_own_fit():
    cube = figures.cube()
    for twin in (cube, figures.cube(1)):
        fits = kdcli.fit(cube, twin, sigma=0.5)
        assert fits.after[0] < 1e-5 and np.array_equal(fits.shapes[0].vertices, cube.vertices)


def test_normals_turn_with_their_points():
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    ellipse = Shape(circle * [1.3, 0.8], normals=circle / [1.3, 0.8])
    [fitted] = kdcli.fit(Shape(circle, normals=circle), ellipse, representation="current").shapes
    tangents = np.roll(fitted.vertices, 1, axis=0) - np.roll(fitted.vertices, -1, axis=0)
    assert np.abs(np.vecdot(tangents, fitted.normals) / np.hypot(*tangents.T)).max() < 0.02


def test_an_aligned_fit_lies_where_its_target_does():
    template, turn = figures.blob(300, 1), figures.rotation(np.random.default_rng(0), 3)
    target = figures.moved(
        template.replace(vertices=flow(template.vertices, 0.07)), turn, [50, 0, 9], 20
    )
    fits = kdcli.fit(template, target, align="similarity", carry=template.vertices)
    assert np.allclose(fits.points[0], fits.shapes[0].vertices)
    assert kdcli.compare(fits.shapes[0], target, sigma=10).cosine > 0.9999


def test_landmarks_and_fits_keep_to_their_anatomical_frames():
    template, half_turn = figures.blob(80, 1).replace(frame="LPS"), np.array([-1, -1, 1])
    target = Shape((template.vertices + 0.2) * half_turn, template.cells, frame="RAS")
    landmarks = Shape(template.vertices[:3] * half_turn, frame="RAS")
    fits = kdcli.fit(template, target, sigma=0.5, carry=landmarks)
    assert fits.shapes[0].frame == "RAS"
    assert np.allclose(fits.points[0], target.vertices[:3], atol=1e-2)


def test_the_command_writes_each_fit_under_its_target_s_name(kd):
    template = figures.save(Path("template.obj"), figures.outline(40, 0))
    Path("scans/deep").mkdir(parents=True)
    for name, seed in (("a.obj", 1), ("deep/b.obj", 2)):
        figures.save(Path("scans", name), figures.outline(50, seed))
    np.savetxt("marks.csv", figures.outline(40, 0).vertices[:5], delimiter=",")
    arguments = "fit", template, "scans", "-r", "-s", 0.4, "-o", "out", "--carry", "marks.csv"
    rows = list(csv.DictReader(io.StringIO(kd(*arguments, "--plot", "fit.png").out)))
    assert [row["file"] for row in rows] == ["a.obj", "deep/b.obj"]
    for row in rows:
        written = Path("out", row["file"])
        after = kdcli.distance(written, Path("scans", row["file"]), sigma=0.4)
        assert after == pytest.approx(float(row["after"]), abs=1e-5)
        assert after < float(row["before"]) / 5
        points = np.loadtxt(
            written.with_suffix(".points.csv"), delimiter=",", skiprows=1, usecols=range(3)
        )
        assert np.allclose(points, kdcli.load(written).vertices[:5])
    assert Path("fit.png").stat().st_size > 10_000
    again = json.loads(kd(*arguments, "-j", 1, "--format", "json").out)
    assert [fit["after"] for fit in again["fits"]] == [float(row["after"]) for row in rows]
    assert len(json.loads(kd("mean", "out", "-r", "--format", "json").out)["members"]) == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "then the targets"),
        ("b.obj -o .", "not marked"),
        ("b.obj -o fitted.ply", "name a folder"),
        ("b.obj --carry a.obj", "name a directory with -o"),
        ("b.obj --stiffness 0", "positive length"),
        ("b.obj --stiffness nan", "positive length"),
        ("b.obj --stiffness 1e-5", "too short"),
        ("b.obj -k box", "has no gradient"),
        ("b.obj --carry line.csv -o out", "1-D"),
    ],
)
def test_the_command_refuses(kd, options, words):
    for name, seed in (("a.obj", 1), ("b.obj", 2)):
        figures.save(Path(name), figures.outline(20, seed))
    Path("line.csv").write_text("1\n2\n")
    before = Path("b.obj").read_bytes()
    assert words in kd("fit", "a.obj", *options.split(), "-s", 0.5, status=2).err
    assert Path("b.obj").read_bytes() == before


def test_four_dimensions_are_refused():
    with pytest.raises(KdcliError, match="up to 3 dimensions"):
        kdcli.fit(np.eye(4), 2 * np.eye(4), sigma=1)


def test_dask_gives_the_local_fits(tmp_path):
    distributed = pytest.importorskip("distributed")
    given = SAMPLES / "outlines" / "moon_1.obj", sorted((SAMPLES / "outlines").glob("moon*"))
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        remote = kdcli.fit(*given, sigma=0.4, scheduler=cluster.scheduler_address, scratch=tmp_path)
    assert np.array_equal(remote.after, kdcli.fit(*given, sigma=0.4).after)


@needs_shared
def test_one_molar_is_fitted_to_another():
    a, b = (
        kdcli.load(SHARED / "data/molars" / f"{n}.off") for n in ("Microcebus_06", "Saimiri_03")
    )
    fits = kdcli.fit(a, b, sigma=0.15, representation="varifold")
    assert fits.before[0] == pytest.approx(0.092, abs=1e-3) and fits.after[0] <= 0.013
    assert (np.vecdot(cell_vectors(a), cell_vectors(fits.shapes[0])) > 0).all()


def test_a_stand_in_keeps_both_sides_of_a_thin_wall():
    ball = figures.blob(40_000, 0)
    plate = ball.replace(vertices=ball.vertices * [1, 1, 0.01])
    coarse = stand_in_for(plate, 0.4)
    assert coarse.count < plate.count / 2
    found = kdcli.compare(coarse, plate, sigma=0.4, tol=1e-3, orient="keep")
    assert found.distance < 0.1 * found.norm


def test_a_fine_mesh_fits_as_well_through_its_stand_in(monkeypatch):
    template, target = figures.blob(40_000, 0), figures.blob(5000, 1)
    counts = []

    def counted(shape, sigma):
        counts.append((coarse := stand_in_for(shape, sigma)).count)
        return coarse

    monkeypatch.setattr(bending, "stand_in_for", counted)
    quick = kdcli.fit(template, [target], sigma=0.4, tol=1e-3).shapes[0]
    monkeypatch.setattr(bending, "stand_in_for", lambda shape, sigma: None)
    slow = kdcli.fit(template, [target], sigma=0.4, tol=1e-3).shapes[0]
    assert counts
    assert np.array_equal(quick.cells, template.cells)
    before, by_stand_in, plainly = (
        kdcli.distance(shape, target, sigma=0.4, tol=1e-4) for shape in (template, quick, slow)
    )
    assert by_stand_in < plainly + 0.01 * before
