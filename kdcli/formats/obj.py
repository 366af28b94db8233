"""Wavefront OBJ.

trimesh loads triangle meshes, once they are tidied. It drops polylines, fans concave polygons
and counts negative indices from the wrong place, so files with those are read here.
"""

import io
import re
from codecs import BOM_UTF8
from collections import Counter
from contextlib import suppress

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError, counted, imported
from kdcli.formats.cells import Runs, spans, whole
from kdcli.formats.geometry import Geometry
from kdcli.formats.opening import ShapeFile, damaged, excerpt, left_out, plain_text
from kdcli.formats.words import Words, without_comments

_CONTINUED = re.compile(rb"(?m)^(?:[ \t]*(?:v[nt]?|[flp])[ \t\\])(?:.*\\[ \t]*\n)+.*")
_INDENT = re.compile(rb"\n +")
_ATTRIBUTES = re.compile(rb"/\S*")
_BROKEN_GEOMETRY = re.compile(r"[-+.\d]|[vfl][-+.\d,;]|[VFL]\s|v$|\W+[vfl]\s")
_FREE_FORM = {"curv", "curv2", "surf"}
_HARMLESS = {"vp", "mg", "usemtl", "mtllib", "usemap", "maplib", "lod", "bevel", "vn", "vt"}
_HARMLESS |= {"o", "g", "s", "f", "l"}  # The last two stand alone, with no corners.
OTHER, VERTEX, NORMAL, TEXTURE, FACE, LINE = range(6)
# What a statement is, by its first two bytes. After a keyword of one letter comes a blank.
_KINDS = np.full((256, 256), OTHER, np.uint8)
_KINDS[list(b"vfl"), : ord(" ") + 1] = [[VERTEX], [FACE], [LINE]]
_KINDS[ord("v"), list(b"nt")] = NORMAL, TEXTURE


def read(file: ShapeFile) -> Geometry:
    text = plain_text(file.data)
    if BOM_UTF8[:1] in text:  # Files that were joined end to end may each have had one.
        text = text.replace(BOM_UTF8, b"")
    if b"\\" in text:
        text = _CONTINUED.sub(_joined, without_comments(text))
    words = Words(text)
    kinds = _kinds(words)
    others, v, vn, vt, faces, lines = ((kinds == kind).nonzero()[0] for kind in range(6))
    has_cells = bool(len(faces) or len(lines))
    notes = _other_statements(words, others, has_cells)
    if not len(v):
        raise KdcliError("it has no `v` lines, so it is not an OBJ shape; check the extension")
    if len(faces) and words.widths[faces[-1]] < 4 and not text.endswith(b"\n"):
        raise damaged("the file ends in the middle of a face")
    found = None if len(lines) else _triangle_mesh(words, v, faces)
    if found is None:
        vertices = _vectors(words, v, "vertex")
        found = Geometry(vertices, _cells(words, faces, v), _cells(words, lines, v))
    if not has_cells and len(vn) == len(v):
        normals = _vectors(words, vn, "normal")
        found.normals = normals if normals.shape == found.vertices.shape else None
    unused = {
        "normals": len(vn) and found.normals is None,
        "texture coordinates": len(vt),
        "colours": words.widths[v[0]] > 6,
    }
    found.details = left_out("vertex data", [name for name, present in unused.items() if present])
    found.notes, found.first_index = notes, 1
    return found


def _joined(statement: re.Match[bytes]) -> bytes:
    """A statement continued with backslashes, as one line. Later lines keep their numbers."""
    lines = statement[0]
    return lines.replace(b"\\", b" ").replace(b"\n", b" ") + b"\n" * lines.count(b"\n")


def _kinds(words: Words) -> np.ndarray:
    """What each line is."""
    second = words.byte_of_lines(1)
    kinds = _KINDS[words.byte_of_lines(0), second]
    longer_keyword = np.minimum(second, words.byte_of_lines(2)) > ord(" ")
    kinds[longer_keyword | (words.widths == 1)] = OTHER
    return np.asarray(kinds)


def _triangle_mesh(words: Words, v: Ints, faces: Ints) -> Geometry | None:
    """trimesh's reading, if the file is of the kind that it reads right."""
    widths, firsts = words.widths, words.firsts
    if not len(faces) or (widths[faces] != 4).any() or not 4 <= widths[v].min() == widths[v].max():
        return None
    corners = words.values[firsts[faces, None] + np.arange(1, 4)]
    coordinates = words.values[firsts[v, None] + np.arange(1, widths[v[0]])]
    # 0 is no index, and a negative one is relative. The caller names whatever is not a number.
    if not (corners.min() >= 1 and (corners == corners.round()).all()):
        return None
    if not np.isfinite(coordinates).all():
        return None
    # With no materials, normals or texture coordinates, it makes one mesh in the file's order.
    wanted = np.zeros(len(words), bool)
    wanted[v] = wanted[faces] = True
    codes = np.frombuffer(words.data, np.uint8)[words.starts[0] :]
    text = codes[np.repeat(wanted, np.diff(words.starts, append=len(words.data)))].tobytes()
    text = _INDENT.sub(b"\n", without_comments(text).replace(b"\t", b" "))
    text = _ATTRIBUTES.sub(b"", text) if b"/" in text else text
    load_obj = imported("trimesh.exchange.obj").load_obj
    with suppress(ValueError, IndexError, KeyError):  # The caller will name the fault.
        loaded = load_obj(io.BytesIO(text), skip_materials=True, maintain_order=True)
        (mesh,) = loaded["geometry"].values()
        if (mesh["vertices"].shape, mesh["faces"].shape) == ((len(v), 3), (len(faces), 3)):
            return Geometry(mesh["vertices"], Runs.of_rows(mesh["faces"]))
    return None


def _vectors(words: Words, rows: Ints, noun: str) -> Floats:
    planar = (words.widths[rows] == 3).all()
    return words.columns(rows, 2 if planar else 3, noun, skip=1)


def _cells(words: Words, rows: Ints, v: Ints) -> Runs | None:
    if not len(rows):
        return None
    sizes = words.widths[rows] - 1
    indices = whole(words.numbers(spans(words.firsts[rows] + 1, sizes)))
    if indices.min() < 0:
        # -1 is the last vertex before the statement.
        seen = np.repeat(np.searchsorted(v, rows), sizes)
        if (indices < -seen).any():
            raise damaged(f"index {indices[indices < -seen][0]} names no vertex")
        indices = np.where(indices < 0, indices + seen + 1, indices)
    return Runs(indices - 1, sizes)


def _other_statements(words: Words, rows: Ints, has_cells: bool) -> list[str]:
    """Notes on the statements that are passed over. Any that would change the shape is refused."""
    unknown: Counter[str] = Counter()
    for row in rows.tolist():
        if _BROKEN_GEOMETRY.match(line := words.line(row)):
            raise damaged(f"line {words.line_number(row)}: {excerpt(line)} is not an OBJ statement")
        unknown.update(line.split()[:1])
    if not has_cells:
        if _FREE_FORM & unknown.keys():
            raise KdcliError("it holds only free-form curves or surfaces; export it as polygons")
        unknown.pop("p", None)
    keys = sorted(unknown.keys() - _HARMLESS)[:5]
    return [f"left out {counted(unknown[key], f'{excerpt(key)} statement')}" for key in keys]
