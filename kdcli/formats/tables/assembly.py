"""From the columns of a table to its geometry: a cloud, polylines, or a part for each name."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdcli.arrays import Ints
from kdcli.formats.cells import Runs, grouped
from kdcli.formats.geometry import Geometry
from kdcli.formats.opening import Reading
from kdcli.formats.tables.columns import Roles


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
    roles: Roles, table: NDArray[Any], keys: dict[int, Keys], reading: Reading, blocks: Ints | None
) -> list[Geometry]:
    """`table` holds the columns `roles.numeric`, and `keys` the columns `roles.naming`.

    blocks numbers each row's block, where blank lines divide polylines.
    """
    as_curve, dimension, polylines = reading.kind == "curve", len(roles.coordinates), blocks
    if roles.id is not None:
        ids = keys[roles.id].numbers
        polylines = ids if blocks is None else Keys.of((blocks * len(ids) + ids).tolist()).numbers
    pieces: Iterable[tuple[str | None, Ints | slice]] = [(None, slice(None))]
    if roles.part is not None:
        pieces = zip(keys[roles.part].names, grouped(keys[roles.part].numbers).split(), strict=True)
    elif reading.split and (as_curve or (polylines is not None and polylines.any())):
        numbers = np.zeros(len(table), np.int64) if polylines is None else polylines
        pieces = ((str(number), rows) for number, rows in enumerate(grouped(numbers).split(), 1))
        polylines = None
    elif reading.split and roles.ignores:
        roles.notes.append("`--split` found no parts; `--split-by` divides the rows by a column")
    parts = []
    for name, rows in pieces:
        own = table[rows]
        found = Geometry(own[:, :dimension], frame=roles.frame, part=name)
        found.weights = None if roles.weight is None else own[:, -1]
        found.normals = own[:, dimension : 2 * dimension] if roles.normals else None
        if as_curve and polylines is None:
            found.lines = Runs.in_order([len(own)])
        elif as_curve and polylines is not None:
            # The rows of a polyline need not be next to each other.
            found.lines = grouped(np.unique(polylines[rows], return_inverse=True)[1])
        parts.append(found)
    parts[0].notes = roles.notes
    return parts
