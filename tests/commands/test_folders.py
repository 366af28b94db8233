"""Folders of written shapes: no scan is lost, and no leftover joins a later command."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import figures
import numpy as np
import pandas as pd
import pytest
import trimesh
from support import SHARED, needs_posix, needs_shared, run_process

import kdcli
from kdcli.files.names import file_names
from kdcli.formats.catalogue import FORMATS
from kdcli.output import folders

QUICK = ("-s", 0.5, "--tol", 0.01)


@pytest.fixture
def study(kd):
    random = np.random.default_rng(0)
    for folder in ("scans", "post"):
        Path(folder).mkdir()
        for n in range(4):
            shape = figures.moved(figures.blob(80, n), figures.rotation(random, 3), n)
            figures.save(Path(folder, f"a{n}.ply"), shape)
    Path("s.csv").write_text("file,label\na0,x\na1,x\na2,y\na3,y\n")
    Path("t.csv").write_text("file,label\na0,u\na1,v\na2,u\na3,v\n")
    return kd


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


WRITERS = {
    "align": "align scans -o",
    "fit": "fit scans/a0.ply scans/a1.ply scans/a2.ply --align center -o",
    "mean": "mean scans --align center --labels s.csv -o",
    "axes": "embed scans --align center --dim 1 -o e.csv --axes",
}
OTHER_STUDIES = {
    "align": "align scans/a1.ply scans/a2.ply --align similarity -o",
    "fit": "fit scans/a1.ply scans/a3.ply --align center -o",
    "mean": "mean scans --align center --labels t.csv -o",
}


@pytest.mark.parametrize("stranger", ["a1.ply", "b.stl", "old/c.obj"])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_folder_that_holds_a_scan_is_not_written_to(study, writer, stranger):
    Path("out/old").mkdir(parents=True)
    trimesh.creation.icosahedron().export(f"out/{stranger}")
    before = contents("out")
    assert Path(stranger).name in study(*WRITERS[writer].split(), "out", *QUICK, status=2).err
    assert contents("out") == before


@pytest.mark.parametrize("writer", OTHER_STUDIES)
def test_the_results_of_another_study_stop_the_run_and_its_own_do_not(study, writer):
    for _ in range(2):
        study(*WRITERS[writer].split(), "out", *QUICK)
    before = contents("out")
    assert "another run" in study(*OTHER_STUDIES[writer].split(), "out", *QUICK, status=2).err
    assert contents("out") == before


def test_the_axes_can_be_read_and_a_plot_can_go_in_the_new_folder(study):
    study(*WRITERS["axes"].split(), "axes", *QUICK)
    assert "pc1_plus.ply" in study("info", "axes").out
    study("align", "scans", "-o", "d", "--plot", "d/x.png", *QUICK)
    assert Path("d/x.png").exists()


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk_leaves_the_folder_as_it_was(study, monkeypatch, writer, step):
    line = [*WRITERS[writer].split(), "out", "--tol", 0.01, "-s"]
    study(*line, 0.5)
    before, calls, usual = contents("out"), [], getattr(os, step)

    def second_fails(*given):
        calls.append(sys._getframe(1).f_code.co_filename == folders.__file__)
        if calls[-1] and sum(calls) == 2:
            raise OSError(28, "No space left on device")
        return usual(*given)

    monkeypatch.setattr(os, step, second_fails)
    assert "No space left" in study(*line, 0.4, status=2).err
    assert contents("out") == before


# Sends itself a signal at the third call of a function of `os`.
INTERRUPTED = """
import os, signal, sys
from kdcli.cli.main import main
signal.signal(signal.SIGINT, signal.default_int_handler)
step, number = sys.argv.pop(1), int(sys.argv.pop(1))
usual, calls = getattr(os, step), []
def third_stops(*given):
    calls.append(sys._getframe(1).f_code.co_filename.endswith("folders.py"))
    if calls[-1] and sum(calls) == 3:
        os.kill(os.getpid(), number)
    return usual(*given)
