"""A shape's atoms, made a chunk at a time.

Lifting is additive, so an engine that lifts never needs all of a shape's quadrature points at
once. Chunks are slices of space along the first coordinate, which lets a lattice finish the nodes
behind them and forget those too.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import prefixed
from kdcli.shapes.atoms import Atoms, Chunk, scaled_weights
from kdcli.shapes.quadrature import CellRules, Quadrature, choose_rules, place_points, require_room
from kdcli.shapes.representations import Representation
from kdcli.shapes.shape import Shape

# Larger chunks are no quicker: the work that each one adds is by then a few hundredths of its own.
MOST_ATOMS_IN_A_CHUNK = 1 << 19
# Slicing a shape has a cost too, so one of this many chunks stays whole if the memory allows.
_CHUNKS_KEPT_WHOLE = 8
# A pair has up to six chunks in hand, each with the index that sorts it, in a third of the memory.
_CHUNKS_IN_MEMORY = 24
# Cells are sorted into this many slices. Within one they keep the file's order, and its locality.
_SLICES = 1024
# An estimate of the gross norm needs no finer rule than this.
_ROUGH_ERROR = 0.03
# Cells with this few points are smaller than the width, so one point of each will do there too.
_FEW_POINTS, _WORTH_THINNING = 16, 5000


@dataclass(eq=False)
class ChunkedAtoms:
    """Atoms about `origin`, with weights times `scale`. Those that fit in a chunk are made once.

    With `counterweighted`, one more atom at the origin brings the total weight to 0.
    """

    shape: Shape
    representation: Representation
    quadrature: Quadrature
    origin: Floats
    scale: float = 1.0
    counterweighted: bool = False
    name: str = ""  # for messages
    _only: list[Atoms | None] = field(default_factory=list, init=False)
    _one_a_cell: Atoms | None = field(default=None, init=False)

    def whole(self) -> Atoms:
        atoms = self.only_chunk or self._make(most=math.inf)
        assert atoms
        return atoms

    def chunks(self) -> Iterator[Chunk]:
        if self.only_chunk:
            yield Chunk(self.only_chunk, math.inf)
            return
        if self.counterweighted:
            total = sum(self._weights(part).sum(axis=0) for part, _ in self._slices())
            yield Chunk(Atoms(np.zeros((1, len(self.origin))), -np.array([total])), -math.inf)
        for part, lows in self._slices():
            if (cells := part.cells) is None:
                yield Chunk(Atoms(part.vertices - self.origin, self._weights(part)), lows[-1])
                continue
            weights, rules = self._rules(part)
            ends = rules.sizes[rules.keys].cumsum()
            pieces = math.ceil(ends[-1] / self._most_atoms) or 1
            cuts = np.searchsorted(ends, np.arange(pieces) * ends[-1] / pieces, "right").tolist()
            for start, stop in pairwise(sorted({0, *cuts, len(ends)})):
                some = np.s_[start:stop]
                own = rules._replace(keys=rules.keys[some], apexes=rules.apexes[some])
                made = place_points(own, part.vertices, cells[some], weights[some], self.origin)
                yield Chunk(made, lows[stop])

    def rough(self, width: float) -> Iterator[Atoms]:
        if atoms := self.only_chunk:
            if self._one_a_cell and width >= self.quadrature.width:
                yield self._one_a_cell
            else:
                yield Atoms(*(part[: len(part) - self.counterweighted] for part in atoms))
            return
        quadrature = replace(self.quadrature, error=_ROUGH_ERROR, spacing=math.inf)
        for chunk in replace(self, quadrature=quadrature, counterweighted=False).chunks():
            yield chunk.atoms

    @property
    def only_chunk(self) -> Atoms | None:
        """All of the atoms, if they are few enough."""
        # Before Python 3.12, a cached_property would let only one thread at a time make atoms.
        most = min(_CHUNKS_KEPT_WHOLE * MOST_ATOMS_IN_A_CHUNK, self._room)
        self._only = self._only or [self._make(most)]
        return self._only[0]

    def _make(self, most: float) -> Atoms | None:
        """All of the atoms, unless there are more than `most`."""
        shape = self.shape
        if shape.count > most:
            return None
        if shape.cells is None:
            return self._balanced(self._points())
        weights, rules = self._rules(shape)
        sizes = rules.sizes.take(rules.keys)
        if (count := sizes.sum()) > most:
            return None
        with prefixed(self.name):
            require_room(count, shape.dimension + weights.shape[1], self.quadrature)
        atoms = place_points(rules, shape.vertices, shape.cells, weights, self.origin)
        few = count <= _FEW_POINTS * shape.count and rules.sizes.max() <= 4 * _FEW_POINTS
        if few and _WORTH_THINNING + shape.count < count and most < math.inf:
            self._one_a_cell = Atoms(atoms.positions.take(sizes.cumsum() - 1, axis=0), weights)
        return self._balanced(atoms)

    def _points(self) -> Atoms:
        """Those of a cloud that weigh anything, and one at least."""
        shape, weights = self.shape, self._weights(self.shape)
        positions = shape.vertices - self.origin if self.origin.any() else shape.vertices
        if shape.weights is None or shape.weights.all():
            return Atoms(positions, weights)
        kept = shape.weights != 0
        kept[kept.argmax()] = True
        return Atoms(positions[kept], weights[kept])

    @property
    def _room(self) -> float:
        """The atoms that the memory allows in one chunk."""
        dimension = self.shape.dimension
        size = 8 * (dimension + self.representation.channels(dimension, self.shape.order))
        return self.quadrature.memory / _CHUNKS_IN_MEMORY / size

    @property
    def _most_atoms(self) -> int:
        return int(max(min(MOST_ATOMS_IN_A_CHUNK, self._room), 1))

    def _weights(self, part: Shape) -> Floats:
        return scaled_weights(part, self.representation, self.scale)

    def _rules(self, part: Shape) -> tuple[Floats, CellRules]:
        assert part.cells is not None
        with prefixed(self.name):
            weights = self._weights(part)
            return weights, choose_rules(part.vertices, part.cells, weights, self.quadrature)

    def _balanced(self, atoms: Atoms) -> Atoms:
        if not self.counterweighted:
            return atoms
        positions = np.vstack([atoms.positions, np.zeros(len(self.origin))])
        return Atoms(positions, np.vstack([atoms.weights, -atoms.weights.sum(axis=0)]))

    def _slices(self) -> Iterator[tuple[Shape, Floats]]:
        """Runs of cells. No atom of a run's cell i, or of any later cell, lies below `lows[i]`."""
        shape, x = self.shape, self.shape.vertices[:, 0]
        low, thickness = x.min(), np.ptp(x) / _SLICES or 1.0
        slice_of = ((x - low) / thickness).astype(np.uint16)
        if shape.cells is not None:
            slice_of = reduce(np.minimum, (slice_of[corner] for corner in shape.cells.T))
        order = np.argsort(slice_of, kind="stable").astype(np.int32)
        # A cell's weights and rule take about as much room as two atoms.
        length = self._most_atoms // 2 + 1
        for start in range(0, shape.count, length):
            slices = slice_of[order[start : start + length + 1]]
            # A slice is taken off, since rounding may put an atom just below its cell.
            lows = np.append(low - self.origin[0] + (slices - 1.0) * thickness, math.inf)
            picks = order[start : start + length]
            yield some_cells(shape, picks), lows[: len(picks) + 1]


def some_cells(shape: Shape, picks: np.ndarray) -> Shape:
    """The shape with only some of its cells, or of its points."""
    names = ["vertices", "normals", "vectors"] if shape.cells is None else ["cells"]
    arrays = {name: getattr(shape, name, None) for name in [*names, "weights"]}
    return shape.replace(**{k: v.take(picks, axis=0) for k, v in arrays.items() if v is not None})
