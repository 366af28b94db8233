"""Fits before and after, and means."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kdcli.analysis.mean import Mean
from kdcli.fitting.pairs import Fitted
from kdcli.output.plots.drawing import draw_shape, view_of
from kdcli.output.plots.figure import LONGEST_LABEL, new_figure, set_title
from kdcli.output.text import caption, shortened
from kdcli.shapes.shape import Shape

_PANEL_INCHES, _TITLE_INCHES = 2.8, 0.35
_TEMPLATE, _TARGET, _TARGET_BEHIND = "#6f9fd0", "#e8b070", "#e0913c"


def plot_fits(
    path: Path, template: Shape, fits: Sequence[tuple[str, Shape, Fitted]], title: str
) -> None:
    """A row for each (label, target, fit). Curves and clouds are drawn over their target."""
    views = [view_of([template, target, fitted.shape]) for _, target, fitted in fits]
    columns = 3 if template.order > 1 or fits[0][1].order > 1 else 2
    aspect = min(max(max(view.half_size[1] / view.half_size[0] for view in views), 0.3), 1.3)
    height = len(fits) * (_PANEL_INCHES * aspect + _TITLE_INCHES) + _TITLE_INCHES
    with new_figure(path, figsize=(columns * _PANEL_INCHES + 0.5, height), dpi=200) as figure:
        grid = figure.subplots(len(fits), columns, squeeze=False)
        for row, view, (label, target, fitted) in zip(grid, views, fits, strict=True):
            panels = ("before", template, fitted.before), ("after", fitted.shape, fitted.after)
            for axes, (when, shape, distance) in zip(row, panels, strict=False):
                if columns == 2:
                    draw_shape(axes, target, view, colour=_TARGET_BEHIND)
                draw_shape(axes, shape, view, colour=_TEMPLATE if columns == 3 else None)
                axes.set_title(f"{when}: D = {distance:.3g}")
            if columns == 3:
                draw_shape(row[2], target, view, colour=_TARGET)
                row[2].set_title(shortened(label, LONGEST_LABEL))
            else:
                row[0].set_ylabel(shortened(label, LONGEST_LABEL), color=_TARGET_BEHIND)
        set_title(figure, title)


def plot_means(path: Path, by_group: dict[Any, Mean]) -> None:
    """A panel for each mesh, all from one side and at one scale."""
    means = [
        (f"{'mean' if name is None else name} ({len(mean.labels)})", mean.mesh)
        for name, mean in by_group.items()
        if mean.mesh
    ]
    title = caption(next(iter(by_group.values())).settings)
    view = view_of([shape for _, shape in means])
    columns = math.ceil(math.sqrt(2 * len(means) - 1))
    rows, side = math.ceil(len(means) / columns), _PANEL_INCHES * (1.8 if len(means) == 1 else 1)
    aspect = min(max(view.half_size[1] / view.half_size[0], 0.3), 1.3)
    size = columns * side, rows * (side * aspect + _TITLE_INCHES) + _TITLE_INCHES
    with new_figure(path, figsize=size, dpi=200) as figure:
        for number, (label, shape) in enumerate(means, 1):
            axes = figure.add_subplot(rows, columns, number)
            draw_shape(axes, shape, view)
            axes.set_title(shortened(label, LONGEST_LABEL))
        set_title(figure, title)
