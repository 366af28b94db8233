"""Questions about a collection: its poses, distances, neighbours, clusters and groups."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from kdcli.analysis.aligning import Alignment, find_alignment
from kdcli.analysis.clusters import Clusters, find_clusters
from kdcli.analysis.design import PERMUTATIONS, read_sheet
from kdcli.analysis.groups import GroupTest, compare_groups
from kdcli.analysis.neighbours import Neighbours, find_neighbours
from kdcli.analysis.sheets import Labels
from kdcli.analysis.sources import matrix_of, open_sides
from kdcli.api.calling import session, takes_settings
from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.measure.matrix import quantity_of
from kdcli.settings import Keywords, Settings


@takes_settings
def align(
    shapes: Any, *, carry: str | os.PathLike[str] | None = None, **settings: Unpack[Keywords]
) -> Alignment:
    """Turn and shift every shape to one reference, and say how well each fits.

    Here `align` is "rigid" by default; "similarity" also scales each shape to an RMS radius of 1.
    With mirror="auto", left and right may be mixed.

    Parameters
    ----------
    shapes : path, or a list of paths, Shapes or arrays
        A directory stands for the shape files in it.
    carry : path, optional
        A directory with landmarks for each shape, under its name. They come back as `points`.
    {settings}

    Returns
    -------
    Alignment
        `shapes` in their new poses, with their `labels`, `transforms`, `mirrored` and `scales`;
        `distances` and `cosines` to the `reference`; the `coverage` of what most shapes have; and
        `flags`, which name a poor fit, an incomplete shape, a near tie between two poses, or a
        specimen that seems to be there twice.

    Examples
    --------
    >>> found = kdcli.align("sample_data/specimens", align="similarity", mirror="auto")
    >>> len(found.shapes), int(found.mirrored.sum())
    (24, 8)
    """
    with session(settings) as (options, resources):
        return find_alignment(shapes, options, resources, carry)


@takes_settings
def distance_matrix(
    shapes: Any,
    against: Any = None,
    *,
    squared: bool = False,
    gram: bool = False,
    cosine: bool = False,
    **settings: Unpack[Keywords],
) -> Floats:
    """The distances among many shapes, or between two collections.

    Parameters
    ----------
    shapes : list of shapes, directory, (N, n, d) array, or Embedding
        The rows. `kdcli.find_files` gives a directory's files in the rows' order.
    against : the same, optional
        The columns. Without it, they are the rows.
    squared, gram, cosine : bool
        Give D², the inner products or the cosines in place of D.
    {settings}

    Returns
    -------
    ndarray of shape (rows, columns)

    Examples
    --------
    >>> kdcli.distance_matrix("sample_data/solids", sigma=0.4).shape
    (12, 12)
    """
    quantity = quantity_of(squared, gram, cosine)
    with session(settings) as (options, resources):
        given = [shapes] if against is None else [shapes, against]
        return matrix_of(open_sides(given, options, resources), resources).whole(quantity)


@takes_settings
def nearest(
    shapes: Any,
    queries: Any = None,
    *,
    top: int = 5,
    labels: Labels | None = None,
    by: str | None = None,
    strata: Labels | None = None,
    seed: int = 0,
    **settings: Unpack[Keywords],
) -> Neighbours:
    """The shapes that are nearest to each query.

    Parameters
    ----------
    shapes : list of shapes, directory, (N, n, d) array, or Embedding
        The collection to search.
    queries : the same, optional
        Without them, each shape's neighbours are found among the others.
    top : int
        How many neighbours to give.
    labels, by, strata, seed
        The classes of `shapes`, as in `kdcli.groups`.
    {settings}

    Returns
    -------
    Neighbours
        `indices` and `distances` have a row for each of the `queries`; the indices are into
        `labels`. With labels, `predicted` is each query's class, `novelty_p` is the chance that
        a member would lie as far from the rest, `novel` says where that is small, and
        `separation` has `accuracy`, `pseudo_f` and `p_value`.

    Examples
    --------
    >>> found = kdcli.nearest("sample_data/solids", "sample_data/solids/ring_1.obj", sigma=0.4,
    ...                       labels="sample_data/labels/solids.csv")
    >>> found.labels[found.indices[0, 0]], found.predicted
    ('ring_1.obj', ['ring'])
    """
    sheet = read_sheet(labels, by, strata, seed=seed)
    with session(settings) as (options, resources):
        given = [shapes] if queries is None else [queries, shapes]
        return find_neighbours(given, options, resources, top, sheet)


@takes_settings
def cluster(shapes: Any, clusters: int, *, seed: int = 0, **settings: Unpack[Keywords]) -> Clusters:
    """Split a collection into clusters of like shapes, by k-means.

    Parameters
    ----------
    shapes : list of shapes, directory, (N, n, d) array, or Embedding
    clusters : int
        How many to find.
    seed : int
        Seeds the starts.
    {settings}

    Returns
    -------
    Clusters
        `assignments` numbers each shape's cluster from 1, in the order of `labels`. `distances`
        are to the cluster's mean, and `central` holds the index of the shape nearest to each mean.

    Examples
    --------
    >>> kdcli.cluster("sample_data/solids", 3, sigma=0.4).assignments
    array([1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3])
    """
    with session(settings) as (options, resources):
        return find_clusters(shapes, options, resources, clusters, seed)


@takes_settings
def groups(
    shapes: Any,
    labels: Labels | None = None,
    *,
    by: str | None = None,
    along: Labels | None = None,
    adjust: str | Sequence[str] | Mapping[str, Labels] | None = None,
    strata: Labels | None = None,
    sigmas: Sequence[float] | None = None,
    witness: bool = False,
    pair: tuple[Any, Any] | None = None,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
    **settings: Unpack[Keywords],
) -> GroupTest:
    """Test whether groups of shapes differ, by how much, and where.

    Parameters
    ----------
    shapes : list of shapes, directory, (N, n, d) array, or Embedding
    labels : path, data frame, mapping from file to group, or a group for each shape
        A table names the shapes in its column `file`, or else in its first.
    by : str, optional
        The table's column of groups. Default: `label`, or the only other one.
    along : str, mapping, or a number for each shape, optional
        In place of groups, a number that shape may change with, or the name of its column.
        "size" needs no column: it is the logarithm of the RMS radius as scanned.
    adjust : list of str, or a mapping from each name to its values, optional
        Columns to allow for first, which may include "size". Text, and whole numbers with at most
        six values, are classes.
    strata : str, mapping, or a subject for each shape, optional
        The subjects, or the name of their column. Labels are shuffled within subjects where they
        vary within them, and otherwise between whole subjects.
    sigmas : list of float, optional
        Test at each of these σ, with one alignment. A list for `sigma` means the same.
    witness : bool
        Also map where two groups differ, or the change over the range of `along`.
    pair : the names of two groups, optional
        The ones to map, if there are more. It implies `witness`.
    permutations, seed : int
        How many times the labels are shuffled, and the seed for that.
    {settings}

    Returns
    -------
    GroupTest
        `r_squared`, `pseudo_f` and `p_value` are PERMANOVA's, and `dispersion` has PERMDISP's `f`
        and `p_value`. `groups` have `name`, `count` and `disparity`. `pairs` have `a`, `b`,
        `distance`, its `interval`, `p_value` and `adjusted_p_value`. `confusion[i, j]` counts the
        shapes of group i whose nearest neighbour is in group j, and `accuracy` is the share on its
        diagonal. With `along` there are only the first three. If alignment removed the sizes,
        `size` has `p_value` (do the groups differ in size?), `r_squared` and `r_squared_after`.
        With several σ, `scales` has a result for each, `p_value` allows for having tried them
        all, and the rest is that of the `sigma` at which the groups differ most clearly.
        `witness` has the mean `shape` and, at each vertex, `difference` in the scans' units with
        its `p_value`, and `witness` with its `witness_p_value`.

    Examples
    --------
    >>> test = kdcli.groups("sample_data/solids", "sample_data/labels/solids.csv", sigma=0.4)
    >>> [group.name for group in test.groups], test.accuracy, test.p_value < 0.01
    (['knot', 'ring', 'star'], 1.0, True)
    """
    sheet = read_sheet(labels, by, strata, permutations, seed, along, adjust)
    if sheet is None:
        raise KdcliError("labels must say which group each shape is in; or give along")
    if sigmas is not None and settings.get("sigma") is not None:
        raise KdcliError("give sigma or sigmas, not both")
    given: Any = settings.get("sigma") if sigmas is None else sigmas
    widths: list[Any] = np.ravel(given).tolist() or [None]
    settings["sigma"] = widths[0]
    with session(settings) as (options, resources):
        scales = [replace(options, sigma=Settings.of(sigma=width).sigma) for width in widths]
        return compare_groups(shapes, scales, resources, sheet, pair or bool(witness))
