"""Which way a shape winds, whether its directions are mixed, and how to turn it outward."""

import math
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Bools, Floats, Ints, sums_by, unit_rows
from kdcli.runtime.jit import jit
from kdcli.shapes import topology
from kdcli.shapes.cells import Extent, cell_masses, cell_vectors, extent_of, vertex_sums
from kdcli.shapes.doubling import survey_edges
from kdcli.shapes.shape import AtomShape, Shape

OUTWARD, UNDECIDED, INWARD = 1, 0, -1
# Sound scans reach 0.4%.
MOST_DISAGREEMENT = 0.02
MOST_DOUBLED = 0.1
FEWEST_STRANDS = 5
MOST_REVERSED_STRANDS = 0.2
# A hemisphere has an openness of 0.5, and nothing tells which side of it is the outside.
_MOST_OPENNESS = 0.45
_LEAST_BULGE, _BULGE_PER_OPENNESS = 0.05, 1.5
# Where it is asked to turn shapes, kdcli also trusts any that bulges and is deeper than that.
_DEEP_OPENNESS, CLEAR_BULGE = 0.49, 0.5


class Directions(NamedTuple):
    winding: int = UNDECIDED
    disagreement: float = 0.0  # the share of the mass that runs against its neighbours
    reversed_strands: float = 0.0  # the share of a bundle's fibres that run against the rest
    doubled: float = 0.0  # the share of the mass that is stored in both directions
    bulge: float = 0.0  # from -1 to 1: the signed volume about the centroid, over the unsigned
    thickness: float = 0.0  # of a closed shape: twice what it encloses, over its mass
    openness: float = 0.0  # the length of the sum of the cells' vectors, over their mass


def directions_of(
    shape: Shape, vectors: Floats | None, masses: Floats, extent: Extent
) -> Directions:
    """`vectors` are the cells', if at hand."""
    if shape.order > 2:
        return Directions()
    vectors = cell_vectors(shape) if vectors is None else vectors
    found = _cones(shape, vectors, extent)
    if shape.cells is None:
        return found
    if shape.order == 1 and (shape.traced or (shape.cells[1:, 0] == shape.cells[:-1, 1]).all()):
        return found  # One polyline in order agrees with itself.
    edges = survey_edges(shape, vectors, masses)
    if shape.order == 2 and edges.balanced:
        return found._replace(doubled=edges.doubled)
    cells = topology.welded(shape.vertices, shape.cells)
    if shape.order == 1:
        strands = topology.connected(cells)
        turned, _ = _against_neighbours(shape, cells, masses, strands)
        found = found._replace(reversed_strands=_reversed_strands(strands, vectors, masses))
    else:
        turned = topology.find_parts(cells, masses).turned
    disagreement = float(masses[turned].sum() / masses.sum())
    return found._replace(disagreement=disagreement, doubled=edges.doubled)


def winding_name(winding: int, order: int) -> str:
    names = ("anticlockwise", "clockwise") if order == 1 else ("outward", "inward")
    return "undecided" if winding == UNDECIDED else names[winding == INWARD]


def winding_of(shape: Shape) -> int:
    """OUTWARD (for a curve, anticlockwise), INWARD, or UNDECIDED."""
    extent = extent_of(shape, cell_masses(shape))
    sided = _has_sides(shape, extent)
    return _cones(shape, cell_vectors(shape), extent).winding if sided else UNDECIDED


def turned_outward(shape: Shape) -> Shape:
    """Mend faces that disagree, then turn each part that clearly winds inward.

    A part inside another keeps its direction relative to it, as the wall of a cavity should.
    """
    if isinstance(shape, AtomShape):
        inward = shape.provenance.winding == INWARD
        return shape.replace(vectors=-shape.vectors) if inward else shape
    masses = cell_masses(shape)
    extent, parts = extent_of(shape, masses), np.zeros(shape.count, np.int64)
    if shape.cells is not None and shape.order <= 2:
        cells = topology.welded(shape.vertices, shape.cells)
        if shape.order == 1:
            # A branching curve that is not a rooted tree has no one right way round.
            parts = topology.connected(cells)
            turned, branches = _against_neighbours(shape, cells, masses, parts)
            turned &= ~(branches | shape.traced)
        else:
            parts, turned = topology.find_parts(cells, masses)
        shape = reversed_cells(shape, turned)
    if not _has_sides(shape, extent):
        return shape
    vectors = cell_vectors(shape)
    cones = _cones(shape, vectors, extent)
    deep = cones.openness <= _DEEP_OPENNESS and abs(cones.bulge) >= CLEAR_BULGE
    whole = int(np.sign(cones.bulge)) if deep else cones.winding
    if shape.cells is None or not parts.any():
        return reversed_cells(shape, np.full(shape.count, whole == INWARD))
    members = np.split(parts.argsort(kind="stable"), np.bincount(parts).cumsum()[:-1])
    turn, boxes, decided = np.full(len(members), whole == INWARD), [], []
    for number, chosen in enumerate(members):
        # Fewer cells than this enclose nothing, and a soup of them is not worth a pass each.
        if len(chosen) > shape.order + 1:
            part = shape.replace(cells=shape.cells[chosen], weights=None)
            own = extent_of(part, masses[chosen])
            boxes.append((number, own.low, own.high))
            if winding := _cones(part, vectors[chosen], own).winding:
                decided.append((float((own.high - own.low).sum()), own.low, own.high, winding))
    if decided:
        numbers, lows, highs = map(np.array, zip(*boxes, strict=True))
        # Each part lies in its own box. The smallest go first, so the outermost has the last word.
        for _, low, high, winding in sorted(decided, key=lambda part: part[0]):
            turn[numbers[((lows >= low) & (highs <= high)).all(axis=1)]] = winding == INWARD
    return reversed_cells(shape, turn[parts])


