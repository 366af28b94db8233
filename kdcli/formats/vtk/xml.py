"""VTK's XML polygonal data: text, base64 or raw arrays, inline or appended, packed or not."""

import base64
import lzma
import re
import zlib
from itertools import pairwise
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from kdcli.errors import KdcliError, require
from kdcli.formats.cells import Runs
from kdcli.formats.geometry import Geometry
from kdcli.formats.opening import (
    PEAK_PER_BYTE,
    ShapeFile,
    check_room,
    damaged,
    declared,
    decoding,
    excerpt,
    frame_in,
)
from kdcli.formats.vtk.cells import Arrays, from_offsets, polydata
from kdcli.formats.words import Words

_APPENDED = re.compile(rb"(<AppendedData\b[^<>]*>)\s*_")
_PADDED = re.compile(rb"[^=]+=*")
_TYPE = re.compile(r"U?Int(8|16|32|64)|Float(32|64)")
LZ4_BEST_RATIO = 256


class _Decoder:
    """Decodes the DataArray elements of one file."""

    def __init__(self, root: Element, appended: memoryview) -> None:
        self.is_big_endian = root.get("byte_order") == "BigEndian"
        self.size_type = self._dtype(root.get("header_type", "UInt32"))
        self.compressor = root.get("compressor")
        self.appended = appended
        holder = root.find("AppendedData")
        self.is_raw = holder is not None and holder.get("encoding") == "raw"
        starts = sorted({int(array.attrib["offset"]) for array in root.iterfind(".//*[@offset]")})
        self.ends = dict(pairwise([*starts, len(appended)]))

    def values(self, array: Element | None, count: int, noun: str) -> NDArray[Any]:
        if array is None:
            raise damaged(f"the array of {noun} is missing")
        if array.get("format", "ascii") == "ascii":
            values = Words(_own_text(array).encode()).numbers()
        else:
            dtype = self._dtype(array.get("type", ""))
            values = np.frombuffer(self._content(array, count * dtype.itemsize), dtype)
        if len(values) != count:
            raise damaged(f"{count} {noun} are declared but {len(values)} stored")
        return values

    def _dtype(self, name: str) -> np.dtype[Any]:
        if not _TYPE.fullmatch(name):
            raise damaged(f"{excerpt(name)} is not a type of number")
        return np.dtype(name.lower()).newbyteorder(">" if self.is_big_endian else "<")

    def _content(self, array: Element, wanted: int) -> bytes | memoryview:
        if array.get("format") == "appended":
            offset = int(array.attrib["offset"])
            stored = self.appended[offset : self.ends[offset]]
            stored = stored if self.is_raw else _from_base64(bytes(stored))
        else:
            stored = _from_base64(_own_text(array).encode())
        word = self.size_type.itemsize
        if not self.compressor:
            return stored[word : word + int(np.frombuffer(stored, self.size_type, 1)[0])]
        blocks, usual, last = np.frombuffer(stored, self.size_type, 3).tolist()
        packed_sizes = np.frombuffer(stored, self.size_type, blocks, 3 * word).tolist()
        sizes = [usual] * (blocks - 1) + [last or usual] * min(blocks, 1)
        if sum(sizes) != wanted or not all(sizes):
            raise damaged(f"an array unpacks to {sum(sizes)} bytes, not {wanted}")
        check_room(PEAK_PER_BYTE * wanted)
        position, parts = (3 + blocks) * word, []
        for packed_size, size in zip(packed_sizes, sizes, strict=True):
            parts.append(self._unpack(stored[position : position + packed_size], size))
            position += packed_size
        return b"".join(parts)

    def _unpack(self, block: memoryview, size: int) -> bytes:
        if self.compressor == "vtkLZ4DataCompressor":
            lz4 = require("lz4.block", "formats", "LZ4 compression")
            room = min(size, LZ4_BEST_RATIO * len(block))
            return bytes(lz4.decompress(block, uncompressed_size=room))
        if self.compressor not in ("vtkZLibDataCompressor", "vtkLZMADataCompressor"):
            raise KdcliError(f"its compressor {excerpt(str(self.compressor))} is unknown; use zlib")
        stream = zlib.decompressobj() if "ZLib" in self.compressor else lzma.LZMADecompressor()
        # One byte of spare room lets the stream reach its checksum.
        content = stream.decompress(block, size + 1)
        if not stream.eof:
            raise damaged("a compressed block is cut short or too long")
        return content


