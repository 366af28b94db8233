"""A shape as it is stored: vertices, the simplices on them, and weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError
from kdcli.shapes.marks import Mark
from kdcli.shapes.representations import REPRESENTATIONS
from kdcli.shapes.validation import as_cells, as_reals, is_masked, read_only

KINDS = ("points", "curve", "surface")
FRAMES = ("LPS", "RAS")
# LPS and RAS differ in the signs of x and y: a half turn, which keeps the winding.
TO_OTHER_FRAME = np.array([-1.0, -1.0, 1.0])
_ROW_NOUNS = {"vertices": "vertex", "weights": "weight", "normals": "normal", "vectors": "weight"}


class Shape:
    """A point cloud, a curve, a surface, or any set of simplices in d dimensions.

    A Shape is checked when it is made, and cannot change afterwards: its arrays are read-only
    copies. `replace` gives a changed Shape.

    Parameters
    ----------
    vertices : array of shape (n, d)
        A flat array is n points on a line. The masked rows of a point cloud are left out.
    cells : array of shape (m, k + 1), optional
        Segments (k = 1), triangles (k = 2) or higher simplices, as indices of vertices counted
        from 0. The order within a row is the cell's direction. Without cells the shape is points.
    weights : array of shape (m,) or (n,), optional
        One for each cell, or for each point. They default to 1, and may be negative.
    normals : array of shape (n, d), optional
        A direction for each point, so that points can be a current or a varifold.
    name : str
        What results and messages call the shape.
    warnings, notes, details : tuple of str
        What a reader left out of the file, from grave to slight. Only `kdcli info` lists details.
    frame : {"LPS", "RAS"}, optional
        Which way the axes point in the body. Shapes in different frames are brought to one.
    part : str, optional
        The shape's name within a file that holds several.
    arbitrary_direction : bool
        The cells' directions mean nothing, as in a tractogram. A run that includes such a shape
        compares varifolds by default.
    traced : bool
        Each polyline runs as a protocol drew it, so two may well leave one landmark.
    unit : str, optional
        The unit of length that the file named, from which it was converted to millimetres.
        "pixels" is for a file that gave no scale, and "unnamed" for a scale with no unit.
    mark : optional
        What kdcli noted in the header of a file that it wrote, such as its set of poses.
    copy : bool
        False saves copying arrays that nobody will change afterwards.

    Attributes
    ----------
    dimension : int
    order : int
        k: 0 for points, 1 for segments, 2 for triangles.
    kind : str
        "points", "curve" or "surface".
    count : int
        The number of cells, or of points.

    Examples
    --------
    >>> square = kdcli.Shape([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1], [1, 2], [2, 3], [3, 0]])
    >>> square.replace(vertices=2 * square.vertices, name="large")
    <Shape 'large': curve in 2-D, count 4>
    """

    vertices: Floats
    cells: Ints | None
    weights: Floats | None
    normals: Floats | None
    name: str
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    details: tuple[str, ...]
    frame: str | None
    part: str | None
    arbitrary_direction: bool
    traced: bool
    unit: str | None
    mark: Mark | None
    ARRAYS: ClassVar[tuple[str, ...]] = ("vertices", "cells", "weights", "normals")

    def __init__(
        self,
        vertices: ArrayLike,
        cells: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        *,
        normals: ArrayLike | None = None,
        name: str = "",
        warnings: tuple[str, ...] = (),
        notes: tuple[str, ...] = (),
        details: tuple[str, ...] = (),
        frame: str | None = None,
        part: str | None = None,
        arbitrary_direction: bool = False,
        traced: bool = False,
        unit: str | None = None,
        mark: Mark | None = None,
        copy: bool = True,
    ) -> None:
        vars(self).update(name=name, warnings=warnings, notes=notes, details=details, frame=frame)
        vars(self).update(part=part, arbitrary_direction=arbitrary_direction, mark=mark)
        vars(self).update(traced=traced, unit=unit)
        arrays = {"vertices": vertices, "cells": cells, "weights": weights, "normals": normals}
        self._take(_unmasked(arrays) if cells is None else arrays, copy)

    def _take(self, changes: dict[str, Any], copy: bool = True) -> None:
        """Store the changes, and check that the arrays still fit together."""
        stored = vars(self)
        before = stored["vertices"].shape if "vertices" in stored else None
        stored.update(changes)
        for name, noun in _ROW_NOUNS.items():
            if name in changes and (changes[name] is not None or name in ("vertices", "vectors")):
                stored[name] = as_reals(changes[name], noun, copy)
        if self.vertices.ndim == 1:
            stored["vertices"] = self.vertices.reshape(-1, 1)
        if self.vertices.size == 0:
            raise KdcliError("there are no vertices")
        if self.vertices.ndim != 2:
            raise KdcliError(f"vertices must be an (n, d) array, not {self.vertices.shape}")
        if self.cells is not None and ("cells" in changes or self.vertices.shape != before):
            stored["cells"] = as_cells(self.cells, len(self.vertices), self.dimension, copy)
        self._check_sizes()
        if self.frame is not None and self.frame not in FRAMES:
            raise KdcliError(f"frame must be {' or '.join(FRAMES)}, not {self.frame!r}")

    def _check_sizes(self) -> None:
        if self.weights is not None and self.weights.shape != (self.count,):
            raise KdcliError(
                f"there must be one weight for each of the {self.count} "
                f"{'cells' if self.order else 'points'}, not an array of {self.weights.shape}"
            )
        if self.normals is not None and (self.order or self.normals.shape != self.vertices.shape):
            raise KdcliError("normals go with points only, one of the same dimension for each")

    @property
    def dimension(self) -> int:
        return int(self.vertices.shape[1])

    @property
    def order(self) -> int:
        return 0 if self.cells is None else int(self.cells.shape[1]) - 1

    @property
    def count(self) -> int:
        return len(self.vertices if self.cells is None else self.cells)

    @property
    def kind(self) -> str:
        return kind_name(self.order)

    def replace(self, **changes: Any) -> Self:
        """A Shape like this one but for the given parameters, which are checked like any others."""
        if unknown := changes.keys() - vars(self).keys():
            raise TypeError(f"a Shape has no {min(unknown)!r}; it has {', '.join(vars(self))}")
        changed = object.__new__(type(self))
        vars(changed).update(vars(self))
        changed._take(changes)
        return changed

    def as_new(self, name: str, frame: str | None, mark: Mark) -> Self:
        """A result that was made from this shape, without what the shape's own file said."""
        return self.replace(name=name, frame=frame, mark=mark, part=None, warnings=(), notes=())

    def moved_to(self, vertices: Floats, rotation: Floats | None = None) -> Self:
        """The shape on new vertices. `rotation` turns the directions that it stores apart."""
        if self.normals is None or rotation is None:
            return self.replace(vertices=vertices)
        return self.replace(vertices=vertices, normals=self.normals @ rotation.T)

    def _refuse_change(self, name: str, *_: object) -> NoReturn:
        raise AttributeError(f"a Shape cannot change; use shape.replace({name}=...)")

    __setattr__ = __delattr__ = _refuse_change

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Arrays do not stay read-only through pickle."""
        arrays = {name: read_only(state[name]) for name in self.ARRAYS if state[name] is not None}
        vars(self).update(state | arrays)

    def __repr__(self) -> str:
        return f"<Shape {self.name!r}: {self.kind} in {self.dimension}-D, count {self.count}>"


def _unmasked(arrays: dict[str, Any]) -> dict[str, Any]:
    """A cloud's arrays, without the points that any of them masks."""
    masked = [array for array in arrays.values() if is_masked(array)]
    if not masked or len({np.shape(a)[:1] for a in arrays.values() if a is not None}) > 1:
        return arrays
    kept = ~np.any([np.ma.getmaskarray(a).reshape(len(a), -1).any(axis=1) for a in masked], axis=0)
    return {name: None if a is None else np.asarray(a)[kept] for name, a in arrays.items()}


