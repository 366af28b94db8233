"""Shapes drawn on matplotlib axes, plain or coloured by values, from a view that they share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgb

from kdcli.arrays import Floats
from kdcli.output.colours import DIVERGING_COLOURS, diverging_colours
from kdcli.output.plots.raster import surface_image
from kdcli.output.plots.views import View
from kdcli.output.shapes import drawn_cells, positions_in_space
from kdcli.shapes.shape import Shape

_BONE = (0.93, 0.89, 0.80)
_INK = (0.15, 0.25, 0.40)
_OUTLINE = "0.45"  # the grey of a value near 0 would be lost on white
_MOST_AS_VECTORS = 5000
_OVERSAMPLING = 1.5  # pixels painted along each one of the figure's, which smooths the edges


def draw_shape(
    axes: Axes,
    shape: Shape,
    view: View,
    values: Floats | None = None,
    limit: float | None = None,
    *,
    colour: Any = None,
) -> None:
    """Draw a shape, and fit the axes to the view. Call it again to lay another shape on top.

    values, one for each vertex, run from blue at -limit to red at limit (by default their peak).
    colour is a matplotlib colour for the whole shape, or (n, 3) for its vertices.
    """
    if values is not None:
        colour = diverging_colours(values, limit or float(np.abs(values).max()) or 1.0)
    middle = view.project(view.centre)[:2]
    inches = float(max(axes.get_window_extent().size)) / axes.figure.dpi
    paint_shape(axes, shape, view, colour, middle, inches)
    (left, bottom), (right, top) = middle - view.half_size, middle + view.half_size
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    axes.set(xticks=[], yticks=[], frame_on=False)


def paint_shape(
    axes: Axes, shape: Shape, view: View, colour: Any, middle: Floats, inches: float
) -> None:
    """With the view's centre at `middle`, and about this large on the page."""
    seen, cells = view.project(positions_in_space(shape)), drawn_cells(shape)
    seen = seen + np.append(middle - view.project(view.centre)[:2], 0)
    if colour is None:
        colour = _BONE if shape.order > 1 else _INK
    plain = np.ndim(colour) < 2
    colours = np.broadcast_to(to_rgb(colour) if plain else colour, seen.shape)
    if shape.order > 1:
        low, sides = middle - view.half_size, 2 * view.half_size
        pixel = max(sides) / max(inches * axes.figure.dpi * _OVERSAMPLING, 64)
        width, height = np.ceil(sides / pixel).astype(int).tolist()
        image = surface_image((seen - [*low, 0]) / pixel - 0.5, cells, colours, width, height)
        extent = (low[0], low[0] + width * pixel, low[1], low[1] + height * pixel)
        axes.imshow(image, origin="lower", extent=extent)
    else:
        # Strays lie outside the view, where a neighbour may be drawn.
        cells = cells[
            (np.abs(seen[:, :2] - middle) <= view.half_size).all(axis=1)[cells].any(axis=1)
        ]
        cells = cells[np.argsort(seen[cells, 2].sum(axis=1), kind="stable")]
        painter = _draw_segments if shape.order else draw_points
        painter(axes, seen[cells, :2], colours[cells].mean(axis=1), min(inches / 4, 1), not plain)


def draw_points(axes: Axes, corners: Floats, colours: Floats, size: float, edged: bool) -> None:
    few = len(corners) <= _MOST_AS_VECTORS
    axes.scatter(
        corners[:, 0, 0],
        corners[:, 0, 1],
        c=colours,
        s=max(size**2 * min(20_000 / max(len(corners), 1), 45), 0.5),
        edgecolors=_OUTLINE,
        linewidths=0.3 * (few and edged),
        rasterized=not few,
    )


def _draw_segments(axes: Axes, corners: Floats, colours: Floats, size: float, edged: bool) -> None:
    few = len(corners) <= _MOST_AS_VECTORS
    width = max(size * min(100 / max(len(corners), 1) ** 0.5, 3.5), 0.5)
    layers = [(_OUTLINE, width + 0.6)] * (few and edged) + [(colours, width)]
    for colour, thickness in layers:
        lines = LineCollection(
            list(corners), colors=colour, linewidths=thickness, capstyle="round", rasterized=not few
        )
        axes.add_collection(lines)


def colour_bar(axes: Any, limit: float, label: str, **options: Any) -> None:
    """The scale of `draw_shape`, beside one axes or an array of them."""
    colours = LinearSegmentedColormap.from_list("diverging", DIVERGING_COLOURS)
    scale = ScalarMappable(Normalize(-limit, limit), colours)
    np.ravel(axes)[0].figure.colorbar(scale, ax=axes, label=label, **{"shrink": 0.8, **options})


def exaggerated(shapes: Sequence[Shape], times: float) -> list[Shape]:
    """Meshes of one template, each this many times as far from their average."""
    middle = np.mean([shape.vertices for shape in shapes], axis=0)
    return [shape.replace(vertices=middle + times * (shape.vertices - middle)) for shape in shapes]
