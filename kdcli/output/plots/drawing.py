"""Shapes drawn on matplotlib axes, plain or coloured by values, from a view that they share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.output.colours import DIVERGING_COLOURS, diverging_colours
from kdcli.output.shapes import drawn_cells, positions_in_space
from kdcli.shapes.cells import cell_vectors
from kdcli.shapes.shape import Shape
from kdcli.shapes.strays import box_without_strays

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BONE = (0.93, 0.89, 0.80)
_INK = (0.15, 0.25, 0.40)
_OUTLINE = "0.45"  # the grey of a value near 0 would be lost on white
_TILT = np.radians(20)  # off the flattest axis, so that depth shows
_OPEN = 0.15  # a surface is open if its normals sum to this share of its area
_MARGIN = 1.06
_MOST_AS_VECTORS = 5000
_SAMPLED_VERTICES, _SAMPLED_SHAPES = 5000, 8
_OVERSAMPLING = 1.5  # pixels painted along each one of the figure's, which smooths the edges


class View(NamedTuple):
    """Where shapes are seen from, and the box that holds them all."""

    directions: Floats  # rows: right, up, towards us
    centre: Floats
    half_size: Floats  # half the width and half the height
    planar: bool  # then the picture's axes are the shapes' own x and y

    def opposite(self) -> "View":
        """From behind."""
        return self._replace(directions=self.directions * [[-1], [1], [-1]])

    def project(self, points: Floats) -> Floats:
        """(n, 3) -> (n, 3): right, up and towards us."""
        return points if self.planar else (points - self.centre) @ self.directions.T


def view_of(shapes: Sequence[Shape], values: Sequence[Floats] | None = None) -> View:
    """One view for shapes that share a frame, with their longest axis across.

    Open surfaces are seen from their outer side. Other shapes are seen from their broad side: the
    one where `values`, at each vertex of each shape, peak, or else the one with more relief.
    """
    positions = [positions_in_space(shape) for shape in shapes]
    planar = all((each[:, 2] == positions[0][0, 2]).all() for each in positions)
    shown = [_without_strays(each) for each in positions]
    peak = None
    if values is not None:
        peak = np.concatenate(positions)[np.abs(np.concatenate(values)).argmax()]
    directions = np.eye(3) if planar else _directions(shapes, shown, peak)
    seen = [directions @ each.T for each in shown]
    low = np.min([each.min(axis=1) for each in seen], axis=0)
    high = np.max([each.max(axis=1) for each in seen], axis=0)
    half_size = _MARGIN * (high - low)[:2] / 2
    half_size = np.maximum(half_size, 0.05 * half_size.max() or 1.0)
    return View(directions, (low + high) / 2 @ directions, half_size, planar)


def _without_strays(points: Floats) -> Floats:
    """A point at -99999 would shrink all the rest to a dot."""
    low, high = box_without_strays(points)
    return points.compress(((points >= low) & (points <= high)).all(axis=1), axis=0)


def _directions(
    shapes: Sequence[Shape], positions: Sequence[Floats], peak: Floats | None
) -> Floats:
    sample = np.concatenate([each[:: len(each) // _SAMPLED_VERTICES + 1] for each in positions])
    centre = sample.mean(axis=0)
    front, middle, longest = np.linalg.eigh((sample - centre).T @ (sample - centre))[1].T
    normals, places = map(np.concatenate, zip(*map(_faces, shapes[:_SAMPLED_SHAPES]), strict=True))
    outer, heights = normals.sum(axis=0), normals @ front
    # The slopes of a valley face the middle, as no part of a convex shape does.
    inwards = heights * (places @ front) - np.einsum("ij,ij->i", normals, places)
    relief = np.sign(inwards.clip(0) @ np.sign(heights)) or 1.0
    peak = relief * front + middle + longest if peak is None else peak - centre
    if np.linalg.norm(outer) > _OPEN * np.linalg.norm(normals, axis=1).sum():
        front = outer / np.linalg.norm(outer)
        longest, middle = (middle, longest) if abs(front @ longest) > 0.9 else (longest, middle)
    else:
        front = np.copysign(1, front @ peak) * front
    slant = sum(np.copysign(0.5**0.5, axis @ peak) * axis for axis in (middle, longest))
    towards = np.cos(_TILT) * front + np.sin(_TILT) * slant
    towards /= np.linalg.norm(towards)
    up = np.cross(towards, longest)
    up /= np.copysign(np.linalg.norm(up), up[np.abs(up).argmax()])
    return np.array([np.cross(up, towards), up, towards])


def _faces(shape: Shape) -> tuple[Floats, Floats]:
    """Each face's normal on the side that bulges, and its place about the centroid."""
    if shape.cells is None or shape.order != 2 or shape.dimension != 3:
        return np.zeros((0, 3)), np.zeros((0, 3))
    normals, corners = cell_vectors(shape), shape.vertices[shape.cells[:, 0]]
    areas = np.linalg.norm(normals, axis=1)
    places = corners - areas @ corners / (areas.sum() or 1)
    return np.copysign(1, np.vdot(normals, places)) * normals, places


