"""Principal axes after allowing for covariates, and what axes mean: real shapes at their ends."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kdcli.analysis.covariates import Covariates, Term, scanned_sizes
from kdcli.analysis.regression import Regression
from kdcli.arrays import Floats
from kdcli.embedding.request import Request
from kdcli.embedding.sources import embed_sources
from kdcli.embedding.stored import Embedding
from kdcli.errors import KdcliError
from kdcli.fitting.pairs import fit_pairs, member_of, nearest_with_cells, sums_to_fit
from kdcli.measure.pair import measure_pair
from kdcli.measure.principal import scores_of_vectors
from kdcli.measure.rows import Rows
from kdcli.prepare.collection import Collection
from kdcli.prepare.members import Member
from kdcli.prepare.resources import Resources
from kdcli.runtime.progress import warn
from kdcli.settings import Settings
from kdcli.shapes.marks import Mark
from kdcli.shapes.orientation import outward_normals
from kdcli.shapes.shape import Shape

DEVIATIONS = 2
USUAL_AXES, MOST_AXES = 2, 6
_FAR_ENOUGH = 0.9 * DEVIATIONS


class End(NamedTuple):
    caption: str
    shape: Shape
    # How far outside the mean each vertex lies or, with no outside, how far from it.
    difference: Floats | None


def embed_adjusted(
    shapes: Any,
    settings: Settings,
    resources: Resources,
    request: Request,
    like: Any,
    adjust: Sequence[Term],
) -> tuple[Embedding, Collection | None]:
    """As `embed_sources`, or with `adjust` the principal axes of what those columns leave."""
    if not adjust:
        return embed_sources(shapes, settings, resources, request, like)
    if like is not None or request.checked().method not in (None, "pca"):
        raise KdcliError("`--adjust` goes with `--method pca`, and without `--like`")
    every_axis = replace(request, method="pca", dim=None, keeps_axes=False)
    embedding, collection = embed_sources(shapes, settings, resources, every_axis)
    sizes = scanned_sizes(collection.members) if collection else None
    columns = Covariates.of(adjust, embedding.labels, sizes).columns
    model = Regression(columns[:, :0], columns)
    if model.freedom < 1:
        raise KdcliError("these columns would explain everything; name fewer in `--adjust`")
    residuals = Rows([model.adjusted(embedding.features)])
    points, shares = scores_of_vectors(residuals, min(request.dim or model.freedom, model.freedom))
    # No axes are kept, since a new shape's scores would need its covariates too.
    shown = embedding.settings | {"adjust": [term.name for term in adjust]}
    rows = Rows([np.ascontiguousarray(points)])
    adjusted = replace(embedding, rows=rows, variance_shares=shares, axes=None, settings=shown)
    return adjusted, collection


def shapes_along_axes(
    collection: Collection, scores: Floats, dim: int | None, resources: Resources
) -> dict[str, End]:
    """The two ends of each leading axis, under names for their files. All have the same cells."""
    to_mean = np.linalg.norm(scores, axis=1)
    scores = scores[:, : min(dim or USUAL_AXES, MOST_AXES)]
    count, squares = len(scores), (scores**2).sum(axis=0)
    if not squares[0]:
        raise KdcliError("the shapes do not vary, so there are no axes; drop `--axes`")
    varying = squares > collection.settings.tol * squares[0]
    # The unit axis is Σ score · member / Σ score², and the variance is Σ score² / (N - 1).
    steps = DEVIATIONS * scores.T[varying]
    steps /= np.sqrt((count - 1) * squares[varying, None])
    sums = [(1 / count + sign * step).tolist() for step in steps for sign in (-1, 1)]
    targets = sums_to_fit(collection, [[1 / count] * count, *sums], resources)
    start = nearest_with_cells(collection.members, to_mean)
    [central] = fit_pairs([targets.with_members(start, targets.members[0])], resources)
    mean, start = central.shape, member_of(central.shape, collection.settings)
    pairs = [targets.with_members(start, end) for end in targets.members[1:]]
    normals, ends, mark = outward_normals(mean), {}, axis_mark(collection)
    short = []
    for n, fitted in enumerate(fit_pairs(pairs, resources)):
        moves = fitted.shape.vertices - mean.vertices
        along = np.linalg.norm(moves, axis=1) if normals is None else (moves * normals).sum(axis=1)
        name = f"pc{n // 2 + 1}_{('minus', 'plus')[n % 2]}"
        own, opposite = (targets.members[1 + each] for each in (n, n ^ 1))
        reach = _reach(
            targets, member_of(fitted.shape, collection.settings), own, opposite, resources
        )
        deviations = str(DEVIATIONS) if reach >= _FAR_ENOUGH else f"{reach:.1f}"
        short += [f"{name} {deviations}"] if reach < _FAR_ENOUGH else []
        caption = f"PC{n // 2 + 1} {'−+'[n % 2]}{deviations} SD"
        ends[name] = End(caption, collection.as_result(fitted.shape, name, mark), along)
    if short:
        warn(
            f"no real shape lies {DEVIATIONS} standard deviations along some axes, so their ends "
            f"stop short, at {', '.join(short)}; a wider `--sigma` makes the axes straighter"
        )
    return ends


def _reach(
    targets: Collection, end: Member, own: Member, opposite: Member, resources: Resources
) -> float:
    """How many standard deviations a fitted end lies from the mean, towards its own target."""
    to_own, to_opposite, between = (
        measure_pair(targets.with_members(*pair), resources.workers).squared_distance
        for pair in ((end, own), (end, opposite), (own, opposite))
    )
    return max(DEVIATIONS * (to_opposite - to_own) / (between or 1), 0.0)


def axis_mark(collection: Collection) -> Mark:
    return collection.mark("axis", collection.members, collection.study_id)


def members_at_ends(collection: Collection, scores: Floats) -> list[End]:
    """The lowest and the highest member on each axis, to draw where no ends were fitted."""
    extremes = np.array([scores.argmin(axis=0), scores.argmax(axis=0)]).T.ravel()
    return [End(m.label, collection.shape(m), None) for m in collection.only(*extremes).members]
