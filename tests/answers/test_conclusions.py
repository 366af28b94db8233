"""Covariates, rates of false findings, and the lengths in the map."""

import io
import json
import logging
from itertools import combinations
from pathlib import Path

import designs
import figures
import numpy as np
import pandas as pd
import pytest
import trimesh
from scipy import stats
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist
from support import SAMPLES, SHARED, needs_shared

import kdcli
from kdcli.analysis.design import read_sheet
from kdcli.analysis.permanova import Permanova
from kdcli.runtime.workers import SERIAL


def design_of(labels, **options):
    return read_sheet(labels, **options).design([str(n) for n in range(len(labels))])


def clouds_and_sheet():
    random = np.random.RandomState(0)  # whose numbers never change
    sheet = pd.DataFrame({"file": [f"shape {n + 1}" for n in range(24)]})
    sheet["group"], sheet["site"] = random.choice(list("abc"), 24), random.randint(1, 4, 24)
    sheet["age"] = random.uniform(1, 9, 24).round(2)
    return list(random.normal(size=(24, 5, 2)) + 0.1 * sheet.age.to_numpy()[:, None, None]), sheet


# From vegan 2.7-5: adonis2(d ~ group + age + size + factor(site), by = "margin").
@pytest.mark.parametrize(
    ("options", "r_squared", "f"),
    [
        ({"by": "group", "adjust": "site,age,size"}, 0.06697079300, 0.8838338587),
        ({"along": "age", "adjust": ["site", "group", "size"]}, 0.08333479806, 2.1995891889),
        ({"along": "size", "adjust": "site,group,age"}, 0.09806217906, 2.5883126127),
    ],
)
def test_covariates_give_vegans_numbers(options, r_squared, f):
    found = kdcli.groups(*clouds_and_sheet(), sigma=1, tol=1e-9, **options)
    assert (found.r_squared, found.pseudo_f) == pytest.approx((r_squared, f), rel=1e-7)


@pytest.mark.parametrize("count", [14, 140])
@pytest.mark.parametrize("repeats", [1, 3])
def test_both_ways_to_the_statistic_give_f2_of_the_subjects_means(count, repeats):
    random = np.random.default_rng(0)
    classes = np.array([0] * (count - 6) + [1, 1, 2, 2, 2, 2])
    subjects = np.repeat(np.arange(count), 1 + np.arange(count) % repeats)
    points = random.normal(size=(len(subjects), 3))
    design, distances = design_of(classes[subjects], strata=subjects), cdist(points, points)
    means = pd.DataFrame(points).groupby(subjects).mean()
    expected = []
    for order in design.orders[:5]:
        grouped = means.groupby(classes[order])
        between = grouped.size() @ ((grouped.mean() - means.mean()) ** 2).sum(axis=1)
        noise = (1 - grouped.size() / count) @ grouped.var().sum(axis=1)
        expected.append(between / (between + noise * (count - 3) / 2))
    in_strips = Permanova.of(design, np.array_split(distances, 3), SERIAL)
    whole = Permanova.of_gram(design, -(distances**2) / 2, SERIAL)
    assert in_strips.statistics[:5] == pytest.approx(expected)
    assert whole.statistics == pytest.approx(in_strips.statistics, rel=1e-3)
    assert whole[:2] == pytest.approx(in_strips[:2])


def test_the_maps_statistic_is_welchs():
    labels = np.repeat([0, 1], [14, 6])
    values = np.random.default_rng(0).normal(size=20) * (1 + labels)
    design = design_of(labels)
    flips = design.flips_or_orders
    _, shares = design.model.test_places(values[:, None, None], flips, SERIAL)
    for flip, share in zip(flips[:5], shares[:5], strict=True):
        drawn = np.where(flip, -1, 1) * (values - values.mean())
        welch = stats.ttest_ind(drawn[:14], drawn[14:], equal_var=False).statistic
        # The floor under the variance takes a little off.
        assert 18 * share / (1 - share) == pytest.approx(welch**2, rel=0.04)


