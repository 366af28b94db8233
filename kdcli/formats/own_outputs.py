"""Knowing what an earlier run wrote, under whatever name, from the first bytes of a file."""

import csv
import re
from pathlib import Path

from kdcli.formats import READERS
from kdcli.formats.files import suffix_of

HEAD_BYTES = 4096
LABELS, COLUMNS = ".labels.txt", ".columns.txt"
MEAN, EMBEDDING = "a mean", "a stored embedding"
# The first columns of each table of results. A label table is `file,label`, and is not ours.
_TABLES = {
    ("a", "b"): "a table of pairs",
    ("query", "rank"): "a table of neighbours",
    ("file", "cluster"): "a table of clusters",
    ("file", "kind"): "a table from info",
    ("file", "distance"): "a table of distances to a mean",
}
_DISTANCE = re.compile(r"\d+\.\d{9,}(e[-+]\d+)?\n")  # alone, and in full precision
_PHYLIP = re.compile(r"\s*\d+\n(\S+)\s+\d")


def earlier_output(path: Path) -> str | None:
    """What kind of result this file is, or None if it may be a shape."""
    suffix = suffix_of(path.name)
    if suffix == ".npy":
        return "an array with labels" if path.with_name(path.stem + LABELS).exists() else None
    if path.name.endswith((LABELS, COLUMNS)) and _is_label(_head(path).partition("\n")[0].strip()):
        return "the labels of an array"
    if suffix == ".npz":
        from kdcli.formats.npz import EMBEDDING_KEY, MEAN_KEYS, array_names

        names = array_names(path)
        return MEAN if names >= MEAN_KEYS else EMBEDDING if EMBEDDING_KEY in names else None
    if suffix == ".ply":
        return "a witness" if "\ncomment kdcli witness" in _head(path) else None
    return _result_table(_head(path)) if suffix in (".csv", ".tsv", ".txt") else None


def _head(path: Path) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(HEAD_BYTES).decode("utf-8-sig", errors="replace")
    except OSError:
        return ""  # Reading it as a shape will name the fault.


def _is_label(field: str) -> bool:
    return suffix_of(field) in READERS


def _result_table(head: str) -> str | None:
    if head.lstrip().startswith(("{", "[")) and re.search(r'"(settings|file|query)":', head):
        return "a JSON result"
    if _DISTANCE.fullmatch(head):
        return "a distance"
    if head.startswith("distance") and "kappa_ab" in head:
        return "a comparison"
    if (phylip := _PHYLIP.match(head)) and _is_label(phylip[1]):
        return "a matrix"
    lines = head.replace("\0", "").splitlines()[:2] or [""]
    mark = re.search("[,\t;]", lines[0])
    if not mark:
        return None
    header, first, *_ = [*(next(csv.reader([line], delimiter=mark[0]), []) for line in lines), []]
    if len(header) < 2:
        return None
    # A shape's table may have an empty corner too, but it does not hold the names of files.
    labelled = bool(first) and _is_label(first[0])
    if header[0] in ("sigma", "distance") and header[1] in ("distance", "squared_distance"):
        return "a comparison"
    if not header[0] and _is_label(header[1]):
        return "a matrix"
    if not header[0] and header[1] == "f1" and (labelled or len(lines) == 1):
        return "an embedding"
    return _TABLES.get((header[0], header[1])) if labelled else None
