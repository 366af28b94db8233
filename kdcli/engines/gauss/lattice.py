"""Gaussian features on a lattice, of which only the blocks near a shape exist.

K(x, y) ∝ ∫ g(z - x) g(z - y) dz with g(u) = exp(-2u²/σ²), and the trapezoid rule makes that a sum.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines import tuning
from kdcli.engines.gauss import single
from kdcli.engines.gauss.binning import Bins, bin_atoms
from kdcli.engines.gauss.blocks import Blocks, merged, pair_sums, rounded, split, without_faint
from kdcli.engines.gauss.grid import (
    FLAT,
    Axis,
    Grid,
    Staircase,
    bumps,
    chebyshev_table,
    live_axes,
    staircase,
)
from kdcli.engines.gauss.slabs import product_tasks
from kdcli.engines.gauss.sweeps import Swept, sweep
from kdcli.engines.term import Patch, Task, Term
from kdcli.runtime.memory import SpillStore, fetch
from kdcli.runtime.progress import track
from kdcli.runtime.simd import LANES
from kdcli.runtime.workers import SERIAL, Workers
from kdcli.shapes.atoms import Atoms, AtomSource

# The parts of `error` that go to the moments left out, to the nodes beyond a box's window, and to
# the faintest blocks. They lie in different features, so they add in squares:
# 0.85² + 0.5² + 0.16² < 1. A long run, whose product is much of its work, drops more blocks.
_MOMENTS_PART, _WINDOW_PART, _FAINT_PART = 0.85, 0.5, 0.16
_MOMENTS_PART_OF_LONG_RUN, _FAINT_PART_OF_LONG_RUN = 0.7, 0.5
# In float32, no block may hold more than this share of κ.
_MOST_IN_ONE_BLOCK = 0.04
_PROGRESS_STEPS = 100


def spacing_for(squared_error: float, axes: int) -> float:
    """The widest spacing whose `aliasing` is within the error. Rounding lets runs share tables."""
    spacing = math.pi / 2 / math.sqrt(math.log(2 * max(axes, 1) / squared_error))
    return math.floor(spacing * 200) / 200


def aliasing(spacing: float, axes: int) -> float:
    """The trapezoid rule's error in D², by Poisson's formula: two nearest images on each axis."""
    return 2 * axes * math.exp(-((math.pi / 2 / spacing) ** 2))


@dataclass(frozen=True)
class _Piece:
    floor: float  # no later piece reaches a block with a lower x
    owner: int
    task: Callable[[], Swept]

    def __call__(self) -> tuple[float, int, Swept]:
        return self.floor, self.owner, self.task()


@dataclass(frozen=True, eq=False)
class Lattice(Term[Blocks, list[Blocks]]):
    """weight · exp(-r²/width²) for atoms between `low` and `high`. `spacing` is in widths."""

    width: float
    weight: float
    low: Floats
    high: Floats
    spacing: float
    stride: int  # nodes along a box
    error: float
    in_single: bool = False  # for a band: whether the features are in float32
    most_tasks: int = sys.maxsize
    spills_each_shape = True

    @cached_property
    def half_sides(self) -> list[float]:
        extents = ((self.high - self.low) / self.width).tolist()
        return [
            min(self.stride * self.spacing, extents[source]) / 2 if source >= 0 else 0.0
            for source in live_axes(self.low, self.high)
        ]

    @cached_property
    def steps(self) -> Staircase:
        part = _MOMENTS_PART_OF_LONG_RUN if self.in_single else _MOMENTS_PART
        return staircase(self.half_sides, part * self.error)

    @cached_property
    def windows(self) -> list[int]:
        """The nodes that a box reaches along each axis."""
        # An atom at a box's corner loses the first node beyond the window on each of three axes.
        peak = math.sqrt(3) * float(bumps(np.zeros(()), self.spacing))
        reach = math.sqrt(math.log(peak / (_WINDOW_PART * self.error)) / 2)
        return [math.ceil(2 * (reach + a) / self.spacing - 1) if a else 1 for a in self.half_sides]

    @cached_property
    def grid(self) -> Grid:
        sources = live_axes(self.low, self.high)
        axes = [self._axis(i, source) if source >= 0 else FLAT for i, source in enumerate(sources)]
        return Grid.of(axes, self.steps, math.sqrt(self.weight), self.in_single)

    def _axis(self, i: int, source: int) -> tuple[Axis, Floats]:
        half, window = float(self.half_sides[i]), self.windows[i]
        low, high, side = float(self.low[source]), self.high[source], float(2 * half * self.width)
        nodes = (np.arange(window) - (window - 1) / 2) * self.spacing
        table = chebyshev_table(
            lambda t: bumps(nodes - half * t[:, None], self.spacing), half, self.steps.terms[i]
        )
        # Measuring from a stray point far away would cost every other atom its digits.
        anchor = low if high - low < 1e3 * side else 0.0
        first, last = (math.floor((x - anchor) / side) for x in (low, high))
        last = first if 2 * half < self.stride * self.spacing else last
        return Axis(source, anchor, 1 / side, half, first, last, self.stride, window), table[None]

    def pieces(self, bins: Bins, shared: bool) -> list[tuple[int, int]]:
        """Runs of boxes within one region. Those to be `shared` among workers are shorter."""
        work, regions = bins.work(tuning.BOX_IN_ATOMS), bins.runs()
        count = math.ceil(work[-1] / tuning.MOST_PIECE)
        if shared:
            # The pieces on both sides of a cut write the nodes near it, so each must be thick.
            planes = np.count_nonzero(np.diff(bins.boxes[:, 0])) + 1
            overlap = len(bins.boxes) / planes * (self.windows[0] + LANES) / self.stride
            least = max(tuning.LEAST_PIECE, min(2 * tuning.BOX_IN_ATOMS * overlap, work[-1]))
            shares = 2 ** int(math.log2(work[-1] / least + 1))
            count = max(count, min(shares, tuning.MOST_SHARED_PIECES))
        longest = max(work[stop] - work[start] for start, stop in regions)
        return bins.runs(count, tuning.BOX_IN_ATOMS) if longest > work[-1] / count else regions

    def swept(self, source: AtomSource) -> tuple[list[Swept], float]:
        """All of a shape's blocks, in layers along x, and the gain that their values carry."""
        gain = single.gain_for(source, self.grid) if self.in_single else 1.0
        layers = self._layers(source, gain, self.in_single)
        squares = np.concatenate([layer.squares for layer in layers])
        if self.in_single and not single.is_spread(squares, _MOST_IN_ONE_BLOCK, self.error):
            layers.clear()
            layers = self._layers(source, gain, in_single=False)
        return layers, gain

    def _layers(self, source: AtomSource, gain: float, in_single: bool) -> list[Swept]:
        """A layer is set aside as soon as no later piece can reach it."""
        real = np.float32 if self.in_single else np.float64
        layers: list[Swept] = []
        held: list[Swept] = []
        size, limit = 0, tuning.LOOSE_BYTES
        for piece in self._pieces_along_x([source], SERIAL, gain, in_single):
            if size > limit:
                # The copies free the sum that they are cut from.
                done, rest = (
                    part._replace(values=part.values.copy())
                    for part in split(merged(held), piece.floor)
                )
                layers.append(done)
                held, size = [rest], rest.values.nbytes
                limit = 2 * size + tuning.LOOSE_BYTES
            held.append(rounded(piece.task(), real))
            size += held[-1].values.nbytes
        return [*layers, merged(held)]

    def lift(self, source: AtomSource) -> Blocks:
        """The blocks that are worth keeping."""
        layers, gain = self.swept(source)
        part = _FAINT_PART_OF_LONG_RUN if self.in_single else _FAINT_PART
        places, values, squares = without_faint(layers, (part * self.error) ** 2)
        return Blocks(places, values, float(squares.sum()) / gain / gain, 1 / gain)

    def hold(self, lifted: Blocks, store: SpillStore) -> Blocks:
        return lifted._replace(values=store.put(fetch(lifted.values)))

    def keep(self, lifted: list[Blocks], store: SpillStore) -> list[Blocks]:
        return lifted

    def own_tasks(self, band: list[Blocks]) -> list[Task]:
        return [partial(Patch, 0, 0, np.array([[blocks.own] for blocks in band]))]

    def cross_tasks(self, rows: list[Blocks], columns: list[Blocks]) -> list[Task]:
        return product_tasks(rows, columns, self.in_single)

    def kappa_tasks(self, rows: list[Blocks], columns: list[Blocks]) -> list[Task]:
        return product_tasks(rows, columns, False)

    def pair(self, a: AtomSource, b: AtomSource, workers: Workers) -> Floats:
        """Blocks are summed and dropped once they are complete."""
        # A waiting piece keeps its chunk of atoms alive, so only one waits.
        ahead = min(workers.count + 1, self.most_tasks)
        results = workers.stream(self._pieces_along_x([a, b], workers, 1.0, False), ahead)
        held: list[list[Swept]] = [[], []]
        sums, size, limit = np.zeros(4), 0, tuning.LOOSE_BYTES
        x, shown = self.grid.axes[0], 0
        start, end = (box * x.stride // x.side for box in (x.first, x.last))
        with track("measuring shapes", _PROGRESS_STEPS) as advance:
            for floor, owner, swept in results:
                if size > limit:
                    sums += pair_sums(held[0], held[1], floor, workers)
                    held = [_from(own, floor) for own in held]
                    size = sum(piece.values.nbytes for own in held for piece in own)
                    limit = 2 * size + tuning.LOOSE_BYTES
                done = int(_PROGRESS_STEPS * (floor - start) / max(end - start, 1))
                advance(done - shown)
                shown = done
                held[owner].append(swept)
                size += swept.values.nbytes
        return sums + pair_sums(held[0], held[1], math.inf, workers)

    def _pieces_along_x(
        self, shapes: Sequence[AtomSource], workers: Workers, gain: float, in_single: bool
    ) -> Iterator[_Piece]:
        """Of one shape, or of a pair, whose pieces the workers share."""
        x, rests = self.grid.axes[0], [-math.inf] * len(shapes)
        chunks = [source.chunks() for source in shapes]
        while min(rests) < math.inf:
            taken: list[tuple[int, Atoms]] = []
            while len(taken) < len(shapes) and min(rests) < math.inf:
                owner = rests.index(min(rests))
                atoms, rest = next(chunks[owner])
                # Of two shapes that have not begun, each takes its turn.
                rests[owner] = max(rest, -1e300)
                taken.append((owner, atoms))
            binning = [partial(bin_atoms, atoms.positions, self.grid, True) for _, atoms in taken]
            bins = workers.run(binning)
            # Chunks are slices along the first coordinate, which is x only if no axis is flat.
            later = (min(rests) - x.anchor) * x.scale - 1 if x.source == 0 else -math.inf
            pieces = []
            for (owner, atoms), own in zip(taken, bins, strict=True):
                suits = in_single and single.suits_atoms(atoms, own, self.width, self.error)
                real = np.float32 if suits else np.float64
                for start, stop in self.pieces(own, shared=len(shapes) > 1):
                    box = int(max(min(own.boxes[start, 0], later), x.first) // 1)
                    task = partial(sweep, atoms, own, self.grid, start, stop, real, gain)
                    pieces.append(_Piece(box * x.stride // x.side, owner, task))
            yield from sorted(pieces, key=lambda piece: piece.floor)


def _from(pieces: list[Swept], floor: float) -> list[Swept]:
    """The sum of their blocks from this x on, if there are any."""
    tails = [tail for piece in pieces if len((tail := split(piece, floor)[1]).places)]
    return [merged(tails)] if tails else []
