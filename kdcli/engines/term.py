"""What the engines have in common.

A kernel is a sum of terms, each summed in its own way. A term lifts each shape once, keeps the
lifted shapes in bands, and offers tasks whose patches add up to κ between the shapes of two bands.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.accuracy import dropped_by_sum
from kdcli.runtime.memory import SpillStore
from kdcli.runtime.workers import Workers
from kdcli.shapes.atoms import AtomSource


class Patch(NamedTuple):
    """Values to add to a block, from this row and column on."""

    row: int
    column: int
    values: Floats
    dropped: Floats | None = None  # what rounding took from the values


Task = Callable[[], Patch]
Lifted = TypeVar("Lifted")
Band = TypeVar("Band")


class Term(ABC, Generic[Lifted, Band]):
    """`Lifted` is one shape as this term sees it, and `Band` a run of such shapes."""

    gives_distances = False  # whether its patches hold -D²/2 in place of κ
    spills_each_shape = False  # whether `hold` frees the memory of a lifted shape
    most_tasks = sys.maxsize  # the liftings that fit in memory at once

    @abstractmethod
    def lift(self, source: AtomSource) -> Lifted:
        """A term whose lifted shapes can be added takes the atoms a chunk at a time."""

    def hold(self, lifted: Lifted, store: SpillStore) -> Lifted:
        """Put a large lifted shape away until its band is full."""
        return lifted

    @abstractmethod
    def keep(self, lifted: list[Lifted], store: SpillStore) -> Band:
        """Make a band."""

    @abstractmethod
    def own_tasks(self, band: Band) -> list[Task]:
        """Tasks whose patches add up to one column: each shape's κ with itself."""

    @abstractmethod
    def cross_tasks(self, rows: Band, columns: Band) -> list[Task]:
        """For a band against itself, only what lies above the diagonal need be right."""

    def kappa_tasks(self, rows: Band, columns: Band) -> list[Task]:
        """As `cross_tasks`, but κ itself from every term."""
        return self.cross_tasks(rows, columns)

    def pair(self, a: AtomSource, b: AtomSource, workers: Workers) -> Floats:
        """κ(a, a), κ(b, b), κ(a, b) and D²."""
        store = SpillStore(sys.maxsize, None)
        both = workers.stream(partial(self.lift, source) for source in (a, b))
        x, y = (self.keep([lifted], store) for lifted in both)
        tasks = [self.own_tasks(x), self.own_tasks(y), self.kappa_tasks(x, y)]
        tasks.append(self.cross_tasks(x, y) if self.gives_distances else [])
        sums = add_groups(tasks, [(1, 1)] * 4, workers, "summing")
        aa, bb, ab, half = (block.item() for block in sums)
        return np.array([aa, bb, ab, -2 * half if self.gives_distances else (aa - ab) + (bb - ab)])


AnyTerm = Term[Any, Any]


def add_groups(
    groups: Sequence[list[Task]],
    shapes: Sequence[tuple[int, int]],
    workers: Workers,
    label: str,
    ahead: int | None = None,
) -> Iterator[Floats]:
    """A block of the given shape from each group of tasks. The workers run on across groups."""
    patches = workers.map([task for group in groups for task in group], label, ahead)
    for group, shape in zip(groups, shapes, strict=True):
        yield add_patches(islice(patches, len(group)), *shape)
    next(patches, None)  # which ends the progress bar


def add_patches(patches: Iterable[Patch], rows: int, columns: int) -> Floats:
    """Their sum, with Knuth's two-sum on the patches that keep track of rounding."""
    block = np.zeros((rows, columns))
    dropped = None
    for row, column, values, lost in patches:
        where = np.s_[row : row + len(values), column : column + values.shape[1]]
        if lost is not None:
            dropped = np.zeros_like(block) if dropped is None else dropped
            dropped[where] += dropped_by_sum(block[where], values) + lost
        block[where] += values
    return block if dropped is None else block + dropped
