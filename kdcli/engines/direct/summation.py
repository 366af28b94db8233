"""The direct engine: Σ Σ K(x_i, y_j) <a_i, b_j>, for any kernel in any dimension."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.engines.direct import pair_loops, tiles
from kdcli.engines.direct.tiles import BOXED, GROUP, TILE, Tiles
from kdcli.engines.term import Patch, Task, Term
from kdcli.kernels.program import Program
from kdcli.runtime.memory import SpillStore, Stored, fetch, rows_of
from kdcli.shapes.atoms import AtomSource

# A task takes at most about this long, so that Ctrl-C is prompt.
TASK_SECONDS = 0.1


def pair_seconds(dimension: int, channels: int, kernel_nanoseconds: float) -> float:
    """What one pair of atoms costs on one core."""
    return 1e-9 * (0.15 + 0.09 * dimension + 0.05 * channels + kernel_nanoseconds)


@dataclass(frozen=True)
class Packed:
    """Tiles whose bulk may lie on disk."""

    data: Stored
    boxes: Floats
    sizes: Ints
    owners: Ints

    def run(self, start: int, length: int) -> "Packed":
        stop = min(start + length, len(self.sizes))
        rest = (part[start:stop] for part in (self.boxes, self.sizes, self.owners))
        return Packed(rows_of(self.data, start, stop), *rest)  # type: ignore[arg-type]

    def groups(self, length: int = GROUP) -> Floats:
        return tiles.merged_boxes(self.boxes, np.arange(0, len(self.boxes), length))


@dataclass(frozen=True)
class DirectSum(Term[Tiles, Packed]):
    """A kernel summed pair by pair. Pairs of tiles beyond its reach are skipped."""

    program: Program
    reach: float
    dimension: int

    def lift(self, source: AtomSource) -> Tiles:
        """Skipping needs tiles only as small as to lie well within the reach."""
        return tiles.pack(source.whole(), self.reach / 8)

    def keep(self, lifted: list[Tiles], store: SpillStore | None = None) -> Packed:
        data, *rest = tiles.join(lifted)
        return Packed(store.put(data) if store else data, *rest)  # type: ignore[arg-type]

    def own_tasks(self, band: Packed) -> list[Task]:
        return list(self._tasks(band, band, pair_loops.OWN))

    def cross_tasks(self, rows: Packed, columns: Packed) -> list[Task]:
        mode = pair_loops.CROSS if rows is columns else pair_loops.ALL
        return list(self._tasks(rows, columns, mode))

    def _tasks(self, a: Packed, b: Packed, mode: int) -> Iterator[Task]:
        length = self._run_length(a, b)
        a_boxes, b_boxes = a.groups(length), b.groups(length)
        b_runs = [b.run(start, length) for start in range(0, len(b.sizes), length)]
        for i, box in enumerate(a_boxes):
            row = a.run(i * length, length)
            gaps = np.maximum(box[:BOXED] - b_boxes[:, BOXED:], b_boxes[:, :BOXED] - box[BOXED:])
            near = (np.maximum(gaps, 0) ** 2).sum(axis=1) <= self.reach**2
            for j in np.flatnonzero(near).tolist():
                column = b_runs[j]
                if a is b:
                    apart = row.owners[-1] < column.owners[0]
                    alone = row.owners[0] == column.owners[-1]
                    if j < i or (apart if mode == pair_loops.OWN else alone):
                        continue
                yield partial(self._sum, row, column, mode, a is b and i == j)

    def _run_length(self, a: Packed, b: Packed) -> int:
        """Tiles along each side of a task. It depends on the work alone, never on the workers."""
        channels = a.data.shape[1] - self.dimension
        seconds = TILE**2 * pair_seconds(self.dimension, channels, self.program.nanoseconds())
        longest = math.sqrt(TASK_SECONDS / seconds)
        shares = min(longest, math.sqrt(len(a.sizes) * len(b.sizes)) / 4)
        return GROUP * max(int(max(shares, longest / 8) / GROUP), 1)

    def _sum(self, a: Packed, b: Packed, mode: int, triangle: bool) -> Patch:
        x, y = (
            pair_loops.Run(fetch(run.data), run.boxes, run.groups(), run.sizes, run.owners)
            for run in (a, b)
        )
        own = mode == pair_loops.OWN
        spans = [int(run.owners[-1] - run.owners[0]) + 1 for run in (a, b)]
        sums = np.zeros((2, spans[0], 1 if own else spans[1]))
        kernel = self.program.code, self.program.memory(), float(self.reach), self.dimension
        job = pair_loops.Job(*kernel, mode, triangle)
        pair_loops.sum_pairs(job, x, y, sums)
        return Patch(int(a.owners[0]), 0 if own else int(b.owners[0]), sums[0], sums[1])
