"""All the distances within a collection, or between two, a strip of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.engines.accuracy import (
    ErrorTerms,
    cosines_of,
    error_bounds,
    reference_norms,
    scaled_to_cosines,
)
from kdcli.engines.space import Space, build_space
from kdcli.errors import KdcliError
from kdcli.measure.islands import overlay
from kdcli.measure.pair import measure_pair
from kdcli.measure.refinement import (
    Attempt,
    Miss,
    has_inner_product,
    hold_to_tol,
    negative_error,
    settle_signs,
)
from kdcli.prepare.collection import Collection
from kdcli.prepare.directions import opposed_pair
from kdcli.prepare.resources import Resources
from kdcli.runtime.memory import Stored, fetch, show_size
from kdcli.runtime.progress import track

# A first guess at D over the norm for the closest pairs, with σ at half the shapes' radius. D grows
# as σ narrows, and the guess with it, up to a limit. It steers speed, never accuracy.
_USUAL_SEPARATION, _MOST_SEPARATION = 0.02, 0.1
# κ from D² and the norms is off by tol times the larger norm squared. Past this ratio of norms,
# that would show in a cosine, and κ is summed for itself.
_LOPSIDED = 8
# Up to this size, the half of a matrix that waits for its mirror image is kept, not made again.
_KEPT_BYTES = 256 << 20
# A study of this many cells starts at this tol, which holds if most shapes are this many tol from
# their nearest neighbours. Errors are far below their bound, and mostly cancel in a statistic.
_CELLS_OF_LARGE_STUDY, _STUDY_TOL, _GAP_IN_TOLS = 300_000, 3e-3, 20
# Past this share of the radius, gaps shrink as σ widens. So does tol, which spares a second run.
_NARROW_SIGMA = 0.2

Quantity = Literal["distance", "squared_distance", "gram", "cosine"]
# Gets a block of D² with its rows and columns, and gives it back within tol.
Settle = Callable[[Floats, slice, slice], Floats]


def quantity_of(squared: bool, gram: bool, cosine: bool) -> Quantity:
    if squared + gram + cosine > 1:
        raise KdcliError("choose one of `--squared`, `--gram` and `--cosine`")
    return "squared_distance" if squared else "gram" if gram else "cosine" if cosine else "distance"


@dataclass
class DistanceMatrix:
    space: Space
    labels: list[str]
    sides: list[int]  # one side against itself, or the rows and then the columns
    settings: dict[str, Any]
    error_bound: float  # on every D
    resources: Resources
    settle: Settle = lambda block, rows, columns: block
    made: dict[tuple[int, int], Stored] = field(default_factory=dict)

    @property
    def square(self) -> bool:
        return len(self.sides) == 1

    @property
    def rows(self) -> slice:
        return slice(0, self.sides[0])

    @property
    def columns(self) -> slice:
        return slice(len(self.labels) - self.sides[-1], len(self.labels))

    def _blocks(self, pairs: list[tuple[int, int]], kappas: bool = False) -> Iterator[Floats]:
        return self.space.blocks(pairs, self.resources.workers, self.resources.memory, kappas)

    def _mend_lopsided(self, band: slice, gram: Floats) -> None:
        """Between a heavy shape and a light one, D² holds few digits of κ."""
        bands, errors, first = self.space.bands, self.space.error_terms, self.columns.start
        # Principal coordinates are centred, so their products are not κ.
        if not np.allclose(self.space.own.sum(axis=0), errors.self_kappa, rtol=1e-9, atol=0):
            return
        i, rows = bands.index(band), errors.norms[band, None]
        for j, other in enumerate(bands):
            columns = errors.norms[other]
            lopsided = (rows > _LOPSIDED * columns) | (columns > _LOPSIDED * rows)
            if other.start >= first and lopsided.any():
                [block] = self._blocks([(min(i, j), max(i, j))], kappas=True)
                part = gram[:, other.start - first : other.stop - first]
                np.copyto(part, block.T if j < i else block, where=lopsided)

    def _squared_strips(self) -> Iterator[tuple[slice, Floats]]:
        """A block below the diagonal is its mirror image's transpose, so symmetry is exact."""
        bands, first = self.space.bands, self.columns.start
        rows = [i for i, band in enumerate(bands) if band.start < self.rows.stop]
        columns = [j for j, band in enumerate(bands) if band.start >= first]
        keeps = self.square and (2 * len(self.labels) ** 2 < _KEPT_BYTES or not self.space.is_cheap)
        if keeps:
            self.resources.store.expect(4 * len(self.labels) ** 2)
        with track("matrix", self.sides[0]) as advance:
            for i in rows:
                pairs = [(min(i, j), max(i, j)) for j in columns]
                fresh = self._blocks([pair for pair in pairs if pair not in self.made])
                strip = np.empty((bands[i].stop - bands[i].start, self.sides[-1]))
                for j, pair in zip(columns, pairs, strict=True):
                    if pair in self.made:
                        block = fetch(self.made[pair])
                    else:
                        block = self.settle(next(fresh), bands[pair[0]], bands[pair[1]])
                        if keeps:
                            self.made[pair] = self.resources.store.put(block)
                    part = strip[:, bands[j].start - first : bands[j].stop - first]
                    part[:] = block.T if j < i else block
                next(fresh, None)
                advance(len(strip))
                yield bands[i], strip

    def strips(self, quantity: Quantity = "distance") -> Iterator[Floats]:
        own, kernel = self.space.error_terms.self_kappa, self.settings["kernel"]
        if quantity in ("gram", "cosine") and not has_inner_product(kernel):
            raise KdcliError(
                f"the {kernel} kernel has no inner product, so no `--gram` or `--cosine`"
            )
        if quantity == "cosine" and own.min() <= 0:
            raise KdcliError(f"{self.labels[own.argmin()]} has no positive norm, so no cosine")
        return self._converted(quantity)

    def _converted(self, quantity: Quantity) -> Iterator[Floats]:
        own = self.space.error_terms.self_kappa
        for band, strip in self._squared_strips():
            if quantity == "distance":
                if (least := strip.min()) < 0:
                    i, j = np.unravel_index(strip.argmin(), strip.shape)
                    names = self.labels[band][i], self.labels[self.columns][j]
                    raise negative_error(self.settings["kernel"], least, *names)
                yield np.sqrt(strip, out=strip)
            elif quantity == "squared_distance":
                yield strip
            else:
                gram = (np.add.outer(own[band], own[self.columns]) - strip) / 2
                self._mend_lopsided(band, gram)
                if quantity == "cosine":
                    gram = scaled_to_cosines(gram, strip, own[band], own[self.columns])
                yield gram

    def error_in(self, quantity: Quantity) -> float:
        norms, bound = self.space.error_terms.norms, self.error_bound
        if quantity == "cosine":
            return float(2 * bound / norms.max())
        return bound if quantity == "distance" else float(bound * (4 * norms.max() + bound))

    def whole(self, quantity: Quantity = "distance", copies: int = 1) -> Floats:
        """`copies` says how many such matrices the caller will hold."""
        shape = self.sides[0], self.sides[-1]
        if (size := 8 * copies * shape[0] * shape[1]) > 0.7 * self.resources.memory:
            raise KdcliError(
                f"this {shape[0]} by {shape[1]} matrix takes {show_size(size)} here, past "
                "the memory budget; raise `--max-memory`, or use `kdcli matrix -o FILE.npy`"
            )
        matrix, row = np.empty(shape), 0
        for strip in self.strips(quantity):
            matrix[row : row + len(strip)] = strip
            row += len(strip)
        return matrix


