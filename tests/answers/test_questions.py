"""Neighbours, clusters, means and the witness."""

import io
from pathlib import Path

import figures
import numpy as np
import pandas as pd
import pytest
import reference
import trimesh
from scipy import stats
from support import SAMPLES

import kdcli

FOLDERS = ("solids", "outlines", "clouds")


def frame(outcome):
    return pd.read_csv(io.StringIO(outcome.out))


@pytest.mark.parametrize("folder", FOLDERS)
def test_clusters_and_neighbours_recover_the_families(kd, folder):
    found = frame(kd("cluster", SAMPLES / folder, "--clusters", 3))
    assert found.cluster.tolist() == [1] * 4 + [2] * 4 + [3] * 4
    matrix = kdcli.distance_matrix(SAMPLES / folder)
    for _, group in found.groupby("cluster"):
        within = (matrix[np.ix_(group.index, group.index)] ** 2).sum(axis=1)
        assert group.central.tolist() == (within == within.min()).tolist()
    outcome = kd(
        "nearest",
        "--in",
        SAMPLES / folder,
        "--labels",
        SAMPLES / "labels" / f"{folder}.csv",
        "--top",
        3,
    )
    assert set(frame(outcome).accuracy) == {1}
    assert list(frame(outcome))[:4] == ["query", "rank", "neighbor", "distance"]
    assert np.allclose(frame(outcome).distance, np.sort(matrix)[:, 1:4].ravel())


def test_many_shapes_cluster_on_their_features_and_equal_ones_fill_every_cluster():
    points = np.repeat([0, 3, 6], 100) + np.random.default_rng(0).normal(0, 0.1, 300)
    found = kdcli.cluster(list(points[:, None]), 3, sigma=1, engine="expansion")
    assert (found.assignments == np.repeat([1, 2, 3], 100)).all()
    assert set(kdcli.cluster([[0]] * 4, 3).assignments) == {1, 2, 3}


def test_the_permutation_test_is_permanova():
    from skbio.stats.distance import DistanceMatrix, permanova

    clouds = list(np.random.default_rng(0).normal(size=(300, 3, 1)))
    classes = [str(n % 7 % 3) for n in range(300)]
    theirs = permanova(DistanceMatrix(kdcli.distance_matrix(clouds)), classes, permutations=0)
    ours = kdcli.nearest(clouds, labels=classes).separation
    assert ours.pseudo_f == pytest.approx(theirs["test statistic"])


def test_p_values_are_uniform_on_shuffled_labels():
    stored, random = (
        kdcli.embed([figures.outline(20, n) for n in range(24)]),
        np.random.default_rng(1),
    )
    values = [
        kdcli.nearest(
            stored, labels=list(random.permutation(list("aabbbc" * 4))), seed=n
        ).separation.p_value
        for n in range(200)
    ]
    assert stats.kstest(values, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows[:-1], "no row for star_4.ply"),
        (lambda rows: [*rows, rows[1]], "listed twice, on lines 2 and 14"),
        (lambda rows: ["name,class,sex", *rows[1:]], "one of class, sex with --by"),
        (lambda rows: [*rows[:-1], "star_4.ply,"], "line 13 lacks a label"),
        (lambda rows: [rows[0], *(row.split(",")[0] + ",x" for row in rows[1:])], "two classes"),
    ],
)
def test_bad_labels(kd, change, words):
    Path("l.csv").write_text("\n".join(change((SAMPLES / "labels/solids.csv").read_text().split())))
    assert words in kd("nearest", "--in", SAMPLES / "solids", "--labels", "l.csv", status=2).err


def test_labels_as_a_spreadsheet_saves_them(kd):
    rows = [f'{p.stem[:4]};"C:\\clouds\\{p.name}";' for p in (SAMPLES / "clouds").iterdir()]
    text = "\ufeffMy clouds;;\r\nLabel;File;\r\n" + "\r\n".join(rows) + "\r\n;;\r\n"
    Path("l.csv").write_bytes(text.encode())
    line = "nearest", "--in", SAMPLES / "clouds", "--labels", "l.csv", "--format", "table"
    assert "100.0%" in kd(*line).out


def test_more_clusters_than_shapes(kd):
    assert "13 clusters of 12" in kd("cluster", SAMPLES / "clouds", "--clusters", 13, status=2).err


