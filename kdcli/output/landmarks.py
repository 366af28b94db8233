"""Carried landmarks: a file or two beside each shape, and one table of them all."""

import csv
import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from kdcli.arrays import Floats, with_columns
from kdcli.files.names import natural_key, numbered_apart
from kdcli.files.own_outputs import CARRIED_INFIX, LANDMARK_TABLE
from kdcli.formats.landmarks.sets import Landmarks
from kdcli.output.folders import OutputFolder
from kdcli.output.text import delimited, spreadsheet_label


def landmark_names(shapes: Sequence[str], sets: Sequence[Landmarks]) -> list[str]:
    """Of the files that go beside the shape files with these names."""
    return [
        os.path.splitext(name)[0] + CARRIED_INFIX + ending
        for name, own in zip(shapes, sets, strict=True)
        for ending in filter(None, (".csv", own.ending))
    ] + [LANDMARK_TABLE] * bool(sets)


def write_landmarks(
    folder: OutputFolder,
    shapes: Sequence[str],
    sets: Sequence[Landmarks],
    moved: Sequence[tuple[Floats, str | None]],
) -> None:
    """`moved` are each set's points in the coordinates of its shape, with that shape's frame."""
    files = (folder.path / name for name in landmark_names(shapes, sets))
    records: list[dict[str, Any]] = []
    for shape, own, (points, frame) in zip(shapes, sets, moved, strict=True):
        axes, named = "xyz"[: points.shape[1]], zip(points.tolist(), own.names, strict=True)
        folder.write(
            next(files), delimited([[*axes, "name"], *([*xyz, name] for xyz, name in named)])
        )
        if own.encode:
            folder.write(next(files), own.encode(own.turned(with_columns(points, 3), frame)))
        columns = [
            spreadsheet_label(f"{name}_{axis}")
            for name in numbered_apart(own.names)
            for axis in axes
        ]
        records.append({"file": shape} | dict(zip(columns, points.ravel().tolist(), strict=True)))
    # The folder's other shapes keep their rows.
    table = folder.path / LANDMARK_TABLE
    with suppress(FileNotFoundError), open(table, encoding="utf-8", newline="") as earlier:
        for row in csv.DictReader(earlier):
            file = row.pop("file")
            if (folder.path / file).exists() and file.removeprefix("./") not in shapes:
                records.append({"file": file} | {name: float(row[name] or "nan") for name in row})
    records.sort(key=lambda record: natural_key(str(record["file"])))
    header = [*dict.fromkeys(chain(["file"], *records))]
    folder.write(next(files), delimited([header, *([*map(own.get, header)] for own in records)]))
