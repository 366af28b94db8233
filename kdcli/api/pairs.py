"""Shapes in pairs: their distance, and whether two samples of points differ."""

import os
from functools import partial
from typing import Any, Unpack

from kdcli.analysis.comparing import ask_of_pairs, ask_of_two
from kdcli.analysis.pairing import pair_inputs, read_pairs
from kdcli.analysis.scoring import Pair
from kdcli.analysis.two_sample import TwoSampleTest, permutation_test
from kdcli.api.calling import session, takes_settings
from kdcli.errors import KdcliError
from kdcli.measure.pair import Comparison
from kdcli.settings import Keywords


@takes_settings
def distance(a: Any, b: Any, *, squared: bool = False, **settings: Unpack[Keywords]) -> float:
    """The kernel distance D between two shapes.

    Parameters
    ----------
    a, b : path, Shape, (n, d) array of points, or mesh
    squared : bool
        Give D², which a kernel that is not positive definite can make negative.
    {settings}

    Returns
    -------
    float

    Examples
    --------
    >>> round(kdcli.distance([[0, 0]], [[1, 0]], sigma=1), 4)
    1.1244
    """
    with session(settings) as (options, resources):
        return ask_of_two(a, b, options, resources, Pair.comparison).value(squared)


@takes_settings
def compare(
    a: Any,
    b: Any,
    *,
    metrics: bool = False,
    within: float | None = None,
    **settings: Unpack[Keywords],
) -> Comparison:
    """The distance between two shapes, with their cosine and a bound on the error.

    Parameters
    ----------
    a, b : path, Shape, (n, d) array of points, or mesh
        A nibabel image, or an array with `spacing`, is a label map.
    metrics : bool
        Give `hausdorff`, `hd95`, `mean_distance` and `surface_dice` too.
    within : float, optional
        The tolerance of `surface_dice`. Default: σ.
    {settings}

    Returns
    -------
    Comparison
        With `distance`, `squared_distance`, `cosine`, `norm`, `kappa_aa`, `kappa_bb`, `kappa_ab`,
        `error_bound`, `settings`, and under alignment the `transform` that takes b to a. Where a
        kernel makes D² negative, `distance` is NaN. Label maps have `dice`, `false_parts` and
        `missed_parts` too.

    Examples
    --------
    >>> round(kdcli.compare([[0, 0]], [[1, 0]], sigma=1).cosine, 4)
    0.3679
    """
    with session(settings) as (options, resources):
        ask = partial(Pair.scores, metrics=metrics, within=within)
        return ask_of_two(a, b, options, resources, ask)


@takes_settings
def compare_pairs(
    a: Any = None,
    b: Any = None,
    *,
    pairs: str | os.PathLike[str] | None = None,
    squared: bool = False,
    metrics: bool = False,
    within: float | None = None,
    **settings: Unpack[Keywords],
) -> list[Comparison]:
    """Each shape against its partner, with one σ for all.

    Parameters
    ----------
    a, b : two directories, two files, or two lists of shapes
        The files of directories pair by their paths, less the extension, and lists pair in order.
        The parts of two files pair by name, and a region with no partner meets an empty shape.
        With ``kind="mask"``, an array is a label map whose voxels measure 1.
    pairs : path, optional
        Instead of `a` and `b`, a table that names two files on each row, in columns `a` and `b`.
    squared : bool
        Give D² as the distance.
    metrics, within
        As for `compare`.
    {settings}

    Returns
    -------
    list of named tuples
        Each has `a`, `b`, `case`, `region`, and all else that `compare` gives.
        ``pandas.DataFrame`` makes a table of the list.

    Examples
    --------
    >>> scores = kdcli.compare_pairs([[[0, 0]], [[5, 5]]], [[[1, 0]], [[5, 5]]], sigma=1)
    >>> [round(score.cosine, 4) for score in scores]
    [0.3679, 1.0]
    """
    if [a is None, b is None] != [pairs is not None] * 2:
        raise KdcliError("give a and b, or else pairs")
    with session(settings) as (options, resources):
        inputs = pair_inputs(a, b, options) if pairs is None else read_pairs(pairs)
        ask = partial(Pair.scores, metrics=metrics, within=within)
        rows = ask_of_pairs(inputs, [options], resources, ask)
    return [row._replace(distance=row.value(squared)) for row in rows]


@takes_settings
def two_sample_test(
    a: Any, b: Any, *, permutations: int = 999, seed: int = 0, **settings: Unpack[Keywords]
) -> TwoSampleTest:
    """Whether two sets of points could come from one distribution: the kernel two-sample test.

    Parameters
    ----------
    a, b : path, Shape, or (n, d) array
        Independent points, without weights. The sets may differ in size.
    permutations : int
        How many times the points are shuffled. The least p-value is 1 / (permutations + 1).
    seed : int
        Seeds the shuffles.
    {settings}

    Returns
    -------
    TwoSampleTest
        With `p_value`, `unbiased_squared_distance` (the squared maximum mean discrepancy, which
        can be negative), `permutations`, and the `comparison` of the two sets.

    Examples
    --------
    >>> points = np.random.default_rng(0).normal(size=(200, 2))
    >>> kdcli.two_sample_test(points[:100], points[100:] + 1, sigma=1).p_value
    0.001
    """
    with session(settings) as (options, resources):
        pair = ask_of_two(a, b, options, resources, Pair.collection)
        return permutation_test(pair, permutations, seed, resources)