@pytest.mark.parametrize(
    ("shapes", "representation", "points"),
    [
        ([figures.outline(30, n) for n in range(40)], "current", 8),
        ([figures.blob(320, n) for n in range(6)], "varifold", 6),
    ],
)
def test_the_mean_is_the_average_of_the_members(tmp_path, shapes, representation, points):
    kdcli.save(
        tmp_path / "m.npz", mean := kdcli.mean(shapes, sigma=1, representation=representation)
    )
    stored = kdcli.load(tmp_path / "m.npz")
    positions, weights = (
        np.vstack(parts)
        for parts in zip(*(reference.atoms(s, representation, points) for s in shapes), strict=True)
    )
    if representation == "varifold":
        # From products of minors to the upper triangle of n nᵀ.
        weights = (
            weights[:, [8, 7, 6, 4, 3, 0]] * np.sqrt([1, 2, 2, 1, 2, 1]) * [1, -1, 1, 1, -1, 1]
        )
    gap, norm = reference.gaussian_distance(
        (stored.vertices, stored.vectors), (positions, weights / len(shapes)), 1
    )
    assert gap <= 1e-6 * norm and stored.count < len(positions) / 2
    # σ and the representation come from the file.
    to_mean = kdcli.distance_matrix(shapes, [tmp_path / "m.npz"])[:, 0]
    assert np.allclose(to_mean, mean.distances, atol=3e-6 * norm)
    among = kdcli.distance_matrix(shapes, sigma=1, representation=representation, squared=True)
    assert (to_mean**2).sum() == pytest.approx(among.sum() / 2 / len(shapes), rel=1e-5)
    assert mean.medoid == f"shape {among.sum(axis=0).argmin() + 1}"


@pytest.mark.parametrize(
    "options",
    ["-k laplacian", "-k energy --normalize", "--align scale --normalize", "--align center"],
)
def test_every_command_reads_a_mean_back(kd, options):
    members = frame(kd("mean", SAMPLES / "clouds", *options.split(), "-o", "m.npz"))
    first = SAMPLES / "clouds" / members.file[0]
    assert float(kd("compare", "m.npz", first).out) == pytest.approx(members.distance[0], rel=1e-5)
    assert (
        frame(kd("nearest", "m.npz", "--in", SAMPLES / "clouds")).neighbor[0]
        == members.file[members.medoid].item()
    )
    kd("embed", "m.npz", first, "-o", "e.npz")
    kd("info", "m.npz")
    assert "--kernel" in kd("compare", "m.npz", first, "-k", "cauchy", status=2).err


@pytest.mark.parametrize("representation", ["current", "varifold", "measure"])
def test_the_witness_peaks_on_a_bump_and_integrates_to_the_distance(representation):
    sphere = figures.sphere(4)
    lift = 1 + 0.15 * np.exp(-((sphere.vertices - [0, 0, 1]) ** 2).sum(axis=1, keepdims=True) / 0.1)
    bumped = sphere.replace(vertices=sphere.vertices * lift)
    shapes, values = kdcli.witness(bumped, sphere, sigma=0.3, representation=representation)
    assert sphere.vertices[values[0].argmax(), 2] > 0.97
    integrals = [
        trimesh.Trimesh(shape.vertices, shape.cells).area_faces @ value[shape.cells].mean(axis=1)
        for shape, value in zip(shapes, values, strict=True)
    ]
    distance = kdcli.distance(bumped, sphere, sigma=0.3, representation=representation)
    assert integrals[0] - integrals[1] == pytest.approx(distance, rel=0.03)


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian"])
def test_on_points_the_witness_sums_to_the_distance_exactly(kernel):
    a, b = figures.surface_cloud(9000, 1), figures.surface_cloud(8000, 2)
    _, (on_a, on_b) = kdcli.witness(a, b, kernel=kernel, sigma=1)
    assert on_a.sum() - on_b.sum() == pytest.approx(
        kdcli.distance(a, b, kernel=kernel, sigma=1), rel=1e-5
    )


def test_a_mean_remembers_which_way_its_members_wind():
    outline = figures.outline(30, 0)
    back = figures.reversed_cells(outline)
    for members, settings, other in (([back], {}, outline), ([back], {"orient": "outward"}, back)):
        mean = kdcli.mean(members, **settings).shape
        with pytest.raises(kdcli.KdcliError, match="clockwise"):
            kdcli.distance(mean, other)
        assert kdcli.distance(mean, other, orient="outward") < 1e-5
