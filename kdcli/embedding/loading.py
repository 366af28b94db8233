"""Opening a stored embedding. Compiled loops trust its arrays, so every one is checked here."""

import json
import math
import os
import struct
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from kdcli.arrays import Floats
from kdcli.embedding.stored import (
    FORMAT_VERSION,
    LAYOUT_SETTINGS,
    METHODS,
    Embedding,
    Projector,
)
from kdcli.engines.gauss import mercer
from kdcli.engines.gauss.dense import three_extents
from kdcli.errors import KdcliError
from kdcli.formats.npz import npy_header, read_npy
from kdcli.formats.opening import check_room, decoding, naming
from kdcli.measure.rows import Rows
from kdcli.prepare.frames import CoordinateSystem
from kdcli.runtime.memory import Spilled
from kdcli.settings import DEFINING, Settings
from kdcli.shapes.shape import FRAMES, AtomShape, Provenance, Shape
from kdcli.shapes.validation import LARGEST_NUMBER

Arrays = Mapping[str, np.ndarray]

# Sums of the squares of such numbers cannot overflow.
_LARGEST_FEATURE = 1e140
_BYTES_AT_ONCE = 1 << 22
_NODES_BEYOND_BOX = 2 * 4.3  # in σ, on both sides of a stored `mercer` basis
# A ZIP entry's own header ends with the lengths of the two fields that come before its data.
_ZIP_ENTRY = struct.Struct("<26xHH")


