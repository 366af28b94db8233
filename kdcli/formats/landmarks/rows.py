"""Tables with a row for each specimen, under a header such as `id,x1,y1,x2,y2,x3,y3`."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from kdcli.errors import KdcliError
from kdcli.formats.geometry import Geometry
from kdcli.formats.landmarks.specimens import Specimen, parts, points_of
from kdcli.formats.opening import Reading
from kdcli.formats.tables.columns import chosen_columns, is_spelled_as_points, plain_name
from kdcli.formats.tables.delimited import Row

# x1 and x.1; or 1.X as geomorph has it, and nose_x.
_AXIS_FIRST = re.compile(r"(?P<axis>[xyz])[ _.-]?(?P<landmark>\d+)")
_AXIS_LAST = re.compile(r"(?P<landmark>.*[\d _.-])(?P<axis>[xyz])")
# With two, a row may as well be a box or a segment.
_FEWEST_LANDMARKS = 3
_NAMES = ("id", "specimen", "name", "file")


def landmark_columns(header: Sequence[str]) -> list[list[int]]:
    """The columns of each landmark's coordinates, or none if this is another kind of table."""
    names = list(map(plain_name, header))
    landmarks: dict[str, dict[str, int]] = {}
    for at, name in enumerate(names):
        if match := _AXIS_FIRST.fullmatch(name) or _AXIS_LAST.fullmatch(name):
            landmarks.setdefault(match["landmark"], {})[match["axis"]] = at
    found = [axes for axes in landmarks.values() if len(axes) > 1]
    if len(found) < _FEWEST_LANDMARKS or is_spelled_as_points(names):
        return []
    if {"".join(sorted(axes)) for axes in landmarks.values()} not in ({"xy"}, {"xyz"}):
        raise KdcliError("its landmarks do not all have x and y, or x, y and z; check the header")
    return [[axes[axis] for axis in sorted(axes)] for axes in found]


def read_specimens(header: list[str], rows: Iterable[Row], reading: Reading) -> list[Geometry]:
    rows = list(rows)
    if rows and all(len(fields) == len(header) + 1 for _, fields in rows):
        header = ["", *header]  # R's write.table gives the row names no header.
    if not rows:
        raise KdcliError("it has a header but no rows; export it again")
    landmarks, specimens = landmark_columns(header), []
    others = np.setdiff1d(range(len(header)), landmarks).tolist()
    naming = [at for at in others if plain_name(header[at]) in _NAMES] or others[:1]
    if reading.split_by is not None:
        naming = chosen_columns([reading.split_by], header, "`--split-by`")
    for number, fields in rows:
        if len(fields) != len(header):
            raise KdcliError(
                f"line {number} has {len(fields)} fields but the header has {len(header)}; "
                "give every row the same columns"
            )
        cells = [Row(number, [fields[at] for at in columns]) for columns in landmarks]
        name = fields[naming[0]] if naming else ""
        specimens.append(Specimen(points_of(cells, len(landmarks[0])), name=name))
    return parts(specimens, reading)