def draw_shape(
    axes: "Axes",
    shape: Shape,
    view: View,
    values: Floats | None = None,
    limit: float | None = None,
    *,
    colour: Any = None,
    ticks: bool = False,
) -> None:
    """Draw a shape, and fit the axes to the view. Call it again to lay another shape on top.

    values, one for each vertex, run from blue at -limit to red at limit (by default their peak).
    colour is a matplotlib colour for the whole shape, or (n, 3) for its vertices.
    ticks keeps the axes' frame and numbers, which are the shape's own in a planar view.
    """
    from matplotlib.colors import to_rgb

    seen, cells = view.project(positions_in_space(shape)), drawn_cells(shape)
    if values is not None:
        colour = diverging_colours(values, limit or float(np.abs(values).max()) or 1.0)
    elif colour is None:
        colour = _BONE if shape.order > 1 else _INK
    plain = np.ndim(colour) < 2
    colours = np.broadcast_to(to_rgb(colour) if plain else colour, seen.shape)
    middle = view.project(view.centre)[:2]
    low, high = middle - view.half_size, middle + view.half_size
    inches = float(max(axes.get_window_extent().size)) / axes.figure.dpi
    if shape.order > 1:
        from kdcli.output.plots.raster import surface_image

        pixel = max(high - low) / max(inches * axes.figure.dpi * _OVERSAMPLING, 64)
        width, height = np.ceil((high - low) / pixel).astype(int).tolist()
        image = surface_image((seen - [*low, 0]) / pixel - 0.5, cells, colours, width, height)
        extent = (low[0], low[0] + width * pixel, low[1], low[1] + height * pixel)
        axes.imshow(image, origin="lower", extent=extent)
    else:
        cells = cells[np.argsort(seen[cells, 2].sum(axis=1), kind="stable")]
        painter = _draw_segments if shape.order else draw_points
        painter(axes, seen[cells, :2], colours[cells].mean(axis=1), min(inches / 4, 1), not plain)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    if not ticks:
        axes.set(xticks=[], yticks=[], frame_on=False)


def draw_points(axes: "Axes", corners: Floats, colours: Floats, size: float, edged: bool) -> None:
    few = len(corners) <= _MOST_AS_VECTORS
    axes.scatter(
        corners[:, 0, 0],
        corners[:, 0, 1],
        c=colours,
        s=max(size**2 * min(20_000 / len(corners), 45), 0.5),
        edgecolors=_OUTLINE,
        linewidths=0.3 * (few and edged),
        rasterized=not few,
    )


def _draw_segments(
    axes: "Axes", corners: Floats, colours: Floats, size: float, edged: bool
) -> None:
    from matplotlib.collections import LineCollection

    few = len(corners) <= _MOST_AS_VECTORS
    width = max(size * min(100 / len(corners) ** 0.5, 3.5), 0.5)
    layers = [(_OUTLINE, width + 0.6)] * (few and edged) + [(colours, width)]
    for colour, thickness in layers:
        lines = LineCollection(
            list(corners), colors=colour, linewidths=thickness, capstyle="round", rasterized=not few
        )
        axes.add_collection(lines)


def colour_bar(axes: Any, limit: float, label: str, **options: Any) -> None:
    """The scale of `draw_shape`, beside one axes or an array of them."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import LinearSegmentedColormap, Normalize

    colours = LinearSegmentedColormap.from_list("diverging", DIVERGING_COLOURS)
    scale = ScalarMappable(Normalize(-limit, limit), colours)
    np.ravel(axes)[0].figure.colorbar(scale, ax=axes, label=label, **{"shrink": 0.8, **options})
