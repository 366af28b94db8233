"""LAS and LAZ laser scans through laspy, with the header's scale and offset applied."""

import io
import struct
from typing import Any

import numpy as np

from kdcli.errors import counted, require
from kdcli.formats.geometry import Geometry
from kdcli.formats.opening import ShapeFile, cut_short, damaged, declared, decoding

_CHUNK = 200_000  # points
_SHORTEST_RECORD = 54  # bytes, for each of the records between the header and the points


def read(file: ShapeFile) -> Geometry:
    laspy, data = require("laspy", "formats", "reading LAS"), file.data
    chunks, withheld = [np.empty((0, 3))], 0
    with decoding("LAS"):
        # laspy and its decompressor would fill the memory on the word of a damaged count.
        start, records = struct.unpack_from("<II", data, 96)
        if not (data.startswith(b"LASF") and records * _SHORTEST_RECORD <= start <= len(data)):
            raise damaged("it does not start with a whole LAS header")
        scan = laspy.open(io.BytesIO(data), laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False)
        count = declared(scan.header.point_count, "points")
        if scan.header.are_points_compressed:
            _check_chunk_table(data, start)
            _check_items(scan.header)
        elif count > (room := (len(data) - start) // scan.header.point_format.size):
            raise cut_short(count, "points", room)
        for points in scan.chunk_iterator(_CHUNK):
            kept = np.asarray(points.withheld) == 0  # The standard counts the others as deleted.
            chunks.append(np.column_stack([points.x, points.y, points.z])[kept])
            withheld += len(kept) - len(chunks[-1])
    notes = [f"left out {counted(withheld, 'withheld point')}"] if withheld else []
    return Geometry(np.concatenate(chunks), notes=notes)


def _check_items(header: Any) -> None:
    """The decompressor panics if the pieces of a point do not add up to the header's size."""
    lazrs = require("lazrs", "formats", "reading LAZ")
    [record] = header.vlrs.get("LasZipVlr")
    expected = lazrs.LazVlr.new_for_compression(
        header.point_format.id, header.point_format.num_extra_bytes
    )
    # From byte 34, each piece has a type, a size and a version.
    ours, theirs = (
        [item[:2] for item in struct.iter_unpack("<HHH", data[34:])]
        for data in (record.record_data, expected.record_data())
    )
    if ours != theirs:
        raise damaged("its compressed points are not those of its header")


def _check_chunk_table(data: bytes, start: int) -> None:
    """It follows the points. Its place comes before them, or if that is -1, ends the file."""
    [place] = struct.unpack_from("<q", data, start)
    if place == -1:
        [place] = struct.unpack_from("<q", data, -8)
    whole = start < place <= len(data) - 8
    if not whole or struct.unpack_from("<I", data, place + 4)[0] > place - start:
        raise damaged("the table that ends its points is missing or damaged")
