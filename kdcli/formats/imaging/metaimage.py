"""ITK's MetaImage: `Key = value` lines, and raw or zlib voxels after them or in another file."""

import io
import os
import zlib
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.formats.binary import TYPES
from kdcli.formats.imaging.label_map import (
    ONE_VOLUME,
    Grid,
    count_voxels,
    opened,
    read_label_map,
    read_voxels,
)
from kdcli.formats.imaging.masks import Mask
from kdcli.formats.opening import ShapeFile, check_room, damaged, declared, decoding, excerpt

_TYPES = TYPES | {"long": "i", "ulong": "I"}  # A long has four bytes on every system.
_MOST_LINES, _LONGEST_LINE = 10_000, 100_000


def read(file: ShapeFile) -> list[Mask]:
    with decoding("MetaImage"), opened(file.data) as stream:
        header = _header(stream)
        if header.get("ElementNumberOfChannels", "1") != "1":
            raise KdcliError(f"it has several channels, but {ONE_VOLUME}")
        shape = [declared(size, "voxels") for size in header["DimSize"].split()]
        big_endian = _is_true(header, "BinaryDataByteOrderMSB", "ElementByteOrderMSB")
        dtype = np.dtype(
            "<>"[big_endian] + _TYPES[header["ElementType"].lower().removeprefix("met_")]
        )
        size = count_voxels(shape, dtype.itemsize) * dtype.itemsize
        is_local = header["ElementDataFile"].upper() == "LOCAL"
        with stream if is_local else _beside(file.name, header["ElementDataFile"]) as source:
            voxels = read_voxels(_unpacked(source, header, size), shape, dtype, exactly=True)
        grid = _grid(header, len(shape))
    return read_label_map(voxels, grid, file.reading)


def _header(stream: io.BufferedIOBase) -> dict[str, str]:
    header = {}
    for _ in range(_MOST_LINES):
        key, _, value = stream.readline(_LONGEST_LINE).decode(errors="replace").partition("=")
        header[key.strip()] = value.strip()
        if "ElementDataFile" in header:
            return header
    raise damaged("its header does not end in ElementDataFile, as MetaImage's does")


def _is_true(header: dict[str, str], *keys: str) -> bool:
    return any(header.get(key, "").startswith(("T", "t", "1")) for key in keys)


def _beside(header_path: str, name: str) -> io.BufferedIOBase:
    """Only the header's own folder is searched, so that a header cannot open any other file."""
    path = Path(header_path).parent / PureWindowsPath(name).name
    if not path.is_file():
        raise KdcliError(
            f"its voxels are in {excerpt(name)}, which is not a file beside it; "
            "put that file in the same folder, or save the image as one .mha file"
        )
    return open(path, "rb")


def _unpacked(source: io.BufferedIOBase, header: dict[str, Any], size: int) -> io.BufferedIOBase:
    """A stream that starts at the voxels, which should take `size` bytes."""
    if "BinaryData" in header and not _is_true(header, "BinaryData"):
        raise KdcliError("its voxels are stored as text; save it again with ITK or 3D Slicer")
    if (start := int(header.get("HeaderSize", 0))) < 0:  # The voxels end the file.
        source.seek(-size, os.SEEK_END)
    elif start:
        source.seek(start)
    if not _is_true(header, "CompressedData"):
        return source
    check_room(3 * size)
    # These window bits take a zlib or a gzip stream, and one spare byte shows any surplus.
    packed = zlib.decompressobj(32 + zlib.MAX_WBITS)
    data = packed.decompress(source.read(2 * size + 1024), size + 1)
    if len(data) == size and not packed.eof:
        raise damaged("the file ends before the checksum of its voxels")
    return io.BytesIO(data)


def _grid(header: dict[str, str], count: int) -> Grid:
    """ITK works in LPS. Each row of the matrix is the direction of one axis of the array."""

    def numbers(default: Floats, *keys: str) -> Floats:
        given = [header[key] for key in keys if key in header]
        return np.array(given[0].split(), float).reshape(default.shape) if given else default

    sizes = numbers(np.ones(count), "ElementSpacing", "ElementSize")
    axes = sizes[:, None] * numbers(np.eye(count), "TransformMatrix", "Rotation", "Orientation")
    origin = numbers(np.zeros(count), "Offset", "Position", "Origin")
    grid = Grid(axes[:3, :3], origin[:3], "LPS" if count > 2 else None)
    return grid.in_units(header.get("DistanceUnits", ""))
