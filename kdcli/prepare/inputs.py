"""What a caller passes as a shape or as many, in the two forms that the rest of kdcli knows."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from kdcli.errors import KdcliError
from kdcli.files.discovery import find_files
from kdcli.formats import array_file, shapes_in
from kdcli.formats.catalogue import format_of
from kdcli.formats.reading import Reading, ShapeFile
from kdcli.prepare.foreign import foreign_shape, is_foreign
from kdcli.settings import Settings
from kdcli.shapes.shape import AtomShape, Shape
from kdcli.shapes.validation import is_masked

Input = Path | Shape


class Embedded:
    """The base of `Embedding`, by which one is known here without importing its package."""


def as_input(value: Any, settings: Settings | None = None, copy: bool = False) -> Input:
    """One shape. Without `copy`, a Shape may share the caller's array of points."""
    first, *others = _inputs(value, Reading.of(settings) if settings else Reading(), copy)
    if others:
        raise KdcliError(
            f"the array holds {len(others) + 1} shapes; "
            "give it to a function that takes many, such as distance_matrix"
        )
    return first


def expand(values: Any, settings: Settings) -> list[Input]:
    """One input or many, with each directory replaced by its shape files."""
    reading = Reading.of(settings)
    items = [item for value in _each(values, reading) for item in _inputs(value, reading, False)]
    find = partial(find_files, recursive=settings.recursive, glob=settings.glob, kind=settings.kind)
    found: list[Input] = []
    for are_paths, run in groupby(items, lambda item: isinstance(item, Path)):
        some: list[Any] = list(run)
        found += find(some) if are_paths else some
    if not found:
        raise KdcliError("there are no shapes; name some files or a directory")
    return found


def expand_with_embeddings(values: Any, settings: Settings) -> Sequence[Input | Embedded]:
    each = values if isinstance(values, list | tuple) else [values]
    if not any(isinstance(value, Embedded) for value in each):
        return expand(values, settings)
    parts = ([v] if isinstance(v, Embedded) else expand([v], settings) for v in each)
    return [item for part in parts for item in part]


def is_label_map(item: Input | ShapeFile, settings: Settings) -> bool:
    row = format_of(item.name, settings.kind) if isinstance(item, Path) else None
    return row.label_map if row else isinstance(item, ShapeFile)


def as_label_map(value: Any, reading: Reading) -> ShapeFile | None:
    """A nibabel image, or an array that is said to be a mask, as the file that it would make."""
    if hasattr(value, "dataobj") and hasattr(value, "to_bytes"):
        return ShapeFile(value.to_bytes(), value.valid_exts[0], reading)
    if reading.kind == "mask" and _is_array(value):
        return array_file(np.ma.filled(value, 0), reading)
    return None


def _each(values: Any, reading: Reading) -> list[Any]:
    """The members of a collection. An (N, n, d) array is N shapes."""
    if isinstance(values, Mapping):
        raise KdcliError("a collection is a list of shapes, not a dict; pass its .values()")
    if isinstance(values, str | os.PathLike | Shape) or is_foreign(values):
        return [values]
    splits = (reading.split_by or (reading.split and reading.kind == "mask")) and _is_array(values)
    if splits or not isinstance(values, Iterable):
        return [values]
    members = [] if getattr(values, "ndim", None) == 2 else list(values)
    if getattr(values, "ndim", None) == 2 or _are_points(members):
        raise KdcliError(
            "an (n, d) array is one shape, and not a collection; pass a list of such arrays, or "
            "an (N, n, d) array. Write points on a line as (n, 1)"
        )
    return members


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def _are_points(members: list[Any]) -> bool:
    """Numbers, or rows of two or three. Other flat lists are shapes: points on a line."""

    def width(each: Any) -> int | None:
        if isinstance(each, Real):
            return 0
        is_list = isinstance(each, list | tuple) or getattr(each, "ndim", None) == 1
        return len(each) if is_list and isinstance(next(iter(each), None), Real) else None

    return {width(each) for each in members} in ({0}, {2}, {3})


def _inputs(value: Any, reading: Reading, copy: bool) -> list[Input]:
    if isinstance(value, str | os.PathLike):
        return [Path(value)]
    if isinstance(value, Shape):
        return [_as_kind(value, reading)]
    if is_foreign(value):
        return [_as_kind(foreign_shape(value), reading)]
    if file := as_label_map(value, reading):
        return [shape.replace(name=shape.part or "") for shape in shapes_in(file)]
    is_sequence = hasattr(value, "__getitem__") and not isinstance(value, Mapping)
    if not (is_sequence or _is_array(value) or np.isscalar(value)):
        raise KdcliError(
            f"kdcli does not know a {type(value).__name__} as a shape; "
            "pass a path, an (n, d) array, or kdcli.Shape(vertices, cells)"
        )
    if hasattr(value, "to_records"):  # A DataFrame's column names say which are coordinates.
        value = value.to_records(index=False) if _has_names(value) else value.to_numpy()
    named = bool(getattr(getattr(value, "dtype", None), "names", None))
    if reading == Reading(max_memory=reading.max_memory) and not named:
        return [Shape(value, copy=copy)]
    if not (named or reading.columns):
        # The caller made the array, so its columns are not in doubt as a file's may be.
        reading = reading._replace(columns="all")
    return [*_array_shapes(value, reading)]


def _has_names(table: Any) -> bool:
    return all(isinstance(name, str) for name in table.columns)


def _array_shapes(value: Any, reading: Reading) -> list[Shape]:
    if is_masked(value) and value.ndim <= 2:
        value = value[~np.ma.getmaskarray(value).reshape(len(value), -1).any(axis=1)]
    elif is_masked(value):
        raise KdcliError("an (m, n, d) array with masked rows is not one shape; pass its slices")
    try:
        array = np.array(value)
    except ValueError as error:
        raise KdcliError("the vertex rows have different lengths") from error
    return [shape.replace(name=shape.part or "") for shape in shapes_in(array_file(array, reading))]


def _as_kind(shape: Shape, reading: Reading) -> Shape:
    """A ready-made shape, taken as a file with the same content would be."""
    joins = shape.cells is None and reading.kind == "curve"
    strips = shape.cells is not None and reading.kind == "points"
    if isinstance(shape, AtomShape) or not (
        joins or strips or (reading.closed and shape.order == 1)
    ):
        return shape
    if strips:
        return shape.replace(cells=None, weights=None)
    from kdcli.formats.cells import Runs
    from kdcli.formats.geometry import Geometry, to_shape

    lines = None if shape.cells is None else Runs.of_rows(shape.cells)
    found = Geometry(shape.vertices, lines=lines, weights=shape.weights if joins else None)
    curve = to_shape(found, Reading("curve", reading.closed))
    if joins or shape.weights is None:
        return shape.replace(cells=curve.cells, weights=curve.weights, normals=None)
    if curve.count > shape.count:
        raise KdcliError("a closing segment would have no weight; add it, and drop `--closed`")
    return shape
