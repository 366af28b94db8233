"""The arrays of a GLB file, which trimesh decodes from a copy that holds nothing else."""

import base64
import io
import json
import struct
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from trimesh.exchange.gltf import load_glb

from kdcli.errors import KdcliError
from kdcli.formats.files import DAMAGED, cut_short, declared

Json = dict[str, Any]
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


def read_accessors(
    document: Json, binary: memoryview, wanted: Iterable[int]
) -> dict[int, NDArray[Any]]:
    """With sparse values and normalised integers applied, both of which trimesh passes over."""
    accessors = {at: item(document, "accessors", at) for at in wanted}
    dense: list[Json] = []
    for accessor in accessors.values():
        dense.append(accessor)
        if sparse := accessor.get("sparse"):
            shared = {"count": sparse["count"], "byteOffset": 0}
            dense.append({**shared, "type": "SCALAR", **sparse["indices"]})
            dense.append({**accessor, **shared, **sparse["values"]})
        elif "bufferView" not in accessor:
            raise KdcliError("a mesh has no stored coordinates; export it without compression")
    decoded = iter(_decode(document, binary, dense))
    arrays = {}
    for at, accessor in accessors.items():
        array = next(decoded)
        if accessor.get("sparse"):
            array = array.copy()
            rows = next(decoded).reshape(-1)
            array[rows] = next(decoded)
        if accessor.get("normalized") and array.dtype.kind in "iu":
            array = np.maximum(array / np.iinfo(array.dtype).max, -1)
        arrays[at] = array
    return arrays


def _decode(document: Json, binary: memoryview, accessors: list[Json]) -> list[NDArray[Any]]:
    """Each accessor is given to trimesh as a point cloud, which it returns untouched."""
    used = sorted({accessor["bufferView"] for accessor in accessors if "bufferView" in accessor})
    views = [item(document, "bufferViews", at) for at in used]
    if any("meshopt" in name for view in views for name in view.get("extensions", {})):
        raise KdcliError("its meshes are compressed with meshopt; export it without compression")
    buffers = {at: _buffer(document, at, binary) for at in {view["buffer"] for view in views}}
    view_numbers = {old: new for new, old in enumerate(used)}
    buffer_numbers = {old: new for new, old in enumerate(buffers)}

    def bare(accessor: Json) -> Json:
        kept = {key: accessor[key] for key in ("componentType", "type")}
        kept["count"] = declared(accessor["count"], "values")
        if "bufferView" in accessor:
            kept["bufferView"] = view_numbers[accessor["bufferView"]]
            kept["byteOffset"] = accessor.get("byteOffset", 0)
        return kept

    plain = {
        "accessors": [bare(accessor) for accessor in accessors],
        "bufferViews": [{**view, "buffer": buffer_numbers[view["buffer"]]} for view in views],
        "meshes": [
            {"name": f"m{at}", "primitives": [{"mode": 0, "attributes": {"POSITION": at}}]}
            for at in range(len(accessors))
        ],
    }
    chunks = [(b"JSON", json.dumps(plain).encode()), *((b"BIN\0", b) for b in buffers.values())]
    parts = [part for name, chunk in chunks for part in (_CHUNK.pack(len(chunk), name), chunk)]
    header = _HEADER.pack(b"glTF", 2, _HEADER.size + sum(map(len, parts)))
    clouds = load_glb(io.BytesIO(b"".join([header, *parts])), skip_materials=True)["geometry"]
    return [clouds[f"m{at}"]["vertices"] for at in range(len(accessors))]


def _buffer(document: Json, at: int, binary: memoryview) -> bytes | memoryview:
    uri = item(document, "buffers", at).get("uri")
    if uri is None:
        return binary
    if not uri.startswith("data:"):
        raise KdcliError("its geometry lies in another file, which is not opened; export one GLB")
    return base64.b64decode(uri.partition(",")[2])
