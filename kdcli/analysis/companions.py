"""Landmark files that move along with their aligned shapes."""

import os
from pathlib import Path

from kdcli.arrays import Floats, with_columns
from kdcli.errors import KdcliError
from kdcli.files.discovery import find_files
from kdcli.files.names import labels_for, stem_of
from kdcli.formats.landmarks.sets import Landmarks, read_landmarks
from kdcli.messages import listed
from kdcli.prepare.collection import Collection


def carried_along(
    collection: Collection, folder: str | os.PathLike[str]
) -> tuple[list[Landmarks], list[Floats]]:
    """Each member's landmarks from the file of its name, and their points in its new pose."""
    files = find_files([Path(folder)], recursive=True)
    own = {os.path.abspath(member.file) for member in collection.members}
    files = [file for file in files if os.path.abspath(file) not in own]
    by_stem = dict(zip(map(stem_of, labels_for(files)), files, strict=True))
    if missing := [label for label in collection.labels if stem_of(label) not in by_stem]:
        raise KdcliError(f"{folder} has no landmarks for {listed(missing)}; give them its name")
    if len(by_stem) < len(files):
        raise KdcliError(f"{folder} has two files of one name; keep one set of landmarks for each")
    sets, moved = [], []
    for member in collection.members:
        sets.append(read_landmarks(by_stem[stem_of(member.label)]))
        summary, dimension = member.summary, collection.discretizer.dimension
        points = sets[-1].beside(member.name, summary.frame, summary.extent, dimension)
        matrix = member.transform_to(collection.home)
        moved.append(with_columns(points, len(matrix) - 1) @ matrix[:-1, :-1].T + matrix[:-1, -1])
    return sets, moved
