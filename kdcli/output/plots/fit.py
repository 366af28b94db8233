"""Fits and what they leave, and means."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb

from kdcli.analysis.mean import Mean
from kdcli.analysis.sheets import numbered
from kdcli.arrays import Floats, with_columns
from kdcli.errors import KdcliError
from kdcli.fitting.pairs import Fitted
from kdcli.output.plots.drawing import colour_bar, draw_points, draw_shape, exaggerated
from kdcli.output.plots.figure import LONGEST_LABEL, new_figure, plain_label
from kdcli.output.plots.scatter import GROUP_COLOURS
from kdcli.output.plots.views import View, grid_inches, view_grid, views_of
from kdcli.output.shapes import positions_in_space
from kdcli.output.text import caption, shortened
from kdcli.shapes.nearest import Nearest
from kdcli.shapes.shape import Shape

_WIDTH, _TITLE_INCHES = 8.0, 0.5
_TARGET, _LANDMARK = "#e8b070", (0.0, 0.45, 0.2)


def plot_fits(
    path: Path, fits: Sequence[tuple[Shape, Fitted]], title: str, sides: Sequence[str]
) -> None:
    """A row for each target and its fit, which is coloured by how far it is from the target."""
    targets = [Shape(positions_in_space(target), target.cells) for target, _ in fits]
    gaps = [
        Nearest(target).find(positions_in_space(fitted.shape)).distances
        for target, (_, fitted) in zip(targets, fits, strict=True)
    ]
    limit = float(np.quantile(np.concatenate(gaps), 0.99)) or 1.0
    views = [views_of([fitted.shape, target], sides) for target, fitted in fits]
    heights = [grid_inches(1, own, _WIDTH) for own in views]
    with new_figure(path, (_WIDTH, sum(heights) + _TITLE_INCHES), title) as figure:
        rows = figure.subfigures(len(fits), squeeze=False, height_ratios=heights)[:, 0]
        # Each fit lies where its target does, so each has views of its own.
        for row, own, (target, fitted), left in zip(rows, views, fits, gaps, strict=True):
            [panels] = view_grid(row, 1, own, fitted.shape)
            for axes, view in zip(panels, own, strict=True):
                if target.order < 2:
                    draw_shape(axes, target, view, colour=_TARGET)
                draw_shape(axes, fitted.shape, view, left, limit)
                if len(fitted.points):
                    seen = _visible(fitted, view)[:, None, :2]
                    draw_points(axes, seen, np.array([_LANDMARK]), 0.5, True)
            change = f"D from {fitted.before:.3g} to {fitted.after:.3g}"
            row.suptitle(f"{plain_label(fitted.shape.name)}: {change}", fontsize=9)
            colour_bar(panels, limit, "distance to the target")
            row.axes[-1].set_ylim(0, limit)


def _visible(fitted: Fitted, view: View) -> Floats:
    """The carried landmarks as they are seen, less those that lie behind a surface."""
    points = view.project(with_columns(fitted.points, 3))
    if fitted.shape.order < 2:
        return points
    surface, near = view.project(positions_in_space(fitted.shape)), 0.02 * view.half_size.max()
    in_line = (np.abs(surface[:, :2] - point[:2]).max(axis=1) < near for point in points)
    fronts = [surface[own, 2].max(initial=-np.inf) for own in in_line]
    return np.asarray(points[points[:, 2] + 4 * near > fronts])


def plot_means(
    path: Path, by_group: dict[Any, Mean], sides: Sequence[str], exaggeration: float
) -> None:
    """A row for each mesh, and a last one with all of them over each other."""
    shapes = [mean.mesh for mean in by_group.values() if mean.mesh]
    title = caption(next(iter(by_group.values())).settings)
    if exaggeration != 1:
        if len({shape.count for shape in shapes}) > 1:
            raise KdcliError("these means are too unlike to share a mesh; drop `--exaggerate`")
        shapes = exaggerated(shapes, exaggeration)
        title += f"; differences drawn {exaggeration:g} times as large"
    views, rows = views_of(shapes, sides), len(shapes) + (len(shapes) > 1)
    size = _WIDTH, grid_inches(rows, views, _WIDTH) + _TITLE_INCHES
    with new_figure(path, size, title) as figure:
        grid = view_grid(figure, rows, views, shapes[0])
        colours = [to_rgb(GROUP_COLOURS[n % len(GROUP_COLOURS)]) for n in numbered([*by_group])[1]]
        for row, shape, colour, (name, mean) in zip(
            grid, shapes, colours, by_group.items(), strict=False
        ):
            label = f"{'mean' if name is None else name} ({len(mean.labels)})"
            row[0].set_ylabel(
                shortened(label, LONGEST_LABEL), color=colour if shapes[1:] else "black"
            )
            for axes, view in zip(row, views, strict=True):
                draw_shape(axes, shape, view, colour=colour if shapes[1:] else None)
        if shapes[1:]:
            grid[-1, 0].set_ylabel("all together")
            each = np.repeat(colours, [len(shape.vertices) for shape in shapes], axis=0)
            for axes, view in zip(grid[-1], views, strict=True):
                draw_shape(axes, _joined(shapes), view, colour=each)


def _joined(shapes: Sequence[Shape]) -> Shape:
    """As one shape, so that whichever lies outermost is the one that shows."""
    firsts = np.cumsum([0, *(len(shape.vertices) for shape in shapes)])
    cells = [s.cells + at for s, at in zip(shapes, firsts, strict=False) if s.cells is not None]
    return Shape(
        np.vstack([shape.vertices for shape in shapes]), np.vstack(cells) if cells else None
    )