@pytest.mark.parametrize(
    "p_value",
    [
        lambda random: designs.two_groups(random, (20, 6), 2).p_value,
        lambda random: designs.repeated_scans(random, (16, 3), 4).p_value,
        lambda random: designs.allometry(random, (12, 12), adjust="size").p_value,
        lambda random: designs.along_age(random, 20).p_value,
        lambda random: designs.two_groups(random, (10, 10), bump=0.4).dispersion.p_value,
    ],
    ids=["spread", "scans", "size", "along", "dispersion"],
)
def test_what_is_not_there_is_seldom_found(p_value):
    p_values = np.array([p_value(np.random.default_rng(n)) for n in range(100)])
    assert (p_values <= 0.05).sum() <= 10 and 0.4 < p_values.mean() < 0.6


def test_the_distance_between_means_is_unbiased_and_its_interval_covers():
    design, covered, squares = design_of(np.repeat([0, 1], [12, 6])), [], []
    for seed in range(400):
        points = np.random.default_rng(seed).normal(size=(18, 10))
        points[12:, 0] += 3
        distance, (low, high) = design.model.distance(-cdist(points, points, "sqeuclidean") / 2)
        covered.append(low <= 3 <= high)
        squares.append(distance**2)
    assert np.mean(squares) == pytest.approx(9, abs=0.4)  # The plain estimate gives 11.5.
    assert 0.92 <= np.mean(covered) <= 0.99


def test_a_number_is_tested_within_subjects_only_where_it_varies_most_within_them():
    subjects, shapes = np.repeat(np.arange(6), 2), list("abcdefghijkl")
    for numbers, mixed in (subjects + 0.01 * np.arange(12), 0), (np.arange(12) % 2, 6):
        assert len(read_sheet(None, strata=subjects, along=numbers).design(shapes).mixed) == mixed


def sphere_with_cavity(outer):
    ball = figures.sphere(2)
    vertices = np.vstack([outer * ball.vertices, 0.93 * ball.vertices])
    return kdcli.Shape(vertices, np.vstack([ball.cells, ball.cells[:, ::-1] + len(ball.vertices)]))


@pytest.mark.parametrize("representation", ["current", "varifold"])
def test_the_map_measures_one_wall_of_a_hollow_ball(representation):
    shapes = [sphere_with_cavity(outer) for outer in (1.03, 1.031, 1, 1.001)]
    if representation == "varifold":
        shapes[1] = figures.reversed_cells(shapes[1])
    options = {"sigma": 0.3, "tol": 1e-3, "representation": representation}
    found = kdcli.groups(shapes, list("aabb"), witness=True, **options).witness
    assert found.difference == pytest.approx(np.repeat([0.03, 0], 162), abs=0.003)


@needs_shared
def test_a_nucleus_with_a_thin_tail_that_shrank_all_over_shows_that_length_all_over():
    striatum = kdcli.load(SHARED / "studies/brain_labels/colin27_t1_tal_lin.nii.gz", region=1)
    mesh = trimesh.Trimesh(striatum.vertices, striatum.cells, process=False)
    # On a voxel's sharp edge, a step along the normal would move the faces by less.
    trimesh.smoothing.filter_taubin(mesh, iterations=60)
    shapes = [
        kdcli.Shape(mesh.vertices - depth * mesh.vertex_normals, mesh.faces)
        for depth in (0, 0.002, 0.3, 0.302)
    ]
    lengths = kdcli.groups(shapes, list("aabb"), witness=True).witness.difference
    assert np.median(lengths) == pytest.approx(0.3, rel=0.05)
    assert np.quantile(lengths, 0.05) > 0.24 and np.quantile(lengths, 0.99) < 0.36


