"""NumPy's NPY and NPZ. Nothing is unpickled, and no array is allocated on a header's word."""

import io
import json
import math
import os
import zipfile
from contextlib import suppress
from itertools import combinations
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError
from kdcli.formats.catalogue import HEAD_BYTES
from kdcli.formats.cells import Runs
from kdcli.formats.geometry import Geometry, unused_vertices
from kdcli.formats.opening import Reading, ShapeFile, check_room, damaged, decoding, excerpt
from kdcli.formats.tables.assembly import Keys, assemble
from kdcli.formats.tables.columns import check_unnamed, chosen_columns, roles_of, takes_all
from kdcli.shapes.marks import MARK_KEY, Mark
from kdcli.shapes.shape import AtomShape, Provenance, Shape, mark_for

Arrays = dict[str, NDArray[Any]]
EMBEDDING_KEY = "format_version"
MEAN_KEYS = {"positions", "weights", "representation", "order", "settings"}
# Format 1 has no number, and its settings lack the frame and the identity of the reference.
MEAN_VERSION = 2
STAMP_KEY = "kdcli_version"
# A tetrahedron is flat if six times its volume is under this share of its longest edge cubed.
# A regular one has 0.7, and a sixth of a cube 0.2.
FLATNESS = 0.02


def array_names(path: str | os.PathLike[str]) -> set[str]:
    """The keys of an NPZ file, from its directory alone. Empty for any other file."""
    if os.fspath(path).lower().endswith(".npz") and os.path.isfile(path):
        with suppress(KdcliError), decoding("NPZ"), zipfile.ZipFile(path) as archive:
            return {name.removesuffix(".npy") for name in archive.namelist()}
    return set()


def is_embedding(path: str | os.PathLike[str]) -> bool:
    names = array_names(path)
    return EMBEDDING_KEY in names and not names >= MEAN_KEYS


def mark_array(shape: Shape) -> dict[str, str]:
    return {MARK_KEY: mark_for(shape).line()}


def mark_in(file: IO[bytes] | os.PathLike[str]) -> Mark | None:
    """None for a mean with no mark, which may have been made of aligned shapes or of raw ones."""
    with decoding("NPZ"), zipfile.ZipFile(file) as archive:
        if (name := f"{MARK_KEY}.npy") not in archive.namelist():
            return None if "positions.npy" in archive.namelist() else Mark(version=0)
        with archive.open(name) as stream:
            return Mark.found_in(read_npy(stream, HEAD_BYTES).item().encode())


def read(file: ShapeFile) -> Geometry | Shape | list[Geometry]:
    if file.suffix == ".npy":
        with decoding("NPY"):
            array = read_npy(io.BytesIO(file.data), len(file.data))
        return _rows(array, file.reading)
    arrays = _unpack(io.BytesIO(file.data))
    if arrays.keys() >= MEAN_KEYS:
        return _mean(arrays)
    if "vertices" in arrays:
        return _simplices(arrays, file.reading)
    if len(arrays) == 1:
        return _rows(arrays.popitem()[1], file.reading)
    raise KdcliError(
        f"it has no array `vertices`, only {excerpt(', '.join(arrays))}; "
        "save it with numpy.savez(file, vertices=..., cells=...)"
    )


def _unpack(file: IO[bytes]) -> Arrays:
    with decoding("NPZ"), zipfile.ZipFile(file) as archive:
        members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}
        members = {name: m for name, m in members.items() if name not in (STAMP_KEY, MARK_KEY)}
        if EMBEDDING_KEY in members and not members.keys() >= MEAN_KEYS:
            raise KdcliError(
                "this is a stored embedding, not a shape; give it to matrix, nearest or cluster"
            )
        check_room(2 * sum(member.file_size for member in members.values()))
        arrays = {}
        for name, member in members.items():
            with archive.open(member) as stream:
                arrays[name] = read_npy(stream, member.file_size)
        return arrays


def npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    old = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)


def read_npy(stream: IO[bytes], size: int) -> NDArray[Any]:
    """The array in a stream of `size` bytes."""
    shape, _, dtype = npy_header(stream)
    if dtype.hasobject:
        raise KdcliError("it holds pickled objects, which are never loaded; save numeric arrays")
    if math.prod(shape) * max(dtype.itemsize, 1) > size - stream.tell():
        raise damaged(
            f"the header declares an array of shape {shape} but only "
            f"{size - stream.tell()} bytes follow"
        )
    stream.seek(0)
    array: NDArray[Any] = npy.read_array(stream, allow_pickle=False)
    return array


def _rows(array: NDArray[Any], reading: Reading) -> Geometry | list[Geometry]:
    """(n, d) points, (m, n, d) sets of n points each, or records with named fields."""
    if array.dtype.names and array.ndim == 1:
        return _records(array, array.dtype.names, reading)
    takes_stack = array.size and (reading.split or reading.kind in ("points", "curve"))
    if array.ndim not in ((1, 2, 3) if takes_stack else (1, 2)):
        raise KdcliError(
            f"it holds an array of shape {array.shape}, and points are (n, d); `--split` takes "
            "(m, n, d) as m shapes, `--kind curve` as polylines, and `--kind mask` as a label map"
        )
    array = array[:, None] if array.ndim == 1 else array
    if reading.columns is None:
        check_unnamed(array.reshape(-1, array.shape[-1]) if array.size else array[:0, :0])
    elif not takes_all(reading) and array.size:
        headers = [f"#{at + 1}" for at in range(array.shape[-1])]
        array = array[..., chosen_columns(reading.columns, headers, "`--columns`")]
    if array.ndim == 2:
        return Geometry(array)
    if reading.split:
        return [Geometry(rows, part=str(number)) for number, rows in enumerate(array, 1)]
    lines = Runs.in_order([array.shape[1]] * len(array)) if reading.kind == "curve" else None
    return Geometry(array.reshape(-1, array.shape[2]), lines=lines)


