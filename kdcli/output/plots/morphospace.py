"""The morphospace: the shapes' scores, with the shapes at each axis's ends drawn beside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kdcli.analysis.morphospace import End, members_at_ends
from kdcli.embedding.stored import Embedding
from kdcli.errors import KdcliError, listed
from kdcli.measure.principal import Scores, scores_of_vectors
from kdcli.output.plots.drawing import colour_bar, draw_shape, exaggerated
from kdcli.output.plots.figure import new_figure, plain_label
from kdcli.output.plots.scatter import draw_scores, name_scores, shape_map
from kdcli.output.plots.views import add_scale_bar, scan_unit, views_of
from kdcli.output.text import caption
from kdcli.prepare.collection import Collection
from kdcli.shapes.orientation import has_outside
from kdcli.shapes.shape import AtomShape

_LONGEST_CAPTION = 24


def plot_embedding(
    path: Path,
    embedding: Embedding,
    groups: Sequence[Any] | None,
    collection: Collection | None,
    ends: Sequence[End],
    sides: Sequence[str],
    exaggeration: float,
) -> None:
    """Without fitted `ends`, the members that lie at the axes' ends are drawn."""
    if embedding.variance_shares is None:
        scores = scores_of_vectors(embedding.rows, 2)
    else:
        scores = Scores(embedding.features[:, :2], embedding.variance_shares[:2])
    title = caption(embedding.settings)
    if exaggeration != 1:
        if not ends:
            raise KdcliError("`--exaggerate` is for the ends of the axes; add `--axes DIR`")
        drawn = exaggerated([end.shape for end in ends], exaggeration)
        ends = [end._replace(shape=shape) for end, shape in zip(ends, drawn, strict=True)]
        title += f", ends drawn {exaggeration:g} times as far"
    if not ends and collection and len(embedding) > 2:
        ends = members_at_ends(collection, scores.points)
    if adjusted := embedding.settings.get("adjust"):
        title += f", after {listed(adjusted, 3)}"
    if not ends or any(s.dimension not in (2, 3) or isinstance(s, AtomShape) for _, s, _ in ends):
        shape_map(path, scores, embedding.labels, groups, title)
        return
    with new_figure(path, (8.2, 7), title) as figure:
        # M is the map, with PC1's ends (0, 1) below it and PC2's beside it. S is the scale.
        panels = figure.subplot_mosaic("3MMM;.MMM;2MMM;.0S1")
        _draw_ends(panels, ends[:4], sides)
        draw_scores(panels["M"], scores, groups)
        name_scores(panels["M"], scores, embedding.labels, groups)


def _draw_ends(panels: dict[str, Any], ends: Sequence[End], sides: Sequence[str]) -> None:
    """`ends` are the low and the high end of each axis."""
    shapes = [shape for _, shape, _ in ends]
    values = [each for _, _, each in ends if each is not None]
    view = views_of(shapes, sides)[0]
    limit = max((float(np.abs(each).max()) for each in values), default=0)
    for name in "S0123":
        panels[name].set_axis_off()
    for number, (name, shape, colours) in enumerate(ends):
        draw_shape(panels[str(number)], shape, view, colours, limit)
        panels[str(number)].set_title(plain_label(name, _LONGEST_CAPTION), fontsize=8, pad=2)
    add_scale_bar(panels["0"], view, shapes[0])
    panels["S"].set_title(view.caption and f"seen {view.caption}", fontsize=8, y=0.65)
    if limit:
        label = "outward from the mean" if has_outside(shapes[0]) else "distance from the mean"
        bar = panels["S"].inset_axes((0.05, 0.5, 0.9, 0.07))
        limit *= scan_unit(shapes[0])
        label += ",\nin the scans' units"
        colour_bar(panels["S"], limit, label, cax=bar, orientation="horizontal")
        bar.set_xlim(-limit * has_outside(shapes[0]), limit)