def test_the_map_follows_a_wall_that_moves_further_than_it_is_thick():
    flat = np.c_[np.cos(designs.ANGLES), 0.01 * np.sin(designs.ANGLES)]
    shapes = [
        figures.polyline(flat + np.array([0, y]), closed=True) for y in (0.05, 0.051, 0, 0.001)
    ]
    found = kdcli.groups(shapes, list("aabb"), sigma=0.3, witness=True).witness
    middle = np.abs(flat[:, 0]) < 0.9
    assert found.difference[middle] == pytest.approx(0.05 * np.sign(flat[middle, 1]), rel=0.02)


@pytest.fixture
def growing(kd):
    """Circles of radius 10 to 20 that grow more oval, in two groups that differ only in size."""
    sizes = np.geomspace(10, 20, 16)
    changes = np.outer(np.linspace(0, 0.1, 16), np.cos(2 * designs.ANGLES))
    changes += 0.05 * designs.noise(np.random.default_rng(0), 16)
    Path("scans").mkdir()
    for n, shape in enumerate(designs.outlines(changes, sizes)):
        figures.save(Path(f"scans/{n}.obj"), shape)
    rows = [f"{n},{'ab'[n // 8]},{n + 0.5},{n // 8},{'x' if n == 3 else n}" for n in range(16)]
    Path("s.csv").write_text("\n".join(["file,label,age,site,weight", *rows]))
    return "scans", "--labels", "s.csv", "--align", "scale", "-s", 0.5


def test_size_is_named_allowed_for_and_mapped_in_the_scans_units(kd, growing):
    outcome = kd("groups", *growing)
    assert "size could explain" in outcome.err and "--adjust size" in outcome.err
    kd(
        "align",
        "scans",
        "-o",
        "aligned",
        "--align",
        "similarity",
        "--reference",
        "scans/15.obj",
        "-s",
        0.5,
    )
    line = ["groups", "aligned", "--labels", "s.csv", "-s", 0.5]
    size = json.loads(kd(*line, "--format", "json").out)["size"]
    assert size["p_value"] < 0.01 and size["r_squared"] > 0.9 and size["r_squared_after"] < 0.01
    report = kd(*line, "--adjust", "size", "--format", "table").out
    assert report.startswith("After allowing for size") and "Chance alone" in report
    for source in ({"shapes": "aligned"}, {"shapes": "scans", "align": "scale"}):
        found = kdcli.groups(**source, along="size", sigma=0.5, witness=True).witness
        assert (found.b, found.a) == pytest.approx((10, 20), rel=0.03)
        # The most oval one has an RMS radius of 1.0075 before it is scaled.
        expected = 200**0.5 * ((1 + 0.1 * np.cos(2 * designs.ANGLES)) / 1.0075 - 1)
        assert found.difference == pytest.approx(expected, abs=0.1)


def test_a_number_is_reported_and_drawn(kd, growing):
    line = ["groups", *growing, "--along", "age", "-s", "0.5,0.8"]
    report = kd(*line, "--witness", "w.ply", "--plot", "p.svg", "--format", "table").out
    assert report.startswith("Age accounts for") and "From age 0.5 to 15.5" in report
    assert "goes with age" in Path("p.svg").read_text(encoding="utf-8")
    assert json.loads(kd(*line, "--format", "json").out)["along"] == "age"
    assert set(pd.read_csv(io.StringIO(kd(*line).out)).test) == {"scales", "permanova", "size"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--by age", "--along"),
        ("--along label", "not a number"),
        ("--along age --by label", "either --by or --along"),
        ("--adjust site", "follows from site"),
        ("--adjust weight", "3.obj has 'x'"),
        ("--adjust height", "no column height"),
        ("--along age --witness w.ply --pair a b", "has none"),
    ],
)
def test_a_design_that_cannot_be_tested(kd, growing, options, words):
    assert words in kd("groups", *growing, *options.split(), status=2).err


