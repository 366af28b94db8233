"""Carried landmarks keep their names, order, gaps and frame. Figures say where they look from."""

import gzip
import json
import re
from pathlib import Path

import figures
import numpy as np
import pandas as pd
import pytest
from support import ROOT

import kdcli
from kdcli.output.plots.views import views_of

NAMES = ["tip", "notch", "=crest", "pit"]


def markups(points, frame="LPS"):
    status = ["defined", "missing", "defined", "defined"]
    each = [
        {"label": name, "position": point, "positionStatus": own}
        for name, point, own in zip(NAMES, points.tolist(), status, strict=True)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": frame, "controlPoints": each}
    return json.dumps({"markups": [markup]})


def fcsv(points):
    rows = (
        f"{n},{x},{y},{z},0,0,0,1,1,1,0,{NAMES[n]},,,{0 if n == 1 else 2},0\n"
        for n, (x, y, z) in enumerate(points.tolist())
    )
    return "# CoordinateSystem = LPS\n" + "".join(rows)


def table(points):
    rows = (f"{name},{x},{y},{z}\n" for name, (x, y, z) in zip(NAMES, points.tolist(), strict=True))
    lines = ["name,x,y,z\n", *rows]
    return "".join([*lines[:2], "notch,,,\n", *lines[3:]])


WRITERS = {".mrk.json": markups, ".fcsv": fcsv, ".csv": table}


@pytest.mark.parametrize("ending", WRITERS)
@pytest.mark.parametrize("command", ["fit", "align"])
def test_landmarks_stay_on_their_vertices(kd, command, ending):
    shape = figures.blob(200, 1)
    other = figures.moved(shape, figures.rotation(np.random.default_rng(0), 3), 2.0, 1.5)
    Path("marks").mkdir()
    for name, each in (("a", shape), ("b", other)):
        figures.save(Path(f"{name}.ply"), each)
        Path("marks", name + ending).write_text(WRITERS[ending](each.vertices[:4]))
    carry = "marks" if command == "align" else f"marks/a{ending}"
    for _ in range(2):
        kd(command, "a.ply", "b.ply", "--align", "similarity", "--carry", carry, "-o", "out")
    vertices, rows = kdcli.load("out/b.ply").vertices[:4], pd.read_csv("out/b.points.csv")
    expected = np.where([[0], [1], [0], [0]], np.nan, vertices)
    assert list(rows.name) == ["tip", "notch", "./=crest", "pit"]
    np.testing.assert_allclose(rows[["x", "y", "z"]], expected, atol=1e-5)
    together = pd.read_csv("out/landmarks.csv", index_col=0)
    np.testing.assert_allclose(together.loc["b.ply"], expected.ravel(), atol=1e-5)
    if ending != ".csv":
        again = kdcli.load(f"out/b.points{ending}")
        np.testing.assert_allclose(again.vertices, vertices[[0, 2, 3]], atol=1e-5)
        assert again.frame == "LPS" and "notch" in Path(f"out/b.points{ending}").read_text()
    assert len(kdcli.find_files("out")) == 1 + (command == "align")


def test_landmarks_in_ras_need_a_template_that_declares_its_frame(kd):
    shape = figures.blob(200, 1)
    Path("ras.mrk.json").write_text(markups(shape.vertices[:4] * [-1, -1, 1], "RAS"))
    figures.save(Path("bare.ply"), shape)
    line = "--carry", "ras.mrk.json", "-o", "out"
    assert "declares no frame" in kd("fit", "bare.ply", "bare.ply", *line, status=2).err
    kdcli.save("lps.ply", shape.replace(frame="LPS"))
    kd("fit", "lps.ply", "lps.ply", *line)
    assert pd.read_csv("out/lps.points.csv").x[0] == pytest.approx(shape.vertices[0, 0])
    assert kdcli.load("out/lps.points.mrk.json").vertices[0, 0] == -shape.vertices[0, 0]


@pytest.mark.parametrize(("frame", "left"), [("LPS", 1), ("RAS", -1)])
def test_captions_are_true(frame, left):
    box = figures.cube(1, (2, 3, 1)).replace(frame=frame)
    [side] = views_of([box], ["left"])
    assert side.directions[1:].tolist() == [[0, 0, 1], [left, 0, 0]]
    usual = views_of([box])
    assert usual[0].caption == "from superior" and usual[0].directions[2].tolist() == [0, 0, 1]
    towards = np.array([view.directions[2] for view in usual])
    assert np.allclose(towards @ towards.T, np.eye(3))
    assert all(np.linalg.det(view.directions) == pytest.approx(1) for view in usual)
    with pytest.raises(kdcli.KdcliError, match="no frame"):
        views_of([box.replace(frame=None)], ["left"])


def test_the_means_of_like_groups_share_a_mesh():
    shapes = [figures.moved(figures.outline(30 + n, 0), scale=1 + n / 30) for n in range(4)]
    a, b = kdcli.mean(shapes, labels=[*"aabb"], mesh=True, sigma=0.4).values()
    assert np.array_equal(a.mesh.cells, b.mesh.cells)


@pytest.mark.parametrize("labels", ["aaabb", "bbbaa"])
def test_the_means_of_unlike_groups_keep_their_own_meshes(labels):
    solids = ROOT / "sample_data" / "solids"
    star, ring = (kdcli.load(next(solids.glob(f"{name}_1.*"))) for name in ("star", "ring"))
    means = kdcli.mean([star] * 3 + [ring] * 2, labels=[*labels], mesh=True, sigma=0.3)
    for label, shape in ((labels[0], star), (labels[-1], ring)):
        assert np.array_equal(means[label].mesh.cells, shape.cells)


def test_a_later_specimen_joins_the_table_and_far_landmarks_are_named(kd):
    Path("marks").mkdir()
    for n, name in enumerate("ab"):
        figures.save(Path(f"{name}.ply"), shape := figures.blob(200, n))
        Path("marks", f"{name}.csv").write_text(table(shape.vertices[:4] + 50 * n))
    line = "--reference", "a.ply", "--carry", "marks", "-o", "out"
    assert "lie far from" in kd("align", "b.ply", *line).err
    before = pd.read_csv("out/landmarks.csv")
    assert "lie far from" not in kd("align", "a.ply", *line).err
    after = pd.read_csv("out/landmarks.csv")
    assert list(after.file) == ["a.ply", "b.ply"] and list(after) == list(before)
    assert after.tip_x[1] == before.tip_x[0]


@pytest.mark.parametrize("position", [[1, 2, 3], ""])
def test_a_skipped_landmark_is_written_as_slicers_schema_allows(kd, position):
    figures.save(Path("a.ply"), shape := figures.blob(200, 1))
    document = json.loads(markups(shape.vertices[:4]))
    document["markups"][0]["controlPoints"][1]["position"] = position
    Path("a.mrk.json").write_text(json.dumps(document))
    kd("fit", "a.ply", "a.ply", "--carry", "a.mrk.json", "-o", "out")
    [markup] = json.loads(Path("out/a.points.mrk.json").read_text())["markups"]
    assert markup["controlPoints"][1] == {"label": "notch", "positionStatus": "undefined"}


def test_a_picture_names_a_packed_template_without_its_extension(kd):
    figures.save(Path("a.ply"), figures.blob(200, 1))
    Path("bone.ply.gz").write_bytes(gzip.compress(Path("a.ply").read_bytes()))
    kd("fit", "bone.ply.gz", "a.ply", "--plot", "p.svg")
    assert ">bone fitted:" in Path("p.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("views", ["--view +x,-z", "--view +x --view -z"])
def test_a_picture_has_the_sides_that_were_asked_for(kd, views):
    for seed in (1, 2):
        figures.save(Path(f"{seed}.ply"), figures.blob(200, seed))
    kd("fit", "1.ply", "2.ply", "-o", "out", "--plot", "p.svg", *views.split())
    captions = re.findall(r"from ([-+−][xyz])", Path("p.svg").read_text(encoding="utf-8"))
    assert {side.replace("−", "-") for side in captions} == {"+x", "-z"}
