"""What the principal axes mean: real shapes at their ends."""

from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.fitting.pairs import fit_pairs, member_of
from kdcli.fitting.sums import nearest_with_cells, sums_to_fit
from kdcli.prepare.collection import Collection
from kdcli.prepare.resources import Resources
from kdcli.shapes.marks import Mark
from kdcli.shapes.normals import outward_normals
from kdcli.shapes.shape import Shape

DEVIATIONS = 2
USUAL_AXES, MOST_AXES = 2, 6


class End(NamedTuple):
    caption: str
    shape: Shape
    # How far outside the mean each vertex lies or, with no outside, how far from it.
    difference: Floats | None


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
    for n, fitted in enumerate(fit_pairs(pairs, resources)):
        moves = fitted.shape.vertices - mean.vertices
        along = np.linalg.norm(moves, axis=1) if normals is None else (moves * normals).sum(axis=1)
        name = f"pc{n // 2 + 1}_{('minus', 'plus')[n % 2]}"
        caption = f"PC{n // 2 + 1} {'−+'[n % 2]}{DEVIATIONS} SD"
        ends[name] = End(caption, collection.as_result(fitted.shape, name, mark), along)
    return ends


def axis_mark(collection: Collection) -> Mark:
    return collection.mark("axis", collection.members, collection.study_id)


def members_at_ends(collection: Collection, scores: Floats) -> list[End]:
    """The lowest and the highest member on each axis, to draw where no ends were fitted."""
    extremes = np.array([scores.argmin(axis=0), scores.argmax(axis=0)]).T.ravel()
    return [End(m.label, collection.shape(m), None) for m in collection.only(*extremes).members]
