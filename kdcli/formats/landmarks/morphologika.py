"""Morphologika's text files: sections in square brackets, the points of all specimens in one."""

import re

from kdcli.errors import KdcliError
from kdcli.formats.geometry import Geometry
from kdcli.formats.landmarks.specimens import Specimen, content_lines, parts, points_in
from kdcli.formats.opening import ShapeFile, damaged, declared, decode

_HEADING = re.compile(r"\[ *(\w+) *\][\s,;]*(.*)")
_COUNTS = ("individuals", "landmarks", "dimensions")


def read(file: ShapeFile) -> list[Geometry]:
    sections: dict[str, list[tuple[int, str]]] = {}
    section: list[tuple[int, str]] = []
    for number, line in content_lines(decode(file.data)):
        if heading := _HEADING.fullmatch(line):
            section, line = sections.setdefault(heading[1].lower(), []), heading[2]
        if line and not line.startswith("'"):  # An apostrophe starts a comment.
            section.append((number, line))
    for name in (*_COUNTS, "rawpoints"):
        if not sections.get(name):
            raise damaged(f"its section [{name}] is missing or empty")
    count, landmarks, dimension = (declared(sections[name][0][1], name) for name in _COUNTS)
    rows, names = sections["rawpoints"], [name for _, name in sections.get("names", [])]
    if dimension not in (2, 3):
        raise damaged(f"it declares {dimension} dimensions, not 2 or 3")
    if len(rows) != count * landmarks:
        raise damaged(
            f"it declares {count} specimens of {landmarks} landmarks, but holds {len(rows)} points"
        )
    if names and len(names) != count:
        raise KdcliError(f"it has {len(names)} names for {count} specimens; give one on each line")
    points = points_in(rows, dimension).reshape(count, landmarks, dimension)
    named = zip(points, names or [""] * count, strict=True)
    return parts([Specimen(own, name=name) for own, name in named], file.reading)
