"""Proof that a file is a result of kdcli's, under whatever name, from a few of its bytes.

Only such a file may be skipped or replaced in a directory of inputs, so any doubt means no.
"""

import csv
import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from kdcli.errors import KdcliError
from kdcli.files.names import split_label
from kdcli.formats.catalogue import HEAD_BYTES, ending_of
from kdcli.shapes.marks import Mark

LABELS, COLUMNS = ".labels.txt", ".columns.txt"
MATRIX, PAIRS = "a matrix", "a table of pairs"
EMBEDDING, MEAN, CARRIED = "a stored embedding", "a mean", "carried landmarks"
CARRIED_INFIX, LANDMARK_TABLE = ".points", "landmarks.csv"
_CARRIED_NAME = re.compile(r"(.*)\.points\.(csv|fcsv|mrk\.json)")
ROLES = {
    "aligned": "an aligned shape",
    "fit": "a fitted shape",
    "counterexample": "a counterexample",
    "mean": "the mesh of a mean",
    "axis": "the end of an axis",
    "result": "the end of an axis",  # as version 0.2.0 calls it
    "witness": "a witness",
}
# These count among a directory's shapes.
SPECIMENS = ROLES["aligned"], ROLES["fit"], ROLES["counterexample"]
# A directory with no shapes gives the first of these that it holds.
USABLE = *SPECIMENS, EMBEDDING, MEAN, ROLES["mean"], ROLES["axis"], CARRIED
# Every JSON and NPZ result has this key, and every plot this maker.
VERSION_KEY, PLOT_MAKER = "kdcli_version", "Drawn by kdcli"
# The first columns of each table of results.
_TABLES: dict[tuple[str, ...], str] = {
    **{("a", "b", name): PAIRS for name in ("distance", "squared_distance", "gram", "cosine")},
    ("query", "rank", "neighbor"): "a table of neighbours",
    ("file", "cluster", "distance", "central"): "a table of clusters",
    ("file", "kind", "dimension", "count"): "a table from info",
    ("file", "distance", "medoid"): "a table of distances to a mean",
    ("file", "mirrored", "scale", "distance"): "a table of alignments",
    ("file", "before", "after"): "a table of fits",
}
# These have no names in their rows.
_COMPARISON = re.compile(
    r"test[,\t]a[,\t]b[,\t]|"
    r"distance[,\t]squared_distance[,\t]kappa_aa|sigma[,\t](squared_)?distance[,\t]cosine[,\s]"
)
_DISTANCE = re.compile(r"\d+\.\d{9,}(e[-+]\d+)?\n")  # alone, and in full precision
_PHYLIP = re.compile(r"\s*\d+\n(\S+)\s+0\.0\s")
SHAPE_SUFFIXES = (".ply", ".obj", ".vtk")


def earlier_output(path: Path) -> str | None:
    """What kind of result this file is, or None if it may be the user's own."""
    ending = ending_of(path.name)
    if ending == ".npz":
        from kdcli.formats.npz import EMBEDDING_KEY, MEAN_KEYS, array_names

        names = array_names(path)
        if names >= MEAN_KEYS or names >= {EMBEDDING_KEY, "features", "labels"}:
            return MEAN if names >= MEAN_KEYS else EMBEDDING
    if _carried_with(path) and mark_of(path).role:
        return CARRIED
    if ending in (*SHAPE_SUFFIXES, ".npz"):
        return ROLES.get(mark_of(path).role)
    if path.name.endswith((LABELS, COLUMNS)) and _labels_in(path):
        return "the labels of an array"
    head = head_of(path).decode("utf-8-sig", "replace")
    if head.startswith("\ufffdNUMPY"):
        return "an array with labels" if _fits_its_labels(path) else None
    if ending in (".png", ".svg", ".pdf"):
        ends = head_of(path) + head_of(path, from_end=True)
        return "a plot" if PLOT_MAKER.encode() in ends else None
    return ROLES.get(mark_of(path).role) if head.startswith("# kdcli") else _result_table(head)


