"""Rohlf's TPS files: `KEY=value` lines, some of which are followed by a point on each line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

import numpy as np

from kdcli.errors import KdcliError
from kdcli.formats.geometry import Geometry
from kdcli.formats.landmarks.specimens import Specimen, content_lines, coordinate, parts, points_in
from kdcli.formats.opening import DAMAGED, declared, excerpt
from kdcli.formats.reading import ShapeFile
from kdcli.formats.text import decode

_KEY = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")
_DIMENSIONS = {"LM": 2, "LM3": 3}
_SKIPPED = -1  # tpsDig's coordinates for a landmark that was skipped


@dataclass
class _Entry:
    line: int
    key: str
    value: str
    rows: list[tuple[int, str]] = field(default_factory=list)

    def fault(self, cause: str) -> KdcliError:
        return KdcliError(f"line {self.line}: {excerpt(f'{self.key}={self.value}')} {cause}")


def read(file: ShapeFile) -> list[Geometry]:
    records = list(_records(decode(file.data)))
    specimens = [_specimen(record) for record in records]
    facts = [{entry.key: entry for entry in record} for record in records]
    arrays = [points for specimen in specimens for points in specimen.arrays]
    # Pixel coordinates are never negative. Among aligned ones, (-1, -1) is a point like any other.
    if not any((points[(points != _SKIPPED).any(axis=1)] < 0).any() for points in arrays):
        for points in arrays:
            points[(points == _SKIPPED).all(axis=1)] = np.nan
    if any("SCALE" in entries for entries in facts):
        for specimen, record, entries in zip(specimens, records, facts, strict=True):
            if "SCALE" not in entries:
                raise record[0].fault(
                    "starts a specimen with no SCALE, so its unit is not the others'; "
                    "give every specimen a SCALE, or none"
                )
            _scale(specimen, entries["SCALE"])
    images = [PureWindowsPath(e["IMAGE"].value).stem if "IMAGE" in e else "" for e in facts]
    return parts(specimens, file.reading, images)


def _records(text: str) -> Iterator[list[_Entry]]:
    """The entries of each specimen."""
    record: list[_Entry] = []
    for number, line in content_lines(text):
        match = _KEY.fullmatch(line)
        if match and match[1].upper() in _DIMENSIONS:
            if record:
                yield record
            record = [_Entry(number, match[1].upper(), match[2])]
        elif line.startswith("#"):
            continue
        elif not record:
            raise KdcliError(f"line {number} is {excerpt(line)}, where LM= should be; {DAMAGED}")
        elif match:
            record.append(_Entry(number, match[1].upper(), match[2]))
        else:
            record[-1].rows.append((number, line))
    if not record:
        raise KdcliError(f"it has no line LM=, so it holds no specimen; {DAMAGED}")
    yield record


def _specimen(record: list[_Entry]) -> Specimen:
    dimension = _DIMENSIONS[record[0].key]
    specimen = Specimen(np.empty((0, dimension)))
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


def _scale(specimen: Specimen, entry: _Entry) -> None:
    """SCALE is the length of one pixel."""
    if not 0 < (scale := coordinate(entry.value)) < np.inf:
        raise entry.fault("is not a positive number; measure the scale again")
    with np.errstate(over="ignore"):  # Shape refuses what is not finite.
        for points in specimen.arrays:
            points *= scale
