"""TRK and TCK streamlines, in RAS+ millimetres, so that the two compare."""

import io
import re
import struct

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.errors import counted, require
from kdcli.formats.cells import Runs
from kdcli.formats.geometry import Geometry
from kdcli.formats.opening import ShapeFile, caught_warnings, cut_short, damaged, declared, decoding

TRK_HEADER_BYTES = 1000
# The numbers of extra values on a point and on a streamline, and of streamlines; then its own size.
_TRK_HEADER = "36xH200xH748xI4xi"
TCK_TYPES = {"Float32LE": "<f4", "Float32BE": ">f4", "Float64LE": "<f8", "Float64BE": ">f8"}
_TCK_END = re.compile(rb"\nEND\r?\n")
_POINTS_AT_A_TIME = 1 << 16


def read_tck(file: ShapeFile) -> Geometry:
    """A row of NaN ends each streamline, and a row of infinities ends the file."""
    data, end = file.data, _TCK_END.search(file.data)
    if not (data.startswith(b"mrtrix tracks") and end):
        raise damaged("it does not start with an MRtrix header")
    lines = data[: end.start()].decode(errors="replace").splitlines()
    header = {key.strip(): value.strip() for key, _, value in (s.partition(":") for s in lines)}
    with decoding("TCK"):
        number = np.dtype(TCK_TYPES[header.get("datatype", "Float32LE")])
        start = declared(header.get("file", str(end.end())).removeprefix("."), "header bytes")
        rows = np.frombuffer(data, number, offset=start).reshape(-1, 3)
    if not (len(rows) and np.isinf(rows[-1]).all()):
        raise damaged("the file ends before the mark that closes it")
    is_point = ~(np.isnan(rows[:, 0]) & np.isnan(rows[:, 1]) & np.isnan(rows[:, 2]))
    is_point[-1] = False
    sizes = np.diff(np.flatnonzero(~is_point), prepend=-1) - 1
    promised = declared(header.get("count", 0), "streamlines")
    return _streamlines(rows.compress(is_point, axis=0), sizes, promised, [])


def read_trk(file: ShapeFile) -> Geometry:
    """Each streamline is its number of points, the points with their scalars, and properties."""
    data = file.data
    if not data.startswith(b"TRACK") or len(data) < TRK_HEADER_BYTES:
        raise damaged("it does not start with a TrackVis header")
    order = "<" if struct.unpack_from(f"<{_TRK_HEADER}", data)[-1] == TRK_HEADER_BYTES else ">"
    scalars, properties, promised, _ = struct.unpack_from(order + _TRK_HEADER, data)
    promised, count = declared(promised, "streamlines"), struct.Struct(f"{order}I")
    position, pieces, view = TRK_HEADER_BYTES, [], memoryview(data)
    while position + count.size <= len(data):
        start = position + count.size
        end = start + 4 * (3 + scalars) * count.unpack_from(data, position)[0]
        if (position := end + 4 * properties) <= len(data):
            pieces.append(view[start:end])
    if len(pieces) < promised:
        raise cut_short(promised, "streamlines", len(pieces))
    if position != len(data):
        raise damaged(f"the file ends inside streamline {len(pieces) + 1}")
    if 0 < promised < len(pieces):  # 0 means that it was not recorded.
        raise damaged(f"the header declares {promised} streamlines, not all {len(pieces)}")
    affine, notes = _trk_affine(data)
    stored = np.frombuffer(b"".join(pieces), f"{order}f4").reshape(-1, 3 + scalars)
    vertices = np.empty((len(stored), 3))
    for start in range(0, len(stored), _POINTS_AT_A_TIME):
        some = slice(start, start + _POINTS_AT_A_TIME)
        vertices[some] = stored[some, :3] @ affine[:3, :3].T + affine[:3, 3]
    sizes = np.array([len(piece) for piece in pieces], np.int64) // (4 * (3 + scalars))
    found = _streamlines(vertices, sizes, len(pieces), notes)
    if scalars or properties:
        found.details.append("left out the scalars and properties of the streamlines")
    return found


def _trk_affine(data: bytes) -> tuple[Floats, list[str]]:
    """The matrix to RAS+ millimetres, and nibabel's remarks on what it had to assume."""
    trk = require("nibabel.streamlines.trk", "formats", "reading TRK")
    with caught_warnings() as caught, decoding("TRK"):
        header = trk.TrkFile.load(io.BytesIO(data), lazy_load=True).header
        affine = trk.get_affine_trackvis_to_rasmm(header).astype(np.float64)
    remarks = (item for item in caught if item.category.__module__.startswith("nibabel"))
    return affine, list(dict.fromkeys(" ".join(str(item.message).split()) for item in remarks))


def _streamlines(vertices: np.ndarray, sizes: Ints, promised: int, notes: list[str]) -> Geometry:
    sizes = sizes[sizes > 0]
    if promised > len(sizes):
        notes.append(f"left out {counted(promised - len(sizes), 'empty or missing streamline')}")
    return Geometry(vertices, lines=Runs.in_order(sizes), notes=notes)
