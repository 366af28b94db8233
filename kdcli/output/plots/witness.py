"""Two shapes side by side, coloured by their witness function."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from kdcli.analysis.witness import Witness
from kdcli.arrays import Floats
from kdcli.measure.pair import Comparison
from kdcli.output.colours import diverging_colours
from kdcli.output.plots.drawing import colour_bar, draw_points, draw_shape
from kdcli.output.plots.figure import new_figure, plain_label
from kdcli.output.plots.views import grid_inches, view_grid, views_of
from kdcli.output.text import caption
from kdcli.output.witness import FULL_COLOUR, shades_of
from kdcli.shapes.shape import Shape


def witness_plot(path: Path, witness: Witness, result: Comparison, sides: Sequence[str]) -> None:
    """Each shape has a row."""
    shapes, differences = witness.shapes, shades_of(witness, result)
    views, on_a_line = views_of(shapes, sides), all(shape.dimension == 1 for shape in shapes)
    title = f"D = {result.distance:.4g} ({caption(result.settings)})"
    with new_figure(path, (8, 0.5 + grid_inches(2, views, 7)), title) as figure:
        if on_a_line:
            grid = figure.subplots(2, 1, squeeze=False)
        else:
            grid = view_grid(figure, 2, views, shapes[0])
        for row, shape, difference, letter in zip(grid, shapes, differences, "AB", strict=True):
            row[0].set_ylabel(f"{letter}: {plain_label(shape.name)}" if shape.name else letter)
            for axes, view in zip(row, views, strict=True):
                if on_a_line:
                    _draw_graph(axes, shape, difference)
                else:
                    draw_shape(axes, shape, view, difference, FULL_COLOUR)
        label = "more of B  ←  relative difference  →  more of A"
        colour_bar(grid, FULL_COLOUR, label, extend="both")


def _draw_graph(axes: Axes, shape: Shape, difference: Floats) -> None:
    points = np.column_stack([shape.vertices, difference])[:, None]
    draw_points(axes, points, diverging_colours(difference, FULL_COLOUR), 1.0, True)
    axes.axhline(0, color="0.8", linewidth=0.6, zorder=0)
    axes.set_xlabel("x")
