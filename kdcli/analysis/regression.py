"""Shapes, or any values, as a straight-line function of some columns, after allowing for others.

The tested columns' sum of squares is held against what noise alone would give them. That is judged
from each row's own residual, so rows may differ in spread. For groups it is F₂ of Anderson and
others, and for two groups of plain numbers it is Welch's t². What is shuffled is the residuals of
the covariates (Freedman and Lane). A shuffle is an order of the rows or, if it is boolean, says
which rows change their sign.

A `gram` here is -D²/2. That differs from the inner products only by terms that centring removes.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.errors import imported
from kdcli.runtime.workers import Workers

Result = TypeVar("Result")

# Columns run from 0 to 1, so what is left of one below this is rounding.
ROUNDING = 1e-7
# Where nothing varies, the faintest difference would be significant. So this share of the typical
# variance is added at every place.
_VARIANCE_FLOOR = 0.02
# Among few rows, shuffles often tie with the true order, and float32 would not show that.
_FEWEST_FOR_FLOAT32 = 100
_NUMBERS_IN_A_TASK, _MOST_IN_A_BATCH, _PLACES_IN_A_BLOCK = 1 << 19, 64, 512
_LEAST_NOISE = 1e-30  # for values that do not vary at all


class Regression:
    def __init__(self, tested: Floats, covariates: Floats, blocks: Ints | None = None) -> None:
        """Rows are compared only within their block, so each block has its own mean."""
        self.blocks = np.zeros(len(tested), np.int64) if blocks is None else blocks
        self.covariates = _orthonormal(self.centred(covariates))
        self.tested = self.adjusted(tested)
        own = _orthonormal(self.tested)
        self.basis, self.rank = np.hstack([own, self.covariates]), own.shape[1]
        counts = np.bincount(self.blocks)
        self.freedom = len(tested) - len(counts) - self.basis.shape[1]
        # A row pulls the fit towards itself, so its residual shows only this share of its variance.
        self.shown = 1 - 1 / counts[self.blocks] - (self.basis**2).sum(axis=1)
        influence, alone = (own**2).sum(axis=1), self.shown < ROUNDING
        # A row that is alone in its class shows none, and is taken to vary as the others do.
        pooled = influence[alone].sum() / max(self.freedom, 1)
        self.noise_weights = influence / np.where(alone, np.inf, self.shown) + pooled

    @property
    def testable(self) -> bool:
        return bool(self.rank > 0 and self.freedom > 0)

    @property
    def slope(self) -> Floats:
        """The sum of rows that gives the change as a lone tested column goes from 0 to 1."""
        return np.asarray(self.tested[:, 0] / (self.tested**2).sum())

    def centred(self, values: Floats) -> Floats:
        return np.asarray(values - means_by(self.blocks, values)[self.blocks])

    def adjusted(self, values: Floats) -> Floats:
        """What the covariates leave."""
        return _without(self.covariates, self.centred(values))

    def adjusted_gram(self, gram: Floats) -> Floats:
        return self.adjusted(self.adjusted(gram).T)

    def explained(self, gram: Floats) -> tuple[float, float]:
        """R² and pseudo-F of the tested columns, after the covariates."""
        parts = (self.basis * (gram @ self.basis)).sum(axis=0)
        total = gram.trace() - gram.sum() / len(gram)
        between, within = parts[: self.rank].sum(), total - parts.sum()
        return r_squared_and_f(total, between, within, self.rank, self.freedom)

    def test_shapes(self, gram: Floats, shuffles: np.ndarray, workers: Workers) -> Floats:
        """The statistic for each shuffle."""
        gram = self._for_products(self.adjusted_gram(gram))

        def shuffled(basis: Floats, weights: Floats, mixing: Floats) -> Floats:
            products = (basis.reshape(-1, len(gram)) @ gram).reshape(basis.shape)
            fitted = products @ basis.mT
            between = fitted[:, : self.rank, : self.rank].trace(axis1=1, axis2=2)
            noise = np.vecdot(weights, gram.diagonal() - 2 * (products * basis).sum(axis=1))
            noise += (fitted * mixing).sum(axis=(1, 2))
            return as_share(between, noise, self.rank, self.freedom)

        return np.concatenate([*self._in_batches(shuffled, shuffles, gram, workers)])

    def test_places(
        self, values: Floats, shuffles: np.ndarray, workers: Workers
    ) -> tuple[Floats, Floats]:
        """For (rows, places, channels): the statistic at each place, and each shuffle's largest."""
        count, places, channels = values.shape
        flat = self._for_products(self.adjusted(values.reshape(count, -1)))
        floor = _VARIANCE_FLOOR * float(np.vdot(flat, flat)) / flat.size * self.rank * channels
        # Blocks of places stay in the cache. Within one, each channel is a run of its own.
        starts = range(_PLACES_IN_A_BLOCK, places, _PLACES_IN_A_BLOCK)
        blocks = [part.mT.copy() for part in np.split(flat.reshape(values.shape), starts, axis=1)]
        squares = [np.einsum("icp,icp->ip", block, block) for block in blocks]

        def shuffled(basis: Floats, weights: Floats, mixing: Floats) -> tuple[Floats, Floats]:
            rows = np.vstack([basis, mixing @ basis - 2 * basis * weights[:, None]])
            firsts, largest = [], np.zeros(len(basis))
            for block, square in zip(blocks, squares, strict=True):
                products = rows.reshape(-1, count) @ block.reshape(count, -1)
                fitted, mixed = products.reshape(2, len(basis), -1, block.shape[2])
                tested = fitted[:, : self.rank * channels]
                noise = np.einsum("skp,skp->sp", fitted, mixed) + (weights @ square + floor)
                ratios = np.einsum("skp,skp->sp", tested, tested) / noise.clip(_LEAST_NOISE)
                firsts.append(ratios[0].copy())
                largest = np.maximum(largest, ratios.max(axis=1))
            return np.concatenate(firsts), largest

        firsts, largest = zip(
            *self._in_batches(shuffled, shuffles, blocks[0], workers), strict=True
        )
        share = partial(as_share, noise=1.0, rank=self.rank, freedom=self.freedom)
        return share(firsts[0].astype(float)), share(np.concatenate(largest))

    def distance(self, gram: Floats) -> tuple[float, tuple[float, float]]:
        """The length of the slope, without what noise adds to it, and its 95% interval."""
        slope, gram = self.slope, self.adjusted_gram(gram)
        weights = self.noise_weights * (slope @ slope)
        residuals = _without(self.basis, gram)
        among = _without(self.basis, residuals.T)
        squared = slope @ gram @ slope - weights @ among.diagonal()
        # The jackknife's variance, to first order, but no less than if there were no difference.
        least = 2 * (weights @ among**2 @ weights - ((weights * among.diagonal()) ** 2).sum())
        error = np.sqrt(max(4 * weights @ (residuals @ slope) ** 2, least))
        freedom = min(self.freedom, weights.sum() ** 2 / (weights @ weights) - 1)
        margin = error * imported("scipy.special").stdtrit(max(freedom, 1), 0.975)
        ends = [squared - margin, squared, max(squared, 0) + margin]
        low, middle, high = np.sqrt(np.maximum(ends, 0)).tolist()
        return middle, (low, high)

    def _for_products(self, values: Floats) -> Floats:
        """No statistic depends on the scale, and float32 has a narrow range."""
        precision = np.float32 if len(values) >= _FEWEST_FOR_FLOAT32 else np.float64
        return np.ascontiguousarray(values / (np.abs(values).max() or 1), precision)

    def _in_batches(
        self,
        shuffled: Callable[[Floats, Floats, Floats], Result],
        shuffles: np.ndarray,
        values: Floats,
        workers: Workers,
    ) -> Iterator[Result]:
        """Shuffling the columns comes to the same as shuffling the values, and moves far less."""
        flips, basis = shuffles.dtype == bool, self.basis
        if flips:  # Rows whose signs have changed no longer have a mean of 0.
            basis = np.column_stack([basis, np.full(len(basis), len(basis) ** -0.5)])
        basis, weights = basis.astype(values.dtype), self.noise_weights.astype(values.dtype)
        # With this, the residuals' weighted sum of squares needs no residuals.
        mixing = basis.T * weights @ basis

        def batch(some: np.ndarray) -> Result:
            if flips:
                return shuffled(np.where(some[:, None], -basis.T, basis.T), weights[None], mixing)
            return shuffled(np.ascontiguousarray(basis[some].mT), weights[some], mixing)

        step = min(_NUMBERS_IN_A_TASK // (basis.shape[1] * len(basis)) + 1, _MOST_IN_A_BATCH)
        tasks = [partial(batch, shuffles[i : i + step]) for i in range(0, len(shuffles), step)]
        return workers.local.map(tasks, "shuffling")


def r_squared_and_f(
    total: float, between: float, within: float, rank: int, freedom: int
) -> tuple[float, float]:
    """From sums of squares, and the degrees of freedom of the last two."""
    if between <= 0 or total <= 0:
        return 0.0, 0.0
    ratio = between * freedom / (within * rank) if within > 0 else np.inf
    return float(between / total), float(ratio)


def as_share(between: Floats, noise: Floats | float, rank: int, freedom: int) -> Floats:
    """F₂, which is between / noise, on a scale from 0 to 1. For equal groups it is then R²."""
    between = np.maximum(between, 0)
    whole = between + np.maximum(noise, 0) * (freedom / rank)
    return np.asarray(between / np.where(whole > 0, whole, 1))


def means_by(numbers: Ints, values: Floats) -> Floats:
    """The mean of the rows that have each number."""
    counts = np.bincount(numbers)
    if len(counts) == 1:
        return np.asarray(values.mean(axis=0, keepdims=True))
    rows = values[numbers.argsort(kind="stable")]
    if len(counts) < len(rows):
        rows = (np.add.reduceat(rows, counts.cumsum() - counts).T / counts).T
    return np.asarray(rows)


def _orthonormal(columns: Floats) -> Floats:
    left, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(left[:, lengths > ROUNDING])


def _without(basis: Floats, values: Floats) -> Floats:
    return np.asarray(values - basis @ (basis.T @ values)) if basis.size else values
