"""k-means in the lifted space, where a cluster's centre is its members' mean shape."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kdcli.analysis.sources import matrix_of, open_sides
from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError
from kdcli.kernels.catalogue import find_kernel
from kdcli.measure.matrix import DistanceMatrix
from kdcli.measure.principal import Scores, scores_of_distances, scores_of_vectors, squared_matrix
from kdcli.measure.rows import Rows
from kdcli.prepare.resources import Resources
from kdcli.settings import Settings, whole_number

RESTARTS = 10
_MOST_ROUNDS = 300
_COPIES = 4  # of the vectors, at the peak
# |x|² + |c|² - 2 x·c is only rounding below this share of |x|².
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False, repr=False)
class Clusters:
    """What `kdcli.cluster` found. Its docstring describes the fields."""

    labels: list[str]
    assignments: Ints  # from 1, in order of first appearance
    distances: Floats  # to the cluster's mean
    central: Ints  # each cluster's member nearest to its mean
    settings: dict[str, Any]
    scores: Scores | None = None  # for a picture

    def __repr__(self) -> str:
        sizes = np.array2string(np.bincount(self.assignments)[1:], threshold=12, separator=", ")
        return f"<Clusters of {len(self.labels)} shapes, with sizes {sizes}>"


class _Vectors:
    """The shapes as vectors, where those are shorter than a row of the matrix."""

    def __init__(self, points: Floats) -> None:
        # About the mean, one very heavy shape would take the digits of all the others.
        self.points = points - np.median(points[:: len(points) // 100 + 1], axis=0)
        self._lengths = np.einsum("ij,ij->i", self.points, self.points)

    def to_members(self, members: Ints) -> Floats:
        return self._to(self.points[members])

    def to_means(self, weights: Floats) -> Floats:
        return self._to(weights @ self.points)

    def to_own_means(self, weights: Floats, assignments: Ints) -> Floats:
        offsets = self.points - (weights @ self.points)[assignments]
        return np.asarray(np.einsum("ij,ij->i", offsets, offsets))

    def _to(self, centres: Floats) -> Floats:
        squared = self._lengths + (centres**2).sum(axis=1)[:, None] - 2 * centres @ self.points.T
        return np.where(squared > _ROUNDING * self._lengths, squared, 0.0)

    def plane(self) -> Scores:
        return scores_of_vectors(Rows([self.points]), 2)


@dataclass(frozen=True)
class _Distances:
    """The shapes as their matrix of D². Each method gives D², with a column for each shape."""

    squared: Floats
    kernel: str

    def to_members(self, members: Ints) -> Floats:
        return self.squared[members]

    def to_means(self, weights: Floats) -> Floats:
        """The mean of D² to a cluster's members is D² to their mean, plus their variance."""
        means = weights @ self.squared
        variances: Floats = (means * weights).sum(axis=1, keepdims=True) / 2
        return np.maximum(means - variances, 0)

    def to_own_means(self, weights: Floats, assignments: Ints) -> Floats:
        return self.to_means(weights)[assignments, np.arange(len(assignments))]

    def plane(self) -> Scores:
        return scores_of_distances(self.squared, 2, self.kernel)


def find_clusters(
    given: Any,
    settings: Settings,
    resources: Resources,
    count: int,
    seed: int,
    with_scores: bool = False,
) -> Clusters:
    count, seed = whole_number("`--clusters`", count, 1), whole_number("`--seed`", seed, 0)
    matrix = matrix_of(open_sides([given], settings, resources), resources)
    if count > (size := len(matrix.labels)):
        raise KdcliError(f"there cannot be {count} clusters of {size} shapes; lower `--clusters`")
    # Finding the axes also refuses a kernel under which these shapes are not vectors.
    with_scores |= not find_kernel(matrix.settings["kernel"]).definite
    shapes = _as_points(matrix, with_scores)
    scores = shapes.plane() if with_scores else None
    tasks = [partial(_k_means, shapes, size, count, [seed, n]) for n in range(RESTARTS)]
    _, found = min(resources.workers.local.map(tasks, "clustering"), key=lambda run: run[0])
    _, firsts, numbers = np.unique(found, return_index=True, return_inverse=True)
    assignments = firsts.argsort().argsort()[numbers]
    distances = np.sqrt(shapes.to_own_means(_mean_weights(assignments, count), assignments))
    order = np.lexsort((distances, assignments))
    central = order[np.searchsorted(assignments[order], np.arange(count))]
    return Clusters(matrix.labels, assignments + 1, distances, central, matrix.settings, scores)


def _as_points(matrix: DistanceMatrix, with_scores: bool) -> _Vectors | _Distances:
    size = len(matrix.labels)
    vectors = matrix.space.vectors(min(size, matrix.resources.memory / (8 * _COPIES * size)))
    if vectors is not None:
        return _Vectors(vectors)
    squared = squared_matrix(matrix) if with_scores else squared_matrix(matrix, copies=1)
    return _Distances(squared, matrix.settings["kernel"])


def _mean_weights(assignments: Ints, count: int) -> Floats:
    members = assignments == np.arange(count)[:, None]
    return np.asarray(members / members.sum(axis=1, keepdims=True))


def _k_means(
    shapes: _Vectors | _Distances, size: int, count: int, seed: list[int]
) -> tuple[float, Ints]:
    """Lloyd's rounds from a greedy k-means++ start: the sum of squares, and the assignments."""
    random = np.random.default_rng(seed)
    chosen = [random.integers(size)]
    [nearest] = shapes.to_members(np.array(chosen))
    for _ in range(count - 1):
        odds = (nearest + 1e-300) / (nearest + 1e-300).sum()
        candidates = random.choice(size, 2 + int(np.log(count)), p=odds)
        options = np.minimum(shapes.to_members(candidates), nearest)
        best = options.sum(axis=1).argmin()
        chosen, nearest = [*chosen, candidates[best]], options[best]
    squared, assignments = shapes.to_members(np.array(chosen)), np.full(size, -1)
    for _ in range(_MOST_ROUNDS):
        before, assignments, nearest = assignments, squared.argmin(axis=0), squared.min(axis=0)
        for empty in np.flatnonzero(np.bincount(assignments, minlength=count) == 0):
            spare = np.bincount(assignments)[assignments] > 1
            assignments[np.where(spare, nearest, -1).argmax()] = empty
        if (before == assignments).all():
            break
        squared = shapes.to_means(_mean_weights(assignments, count))
    return float(nearest.sum()), assignments
