"""No output of any command replaces any of its inputs."""

import os
import re
import shutil
from pathlib import Path

import click
import figures
import numpy as np
import pytest

from kdcli.cli import base
from kdcli.cli.main import COMMANDS, cli

SHAPES = "in --from-file list.txt --reference reference.obj --align rigid -s 0.5 --tol 0.01"
LABELS = "--labels labels.csv"
# Between them, each command's lines use every option that takes a path. Outputs go under out/.
LINES = [
    "info in --from-file list.txt -o out/i.csv",
    f"align {SHAPES} --carry sets -o out/aligned --plot out/p.png",
    "compare in/0.obj in/1.obj --reference reference.obj --align rigid -o out/d.csv "
    "--witness out/w.ply --plot out/p.png",
    "compare --pairs pairs.csv -o out/d.csv",
    "compare in other -o out/d.csv",
    f"matrix {SHAPES} --against other -o out/d.npy --plot out/p.svg",
    f"groups {SHAPES} {LABELS} -o out/g.json --plot out/p.png --witness out/w.ply",
    f"embed {SHAPES} {LABELS} --dim 1 -o out/e.npy --plot out/p.pdf --axes out/axes",
    "embed in --like basis.npz -o out/e.npz",
    f"nearest other --in {SHAPES} {LABELS} -o out/n.csv",
    f"cluster {SHAPES} --clusters 2 -o out/c.csv --plot out/p.png",
    f"mean {SHAPES} --template template.obj -o out/m.ply --plot out/p.png",
    f"mean {SHAPES} {LABELS} -o out/means",
    "mean in -o out/m.npz",
    f"fit template.obj {SHAPES} --carry marks.csv -o out/fits --plot out/p.png",
    "check-kernel box --on marks.csv --counterexample out/c --plot out/p.png -o out/v.json",
    "check-kernel --matrix gram.csv --lift out/b.npy -o out/v.json",
]
# The inputs that a word of a line stands for, beside itself.
BEHIND = {
    "in": ["in/0.obj"],
    "other": ["other/1.obj"],
    "list.txt": ["listed.obj"],
    "pairs.csv": ["in/0.obj"],
}


@pytest.fixture
def study(kd):
    for folder in ("in", "other", "out"):
        Path(folder).mkdir()
    names = [f"{folder}/{n}.obj" for folder in ("in", "other") for n in range(4)]
    for seed, name in enumerate([*names, "listed.obj", "reference.obj", "template.obj"]):
        figures.save(Path(name), figures.outline(16, seed))
    Path("list.txt").write_text("listed.obj\n")
    Path("pairs.csv").write_text("a,b\nin/0.obj,in/1.obj\n")
    rows = "".join(f"{name},{'ab'[n % 2]}\n" for n, name in enumerate([*names[:4], "listed.obj"]))
    Path("labels.csv").write_text(f"file,label\n{rows}")
    Path("marks.csv").write_text("x,y\n0.5,0\n0,0.5\n")
    for name in [*names[:4], "listed.obj"]:
        Path("sets", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("marks.csv", Path("sets", name).with_suffix(".csv"))
    np.savetxt("gram.csv", np.eye(2), delimiter=",")
    kd("embed", "in", "-s", 0.5, "-o", "basis.npz")
    return kd


def contents(folder="."):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.parts[0] != "out"}


def test_the_lines_use_every_option_that_takes_a_path():
    for name in COMMANDS:
        words = {word for line in LINES if line.split()[0] == name for word in line.split()}
        for option in cli.get_command(None, name).params:
            if isinstance(option.type, click.Path):
                outputs = base.OUTPUT, base.PLOT, base.FOLDER, base.FOLDER_IF_LABELLED
                assert option.type in (base.SHAPES, base.INPUT, base.SHEET, *outputs)
                if isinstance(option, click.Option) and option.name != "scratch":
                    assert words & set(option.opts), (name, option.opts)


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.split()[0])
def test_no_output_replaces_an_input(study, line):
    """Each file that the line writes is in turn made another name for each file that it reads."""
    words, before = line.split(), contents()
    inputs = [
        name for word in words for name in (word, *BEHIND.get(word, ())) if os.path.isfile(name)
    ]
    status = int("box" in words)
    study(*words, status=status)
    written = sorted(path for path in Path("out").rglob("*") if path.is_file())
    # Of a directory's many files, the first and the last will do.
    folders = {path.parent: path for path in written}
    outputs = {path for path in written if path.parent == Path("out")} | {*folders.values()}
    outputs |= {*{path.parent: path for path in reversed(written)}.values()}
    assert inputs and outputs
    for output in outputs:
        for name in inputs:
            output.unlink()
            (os.symlink if os.name == "posix" else os.link)(os.path.abspath(name), output)
            assert re.search("input|not marked", study(*words, status=2).err)
            assert contents() == before
        output.unlink()


@pytest.mark.parametrize(
    "line",
    [
        "matrix in -o in/cloud.csv",
        "matrix in --glob *.obj -o in/cloud.csv",
        "matrix . -r --glob in/*.obj -o in/cloud.csv",
        "matrix in --glob *.obj --plot in/texture.png",
        "matrix in --glob *.obj -o in/notes.json",
        "matrix in --glob *.obj -o in/points.npy",
        "matrix in --glob *.obj -o in/classes.npy",
        "mean in --glob *.obj -o in/points.npz",
        "info in/cloud.csv in/0.obj -o in/cloud.csv",
    ],
)
def test_a_users_file_among_the_inputs_is_never_replaced(study, line):
    shutil.copy("marks.csv", "in/cloud.csv")
    np.save("in/points.npy", np.eye(2))
    np.savez("in/points.npz", vertices=np.eye(2))
    for name in ("texture.png", "notes.json", "points.labels.txt", "classes.labels.txt"):
        Path("in", name).write_text("enamel\ndentine\n")
    before = contents()
    assert study(*line.split(), status=2).err.count("\n") == 1
    assert contents() == before


def test_every_result_in_a_directory_of_inputs_is_skipped_and_replaced_by_the_next_run(study):
    shared = "in -s 0.5 --tol 0.01"
    lines = [
        *(f"matrix {shared} -o in/d.{ending}" for ending in ("csv", "tsv", "json", "phy", "npy")),
        f"matrix {shared} --format condensed -o in/c.npy --plot in/d.pdf",
        f"matrix {shared} --format long -o in/long.txt --plot in/d.svg",
        "info in -o in/info.csv",
        "compare in other -o in/pairs.csv",
        f"groups {shared} {LABELS} -o in/g.csv --plot in/g.png --witness in/g.vtk",
        f"embed {shared} --dim 2 -o in/e.csv",
        f"embed {shared} -o in/e.npz",
        f"nearest --in {shared} {LABELS} -o in/n.csv",
        f"nearest other --in {shared} {LABELS} -o in/q.csv",
        f"cluster {shared} --clusters 2 -o in/k.csv",
        f"mean {shared} -o in/m.npz",
        f"mean {shared} -o in/m.obj",
    ]
    for line in lines * 2:
        study(*line.split())
    for name, line in {"a": f"align {shared}", "f": f"fit template.obj {shared}"}.items():
        Path(f"in/{name}.csv").write_text(study(*line.split()).out)
    assert study("matrix", *shared.split()).out == Path("in/d.csv").read_text()
    assert Path("in/d.csv").read_text().startswith(",0.obj,1.obj,2.obj,3.obj\n")
