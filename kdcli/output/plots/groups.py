"""The figure of `groups`: the morphospace, separation against σ, and where two groups differ."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator

from kdcli.analysis.group_map import GroupMap
from kdcli.analysis.groups import GroupTest
from kdcli.analysis.permanova import SIGNIFICANT
from kdcli.errors import listed
from kdcli.measure.principal import Scores
from kdcli.output.plots.drawing import colour_bar, draw_shape
from kdcli.output.plots.figure import LONGEST_LABEL, new_figure
from kdcli.output.plots.scatter import draw_scores, name_scores
from kdcli.output.plots.views import View, grid_inches, view_grid, views_of
from kdcli.output.text import caption, shortened

_INK, _CHANCE = "#0072B2", "0.6"


def groups_plot(path: Path, test: GroupTest, sides: Sequence[str]) -> None:
    assert test.scores
    found = test.witness if test.witness and test.witness.shape.dimension <= 3 else None
    views, width = views_of([found.shape], sides) if found else [], 9 if test.scales else 7
    heights = [4.8, grid_inches(2, views, width - 1) + 0.5] if found else [4.8]
    design, scores, title = test.design, test.scores, caption(test.settings)
    title += f", after {listed(design.covariates.kinds, 3)}" * bool(design.covariates.kinds)
    title += f": R² = {test.r_squared:.2f}, p = {test.p_value:.3g}"
    with new_figure(path, (width, sum(heights)), title) as figure:
        grid = figure.subfigures(len(heights), squeeze=False, hspace=0.06, height_ratios=heights)
        parts = grid[:, 0]
        if test.scales:
            mosaic = [["map", "variation"], ["map", "accuracy"]][: 2 if test.groups else 1]
            panels = parts[0].subplot_mosaic(mosaic, width_ratios=[1.8, 1])
            _draw_scales(panels["variation"], panels.get("accuracy"), test.scales)
        axes = panels["map"] if test.scales else parts[0].subplots()
        along = "" if test.groups else shortened(str(design.names[0]), LONGEST_LABEL)
        if design.numbers is None:
            draw_scores(axes, scores, [design.names[group] for group in design.groups])
        else:
            scores = scores._replace(points=np.column_stack([design.numbers, scores.points]))
            _draw_trend(axes, scores, along, design.logarithmic)
        if found:
            _draw_map(parts[1], found, views, along)
        name_scores(axes, scores, test.labels, design.groups.tolist())


def _draw_trend(axes: Axes, scores: Scores, name: str, logarithmic: bool) -> None:
    draw_scores(axes, scores, None)
    numbers, heights = scores.points.T
    axes.plot(*np.polynomial.Polynomial.fit(numbers, heights, 1).linspace(2), color=_CHANCE)
    axes.set(aspect="auto", ylabel=f"shape, in the direction that goes with {name}")
    axes.set_xlabel(name + " (the logarithm of the radius)" * logarithmic)


def _draw_scales(above: Axes, below: Axes | None, scales: Sequence[GroupTest]) -> None:
    sigmas = np.array([test.sigma for test in scales])
    above.plot(sigmas, [100 * test.r_squared for test in scales], "o-", color=_INK)
    chance = [100 * _r_squared_by_chance(test) for test in scales]
    above.fill_between(sigmas, chance, color=_CHANCE, alpha=0.4, lw=0, label="95% of shuffles")
    above.set(ylabel="R² (%)", ylim=(0, 1.3 * above.get_ylim()[1]))
    above.legend(frameon=False, fontsize=8, loc="upper left")
    if below:
        accuracies = [100 * (test.accuracy or 0) for test in scales]
        below.plot(sigmas, accuracies, "o-", color=_INK, clip_on=False)
        counts = [group.count for group in scales[0].groups]
        guess = 100 * max(counts) / sum(counts)
        below.axhline(guess, color=_CHANCE, ls="--", label="largest group")
        below.set(ylabel="accuracy (%)", ylim=(0, 100))
        below.legend(frameon=False, fontsize=8, loc="lower left")
    (below or above).set_xlabel("σ")
    for axes in filter(None, (above, below)):
        axes.set_xscale("log")
        axes.set_xticks(sigmas, [f"{sigma:g}" for sigma in sigmas])
        axes.minorticks_off()


def _r_squared_by_chance(test: GroupTest) -> float:
    """The test's statistic is R² only for equal groups, so it is brought to R²'s scale."""
    given, limit = test.statistics[0], np.quantile(test.statistics, 1 - SIGNIFICANT)
    return float(min(limit * test.r_squared / given if given else limit, 1))


def _draw_map(figure: SubFigure, found: GroupMap, views: list[View], along: str) -> None:
    """The difference from each side, and then only where it is significant."""
    panels = view_grid(figure, 2, views, found.shape)
    shown = {
        "difference": found.difference,
        f"where p ≤ {SIGNIFICANT}": np.where(found.p_value <= SIGNIFICANT, found.difference, 0),
    }
    for row, (name, values) in zip(panels, shown.items(), strict=True):
        row[0].set_ylabel(name)
        for axes, view in zip(row, views, strict=True):
            draw_shape(axes, found.shape, view, values, found.limit)
    a, b = (shortened(str(name), LONGEST_LABEL) for name in (found.a, found.b))
    relation = "outside" if found.signed else "from"
    if along:
        a, b = f"{along} {found.a:.4g}", f"{along} {found.b:.4g}"
    label = f"how far {a} lies {relation} {b}, in the scans' units"
    colour_bar(
        panels,
        found.limit,
        label,
        orientation="horizontal",
        shrink=0.4,
        aspect=30,
        ticks=MaxNLocator(5, symmetric=True),
    )
    figure.axes[-1].set_xlim(-found.limit * found.signed, found.limit)
