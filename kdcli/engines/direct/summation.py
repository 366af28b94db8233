"""The direct engine: Σ Σ K(x_i, y_j) <a_i, b_j>, for any kernel in any dimension."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from kdcli.engines.direct import pair_loops, tiles
from kdcli.engines.direct.tiles import BOXED, GROUP, TILE, Tiles
from kdcli.engines.term import Patch, Task, Term
from kdcli.kernels.program import Program
from kdcli.runtime.memory import SpillStore, fetch
from kdcli.shapes.atoms import AtomSource

# A task takes at most about this long, so that Ctrl-C is prompt.
TASK_SECONDS = 0.1


def pair_seconds(dimension: int, channels: int, kernel_nanoseconds: float) -> float:
    """What one pair of atoms costs on one core."""
    return 1e-9 * (0.15 + 0.09 * dimension + 0.05 * channels + kernel_nanoseconds)


@dataclass(frozen=True)
class DirectSum(Term[Tiles, Tiles]):
    """A kernel summed pair by pair. Pairs of tiles beyond its reach are skipped."""

    program: Program
    reach: float
    dimension: int

    def lift(self, source: AtomSource) -> Tiles:
        atoms = source.whole()
        return tiles.pack(atoms, tiles.spatial_order(atoms.positions, self.reach))

    def keep(self, lifted: list[Tiles], store: SpillStore) -> Tiles:
        band = tiles.join(lifted)
        return band._replace(data=store.put(band.data))

    def own_tasks(self, band: Tiles) -> list[Task]:
        return list(self._tasks(band, band, pair_loops.OWN))

    def cross_tasks(self, rows: Tiles, columns: Tiles) -> list[Task]:
        mode = pair_loops.CROSS if rows is columns else pair_loops.ALL
        return list(self._tasks(rows, columns, mode))

    def _tasks(self, a: Tiles, b: Tiles, mode: int) -> Iterator[Task]:
        length = self._run_length(a, b)
        a_boxes, b_boxes = a.merged_boxes(length), b.merged_boxes(length)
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

    def _run_length(self, a: Tiles, b: Tiles) -> int:
        """Tiles along each side of a task. It depends on the work alone, never on the workers."""
        channels = a.data.shape[1] - self.dimension
        seconds = TILE**2 * pair_seconds(self.dimension, channels, self.program.nanoseconds())
        longest = math.sqrt(TASK_SECONDS / seconds)
        shares = min(longest, math.sqrt(len(a.sizes) * len(b.sizes)) / 4)
        return GROUP * max(int(max(shares, longest / 8) / GROUP), 1)

    def _sum(self, a: Tiles, b: Tiles, mode: int, triangle: bool) -> Patch:
        a, b = (run._replace(data=fetch(run.data)) for run in (a, b))
        own = mode == pair_loops.OWN
        spans = [int(run.owners[-1] - run.owners[0]) + 1 for run in (a, b)]
        sums = np.zeros((2, spans[0], 1 if own else spans[1]))
        job = pair_loops.Job.of(self.program, self.reach, self.dimension, b)
        pair_loops.sum_pairs(job, a, b, mode, triangle, sums)
        return Patch(int(a.owners[0]), 0 if own else int(b.owners[0]), sums[0], sums[1])
