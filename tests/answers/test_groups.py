"""Whether groups differ, and where."""

import io
import json
from pathlib import Path

import figures
import numpy as np
import pandas as pd
import pytest
import trimesh
from scipy import stats
from support import SAMPLES
from threadpoolctl import threadpool_limits

import kdcli
from kdcli import groups
from kdcli.analysis.design import read_sheet
from kdcli.analysis.permanova import holm

OUTLINES = (SAMPLES / "outlines", "--labels", SAMPLES / "labels/outlines.csv")


def circle(random, bump=0.0, count=40, noise=0.02):
    """An outline with smooth noise, and a bump at angle 0."""
    angles = np.linspace(-np.pi, np.pi, count, endpoint=False)
    waves = np.cos(np.outer(np.arange(1, 7), angles) + random.uniform(0, 7, (6, 1)))
    radii = 1 + noise * random.normal(size=6) @ waves / 2 + bump * np.exp(-((angles / 0.3) ** 2))
    return figures.polyline(radii[:, None] * np.c_[np.cos(angles), np.sin(angles)], closed=True)


def only_once(function):
    kept = []

    def call(*arguments):
        kept[:] = kept or [function(*arguments)]
        return kept[0]

    return call


def is_uniform(p_values):
    return stats.kstest(p_values, "uniform").pvalue > 0.01


@pytest.mark.filterwarnings("ignore:EIGH")
def test_the_statistics_are_those_of_scikit_bio_and_of_the_vectors(request):
    from skbio.stats.distance import DistanceMatrix, permanova, permdisp

    # scikit-bio's threads spin on a busy machine, and take ten times as long.
    request.addfinalizer(threadpool_limits(1).restore_original_limits)
    random = np.random.default_rng(0)
    classes = np.array([n % 7 % 3 for n in range(45)])
    clouds = list(random.normal(size=(45, 4, 1)) + 0.2 * classes[:, None, None])
    distances, vectors = (
        kdcli.distance_matrix(clouds, sigma=1),
        kdcli.embed(clouds, sigma=1).features,
    )
    found = groups(clouds, classes, sigma=1, permutations=9999)
    theirs = permanova(DistanceMatrix(distances), classes, seed=0)
    assert found.pseudo_f == pytest.approx(theirs["test statistic"])
    assert found.p_value == pytest.approx(theirs["p-value"], abs=0.05)
    theirs = permdisp(DistanceMatrix(distances), classes, test="centroid", dimensions=0, seed=0)
    assert found.dispersion.f == pytest.approx(theirs["test statistic"])
    # Their p-value holds only where the means agree, and ours is held to its rate further on.

    means = np.array([vectors[classes == n].mean(axis=0) for n in range(3)])
    squares = ((vectors - means[classes]) ** 2).sum(axis=1)
    assert found.r_squared == pytest.approx(
        1 - squares.sum() / vectors.var(axis=0).sum() / 45, 1e-5
    )
    for name, count, disparity in found.groups:
        assert count == sum(classes == name)
        assert disparity == pytest.approx(squares[classes == name].mean(), 1e-5)
    for pair in found.pairs:
        two = np.isin(classes, [pair.a, pair.b])
        theirs = permanova(DistanceMatrix(distances[two][:, two].copy()), classes[two], seed=0)
        a, b = (vectors[classes == name] for name in pair[:2])
        noise = sum(each.var(axis=0, ddof=1).sum() / len(each) for each in (a, b))
        unbiased = ((a.mean(axis=0) - b.mean(axis=0)) ** 2).sum() - noise
        assert pair.distance**2 == pytest.approx(max(unbiased, 0), 1e-4)
        assert pair.interval[0] <= pair.distance < pair.interval[1]
        assert pair.pseudo_f == pytest.approx(theirs["test statistic"])
        if len(a) == len(b):
            assert pair.p_value == pytest.approx(theirs["p-value"], abs=0.05)
    nearest = (distances + np.diag(np.full(45, np.inf))).argmin(axis=1)
    assert (found.confusion == pd.crosstab(classes, classes[nearest]).to_numpy()).all()
    assert kdcli.nearest(clouds, labels=classes, sigma=1).separation.accuracy == found.accuracy


