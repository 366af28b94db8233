"""Geomview OFF, and its variants with normals, colours and other dimensions."""

import re
from contextlib import suppress

import numpy as np

from kdcli.errors import KdcliError, counted
from kdcli.formats.cells import Runs, spans, whole
from kdcli.formats.geometry import Geometry
from kdcli.formats.opening import ShapeFile, check_text, cut_short, damaged, declared, excerpt
from kdcli.formats.words import Words

_GAP = rb"(?:\s|#[^\r\n]*)*+"
# The keyword is optional, and ModelNet runs it into the counts. The count of edges is not used.
_KEYWORD = re.compile(
    rb"(?:\xef\xbb\xbf)?%s(?:(?:ST)?C?(?P<normals>N)?C?(?P<w>4)?(?P<n>n)?OFF|(?=\d))" % _GAP
)
_COUNT = re.compile(rb"%s([^\s#]+)" % _GAP)
_EDGES = re.compile(rb"[ \t]+[^\s#][^\r\n]*|%s\d+(?=[ \t]*[\r\n#])|" % _GAP)


def read(file: ShapeFile) -> Geometry:
    data = file.data
    if re.match(rb"\s*\w*OFF\s+BINARY", data):
        raise KdcliError("binary OFF is not read; save it as text OFF or as PLY")
    if not (keyword := _KEYWORD.match(data)):
        check_text(data)
        raise KdcliError("it does not start with OFF; check the extension")
    position, counts = keyword.end(), {"dimensions": 3}
    for noun in ("dimensions", "vertices", "faces")[not keyword["n"] :]:
        if not (word := _COUNT.match(data, position)):
            raise damaged("the counts of vertices and faces are missing")
        position, counts[noun] = word.end(), declared(word[1].decode(errors="replace"), noun)
    dimension, vertex_count, face_count = counts.values()
    if not (vertex_count and 0 < dimension < len(data)):
        return Geometry(np.empty((0, 3)))
    edges = _EDGES.match(data, position)
    words = Words(data, edges.end() if edges else position)

    width = dimension + bool(keyword["w"])  # The extra number divides the others.
    with_normals = keyword["normals"] and len(words) and words.widths[0] >= width + dimension
    width += dimension if with_normals else 0
    try:
        table, cells, notes = _by_lines(words, vertex_count, face_count, width)
    except KdcliError as error:
        table, cells, notes = _free_form(words, vertex_count, face_count, width, error)
    found = Geometry(table[:, :dimension], cells, notes=notes)
    found.normals = table[:, -dimension:] if with_normals else None
    if keyword["w"]:
        found.vertices = found.vertices / table[:, dimension, None]
    if words.widths[0] > width and len(words) >= vertex_count + face_count:
        found.details.append("left out the colours or texture coordinates of the vertices")
    if cells is not None and not cells.all_have_size(3):
        if dimension > 3 and cells.sizes.max() > 3:
            raise KdcliError("polygons above three dimensions are not read; use triangles")
        # Geomview draws a face of two corners as an edge.
        found.faces, found.lines = cells.select(cells.sizes != 2), cells.select(cells.sizes == 2)
    return found


Body = tuple[np.ndarray, Runs | None, list[str]]  # the vertices' rows, the faces, and notes


def _by_lines(words: Words, vertex_count: int, face_count: int, width: int) -> Body:
    """A line for each vertex and each face. Either may end in a colour."""
    end = vertex_count + face_count
    if len(words) < vertex_count:
        raise cut_short(vertex_count, "vertices", len(words))
    if len(words) < end:
        raise cut_short(face_count, "faces", len(words) - vertex_count)
    if words.widths[0] != words.widths[vertex_count - 1] and _is_face(words.line(vertex_count - 1)):
        raise KdcliError(f"the faces start before vertex {vertex_count}; correct the counts")
    table = words.columns(np.arange(vertex_count), width, "vertex")
    faces = _faces(words, vertex_count, end) if face_count else None
    # Some writers list the edges last. More vertices or faces mean that the counts are wrong.
    for line in map(words.line, range(end, len(words))):
        if _is_face(line) or "." in line:
            raise KdcliError(
                f"{excerpt(line)} follows the last row that the header declares; correct the counts"
            )
    surplus = len(words) - end
    return table, faces, [f"ignored {counted(surplus, 'line')} after the faces"] if surplus else []


def _free_form(
    words: Words, vertex_count: int, face_count: int, width: int, fault: KdcliError
) -> Body:
    """Lines broken anywhere. Unless the numbers then come out even, `fault` stands."""
    if len(words.values) >= vertex_count * width:
        with suppress(KdcliError):
            coordinates, stream = np.split(words.numbers(), [vertex_count * width])
            faces = Runs.counted(stream, face_count)
            if (faces.sizes >= 3).all():
                return coordinates.reshape(-1, width), faces, []
    raise fault


def _is_face(line: str) -> bool:
    size, *rest = line.split() or [""]
    if not (size.isdecimal() and len(size) < 10 and 3 <= int(size) <= len(rest)):
        return False
    return all(word.isdecimal() for word in rest[: int(size)])


def _faces(words: Words, start: int, end: int) -> Runs:
    """A line holds the number of corners, the corners, and perhaps a colour."""
    firsts, widths = words.firsts[start:end], words.widths[start:end]
    sizes = whole(words.numbers(firsts))
    if (short := (sizes < 0) | (sizes >= widths)).any():
        row = int(short.argmax())
        line = excerpt(words.line(start + row))
        raise damaged(f"face {row + 1}, {line}, lacks some corners")
    return Runs(whole(words.numbers(spans(firsts + 1, sizes))), sizes)
