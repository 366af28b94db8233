"""Which way a shape winds, whether its directions are mixed, and how to turn it outward."""

from typing import NamedTuple

import numpy as np

from kdcli.arrays import Bools, Floats, Ints
from kdcli.runtime.jit import jit
from kdcli.shapes import topology
from kdcli.shapes.cells import Extent, cell_masses, cell_vectors, extent_of
from kdcli.shapes.shape import Shape

OUTWARD, UNDECIDED, INWARD = 1, 0, -1
# Sound scans reach 0.4%.
MOST_DISAGREEMENT = 0.02
FEWEST_STRANDS = 5
MOST_REVERSED_STRANDS = 0.2
_MOST_CONTAINERS = 64


class Directions(NamedTuple):
    winding: int = UNDECIDED
    disagreement: float = 0.0  # the share of the area that winds against its neighbours
    reversed_strands: float = 0.0  # the share of a bundle's fibres that run against the rest


def directions_of(shape: Shape, masses: Floats, extent: Extent) -> Directions:
    normals = _outer_normals(shape, extent)
    winding = UNDECIDED
    if normals is not None:
        whole = np.zeros(shape.count, np.int64)
        winding = int(_windings(shape, normals, whole, extent.centroid[None])[0])
    return Directions(winding, _disagreement(shape, masses), _reversed_strands(shape))


def turned_outward(shape: Shape) -> Shape:
    """Mend faces that disagree, then turn each part that clearly winds inward.

    A part inside another keeps its direction relative to it, as the wall of a cavity should.
    """
    masses = cell_masses(shape)
    extent, parts = extent_of(shape, masses), np.zeros(shape.count, np.int64)
    if shape.cells is not None and shape.order <= 2:
        cells = topology.welded(shape.vertices, shape.cells)
        parts, turned = topology.find_parts(cells, masses)
        if shape.order == 1:
            # Only a loop has one right way round: branches may leave a root in both directions.
            loose = (np.bincount(cells.ravel())[cells] != 2).any(axis=1)
            turned &= np.bincount(parts, loose)[parts] == 0
        shape = _reversed(shape, turned)
    normals = _outer_normals(shape, extent)
    if normals is None:
        return shape
    anchors = _anchors(shape)
    part_masses = np.bincount(parts, masses)
    centres = np.stack([np.bincount(parts, masses * axis) for axis in anchors.T], axis=1)
    centres /= np.maximum(part_masses, 1e-300)[:, None]
    windings = _windings(shape, normals, parts, centres)
    whole = _windings(shape, normals, np.zeros_like(parts), extent.centroid[None])[0]
    turn = np.where(windings == UNDECIDED, whole, windings) == INWARD
    if len(turn) > 1:
        low, high = np.full_like(centres, np.inf), np.full_like(centres, -np.inf)
        corners = shape.vertices[shape.cells]
        np.minimum.at(low, parts, corners.min(axis=1))
        np.maximum.at(high, parts, corners.max(axis=1))
        # Smallest first, so that the outermost container has the last word.
        for part in np.argsort((high - low).sum(axis=1))[-_MOST_CONTAINERS:]:
            if windings[part] != UNDECIDED:
                inside = ((low >= low[part]) & (high <= high[part])).all(axis=1)
                turn[inside] = windings[part] == INWARD
    return _reversed(shape, turn[parts])


def _reversed(shape: Shape, chosen: Bools) -> Shape:
    if not chosen.any():
        return shape
    if shape.cells is None:
        assert shape.normals is not None
        return shape.replace(normals=np.where(chosen[:, None], -shape.normals, shape.normals))
    return shape.replace(cells=np.where(chosen[:, None], shape.cells[:, ::-1], shape.cells))


def _outer_normals(shape: Shape, extent: Extent) -> Floats | None:
    """For a surface in space, or a curve in a plane of constant z. Others have no outside."""
    planar = shape.dimension == 2 or (shape.dimension == 3 and extent.low[2] == extent.high[2])
    if shape.order == 1 and planar:
        return np.ascontiguousarray(cell_vectors(shape)[:, 1::-1] * [1, -1])
    if (shape.order == 2 and shape.dimension == 3) or shape.normals is not None:
        return cell_vectors(shape) if shape.dimension in (2, 3) else None
    return None


def _anchors(shape: Shape) -> Floats:
    return shape.vertices if shape.cells is None else shape.vertices[shape.cells].mean(axis=1)


def _windings(shape: Shape, normals: Floats, parts: Ints, centres: Floats) -> Ints:
    """The sign of each part's cone volume, where the part is closed enough to trust it."""
    cells = np.arange(shape.count)[:, None] if shape.cells is None else shape.cells
    sums = np.zeros((len(centres), 6))
    _cone_sums(shape.vertices, cells, normals, parts, np.ascontiguousarray(centres), sums)
    signed = sums[:, 0] / np.maximum(sums[:, 1], 1e-300)
    openness = np.sqrt((sums[:, 3:] ** 2).sum(axis=1)) / np.maximum(sums[:, 2], 1e-300)
    trusted = (openness <= 0.45) & (np.abs(signed) >= 0.05 + 1.5 * openness)
    return np.asarray(np.sign(signed) * trusted, np.int64)


@jit("void(f8[:, ::1], i8[:, ::1], f8[:, ::1], i8[::1], f8[:, ::1], f8[:, ::1])")
def _cone_sums(
    vertices: Floats, cells: Ints, normals: Floats, parts: Ints, centres: Floats, sums: Floats
) -> None:
    """For each part: the signed and unsigned cone volume, the mass, and the summed normal."""
    for i in range(len(cells)):
        part, corner = np.uint64(parts[i]), np.uint64(cells[i, 0])
        cone = square = 0.0
        for axis in range(normals.shape[1]):
            cone += normals[i, axis] * (vertices[corner, axis] - centres[part, axis])
            square += normals[i, axis] * normals[i, axis]
            sums[part, 3 + axis] += normals[i, axis]
        sums[part, 0] += cone
        sums[part, 1] += abs(cone)
        sums[part, 2] += np.sqrt(square)


def _disagreement(shape: Shape, masses: Floats) -> float:
    if shape.cells is None or shape.order != 2 or not masses.any():
        return 0.0
    if topology.is_sealed(shape.cells, len(shape.vertices)):
        return 0.0
    turned = topology.find_parts(topology.welded(shape.vertices, shape.cells), masses).turned
    return float(masses[turned].sum() / masses.sum())


def _reversed_strands(shape: Shape) -> float:
    cells = shape.cells
    if cells is None or shape.order != 1:
        return 0.0
    if np.count_nonzero(cells[1:, 0] != cells[:-1, 1]) + 1 < FEWEST_STRANDS:
        return 0.0
    labels = topology.strands(topology.welded(shape.vertices, cells))
    tangents = cell_vectors(shape)
    spans = np.stack([np.bincount(labels, axis) for axis in tangents.T], axis=1)
    lengths = np.bincount(labels, np.abs(tangents).sum(axis=1))
    spans = spans[np.abs(spans).sum(axis=1) > 1e-9 * lengths]
    if len(spans) < FEWEST_STRANDS:
        return 0.0
    _, strengths, axes = np.linalg.svd(spans, full_matrices=False)
    if strengths[0] ** 2 <= (strengths**2).sum() / 2:
        return 0.0
    along = spans @ axes[0]
    return int(min((along > 0).sum(), (along < 0).sum())) / len(spans)
