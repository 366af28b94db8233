"""Two shapes side by side, coloured by their witness function."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.output.plots.figure import LONGEST_LABEL, new_figure, set_title
from kdcli.output.text import shortened
from kdcli.output.witness import (
    DIVERGING_COLOURS,
    drawn_cells,
    positions_in_space,
    witness_colours,
    witness_limit,
)
from kdcli.shapes.shape import Shape

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TILT = np.radians(25)  # off the flattest axis, so that depth shows
_LIGHT = np.array([-0.3, 0.4, 0.75**0.5])
_MOST_AS_VECTORS = 5000
_OUTLINE = "0.45"  # the grey of a witness near 0 would be lost on white


def witness_plot(
    path: Path, shapes: Sequence[Shape], values: Sequence[Floats], *, title: str
) -> None:
    """`values` holds the witness at each vertex. Shapes in space are seen from both sides."""
    positions = [positions_in_space(shape) for shape in shapes]
    limit = witness_limit(values)
    pooled = np.concatenate(positions)
    on_a_line = all(shape.dimension == 1 for shape in shapes)
    planar = not np.ptp(pooled[:, 2])
    views = [np.eye(3)] if planar else _views(pooled, np.concatenate(values))
    origin = np.zeros(3) if planar else pooled.mean(axis=0)
    with new_figure(path, figsize=(9, 0.8 + 3.4 * len(views))) as figure:
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import LinearSegmentedColormap, Normalize

        grid = figure.subplots(len(views), len(shapes), squeeze=False, sharex=True, sharey=True)
        for row, view in zip(grid, views, strict=True):
            for axes, shape, vertices, witness in zip(row, shapes, positions, values, strict=True):
                seen = (vertices - origin) @ view.T
                if on_a_line:
                    seen[:, 1] = witness
                    axes.axhline(0, color="0.8", linewidth=0.6, zorder=0)
                    axes.set_xlabel("x")
                else:
                    axes.set_aspect("equal")
                _draw(axes, seen, drawn_cells(shape), witness_colours(witness, limit))
                axes.update_datalim(seen[:, :2])
                axes.autoscale_view()
                axes.locator_params(nbins=5)
                if not planar:
                    axes.set(xticks=[], yticks=[], frame_on=False)
        for axes, shape, letter in zip(grid[0], shapes, "AB", strict=True):
            name = shortened(shape.name, LONGEST_LABEL)
            axes.set_title(f"{letter}: {name}" if name else letter)
        if not planar:
            grid[0, 0].set_ylabel("one side")
            grid[1, 0].set_ylabel("the other side")
        colours = LinearSegmentedColormap.from_list("witness", DIVERGING_COLOURS)
        scale = ScalarMappable(Normalize(-limit, limit), colours)
        figure.colorbar(scale, ax=grid, shrink=0.8, label="more of B  ←  witness  →  more of A")
        set_title(figure, title)


def _views(points: Floats, witness: Floats) -> list[Floats]:
    """Two opposite views, as rows (right, up, towards us); the first faces the witness's peak."""
    centred = points - points.mean(axis=0)
    flattest, middle, longest = np.linalg.eigh(centred.T @ centred)[1].T
    peak = centred[np.abs(witness).argmax()]
    slant = sum(np.copysign(0.5**0.5, axis @ peak) * axis for axis in (middle, longest))
    towards = np.copysign(np.cos(_TILT), flattest @ peak) * flattest + np.sin(_TILT) * slant
    up = np.cross(towards, longest)
    up /= np.copysign(np.linalg.norm(up), up[np.abs(up).argmax()])
    right = np.cross(up, towards)
    return [np.array([right, up, towards]), np.array([-right, up, -towards])]


def _draw(axes: "Axes", seen: Floats, cells: Ints, colours: Floats) -> None:
    """Paint the cells from back to front. mplot3d does the same, but a polygon at a time."""
    cells = cells[np.argsort(seen[cells, 2].sum(axis=1), kind="stable")]
    painter = (_draw_points, _draw_segments, _draw_triangles)[cells.shape[1] - 1]
    painter(axes, seen[cells], colours[cells])


def _draw_points(axes: "Axes", corners: Floats, colours: Floats) -> None:
    axes.scatter(
        corners[:, 0, 0],
        corners[:, 0, 1],
        c=colours[:, 0],
        s=np.clip(20_000 / len(corners), 1.5, 45),
        edgecolors=_OUTLINE,
        linewidths=0.3 if len(corners) <= _MOST_AS_VECTORS else 0,
        rasterized=len(corners) > _MOST_AS_VECTORS,
    )


def _draw_segments(axes: "Axes", corners: Floats, colours: Floats) -> None:
    from matplotlib.collections import LineCollection

    few = len(corners) <= _MOST_AS_VECTORS
    segments = list(corners[..., :2])
    width = float(np.clip(100 / len(corners) ** 0.5, 0.6, 3.5))
    if few:
        axes.add_collection(
            LineCollection(segments, colors=_OUTLINE, linewidths=width + 0.6, capstyle="round")
        )
    axes.add_collection(
        LineCollection(
            segments,
            colors=colours.mean(axis=1),
            linewidths=width,
            capstyle="round",
            rasterized=not few,
        )
    )


def _draw_triangles(axes: "Axes", corners: Floats, colours: Floats) -> None:
    from matplotlib.collections import TriMesh
    from matplotlib.tri import Triangulation

    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    lengths = np.linalg.norm(normals, axis=1)
    # Both sides of a face are lit alike, so that winding does not matter.
    facing = np.abs(normals @ _LIGHT) / np.where(lengths > 0, lengths, 1)
    lit = colours * (0.55 + 0.45 * facing.clip(max=1))[:, None, None]
    x, y, _ = corners.reshape(-1, 3).T
    mesh = Triangulation(x, y, np.arange(len(x)).reshape(-1, 3))
    axes.add_collection(
        TriMesh(mesh, facecolors=lit.reshape(-1, 3), rasterized=True), autolim=False
    )
