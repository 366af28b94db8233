"""One table of users' slips, tried on every command and on its Python function."""

import logging
import re
from pathlib import Path

import figures
import pytest

import kdcli
from kdcli.cli.main import COMMANDS

LABELS = {"a0": "x", "a1": "x", "a2": "y", "a3": "y"}
TWO = "in/a0.obj", "in/a3.obj"
# Each use has a command line, and its call in Python. The slip is in a3.
USES = {
    "compare": ("compare in/a0.obj in/a3.obj", lambda **how: kdcli.compare(*TWO, **how)),
    "compare folders": (
        "compare in sound",
        lambda **how: kdcli.compare_pairs("in", "sound", **how),
    ),
    "compare scales": (
        "compare in/a0.obj in/a3.obj -s 0.4,0.5",
        lambda **how: kdcli.distance(*TWO, **how),
    ),
    "compare witness": (
        "compare in/a0.obj in/a3.obj --witness w.ply",
        lambda **how: kdcli.witness(*TWO, **how),
    ),
    "matrix": ("matrix in", lambda **how: kdcli.distance_matrix("in", **how)),
    "embed": ("embed in -o e.npz", lambda **how: kdcli.embed("in", **how)),
    "nearest": ("nearest --in in", lambda **how: kdcli.nearest("in", **how)),
    "cluster": ("cluster in --clusters 2", lambda **how: kdcli.cluster("in", 2, **how)),
    "groups": ("groups in --labels s.csv", lambda **how: kdcli.groups("in", LABELS, **how)),
    "mean": ("mean in -o m.npz", lambda **how: kdcli.mean("in", **how)),
    "fit": ("fit in/a0.obj in/a3.obj -o out", lambda **how: kdcli.fit(*TWO, **how)),
    "align": ("align in -o out", lambda **how: kdcli.align("in", **how)),
}


def change(how):
    return lambda kd: figures.save(Path("in/a3.obj"), how(figures.outline(24, 3)))


def aligned(kd):
    kd("align", "in/a3.obj", "--reference", "in/a1.obj", "--align", "similarity", "-o", "al")
    Path("al/a3.obj").replace("in/a3.obj")


def scattered(kd):
    for n in range(4):
        figures.save(Path(f"in/a{n}.obj"), figures.moved(figures.outline(24, n), shift=50 * n))


# How it is made, whether it stops the run, what is said, and the commands for which it is no slip.
SLIPS = {
    "empty": (lambda kd: Path("in/a3.obj").write_text(""), True, "a3.obj: the file is empty", ""),
    "reversed": (change(figures.reversed_cells), True, "direction", ""),
    "far": (scattered, False, "apart", "align"),
    "a cloud": (change(lambda shape: kdcli.Shape(shape.vertices)), True, "point", ""),
    "one aligned": (aligned, True, "was aligned by kdcli", "align"),
}


def test_every_command_that_measures_shapes_is_in_the_table():
    assert {use.split()[0] for use in USES} == set(COMMANDS) - {"info", "check-kernel"}


@pytest.mark.parametrize("slip", SLIPS)
@pytest.mark.parametrize("use", USES)
def test_a_slip_is_named(kd, caplog, use, slip):
    (line, call), (make, stops, words, spared) = USES[use], SLIPS[slip]
    for folder in ("in", "sound"):
        Path(folder).mkdir()
        for n in range(4):
            figures.save(Path(folder, f"a{n}.obj"), figures.outline(24, n))
    Path("s.csv").write_text("file,label\n" + "".join(f"{a},{b}\n" for a, b in LABELS.items()))
    make(kd)
    sigma = [] if " -s " in line else ["-s", 0.5]
    if use in spared.split():
        assert words not in kd(*line.split(), *sigma).err
        return
    assert re.search(words, kd(*line.split(), *sigma, "-q", status=2 * stops).err)
    if stops:
        with pytest.raises(kdcli.KdcliError, match=words):
            call(sigma=0.5)
    else:
        with caplog.at_level(logging.WARNING, "kdcli"):
            call(sigma=0.5)
        assert words in caplog.text
