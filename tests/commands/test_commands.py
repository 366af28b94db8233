"""`compare`, `matrix` and `info` as a shell sees them."""

import io
import json
import math
import os
import shutil
from pathlib import Path

import figures
import numpy as np
import pandas as pd
import pytest
import trimesh
from scipy.cluster.hierarchy import linkage
from skbio import DistanceMatrix
from support import SAMPLES

import kdcli

RING, STAR = SAMPLES / "solids/ring_1.obj", SAMPLES / "solids/star_2.ply"
CLOUD = SAMPLES / "clouds/globe_1.xyz"
QUOTE = '"' if os.name == "posix" else "'"  # Windows allows no " in a name.
ODD_NAMES = ["=1+1.obj", "scan[left].obj", "$x$.obj", f"a,b{QUOTE}.obj", "зуб 1.OBJ"]


@pytest.fixture
def points(kd):
    """Two points one apart."""
    Path("a.csv").write_text("x,y\n0,0\n")
    Path("b.csv").write_text("x,y\n0,1\n")
    return "a.csv", "b.csv"


def test_compare_prints_one_number_and_the_default_sigma_even_when_quiet(kd, points):
    outcome = kd("compare", *points, "-q")
    assert float(outcome.out) == pytest.approx(math.sqrt(2 - 2 * math.exp(-4)))
    assert "σ = 0.5" in outcome.err


def test_compare_as_json(kd, points):
    report, k = json.loads(kd("compare", *points, "-s", 1, "--format", "json").out), math.exp(-1)
    assert report.pop("kdcli_version") == kdcli.__version__
    assert report.pop("settings")["sigma"] == 1 and report.pop("error_bound") < 1e-6
    expected = {"distance": (2 - 2 * k) ** 0.5, "squared_distance": 2 - 2 * k, "cosine": k}
    expected |= {"kappa_aa": 1, "kappa_bb": 1, "kappa_ab": k}
    assert {name: report[name] for name in expected} == pytest.approx(expected)


def test_several_scales_and_a_threshold(kd, points):
    rows = pd.read_csv(io.StringIO(kd("compare", *points, "-s", "0.5,1,2", "--squared").out))
    assert np.allclose(rows.squared_distance, 2 - 2 * np.exp(-1 / np.array([0.5, 1, 2]) ** 2))
    kd("compare", *points, "-s", 1, "--fail-above", 1.2)
    assert float(kd("compare", *points, "-s", 1, "--fail-above", 1.1, status=1).out) > 1.1


def test_a_negative_square_prints_only_when_asked_for(kd):
    line = ["compare", *sorted((SAMPLES / "box_example").iterdir()), "-k", "box", "-s", 2]
    assert kd(*line, "--squared").out == "-2.0\n"
    assert json.loads(kd(*line, "--squared", "--format", "json").out)["distance"] is None
    assert "check-kernel" in kd(*line, status=2).err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (["missing.obj", RING], "missing.obj: "),
        (["empty.obj", RING], "empty.obj: "),
        (["noise.ply", RING], "noise.ply: "),
        (["nan.xyz", CLOUD], "nan.xyz: "),
        ([CLOUD, RING], "--as measure"),
        (["a.csv", CLOUD], "2-D"),
        ([CLOUD, CLOUD, "--as", "current"], "without normals"),
        ([RING, STAR, "-s", "0"], "positive"),
        ([RING, STAR, "-s", "-1"], "positive"),
        ([RING, STAR, "-s", "nan"], "positive"),
        ([RING, STAR, "-s", "0,5"], "0,5"),
        ([RING, STAR, "-s", "1e-9"], "past the limit"),
        ([RING, STAR, "-s", "1", "--tol", "0"], "--tol"),
        ([RING, STAR, "-s", "1", "-j", "0"], "--threads"),
        ([RING, STAR, "-s", "1", "--max-memory", "lots"], "2G"),
        ([RING, STAR, "-k", "gausian"], "gaussian"),
        ([RING, STAR, "-k", "1/r"], "infinite"),
        ([RING, STAR, "-k", "energy"], "measures only"),
        ([RING, STAR, "-k", "energy", "--as", "measure"], "--normalize"),
        ([RING, STAR, "-k", "indicator"], "integrates to 0"),
    ],
)
@pytest.mark.parametrize("command", ["compare", "matrix"])
def test_bad_input_is_one_line_and_spares_the_earlier_output(kd, points, command, line, words):
    Path("empty.obj").touch()
    Path("noise.ply").write_bytes(bytes(range(256)))
    Path("nan.xyz").write_text("0 0 0\n1 nan 2\n")
    Path("out.json").write_text("earlier")
    outcome = kd(command, *line, "-o", "out.json", "-q", status=2)
    assert words in outcome.err and outcome.err.count("\n") == 1 and not outcome.out
    assert Path("out.json").read_text() == "earlier"


