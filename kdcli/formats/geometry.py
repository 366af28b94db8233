"""What a reader finds in a file, and the rules that make a Shape of it or of each part."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdcli.arrays import Bools, Ints
from kdcli.errors import KdcliError, counted, imported, prefixed
from kdcli.formats.cells import Runs, grouped, segments
from kdcli.formats.opening import DAMAGED, Reading, damaged, excerpt
from kdcli.formats.polygons import triangulate
from kdcli.shapes.shape import Shape

# The array in which kdcli's own PLY and VTK files keep weights.
WEIGHT = "kdcli_weight"
NORMALS = (("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z"))  # in PLY and PCD
# Cells that use a smaller share of the vertices may be a dummy, put in to please a mesh viewer.
LEAST_USED_SHARE = 0.1
# A smaller share of faces on vertices that are not finite is a flaw; a larger one is damage.
MOST_LOST_SHARE = 0.001


@dataclass
class Geometry:
    """Vertices (n, d) with the file's cells on them. Weights and normals go with the vertices.

    warnings, notes and details say what was left out, from grave to slight.
    """

    vertices: NDArray[Any]
    faces: Runs | None = None
    lines: Runs | None = None
    weights: NDArray[Any] | None = None
    normals: NDArray[Any] | None = None
    notes: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    cell_weights: NDArray[Any] | None = None  # one for each triangle, or for each segment
    first_index: int = 0  # so that a message quotes an index as the file writes it
    frame: str | None = None  # "LPS" or "RAS", if the file says which way its axes point
    unit: str | None = None  # as in units.py
    traced: bool = False  # as in Shape
    part: str | None = None  # its name, in a file that holds several shapes
    is_scan: bool = False  # Scanners write NaN for a pixel with no reading.

    def check_indices(self) -> None:
        for cells, noun in ((self.faces, "face"), (self.lines, "line")):
            if cells is not None:
                cells.check(len(self.vertices), noun, self.first_index)


def to_shape(found: Geometry, reading: Reading, **facts: Any) -> Shape:
    """Faces win over lines, and lines over points.

    `facts` are keywords for Shape that hold for the whole file, unless its reader found others.
    """
    if not len(found.vertices):
        raise damaged("it holds no vertices")
    found.check_indices()
    faces, lines = Runs.joined([found.faces]), Runs.joined([found.lines])
    has_cells = bool(faces or lines)
    if reading.kind == "points" or not (has_cells or reading.kind in ("curve", "surface")):
        _take_points(found, has_cells, reading.closed)
        cells, weights, normals = None, found.weights, found.normals
    else:
        if faces and (faces := _true_faces(found, faces, lines)):
            cells = _triangles(found, faces, lines, reading)
        else:
            cells = _segments(found, lines or Runs.in_order([len(found.vertices)]), reading)
        found.details += unused_vertices(cells, len(found.vertices), reading)
        weights, normals = found.cell_weights, None
        if weights is None and found.weights is not None:
            weights = (found.weights[cells] / cells.shape[1]).sum(axis=1)
    own: dict[str, Any] = {"frame": found.frame, "unit": found.unit, "traced": found.traced}
    if found.vertices.shape[1:] != (3,):
        facts["frame"] = None
    return Shape(
        found.vertices,
        cells,
        weights,
        normals=normals,
        warnings=tuple(found.warnings),
        notes=tuple(found.notes),
        details=tuple(found.details),
        part=found.part,
        copy=False,
        **(facts | {name: value for name, value in own.items() if value}),
    )


def unused_vertices(cells: Ints, vertex_count: int, reading: Reading) -> list[str]:
    """A remark on the vertices that no cell uses, or a stop if nearly all are such."""
    is_used = np.zeros(vertex_count, bool)
    is_used[cells.reshape(-1)] = True
    used = int(np.count_nonzero(is_used))
    if used < LEAST_USED_SHARE * vertex_count and reading.kind not in ("curve", "surface"):
        raise KdcliError(
            f"its cells use only {used} of its {vertex_count} vertices; `--kind points` takes the "
            f"vertices, and `--kind` {'curve' if cells.shape[1] == 2 else 'surface'} the cells"
        )
    unused = vertex_count - used
    return [f"left out {counted(unused, 'point')} that no cell uses"] if unused else []


def _take_points(found: Geometry, has_cells: bool, closed: bool) -> None:
    if has_cells:
        found.notes.append("took the vertices alone, and left out the cells")
    if closed:
        found.notes.append("ignored `--closed`: these are points; `--kind curve` joins them")
    if found.is_scan and not np.isfinite(found.vertices).all():
        if (lost := _drop_lost_vertices(found)).all():
            raise KdcliError("every point is NaN, which means no reading; check the scan")
        found.notes.append(f"left out {counted(int(lost.sum()), 'NaN row')} (no reading)")
    if found.normals is not None and (unknown := np.isnan(found.normals).any(axis=1)).any():
        # Normal estimation writes NaN for a point with too few neighbours.
        found.normals = np.where(unknown[:, None], 0, found.normals)
        found.notes.append(f"took {counted(int(unknown.sum()), 'NaN normal')} as zero")


def _true_faces(found: Geometry, faces: Runs, lines: Runs | None) -> Runs | None:
    """Those with three corners or more."""
    if not (empty := faces.sizes < 3).any():
        return faces
    if empty.all() and lines is None:
        raise KdcliError("none of its faces has three corners; `--kind points` takes the vertices")
    found.notes.append(f"left out {counted(int(empty.sum()), 'face')} of under three corners")
    return Runs.joined([faces.select(~empty)])


def _triangles(found: Geometry, faces: Runs, lines: Runs | None, reading: Reading) -> Ints:
    if reading.kind == "curve":
        raise KdcliError("this is a surface, which cannot be taken as a curve; drop `--kind curve`")
    if lines is not None:
        left_out = counted(len(segments(lines)), "line segment")
        found.notes.append(f"left out {left_out}, as the file has faces")
    if not np.isfinite(found.vertices).all():
        faces = _without_lost_vertices(found, faces)
    if faces.all_have_size(3):
        return faces.indices.reshape(-1, 3)
    found.vertices = Shape(found.vertices, copy=False).vertices  # checked before any arithmetic
    triangles, crossed = triangulate(found.vertices, faces)
    if crossed:
        found.notes.append(f"split {counted(crossed, 'twisted polygon')} as a fan, which overlaps")
    return triangles


def _without_lost_vertices(found: Geometry, faces: Runs) -> Runs:
    lost = _drop_lost_vertices(found)
    touched = np.logical_or.reduceat(lost[faces.indices], faces.starts)
    if count := int(touched.sum()):
        first = np.flatnonzero(lost)[0] + 1
        if count >= MOST_LOST_SHARE * len(touched):
            raise KdcliError(
                f"{count} of its {len(touched)} faces touch a vertex that is NaN or infinite, "
                f"such as vertex {first}; mend the mesh, or {DAMAGED}"
            )
        found.warnings.append(
            f"left out {counted(count, 'face')} of {len(touched)}, "
            f"for touching a vertex that is NaN or infinite, such as vertex {first}"
        )
    if found.cell_weights is not None and len(found.cell_weights) == len(touched):
        found.cell_weights = found.cell_weights[~touched]
    found.details.append(f"left out {counted(int(lost.sum()), 'NaN or infinite point')}")
    kept = faces.select(~touched)
    return Runs((np.cumsum(~lost) - 1)[kept.indices], kept.sizes)


def _drop_lost_vertices(found: Geometry) -> Bools:
    """Drop those that are NaN or infinite, and say which they were."""
    lost = np.asarray(~np.isfinite(found.vertices).all(axis=1))
    found.vertices = found.vertices[~lost]
    found.weights = None if found.weights is None else found.weights[~lost]
    found.normals = None if found.normals is None else found.normals[~lost]
    return lost


def _segments(found: Geometry, lines: Runs, reading: Reading) -> Ints:
    if reading.kind == "surface":
        raise KdcliError("it has no faces, so it is not a surface; drop `--kind surface`")
    cells = segments(lines)
    if not len(cells):
        raise KdcliError(
            "no polyline has two points; check the blank lines or the id column that "
            "divide them, or use `--kind points`"
        )
    if lone := np.count_nonzero(lines.sizes < 2):
        found.notes.append(f"left out {counted(int(lone), 'polyline')} of fewer than two points")
    if reading.closed and len(closing := _closing_segments(found.vertices, lines)):
        if found.cell_weights is not None:
            raise KdcliError("a closing segment would have no weight; add it, and drop `--closed`")
        return np.concatenate([cells, closing])
    return cells


def _closing_segments(vertices: NDArray[Any], lines: Runs) -> Ints:
    """From the end of each open polyline back to its start."""
    lines = lines.select(lines.sizes > 1)
    ends = lines.indices[np.column_stack([lines.starts + lines.sizes - 1, lines.starts])]
    single = lines.sizes == 2
    if single.any():
        ends = np.concatenate([ends[~single], _chain_ends(vertices, ends[single, ::-1])])
    return np.asarray(ends[(vertices[ends[:, 0]] != vertices[ends[:, 1]]).any(axis=1)])


def _chain_ends(vertices: NDArray[Any], edges: Ints) -> Ints:
    """(last, first) vertex of each open chain, for a polyline that is stored edge by edge."""
    _, firsts, places = np.unique(vertices, axis=0, return_index=True, return_inverse=True)
    edges = firsts[places.reshape(-1)][edges]
    tails, heads = edges[edges[:, 0] != edges[:, 1]].T.tolist()
    following, reached = dict(zip(tails, heads, strict=True)), set(heads)
    if len(following) < len(tails) or len(reached) < len(heads):
        raise KdcliError(
            "its edges branch or run against each other, so there are no ends to join; "
            "drop `--closed`"
        )
    ends = []
    for first in (tail for tail in tails if tail not in reached):
        last = first
        while last in following:
            last = following[last]
        ends.append((last, first))
    return np.array(ends, np.int64).reshape(-1, 2)


def to_shapes(
    content: Geometry | Shape | list[Geometry], reading: Reading, facts: dict[str, Any]
) -> list[Shape]:
    """`facts` are for Shape."""
    if isinstance(content, Shape):
        return [content.replace(**{**facts, "frame": content.frame})]
    if isinstance(content, Geometry):
        content = _polylines(content, reading) if reading.split else [content]
    shapes = []
    for found in _without_lone_points(content):
        with nullcontext() if found.part is None else prefixed(f"part {excerpt(found.part)}"):
            shapes.append(to_shape(found, reading, **facts))
    return shapes


def _polylines(found: Geometry, reading: Reading) -> list[Geometry]:
    """A part for each polyline. A surface or a cloud has no parts, and stays whole."""
    lines = Runs.joined([found.lines])
    if lines is None or found.part is not None or Runs.joined([found.faces]) is not None:
        return [found]
    found.check_indices()
    if lines.all_have_size(2):
        # PLY, GLB and SWC store single edges, and those that hang together are a part.
        edges = lines.indices.reshape(-1, 2)
        labels = imported("kdcli.shapes.topology").connected(edges)
        pieces = []
        for chosen in sorted(grouped(labels).split(), key=lambda chosen: chosen[0]):
            used, local = np.unique(edges[chosen], return_inverse=True)
            weights = None if found.cell_weights is None else found.cell_weights[chosen]
            pieces.append((used, Runs.of_rows(local.reshape(-1, 2)), weights))
    else:
        pieces = [(used, Runs.in_order([len(used)]), None) for used in lines.split()]
    parts = [
        Geometry(
            found.vertices[used],
            lines=None if reading.kind == "points" else cells,
            weights=None if found.weights is None else found.weights[used],
            cell_weights=weights,
            frame=found.frame,
            unit=found.unit,
            part=str(number),
        )
        for number, (used, cells, weights) in enumerate(pieces, 1)
    ]
    parts[0] = replace(parts[0], notes=found.notes, details=found.details, warnings=found.warnings)
    return parts


def _without_lone_points(parts: list[Geometry]) -> list[Geometry]:
    """A polyline of one point is no curve. The other parts keep their numbers."""
    kept = [part for part in parts if len(part.vertices) > (part.lines is not None)]
    if kept and (lone := len(parts) - len(kept)):
        kept[0].notes = [*parts[0].notes, f"left out {counted(lone, 'part')} of under two points"]
        kept[0].details = parts[0].details
    return kept or parts