def _records(array: NDArray[Any], names: tuple[str, ...], reading: Reading) -> list[Geometry]:
    fields = [array[name] for name in names]
    texts = [at for at, own in enumerate(fields) if own.ndim > 1 or own.dtype.kind not in "biuf"]
    roles = roles_of(names, reading, texts)
    nested = any(fields[at].ndim > 1 for at in roles.naming)
    if nested or set(texts) & set(roles.numeric) or not len(array):
        raise KdcliError("its fields are not single numbers; save a plain (n, d) array")
    with decoding("NPY"):  # Damaged text may hold codes that are no characters.
        keys = {at: Keys.of(fields[at].astype(str).tolist()) for at in roles.naming}
    table = np.column_stack([fields[at] for at in roles.numeric])
    return assemble(roles, table, keys, reading, None)


def _simplices(arrays: Arrays, reading: Reading) -> Geometry | Shape:
    vertices, cells = arrays.pop("vertices"), arrays.pop("cells", None)
    weights = arrays.pop("weights", None)
    normals = arrays.pop("normals", None) if cells is None else None
    notes = [f"ignored the array {excerpt(name)}" for name in arrays]
    if cells is None:
        for name, array in arrays.items():
            if array.ndim == 2 and array.dtype.kind in "iu" and name not in ("colors", "colours"):
                raise KdcliError(f"{excerpt(name)} looks like cells; name it `cells`, or drop it")
        points = Shape(vertices, None, weights, normals=normals, copy=False)
        return Geometry(points.vertices, None, None, points.weights, points.normals, notes)
    # A mesh may lose a few faces to vertices that are not finite, so those are judged later.
    is_mesh = cells.shape[1:] == (3,) and vertices.dtype.kind == "f"
    checked = np.where(np.isfinite(vertices), vertices, 0) if is_mesh else vertices
    shape = Shape(checked, cells, weights, notes=tuple(notes), copy=False)
    assert shape.cells is not None
    if shape.order <= 2 or reading.kind == "points":
        runs = Runs.of_rows(shape.cells)
        faces, lines = (None, runs) if shape.order == 1 else (runs, None)
        vertices = vertices if is_mesh else shape.vertices
        return Geometry(vertices, faces, lines, notes=notes, cell_weights=shape.weights)
    if reading.kind == "curve":
        raise KdcliError("its cells are not segments, so it is not a curve; drop `--kind curve`")
    if shape.order == 3 and _are_quadrilaterals(shape.vertices, shape.cells):
        raise KdcliError(
            "its cells of four corners look like quadrilaterals, and would be taken as "
            "tetrahedra; split each into two triangles, or save the mesh as OBJ or PLY"
        )
    return shape.replace(details=tuple(unused_vertices(shape.cells, len(shape.vertices), reading)))


def _are_quadrilaterals(vertices: Floats, cells: Ints) -> bool:
    """Tetrahedra have volume and meet in triangles. Quadrilaterals are flat, or meet in edges."""
    corners = np.sort(cells, axis=1)
    corners = corners[(np.diff(corners) > 0).all(axis=1)]

    def some_share(size: int) -> bool:
        sides = corners[:, list(combinations(range(4), size))].reshape(-1, size)
        codes = np.sort(sides @ np.int64(len(vertices) | 1) ** np.arange(size))  # may wrap around
        return bool((codes[1:] == codes[:-1]).any())

    if some_share(3):
        return False
    edges = vertices[cells[:, 1:]] - vertices[cells[:, :1]]
    edges /= np.linalg.norm(edges, axis=2).max(axis=1)[:, None, None] + np.finfo(float).tiny
    squared_volumes = np.linalg.det(edges @ edges.transpose(0, 2, 1))
    return bool(np.median(squared_volumes) < FLATNESS**2) or some_share(2)


def _mean(arrays: Arrays) -> AtomShape:
    """AtomShape checks that the arrays fit together, and Settings the values of the settings."""
    with decoding("as a stored mean"):
        representation, order = arrays["representation"].item(), arrays["order"].item()
        settings = json.loads(arrays["settings"].item())
        if not isinstance(settings, dict):
            raise TypeError("its settings have no names")
        version = arrays.get(EMBEDDING_KEY, np.array(1)).item()
    if version not in range(1, MEAN_VERSION + 1):
        raise KdcliError(
            f"it is a mean of format {excerpt(str(version))}, and this kdcli reads 1 to "
            f"{MEAN_VERSION}; upgrade kdcli, or run `kdcli mean` again"
        )
    if arrays["positions"].ndim != 2:
        raise KdcliError("its positions are not an (n, d) array; run `kdcli mean` again")
    provenance = Provenance(representation, order, settings)
    return AtomShape(arrays["positions"], arrays["weights"], provenance)