def test_holms_adjustment():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_shuffles_keep_to_the_subjects():
    subjects, labels = np.array(list("ppqqqrsstt")), list("aabbbaabab")
    design = read_sheet(labels, strata=subjects).design(labels)
    shuffles = design.of_units(design.groups)[design.orders][:, design.units].T
    for subject in "pqr":
        assert not np.ptp(shuffles[subjects == subject], axis=0).any()
    assert (shuffles[[0, 2, 5]].sum(axis=0) == 1).all()
    for subject in "st":
        assert (shuffles[subjects == subject].sum(axis=0) == 1).all()
    assert np.ptp(shuffles, axis=1).all()


@pytest.mark.parametrize("varies", ["between", "within"])
def test_p_values_are_uniform_with_repeated_scans(varies, caplog):
    random = np.random.default_rng(0)
    subjects = np.repeat(np.arange(16), [2, 3] * 8)
    scans = random.normal(size=(16, 3, 1))[subjects] + 0.02 * random.normal(size=(40, 3, 1))
    stored, found, naive = kdcli.embed(list(scans), method="pca", sigma=1), [], []
    for seed in range(150):
        labels = random.permutation(16)[subjects] % 2
        if varies == "within":
            labels = np.concatenate([random.permutation(n) % 2 for n in np.bincount(subjects)])
        found.append(groups(stored, labels, strata=subjects, permutations=199, seed=seed))
        if seed < 30:
            naive.append(groups(stored, labels, permutations=199).p_value)
    assert is_uniform([test.p_value for test in found])
    assert is_uniform([test.dispersion.p_value for test in found])
    assert not is_uniform(naive)
    # A scan's own twin is not its neighbour.
    assert np.mean([test.accuracy for test in found]) < 0.6
    assert ("--strata" in caplog.text or "with strata" in caplog.text) == (varies == "between")


def test_one_p_value_allows_for_every_sigma():
    random = np.random.default_rng(0)
    clouds, sigmas = list(random.normal(size=(16, 4, 1))), [0.03, 0.3, 3]
    found = [
        groups(
            clouds, random.permutation(16) % 2, sigma=sigmas, permutations=199, seed=seed, threads=1
        )
        for seed in range(100)
    ]
    assert is_uniform([test.p_value for test in found])
    assert not is_uniform([min(each.p_value for each in test.scales) for test in found])
    alone = groups(clouds, found[0].design.groups, sigma=0.3, permutations=199)
    assert alone.pseudo_f == pytest.approx(found[0].scales[1].pseudo_f)


def test_several_sigma_align_once(monkeypatch):
    from kdcli.prepare import turning

    calls, align = [], turning.align_rigidly
    monkeypatch.setattr(turning, "align_rigidly", lambda *given: calls.append(1) or align(*given))
    random = np.random.default_rng(0)
    shapes = [
        figures.moved(circle(random, 0.5 * (n % 2) + 0.2), figures.rotation(random, 2), n)
        for n in range(8)
    ]
    found = groups(shapes, [0, 1] * 4, sigmas=[0.8, 0.2, 0.4], align="rigid")
    assert len(calls) == 1 and [each.sigma for each in found.scales] == [0.2, 0.4, 0.8]
    assert all(each.accuracy == 1 for each in found.scales)


@pytest.mark.parametrize("representation", ["current", "varifold", "measure"])
def test_the_map_finds_a_bump_and_nothing_else(representation):
    random = np.random.default_rng(1)
    shapes = [circle(random, 0.12 * (n < 12)) for n in range(24)]
    labels = ["bumped"] * 12 + ["plain"] * 12
    found = groups(shapes, labels, sigma=0.2, representation=representation, witness=True).witness
    angles = np.abs(np.arctan2(*found.shape.vertices.T[::-1]))
    assert (found.p_value[angles < 0.2] <= 0.01).all() and (
        found.p_value[angles > 0.7] > 0.05
    ).all()
    assert found.difference[angles.argmin()] == pytest.approx(0.12, rel=0.3)


