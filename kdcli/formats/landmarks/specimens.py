"""A specimen's landmarks and curves, and the rules that make a shape of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError, counted
from kdcli.formats.cells import Runs
from kdcli.formats.geometry import Geometry
from kdcli.formats.opening import Reading, damaged, excerpt, left_out
from kdcli.formats.tables.delimited import Row, is_number, is_value, respelled

# A landmark that could not be placed has one of these as every coordinate.
_MISSING_CODES = (9999, -9999, -999)
_SEPARATORS = re.compile(r'[\s;"]+')
_PADDING = ' \t,;"'


@dataclass
class Specimen:
    """Each array is (n, d), and the row of a missing point holds NaN."""

    landmarks: Floats
    curves: list[Floats] = field(default_factory=list)
    loops: list[Floats] = field(default_factory=list)  # closed curves
    name: str = ""
    unit: str | None = None
    frame: str | None = None

    @property
    def arrays(self) -> list[Floats]:
        return [self.landmarks, *self.curves, *self.loops]

    def geometry(self, reading: Reading) -> Geometry:
        """Curves win over landmarks, as lines win over points in every format."""
        landmarks, *lines = [points[~np.isnan(points).any(axis=1)] for points in self.arrays]
        found = Geometry(np.concatenate([landmarks, *lines]), frame=self.frame, unit=self.unit)
        if missing := sum(map(len, self.arrays)) - len(found.vertices):
            lack = counted(missing, "landmark")
            found.warnings.append(f"{self.name or 'it'} lacks {lack}, which adds to its distances")
        if reading.kind == "points" or not any(map(len, lines)):
            return found
        if len(landmarks):
            count = counted(len(landmarks), "landmark")
            found.notes.append(f"took the curves and left out {count}; `--kind points` takes both")
        for at in range(len(self.curves), len(lines)):
            lines[at] = np.concatenate([lines[at], lines[at][:1]])
        found.vertices, found.traced = np.concatenate(lines), True
        found.lines = Runs.in_order([len(line) for line in lines if len(line)])
        return found


def parts(
    specimens: Sequence[Specimen], reading: Reading, *other_names: list[str]
) -> list[Geometry]:
    """A shape for each. They take their own names, or others, or numbers: the first that differ."""
    numbers = [str(number + 1) for number in range(len(specimens))]
    choices = [[specimen.name for specimen in specimens], *other_names, numbers]
    names = next(names for names in choices if len(set(names) - {""}) == len(specimens))
    repeated = specimens[0].name not in ("", names[0])
    shapes, blank = [], []
    for specimen, name in zip(specimens, names, strict=True):
        specimen.name = name if len(specimens) > 1 else specimen.name
        if all(np.isnan(points).any(axis=1).all() for points in specimen.arrays):
            blank.append(name)  # tpsUtil lists every image, whether or not it is ever digitised.
        else:
            shapes.append(specimen.geometry(reading))
            shapes[-1].part = name if len(specimens) > 1 else None
    if not shapes:
        raise KdcliError("no landmark has been placed in it")
    shapes[0].warnings += left_out("the specimens with no landmark", blank)
    if repeated:
        shapes[0].notes.append("the specimens' own names repeat or are missing, so none is used")
    return shapes


def content_lines(text: str) -> list[tuple[int, str]]:
    """The lines that say something, with their numbers, less a spreadsheet's empty cells."""
    lines = (line.strip().strip(_PADDING) for line in text.split("\n"))
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def points_in(lines: Sequence[tuple[int, str]], dimension: int) -> Floats:
    """A point for each line. Decimal commas are read too, as tpsDig writes them in Europe."""
    rows = []
    for number, line in lines:
        words = _SEPARATORS.split(line)
        if len(words) != dimension or any(word != word.strip(",") for word in words):
            words = _SEPARATORS.split(line.replace(",", " "))
        rows.append(Row(number, words))
    return points_of(rows, dimension)


def points_of(rows: Sequence[Row], dimension: int) -> Floats:
    """A point for each row of words. A missing one holds NaN."""
    for number, words in rows:
        if len(words) != dimension or not all(map(is_value, filter(None, words))):
            text = excerpt(" ".join(words))
            raise damaged(f"line {number} has {text}, where {dimension} numbers are needed")
    points = np.array([[*map(coordinate, words)] for _, words in rows]).reshape(-1, dimension)
    for code in _MISSING_CODES:
        points[(points == code).all(axis=1)] = np.nan
    return points


def coordinate(word: str) -> float:
    """NaN for a word such as NA."""
    return float(respelled(word)) if is_number(word) else np.nan
