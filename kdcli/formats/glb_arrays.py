"""The container of a GLB file, and the arrays that its accessors describe."""

import base64
import json
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdcli.errors import KdcliError
from kdcli.formats.opening import DAMAGED, cut_short, declared

Json = dict[str, Any]
COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_HEADER = struct.Struct("<4sII")
_CHUNK = struct.Struct("<I4s")


def item(document: Json, section: str, at: int) -> Json:
    if not 0 <= at < len(document.get(section, [])):
        raise KdcliError(f"it refers to {section}[{at}], which does not exist; {DAMAGED}")
    entry: Json = document[section][at]
    return entry


def split_container(data: bytes) -> tuple[Json, memoryview]:
    """The JSON document and the binary chunk."""
    magic, version, length = _HEADER.unpack(data[: _HEADER.size].ljust(_HEADER.size))
    if magic != b"glTF":
        raise KdcliError("it does not start with `glTF`; check the extension")
    if length > len(data):
        raise cut_short(length, "bytes", len(data))
    if version != 2:
        raise KdcliError(f"it is glTF {version}; export it as glTF 2")
    chunks: dict[bytes, memoryview] = {}
    position = _HEADER.size
    while position + _CHUNK.size <= length:
        size, name = _CHUNK.unpack_from(data, position)
        position += _CHUNK.size + size
        chunks.setdefault(name, memoryview(data)[position - size : position])
    return json.loads(bytes(chunks[b"JSON"]).rstrip(b"\0")), chunks.get(b"BIN\0", memoryview(b""))


class Accessors(dict[int, NDArray[Any]]):
    """The (count, width) array of each accessor, decoded when it is first asked for."""

    def __init__(self, document: Json, binary: memoryview) -> None:
        self.document, self.binary = document, binary
        self.buffers: dict[int, memoryview] = {}

    def __missing__(self, at: int) -> NDArray[Any]:
        accessor = item(self.document, "accessors", at)
        if "bufferView" in accessor:
            array = self._dense(accessor)
        elif "sparse" in accessor:
            array = np.zeros((declared(accessor["count"], "values"), WIDTHS[accessor["type"]]))
        else:
            raise KdcliError("a mesh has no stored coordinates; export it without compression")
        if sparse := accessor.get("sparse"):
            shared = {"count": sparse["count"], "byteOffset": 0}
            rows = self._dense({**shared, "type": "SCALAR", **sparse["indices"]})
            values = self._dense({**accessor, **shared, **sparse["values"]})
            array = array.astype(values.dtype)
            array[rows.reshape(-1)] = values
        if accessor.get("normalized") and array.dtype.kind in "iu":
            array = np.maximum(array / np.iinfo(array.dtype).max, -1)
        self[at] = array
        return array

    def _dense(self, accessor: Json) -> NDArray[Any]:
        view = item(self.document, "bufferViews", accessor["bufferView"])
        if any("meshopt" in name for name in view.get("extensions", {})):
            raise KdcliError(
                "its meshes are compressed with meshopt; export it without compression"
            )
        stored = self._buffer(view["buffer"])[view.get("byteOffset", 0) :]
        stored = stored[: view["byteLength"]]
        number, width = np.dtype(COMPONENTS[accessor["componentType"]]), WIDTHS[accessor["type"]]
        strides = (view.get("byteStride") or width * number.itemsize, number.itemsize)
        shape = (declared(accessor["count"], "values"), width)
        start = accessor.get("byteOffset", 0)
        if min(*strides, start) < 0 or start + (shape[0] - 1) * strides[0] >= len(stored):
            raise cut_short(shape[0], "values", max(len(stored) - start, 0) // abs(strides[0]))
        return np.ndarray(shape, number, stored, start, strides)

    def _buffer(self, at: int) -> memoryview:
        uri = item(self.document, "buffers", at).get("uri")
        if uri is None:
            return self.binary
        if not uri.startswith("data:"):
            raise KdcliError(
                "its geometry lies in another file, which is not opened; export one GLB"
            )
        if at not in self.buffers:
            self.buffers[at] = memoryview(base64.b64decode(uri.partition(",")[2]))
        return self.buffers[at]
