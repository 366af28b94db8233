"""Shapes as named points on a map."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kdcli.arrays import Bools, Floats, Ints
from kdcli.output.plots.figure import LONGEST_LABEL, new_figure, set_title
from kdcli.output.text import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "os^DvP"
_COLOURS = 10
_MOST_IN_LEGEND = 24
_MOST_NAMES_TRIED = 600
# Where a name may stand from its point, in order of preference.
_SIDES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])


def shape_map(
    path: Path,
    points: Floats,
    labels: Sequence[str],
    *,
    groups: Sequence[int] | Ints | None = None,
    highlighted: Sequence[int] | Ints = (),
    title: str,
) -> None:
    """Points (n, 2), coloured by group, with the `highlighted` ringed and named first."""
    points = np.pad(points[:, :2], ((0, 0), (0, max(0, 2 - points.shape[1]))))
    membership = np.zeros(len(points), np.int64) if groups is None else np.asarray(groups)
    ringed = [int(index) for index in highlighted]
    side = min(10.0, 5 + len(points) / 25)
    area = float(np.clip(3000 / len(points), 5, 40))
    with new_figure(path, figsize=(1.25 * side, side)) as figure:
        axes = figure.subplots()
        names = np.unique(membership)
        for rank, name in enumerate(names):
            members = points[membership == name]
            axes.scatter(
                members[:, 0],
                members[:, 1],
                s=area,
                color=f"C{rank % _COLOURS}",
                marker=_MARKERS[rank // _COLOURS % len(_MARKERS)],
                linewidths=0,
                label=f"cluster {name} ({len(members)})",
                rasterized=len(points) > 5000,
            )
        x, y = points[ringed].T
        axes.scatter(x, y, s=area + 80, facecolors="none", edgecolors="black")
        if groups is not None and len(names) <= _MOST_IN_LEGEND:
            figure.legend(loc="outside right center", frameon=False, markerscale=(40 / area) ** 0.5)
        # Equal scales, so that lengths on the page are distances.
        axes.set_aspect("equal", adjustable="datalim")
        axes.margins(0.14)
        axes.set_xlabel(" ")
        set_title(figure, title)

        # Names are placed in pixels, so the layout must be final.
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
        named = _place_names(axes, points, labels, ringed, radius=area**0.5 / 2)
        if named < len(points):
            axes.set_xlabel(f"{len(points):,} shapes, {named} named where there is room")


def _place_names(
    axes: "Axes", points: Floats, labels: Sequence[str], ringed: Sequence[int], radius: float
) -> int:
    """Write the names that fit without covering a name or a point, and count them."""
    size = 8 if len(points) <= 40 else 6
    pixels_per_point = axes.figure.dpi / 72
    centres = axes.transData.transform(points)
    # Boxes are rows of (x, y, half width, half height).
    dots = np.column_stack([centres, np.full_like(centres, radius * pixels_per_point)])
    taken = np.empty((0, 4))
    for index in _naming_order(points, ringed):
        prominent = index in ringed
        text = axes.text(
            0,
            0,
            shortened(labels[index], LONGEST_LABEL),
            fontsize=size + prominent,
            fontweight="bold" if prominent else "normal",
            ha="center",
            va="center",
        )
        half = np.array(text.get_window_extent().size) / 2 + 1
        gap = (radius + (5 if prominent else 1.5)) * pixels_per_point
        # Among few shapes, a name may stand further off, at the end of a line.
        reaches = gap + pixels_per_point * size * np.arange(0, 8 if len(points) <= 60 else 1, 1.3)
        tips = centres[index] + (reaches[:, None, None] * _SIDES).reshape(-1, 2)
        spots = tips + np.tile(_SIDES, (len(reaches), 1)) * half
        inside = ((spots - half >= axes.bbox.min) & (spots + half <= axes.bbox.max)).all(axis=1)
        possible = inside & ~_overlaps(spots, half, taken)
        free = possible & ~_overlaps(spots, half, dots)
        if prominent and not free.any():
            free = possible
            text.set_bbox({"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1})
        if not free.any():
            text.remove()
            continue
        choice = int(free.argmax())
        spot, tip = axes.transData.inverted().transform([spots[choice], tips[choice]])
        text.set_position(spot)
        if choice >= len(_SIDES):
            line = np.transpose([points[index], tip])
            axes.plot(*line, color="0.65", linewidth=0.5, zorder=0, scalex=False, scaley=False)
        taken = np.vstack([taken, [*spots[choice], *half]])
    return len(taken)


def _naming_order(points: Floats, ringed: Sequence[int]) -> Iterable[int]:
    """The highlighted, then from the outside in: outliers are the ones that people ask about."""
    remoteness = np.linalg.norm(points - points.mean(axis=0), axis=1)
    return dict.fromkeys([*ringed, *np.argsort(-remoteness)[:_MOST_NAMES_TRIED].tolist()])


def _overlaps(spots: Floats, half: Floats, boxes: Floats) -> Bools:
    """For a box of this half size at each spot, whether it meets any of `boxes`."""
    meeting = np.abs(spots[:, None] - boxes[:, :2]) < half + boxes[:, 2:]
    return np.asarray(np.any(meeting.all(axis=2), axis=1))