@pytest.mark.parametrize("command", ["groups", "embed -o e.csv"])
def test_a_repeated_adjust_allows_for_both(kd, growing, command):
    Path("s.csv").write_text(
        "file,label,age,weight\n"
        + "".join(f"{n},{'ab'[n % 2]},{n},{n * 7 % 5}\n" for n in range(16))
    )

    def result(*adjust):
        printed = kd(*command.split(), *growing, *adjust).out
        return printed or Path("e.csv").read_text()

    both = result("--adjust", "age", "--adjust", "weight")
    assert both == result("--adjust", "age,weight") != result("--adjust", "weight")


def test_the_morphospace_of_what_covariates_leave(kd, growing):
    vectors = kdcli.embed("scans", align="scale", sigma=0.5).features
    columns = np.vander(np.arange(16), 2)
    left = vectors - columns @ np.linalg.lstsq(columns, vectors)[0]
    line = ["embed", *growing, "--adjust", "age"]
    kd(*line, "-o", "e.csv", "--plot", "e.png", "--axes", "ends")
    scores = pd.read_csv("e.csv", index_col=0)
    assert scores.columns.tolist() == [f"PC{n}" for n in range(1, 15)]
    assert cdist(scores, scores) == pytest.approx(cdist(left, left), abs=1e-4)
    kd(*line, "-o", "e.npz")
    assert "not their axes" in kd("embed", "scans/0.obj", "--like", "e.npz", status=2).err


def test_ends_that_fall_short_say_how_far_they_reached(kd):
    Path("in").mkdir()
    for n, shape in enumerate(
        designs.outlines(np.outer(np.linspace(-0.3, 0.3, 12), np.cos(2 * designs.ANGLES)))
    ):
        figures.save(Path(f"in/{n}.obj"), shape)
    note = kd("embed", "in", "-s", 0.2, "--axes", "ends", "--dim", 1, "-o", "e.npz").err
    deviation = kdcli.load_embedding("e.npz").features.std(ddof=1)
    reach = kdcli.embed("ends/pc1_plus.ply", like="e.npz").features.item() / deviation
    assert reach < 1.6 and f"pc1_plus {reach:.1f}" in note


def test_small_groups_are_told_that_no_pair_can_differ(kd):
    line = [SAMPLES / "outlines", "--labels", SAMPLES / "labels/outlines.csv", "-s", 0.3]
    assert "no pair's adjusted p-value can reach" in kd("groups", *line).err


@pytest.mark.parametrize(("scatter", "warned"), [(0.3, True), (None, False)])
def test_noisy_repeats_are_named_and_strangers_are_not(caplog, scatter, warned):
    random, subjects = np.random.default_rng(0), np.repeat(np.arange(12), [2, 3, 4] * 4)
    changes = designs.noise(random, 36)
    if scatter:
        changes = designs.noise(random, 12)[subjects] + scatter * changes
    with caplog.at_level(logging.WARNING):
        kdcli.groups(designs.outlines(changes), subjects % 2, **designs.OPTIONS)
    assert ("near twin" in caplog.text) == warned


def test_novelty_is_a_rank_among_the_members_gaps():
    members = [[[x]] for x in np.cumsum(np.arange(40) * 0.01)]  # 0, 0.01, 0.03, 0.06, ...
    queries = [[[-gap]] for gap in (0.001, 0.205, 0.385, 1)]
    found = kdcli.nearest(members, queries, labels=np.arange(40) % 2, sigma=1)
    assert 41 * found.novelty_p == pytest.approx([41, 20, 2, 1])
    assert found.novel.tolist() == [False, False, True, True]


@needs_shared
def test_the_default_sigma_sees_the_form_of_jaws():
    jaws = kdcli.find_files([SHARED / "studies/jaws"])
    marks = [np.loadtxt(SHARED / f"studies/jaw_landmarks/{jaw.stem}.txt") for jaw in jaws]
    expected = [procrustes(a, b)[2] ** 0.5 for a, b in combinations(marks, 2)]
    found = kdcli.distance_matrix(jaws, align="similarity", tol=1e-3)[np.triu_indices(17, 1)]
    assert np.corrcoef(found, expected)[0, 1] >= 0.7