setattr(os, step, third_stops)
main()
"""


@needs_posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_signal_never_leaves_two_poses_to_be_read(study, name, step):
    line = ["align", "scans", "-o", "al", *map(str, QUICK), "--reference"]
    study(*line, "scans/a0.ply")
    before, number = contents("al"), str(int(getattr(signal, name)))
    script = [sys.executable, "-c", INTERRUPTED, step, number, *line, "scans/a3.ply"]
    stopped = subprocess.run(script, capture_output=True, timeout=300)
    after = {path: content for path, content in contents("al").items() if path in before}
    if step == "fsync":
        assert stopped.returncode and after == before
        study("matrix", "al", *QUICK)
    elif name == "SIGKILL":
        assert "al" in study("matrix", "al", *QUICK, status=2).err
        study(*line, "scans/a3.ply")
        study("matrix", "al", *QUICK)
    else:  # The last moves take an instant, and are finished.
        assert all(after[path] != before[path] for path in before)


def test_many_runs_at_once_fill_one_folder(study):
    def align(n):
        line = "align", f"scans/a{n}.ply", "--reference", "scans/a0.ply", "-o", "al", *QUICK
        return run_process(*line).returncode

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(align, range(4))) == [0] * 4
    study("align", "scans", "--reference", "scans/a0.ply", "-o", "whole", *QUICK)
    assert sorted(os.listdir("al")) == sorted(os.listdir("whole"))
    apart = kdcli.distance_matrix("al", "whole", sigma=0.5)
    assert apart.diagonal().max() < 0.02 * apart.max()


@pytest.mark.parametrize("ending", [ending for row in FORMATS for ending in row.endings])
@pytest.mark.parametrize("packed", ["", ".gz"])
def test_the_sheet_still_fits_after_align(tmp_path, ending, packed):
    names = [f"a.{n}_{ending}{packed}" for n in range(4)]
    rows = "".join(f"{name},{'xy'[n % 2]}\n" for n, name in enumerate(names))
    (tmp_path / "s.csv").write_text(f"file,label\n{rows}")
    written = file_names(names, [".ply"] * 4)
    clouds = np.random.default_rng(0).normal(size=(4, 5, 2))
    shapes = [kdcli.Shape(cloud, name=name) for cloud, name in zip(clouds, written, strict=True)]
    found = kdcli.nearest(shapes, labels=tmp_path / "s.csv", sigma=1)
    assert list(found.classes) == [*"xyxy"]


@needs_shared
@pytest.mark.parametrize("name", ["mrk", "seg", "gii"])
def test_the_sheet_fits_real_files_with_two_extensions(kd, name):
    case = SHARED / "cases" / "double_extension"
    kd("align", case / name, "-o", "al", "--tol", 0.01)
    assert "g1" in kd("groups", "al", "--labels", case / f"{name}.csv", "--format", "json").out


def test_groups_keep_their_names(study):
    Path("geno.csv").write_text("file,label\na0,+/+\na1,+/+\na2,-/-\na3,-/-\n")
    table = study("groups", "scans", "--labels", "geno.csv", "--align", "center", *QUICK).out
    assert "+/+" in table and "./+" not in table
    Path("num.csv").write_text("file,label\na0,-1\na1,-1\na2,.5\na3,.5\n")
    study("mean", "scans", "--labels", "num.csv", "--align", "center", "-o", "m", *QUICK)
    assert kdcli.distance_matrix("m", sigma=0.5).shape == (2, 2)


def test_a_hash_in_a_specimens_name_is_no_comment(kd):
    rows = "".join(f"{x},{x * n},2021 #{n}\n" for n in range(3) for x in range(3))
    Path("points.csv").write_text(f"x,y,specimen\n{rows}")
    assert kdcli.distance_matrix("points.csv", split_by="specimen", sigma=1).shape == (3, 3)


def test_a_note_with_a_semicolon_does_not_split_a_sheet(study):
    rows = "".join(f"a{n},{'xy'[n // 2]},adult; worn\n" for n in range(4))
    Path("notes.csv").write_text(f"file,label,notes; more\n{rows}")
    assert list(kdcli.nearest("scans", labels="notes.csv", sigma=9).classes) == [*"xxyy"]


def test_a_series_whose_index_holds_names_is_a_mapping(study):
    labels = pd.Series([*"yxyx"], index=["a3.ply", "a0.ply", "a2.ply", "a1.ply"])
    assert list(kdcli.nearest("scans", labels=labels, sigma=9).classes) == [*"xxyy"]


def test_a_fit_to_a_denser_cloud_comes_nearer():
    source, scan = figures.surface_cloud(100, 1), figures.surface_cloud(2000, 1)
    start = figures.moved(source, scale=1.1)
    [fitted] = kdcli.fit(start, scan, sigma=0.5).shapes
    before, after = (
        np.linalg.norm(each.vertices[:, None] - scan.vertices, axis=2).min(axis=1).mean()
        for each in (start, fitted)
    )
    assert after < 0.6 * before


def test_one_representation_serves_every_pair(kd):
    for side, bend in (("a", 0), ("b", 0.2)):
        Path(side).mkdir()
        Path(side, "1.obj").write_text(f"v 0 0 0\nv 1 {bend} 0\nv 2 0 1\nl 1 2 3\n")
        Path(side, "2.swc").write_text(f"1 1 0 0 0 1 -1\n2 3 1 {bend} 0 1 1\n3 3 2 0 1 1 2\n")
    rows = json.loads(kd("compare", "a", "b", "-s", 1, "--format", "json").out)
    assert [row["settings"]["representation"] for row in rows] == ["varifold"] * 2


def test_a_files_name_is_never_taken_for_an_option():
    with pytest.raises(kdcli.KdcliError, match=r"skull -r left\.obj: no such file"):
        kdcli.distance("skull -r left.obj", "b.obj")


def test_advice_fits_the_slip(study):
    Path("scans/a0.csv").write_text("x,y,z\n0,0,0\n1,0,2\n")
    assert "--glob" in study("matrix", "scans", status=2).err
    Path("id.txt").write_text("".join(f"{n} {n % 3}.5 {n * n} {-n % 4}\n" for n in range(1, 13)))
    assert "--columns 2-4" in study("compare", "id.txt", "id.txt", status=2).err
