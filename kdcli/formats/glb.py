"""Binary glTF: every mesh of the default scene, where its nodes and its skin place it."""

import base64
import json
import struct
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdcli.arrays import Floats
from kdcli.errors import KdcliError, counted
from kdcli.formats.cells import Runs, strip_triangles
from kdcli.formats.geometry import Geometry
from kdcli.formats.opening import ShapeFile, cut_short, damaged, declared, decoding, left_out

POINTS, LINES, LINE_LOOP, LINE_STRIP, TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN = range(7)
INSTANCING = "EXT_mesh_gpu_instancing"
Json = dict[str, Any]
COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_UNPACKED = "export it without compression"
_HEADER = struct.Struct("<4sII")
_CHUNK = struct.Struct("<I4s")


def item(document: Json, section: str, at: int) -> Json:
    if not 0 <= at < len(document.get(section, [])):
        raise damaged(f"it refers to {section}[{at}], which does not exist")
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
        self.document = document
        self.buffer = cache(partial(_buffer, document, binary))

    def __missing__(self, at: int) -> NDArray[Any]:
        accessor = item(self.document, "accessors", at)
        if "bufferView" in accessor:
            array = self._dense(accessor)
        elif "sparse" in accessor:
            array = np.zeros((declared(accessor["count"], "values"), WIDTHS[accessor["type"]]))
        else:
            raise KdcliError(f"a mesh has no stored coordinates; {_UNPACKED}")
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
            raise KdcliError(f"its meshes are compressed with meshopt; {_UNPACKED}")
        stored = self.buffer(view["buffer"])[view.get("byteOffset", 0) :][: view["byteLength"]]
        number, width = np.dtype(COMPONENTS[accessor["componentType"]]), WIDTHS[accessor["type"]]
        strides = (view.get("byteStride") or width * number.itemsize, number.itemsize)
        shape = (declared(accessor["count"], "values"), width)
        start = accessor.get("byteOffset", 0)
        if min(*strides, start) < 0 or start + (shape[0] - 1) * strides[0] >= len(stored):
            raise cut_short(shape[0], "values", max(len(stored) - start, 0) // abs(strides[0]))
        return np.ndarray(shape, number, stored, start, strides)


def _buffer(document: Json, binary: memoryview, at: int) -> memoryview:
    uri = item(document, "buffers", at).get("uri")
    if uri is not None and not uri.startswith("data:"):
        raise KdcliError("its geometry lies in another file, which is not opened; export one GLB")
    return binary if uri is None else memoryview(base64.b64decode(uri.partition(",")[2]))


def read(file: ShapeFile) -> Geometry:
    with decoding("GLB"):
        document, binary = split_container(file.data)
        if not document.get("nodes"):  # a library of meshes
            document["nodes"] = [{"mesh": at} for at in range(len(document.get("meshes", [])))]
            document["scenes"] = []
        placed = [
            (primitive, node, matrix)
            for at, matrix in _world_matrices(document, bool(document.get("scenes"))).items()
            if "mesh" in (node := document["nodes"][at])
            for primitive in item(document, "meshes", node["mesh"])["primitives"]
            if "POSITION" in primitive["attributes"]
        ]
        if not placed:
            raise damaged("its scene holds no mesh")
        # A small file can place one mesh very many times.
        declared(sum(_size(document, *each[:2]) for each in placed), "vertices or corners")
        found = _assemble(placed, Accessors(document, binary))
        names = {name for primitive, _, _ in placed for name in primitive["attributes"]}
        others = [name for name in names if not name.startswith(("POSITION", "JOINTS", "WEIGHTS"))]
        found.details += left_out("vertex data", sorted(others))
    if any(primitive.get("targets") for primitive, _, _ in placed):
        found.notes.append("ignored the morph targets")
    return found


def _world_matrices(document: Json, of_scene: bool) -> dict[int, Floats]:
    """The matrix to the world of each node of the default scene, or of the whole file."""
    children = {child for node in document["nodes"] for child in node.get("children", [])}
    roots = [at for at in range(len(document["nodes"])) if at not in children]
    if of_scene:
        roots = item(document, "scenes", document.get("scene", 0)).get("nodes", [])
    pending: list[tuple[int, Floats]] = [(root, np.eye(4)) for root in reversed(roots)]
    matrices: dict[int, Floats] = {}
    while pending:
        at, above = pending.pop()
        if at in matrices:
            raise damaged(f"node {at} appears twice in the scene, which glTF forbids")
        node = item(document, "nodes", at)
        matrices[at] = above @ _matrix(node)
        pending += [(child, matrices[at]) for child in reversed(node.get("children", []))]
    return matrices


def _matrix(node: Json) -> Floats:
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    quaternion = np.array(node.get("rotation", (0, 0, 0, 1)), np.float64)
    x, y, z, w = quaternion / (np.linalg.norm(quaternion) or 1)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] += 2 * (w * cross + cross @ cross)
    matrix[:3, :3] *= node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix


def _skinned(primitive: Json, node: Json, arrays: Accessors) -> tuple[Floats, bool]:
    """The vertices where the joints put them, and whether that mirrors them.

    The transform of a skinned mesh's own node does not count (glTF 2.0, section 3.7.3.2).
    """
    document, attributes = arrays.document, primitive["attributes"]
    skin = item(document, "skins", node["skin"])
    worlds = _world_matrices(document, of_scene=False)
    joints = np.array([worlds[at] for at in skin["joints"]])
    if "inverseBindMatrices" in skin:
        stored = arrays[skin["inverseBindMatrices"]][: len(joints)]
        joints = joints @ stored.reshape(-1, 4, 4).transpose(0, 2, 1)
    local = arrays[attributes["POSITION"]]
    local = np.column_stack([local, np.ones(len(local))])
    moved = np.zeros_like(local)
    for name in attributes:
        if name.startswith("JOINTS_"):
            weights = arrays[attributes[name.replace("JOINTS", "WEIGHTS")]]
            for joint, weight in zip(arrays[attributes[name]].T, weights.T, strict=True):
                moved += weight[:, None] * np.einsum("nij,nj->ni", joints[joint], local)
    # The last column is the sum of a vertex's weights. One that has none stays where it is.
    moved = np.where(moved[:, 3:] > 0, moved, local)
    return moved[:, :3] / moved[:, 3:], bool(np.median(np.linalg.det(joints)) < 0)


def _instancing(node: Json) -> dict[str, int]:
    attributes = node.get("extensions", {}).get(INSTANCING, {}).get("attributes", {})
    return {name.lower(): at for name, at in attributes.items() if not name.startswith("_")}


def _size(document: Json, primitive: Json, node: Json) -> int:
    """Its vertices or corners, whichever are more, in all of its instances."""

    def count(accessor: int) -> int:
        return declared(item(document, "accessors", accessor)["count"], "values")

    if "KHR_draco_mesh_compression" in primitive.get("extensions", {}):
        raise KdcliError(f"its meshes are compressed with Draco; {_UNPACKED}")
    positions = primitive["attributes"]["POSITION"]
    each = max(count(positions), count(primitive.get("indices", positions)))
    return each * max(map(count, _instancing(node).values()), default=1)


def _assemble(placed: list[tuple[Json, Json, Floats]], arrays: Accessors) -> Geometry:
    vertices, faces, lines = [], [], []
    total = points = 0
    for primitive, node, world in placed:
        local = arrays[primitive["attributes"]["POSITION"]]
        if local.shape[1:] != (3,):
            raise damaged("its positions are not 3-D")
        indices = arrays[primitive["indices"]] if "indices" in primitive else np.arange(len(local))
        run = Runs.of_rows(indices.reshape(1, -1))
        if len(placed) > 1 or _instancing(node):  # A stray index would reach another's vertices.
            run.check(len(local), "primitive")
        mode = primitive.get("mode", TRIANGLES)
        cells = _cells(run, mode)
        for positions, mirrored in _copies(primitive, node, world, arrays):
            vertices.append(positions)
            if mode == POINTS:
                points += len(local)
            elif mode < TRIANGLES:
                lines.append(cells.shifted(total))
            elif mirrored:  # In glTF a mirror keeps the outside out.
                faces.append(Runs.of_rows(cells.indices.reshape(-1, 3)[:, ::-1] + total))
            else:
                faces.append(cells.shifted(total))
            total += len(local)
    found = Geometry(np.concatenate(vertices), Runs.joined(faces), Runs.joined(lines))
    if points and (faces or lines):
        found.notes.append(f"left out {counted(points, 'point')}, as the file has cells")
    return found


def _copies(
    primitive: Json, node: Json, world: Floats, arrays: Accessors
) -> Iterator[tuple[NDArray[Any], bool]]:
    """The vertices of each copy of a primitive in the world, and whether the copy is mirrored."""
    if "skin" in node and "JOINTS_0" in primitive["attributes"]:
        yield _skinned(primitive, node, arrays)
        return
    local = arrays[primitive["attributes"]["POSITION"]]
    parts = {name: arrays[at] for name, at in _instancing(node).items()}
    rows = zip(*parts.values(), strict=True)
    for matrix in [world @ _matrix(dict(zip(parts, row, strict=True))) for row in rows] or [world]:
        moved = local @ matrix[:3, :3].T + matrix[:3, 3] if (matrix != np.eye(4)).any() else local
        yield moved, bool(np.linalg.det(matrix[:3, :3]) < 0)


def _cells(run: Runs, mode: int) -> Runs:
    indices = run.indices
    if mode in (POINTS, LINE_STRIP):
        return run
    if mode == LINE_LOOP:
        return Runs.of_rows(np.append(indices, indices[:1])[None])
    if mode == TRIANGLE_STRIP:
        return strip_triangles(run)
    if mode == TRIANGLE_FAN:
        hubs = np.repeat(indices[:1], len(indices[2:]))
        return Runs.of_rows(np.column_stack([hubs, indices[1:-1], indices[2:]]))
    if mode not in (LINES, TRIANGLES):
        raise damaged(f"a primitive has the unknown mode {mode!r}")
    corners = 2 if mode == LINES else 3
    if len(indices) % corners:
        raise damaged(f"{len(indices)} indices do not make cells of {corners}")
    return Runs.of_rows(indices.reshape(-1, corners))
