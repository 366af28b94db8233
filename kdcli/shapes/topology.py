"""Which segments or triangles hang together, and which of them must turn to agree."""

from typing import NamedTuple

import numpy as np

from kdcli.arrays import Bools, Floats, Ints
from kdcli.runtime.jit import inner, jit

_MIX = np.uint64(0x9E3779B97F4A7C15)


class Parts(NamedTuple):
    labels: Ints  # each cell's part, from 0
    turned: Bools  # the cells that disagree with the greater share of their part


def position_codes(vertices: Floats) -> np.ndarray:
    """A hash of each position."""
    codes = np.ones(len(vertices), np.uint64)
    for along in vertices.T:
        # Adding 0 turns -0.0 into 0.0.
        codes = _scrambled(codes + (along + 0.0).view(np.uint64))
    return _scrambled(codes)


def welded(vertices: Floats, cells: Ints) -> Ints:
    """The cells, with one index for each position. STL and texture seams repeat vertices."""
    first = np.empty(len(vertices), np.int64)
    table = np.full(2 << len(vertices).bit_length(), -1)
    _first_equal_row(np.ascontiguousarray(vertices), position_codes(vertices), table, first)
    return first.take(cells)


def distinct_rows(rows: Floats) -> Ints:
    """A number for each row, from 0 in order of first appearance. Equal rows share theirs."""
    return _from_zero(welded(rows, np.arange(len(rows))))


def connected(cells: Ints) -> Ints:
    """Each cell's label, shared by all cells that are joined through their vertices."""
    parents, others = np.arange(cells.max() + 1), cells.shape[1] - 1
    links = np.zeros((len(cells), others, 3), np.int64)
    links[:, :, 0], links[:, :, 1] = cells[:, :1], cells[:, 1:]
    _unite(links.reshape(-1, 3), parents, np.zeros(len(parents), np.int64))
    return _from_zero(parents[cells[:, 0]])


def boundary_edges(triangles: Ints) -> Ints:
    """(n, 2): the edges that belong to one triangle only."""
    proper = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    following, base = np.roll(proper, 1, axis=1), triangles.max() + 1
    codes = np.minimum(proper, following) * base + np.maximum(proper, following)
    codes, uses = np.unique(codes, return_counts=True)
    return np.column_stack(np.divmod(codes[uses == 1], base))


def find_parts(cells: Ints, masses: Floats) -> Parts:
    """Join cells across each edge (or end) that exactly two of them share."""
    facets = np.empty((cells.size, 2), np.int64)
    links = np.empty((cells.size // 2, 3), np.int64)
    starts = np.zeros(cells.max() + 3, np.int64)
    links = links[: _link(cells, starts, np.zeros((len(starts), 2), np.int64), facets, links)]
    parents, parities = np.arange(len(cells)), np.zeros(len(cells), np.int64)
    _unite(links, parents, parities)
    labels = _from_zero(parents)
    odd_is_greater = np.bincount(labels, masses * (2 * parities - 1)) > 0
    return Parts(labels, parities != odd_is_greater[labels])


def _from_zero(roots: Ints) -> Ints:
    return np.asarray((np.bincount(roots) > 0).cumsum()[roots] - 1)


def _scrambled(words: np.ndarray) -> np.ndarray:
    words = (words ^ (words >> 32)) * _MIX
    return np.asarray(words ^ (words >> 29))


@jit("void(f8[:, ::1], u8[::1], i8[::1], i8[::1])")
def _first_equal_row(rows: Floats, codes: np.ndarray, table: Ints, first: Ints) -> None:
    for i in range(len(rows)):
        slot = np.int64(codes[i]) & (len(table) - 1)
        while table[slot] >= 0:
            same = True
            for axis in range(rows.shape[1]):
                same &= rows[table[slot], axis] == rows[i, axis]
            if same:
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = i
        first[i] = table[slot]


@jit("i8(i8[:, ::1], i8[::1], i8[:, ::1], i8[:, ::1], i8[:, ::1])")
def _link(cells: Ints, starts: Ints, seen: Ints, facets: Ints, links: Ints) -> int:
    """Rows of (cell, cell, whether they disagree). Facets are bucketed by their lower vertex."""
    corners = cells.shape[1]
    for placing in range(2):
        for i in range(len(cells)):
            for j in range(corners):
                a = cells[i, j]
                b = a if corners == 2 else cells[i, j + 1 if j < 2 else 0]
                if placing:
                    row = starts[min(a, b) + 1]
                    facets[row, 0] = max(a, b)
                    facets[row, 1] = 2 * i + (j if corners == 2 else np.int64(a < b))
                starts[min(a, b) + 2 - placing] += 1
        if not placing:
            for vertex in range(1, len(starts)):
                starts[vertex] += starts[vertex - 1]
    count = 0
    # `seen` has, for each upper vertex in the bucket, how many facets end there and one of them.
    for vertex in range(len(starts) - 2):
        for row in range(starts[vertex], starts[vertex + 1]):
            seen[facets[row, 0], 0] += 1
            seen[facets[row, 0], 1] = facets[row, 1]
        for row in range(starts[vertex], starts[vertex + 1]):
            upper, one = facets[row, 0], facets[row, 1]
            if seen[upper, 0] == 2:
                other = seen[upper, 1]
                links[count, 0], links[count, 1] = one >> 1, other >> 1
                links[count, 2] = 1 ^ ((one ^ other) & 1)
                count += 1
            seen[upper, 0] = 0
    return count


@inner
def _root(parents: Ints, parities: Ints, node: int) -> tuple[int, int]:
    parity = 0
    while parents[node] != node:
        parities[node] ^= parities[parents[node]]
        parents[node] = parents[parents[node]]
        parity ^= parities[node]
        node = parents[node]
    return node, parity


@jit("void(i8[:, ::1], i8[::1], i8[::1])")
def _unite(links: Ints, parents: Ints, parities: Ints) -> None:
    """Union-find with parity. Agreeing links go first, so one stray seam cannot split a part."""
    for disagree in range(2):
        for i in range(len(links)):
            if links[i, 2] == disagree:
                a, p = _root(parents, parities, links[i, 0])
                b, q = _root(parents, parities, links[i, 1])
                if a != b:
                    parents[max(a, b)], parities[max(a, b)] = min(a, b), p ^ q ^ disagree
    for node in range(len(parents)):
        parities[node] ^= parities[parents[node]]
        parents[node] = parents[parents[node]]
