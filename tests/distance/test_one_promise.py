"""Means, targets and matrices keep tol by one loop, and the planner's choices are pinned."""

import gzip
import os
import struct
import zlib
from pathlib import Path

import figures
import nibabel
import numpy as np
import pytest

import kdcli
from kdcli import Shape
from kdcli.engines import planning, tuning
from kdcli.engines.accuracy import Precision
from kdcli.engines.workload import Sample, Workload
from kdcli.formats.imaging.masks import placed, read_masks
from kdcli.formats.opening import Reading
from kdcli.kernels.catalogue import BUILT_IN
from kdcli.measure import matrix
from kdcli.prepare import members
from kdcli.runtime import platforms

CORNERS = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0.4, 0.5, 0]]
SQUARES = (
    Shape(CORNERS[:4], [[0, 1, 2], [0, 2, 3]]),
    Shape(CORNERS, [[0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]]),
)
LINES = figures.polyline(np.c_[[0, 1], [0, 1]]), figures.polyline(np.c_[[0, 0.3, 1], [0, 0.3, 1]])
DEFINITE = [name for name, row in BUILT_IN.items() if row.definite and name != "indicator"]


def by_target(a, b, **settings):
    target = kdcli.Target(b, **settings)
    return target.distance(a), target.settings["tol"]


def by_pair(a, b, **settings):
    found = kdcli.compare(a, b, **settings)
    return found.distance, found.settings["tol"]


def by_matrix(a, b, **settings):
    found = kdcli.nearest([a, b, figures.moved(a, scale=1.2)], top=1, **settings)
    return found.distances[0, 0], found.settings["tol"]


def by_embedding(a, b, **settings):
    found = kdcli.embed([a, b, figures.moved(a, scale=1.2)], method="pca", **settings)
    return np.linalg.norm(found.features[0] - found.features[1]), found.settings["tol"]


@pytest.mark.parametrize("route", [by_pair, by_matrix, by_embedding, by_target])
@pytest.mark.parametrize("kernel", DEFINITE)
def test_every_route_keeps_tol_on_twins(route, kernel):
    settings = {"kernel": kernel, "representation": "measure", "normalize": True, "sigma": 1}
    try:
        distance, tol = route(*LINES, **settings)
    except kdcli.KdcliError as refusal:
        assert route is by_target and "gradient" in str(refusal)
    else:
        assert distance <= tol * kdcli.compare(*LINES, **settings).norm


@pytest.mark.parametrize(("kernel", "tol"), [("matern32", 1e-4), ("matern52", 1e-6)])
def test_a_target_keeps_tol_under_a_rough_kernel(kernel, tol):
    settings = {"kernel": kernel, "sigma": 1, "tol": tol}
    assert by_target(*SQUARES, **settings)[0] <= tol * 0.8
    assert kdcli.gradient(*SQUARES, **settings)[0] <= (tol * 0.8) ** 2


@pytest.mark.parametrize("says_its_error", [True, False])
@pytest.mark.parametrize("kernel", DEFINITE)
def test_two_means_of_one_shape_agree_within_the_bound(tmp_path, kernel, says_its_error):
    settings = {"kernel": kernel, "sigma": 1, "representation": "measure", "normalize": True}
    for n, square in enumerate(SQUARES):
        mean = kdcli.mean([square, square], **settings)
        if not says_its_error:
            del mean.settings["error"]
        np.savez(tmp_path / f"{n}.npz", **mean.arrays())
    found = kdcli.compare(tmp_path / "0.npz", tmp_path / "1.npz")
    assert found.distance <= found.error_bound < 0.15 * found.norm


def test_faint_neighbours_are_not_swallowed_in_float32(monkeypatch):
    monkeypatch.setattr(tuning, "LEAST_SECONDS_FOR_SINGLE", 0)
    random = np.random.default_rng(0)
    heavy = random.random((60, 2)) * 8
    points = (heavy[:, None] + 1e-3 * random.normal(size=(60, 901, 2))).reshape(-1, 2)
    shapes = [
        Shape(points + 0.05 * n, None, np.tile([1] + [faint] * 900, 60))
        for n, faint in enumerate([1e-9, 2e-8, 4e-8, 1e-8])
    ]
    found = kdcli.distance_matrix(shapes, sigma=0.1, engine="expansion")
    for other in (1, 2, 3):
        exact = kdcli.compare(shapes[0], shapes[other], sigma=0.1, tol=1e-9)
        assert abs(found[0, other] - exact.distance) <= 1e-6 * exact.norm


def test_twins_that_come_last_are_measured_together(monkeypatch):
    twins = [figures.moved(figures.outline(200, 0), shift=1e-7 * n) for n in range(20)]
    shapes, pairs = [figures.outline(200, seed) for seed in range(1, 281)] + twins, []
    sizes, run, measure_pair = [], matrix._run, matrix.measure_pair
    monkeypatch.setattr(matrix, "measure_pair", lambda *a: pairs.append(1) or measure_pair(*a))
    monkeypatch.setattr(
        matrix, "_run", lambda own, at: sizes.append(len(at.collection.members)) or run(own, at)
    )
    found = kdcli.distance_matrix(shapes, sigma=0.3)
    exact = kdcli.compare(twins[0], twins[-1], sigma=0.3, tol=1e-9)
    assert abs(found[280, 299] - exact.distance) <= 1e-6 * exact.norm
    assert sizes[0] == 300 and 20 <= sizes[-1] < 60 and len(pairs) < 20