def test_every_bad_file_is_named_or_skipped(kd):
    shutil.copytree(SAMPLES / "clouds", "clouds", copy_function=shutil.copyfile)
    Path("clouds/bad1.xyz").touch()
    Path("clouds/bad2.obj").write_text("v 1")
    assert kd("matrix", "clouds", status=2).err.count(str(Path("clouds/bad"))) == 2
    assert kd("matrix", "clouds", "--skip-bad").out == kd("matrix", SAMPLES / "clouds").out


def test_other_tools_read_the_matrix_unchanged(kd):
    folder = SAMPLES / "outlines"
    expected, labels = kdcli.distance_matrix(folder), sorted(p.name for p in folder.iterdir())
    for name in ("d.csv", "d.tsv", "d.npy", "d.json"):
        kd("matrix", folder, "-o", name)
    kd("matrix", folder, "--format", "condensed", "-o", "c.npy")
    table = pd.read_csv("d.csv", index_col=0)
    assert list(table) == labels == Path("d.labels.txt").read_text().split()
    assert np.allclose(table, expected, rtol=1e-14)
    for matrix in (np.load("d.npy"), DistanceMatrix.read("d.tsv").data):
        assert (np.asarray(matrix) == expected).all()
    assert json.loads(Path("d.json").read_text())["values"] == expected.tolist()
    assert linkage(np.load("c.npy"))[0, 2] == expected[expected > 0].min()


def test_gram_cosine_and_against(kd, points):
    def values(*options):
        return json.loads(kd("matrix", *options, "-s", 1, "--format", "json").out)["values"]

    k = math.exp(-1)
    assert np.allclose(values(*points, "--gram"), [[1, k], [k, 1]])
    assert np.allclose(
        values("a.csv", "--against", "b.csv", "--against", "a.csv", "--cosine"), [[k, 1]]
    )
    assert "one of" in kd("matrix", *points, "--gram", "--squared", status=2).err
    assert "energy" in kd("matrix", *points, "--gram", "-k", "energy", status=2).err


def test_odd_names_stay_text_and_outputs_never_become_inputs(kd):
    for number, name in enumerate(ODD_NAMES):
        figures.save(Path(name), figures.outline(20, number))
    names = {"./=1+1.obj", *ODD_NAMES[1:]}
    for _ in range(2):
        kd("matrix", ".", "-o", "d.csv", "--plot", "d.svg")
        kd("embed", ".", "-o", "e.csv", "--plot", "e.svg")
        kd("cluster", ".", "--clusters", 2, "-o", "c.csv", "--plot", "c.svg")
        kd("nearest", "--in", ".", "-o", "n.csv")
        kd("info", ".", "-o", "i.csv")
        Path("m.csv").write_text(kd("mean", ".", "-o", "m.npz").out, encoding="utf-8")
        kd("compare", *ODD_NAMES[1:3], "--witness", "w.ply", "--plot", "w.svg", "-o", "w.csv")
    for table in "decnim":
        assert set(pd.read_csv(f"{table}.csv").iloc[:, 0]) == names
    assert all(name in kd("matrix", ".", "--format", "table").out for name in ODD_NAMES)


def test_the_witness_file_holds_both_shapes(kd):
    kd("compare", RING, STAR, "--witness", "w.ply")
    shapes, values = kdcli.witness(RING, STAR)
    mesh = trimesh.load("w.ply", process=False)
    assert len(mesh.faces) == sum(shape.count for shape in shapes)
    assert (mesh.metadata["_ply_raw"]["vertex"]["data"]["witness"] == np.concatenate(values)).all()
    assert "input and an output" in kd("compare", RING, "w.ply", "--witness", "w.ply", status=2).err


def test_info(kd):
    figures.save(Path("cube.obj"), figures.reversed_cells(figures.cube()))
    Path("cube.obj").write_text(Path("cube.obj").read_text() + "l 1 2\n")
    cube, cloud = json.loads(kd("info", "cube.obj", CLOUD, "--format", "json").out)
    facts = [cube[key] for key in ("file", "kind", "dimension", "count", "mass", "winding")]
    assert facts == ["cube.obj", "surface", 3, 12, 6, "inward"] and len(cube["left_out"]) == 1
    assert cube["radius"] == pytest.approx((5 / 12) ** 0.5) and cube["edge_lengths"]["min"] == 1
    assert cloud["kind"] == "points" and cloud["count"] == len(np.loadtxt(CLOUD))


def test_a_list_of_paths_keeps_its_order(kd, points):
    Path("list").write_text("b.csv\na.csv\n")
    assert kd("matrix", "--from-file", "list").out.startswith(",b.csv,a.csv\n")
