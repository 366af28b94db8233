"""The bulk of a shape: what is left without the few points that lie far from all the others."""

import math

import numpy as np

from kdcli.arrays import Bools, Floats, row_norms
from kdcli.shapes.cells import Extent, extent_of
from kdcli.shapes.shape import Shape
from kdcli.shapes.topology import connected, welded

_FEWEST_POINTS = 8
_MOST_STRAYS = 0.05  # as a share of the points
_SAMPLE = 512
# A point is stray past this many times the distance that holds all but those few. A cell has more
# room, since a drawing may well put few vertices on its largest parts.
_POINTS_REACH, _CELLS_REACH = 6, 30
# Strays of a twentieth of the mass put the box's corner at least this many RMS radii away.
_FAR_CORNER = 3.5
# Unless they stretch a few cells so far that those carry much of the mass.
_HEAVY_CELL = 0.02
# A crumb is a detached part with at most this share of the mass, this many radii beyond the rest.
_MOST_CRUMBS, _CRUMB_GAP = 0.08, 0.5
# A speck has at most this share of the largest part's mass, and all of them this share of the
# whole. They count as strays once any lies this many radii outside the box of the rest.
_SPECK, _MOST_SPECKS, _SPECK_GAP = 0.01, 0.3, 0.1
_SHELLS = 64
_POINTS_TO_SHOW_A_GAP = 200


def bulk_of(
    shape: Shape, masses: Floats, extent: Extent, crumbs: bool, specks: bool = False
) -> tuple[Extent, int]:
    """The extent without strays, and how many points or cells they are.

    With `crumbs`, small parts far from the rest are strays too, and with `specks`, tiny near ones.
    """
    stray = _far_cells(shape, masses, extent)
    if stray is None and crumbs:
        stray = _crumbs(shape, masses, extent)
    if specks and (found := _specks(shape, masses)) is not None:
        stray = found if stray is None else stray | found
    if stray is None or not (rest := np.where(stray, 0, masses)).any():
        return extent, 0
    bulk = extent_of(shape, rest)
    return (bulk, int(np.count_nonzero(masses[stray]))) if bulk.radius else (extent, 0)


def _far_cells(shape: Shape, masses: Floats, extent: Extent) -> Bools | None:
    if shape.count < _FEWEST_POINTS:
        return None
    heavy = max(_HEAVY_CELL, 3 / shape.count) * extent.mass
    stretched = shape.cells is not None and masses[masses.argmax()] > heavy
    if not stretched and _corner(extent, extent.centroid) < _FAR_CORNER * extent.radius:
        return None
    step = -(-shape.count // _SAMPLE)
    sample = (
        shape.vertices[::step] if shape.cells is None else shape.vertices[shape.cells[::step, 0]]
    )
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    distances = np.sort(row_norms(sample - centre))
    usual = distances[-1 - max(int(_MOST_STRAYS * len(sample)), 1)]
    limit = usual * (_CELLS_REACH if shape.order else _POINTS_REACH)
    if not 0 < limit < _corner(extent, centre):
        return None
    far = row_norms(shape.vertices - centre) > limit
    stray = far if shape.cells is None else far[shape.cells].any(axis=1)
    return np.asarray(stray) if stray.any() else None


def _crumbs(shape: Shape, masses: Floats, extent: Extent) -> Bools | None:
    """What lies beyond a wide shell about the centroid that no cell enters."""
    if not extent.radius or (shape.cells is None and shape.count < _POINTS_TO_SHOW_A_GAP):
        return None
    width = _corner(extent, extent.centroid) / _SHELLS
    shells = np.minimum(row_norms(shape.vertices - extent.centroid) / width, _SHELLS).astype(int)
    corners = [shells] if shape.cells is None else [shells[column] for column in shape.cells.T]
    inner, outer = np.minimum.reduce(corners), np.maximum.reduce(corners)
    starting, ending = (np.bincount(ends, masses, _SHELLS + 1) for ends in (inner, outer))
    # For each shell, the mass of the cells that start beyond it, and of those that end before it.
    beyond, before = extent.mass - starting.cumsum(), ending.cumsum() - ending
    empty = before + beyond > (1 - 1e-12) * extent.mass
    gap = empty & (beyond > 1e-12 * extent.mass) & (beyond < _MOST_CRUMBS * extent.mass)
    run = 0
    for shell, is_gap in enumerate(gap.tolist()):
        run = run + 1 if is_gap else 0
        if run * width >= _CRUMB_GAP * extent.radius * (1 if shape.order else 2):
            return np.asarray(inner > shell)
    return None


def _specks(shape: Shape, masses: Floats) -> Bools | None:
    """The tiny detached parts, if some lie outside the rest, as a mask's stray voxels do."""
    if shape.cells is None:
        return None
    parts = connected(welded(shape.vertices, shape.cells))  # STL repeats every vertex.
    sizes = np.bincount(parts, masses)
    tiny = (sizes < _SPECK * sizes.max())[parts]
    if not 0 < masses[tiny].sum() < _MOST_SPECKS * sizes.sum():
        return None
    rest, specks = (extent_of(shape, masses * chosen) for chosen in (~tiny, tiny))
    beyond = np.maximum(rest.low - specks.low, specks.high - rest.high).max()
    return np.asarray(tiny) if beyond > _SPECK_GAP * rest.radius else None


def _corner(extent: Extent, centre: Floats) -> float:
    """The distance to the farthest corner of the box."""
    return math.hypot(*np.maximum(centre - extent.low, extent.high - centre))


def box_without_strays(points: Floats) -> tuple[Floats, Floats]:
    """Its lowest and its highest corner, for a grid or a picture."""
    extent = extent_of(cloud := Shape(points, copy=False), masses := np.ones(len(points)))
    bulk, _ = bulk_of(cloud, masses, extent, crumbs=False)
    return bulk.low, bulk.high