def _carried_with(path: Path) -> list[Path]:
    """The files of which one would be the shape of these landmarks, if kdcli carried them."""
    if named := _CARRIED_NAME.fullmatch(path.name):
        return [path.with_name(named[1] + suffix) for suffix in (*SHAPE_SUFFIXES, ".npz")]
    if path.name == LANDMARK_TABLE:
        with suppress(OSError), open(path, encoding="utf-8", errors="replace", newline="") as file:
            rows = csv.reader(file)
            header, first = next(rows, [""]), next(rows, None)
            # A table of the user's may name the shapes too, but has no carried points beside it.
            if header[:1] == ["file"] and first:
                shape = path.parent / first[0]
                return [shape] if shape.with_suffix(f"{CARRIED_INFIX}.csv").exists() else []
    return []


def mark_of(path: Path) -> Mark:
    """Carried landmarks have no room for a mark, and share that of the shape beside them."""
    if shapes := _carried_with(path):
        marks = (mark for mark in map(mark_of, shapes) if mark.role in ("fit", "aligned"))
        return next(marks, Mark(version=0))
    with suppress(KdcliError):  # Reading it as a shape will name the fault.
        if not path.name.lower().endswith(".npz"):
            return Mark.found_in(head_of(path))
        from kdcli.formats.npz import mark_in

        return mark_in(path) or Mark(version=0)
    return Mark(version=0)


def head_of(path: Path, from_end: bool = False) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        if from_end:  # A PDF names its maker near the end, before an index of 20 bytes an object.
            file.seek(max(os.path.getsize(path) - 64 * HEAD_BYTES, 0))
        return file.read(-1 if from_end else HEAD_BYTES)
    return b""  # Reading it as a shape will name the fault.


def _is_label(field: str) -> bool:
    return bool(split_label(field)[1])


def _labels_in(path: Path) -> int:
    """How many shapes a file lists, or 0 if it holds anything else, such as a class a point."""
    with suppress(OSError):
        if _is_label(head_of(path).decode("utf-8-sig", "replace").partition("\n")[0].strip()):
            lines = path.read_text("utf-8", errors="replace").splitlines()
            # One file may have been given twice, but a column of sources repeats them all.
            if all(map(_is_label, lines)) and 2 * len(set(lines)) >= len(lines):
                return len(lines)
    return 0


def _fits_its_labels(path: Path) -> bool:
    """A row for each label, or the condensed form's entry for each pair of them."""
    name = path.stem if path.suffix.lower() == ".npy" else path.name
    if count := _labels_in(path.with_name(name + LABELS)):
        with suppress(OSError, ValueError):
            shape = np.load(path, mmap_mode="r").shape
            return shape == (count * (count - 1) // 2,) or (len(shape), *shape[:1]) == (2, count)
    return False


def _result_table(head: str) -> str | None:
    if re.match(rf'[\s\[]*\{{\s*"{VERSION_KEY}":', head):
        return "a JSON result"
    if _DISTANCE.fullmatch(head):
        return "a distance"
    if _COMPARISON.match(head):
        return "a comparison"
    if (phylip := _PHYLIP.match(head)) and _is_label(phylip[1]):
        return MATRIX
    lines = head.replace("\0", "").splitlines()[:2] or [""]
    mark = re.search("[,\t;]", lines[0])
    if not mark:
        return None
    header, first, *_ = [*(next(csv.reader([line], delimiter=mark[0]), []) for line in lines), []]
    if len(header) < 2:
        return None
    # A shape's table may have an empty corner too, but it does not hold the names of files.
    labelled = bool(first) and _is_label(first[0])
    if not header[0] and _is_label(header[1]):
        return MATRIX
    if not header[0] and header[1] in ("f1", "pc1", "PC1") and (labelled or len(lines) == 1):
        return "an embedding"
    known = (what for start, what in _TABLES.items() if tuple(header[: len(start)]) == start)
    return next(known, None) if labelled or not first else None
