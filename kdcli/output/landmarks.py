"""Carried landmarks: a file or two beside each shape, and one table of them all."""

import os
from collections.abc import Sequence
from itertools import chain

from kdcli.arrays import Floats, with_columns
from kdcli.files.names import numbered_apart
from kdcli.files.own_outputs import CARRIED_INFIX, LANDMARK_TABLE
from kdcli.formats.landmarks.sets import Landmarks
from kdcli.output.folders import OutputFolder
from kdcli.output.records import delimited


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
    files, records = (folder.path / name for name in landmark_names(shapes, sets)), []
    for shape, own, (points, frame) in zip(shapes, sets, moved, strict=True):
        axes, rows = "xyz"[: points.shape[1]], zip(points.tolist(), own.names, strict=True)
        folder.write(
            next(files), delimited([[*axes, "name"], *([*xyz, name] for xyz, name in rows)])
        )
        if own.encode:
            folder.write(next(files), own.encode(own.turned(with_columns(points, 3), frame)))
        columns = [f"{name}_{axis}" for name in numbered_apart(own.names) for axis in axes]
        records.append({"file": shape} | dict(zip(columns, points.ravel().tolist(), strict=True)))
    header = [*dict.fromkeys(chain(*records))]
    folder.write(next(files), delimited([header, *([*map(own.get, header)] for own in records)]))