def measure_matrix(
    collection: Collection, resources: Resources, separation: float | None = None
) -> DistanceMatrix:
    """`separation` is a guess at D over the norm for the closest pairs."""
    if separation is None:
        narrowness = max(collection.discretizer.size / 2 / collection.discretizer.scale, 1)
        separation = min(_USUAL_SEPARATION * narrowness, _MOST_SEPARATION)
    matrix, (pair, block) = hold_to_tol(
        Attempt.first(collection, separation), partial(_run, resources)
    )
    matrix.made[pair] = matrix.settle(block, *(matrix.space.bands[i] for i in pair))
    return matrix


def study_matrix(collection: Collection, resources: Resources) -> DistanceMatrix:
    """For statistics, which show three digits. Unless tol was given, a large study is coarser.

    It is measured again if that proves too coarse for the gaps between neighbours.
    """
    how = collection.discretizer
    small = sum(member.summary.count for member in collection.members) < _CELLS_OF_LARGE_STUDY
    if small or "tol" in how.settings.given or how.resolution:
        return measure_matrix(collection, resources)

    def within(tol: float) -> DistanceMatrix:
        tol = max(float(f"{tol:.0e}"), how.settings.tol)
        coarser = replace(how, settings=replace(how.settings, tol=tol))
        return measure_matrix(replace(collection, discretizer=coarser), resources)

    matrix = within(_STUDY_TOL * min(_NARROW_SIGMA * how.size / how.scale, 1))
    first = next(matrix.strips())
    np.fill_diagonal(first, np.inf)
    gap = float(np.median(first.min(axis=1)) / np.median(matrix.space.error_terms.norms))
    return matrix if gap > _GAP_IN_TOLS * matrix.settings["tol"] else within(gap / 1000)


