"""The morphospace: the shapes' scores, with the shapes at each axis's ends drawn beside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kdcli.arrays import Floats
from kdcli.measure.principal import Scores
from kdcli.output.plots.drawing import colour_bar, draw_shape
from kdcli.output.plots.figure import new_figure, plain_label, set_title
from kdcli.output.plots.scatter import draw_scores, name_scores
from kdcli.output.plots.views import add_scale_bar, scan_unit, views_of
from kdcli.shapes.normals import has_outside
from kdcli.shapes.shape import Shape

_LONGEST_CAPTION = 24


def morphospace_plot(
    path: Path,
    scores: Scores,
    labels: Sequence[str],
    groups: Sequence[Any] | None,
    title: str,
    ends: Sequence[tuple[str, Shape, Floats | None]],
    sides: Sequence[str] = (),
) -> None:
    """`ends` are the low and the high end of each axis: a caption, a shape, and any colours."""
    with new_figure(path, figsize=(8.2, 7), dpi=200) as figure:
        # M is the map, with PC1's ends (0, 1) below it and PC2's beside it. S is the scale.
        panels = figure.subplot_mosaic("3MMM;.MMM;2MMM;.0S1")
        _draw_ends(panels, ends[:4], sides)
        draw_scores(panels["M"], scores, groups)
        set_title(figure, title)
        name_scores(panels["M"], scores, labels, groups)


def _draw_ends(
    panels: dict[str, Any], ends: Sequence[tuple[str, Shape, Floats | None]], sides: Sequence[str]
) -> None:
    shapes = [shape for _, shape, _ in ends]
    values = [each for _, _, each in ends if each is not None]
    view = views_of(shapes, sides)[0]
    limit = max((float(np.abs(each).max()) for each in values), default=0)
    for name in "S0123":
        panels[name].set_axis_off()
    for number, (caption, shape, colours) in enumerate(ends):
        draw_shape(panels[str(number)], shape, view, colours, limit)
        panels[str(number)].set_title(plain_label(caption, _LONGEST_CAPTION), fontsize=8, pad=2)
    add_scale_bar(panels["0"], view, shapes[0])
    panels["S"].set_title(view.caption and f"seen {view.caption}", fontsize=8, y=0.65)
    if limit:
        label = "outward from the mean" if has_outside(shapes[0]) else "distance from the mean"
        bar = panels["S"].inset_axes((0.05, 0.5, 0.9, 0.07))
        limit *= scan_unit(shapes[0])
        colour_bar(
            panels["S"], limit, f"{label},\nin the scans' units", cax=bar, orientation="horizontal"
        )
        bar.set_xlim(-limit * has_outside(shapes[0]), limit)
