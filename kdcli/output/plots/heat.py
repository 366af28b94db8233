"""A matrix as a heat map, with like shapes brought together."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.image import AxesImage
from scipy.cluster.hierarchy import leaves_list, linkage, optimal_leaf_ordering

from kdcli.arrays import Floats, Ints
from kdcli.output.matrices import Matrix
from kdcli.output.plots.figure import new_figure, plain_label
from kdcli.output.text import QUANTITY_NAMES, caption

_LONGEST_SIDE = 11.0  # inches
_SMALLEST_TYPE = 5.0  # points
_MOST_CELLS = 1600  # along a side: about one for each pixel
_MOST_WITH_NUMBERS = 14
_MOST_IN_BEST_ORDER = 500  # the search for it is cubic


def heat_map(path: Path, whole: Matrix) -> None:
    """Of a matrix in one strip. A square one is ordered by average linkage, under its tree."""
    [matrix], quantity = whole.strips, whole.quantity
    height, width = (min(_LONGEST_SIDE, 2.2 + 0.28 * count) for count in matrix.shape)
    row_names = [plain_label(label) for label in whole.rows]
    column_names = [plain_label(label) for label in whole.columns]
    clustered = whole.square and len(matrix) > 2
    size = (
        width + 1.3 + 0.07 * max(map(len, row_names)),
        height + 0.5 + 0.07 * max(map(len, column_names)) + 0.9 * clustered,
    )
    with new_figure(path, size, caption(whole.settings), dpi=150) as figure:
        rows, columns = np.arange(len(row_names)), np.arange(len(column_names))
        if clustered:
            above, axes = figure.subplots(2, sharex=True, height_ratios=[0.9, height])
            rows = columns = _draw_tree(above, _distances(matrix, quantity))
        else:
            axes = figure.subplots()
        shown = matrix[np.ix_(*(each[:: -(-len(each) // _MOST_CELLS)] for each in (rows, columns)))]
        image = axes.imshow(
            shown,
            cmap="viridis" if quantity in ("gram", "cosine") else "viridis_r",
            aspect="auto",
            interpolation="none",
            extent=(-0.5, len(columns) - 0.5, len(rows) - 0.5, -0.5),
        )
        _name_ticks(axes.yaxis, [row_names[row] for row in rows], height, 0)
        _name_ticks(axes.xaxis, [column_names[column] for column in columns], width, 90)
        axes.spines[:].set_visible(False)
        if max(matrix.shape) <= _MOST_WITH_NUMBERS:
            _write_numbers(axes, image, shown)
        figure.colorbar(image, ax=axes, label=QUANTITY_NAMES[quantity], aspect=6 * height)


def _distances(matrix: Floats, quantity: str) -> Floats:
    """The condensed distances that a square matrix of any quantity implies."""
    diagonal = matrix.diagonal()
    pairs = [matrix[row, row + 1 :] for row in range(len(matrix))]
    if quantity in ("gram", "cosine"):
        pairs = [diagonal[row] + diagonal[row + 1 :] - 2 * each for row, each in enumerate(pairs)]
    # A cosine is undefined for a shape of norm 0.
    values: Floats = np.nan_to_num(np.concatenate(pairs), copy=False).clip(0)
    return values if quantity == "distance" else np.sqrt(values)


def _draw_tree(axes: Axes, distances: Floats) -> Ints:
    """Draw the dendrogram and give its leaves' order. SciPy's drawing recurses to its depth."""
    merges = linkage(distances, "average")
    if len(merges) < _MOST_IN_BEST_ORDER:
        merges = optimal_leaf_ordering(merges, distances)
    order: Ints = leaves_list(merges).astype(np.int64)
    nodes = [(float(place), 0.0) for place in np.argsort(order)]
    brackets = []
    for first, second, level, _ in merges:
        left, right = nodes[int(first)], nodes[int(second)]
        brackets.append([left, (left[0], level), (right[0], level), right])
        nodes.append(((left[0] + right[0]) / 2, level))
    axes.add_collection(LineCollection(brackets, colors="0.3", linewidths=0.7))
    axes.set_ylim(0, 1.03 * merges[-1, 2] or 1)
    axes.set_axis_off()
    return order


def _name_ticks(axis: Axis, names: Sequence[str], inches: float, rotation: int) -> None:
    """Name every row that there is room for, in type that can still be read."""
    points_each = 0.85 * 72 * inches / len(names)
    step = math.ceil(_SMALLEST_TYPE / points_each)
    size = min(9, points_each * step)
    axis.set_ticks(range(0, len(names), step), names[::step], fontsize=size, rotation=rotation)
    axis.set_tick_params(length=2 if step > 1 else 0, width=0.4)
    if step > 1:
        axis.set_label_text(f"{len(names):,} shapes, one in {step} named")


def _write_numbers(axes: Axes, image: AxesImage, values: Floats) -> None:
    lightness = image.to_rgba(values)[..., :3] @ [0.3, 0.6, 0.1]
    texts = [f"{each:.0f}" if 1e2 <= abs(each) < 1e5 else f"{each:.3g}" for each in values.flat]
    size = min(8, (28 + 130 / values.shape[1]) / max(map(len, texts)))
    for ((row, column), value), text in zip(np.ndenumerate(values), texts, strict=True):
        ink = "black" if lightness[row, column] > 0.5 or np.isnan(value) else "white"
        axes.text(column, row, text, color=ink, fontsize=size, ha="center", va="center")