def _own_text(array: Element) -> str:
    """The values may stand before or after an InformationKey."""
    return " ".join([array.text or "", *(child.tail or "" for child in array)])


def _from_base64(text: bytes) -> memoryview:
    """The sizes and the data may be encoded apart, each with its own padding."""
    pieces = _PADDED.findall(text.translate(None, b" \t\r\n"))
    return memoryview(b"".join(map(base64.b64decode, pieces)))


def read(file: ShapeFile) -> Geometry:
    markup, appended = file.data, memoryview(b"")
    if start := _APPENDED.search(markup):  # Raw bytes are not XML.
        end = markup.rfind(b"</AppendedData>")
        if end < start.end():
            raise damaged("the file ends inside its appended data")
        appended = memoryview(markup)[start.end() : end]
        markup = markup[: start.end(1)] + markup[end:]
    if b"<!ENTITY" in markup:
        raise damaged("it defines XML entities, which VTK never writes")
    with decoding("VTP"):
        root = ElementTree.fromstring(markup.lstrip())
        if root.find("PolyData") is None:
            raise KdcliError("it holds no PolyData; extract a surface and save that")
        return _polydata(root, _Decoder(root, appended))


def _polydata(root: Element, decoder: _Decoder) -> Geometry:
    """All the pieces as one."""
    points, normals = [np.empty((0, 3))], [np.empty((0, 3))]
    parts: dict[str, list[Runs]] = {"Verts": [], "Lines": [], "Strips": [], "Polys": []}
    arrays: Arrays = {}
    total, normals_name = 0, ""
    for piece in root.iterfind("PolyData/Piece"):
        count = declared(piece.get("NumberOfPoints", 0), "points")
        for section, found in parts.items():
            if cells := _cells(piece, section, decoder):
                cells.check(count, "cell")
                found.append(cells.shifted(total))
        if not count:
            continue
        total += count
        points.append(decoder.values(piece.find("Points/*"), 3 * count, "coordinates"))
        for owner in ("point", "cell"):
            stored = piece.iterfind(f"{owner.title()}Data/*")
            arrays |= {(owner, array.get("Name", "")): None for array in stored}
        is_cloud = not (parts["Lines"] or parts["Strips"] or parts["Polys"])
        if is_cloud and (array := _normals(piece)) is not None:
            normals_name = array.get("Name", "")
            normals.append(decoder.values(array, 3 * count, "components of normals"))
    vertices, directions = (np.concatenate(each, None).reshape(-1, 3) for each in (points, normals))
    if len(directions) == total:
        arrays["point", normals_name] = directions
    sections = {name.lower(): runs for name, found in parts.items() if (runs := Runs.joined(found))}
    return polydata(vertices, sections, arrays, _frame(root, decoder))


def _frame(root: Element, decoder: _Decoder) -> str | None:
    """3D Slicer stores it as a string of field data: three letters and a NUL."""
    if (array := root.find("PolyData/FieldData/*[@Name='SPACE']")) is None:
        return None
    array.set("type", "UInt8")
    return frame_in(b"SPACE=" + decoder.values(array, 4, "letters of SPACE").astype("u1").tobytes())


def _cells(piece: Element, section: str, decoder: _Decoder) -> Runs | None:
    count = declared(piece.get(f"NumberOf{section}", 0), section.lower())
    if not count:
        return None
    offsets = piece.find(f"{section}/*[@Name='offsets']")
    indices = piece.find(f"{section}/*[@Name='connectivity']")
    ends = decoder.values(offsets, count, f"offsets of {section}")
    size = declared(int(ends[-1]), "indices")
    return from_offsets(ends, decoder.values(indices, size, f"indices of {section}"))


def _normals(piece: Element) -> Element | None:
    for data in piece.iterfind("PointData"):
        for array in data.iterfind("*[@NumberOfComponents='3']"):
            if array.get("Name") == data.get("Normals", "Normals"):
                return array
    return None
