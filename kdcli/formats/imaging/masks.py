"""A region of a label map as a mask, which is the step before its boundary."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, permutations
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Bools, Floats, Ints
from kdcli.formats.catalogue import ending_of, format_of
from kdcli.formats.cells import Runs
from kdcli.formats.geometry import Geometry
from kdcli.formats.imaging.boundary import boundary
from kdcli.formats.opening import Reading, ShapeFile, read_bytes, within_budget
from kdcli.shapes.shape import TO_OTHER_FRAME


class Piece(NamedTuple):
    corner: Ints  # the index in its mask of its first voxel
    inside: Bools


@dataclass(frozen=True, eq=False)
class Mask:
    """The voxel at `index` has its centre at origin + index @ axes, in RAS if there is a frame.

    The array's axes are as close as can be to +x, +y and +z. A cube's triangles depend on the
    order of its axes, so with one order for all, a region has one boundary however it was stored.
    """

    pieces: Sequence[Piece]  # which do not touch, so that stray voxels need no large box
    axes: Floats
    origin: Floats
    frame: str | None  # the file's own
    notes: tuple[str, ...]
    part: str | None
    unit: str | None = None
    warnings: tuple[str, ...] = ()
    name: str = ""  # of its region, if the file gives one
    stored: tuple[tuple[int, ...], Floats] | None = None  # the file's array: size, axes and origin

    @property
    def shape(self) -> Ints:
        return np.asarray(np.max([corner + inside.shape for corner, inside in self.pieces], axis=0))

    @property
    def box(self) -> Floats:
        """(2, d): the lowest and the highest corner."""
        spans = self.shape[:, None] * self.axes
        return np.array(
            [self.origin + part.sum(axis=0) for part in (spans.clip(max=0), spans.clip(0))]
        )

    def start_of(self, other: "Mask", tolerance: float) -> Ints | None:
        """The index here of the other's first voxel, if the two lie on one square grid."""
        if self.axes.shape != other.axes.shape:
            return None
        sizes = np.sqrt(np.square(self.axes).sum(axis=1))
        inverse, step = self.axes.T / sizes**2, other.origin - self.origin
        start = np.rint((step @ inverse).clip(-1e6, 1e6)).astype(np.int64)
        skew = np.abs(self.axes @ inverse - np.eye(len(sizes))).max()
        error = max(np.abs(other.axes - self.axes).max(), np.abs(step - start @ self.axes).max())
        return start if max(skew, error / sizes.min()) <= tolerance else None

    def geometry(self) -> Geometry:
        each = [
            boundary(inside, self.axes, self.origin + corner @ self.axes)
            for corner, inside in self.pieces
        ]
        firsts = accumulate((len(own) for own, _ in each), initial=0)
        vertices = np.concatenate([own for own, _ in each])
        cells = np.concatenate([own + at for (_, own), at in zip(each, firsts, strict=False)])
        if self.frame == "LPS":
            vertices *= TO_OTHER_FRAME
        runs = Runs.of_rows(cells)
        faces, lines = (runs, None) if len(self.axes) == 3 else (None, runs)
        found = Geometry(vertices, faces, lines, frame=self.frame, unit=self.unit, part=self.part)
        found.notes, found.warnings = [*self.notes], [*self.warnings]
        return found


def placed(pieces: Sequence[Piece], shape: Ints, offset: Ints) -> np.ndarray:
    """As ones in an array of this shape, from this index on, as far as it fits."""
    array = np.zeros(shape, np.uint8)
    for corner, inside in pieces:
        start = offset + corner
        low, high = np.maximum(start, 0), np.minimum(start + inside.shape, shape)
        if (low < high).all():
            part = inside[tuple(map(slice, low - start, high - start))]
            array[tuple(map(slice, low, high))] = part
    return array


def upright(
    pieces: Sequence[Piece], axes: Floats, origin: Floats, frame: str | None
) -> tuple[list[Piece], Floats, Floats]:
    """The same voxels, arranged as a `Mask` has them."""
    if frame == "LPS":
        axes, origin = axes * TO_OTHER_FRAME, origin * TO_OTHER_FRAME
    along = np.abs(axes / np.linalg.norm(axes, axis=1, keepdims=True)).tolist()
    nearest = max(
        permutations(range(axes.shape[1]), len(axes)),
        key=lambda world: sum(row[to] for row, to in zip(along, world, strict=True)),
    )
    signs, order = np.where(axes[range(len(axes)), nearest] < 0, -1, 1), np.argsort(nearest)
    # Only under a severe shear are such axes left-handed, which would turn the boundary inward.
    if np.linalg.det((signs[:, None] * axes)[order][:, sorted(nearest)]) < 0:
        signs[0] *= -1
    end = np.max([corner + inside.shape for corner, inside in pieces], axis=0)
    steps = tuple(slice(None, None, sign) for sign in signs)
    turned = [
        Piece(np.where(signs < 0, end - at - own.shape, at)[order], own[steps].transpose(order))
        for at, own in pieces
    ]
    return turned, (signs[:, None] * axes)[order], origin + ((signs < 0) * (end - 1)) @ axes


def read_masks(path: os.PathLike[str] | ShapeFile, reading: Reading) -> list[Mask]:
    """The wanted regions of a file in a label map's format."""
    if not isinstance(file := path, ShapeFile):
        file = ShapeFile(read_bytes(file, False), ending_of(file), reading, str(file))
    with within_budget(reading.max_memory):
        row = format_of(file.suffix, "mask")
        assert row
        return list(row.read(file))
