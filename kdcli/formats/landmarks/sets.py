"""Landmarks that are moved and written back, with their names, order, gaps and frame."""

import csv
import io
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.formats import load
from kdcli.formats.catalogue import ending_of
from kdcli.formats.landmarks.slicer import fcsv_rows, frame_of_markup, is_placed
from kdcli.formats.landmarks.specimens import points_of
from kdcli.formats.opening import decode, read_bytes
from kdcli.formats.tables.delimited import Row
from kdcli.runtime.progress import warn
from kdcli.shapes.cells import Extent
from kdcli.shapes.shape import TO_OTHER_FRAME

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)
_FCSV_LABEL = 11  # the column
_NAME_COLUMNS = ("name", "label", "landmark", "id", "")


class Landmarks(NamedTuple):
    points: Floats  # NaN in the row of one that was not placed
    names: list[str]
    frame: str | None = None
    source: str = "`--carry`"
    # For a file of Slicer's: its ending, and its bytes with other points in its own frame.
    ending: str = ""
    encode: Callable[[Floats], bytes] | None = None

    @classmethod
    def numbered(cls, points: Floats) -> "Landmarks":
        return cls(points, [str(number + 1) for number in range(len(points))])

    def beside(self, name: str, frame: str | None, extent: Extent, dimension: int) -> Floats:
        """The points beside a shape. Slicer takes one that declares no frame to be in LPS."""
        dimensions = dimension, len(extent.low)
        # A landmark file may have a z of 0 for points in the plane.
        spare = np.nan_to_num(self.points[:, max(dimensions) :])
        if (own := self.points.shape[1]) < min(dimensions) or spare.any():
            raise KdcliError(
                f"{self.source}: its points are {own}-D, and {name} is {min(dimensions)}-D"
            )
        if np.isnan(self.points).any(axis=1).all():
            raise KdcliError(f"{self.source}: no landmark has been placed in it")
        if frame is None and self.frame == "RAS":
            raise KdcliError(
                f"{self.source} is in RAS, but {name} declares no frame, so it may be in either; "
                "save both from 3D Slicer, or give the landmarks as x,y,z in its coordinates"
            )
        points = self.turned(self.points, frame)
        given, low, high = points[:, :dimension], extent.low[:dimension], extent.high[:dimension]
        if np.nanmedian(np.linalg.norm(given - given.clip(low, high), axis=1)) > extent.radius > 0:
            warn(
                f"{self.source}: most of its points lie far from {name}; "
                "check that they were placed on that file"
            )
        return points

    def turned(self, points: Floats, frame: str | None) -> Floats:
        """From its own frame to this one, or back."""
        differs = self.frame and self.frame != (frame or "LPS")
        return points * TO_OTHER_FRAME[: points.shape[1]] if differs else points


def read_landmarks(path: Path) -> Landmarks:
    if not (found := _named_rows(path)):
        shape = load(path, kind="points")  # which names any fault, and knows every format
        if ending_of(path) in (".mrk.json", ".json", ".fcsv"):
            found = _fcsv(path) if ending_of(path) == ".fcsv" else _markups(path)
        elif any("lacks" in warning for warning in shape.warnings):
            raise KdcliError(
                f"{path}: it lacks some landmarks, and their places would be lost; save it as "
                "Slicer markups, or as a table with the columns name,x,y,z"
            )
        else:
            found = Landmarks.numbered(shape.vertices)._replace(frame=shape.frame)
    return found._replace(source=os.fspath(path))


def _named_rows(path: Path) -> Landmarks | None:
    """A table whose header is x,y and perhaps z, with or without a column of names."""
    if ending_of(path) not in (".csv", ".tsv"):
        return None
    with suppress(KdcliError, ValueError, OSError, csv.Error):
        lines = decode(read_bytes(path)).split("\n")
        # A row of empty cells is a landmark that was not placed.
        cells = csv.reader(filter(str.strip, lines), delimiter=max("\t;,", key=lines[0].count))
        (_, header), *rows = enumerate(cells, 1)
        header = [field.strip().lower() for field in header]
        axes = [header.index(axis) for axis in "xy" + "z" * ("z" in header)]
        rows = [(number, fields + [""] * len(header)) for number, fields in rows]
        points = points_of([Row(n, [own[at].strip() for at in axes]) for n, own in rows], len(axes))
        if named := [header.index(name) for name in _NAME_COLUMNS if name in header]:
            return Landmarks(points, [own[named[0]] for _, own in rows])
        return Landmarks.numbered(points)
    return None


def _markups(path: Path) -> Landmarks:
    document = json.loads(read_bytes(path)) | {"@schema": _SCHEMA}
    markups, frame = document["markups"], frame_of_markup(document["markups"][0])
    # Each point, with the factors that bring it to the first markup's frame.
    each = [
        (point, TO_OTHER_FRAME ** (frame_of_markup(markup) != frame))
        for markup in markups
        for point in markup.get("controlPoints", [])
    ]

    def encode(points: Floats) -> bytes:
        for (point, turn), position in zip(each, points, strict=True):
            if is_placed(point):
                point["position"] = (position * turn).tolist()
            else:  # Slicer also writes "missing" and an empty position, which its schema refuses.
                point["positionStatus"] = "undefined"
                point.pop("position", None)
        for markup in markups:
            markup.pop("measurements", None)  # Slicer works them out again.
        return json.dumps(document, indent=2).encode()

    points = np.array([turn * (p["position"] if is_placed(p) else np.nan) for p, turn in each])
    names = [str(point.get("label", n + 1)) for n, (point, _) in enumerate(each)]
    return Landmarks(points, names, frame, "", ".mrk.json", encode)


def _fcsv(path: Path) -> Landmarks:
    rows, given, frame = fcsv_rows(read_bytes(path))

    def encode(points: Floats) -> bytes:
        text = io.StringIO()
        text.write(f"# Markups fiducial file version = 4.11\n# CoordinateSystem = {frame}\n")
        csv.writer(text, lineterminator="\n").writerows(
            fields if np.isnan(position[0]) else [fields[0], *position, *fields[4:]]
            for (_, fields), position in zip(rows, points.tolist(), strict=True)
        )
        return text.getvalue().encode()

    names = ["".join(fields[_FCSV_LABEL:][:1]) or fields[0] for _, fields in rows]
    return Landmarks(given, names, frame, "", ".fcsv", encode)