def reversed_cells(shape: Shape, chosen: Bools) -> Shape:
    if not chosen.any():
        return shape
    if shape.cells is None:
        assert shape.normals is not None
        return shape.replace(normals=np.where(chosen[:, None], -shape.normals, shape.normals))
    return shape.replace(cells=np.where(chosen[:, None], shape.cells[:, ::-1], shape.cells))


def _has_sides(shape: Shape, extent: Extent) -> bool:
    """A surface in space and a curve in a plane of constant z have them. So have normals."""
    order, dimension = shape.order, shape.dimension
    if order == 0:
        return shape.normals is not None and dimension in (2, 3)
    if order == 1:
        return dimension == 2 or (dimension == 3 and extent.low[2] == extent.high[2])
    return order == 2 and dimension == 3


def _cones(shape: Shape, vectors: Floats, extent: Extent) -> Directions:
    """What the cones from the centroid to each cell add up to."""
    if not _has_sides(shape, extent):
        return Directions(openness=math.hypot(*np.ones(len(vectors)) @ vectors) / extent.mass)
    cells = np.arange(shape.count)[:, None] if shape.cells is None else shape.cells
    bulge, openness, thickness = _sum_cones(shape.vertices, cells, vectors, extent.centroid)
    # The sign of the volume counts if the shape is closed enough to trust it.
    if openness > _MOST_OPENNESS or abs(bulge) < _LEAST_BULGE + _BULGE_PER_OPENNESS * openness:
        return Directions(bulge=bulge, openness=openness)
    winding = OUTWARD if bulge > 0 else INWARD
    return Directions(winding, bulge=bulge, thickness=thickness, openness=openness)


@jit("UniTuple(f8, 3)(f8[:, ::1], i8[:, ::1], f8[:, ::1], f8[::1])")
def _sum_cones(
    vertices: Floats, cells: Ints, vectors: Floats, centre: Floats
) -> tuple[float, float, float]:
    signed = unsigned = mass = sx = sy = sz = 0.0
    last, is_curve = np.uint64(vectors.shape[1] - 1), cells.shape[1] == 2
    spatial = vectors.shape[1] == 3 and not is_curve
    for i in range(len(cells)):
        at = np.uint64(cells[i, 0])
        x, y, z = vectors[i, 0], vectors[i, 1], vectors[i, last] if spatial else 0.0
        u, v = vertices[at, 0] - centre[0], vertices[at, 1] - centre[1]
        # A curve's outer normal is its tangent, turned clockwise.
        cone = y * u - x * v if is_curve else x * u + y * v
        cone += z * (vertices[at, last] - centre[last])
        signed, unsigned = signed + cone, unsigned + abs(cone)
        mass += math.sqrt(x * x + y * y + z * z)
        sx, sy, sz = sx + x, sy + y, sz + z
    if not mass > 0:
        return 0.0, 1.0, 0.0
    bulge = signed / unsigned if unsigned > 0 else 0.0
    enclosed = abs(signed) / (3 if spatial else 2)
    return bulge, math.sqrt(sx * sx + sy * sy + sz * sz) / mass, 2 * enclosed / mass


def _against_neighbours(
    shape: Shape, cells: Ints, masses: Floats, strands: Ints
) -> tuple[Bools, Bools]:
    """The segments that must turn to agree with their chain, and those in a strand that branches.

    `cells` are welded. In a tree, the chains may leave the root in both directions.
    """
    turned, proper = np.zeros(len(cells), bool), cells[:, 0] != cells[:, 1]
    leaving, arriving = (np.bincount(ends[proper], None, len(shape.vertices)) for ends in cells.T)
    degrees = leaving + arriving
    if not ((degrees == 2) & (leaving != arriving)).any():
        return turned, turned

    def in_a_strand_with(vertices: Bools) -> Bools:
        return np.asarray(np.bincount(strands, vertices[cells].any(axis=1))[strands] > 0)

    branches = in_a_strand_with(degrees > 2)
    rooted = ~(in_a_strand_with(arriving > 1) & in_a_strand_with(leaving > 1))
    turned[proper] = topology.find_parts(cells[proper], masses[proper]).turned
    return turned & ~(rooted & (branches | shape.arbitrary_direction)), branches


def _reversed_strands(strands: Ints, vectors: Floats, masses: Floats) -> float:
    """From each strand's end-to-end vector, if the open ones share a main axis."""
    spans = sums_by(strands, vectors)
    spans = spans[np.abs(spans).sum(axis=1) > 1e-9 * np.bincount(strands, masses)]
    if len(spans) < FEWEST_STRANDS:
        return 0.0
    _, strengths, axes = np.linalg.svd(spans, full_matrices=False)
    if strengths[0] ** 2 <= (strengths**2).sum() / 2:
        return 0.0
    along = spans @ axes[0]
    return int(min((along > 0).sum(), (along < 0).sum())) / len(spans)


def has_outside(shape: Shape) -> bool:
    """A curve in the plane has one, and so has a surface in space."""
    return (shape.order, shape.dimension) in ((1, 2), (2, 3))


def outward_normals(shape: Shape) -> Floats | None:
    """Unit vectors, if there is an outside. That of an open shape is the side that bulges."""
    if not has_outside(shape):
        return None
    shape = turned_outward(shape)
    assert shape.cells is not None
    normals, corners = cell_vectors(shape), shape.vertices[shape.cells[:, 0]]
    if shape.order == 1:
        normals = normals[:, ::-1] * [1, -1]
    sizes = np.linalg.norm(normals, axis=1)
    cone_volume = np.vdot(normals, corners - sizes @ corners / sizes.sum())
    return unit_rows(vertex_sums(shape, np.copysign(1, cone_volume) * normals))
