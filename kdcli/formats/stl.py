"""STL, binary and text. Each triangle has its own three vertices, and its normal is not used."""

import re

import numpy as np
from numpy.typing import NDArray

from kdcli.errors import KdcliError, counted
from kdcli.formats.binary import records
from kdcli.formats.cells import Runs
from kdcli.formats.geometry import Geometry
from kdcli.formats.opening import ShapeFile, damaged
from kdcli.formats.words import Words

HEADER_BYTES = 84
TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", 9), ("colour", "<u2")])
_SOLID_LINE = re.compile(rb"solid[^\r\n]*")


def read(file: ShapeFile) -> Geometry:
    data, notes = file.data, []
    count = int.from_bytes(data[HEADER_BYTES - 4 : HEADER_BYTES], "little")
    surplus = len(data) - HEADER_BYTES - count * TRIANGLE.itemsize
    # Binary files may start with "solid" too, but their count has a zero byte.
    if surplus and b"\0" not in data[: 2 * HEADER_BYTES]:
        vertices = _text(data.lower())
    else:
        vertices = _binary(data, count)
        notes = [f"ignored {counted(surplus, 'byte')} at the end"] if surplus else []
    if not len(vertices):
        raise damaged("it holds no triangles")
    return Geometry(vertices, Runs.of_rows(np.arange(len(vertices)).reshape(-1, 3)), notes=notes)


def _binary(data: bytes, count: int) -> NDArray[np.floating]:
    if len(data) < HEADER_BYTES or "solid".encode("utf-16-le") in data[:16]:
        raise damaged("it is neither binary STL nor UTF-8 text")
    triangles = records(data, HEADER_BYTES, TRIANGLE, count, "triangles")
    present = (len(data) - HEADER_BYTES) // TRIANGLE.itemsize
    if present > count and data[HEADER_BYTES + triangles.nbytes :].strip(b"\0 \r\n"):
        raise damaged(f"the header declares {count} triangles but there is room for {present}")
    return triangles["corners"].reshape(-1, 3)


def _text(text: bytes) -> NDArray[np.floating]:
    if b"solid" not in text:
        raise KdcliError("it is neither binary STL nor text with a `solid`; check the extension")
    if text.rfind(b"endsolid") <= text.rfind(b"endfacet"):
        raise damaged("the file ends before `endsolid`")
    words = Words(text)
    first = words.byte_of_lines(0)
    corners = np.flatnonzero(first == ord("v"))
    facets = int(((first == ord("e")) & (words.byte_of_lines(3) == ord("f"))).sum())  # endfacet
    if not facets or len(corners) != 3 * facets or (words.widths[corners] != 4).any():
        # The statements may share lines. A solid's name may hold any keyword, so it goes first.
        text = _SOLID_LINE.sub(b"", text).replace(b"vertex", b"\nvertex").replace(b"end", b"\nend")
        words, facets = Words(text), text.count(b"endfacet")
        corners = np.flatnonzero(words.byte_of_lines(0) == ord("v"))
    if len(corners) != 3 * facets:
        raise damaged(f"its {facets} facets have {len(corners)} vertices, not three each")
    if (words.widths[corners] > 4).any():
        raise damaged("a vertex has more than three coordinates")
    return words.columns(corners, 3, "vertex", skip=1) if facets else np.empty((0, 3))
