"""What was read from each file, for `info`."""

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from kdcli.arrays import row_norms
from kdcli.errors import for_shell
from kdcli.prepare.members import Member
from kdcli.prepare.summary import describe_strays
from kdcli.settings import Settings
from kdcli.shapes import topology
from kdcli.shapes.cells import edge_lengths
from kdcli.shapes.orientation import winding_name
from kdcli.shapes.shape import Shape

# Specimens of one study seldom differ this much in size, and units differ by more.
_ODD_SIZE = 4


def describe(members: Sequence[Member], settings: Settings) -> list[dict[str, Any]]:
    """A record for each member."""
    # Of two shapes that differ in size, the larger is flagged.
    usual = statistics.median_low([member.radius for member in members if member.radius] or [1.0])
    return [_record(member, settings) | {"flag": _flag(member, usual)} for member in members]


def _record(member: Member, settings: Settings) -> dict[str, Any]:
    summary, shape = member.summary, member.shape(settings, member.summary.dimension)
    extent, directions = summary.extent, summary.directions
    return {
        "file": member.name,
        "label": member.label,
        "kind": summary.kind,
        "dimension": summary.dimension,
        "count": summary.count,
        "mass": extent.mass,
        "vertices": len(shape.vertices),
        "frame": summary.frame,
        "bounds": [extent.low.tolist(), extent.high.tolist()],
        "centroid": extent.centroid.tolist(),
        "radius": extent.radius,
        "strays": summary.strays,
        **_cells(shape),
        "weighted": shape.weights is not None,
        "normals": shape.normals is not None,
        "winding": winding_name(directions.winding, summary.order) if summary.directed else None,
        "disagreeing_area": directions.disagreement,
        "reversed_strands": directions.reversed_strands,
        "doubled_area": directions.doubled,
        "left_out": [*map(for_shell, (*shape.warnings, *shape.notes, *shape.details))],
    }


def _cells(shape: Shape) -> dict[str, Any]:
    """Cells are joined wherever their vertices coincide, as some files repeat each vertex."""
    if shape.cells is None:
        return dict.fromkeys(("edge_lengths", "parts", "boundary_length"))
    lengths, cells = edge_lengths(shape), topology.welded(shape.vertices, shape.cells)
    spread = {"min": lengths.min(), "median": np.median(lengths), "max": lengths.max()}
    boundary = None
    if shape.order == 2:
        ends = shape.vertices[topology.boundary_edges(cells)]
        boundary = float(row_norms(ends[:, 1] - ends[:, 0]).sum())
    return {
        "edge_lengths": {name: float(value) for name, value in spread.items()},
        "parts": int(topology.connected(cells).max()) + 1,
        "boundary_length": boundary,
    }


def _flag(member: Member, usual_radius: float) -> str:
    ratio, summary = member.radius / usual_radius, member.summary
    if ratio and not 1 / _ODD_SIZE < ratio < _ODD_SIZE:
        return f"its size is {ratio:.3g} times the median; check its units"
    return f"it has {describe_strays(summary)}, far from the rest" if summary.strays else ""
