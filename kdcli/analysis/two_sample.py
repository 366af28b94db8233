"""The kernel two-sample test: could two sets of points come from one distribution?

The statistic is the unbiased estimate of D² between the two distributions: the mean of K over
pairs of distinct points within A, plus that within B, less twice its mean between A and B. The
points are then shuffled between the sets, to see how often chance gives as large a value.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from kdcli.arrays import Bools, Floats
from kdcli.engines.features import squared_distances
from kdcli.errors import KdcliError
from kdcli.kernels.smoothness import smoothness
from kdcli.measure.pair import Comparison, measure_pair
from kdcli.prepare.collection import Collection
from kdcli.prepare.intake import gather
from kdcli.prepare.resources import Resources
from kdcli.runtime.progress import holding, track
from kdcli.runtime.workers import SERIAL
from kdcli.settings import whole_number
from kdcli.shapes.shape import Shape

MOST_PERMUTATIONS = 10_000_000
_POINTS_IN_A_STRIP = 256  # points
_SHUFFLED_AT_ONCE = 2**24  # points times permutations
# Past this many points, an expansion for each shuffle is quicker than the Gram matrix for all.
_MANY_POINTS = 18_000
_TIE = 1e-12  # of the kernel's mean size


@dataclass(frozen=True)
class TwoSampleTest:
    p_value: float
    unbiased_squared_distance: float
    permutations: int
    comparison: Comparison

    def __repr__(self) -> str:
        return (
            f"<TwoSampleTest: p_value {self.p_value:.3g}, unbiased_squared_distance "
            f"{self.unbiased_squared_distance:.4g}, {self.permutations} permutations>"
        )


def permutation_test(
    pair: Collection, permutations: int, seed: int, resources: Resources
) -> TwoSampleTest:
    count = whole_number("`--permutations`", permutations, 1, MOST_PERMUTATIONS)
    rng = np.random.default_rng(whole_number("`--seed`", seed, 0))
    first, second = _samples(pair)
    points, comparison = np.concatenate([first, second]), measure_pair(pair, resources.workers)
    splits = _splits(len(first), len(points), count, rng)
    expands = comparison.settings["engine"] != "direct" and len(points) > _MANY_POINTS
    by_shuffle = expands and not smoothness(pair.discretizer.kernel).rough
    method = _by_expansion if by_shuffle else _by_gram_matrix
    sums = np.concatenate(list(method(points, splits, count + 1, pair, resources)))
    n, m = len(first), len(second)
    means = sums / [n * (n - 1), m * (m - 1), n * m]
    observed, *shuffled = means @ [1, 1, -2]
    as_large = np.count_nonzero(np.array(shuffled) >= observed - _TIE * np.abs(means[0]).sum())
    return TwoSampleTest((1 + int(as_large)) / (1 + count), float(observed), count, comparison)


def _splits(size: int, total: int, count: int, rng: np.random.Generator) -> Iterator[Bools]:
    """Which `size` points make the first set: as observed, and then `count` times at random."""
    yield np.arange(total) < size
    for _ in range(count):
        keys = rng.random(total)  # Taking the least keys is three times as quick as shuffling.
        yield keys < np.partition(keys, size)[size]


def _samples(pair: Collection) -> list[Floats]:
    if pair.settings.align != "none":
        raise KdcliError(
            "`--permutations` cannot go with `--align`: aligned sets are more alike than shuffled "
            "ones, so the p-value would be wrong"
        )
    samples = []
    for member in pair.members:
        shape = pair.shape(member)
        if shape.order or member.summary.provenance or pair.settings.representation_row.directed:
            raise KdcliError(
                f"{member.name} is not taken as plain points, and `--permutations` tests two "
                "samples of points; to test groups of shapes, use `kdcli groups`"
            )
        if shape.weights is not None and np.ptp(shape.weights):
            raise KdcliError(
                f"{member.name}: its points have weights, which `--permutations` cannot shuffle; "
                "give each observation a row, and leave the weights out"
            )
        if shape.count < 2:
            raise KdcliError(
                f"{member.name}: `--permutations` needs two points or more in each set"
            )
        samples.append(shape.vertices)
    return samples


def _by_gram_matrix(
    points: Floats, splits: Iterator[Bools], count: int, pair: Collection, resources: Resources
) -> Iterator[Floats]:
    """For each split, the sums of K over distinct points within A, within B, and between them.

    With z the column that is 1 on A, all three follow from zᵀKz, zᵀK1 and 1ᵀK1. So one product
    of matrices serves many splits, and only the lower triangle of K is ever made.
    """
    size = max(_SHUFFLED_AT_ONCE // len(points), 64)
    starts = range(0, len(points), _POINTS_IN_A_STRIP)
    with track("shuffling", len(starts) * -(-count // size)) as advance:
        while batch := list(islice(splits, size)):
            chosen = np.array([*batch, np.ones(len(points), bool)]).T.astype(float, order="C")
            sums = np.zeros((2, chosen.shape[1]))
            tasks = (partial(_strip_sums, points, chosen, start, pair) for start in starts)
            for strip in resources.workers.local.stream(tasks):
                sums += strip
                advance(1)
            within, touching, total = sums[0, :-1], sums[1, :-1], sums[0, -1]
            yield np.column_stack([within, total - 2 * touching + within, touching - within])


def _strip_sums(points: Floats, chosen: Floats, start: int, pair: Collection) -> Floats:
    """What a strip of rows of the lower triangle adds to zᵀKz and to zᵀK1."""
    rows, discretizer = slice(start, start + _POINTS_IN_A_STRIP), pair.discretizer
    kernel = discretizer.kernel.program(discretizer.sigma)
    product = np.zeros_like(chosen[rows])
    for first in range(0, start + 1, _POINTS_IN_A_STRIP):
        columns = slice(first, first + _POINTS_IN_A_STRIP)
        gram = kernel(squared_distances(points[rows], points[columns]))
        product += (np.tril(gram, -1) if first == start else gram) @ chosen[columns]
    within = 2 * np.einsum("ij,ij->j", chosen[rows], product)
    return np.array([within, product[:, -1] @ chosen[rows] + product.sum(axis=0)])


def _by_expansion(
    points: Floats, splits: Iterator[Bools], count: int, pair: Collection, resources: Resources
) -> Iterator[Floats]:
    """The same sums, from a comparison of each split in linear time."""
    settings = replace(pair.settings, normalize=False)
    each = resources.for_one_worker()
    [peak] = pair.discretizer.kernel.profile(np.zeros(1))

    def sums(chosen: Bools) -> Floats:
        a, b = Shape(points[chosen]), Shape(points[~chosen])
        with holding([]):  # The samples themselves have had their advice.
            found = measure_pair(gather([[a, b]], settings, each), SERIAL)
        within = found.kappa_aa - a.count * peak, found.kappa_bb - b.count * peak
        return np.array([[*within, found.kappa_ab]])

    with track("shuffling", count) as advance:
        for row in resources.workers.local.stream(partial(sums, chosen) for chosen in splits):
            advance(1)
            yield row
