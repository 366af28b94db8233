"""Shapes as points on their two leading axes, coloured by group and named where there is room."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial import ConvexHull, QhullError

from kdcli.analysis.sheets import numbered
from kdcli.arrays import Bools, Floats, sums_by, with_columns
from kdcli.measure.principal import Scores
from kdcli.output.plots.figure import LONGEST_LABEL, fix_layout, new_figure, plain_label
from kdcli.output.text import shortened

# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers differ too, for print.
GROUP_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^DvP"
_MOST_IN_LEGEND, _LEGEND_COLUMNS = 24, 4
_MOST_OUTLINED = 8
_MOST_NAMES_TRIED = 600
# Among more shapes than this, names would hide the groups, so only the outermost get one.
_MOST_ALL_NAMED, _FEWEST_NAMED, _SHARE_NAMED = 30, 8, 0.06
_MOST_AS_VECTORS = 5000
# Where a name may stand from its point, in order of preference.
_SIDES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])


def shape_map(
    path: Path,
    scores: Scores,
    labels: Sequence[str],
    groups: Sequence[Any] | None,
    title: str,
    highlighted: Sequence[int] = (),
) -> None:
    """Coloured by group, with the `highlighted` ringed and named first."""
    with new_figure(path, (6.6, 5.4), title) as figure:
        axes = figure.subplots()
        draw_scores(axes, scores, groups)
        name_scores(axes, scores, labels, groups, highlighted)


def draw_scores(axes: Axes, scores: Scores, groups: Sequence[Any] | None) -> None:
    points = with_columns(scores.points, 2)
    names, numbers = numbered([""] * len(points) if groups is None else groups)
    handles = []
    for number in range(len(names)):
        members, colour = points[numbers == number], GROUP_COLOURS[number % len(GROUP_COLOURS)]
        x, y = members.T
        style: dict[str, Any] = {"color": colour, "marker": _MARKERS[number % len(_MARKERS)]}
        rasterized = len(points) > _MOST_AS_VECTORS
        handles.append(
            axes.scatter(x, y, _area(points), linewidths=0, rasterized=rasterized, **style)
        )
        if 1 < len(names) <= _MOST_OUTLINED:
            _draw_hull(axes, members, colour)
    if groups is not None and len(names) <= _MOST_IN_LEGEND:
        texts = [shortened(str(name), LONGEST_LABEL) for name in names]
        axes.legend(
            handles,
            [f"{text} ({count})" for text, count in zip(texts, np.bincount(numbers), strict=True)],
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=_LEGEND_COLUMNS if max(map(len, texts)) < 16 else 2,
            frameon=False,
            markerscale=(30 / _area(points)) ** 0.5,
            handletextpad=0.1,
            columnspacing=0.8,
        )
    for number, share in enumerate(scores.variance_shares[:2]):
        (axes.set_xlabel, axes.set_ylabel)[number](f"PC{number + 1} ({share:.1%} of the variance)")
    # Equal scales, so that lengths on the page are distances.
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.12)


def name_scores(
    axes: Axes,
    scores: Scores,
    labels: Sequence[str],
    groups: Sequence[Any] | None,
    ringed: Sequence[int] = (),
) -> None:
    """Ring and name some shapes, and name others that fit. The figure must be otherwise final."""
    points, figure = with_columns(scores.points, 2), axes.get_figure(root=True)
    assert figure
    x, y = points[list(ringed)].T
    axes.scatter(x, y, _area(points) + 80, facecolors="none", edgecolors="black")
    # Names are placed in pixels, so the layout is fixed now.
    fix_layout(figure)
    most, offsets = _MOST_NAMES_TRIED, points
    if groups is not None and len(points) > _MOST_ALL_NAMED:
        # Those far from their own group deserve a look, and not a whole group that stands apart.
        numbers = numbered(groups)[1]
        offsets = points - (sums_by(numbers, points) / np.bincount(numbers)[:, None])[numbers]
        most = min(most, max(_FEWEST_NAMED, int(_SHARE_NAMED * len(points))))
    # The highlighted, then from the outside in: outliers are the ones that people ask about.
    remoteness = np.linalg.norm(offsets - offsets.mean(axis=0), axis=1)
    order = [*ringed, *np.argsort(-remoteness)[:most].tolist()]
    _place_names(axes, points, {index: plain_label(labels[index]) for index in order}, ringed)


def _area(points: Floats) -> float:
    """Of a marker, in square points."""
    return float(np.clip(2000 / len(points), 5, 36))


def _draw_hull(axes: Axes, points: Floats, colour: str) -> None:
    with suppress(QhullError):  # they lie on a line
        corners = points[ConvexHull(points).vertices]
        axes.fill(*corners.T, color=colour, alpha=0.1, linewidth=0, zorder=0)


def _place_names(axes: Axes, points: Floats, names: dict[int, str], ringed: Sequence[int]) -> None:
    """Write the names that fit without covering a name or a point."""
    size, radius = 7, _area(points) ** 0.5 / 2
    pixels_per_point = axes.figure.dpi / 72
    centres = axes.transData.transform(points)
    # Boxes are rows of (x, y, half width, half height).
    dots = np.column_stack([centres, np.full_like(centres, radius * pixels_per_point)])
    taken = np.empty((0, 4))
    for index, name in names.items():
        prominent = index in ringed
        text = axes.text(
            0,
            0,
            name,
            fontsize=size + prominent,
            fontweight="bold" if prominent else "normal",
            color="black" if prominent else "0.3",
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


def _overlaps(spots: Floats, half: Floats, boxes: Floats) -> Bools:
    """For a box of this half size at each spot, whether it meets any of `boxes`."""
    meeting = np.abs(spots[:, None] - boxes[:, :2]) < half + boxes[:, 2:]
    return np.asarray(np.any(meeting.all(axis=2), axis=1))
