"""Slips that a newcomer makes in the course of a study. None may pass in silence."""

from pathlib import Path

import figures
import pytest


@pytest.fixture
def study(kd):
    """Six outlines in scans/, in two groups."""
    Path("scans").mkdir()
    for seed in range(6):
        figures.save(Path(f"scans/{seed}.obj"), figures.outline(30, seed))
    Path("sheet.csv").write_text("file,label\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(6)))
    return kd


def test_an_aligned_file_left_in_other_poses_stops_the_next_run(study):
    study("align", "scans", "--align", "similarity", "-o", "out")
    study("align", "scans", "--reference", "scans/1.obj", "-o", "out")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    Path("scans/5.obj").unlink()
    line = "align", "scans", "-o", "out", "--reference"
    assert "such as 5.obj" in study(*line, "scans/0.obj", status=2).err
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
    study(*line, "scans/1.obj")


def test_a_raw_scan_in_a_morphospace_of_aligned_shapes_is_named(study):
    study("embed", "scans", "--dim", 2, "-s", 0.4, "-o", "space.npz")
    figures.save(Path("raw.obj"), figures.moved(figures.outline(30, 0), scale=1.6, shift=0.5))
    assert "kdcli align" in study("embed", "raw.obj", "--like", "space.npz", "-o", "a.csv").err
    assert "outside" not in study("embed", "scans", "--like", "space.npz", "-o", "a.csv").err


def test_a_specimen_of_no_known_group_can_be_plotted_but_not_tested(study):
    figures.save(Path("scans/new.obj"), figures.outline(30, 9))
    study("embed", "scans", "--dim", 2, "--labels", "sheet.csv", "--plot", "a.svg", "-o", "a.csv")
    assert "not in the sheet" in Path("a.svg").read_text(encoding="utf-8")
    assert "no row for new.obj" in study("groups", "scans", "--labels", "sheet.csv", status=2).err


def test_a_misspelt_label_is_named(study):
    Path("sheet.csv").write_text(Path("sheet.csv").read_text().replace("5,b", "5,bb"))
    assert "'bb' has only one shape, 5.obj" in study("groups", "scans", "--labels", "sheet.csv").err


def test_a_sheet_among_the_scans_and_a_space_in_a_list_are_explained(study):
    Path("scans/sheet.csv").write_text("file,genus,mass\na.obj,x,1\nb.obj,y,2\n")
    assert "specimen sheet" in study("info", "scans", status=2).err
    line = ["groups", "scans", "--labels", "sheet.csv", "-s", "0.1,", "0.2"]
    assert "no spaces" in study(*line, status=2).err


def test_a_matrix_of_one_file_that_may_hold_several_shapes_says_so(kd):
    Path("all.csv").write_text("specimen,x,y\na,0,0\na,1,0\nb,0,1\nb,1,2\n")
    assert "--split-by" in kd("matrix", "all.csv").err
    assert "--split" not in kd("matrix", "all.csv", "--split-by", "specimen").err
