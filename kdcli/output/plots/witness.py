"""Two shapes side by side, coloured by their witness function."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kdcli.arrays import Floats
from kdcli.output.colours import diverging_colours
from kdcli.output.plots.drawing import colour_bar, draw_points, draw_shape, view_of
from kdcli.output.plots.figure import LONGEST_LABEL, new_figure, set_title
from kdcli.output.text import shortened
from kdcli.output.witness import FULL_COLOUR, shades_of
from kdcli.shapes.shape import Shape

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from kdcli.measure.pair import Comparison


def witness_plot(
    path: Path,
    shapes: Sequence[Shape],
    values: Sequence[Floats],
    comparison: "Comparison",
    *,
    title: str,
) -> None:
    """`values` holds the witness at each vertex. Shapes in space are seen from both sides."""
    differences = shades_of(shapes, values, comparison)
    front = view_of(shapes, values)
    views = [front] if front.planar else [front, front.opposite()]
    on_a_line = all(shape.dimension == 1 for shape in shapes)
    with new_figure(path, figsize=(9, 0.8 + 3.4 * len(views)), dpi=200) as figure:
        grid = figure.subplots(len(views), len(shapes), squeeze=False, sharex=True, sharey=True)
        for row, view in zip(grid, views, strict=True):
            for axes, shape, difference in zip(row, shapes, differences, strict=True):
                if on_a_line:
                    _draw_graph(axes, shape, difference)
                else:
                    draw_shape(axes, shape, view, difference, FULL_COLOUR, ticks=view.planar)
        for axes, shape, letter in zip(grid[0], shapes, "AB", strict=True):
            name = shortened(shape.name, LONGEST_LABEL)
            axes.set_title(f"{letter}: {name}" if name else letter)
        if not front.planar:
            grid[0, 0].set_ylabel("one side")
            grid[1, 0].set_ylabel("the other side")
        label = "more of B  ←  relative difference  →  more of A"
        colour_bar(grid, FULL_COLOUR, label, extend="both")
        set_title(figure, title)


def _draw_graph(axes: "Axes", shape: Shape, difference: Floats) -> None:
    points = np.column_stack([shape.vertices, difference])[:, None]
    draw_points(axes, points, diverging_colours(difference, FULL_COLOUR), 1.0, True)
    axes.axhline(0, color="0.8", linewidth=0.6, zorder=0)
    axes.set_xlabel("x")
