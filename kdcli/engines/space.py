"""Shapes lifted once under a plan, ready to give squared distances block by block."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.engines import tuning
from kdcli.engines.accuracy import ErrorTerms, Precision, error_terms, gross_sizes
from kdcli.engines.features import SLAB, Features, Vectors
from kdcli.engines.planning.plans import Plan
from kdcli.engines.term import AnyTerm, add_groups
from kdcli.runtime.memory import SpillStore, fetch
from kdcli.runtime.progress import track
from kdcli.runtime.workers import SERIAL, Workers
from kdcli.shapes.atoms import AtomSource
from kdcli.shapes.chunks import MOST_ATOMS_IN_A_CHUNK

SourceMaker = Callable[[], AtomSource]
Step = Callable[[AtomSource], Any]

# The shapes in a band. Those that spill are read again for each band, so their bands are longer.
LARGEST_BAND, _LARGEST_SPILLED_BAND = 256, 1024
# The most that a task of any term holds while it multiplies.
_TASK_BYTES = 48 << 20


def split_into_bands(sides: Sequence[int], most: int) -> list[slice]:
    """Equal runs of at most `most` shapes, none across two sides."""
    bands, start = [], 0
    for size in sides:
        count = -(-size // most)
        bands += [
            slice(start + size * i // count, start + size * (i + 1) // count) for i in range(count)
        ]
        start += size
    return bands


@dataclass(frozen=True)
class Space:
    terms: list[AnyTerm]
    bands: list[slice]
    kept: list[list[Any]]  # for each band and term
    own: Floats  # (terms, shapes): κ of each shape with itself
    error_terms: ErrorTerms
    # Shapes of different islands are out of each other's reach, though the terms overlay them.
    islands: Ints | None = None

    @classmethod
    def of_vectors(cls, vectors: Any, sides: Sequence[int], store: SpillStore) -> "Space":
        """`vectors` is an array, or anything with a shape that two slices read an array from."""
        bands, starts = split_into_bands(sides, LARGEST_BAND), range(0, vectors.shape[1], SLAB)
        store.expect(8 * math.prod(vectors.shape))
        kept = [
            Vectors.of((np.ascontiguousarray(vectors[band, i : i + SLAB]) for i in starts), store)
            for band in bands
        ]
        own = np.concatenate([band.own for band in kept])
        errors = ErrorTerms(own, *np.zeros((3, len(own))))
        return cls([Features([])], bands, [[band] for band in kept], own[None], errors)

    @property
    def is_cheap(self) -> bool:
        """Whether the shapes are plain vectors, so that making a block again beats keeping it."""
        return self.islands is None and all(term.gives_distances for term in self.terms)

    def vectors(self, most_columns: float) -> Floats | None:
        """Each shape's features, if the shapes are plain vectors and no longer than this."""
        if not self.is_cheap or sum(s.shape[1] for s in self.kept[0][0].slabs) > most_columns:
            return None
        return np.block([[fetch(slab) for slab in band.slabs] for [band] in self.kept])

    def blocks(
        self,
        pairs: Sequence[tuple[int, int]],
        workers: Workers,
        memory: float,
        kappas: bool = False,
    ) -> Iterator[Floats]:
        """D², or κ, between the shapes of each pair of bands."""
        tasks = [
            [
                task
                for term, rows, columns in zip(self.terms, self.kept[i], self.kept[j], strict=True)
                for task in (term.kappa_tasks if kappas else term.cross_tasks)(rows, columns)
            ]
            for i, j in pairs
        ]
        spans = [(self.bands[i], self.bands[j]) for i, j in pairs]
        shapes = [(a.stop - a.start, b.stop - b.start) for a, b in spans]
        sums = add_groups(tasks, shapes, workers, "distances", int(memory / 3 / _TASK_BYTES))
        own = self.own.sum(axis=0)
        offsets = self.own[[not term.gives_distances for term in self.terms]].sum(axis=0)
        for block, (rows, columns) in zip(sums, spans, strict=True):
            if not kappas:
                block *= -2
                block += np.add.outer(offsets[rows], offsets[columns]) if offsets.any() else 0.0
            if self.islands is not None:
                apart = np.not_equal.outer(self.islands[rows], self.islands[columns])
                block[apart] = 0 if kappas else np.add.outer(own[rows], own[columns])[apart]
            if rows == columns:
                block = np.triu(block, 1)
                block += block.T + np.diag(own[rows] * kappas)
            yield block