def _run(
    resources: Resources, attempt: Attempt
) -> tuple[tuple[DistanceMatrix, tuple[tuple[int, int], Floats]], Miss | None]:
    """The matrix, and its first block, which shows whether the guesses held."""
    collection, sides = attempt.collection, attempt.collection.sides
    pairs = sides[0] * (sides[0] - 1) / 2 if len(sides) == 1 else sides[0] * sides[1]
    islands, workload, sources = overlay(attempt, attempt.band_workload(pairs))
    plan, loss = attempt.plan(workload), attempt.precision.quadrature_loss
    space = build_space(plan, sources, sides, loss, resources.workers, resources.store)
    errors = collection.discretizer.with_roughness(space.error_terms, collection.members)
    space = replace(space, error_terms=errors, islands=islands)
    bound = attempt.precision.tol * float(errors.norms.max())
    bound += 2 * float((collection.stored_errors * errors.norms).max())
    checker, report = _Checker(collection, errors, resources), collection.report()
    report |= {"engine": plan.engine}
    matrix = DistanceMatrix(
        space, collection.labels, sides, report, bound, resources, checker.settle
    )

    other = next(j for j, band in enumerate(space.bands) if band.start >= sum(sides[:-1]))
    rows, columns = space.bands[0], space.bands[other]
    [block] = space.blocks([(0, other)], resources.workers, resources.memory)
    missed, miss = checker.misses(block, rows, columns), None
    # Under a cusp, near twins need far more detail than the rest, and are always redone alone.
    larger = np.maximum(errors.norms[rows][missed[:, 0]], errors.norms[columns][missed[:, 1]])
    if twin_share := collection.discretizer.twin_share:
        missed = missed[block[tuple(missed.T)] >= (twin_share * larger) ** 2]
    # The shapes of missed pairs are lifted again more finely. A few are cheaper than a new run.
    many = len(missed) * pairs / max(block.size, 1) > len(sources) / 4
    if many and len(np.unique(missed)) > len(block) / 2:
        # The next run should serve all but the closest tenth of them.
        i, j = missed[np.argsort(block[tuple(missed.T)])[len(missed) // 10]].tolist()
        pair = errors.take([rows.start + i, columns.start + j])
        miss = Miss("these shapes", block[i, j], pair, workload, plan.engine, fatal=False)
    return (matrix, ((0, other), block)), miss


@dataclass(frozen=True)
class _Checker:
    collection: Collection
    error_terms: ErrorTerms
    resources: Resources

    def _same(self, rows: slice, columns: slice) -> np.ndarray:
        identical = self.collection.identical
        return np.equal.outer(identical[rows], identical[columns])

    def misses(self, block: Floats, rows: slice, columns: slice) -> Ints:
        """(row, column) of each pair whose bound is past tol."""
        a, b = self.error_terms.take(rows), self.error_terms.take(columns)
        tol = self.collection.settings.tol
        sizes = np.where(self._same(rows, columns), np.inf, np.abs(block))
        # Few rows miss even with their nearest pair and the worst column, and only those are read.
        worst = ErrorTerms(*np.array([[b.norms.min() ** 2, 0, b.shift.max(), b.root.max()]]).T)
        nearest = np.minimum(sizes.min(axis=1, keepdims=True), 1e300)
        allowed = tol * np.maximum(a.norms, worst.norms)
        doubtful = np.flatnonzero(~(error_bounds(nearest, a, worst)[:, 0] <= allowed))
        a, block = a.take(doubtful.tolist()), block[doubtful]
        missed = error_bounds(block, a, b) > tol * reference_norms(block, a, b)
        i, j = np.nonzero(missed & (sizes[doubtful] < np.inf))
        return np.stack([doubtful[i], j], axis=1)[(doubtful[i] < j) | (rows != columns)]

    def settle(self, block: Floats, rows: slice, columns: slice) -> Floats:
        members, settings = self.collection.members, self.collection.settings
        a, b = self.error_terms.take(rows), self.error_terms.take(columns)
        if block.max() > 2 * self.error_terms.self_kappa.min():  # Otherwise no cosine is negative.
            cosines = cosines_of(block, a.self_kappa, b.self_kappa)
            if fault := opposed_pair(members[rows], members[columns], cosines, settings):
                raise fault
        missed = self.misses(block, rows, columns)
        block[self._same(rows, columns)] = 0
        if not (block.min() >= 0 and block.max() < np.inf):
            block = settle_signs(self.collection.discretizer, block, error_bounds(block, a, b))
        i, j = missed.T
        block[i, j] = self._again(rows.start + i, columns.start + j)
        if rows == columns:
            block[j, i] = block[i, j]
        return block

    def _again(self, firsts: Ints, seconds: Ints) -> Floats | list[float]:
        """D² for some pairs of members: in a finer matrix of their own, if that lifts fewer."""
        collection, workers = self.collection, self.resources.workers
        involved, places = np.unique([firsts, seconds], return_inverse=True)
        # Under a cusp, near twins need far more detail than the rest, and go pair by pair.
        together = len(involved) < min(len(firsts), len(collection.members))
        if together and not collection.discretizer.twin_share:
            finer = measure_matrix(collection.only(*involved), self.resources, 0.0)
            return finer.whole("squared_distance")[tuple(places.reshape(2, -1))]
        pairs = map(collection.only, firsts.tolist(), seconds.tolist())
        return [measure_pair(pair, workers, 0.0).squared_distance for pair in pairs]
