"""SWC neuron skeletons. Each segment runs from parent to child, away from the root."""

import re

import numpy as np

from kdcli.errors import KdcliError, counted
from kdcli.formats.cells import Runs, whole
from kdcli.formats.geometry import Geometry
from kdcli.formats.opening import NUMBER, ShapeFile, damaged, excerpt, plain_text
from kdcli.formats.words import Words

COLUMNS = 7  # id, type, x, y, z, radius, parent
_SPACED = bytes.maketrans(b',;|"', b"    ")
_DECIMAL_COMMA = re.compile(rb"(?m)^ *\d+[ \t;]+\d+[ \t;].*\d,\d")
_OFFSET = re.compile(rb"(?i)#[ \t]*OFFSET\b[ \t:=(\[]*([-+.\d][^\n)\]]*)")


def read(file: ShapeFile) -> Geometry:
    text = plain_text(file.data)
    # In a file that spaces divide, a comma is a decimal one, and is refused as that.
    words = Words(text if _DECIMAL_COMMA.search(text[-2000:]) else text.translate(_SPACED))
    has_header = len(words) > 0 and bool(np.isnan(words.values[: words.firsts[1]]).all())
    if len(words) == has_header:
        raise damaged("it holds no nodes")
    table = words.columns(np.arange(int(has_header), len(words)), COLUMNS, "node")
    ids, parents = whole(table[:, 0]), whole(table[:, 6])

    order = np.argsort(ids)
    if (repeated := ids[order][1:][np.diff(ids[order]) == 0]).size:
        raise KdcliError(f"two nodes have the id {repeated[0]}; number them apart")
    parent_rows = order[np.searchsorted(ids[order], parents).clip(max=len(ids) - 1)]
    known = ids[parent_rows] == parents
    # A root's parent is -1, or in some writers 0 or the root itself.
    if (orphans := ~known & (parents > 0)).any():
        raise damaged(
            f"node {ids[orphans][0]} has the parent {parents[orphans][0]}, which is not in the file"
        )
    children = np.flatnonzero(known & (parents != ids))
    edges = np.column_stack([parent_rows[children], children])
    found = Geometry(table[:, 2:5] + _offset(text), lines=Runs.of_rows(edges))
    found.details.append("left out the radii and the types of the nodes")
    lone = len(ids) - int(np.count_nonzero(np.bincount(edges.reshape(-1))))
    if lone and len(edges) and file.reading.kind != "points":
        found.notes.append(f"left out {counted(lone, 'unconnected node')}")
    if not len(edges) and file.reading.kind == "curve":
        raise KdcliError("no node has a parent, so it is not a curve; drop `--kind curve`")
    return found


def _offset(text: bytes) -> list[float]:
    """Janelia's viewer centres a neuron, and gives its true place as `# OFFSET x y z`."""
    if not (comment := _OFFSET.search(text)):
        return [0, 0, 0]
    values = comment[1].translate(_SPACED).decode(errors="replace").split()[:4]
    if [bool(NUMBER.fullmatch(value)) for value in [*values, ""][:4]] != [True, True, True, False]:
        line = excerpt(comment[0].decode(errors="replace"))
        raise KdcliError(f"{line} is not an offset of three numbers; correct it or remove it")
    return [float(value) for value in values[:3]]