@dataclass(frozen=True)
class Provenance:
    """What a set of ready-made atoms stands for."""

    representation: str
    order: int  # of the shapes that the atoms were made from
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def winding(self) -> int:
        """That of the shapes behind a current: 1 outward, -1 inward, 0 undecided."""
        stored = self.settings.get("winding")
        return int(stored) if stored in (1, -1) else 0


class AtomShape(Shape):
    """Ready-made atoms, such as a stored mean: positions (n, d) with vector weights (n, c)."""

    vectors: Floats
    provenance: Provenance
    ARRAYS = (*Shape.ARRAYS, "vectors")

    def __init__(
        self, positions: ArrayLike, vectors: ArrayLike, provenance: Provenance, *, name: str = ""
    ) -> None:
        vars(self).update(vectors=as_reals(vectors, "weight", copy=True), provenance=provenance)
        super().__init__(positions, name=name, frame=provenance.settings.get("frame"))

    def _check_sizes(self) -> None:
        if self.cells is not None or self.weights is not None or self.normals is not None:
            raise KdcliError("a mean has positions and vectors, and no cells, weights or normals")
        if self.vectors.ndim != 2 or len(self.vectors) != self.count:
            raise KdcliError(f"there must be a row of weights for each of {self.count} positions")
        representation, order = self.provenance.representation, self.provenance.order
        row = REPRESENTATIONS.get(representation) if isinstance(representation, str) else None
        if row is None or type(order) is not int or not 0 <= order <= self.dimension:
            raise KdcliError("its settings are not those of a stored mean; run `kdcli mean` again")
        if self.vectors.shape[1] != row.channels(self.dimension, order):
            raise KdcliError(f"its weights do not fit a {representation}")

    @property
    def kind(self) -> str:
        return kind_name(self.provenance.order)

    def moved_to(self, vertices: Floats, rotation: Floats | None = None) -> Self:
        """The atoms keep their weight, so the move must not change the scale."""
        if rotation is None or self.provenance.order == self.dimension:  # Solids have no direction.
            return self.replace(vertices=vertices)
        turn = REPRESENTATIONS[self.provenance.representation].turn(rotation)
        return self.replace(vertices=vertices, vectors=self.vectors @ turn)


def shape_arrays(shape: Shape | None) -> dict[str, Any]:
    """As an NPZ file holds it."""
    if not isinstance(shape, AtomShape):
        arrays = {name: getattr(shape, name, None) for name in Shape.ARRAYS}
        return {name: array for name, array in arrays.items() if array is not None}
    return {
        "positions": shape.vertices,
        "weights": shape.vectors,
        "representation": shape.provenance.representation,
        "order": shape.provenance.order,
    }


def kind_name(order: int) -> str:
    return KINDS[order] if order < len(KINDS) else f"{order}-simplices"


def mark_for(shape: Shape) -> Mark:
    """The one to write. A shape that no command made is the user's own, and was merely saved."""
    return shape.mark if shape.mark and shape.mark.role else Mark("saved")
