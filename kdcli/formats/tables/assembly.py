"""From the columns of a table to its geometry: a cloud, polylines, or a part for each name."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdcli.arrays import Ints
from kdcli.formats.cells import Runs, grouped
from kdcli.formats.geometry import Geometry
from kdcli.formats.opening import excerpts
from kdcli.formats.tables.columns import AXES, Roles


class Keys(NamedTuple):
    """A column of names: the distinct ones as they first appear, and each row's among those."""

    names: list[Any]
    numbers: Ints

    @classmethod
    def of(cls, cells: Iterable[Hashable]) -> "Keys":
        order: dict[Hashable, int] = {}
        numbers = np.fromiter((order.setdefault(cell, len(order)) for cell in cells), np.int64)
        return cls(list(order), numbers)


def assemble(
    roles: Roles,
    table: NDArray[Any],
    keys: Mapping[int, Keys],
    as_curve: bool,
    split: bool,
    blocks: Ints | None = None,
) -> Geometry | list[Geometry]:
    """`table` holds the columns `roles.numeric`, and `keys` the columns of ids and of parts.

    blocks numbers each row's block, where blank lines divide polylines.
    """
    polylines = blocks
    if roles.id is not None and roles.id in keys:
        ids = keys[roles.id].numbers
        polylines = ids if blocks is None else Keys.of((blocks * len(ids) + ids).tolist()).numbers
    if roles.part is not None:
        names, numbers = keys[roles.part]
    elif split and (as_curve or (polylines is not None and polylines.any())):
        numbers = np.zeros(len(table), np.int64) if polylines is None else polylines
        names, polylines = list(map(str, range(1, numbers.max() + 2))), None
    else:
        whole = _geometry(roles, table, polylines, as_curve)
        whole.notes = _notes(roles, as_curve, keys)
        if split and roles.ignored:
            whole.notes.append(
                "`--split` found no parts; `--split-by` divides the rows by a column"
            )
        return whole
    parts = [
        _geometry(
            roles, table[rows], None if polylines is None else polylines[rows], as_curve, name
        )
        for name, rows in zip(names, grouped(numbers).split(), strict=True)
    ]
    parts[0].notes = _notes(roles, as_curve, keys)
    return parts


def _geometry(
    roles: Roles,
    table: NDArray[Any],
    polylines: Ints | None,
    as_curve: bool,
    part: str | None = None,
) -> Geometry:
    """The rows of a polyline need not be next to each other."""
    dimension = len(roles.coordinates)
    found = Geometry(table[:, :dimension], frame=roles.frame, part=part)
    if roles.weight is not None:
        found.weights = table[:, -1]
    if as_curve and polylines is None:
        found.lines = Runs.in_order([len(table)])
    elif as_curve and polylines is not None:
        found.lines = grouped(np.unique(polylines, return_inverse=True)[1] if part else polylines)
    elif roles.normals:
        found.normals = table[:, dimension : 2 * dimension]
    return found


def _notes(roles: Roles, as_curve: bool, keys: Mapping[int, Keys]) -> list[str]:
    ignored = list(roles.ignored)
    if as_curve:
        ignored += [f"n{axis}" for axis in AXES[: len(roles.normals)]]
    if roles.id is not None and roles.id not in keys:
        ignored.append("id")
    plural = "s" if len(ignored) > 1 else ""
    return roles.notes + [f"ignored the column{plural} {excerpts(ignored)}"] * bool(ignored)
