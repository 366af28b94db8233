"""Rohlf's TPS files: `KEY=value` lines, some of which are followed by a point on each line."""

import re
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

import numpy as np

from kdcli.errors import KdcliError
from kdcli.formats.geometry import Geometry
from kdcli.formats.landmarks.specimens import Specimen, content_lines, coordinate, parts, points_in
from kdcli.formats.opening import DAMAGED, ShapeFile, damaged, declared, decode, excerpt
from kdcli.formats.units import PIXELS, UNNAMED

_KEY = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")
_DIMENSIONS = {"LM": 2, "LM3": 3}
_SKIPPED = -1  # tpsDig's coordinates for a landmark that was skipped
# A few points may lie off the image. Aligned ones are half negative, and (-1, -1) is then a point.
_MOST_NEGATIVE = 0.25


@dataclass
class _Entry:
    line: int
    key: str
    value: str
    rows: list[tuple[int, str]] = field(default_factory=list)
    name: str = ""

    def fault(self, cause: str) -> KdcliError:
        return KdcliError(f"line {self.line}: {excerpt(f'{self.key}={self.value}')} {cause}")


def read(file: ShapeFile) -> list[Geometry]:
    records = _records(decode(file.data))
    specimens = [_specimen(record) for record in records]
    arrays = [points for specimen in specimens for points in specimen.arrays]
    placed = np.concatenate([points[(points != _SKIPPED).any(axis=1)].ravel() for points in arrays])
    if np.count_nonzero(placed < 0) <= _MOST_NEGATIVE * len(placed):
        for points in arrays:
            points[(points == _SKIPPED).all(axis=1)] = np.nan
    images = []
    for specimen, record in zip(specimens, records, strict=True):
        entries = {entry.key: entry for entry in record}
        _scale(specimen, entries.get("SCALE"))
        images.append(PureWindowsPath(entries["IMAGE"].value).stem if "IMAGE" in entries else "")
    # tpsDig numbers the specimens itself, and the numbers have gaps where some were deleted.
    names = [specimen.name for specimen in specimens]
    only_count = all(name.isdecimal() and float(name) <= 2 * len(names) for name in names)
    if only_count and len(set(images) - {""}) == len(images):
        for specimen, image in zip(specimens, images, strict=True):
            specimen.name = image
    return parts(specimens, file.reading, images)


def _records(text: str) -> list[list[_Entry]]:
    """The entries of each specimen."""
    records: list[list[_Entry]] = []
    for number, line in content_lines(text):
        match = _KEY.fullmatch(line)
        if match and match[1].upper() in _DIMENSIONS:
            count, *name = match[2].split(None, 1) or [""]  # A later ID may replace this name.
            records.append([_Entry(number, match[1].upper(), count, name="".join(name))])
        elif line.startswith("#"):
            continue
        elif not records:
            raise damaged(f"line {number} is {excerpt(line)}, where LM= should be")
        elif match:
            records[-1].append(_Entry(number, match[1].upper(), match[2]))
        else:
            records[-1][-1].rows.append((number, line))
    if not records:
        raise damaged("it has no line LM=, so it holds no specimen")
    return records


def _specimen(record: list[_Entry]) -> Specimen:
    dimension = _DIMENSIONS[record[0].key]
    specimen = Specimen(np.empty((0, dimension)), name=record[0].name)
    lines, promised = specimen.curves, 0
    for entry in record:
        if entry.key in (*_DIMENSIONS, "POINTS"):
            if declared(entry.value, "points") != len(entry.rows):
                raise entry.fault(f"is followed by {len(entry.rows)} points; {DAMAGED}")
            if entry.key == "POINTS":
                lines.append(points_in(entry.rows, dimension))
            else:
                specimen.landmarks = points_in(entry.rows, dimension)
        elif entry.key.startswith(("CHAIN", "RADII")):
            raise entry.fault("is an outline that is not stored as points; save it as x and y")
        elif entry.rows and entry.key not in ("COMMENT", "VARIABLES"):
            raise entry.fault(f"is followed by points that no LM= or POINTS= counts; {DAMAGED}")
        elif entry.key in ("CURVES", "OUTLINES"):
            lines = specimen.curves if entry.key == "CURVES" else specimen.loops
            promised += declared(entry.value, "curves")
        elif entry.key == "ID":
            specimen.name = entry.value
    if (found := len(specimen.curves) + len(specimen.loops)) < promised:
        raise record[0].fault(f"starts a specimen with {found} of its {promised} curves; {DAMAGED}")
    return specimen


def _scale(specimen: Specimen, entry: _Entry | None) -> None:
    """SCALE is the length of one pixel, in a unit that the file does not name."""
    specimen.unit = PIXELS
    if entry and entry.value not in ("", "NA"):
        if not 0 < (scale := coordinate(entry.value)) < np.inf:
            raise entry.fault("is not a positive number; measure the scale again")
        specimen.unit = UNNAMED
        for points in specimen.arrays:
            points *= scale