@pytest.mark.parametrize(
    ("kernel", "dimension", "atoms", "shapes", "sigma", "expected"),
    [
        ("gaussian", 3, 100, 2, 0.3, {"DirectSum"}),
        ("gaussian", 3, 1e5, 2, 0.3, {"Lattice"}),
        ("gaussian", 3, 1e6, 2, 0.02, {"Lattice"}),
        ("gaussian", 3, 1e4, 2, 1e-4, {"DirectSum"}),
        ("gaussian", 2, 1e5, 2, 0.1, {"Lattice"}),
        ("gaussian", 8, 1e4, 2, 1.0, {"DirectSum"}),
        ("gaussian", 3, 1e4, 1000, 0.5, {"Features"}),
        ("gaussian", 3, 1e5, 100, 0.02, {"Lattice"}),
        ("gaussian", 2, 500, 5000, 0.3, {"Features"}),
        ("cauchy", 3, 200, 2, 0.5, {"DirectSum"}),
        ("cauchy", 3, 1e4, 500, 1.0, {"Features"}),
        ("box", 3, 1e5, 2, 0.3, {"DirectSum"}),
    ],
)
def test_the_planners_choices(kernel, dimension, atoms, shapes, sigma, expected):
    points = np.random.default_rng(0).normal(size=(2000, dimension))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    box, pairs = (-np.ones(dimension), np.ones(dimension)), shapes * (shapes - 1) / 2
    job = Workload([Sample(points, atoms)], 3, *box, shapes, pairs, atoms, 8e9, in_bands=shapes > 2)
    plan = planning.plan(BUILT_IN[kernel], sigma, Precision(1e-6, 2, 0.05, True), job, "auto")
    assert {type(term).__name__ for term in plan.terms} == expected


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


BOMBS = {
    "a.obj.gz": lambda: gzip.compress(bytes(60 << 20), 1),
    "a.nrrd": lambda: (
        b"NRRD0004\ntype: int\ndimension: 3\nsizes: 1000 1000 750\nendian: little\n"
        b"encoding: gzip\n\n" + gzip.compress(bytes(100))
    ),
    "a.png": lambda: (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", 32000, 32000, 8, 0, 0, 0, 0))
        + chunk(b"IDAT", zlib.compress(bytes(40000)))
        + chunk(b"IEND", b"")
    ),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_file_that_unpacks_past_the_budget_is_refused(kd, name):
    Path(name).write_bytes(BOMBS[name]())
    kind = ["--kind", "mask"] * (name == "a.png")
    assert "memory budget" in kd("matrix", name, *kind, "--max-memory", "400M", status=2).err


def test_stray_voxels_take_no_large_box(tmp_path):
    voxels = np.zeros((90, 80, 70), np.uint8)
    voxels[40:50, 30:38, 20:26] = voxels[1, 2, 3] = voxels[88, 70, 60] = voxels[3, 77, 22] = 1
    affine = np.diag([-1.0, 2, -0.5, 1])[[1, 0, 2, 3]]
    nibabel.save(nibabel.Nifti1Image(voxels, affine), tmp_path / "a.nii")
    [mask] = read_masks(tmp_path / "a.nii", Reading())
    assert sum(piece.inside.size for piece in mask.pieces) == voxels.sum()
    found = mask.origin + np.argwhere(placed(mask.pieces, mask.shape, 0)) @ mask.axes
    expected = np.argwhere(voxels) @ affine[:3, :3].T
    assert sorted(found.tolist()) == sorted(expected.tolist())


def test_the_parts_of_a_file_wait_on_disk(kd, monkeypatch):
    rows = "".join(f"{x},{x * n},s{n}\n" for n in range(6) for x in range(3))
    Path("points.csv").write_text(f"x,y,specimen\n{rows}")
    held, read, fetch = kdcli.distance_matrix("points.csv", split_by="specimen"), [], members.fetch
    monkeypatch.setattr(members, "_KEPT_SHARE", 0)
    monkeypatch.setattr(members, "fetch", lambda stored: read.append(1) or fetch(stored))
    assert np.array_equal(kdcli.distance_matrix("points.csv", split_by="specimen"), held) and read


def test_a_call_leaves_the_allocator_alone(monkeypatch):
    monkeypatch.delattr(platforms, "return_freed_memory")
    assert kdcli.distance([[0]], [[9]], sigma=1, max_memory="500M") == pytest.approx(2**0.5)


def test_writing_a_folder_again_looks_at_each_file_a_few_times(kd, monkeypatch):
    Path("in").mkdir()
    for n in range(40):
        figures.save(Path(f"in/{n}.obj"), figures.outline(12, n))
    kd("align", "in", "-o", "out", "-s", 0.5)
    calls, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda *given, **how: calls.append(1) or stat(*given, **how))
    kd("align", "in", "-o", "out", "-s", 0.5)
    assert len(calls) < 40 * 30