def lift_all(
    plan: Plan, makers: Sequence[SourceMaker], workers: Workers, store: SpillStore | None = None
) -> Iterator[tuple[list[Any], Floats]]:
    """Each shape under each term, with its gross sizes. Few shapes' atoms exist at a time.

    With a `store`, the terms put large results away as they come.
    """
    seconds, workload = plan.cost.lifting / len(makers), plan.workload
    most = min(
        tuning.BATCH_SECONDS / seconds, tuning.BATCH_BYTES / plan.cost.size, len(makers) // 8 + 1
    )
    steps: list[Step] = [*(term.lift for term in plan.terms), partial(_sizes, plan)]
    batch, groups, held = max(int(most), 1), [steps], plan.cost.size
    # Many large terms would not fit together, so each takes a task, and makes the atoms again.
    if plan.largest and plan.cost.size > tuning.SHARE_FOR_ONE_TASK * workload.memory:
        batch, groups, held = 1, [*([step] for step in steps[:-2]), steps[-2:]], plan.largest
    batches = (makers[i : i + batch] for i in range(0, len(makers), batch))
    tasks = (partial(_lift, group, some) for some in batches for group in groups)
    workers = SERIAL if seconds < tuning.TINY_SECONDS and not workers.remote else workers
    # A task holds its results in three forms, planes of ten times a plain vector, a chunk of atoms
    # in two forms, and its shape.
    chunk = workload.atoms_size * min(MOST_ATOMS_IN_A_CHUNK / workload.atoms, 1)
    size = 3 * batch * held + 10 * plan.band_size + 2 * chunk + workload.atoms_size / 2
    ahead = min(int(workload.memory / 2 / size), *(term.most_tasks for term in plan.terms))
    # Enough tasks wait to keep the workers busy while a band is copied.
    each = tuning.TASKS_AHEAD if plan.band_size > plan.cost.size / 2 else 4
    # Taken out of its list, a result is freed as soon as it is put away.
    results = (own.pop(0) for own in workers.stream(tasks, ahead, each) for _ in range(len(own)))
    with track("measuring shapes", len(makers) * len(plan.terms)) as advance:
        for _ in makers:
            parts = []
            for term in plan.terms:
                parts.append(term.hold(next(results), store) if store else next(results))
                advance(1)
            yield parts, next(results)


def _lift(steps: list[Step], makers: Sequence[SourceMaker]) -> list[Any]:
    return [step(source) for source in (make() for make in makers) for step in steps]


def _sizes(plan: Plan, source: AtomSource) -> Floats:
    if plan.positive and all(w.shape[1] == 1 and w.min() >= 0 for _, w in source.rough(math.inf)):
        return np.array([np.nan])
    return gross_sizes(source, plan.losses)


def build_space(
    plan: Plan,
    makers: Sequence[SourceMaker],
    sides: Sequence[int],
    quadrature: float,
    workers: Workers,
    store: SpillStore,
) -> Space:
    store.expect(len(makers) * plan.cost.size)
    # A band that is being filled, and then copied, takes a sixth of the memory; so do its patches.
    sixth = plan.workload.memory / 6
    most = min(sixth / 2 / max(plan.band_size, 1), math.sqrt(sixth / 64))
    largest = LARGEST_BAND if plan.band_size else _LARGEST_SPILLED_BAND
    bands = split_into_bands(sides, int(np.clip(most, 1, largest)))
    lifted = lift_all(plan, makers, workers, store)
    kept = []
    sizes: list[Floats] = []
    for band in bands:
        shapes, gross = zip(*islice(lifted, band.stop - band.start), strict=True)
        sizes += gross
        by_term = zip(plan.terms, zip(*shapes, strict=True), strict=True)
        kept.append([term.keep(list(own), store) for term, own in by_term])
        del shapes, by_term
    next(lifted, None)  # which ends the progress bar
    tasks = [term.own_tasks(parts[n]) for n, term in enumerate(plan.terms) for parts in kept]
    lengths = [(band.stop - band.start, 1) for band in bands] * len(plan.terms)
    columns = list(add_groups(tasks, lengths, workers, "norms"))
    own = np.concatenate(columns).reshape(len(plan.terms), -1)
    errors = error_terms(own.sum(axis=0), np.array(sizes), plan.losses, quadrature)
    return Space(plan.terms, bands, kept, own, errors)


class PairSums(NamedTuple):
    error_terms: ErrorTerms
    cross: float
    squared: float


def sum_pair(
    plan: Plan, a: AtomSource, b: AtomSource, precision: Precision, workers: Workers
) -> PairSums:
    """Two shapes, with the work on each shared among the workers."""
    workers = SERIAL if plan.cost.seconds < 3 * tuning.TINY_SECONDS else workers.local
    sizes = np.array(list(workers.stream(partial(_sizes, plan, source) for source in (a, b))))
    sums = sum((term.pair(a, b, workers) for term in plan.terms), np.zeros(4))
    own, (cross, squared) = sums[:2], sums[2:].tolist()
    return PairSums(error_terms(own, sizes, plan.losses, precision.quadrature_loss), cross, squared)
