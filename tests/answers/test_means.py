"""Means as meshes, one for each group, and those that a release stored."""

import csv
import io
import json
from pathlib import Path

import figures
import numpy as np
import pytest
from support import ROOT, SHARED, needs_shared

import kdcli
from kdcli import KdcliError
from kdcli.api.calling import session
from kdcli.engines import space
from kdcli.engines.direct.field import field_at
from kdcli.fitting.pairs import fit_pairs, sums_to_fit
from kdcli.kernels.catalogue import GAUSSIAN
from kdcli.measure import matrix
from kdcli.measure.compression import combined_atoms, pooled_atoms
from kdcli.prepare.intake import gather
from kdcli.prepare.resources import open_resources
from kdcli.runtime.workers import SERIAL
from kdcli.settings import Settings
from kdcli.shapes.cells import cell_sizes

FIXTURES = ROOT / "tests" / "fixtures"


def circle(radius, count=100):
    angles = 2 * np.pi * np.arange(count) / count
    return figures.polyline(radius * np.stack([np.cos(angles), np.sin(angles)], axis=1), True)


def radii(shape):
    return np.linalg.norm(shape.vertices, axis=1)


@pytest.mark.parametrize("representation", ["current", "varifold", "measure"])
def test_the_mean_of_circles_is_the_middle_circle(representation):
    """No member is the middle one, so the medoid has to move."""
    circles = [circle(radius) for radius in (0.94, 0.96, 1.04, 1.06)]
    mean = kdcli.mean(circles, sigma=0.5, representation=representation, mesh=True)
    assert np.abs(radii(mean.mesh) - 1).max() < 0.005
    assert mean.mesh_distance == pytest.approx(kdcli.distance(mean.mesh, mean.shape), abs=1e-5)


def test_a_template_gives_the_cells_and_is_no_member():
    mean = kdcli.mean([circle(0.95), circle(1.05)], sigma=0.5, template=circle(1.4, 64))
    assert mean.mesh.count == 64 and len(mean.labels) == 2
    assert np.abs(radii(mean.mesh) - 1).max() < 0.01


def test_a_blurred_mean_does_not_pinch_its_mesh():
    """Half of the members have a tall bump, so no curve comes near the mean there."""
    plain = circle(1, 200)
    bump = 1 + 0.5 * np.exp(-((np.arctan2(*plain.vertices.T) / 0.2) ** 2))
    bumpy = plain.replace(vertices=plain.vertices * bump[:, None])
    mesh = kdcli.mean([plain, bumpy], sigma=0.2, template=plain).mesh
    assert cell_sizes(mesh).min() > 0.4 * cell_sizes(plain).min()


def test_a_sum_can_go_beyond_its_members():
    with session({"sigma": 0.5}) as (settings, resources):
        circles = gather([[circle(0.98, 90), circle(1.02)]], settings, resources)
        sums = sums_to_fit(circles, [[1.5, -0.5], [-0.5, 1.5]], resources)
        pairs = list(map(sums.with_members, circles.members, sums.members))
        beyond = list(fit_pairs(pairs, resources))
    assert [each.shape.count for each in beyond] == [90, 100]  # from the nearer member
    for each, radius in zip(beyond, (0.96, 1.04), strict=True):
        assert np.abs(radii(each.shape) - radius).max() < 0.005


@pytest.fixture
def rings(kd):
    Path("rings").mkdir()
    groups = {"a": "small", "b": "small", "c": "M. large/2", "d": "M. large/2"}
    for name, radius in zip(groups, (0.97, 1.03, 1.47, 1.53), strict=True):
        figures.save(Path("rings", f"{name}.obj"), circle(radius))
    Path("sheet.csv").write_text("file,size\n" + "".join(f"{k},{v}\n" for k, v in groups.items()))


@pytest.mark.parametrize("name", ["mean.ply", "mean.obj", "mean.vtk"])
def test_the_mesh_is_a_result_and_not_a_member(kd, rings, name):
    arguments = "mean", "rings", "-s", 1, "-o", f"rings/{name}", "--format", "json"
    first = json.loads(kd(*arguments).out)
    assert kdcli.load(f"rings/{name}").kind == "curve"
    assert first["mesh_distance"] < min(member["distance"] for member in first["members"])
    assert json.loads(kd(*arguments).out) == first


def test_each_group_gets_its_mean(kd, rings):
    arguments = "mean", "rings", "-s", 0.5, "--labels", "sheet.csv", "-o", "means"
    rows = list(csv.DictReader(io.StringIO(kd(*arguments, "--plot", "means.svg").out)))
    assert [row["group"] for row in rows] == 2 * ["small"] + 2 * ["M. large/2"]
    assert "M. large/2 (2)" in Path("means.svg").read_text(encoding="utf-8")
    for name, radius in (("small", 1), ("M. large_2", 1.5)):
        assert np.abs(radii(kdcli.load(f"means/{name}.ply")) - radius).max() < 0.005
    kd(*arguments, "--file-type", "npz")
    distance = kdcli.distance("means/small.npz", "rings/a.obj")
    assert distance == pytest.approx(float(rows[0]["distance"]), abs=1e-5)


def test_the_means_of_groups_share_a_frame():
    random, outline = np.random.default_rng(0), figures.outline(60, 1)
    shapes = [figures.moved(outline, figures.rotation(random, 2), n, 1 + n) for n in range(4)]
    means = kdcli.mean(shapes, labels=list("xxyy"), align="similarity", mesh=True)
    assert np.allclose(means["x"].mesh.vertices, means["y"].mesh.vertices, atol=0.01)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-o mean.stl", "one of .ply, .obj, .vtk, .npz"),
        ("-o mean.ply -k indicator --kind points", "can be stored as NPZ"),
        ("-o mean.ply --labels sheet.csv", "name a folder"),
        ("-o mean.npz --template rings/a.obj", "add -o FILE.ply"),
        ("-o rings/a.obj", "lies among the inputs"),
        ("--file-type obj", "goes with --labels"),
    ],
)
def test_the_command_refuses(kd, rings, options, words):
    assert words in kd("mean", "rings", *options.split(), status=2).err


