"""The morphospace: the shapes' scores, with the shapes at each axis's ends drawn beside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kdcli.arrays import Floats
from kdcli.measure.principal import Scores
from kdcli.output.plots.drawing import colour_bar, draw_shape, view_of
from kdcli.output.plots.figure import new_figure, set_title
from kdcli.output.plots.scatter import draw_scores, name_scores
from kdcli.output.text import shortened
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
) -> None:
    """`ends` are the low and the high end of each axis: a caption, a shape, and any colours."""
    with new_figure(path, figsize=(8.2, 7), dpi=200) as figure:
        # M is the map, with PC1's ends (0, 1) below it and PC2's beside it. S is the scale.
        panels = figure.subplot_mosaic("3MMM;.MMM;2MMM;.0S1")
        _draw_ends(panels, ends[:4])
        draw_scores(panels["M"], scores, groups)
        set_title(figure, title)
        name_scores(panels["M"], scores, labels, groups)


def _draw_ends(panels: dict[str, Any], ends: Sequence[tuple[str, Shape, Floats | None]]) -> None:
    shapes = [shape for _, shape, _ in ends]
    values = [each for _, _, each in ends if each is not None]
    view = view_of(shapes, values or None)
    limit = max((float(np.abs(each).max()) for each in values), default=0)
    for name in "S0123":
        panels[name].set_axis_off()
    for number, (caption, shape, colours) in enumerate(ends):
        draw_shape(panels[str(number)], shape, view, colours, limit)
        panels[str(number)].set_title(shortened(caption, _LONGEST_CAPTION), fontsize=8, pad=2)
    if limit:
        label = "outward from the mean" if has_outside(shapes[0]) else "distance from the mean"
        bar = panels["S"].inset_axes((0.05, 0.5, 0.9, 0.07))
        colour_bar(panels["S"], limit, label, cax=bar, orientation="horizontal")
        bar.set_xlim(-limit * has_outside(shapes[0]), limit)
