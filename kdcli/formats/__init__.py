"""From a file to its shapes. Each format's reader is imported when a file first needs it."""

import io
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kdcli.errors import KdcliError, imported
from kdcli.formats.catalogue import HEAD_BYTES, READERS, TRACED, ending_of, format_of
from kdcli.formats.opening import (
    KINDS,
    Reading,
    ShapeFile,
    frame_in,
    naming,
    read_bytes,
    within_budget,
)
from kdcli.formats.unread import other_format
from kdcli.shapes.marks import Mark

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from kdcli.shapes.shape import Shape


def load(
    path: str | os.PathLike[str],
    *,
    kind: str | None = None,
    closed: bool = False,
    columns: str | Sequence[int | str] | None = None,
    region: str | int | Sequence[int] | None = None,
) -> "Shape":
    """Read one shape, in the format that the file's name gives.

    Parameters
    ----------
    path : str or path
        The file. It may be compressed with gzip, as in ``tooth.obj.gz``.
    kind : {"points", "curve", "surface", "mask"}, optional
        "points" takes any file's vertices, and "curve" joins the rows of a table or array in
        order. "surface" takes the faces even if they use few of the vertices. "mask" takes an
        array or an image as a label map. By default the file decides.
    closed : bool
        Join the ends of each polyline.
    columns : str or sequence, optional
        The coordinates of a table or array: numbers from 1, ranges, names, or "all".
    region : int or sequence of int, optional
        The values of a label map that make the shape.

    Returns
    -------
    Shape

    Example
    -------
    >>> kdcli.load("sample_data/solids/knot_1.obj").kind
    'surface'
    """
    first, *others = read_shapes(path, Reading(kind, closed, columns, region))
    if others:
        raise KdcliError(
            f"{first.name}: it holds {len(others) + 1} shapes; "
            "give its path to a function that takes many, such as distance_matrix"
        )
    return first


def read_shapes(path: str | os.PathLike[str], reading: Reading | None = None) -> "list[Shape]":
    """The shape in a file, or one for each of its parts. Each has the path as its name."""
    name, reading = os.fspath(path), reading or Reading()
    if reading.kind not in (None, *KINDS):
        raise KdcliError(f"kind must be one of {', '.join(KINDS)}, not {reading.kind!r}")
    with naming(name), within_budget(reading.max_memory):
        try:
            if not (row := format_of(name, reading.kind)):
                raise _unknown(name)
            return shapes_in(
                ShapeFile(read_bytes(name, not row.label_map), ending_of(name), reading, name)
            )
        except KdcliError as error:
            if other := other_format(name):
                raise other from error
            raise


def array_file(array: "ArrayLike", reading: Reading) -> ShapeFile:
    """The NPY file that this array would make."""
    stored = io.BytesIO()
    try:
        imported("numpy").save(stored, array, allow_pickle=False)
    except ValueError as error:
        raise KdcliError("an array must hold numbers, in rows of one length") from error
    return ShapeFile(stored.getvalue(), ".npy", reading)


def shapes_in(file: ShapeFile) -> "list[Shape]":
    reading, name = file.reading, file.name
    row = format_of(file.suffix, reading.kind, file.data)
    assert row, "the ending is in the table"
    head = file.data[:HEAD_BYTES]
    facts = {
        "name": name,
        "arbitrary_direction": row.has_arbitrary_directions(head) and reading.kind != "points",
        "frame": row.frame or frame_in(head),
        "unit": row.unit,
        "traced": TRACED.encode() in head,
        "mark": _mark_of(file),
    }
    content = row.read(file)
    if row.label_map:
        content = [mask.geometry() for mask in content]
    del file  # The bytes can be freed before the shapes are built.
    shapes: list[Shape] = imported(f"{__name__}.geometry").to_shapes(content, reading, facts)
    return shapes


def _mark_of(file: ShapeFile) -> Mark | None:
    if file.suffix == ".npz":
        mark: Mark | None = imported(f"{__name__}.npz").mark_in(io.BytesIO(file.data))
        return mark
    return Mark.found_in(file.data[:HEAD_BYTES]) if file.name else None


def _unknown(name: str) -> KdcliError:
    os.stat(name)  # A missing file is the likelier fault.
    if os.path.isdir(name):
        return KdcliError("this is a directory; name one shape file")
    if format_of(name, "mask"):
        return KdcliError("this is an image; `--kind mask` takes it as a label map")
    return KdcliError(
        f"the extension {ending_of(name) or '(none)'} is not one that kdcli reads; "
        f"use {', '.join(READERS)}"
    )
