"""From what a reader found to the shapes of a file: one, or one for each of its parts."""

from dataclasses import replace
from typing import Any

import numpy as np

from kdcli.errors import KdcliError, imported
from kdcli.formats.cells import Runs, grouped
from kdcli.formats.geometry import Geometry, to_shape
from kdcli.formats.opening import excerpt
from kdcli.formats.reading import Reading
from kdcli.messages import counted
from kdcli.shapes.shape import Shape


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
        try:
            shapes.append(to_shape(found, reading, **facts))
        except KdcliError as error:
            if found.part is None:
                raise
            raise KdcliError(f"part {excerpt(found.part)}: {error.marked}") from error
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