def open_embedding(path: str | os.PathLike[str], memory: float = math.inf) -> Embedding:
    """Vectors that take more than `memory` bytes are checked, and then left in the file."""
    name = os.fspath(path)
    with naming(name), open(name, "rb") as file:
        with decoding("NPZ"), zipfile.ZipFile(file) as archive:
            entries = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
            if not entries.keys() >= {"format_version", "features"}:
                raise KdcliError(
                    "this is not an embedding; make one with `kdcli embed -o FILE.npz`"
                )
            in_file = None
            if entries["features"].file_size > memory:
                in_file = _leave_in_file(archive, entries.pop("features"), name)
            check_room(sum(entry.file_size for entry in entries.values() if entry.compress_type))
            arrays = {}
            for key, entry in entries.items():
                with archive.open(entry) as stream:
                    arrays[key] = read_npy(stream, entry.file_size)
        version = arrays["format_version"].tolist()
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise KdcliError(
                f"its format version is {version}, and this kdcli reads up to {FORMAT_VERSION}; "
                "upgrade kdcli"
            )
        try:
            _require(version in (1, FORMAT_VERSION), "`format_version` is not a version")
            return _embedding(arrays, in_file, name)
        except (KeyError, ValueError, TypeError, OverflowError, RecursionError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise KdcliError(
                f"the embedding is damaged ({cause}); run `kdcli embed` again"
            ) from error


def _leave_in_file(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, path: str) -> Spilled:
    with archive.open(entry) as stream:
        shape, by_column, dtype = npy_header(stream)
        header_size = stream.tell()
        if entry.compress_type or by_column or dtype != np.float64:
            raise KdcliError(
                "its vectors are past the memory budget, and not stored as kdcli stores them, so "
                "they cannot be read in pieces; raise `--max-memory`"
            )
        _require(len(shape) == 2 and min(shape) > 0, "`features` is not a matrix")
        _require(header_size + 8 * math.prod(shape) == entry.file_size, "`features` is cut short")
        while piece := stream.read(_BYTES_AT_ONCE):  # zipfile checks the CRC at the end
            _check_range(np.frombuffer(piece), "features", -_LARGEST_FEATURE, _LARGEST_FEATURE)
    with open(path, "rb") as file:
        file.seek(entry.header_offset)
        skipped = _ZIP_ENTRY.size + sum(_ZIP_ENTRY.unpack(file.read(_ZIP_ENTRY.size)))
    return Spilled(path, entry.header_offset + skipped + header_size, shape, dtype)


def _embedding(arrays: Arrays, in_file: Spilled | None, name: str) -> Embedding:
    groups: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for key, array in arrays.items():
        prefix, _, rest = key.partition("_")
        groups[prefix][rest] = array
    method = _texts(arrays, "method", ())
    _require(method in METHODS, "`method` is not a method")
    facts, shown = (dict(json.loads(_texts(arrays, key, ()))) for key in ("facts", "settings"))
    shown.setdefault("mirror", None)  # format 1 has none
    settings = _settings(shown)
    rows = Rows([in_file or _numbers(arrays, "features", (None, None), _LARGEST_FEATURE)])
    count, width = rows.shape
    origin = _numbers(arrays, "origin", (None,))
    order = int(_numbers(facts, "order", (), len(origin), low=0, whole=True))
    size = float(_numbers(facts, "size", (), 10 * LARGEST_NUMBER, low=1e-150))
    channels = settings.representation_row.channels(len(origin), order)

    def stored_shape(prefix: str, label: str) -> Shape:
        return _shape(groups[prefix], label, settings, len(origin), order)

    _require(bool(groups["reference"]) == settings.turns, "the reference does not fit `settings`")
    reference = stored_shape("reference", str(shown["reference"])) if settings.turns else None
    frame, identity, poses = map(shown.get, ("frame", "reference_id", "poses"))
    _require(
        frame in (None, *FRAMES) and all(isinstance(n, str | None) for n in (identity, poses)),
        "unknown frame",
    )
    lifting, lifted_width, axes, shares = method, width, None, None
    if method == "pca" and "variance_shares" in arrays:
        shares = _numbers(arrays, "variance_shares", (width,), 1.001, low=0)
    if method == "pca" and groups["axes"]:
        lifting = _texts(arrays, "axes_coordinates", ())
        _require(lifting in ("mercer", "fourier", "members"), "`axes_coordinates` is unknown")
        centre = _numbers(arrays, "axes_centre", (None,), _LARGEST_FEATURE**2)
        lifted_width = len(centre)
        directions = _numbers(arrays, "axes_directions", (width, lifted_width), _LARGEST_FEATURE)
        numbers = range(1, lifted_width + 1) if lifting == "members" else ()
        members = [stored_shape(f"member{n}", f"member {n} of {name}") for n in numbers]
        axes = Projector(lifting, centre, directions, members)
    basis, lowest_kappa = {}, 0 if lifting in ("mercer", "fourier") else None
    if lifting == "mercer":
        basis = _mercer_basis(arrays, settings, origin, -(-lifted_width // channels))
    elif lifting == "fourier":
        _require(settings.kernel_function.made_of_gaussians, "the basis is not the kernel's")
        waves = lifted_width // (2 * channels)
        sizes = {"frequencies": (len(origin), waves), "amplitudes": (waves,)}
        basis = {key: _numbers(arrays, f"basis_{key}", sizes[key], 1e80) for key in sizes}
    return Embedding(
        rows=rows,
        labels=_texts(arrays, "labels", (count,)),
        method=method,
        settings=shown | settings.defining(),
        error=float(_numbers(facts, "error", (), low=0)),
        kappas=_numbers(arrays, "kappas", (count,), _LARGEST_FEATURE**2, low=lowest_kappa),
        windings=_numbers(arrays, "windings", (count,), 1, whole=True),
        paths=_texts(arrays, "paths", (count,)),
        order=order,
        total=float(_numbers(facts, "total", (), _LARGEST_FEATURE**2)),
        basis=basis,
        system=CoordinateSystem(len(origin), origin, size, reference, frame, identity, poses),
        variance_shares=shares,
        axes=axes,
        name=name,
    )


def _settings(shown: Mapping[str, Any]) -> Settings:
    layout = {name: shown[name] for names in LAYOUT_SETTINGS for name in names if name in shown}
    _require(all(isinstance(value, str | bool) for value in layout.values()), "`settings` is wrong")
    settings = Settings.of(**{name: shown[name] for name in DEFINING}, **layout)
    complete = settings.kernel_function.has_sigma == (settings.sigma is not None)
    complete &= settings.given >= {"kernel", "representation", "align", "tol"}
    _require(complete, "`settings` is incomplete")
    return settings


def _shape(arrays: Arrays, name: str, settings: Settings, dimension: int, order: int) -> Shape:
    representation = settings.representation_row
    if "positions" in arrays:  # a mean
        own_order = int(_numbers(arrays, "order", (), dimension, low=0, whole=True))
        provenance = Provenance(_texts(arrays, "representation", ()), own_order)
        shape: Shape = AtomShape(arrays["positions"], arrays["weights"], provenance, name=name)
        fits = provenance.representation == representation.name
        fits &= arrays["weights"].shape[1] == representation.channels(dimension, order)
    else:
        _require("vertices" in arrays, f"{name} has no vertices")
        parts: dict[str, Any] = {key: arrays[key] for key in Shape.ARRAYS if key in arrays}
        shape = Shape(**parts, name=name)
        directed = shape.order == order and (order > 0 or shape.normals is not None)
        fits = directed or not representation.directed
    _require(fits and shape.dimension == dimension, f"{name} is not like the shapes")
    return shape


def _mercer_basis(
    arrays: Arrays, settings: Settings, origin: Floats, count: int
) -> dict[str, np.ndarray]:
    """`count` eigenfunctions."""
    _require(settings.kernel_function.is_gaussian and len(origin) <= 3, "no basis fits `settings`")
    box = _numbers(arrays, "basis_box", (len(origin), 2), 1e61)
    low, high = (box - origin[:, None]).T
    extents = three_extents(low, high, settings.sigma or 0)
    _require((low <= high).all() and extents.max() <= mercer.LONGEST_AXIS, "`basis_box` is wrong")
    basis = {"box": box, "error": _numbers(arrays, "basis_error", (), 2, low=1e-17)}
    basis["triples"] = _numbers(arrays, "basis_triples", (count, 3), low=0, whole=True)
    for axis, extent in enumerate(extents.tolist()):
        key = f"basis_factor{axis}"
        # The count of nodes ties each factor to the box and to σ.
        nodes = math.ceil((extent + _NODES_BEYOND_BOX) / mercer.SPACING) if extent else 1
        factor = _numbers(arrays, key, (nodes, None), 1.001)
        rank = factor.shape[1]
        _require(basis["triples"][:, axis].max() < rank <= len(factor), f"`{key}` is too narrow")
        _require(np.allclose(factor.T @ factor, np.eye(rank)), f"`{key}` is not orthonormal")
        basis[f"factor{axis}"] = factor
    return basis


def _numbers(
    arrays: Mapping[str, Any],
    key: str,
    shape: tuple[int | None, ...],
    high: float = LARGEST_NUMBER,
    low: float | None = None,
    whole: bool = False,
) -> Any:
    """An array of this shape, where None is any length but 0, within `high` of 0 or above `low`."""
    array = np.asarray(arrays[key])
    _require(array.dtype.kind in ("iu" if whole else "iuf"), f"`{key}` holds {array.dtype}")
    fits = all(size in (None, found) for size, found in zip(shape, array.shape, strict=False))
    _require(fits and array.size and array.ndim == len(shape), f"`{key}` has shape {array.shape}")
    array = np.require(array, np.int64 if whole else np.float64, ["C", "A", "W"])
    _check_range(array, key, -high if low is None else low, high)
    return array


def _check_range(array: np.ndarray, key: str, low: float, high: float) -> None:
    _require(low <= array.min() and array.max() <= high, f"`{key}` holds NaN or is out of range")


def _texts(arrays: Arrays, key: str, shape: tuple[int, ...]) -> Any:
    array = arrays[key]
    _require(array.dtype.kind == "U" and array.shape == shape, f"`{key}` is not the right text")
    return array.tolist()


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
