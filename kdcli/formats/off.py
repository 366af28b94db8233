"""Geomview OFF. trimesh loads plain triangle meshes; polygons and the variants are read here."""

import io
import re
from contextlib import suppress

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.formats.cells import Runs, whole
from kdcli.formats.files import DAMAGED, counted, cut_short, declared, excerpt
from kdcli.formats.geometry import Geometry, Source
from kdcli.formats.text import decode, leading_columns, numbers, without_comments, words_per_line

# The keyword is optional, and ModelNet runs it into the counts.
_KEYWORD = re.compile(r"\s*(?:(?:ST)?C?(?P<normals>N)?C?(?P<w>4)?(?P<n>n)?OFF|(?=\d))\s*")
_COUNTS = re.compile(r"(\S+) +(\S+).*\n?")
_DIMENSION = re.compile(r"(\S*)\s*")


def read(source: Source) -> Geometry:
    if re.match(rb"\s*\w*OFF\s+BINARY", source.data):
        raise KdcliError("binary OFF is not read; save it as text OFF or as PLY")
    text = without_comments(decode(source.data)).replace("\t", " ")
    keyword = _KEYWORD.match(text)
    if not keyword:
        raise KdcliError("it does not start with OFF; check the extension")
    position, dimension = keyword.end(), 3
    if keyword["n"] and (given := _DIMENSION.match(text, position)):
        position, dimension = given.end(), declared(given[1], "dimensions")
    counts = _COUNTS.match(text, position)
    if not counts or not 0 < dimension < len(text):
        raise KdcliError(f"the counts of vertices and faces are missing; {DAMAGED}")
    vertex_count, face_count = declared(counts[1], "vertices"), declared(counts[2], "faces")
    rows = list(filter(None, map(str.strip, text[counts.end() :].split("\n"))))
    if len(rows) < vertex_count:
        raise cut_short(vertex_count, "vertices", len(rows))
    if len(rows) < vertex_count + face_count:
        raise cut_short(face_count, "faces", len(rows) - vertex_count)
    if not vertex_count:
        return Geometry(np.empty((0, dimension)))
    vertex_rows, face_rows = rows[:vertex_count], rows[vertex_count : vertex_count + face_count]
    notes = _check_surplus(rows[vertex_count + face_count :])
    if len(vertex_rows[0].split()) != len(vertex_rows[-1].split()) and _is_face(vertex_rows[-1]):
        raise KdcliError(f"the faces start before vertex {vertex_count}; correct the counts")

    plain = dimension == 3 and not keyword["w"]
    found = _triangle_mesh(vertex_rows, face_rows) if plain else None
    if found is None:
        found = _vertices(vertex_rows, dimension, keyword, text)
        found.faces = _faces(face_rows, text)
    if dimension > 3 and found.faces is not None and found.faces.sizes.max() > 3:
        raise KdcliError("polygons above three dimensions are not read; split them into triangles")
    found.notes = notes
    return found


def _is_face(row: str) -> bool:
    size, *rest = row.split()
    if not (size.isdecimal() and len(size) < 10 and 3 <= int(size) <= len(rest)):
        return False
    return all(word.isdecimal() for word in rest[: int(size)])


def _check_surplus(rows: list[str]) -> list[str]:
    """Some writers list the edges last. More vertices or faces mean that the counts are wrong."""
    for row in rows:
        if _is_face(row) or "." in row:
            raise KdcliError(
                f"{excerpt(row)} follows the last row that the header declares; correct the counts"
            )
    return [f"ignored {counted(len(rows), 'line')} after the faces"] if rows else []


def _triangle_mesh(vertex_rows: list[str], face_rows: list[str]) -> Geometry | None:
    """trimesh's reading, if the file is of the kind that it reads right."""
    faces = "\n".join(["", *face_rows])
    if not face_rows or faces.count("\n3 ") != len(face_rows):
        return None
    from trimesh.exchange.off import load_off

    plain = "\n".join([f"OFF\n{len(vertex_rows)} {len(face_rows)} 0", *vertex_rows]) + faces
    with suppress(ValueError, TypeError, OverflowError):  # The caller will name the fault.
        mesh = load_off(io.StringIO(plain))
        if mesh["faces"].shape == (len(face_rows), 3):
            return Geometry(mesh["vertices"], Runs.of_rows(mesh["faces"]))
    return None


def _vertices(rows: list[str], dimension: int, keyword: re.Match[str], text: str) -> Geometry:
    """A row holds the coordinates, then any of: a divisor, a normal, a colour."""
    width = dimension + bool(keyword["w"])
    with_normals = keyword["normals"] and len(rows[0].split()) >= width + dimension
    table = leading_columns(rows, width + (dimension if with_normals else 0), "vertex", text)
    vertices: Floats = table[:, :dimension]
    if keyword["w"]:
        with np.errstate(all="ignore"):
            vertices = vertices / table[:, dimension, None]
    return Geometry(vertices, normals=table[:, width:] if with_normals else None)


def _faces(rows: list[str], text: str) -> Runs | None:
    """A row holds the number of corners, the corners, and perhaps a colour."""
    if not rows:
        return None
    block = "\n".join(rows)
    values, widths = numbers(block, text), words_per_line(block)
    if widths.sum() != len(values) or not widths.all():
        raise KdcliError(f"the faces hold characters that are not plain spaces; {DAMAGED}")
    starts = np.cumsum(widths) - widths
    sizes = whole(values[starts])
    if (short := (sizes < 0) | (sizes >= widths)).any():
        row = int(short.argmax())
        raise KdcliError(f"face {row + 1}, {excerpt(rows[row])}, lacks some corners; {DAMAGED}")
    return Runs.gathered(values, starts + 1, sizes)
