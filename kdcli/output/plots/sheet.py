"""A contact sheet: every aligned shape from one view, so that a wrong pose stands out."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kdcli.analysis.aligning import Alignment
from kdcli.output.plots.drawing import paint_shape
from kdcli.output.plots.figure import new_figure, plain_label
from kdcli.output.plots.views import views_of
from kdcli.output.text import caption, printable, shortened
from kdcli.runtime.progress import note

_MOST_SHAPES = 200
# In inches.
_CELL, _LARGEST_CELL, _LEAST_WIDTH, _CAPTION, _TITLE = 1.35, 3.0, 7.0, 0.42, 0.4
_LETTERS_PER_INCH = 17
_FLAGGED_SHAPE, _FLAGGED_TEXT = "#f0a070", "#b02a10"


def contact_sheet(path: Path, found: Alignment, sides: Sequence[str]) -> None:
    """Flagged shapes are orange. Of very many, the flagged and the farthest are drawn."""
    title = f"Aligned to {plain_label(found.reference)} ({caption(found.settings)})"
    numbers = range(len(found.labels))
    doubtful = sorted(numbers, key=lambda n: (not found.flags[n], -found.distances[n]))
    chosen = sorted(doubtful[:_MOST_SHAPES])
    if len(chosen) < len(numbers):
        title += f": the {len(chosen)} most doubtful of {len(numbers)}"
        note(f"{path} shows the {len(chosen)} most doubtful shapes")
    shapes = [found.shape(number) for number in chosen]
    view = views_of(shapes, sides)[0]
    title += f", {view.caption}" * bool(view.caption)
    proportion = min(max(float(view.half_size[1] / view.half_size[0]), 0.3), 1.5)
    columns = min(math.ceil(math.sqrt(1.3 * len(shapes) * (proportion + 0.3))), len(shapes))
    rows = math.ceil(len(shapes) / columns)
    cell = min(max(_CELL, _LEAST_WIDTH / columns), _LARGEST_CELL)
    pitch = cell * proportion + _CAPTION
    width, height = columns * cell, rows * pitch + _TITLE
    letters, dpi = int(_LETTERS_PER_INCH * cell), 200 if rows < 8 else 120
    # All share one axes, in the shapes' units, since an axes for each would take seconds to make.
    unit = float((2 * view.half_size / [cell, pitch - _CAPTION]).max())  # to an inch
    with new_figure(path, (width, height), "", layout=None, dpi=dpi) as figure:
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width * unit), ylim=(0, height * unit))
        axes.set_axis_off()
        for place, (number, shape) in enumerate(zip(chosen, shapes, strict=True)):
            row, column = divmod(place, columns)
            across, bottom = (column + 0.5) * cell, (rows - 1 - row) * pitch + _CAPTION
            flag, middle = found.flags[number], np.array([across, bottom + (pitch - _CAPTION) / 2])
            paint_shape(axes, shape, view, _FLAGGED_SHAPE if flag else None, middle * unit, cell)
            roles = ["reference"] * (found.labels[number] == found.reference)
            roles += ["mirrored"] * int(found.mirrored[number])
            lines = [plain_label(found.labels[number], letters), ", ".join(roles), flag]
            figure.text(
                across / width,
                bottom / height,
                "\n".join(shortened(line, letters) for line in lines if line),
                color=_FLAGGED_TEXT if flag else "black",
                fontsize=7,
                ha="center",
                va="top",
            )
        figure.text(0.5, 1 - _TITLE / 2 / height, printable(title), ha="center", fontsize=11)
