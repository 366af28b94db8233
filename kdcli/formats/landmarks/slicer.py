"""3D Slicer's markups: the older FCSV table, and markups JSON."""

import json
import re
from typing import Any

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.formats.geometry import Geometry
from kdcli.formats.landmarks.specimens import Specimen, parts, points_of
from kdcli.formats.opening import ShapeFile, damaged, decode, decoding, excerpt
from kdcli.formats.tables.delimited import Row, find_delimiter, rows_of
from kdcli.shapes.shape import TO_OTHER_FRAME

_FRAMES = {"RAS": "RAS", "0": "RAS", "LPS": "LPS", "1": "LPS"}
_SYSTEM = re.compile(r'^\s*"?# *CoordinateSystem *= *(\w*)', re.MULTILINE | re.IGNORECASE)
# Slicer 5 adds a column after the 14 that the header names, which is 2 for a placed point.
_STATUS_COLUMN, _NOT_PLACED = 14, ("0", "1", "3")
_MISSING = np.full(3, np.nan)


def read_fcsv(file: ShapeFile) -> list[Geometry]:
    _, points, frame = fcsv_rows(file.data)
    return parts([Specimen(points, frame=frame)], file.reading)


def fcsv_rows(data: bytes) -> tuple[list[Row], Floats, str]:
    """Each row is an id, then x, y and z, then columns that say how to show the point."""
    # Slicer can leave a carriage return inside a row, after the name of the associated node.
    text = decode(data.replace(b"\r,", b","))
    system = _SYSTEM.search(text)
    lines = text.split("\n")
    rows = list(rows_of(lines, find_delimiter(lines)))
    if rows and rows[0].fields[1:4] == ["x", "y", "z"]:
        del rows[0]
    cells = []
    for number, fields in rows:
        if len(fields) < min(max(len(rows[0].fields), 4), 5):
            raise damaged(f"line {number} ends before its x, y and z are whole")
        unplaced = len(fields) == _STATUS_COLUMN + 2 and fields[_STATUS_COLUMN] in _NOT_PLACED
        cells.append(Row(number, ["NA"] * 3 if unplaced else fields[1:4]))
    return rows, points_of(cells, 3), _frame(system[1]) if system else "RAS"


def read_json(file: ShapeFile) -> list[Geometry]:
    """A file may hold several markups. They are one shape, or under --split a shape each."""
    if b'"markups"' not in file.data and file.suffix == ".json":
        raise KdcliError(
            "the only JSON that kdcli reads is 3D Slicer's markups; save it as a table"
        )
    with decoding("markups JSON"):
        markups = json.loads(file.data)["markups"]
        frame = frame_of_markup(markups[0])
        specimens = [_specimen(markup, frame) for markup in markups]
    if not file.reading.split:
        landmarks = np.concatenate([each.landmarks for each in specimens])
        curves = [curve for each in specimens for curve in each.curves]
        loops = [loop for each in specimens for loop in each.loops]
        specimens = [Specimen(landmarks, curves, loops, frame=frame)]
    return parts(specimens, file.reading)


def _specimen(markup: dict[str, Any], frame: str) -> Specimen:
    """coordinateUnits is only the suffix that Slicer displays. It never scales the positions."""
    kind = markup.get("type", "Fiducial")
    if kind not in ("Fiducial", "Line", "Angle", "Curve", "ClosedCurve"):
        raise KdcliError(f"a markup of type {excerpt(kind)} is not a shape; save points or curves")
    rows = [p["position"] if is_placed(p) else _MISSING for p in markup.get("controlPoints", [])]
    points = np.array(rows, float).reshape(len(rows), 3)
    if frame_of_markup(markup) != frame:
        points *= TO_OTHER_FRAME
    specimen = Specimen(points, name=markup.get("name", ""), frame=frame)
    if kind != "Fiducial":
        specimen.landmarks = points[:0]
        (specimen.loops if kind == "ClosedCurve" else specimen.curves).append(points)
    return specimen


def is_placed(point: dict[str, Any]) -> bool:
    return bool(point.get("positionStatus", "defined") == "defined")


def frame_of_markup(markup: dict[str, Any]) -> str:
    return _frame(markup.get("coordinateSystem", "LPS"))


def _frame(system: str) -> str:
    if system.upper() not in _FRAMES:
        raise KdcliError(f"its coordinate system is {excerpt(system)}; save it in LPS or RAS")
    return _FRAMES[system.upper()]
