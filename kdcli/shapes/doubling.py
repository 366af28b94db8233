"""Cells that are stored in both directions, as some programs export them, and so cancel."""

from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.runtime.jit import inner, jit
from kdcli.shapes.shape import Shape
from kdcli.shapes.topology import position_codes

_SAMPLED_SHARES = (np.arange(128) + np.arange(1, 129) ** 2 * 0.6180339887498949 % 1) / 128
# A sample that shows less than this rules out a tenth, all but once in ten thousand.
_WORTH_COUNTING = 0.02
# Cosines between neighbours. The two sides of a bent polygon may be split along different
# diagonals, so on an edge that has four faces a rough match will do.
_EXACTLY_OPPOSITE, _ROUGHLY_OPPOSITE = -0.999999, -0.9
# So a rough match counts as an exact one once any other face scores its point too.
_ANY_SCORE, _ROUGH_SCORE, _EXACT_SCORE = 1, 1 << 30, (1 << 30) + 1


class EdgeSurvey(NamedTuple):
    balanced: bool  # each edge is run as often one way as the other, as in a sound closed mesh
    doubled: float  # the share of the mass that has a reversed cell lying on it


def survey_edges(shape: Shape, vectors: Floats, masses: Floats) -> EdgeSurvey:
    """For segments or triangles. Edges are matched by position, since files repeat vertices."""
    assert shape.cells is not None
    codes, running = position_codes(shape.vertices), masses.cumsum()
    # Cells are picked by their mass. Uneven steps cannot fall in with the rows of a mesh.
    picks = running.searchsorted(_SAMPLED_SHARES * running[-1])
    balanced, doubled = _find_doubled(shape.cells, codes, vectors, picks, room=64)
    if np.count_nonzero(doubled) < _WORTH_COUNTING * len(picks):
        return EdgeSurvey(balanced, 0.0)
    _, doubled = _find_doubled(shape.cells, codes, vectors, np.arange(shape.count), room=4)
    return EdgeSurvey(balanced, float(masses[doubled].sum() / running[-1]))


def _find_doubled(
    cells: Ints, codes: np.ndarray, vectors: Floats, picks: Ints, room: int
) -> tuple[bool, np.ndarray]:
    """`room` is the slots of the hash table for each picked cell. An emptier table is quicker."""
    table = np.zeros(1 << (room * len(picks)).bit_length(), np.uint32)
    keys, scores = np.empty(3 * len(picks), np.uint64), np.zeros(3 * len(picks), np.int64)
    balanced = _match_edges(cells, codes, vectors, picks, table, keys, scores)
    return balanced, np.maximum(np.maximum(scores[::3], scores[1::3]), scores[2::3]) >= _EXACT_SCORE


@inner
def _score(vectors: Floats, one: int, other: int) -> int:
    """How well a cell that runs an edge backwards passes for the reverse of its neighbour."""
    dot = first = second = 0.0
    for axis in range(vectors.shape[1]):
        dot += vectors[one, axis] * vectors[other, axis]
        first += vectors[one, axis] * vectors[one, axis]
        second += vectors[other, axis] * vectors[other, axis]
    cosine = dot / np.sqrt(first * second)
    if cosine < _EXACTLY_OPPOSITE:
        return _EXACT_SCORE
    return _ROUGH_SCORE if cosine < _ROUGHLY_OPPOSITE else _ANY_SCORE


@jit("b1(i8[:, ::1], u8[::1], f8[:, ::1], i8[::1], u4[::1], u8[::1], i8[::1])")
def _match_edges(
    cells: Ints,
    codes: np.ndarray,
    vectors: Floats,
    picks: Ints,
    table: np.ndarray,
    keys: np.ndarray,
    scores: Ints,
) -> bool:
    """Score each edge of the picked cells against all cells, and say whether all edges balance."""
    last, mask = cells.shape[1] - 1, np.uint64(len(table) - 1)
    one, three, half = np.uint64(1), np.uint64(3), np.uint64(32)
    edges = 3 if last == 2 else 1
    for n in range(len(picks)):
        tail = codes[cells[picks[n], last]]
        for corner in range(edges):
            head = codes[cells[picks[n], corner]]
            keys[3 * n + corner] = key = head + three * tail  # the edge, run backwards
            slot, tail = key & mask, head
            while table[slot]:
                slot = (slot + one) & mask
            table[slot] = 3 * n + corner + 1
    balance = np.uint64(0)
    for i in range(len(cells)):
        tail = codes[np.uint64(cells[i, np.uint64(last)])]
        for corner in range(edges):
            head = codes[np.uint64(cells[i, np.uint64(corner)])]
            balance += tail * (head >> half) - head * (tail >> half)  # An edge undoes its reverse.
            key = tail + three * head
            slot, tail = key & mask, head
            while table[slot]:
                entry = np.int64(table[slot]) - 1
                if keys[entry] == key:
                    scores[entry] += _score(vectors, picks[entry // 3], i)
                slot = (slot + one) & mask
    return bool(balance == 0)
