"""The sides that shapes are drawn from. They lie at right angles, along the shapes' own axes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from kdcli.arrays import Floats, row_norms
from kdcli.errors import KdcliError
from kdcli.output.shapes import positions_in_space
from kdcli.shapes.cells import cell_vectors
from kdcli.shapes.shape import TO_OTHER_FRAME, Shape
from kdcli.shapes.strays import box_without_strays

_MARGIN = 1.06
_SAMPLED_VERTICES, _SAMPLED_SHAPES = 5000, 8
_OPEN = 0.15  # a surface is open if its normals sum to this share of its area
# Shapes whose thinnest direction is farther than this from every axis lie askew.
_ASKEW = math.cos(math.radians(30))
_ANATOMY = ("right", "left"), ("anterior", "posterior"), ("superior", "inferior")  # in RAS


class View(NamedTuple):
    """Where shapes are seen from, and the box that holds them all."""

    directions: Floats  # rows: right, up, towards us
    centre: Floats
    half_size: Floats  # half the width and half the height
    planar: bool  # then the picture's axes are the shapes' own x and y
    caption: str

    def project(self, points: Floats) -> Floats:
        """(n, 3) -> (n, 3): right, up and towards us."""
        return points if self.planar else (points - self.centre) @ self.directions.T


def views_of(shapes: Sequence[Shape], sides: Sequence[str] = ()) -> list[View]:
    """For shapes that share a frame: from these sides, or else from three, the broadest first."""
    # Of many shapes, some vertices of each will do, since the box has a margin.
    step = len(shapes) // _SAMPLED_SHAPES + 1
    positions = [positions_in_space(s)[:: min(step, len(s.vertices) // 500 + 1)] for s in shapes]
    planar = all((each[:, 2] == positions[0][0, 2]).all() for each in positions)
    # A point at -99999 would shrink all the rest to a dot.
    shown = [
        p[((p >= low) & (p <= high)).all(axis=1)]
        for p in positions
        for low, high in [box_without_strays(p)]
    ]
    views = []
    for caption, directions in (
        {"": np.eye(3)} if planar else _sides(shapes, shown, sides)
    ).items():
        seen = [directions @ each.T for each in shown]
        low = np.min([each.min(axis=1) for each in seen], axis=0)
        high = np.max([each.max(axis=1) for each in seen], axis=0)
        half_size = _MARGIN * (high - low)[:2] / 2
        half_size = np.maximum(half_size, 0.05 * half_size.max() or 1.0)
        views.append(View(directions, (low + high) / 2 @ directions, half_size, planar, caption))
    return views


def _sides(
    shapes: Sequence[Shape], points: Sequence[Floats], asked: Sequence[str]
) -> dict[str, Floats]:
    """Each side's caption, and its rows: right, up and towards us."""
    sample = np.concatenate([each[:: len(each) // _SAMPLED_VERTICES + 1] for each in points])
    spread, frame = np.cov(sample.T, bias=True), shapes[0].frame
    named = {
        f"{sign}{axis}": row * float(f"{sign}1")
        for axis, row in zip("xyz", np.eye(3), strict=True)
        for sign in "+-"
    }
    if frame:
        rows = np.eye(3) * (TO_OTHER_FRAME if frame == "LPS" else 1)
        named = {
            name: row * (-1) ** n
            for pair, row in zip(_ANATOMY, rows, strict=True)
            for n, name in enumerate(pair)
        } | named
    if unknown := [side for side in asked if side not in named]:
        raise KdcliError(f"these shapes declare no frame, so {unknown[0]} is unknown; use +x, -y…")
    outer = np.mean([_outer_side(shape) for shape in shapes[:_SAMPLED_SHAPES]], axis=0)
    if np.linalg.norm(outer) > _OPEN:  # An open surface is first seen from its outer side.
        spread = spread - spread.trace() * np.outer(outer, outer) / (outer @ outer)
    principal = np.linalg.eigh(spread)[1].T
    is_square = bool(asked) or np.abs(principal[0]).max() > _ASKEW
    # From the thinnest direction to the longest.
    order = np.where(np.abs(principal[0]) > _ASKEW, -np.inf, spread.diagonal())
    axes = np.eye(3)[order.argsort()] if is_square else principal
    axes *= np.sign(axes[range(3), np.abs(axes).argmax(axis=1)])[:, None]
    axes[0] *= -1 if axes[0] @ outer < -_OPEN / 2 else 1
    sides = {}
    for n, towards in enumerate([named[side] for side in asked] or axes):
        # Superior or the thinnest direction is up. If that faces us, the longest lies across.
        up = np.cross(axes[0], axes[2]) if abs(towards @ axes[0]) > 0.5 else axes[0]
        up = named["superior"] if frame and is_square and not towards[2] else up
        name = asked[n] if asked else max(named, key=lambda side: named[side] @ towards)
        caption = f"from {name}" if is_square else ("broad side", "narrow side", "end on")[n]
        sides[caption] = np.array([np.cross(up, towards), up, towards])
    return sides


def _outer_side(shape: Shape) -> Floats:
    """The mean unit normal on the side that bulges, which is 0 for a closed surface."""
    if shape.cells is None or shape.order != 2 or shape.dimension != 3:
        return np.zeros(3)
    normals, corners = cell_vectors(shape), shape.vertices[shape.cells[:, 0]]
    bulge = np.vdot(normals, corners - corners.mean(axis=0))
    return np.asarray(np.copysign(1, bulge) * normals.sum(axis=0) / (row_norms(normals).sum() or 1))


def scan_unit(shape: Shape) -> float:
    """One unit of the shape's coordinates, in the scans' units."""
    mark = shape.mark
    return mark.size if mark and mark.poses.startswith(("scale", "similarity")) else 1.0


def add_scale_bar(axes: Any, view: View, shape: Shape) -> None:
    """A round length in the scans' units, also after an alignment has removed their size."""
    unit = scan_unit(shape)
    most = 0.7 * view.half_size[0] * unit
    power = 10 ** math.floor(math.log10(most))
    length = max(step * power for step in (1, 2, 5) if step * power <= most * (1 + 1e-9))
    label = f"{length:g} mm" if shape.frame else f"{length:g}"
    place = {"bbox_to_anchor": (0, 0), "bbox_transform": axes.transAxes, "borderpad": 0}
    axes.add_artist(
        AnchoredSizeBar(axes.transData, length / unit, label, "upper left", frameon=False, **place)
    )


def view_grid(figure: Any, rows: int, views: Sequence[View], shape: Shape) -> Any:
    """Axes with a column for each view at one scale, with letters, captions and a scale bar."""
    widths = [float(view.half_size[0]) for view in views]
    grid = figure.subplots(rows, len(views), squeeze=False, width_ratios=widths)
    for number, axes in enumerate(grid.flat):
        caption = views[number].caption if number < len(views) else ""
        letter = chr(ord("a") + number % 26) if grid.size > 1 else ""
        axes.set_title(f"{letter}  {caption}", loc="left", fontsize=9)
    add_scale_bar(grid[-1, 0], views[0], shape)
    return grid


def grid_inches(rows: int, views: Sequence[View], width: float) -> float:
    """The height of such a grid, if it is this wide."""
    halves = np.array([view.half_size for view in views])
    return float(rows * (min(width * halves[:, 1].max() / halves[:, 0].sum(), 3.4) + 0.4) + 0.3)