def test_the_witness_of_a_stored_mean_is_drawn_on_a_curve():
    mean = kdcli.mean([circle(0.97), circle(1.03)], sigma=0.5).shape
    (drawn, _), (values, _) = kdcli.witness(mean, circle(1.3))
    expected = kdcli.witness(circle(1), circle(1.3), sigma=0.5).values[0]
    assert np.abs(radii(drawn) - 1).max() < 0.005
    assert np.allclose(values, expected, rtol=0.03)
    with pytest.raises(KdcliError, match=r"kdcli mean -o FILE\.ply"):
        kdcli.witness(mean, kdcli.mean([circle(2)], sigma=0.5).shape)


@pytest.mark.parametrize(
    ("name", "shapes", "distances", "tol"),
    [
        (
            "curves",
            [figures.outline(60, seed) for seed in range(4)],
            [0.4009502550, 0.3158641123, 0.4142260423, 0.3700940196],
            5e-6,
        ),
        (
            "surfaces",
            [figures.cube(0, e) for e in [(1, 2, 3), (1, 2.2, 3.5), (1.2, 2, 2.8), (1, 1.6, 3)]],
            [0.0083639118, 0.0386409188, 0.0468417446, 0.0498598066],
            1e-6,
        ),
        (
            "points",
            [figures.surface_cloud(20, seed) for seed in range(4)],
            [3.3790113278, 3.0912192030, 4.1641786780, 4.4304643750],
            1e-5,
        ),
    ],
)
def test_means_stored_by_the_first_release_give_its_distances(name, shapes, distances, tol):
    """Each is the mean of the first three shapes. The fixtures are never made again."""
    found = [kdcli.distance(FIXTURES / f"mean_v1_{name}.npz", shape) for shape in shapes]
    assert found == pytest.approx(distances, abs=tol)


@needs_shared
def test_the_mean_of_the_molars_is_a_mesh_near_the_exact_one():
    mean = kdcli.mean(SHARED / "data/molars", sigma=0.15, representation="varifold", mesh=True)
    assert mean.medoid == "Microcebus_06.off" and mean.mesh_distance <= 0.022


def test_a_mean_of_format_2_still_opens():
    """It is the mean of the points (0, 0) and (1, 0) at σ = 1, so it is halfway to either."""
    stored = ROOT / "tests" / "fixtures" / "mean_v2_points.npz"
    assert np.load(stored)["format_version"] == 2
    assert kdcli.distance(stored, [[0, 0]]) == pytest.approx((2 - 2 / np.e) ** 0.5 / 2, abs=1e-6)


@pytest.mark.parametrize("make", [figures.outline, figures.blob])
def test_pooled_sums_are_good_to_a_hundredth(make):
    shapes, settings = [make(400, seed) for seed in range(5)], Settings.of(sigma=0.3)
    factors = np.array([[0.2] * 5, [1, -0.5, 0.5, 0, 0]])
    with open_resources(settings) as resources:
        members = gather([shapes], settings, resources)
        pooled = pooled_atoms(members, factors, resources)
        exact = combined_atoms(members, factors, 1e-5, resources)
    for rough, fine in zip(pooled, exact, strict=True):
        sums = [
            (field_at(GAUSSIAN, 0.3, a, b, SERIAL, 1e-12)[0] * b.weights).sum()
            for a, b in ((rough, rough), (rough, fine), (fine, fine))
        ]
        assert sums[0] - 2 * sums[1] + sums[2] < 0.01**2 * sums[2]


@pytest.mark.parametrize(("spread", "coarse"), [(0.1, True), (1e-4, False)])
def test_a_large_study_is_as_coarse_as_its_gaps_allow(monkeypatch, spread, coarse):
    monkeypatch.setattr(matrix, "_CELLS_OF_LARGE_STUDY", 0)
    shifts = np.random.default_rng(0).normal(size=(6, 3)) * spread
    shapes = [figures.moved(figures.blob(300, 0), shift=shift) for shift in shifts]
    with open_resources(settings := Settings.of(sigma=0.3)) as resources:
        found = matrix.study_matrix(gather([shapes], settings, resources), resources)
        assert (found.settings["tol"] == 2e-3) == coarse
        exact = kdcli.distance_matrix(shapes, sigma=0.3, tol=1e-9)
        assert found.whole() == pytest.approx(exact, rel=2e-3)


@pytest.mark.parametrize("sigma", [0.1, 0.2, 0.4, 0.8])
def test_a_large_study_lifts_each_shape_once_at_any_sigma(monkeypatch, sigma):
    monkeypatch.setattr(matrix, "_CELLS_OF_LARGE_STUDY", 0)
    lifted, lift_all = [], space.lift_all

    def counting(plan, makers, *rest):
        lifted.extend(makers)
        return lift_all(plan, makers, *rest)

    monkeypatch.setattr(space, "lift_all", counting)
    shapes = [figures.moved(figures.blob(300, 0), shift=[0.025 * n, 0, 0]) for n in range(8)]
    found = kdcli.groups(shapes, [*"aaaabbbb"], sigma=sigma)
    assert len(lifted) == len(shapes)
    exact = kdcli.groups(shapes, [*"aaaabbbb"], sigma=sigma, tol=1e-8)
    assert found.r_squared == pytest.approx(exact.r_squared, rel=5e-4)
