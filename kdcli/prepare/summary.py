"""The few facts about a shape that checks and planning need, so that it need not be held."""

from dataclasses import dataclass

import numpy as np

from kdcli.arrays import Floats, row_norms
from kdcli.errors import KdcliError, counted
from kdcli.settings import Settings
from kdcli.shapes.cells import Extent, cell_sizes, cell_vectors, extent_of
from kdcli.shapes.marks import Mark
from kdcli.shapes.orientation import Directions, directions_of
from kdcli.shapes.representations import REPRESENTATIONS, usual_representation
from kdcli.shapes.shape import AtomShape, Provenance, Shape, kind_name
from kdcli.shapes.strays import bulk_of

_SIZES = {1: "length", 2: "area"}
UNEXAMINED = Directions()


@dataclass(slots=True)
class Summary:
    order: int  # for a mean, that of the shapes behind it
    dimension: int
    count: int
    extent: Extent
    bulk: Extent  # without stray points
    strays: int
    vertex: Floats  # any one that is in use
    total: float  # the sum of the weights, with their signs
    directed: bool
    planar: bool  # in 3-D, at one z
    directions: Directions  # UNEXAMINED, unless the shape seemed to be wanted as a current
    frame: str | None
    arbitrary_direction: bool = False
    provenance: Provenance | None = None  # of a mean
    mark: Mark | None = None
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    unit: str | None = None

    @property
    def kind(self) -> str:
        return kind_name(self.order)


def summarise(shape: Shape, settings: Settings) -> Summary:
    if isinstance(shape, AtomShape):
        return _summarise_mean(shape)
    vectors = cell_vectors(shape) if shape.order and shape.dimension <= 3 else None
    sizes = cell_sizes(shape, vectors)
    weighted = sizes if shape.weights is None else sizes * shape.weights
    masses = sizes if shape.weights is None else np.abs(weighted)
    extent = extent_of(shape, masses)
    if not extent.mass:
        raise _weightless(shape, bool(sizes.any()))
    usual = usual_representation(shape.order, shape.arbitrary_direction)
    row = REPRESENTATIONS.get(settings.representation or "", usual)
    # Some programs write normals of 0 for a cloud that has none.
    directed = shape.order > 0 or (shape.normals is not None and bool(shape.normals.any()))
    examined = directed and row.signed and settings.orient != "keep"
    upright = row.directed and shape.normals is not None and shape.normals[:, 2:].any()
    flat = shape.dimension == 3 and extent.low[2] == extent.high[2]
    middle = shape.count // 2
    return Summary(
        shape.order,
        shape.dimension,
        shape.count,
        extent,
        *bulk_of(shape, masses, extent, crumbs=settings.turns, specks=settings.align != "none"),
        vertex=shape.vertices[middle if shape.cells is None else shape.cells[middle, 0]].copy(),
        total=extent.mass if shape.weights is None else float(weighted.sum()),
        directed=directed,
        planar=flat and not upright,
        directions=directions_of(shape, vectors, masses, extent) if examined else UNEXAMINED,
        frame=shape.frame,
        arbitrary_direction=shape.arbitrary_direction,
        mark=shape.mark,
        warnings=shape.warnings,
        notes=shape.notes,
        unit=shape.unit,
    )


def _summarise_mean(mean: AtomShape) -> Summary:
    masses = row_norms(mean.vectors)
    extent = extent_of(mean, masses)
    return Summary(
        mean.provenance.order,
        mean.dimension,
        mean.count,
        extent,
        bulk=extent,
        strays=0,
        vertex=mean.vertices[mean.count // 2].copy(),
        total=float(mean.vectors[:, 0].sum()),
        directed=True,
        planar=False,
        directions=Directions(mean.provenance.winding),
        frame=mean.frame,
        provenance=mean.provenance,
        mark=mean.mark,
    )


def describe_strays(summary: Summary) -> str:
    return counted(summary.strays, "stray cell" if summary.order else "stray point")


def _weightless(shape: Shape, has_size: bool) -> KdcliError:
    if has_size:
        return KdcliError("it has no mass, since its weights are 0; drop the weights, or the shape")
    return KdcliError(
        f"it has no mass, since every cell has a {_SIZES.get(shape.order, 'volume')} of 0; "
        "`--kind points` takes its vertices"
    )