def test_the_map_of_a_surface_is_written_and_drawn(kd):
    random, sphere, rows = np.random.default_rng(0), figures.sphere(2), ["id,side"]
    Path("scans").mkdir()
    bump = np.exp(-((sphere.vertices - [0, 0, 1]) ** 2).sum(axis=1) / 0.15)
    waves = np.sin(2 * sphere.vertices @ random.normal(size=(7, 3, 4))).sum(axis=2)
    for n in range(21):
        radii = 1 + 0.01 * waves[n // 3] + 0.2 * bump * (n % 3 == 1)
        figures.save(
            Path(f"scans/{n}.obj"), sphere.replace(vertices=sphere.vertices * radii[:, None])
        )
        rows.append(f"{n},{'abc'[n % 3]}")
    Path("sheet.csv").write_text("\n".join(rows))
    line = ["groups", "scans", "--labels", "sheet.csv", "-s", "0.3,0.5", "--witness", "w.ply"]
    assert "two of a, b, c with --pair" in kd(*line, status=2).err
    kd(*line, "--pair", "b", "a", "--plot", "g.svg")
    mesh = trimesh.load("w.ply", process=False).metadata["_ply_raw"]["vertex"]["data"]
    heights, found = mesh["z"], mesh["p_value"] <= 0.05
    assert found[heights.argmax()] and heights[found].min() > 0.5
    assert mesh["difference"].argmax() == heights.argmax()
    assert "how far b lies outside a" in Path("g.svg").read_text(encoding="utf-8")


def test_the_maps_smallest_p_value_is_uniform(monkeypatch):
    from kdcli.analysis import group_map

    # The mean does not depend on the labels, so it is found once.
    fit = group_map.fit_pairs
    monkeypatch.setattr(group_map, "fit_pairs", only_once(lambda *given: [*fit(*given)]))
    random = np.random.default_rng(2)
    shapes = [circle(random, count=24) for _ in range(16)]
    options = {"sigma": 0.3, "witness": True, "permutations": 199, "threads": 1, "tol": 1e-3}
    maps = [
        groups(shapes, random.permutation(16) % 2, seed=n, **options).witness for n in range(80)
    ]
    assert is_uniform([found.p_value.min() for found in maps])
    assert is_uniform([found.witness_p_value.min() for found in maps])


def test_every_format_holds_the_results(kd):
    document = json.loads(kd("groups", *OUTLINES, "-s", 0.3, "--format", "json").out)
    assert document["confusion"] == (4 * np.eye(3)).tolist() and document["accuracy"] == 1
    assert document["dispersion"].keys() == {"f", "p_value"}
    assert document["groups"][0].keys() == {"name", "count", "disparity"}
    assert document["pairs"][0].keys() >= {"a", "b", "distance", "p_value", "adjusted_p_value"}
    several = json.loads(kd("groups", *OUTLINES, "-s", "0.3,0.6", "--format", "json").out)
    assert several["scales"][0].items() <= document.items() and several["p_value"] <= 0.005
    rows = pd.read_csv(io.StringIO(kd("groups", *OUTLINES, "-s", 0.3).out))
    assert rows.test.tolist() == ["permanova", "dispersion", *["group"] * 3, *["pair"] * 3]
    assert rows.f[0] == pytest.approx(document["pseudo_f"])
    report = kd("groups", *OUTLINES, "-s", 0.3, "--format", "table").out
    assert report.startswith(f"The 3 groups account for {document['r_squared']:.1%}")


def test_the_report_cautions_and_names_the_confused(kd):
    random = np.random.default_rng(0)
    for n in range(30):
        np.savetxt(f"{n}.txt", random.normal(size=(1, 2)) * (0.1, 1)[n % 2])
    rows = [f"{n},{('tight', '[b]loose')[n % 2]},{n % 2}" for n in range(30)]
    Path("sheet.csv").write_text("\n".join(["file,label,site", *rows]))
    line = ["groups", ".", "--labels", "sheet.csv", "-s", 1, "--format", "table"]
    report = kd(*line).out
    assert "differ in dispersion" in report and "[b]loose varies most" in report
    assert "Confused: [b]loose with tight" in report
    assert "cannot fall below about 1" in kd(*line, "--strata", "site").out


def test_identical_shapes_do_not_differ():
    found = groups([[[0.0, 0.0]]] * 6, list("aaabbb"), sigma=1)
    assert (found.r_squared, found.p_value, found.dispersion.p_value) == (0, 1, 1)


def test_a_query_gets_a_class_and_a_stranger_is_named(kd):
    figures.save(
        Path("odd.obj"), figures.moved(kdcli.load(SAMPLES / "outlines/moon_1.obj"), scale=3)
    )
    line = ["nearest", SAMPLES / "outlines/moon_1.obj", "odd.obj", "--in", *OUTLINES, "-s", 0.3]
    outcome = kd(*line, "--format", "json")
    document, matrix = json.loads(outcome.out), kdcli.distance_matrix(OUTLINES[0], sigma=0.3)
    assert [query["novel"] for query in document["queries"]] == [False, True]
    assert document["queries"][0]["class"] == "moon" and "odd.obj: farther" in outcome.err
    assert document["largest_gap"] == pytest.approx(np.sort(matrix)[:, 1].max())
    kd("embed", OUTLINES[0], "-s", 0.3, "--box=-6:6", "-o", "e.npz")
    line[4] = "e.npz"
    rows = pd.read_csv(io.StringIO(kd(*line, "--top", 1).out))
    assert rows["class"][0] == "moon" and rows.novel.tolist() == [False, True]


@pytest.mark.parametrize("power", [8, 12, 16])
@pytest.mark.parametrize("count", [4, 100])
def test_a_very_heavy_member_leaves_the_other_clusters_alone(power, count):
    places = np.repeat([0, 1, 2], count) + np.random.default_rng(0).normal(0, 0.1, 3 * count)
    light = [kdcli.Shape([[place]]) for place in places]
    options = {"sigma": 1, "engine": "expansion" if count > 4 else "auto"}
    alone = kdcli.cluster(light, 3, **options)
    found = kdcli.cluster([*light, kdcli.Shape([[1.0]], weights=[10.0**power])], 4, **options)
    assert found.assignments.tolist() == [*alone.assignments, 4]
    assert found.distances == pytest.approx([*alone.distances, 0], abs=1e-5)


@pytest.mark.parametrize(
    ("sheet", "shapes", "by"),
    [
        ("Specimen,Sex,Site\nb,m,x\na,f,\nunscanned,,y", ["a.ply", "b.ply"], "sex"),
        ("id;File;label\n1;a.stl;f\n2;b.off;m\n3;;m", ["a.ply", "b.ply"], None),
        ("file,sex\na.1,f\na.2,m", ["a.1.obj.gz", "a.2.obj.gz"], None),
        ("file,sex\nall.txt:10,m\nall.txt:1,f", ["all.txt:1", "all.txt:10"], "sex"),
        ("file,sex\nall.txt:10,m\nall.txt:1,f", ["all_1.ply", "all_10.ply"], "sex"),
        ("name,sex\nIMG 2.jpg,m\nIMG 1.jpg,f", ["all.tps:IMG 1.jpg", "all.tps:IMG 2.jpg"], None),
    ],
)
def test_sheets_as_people_keep_them(tmp_path, sheet, shapes, by):
    (tmp_path / "sheet.csv").write_text(sheet)
    assert read_sheet(tmp_path / "sheet.csv", by).groups.of(shapes) == ["f", "m"]


@pytest.mark.parametrize(
    ("sheet", "by", "words"),
    [
        ("file,sex,site\na,f,x", "Size", "no column Size; choose one of sex, site"),
        ("file,sex\nx.txt:1,f\ny.txt:1,NA", None, "line 3 lacks a label"),
        ("part,sex\n1,f", None, "the row 1 fits both x.txt:1 and y.txt:1"),
        ("file,sex,sex\na,f,m", "sex", "two columns are called sex"),
    ],
)
def test_sheets_that_leave_a_doubt(tmp_path, sheet, by, words):
    (tmp_path / "sheet.csv").write_text(sheet)
    with pytest.raises(kdcli.KdcliError, match=words):
        read_sheet(tmp_path / "sheet.csv", by).groups.of(["x.txt:1", "y.txt:1"])


def test_a_data_frame_is_a_sheet():
    sheet = pd.read_csv(SAMPLES / "labels/outlines.csv").assign(pair=np.arange(12) // 2)
    found = groups(OUTLINES[0], sheet[::-1], by="label", strata="pair", sigma=0.3)
    assert found.accuracy == 1 and found.design.subjects.max() == 5


def test_a_matrix_is_not_taken_for_a_shape(kd):
    kd("matrix", SAMPLES / "solids", "-o", "d.csv")
    assert "needs the shapes" in kd("groups", "d.csv", *OUTLINES[1:], status=2).err
