"""The search for points whose Gram matrix has a negative eigenvalue.

Small patterns are tried at every scale on which K varies. Where the spectrum dips, lattice balls
are tried too, spaced to carry a wave of the dip's frequency. The best finds are then shrunk.
"""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from kdcli.arrays import Floats
from kdcli.definiteness import patterns
from kdcli.definiteness.gram import FAINTEST, distances, error_across_jumps
from kdcli.definiteness.patterns import Pattern
from kdcli.definiteness.shrink import FEW_POINTS, shrink
from kdcli.definiteness.spectrum import Spectrum
from kdcli.definiteness.survey import Survey

# A lattice is unlikely to beat a pattern of this many points.
SMALL_ENOUGH = 6
MOST_STARTS = 3


def pattern_sizes(survey: Survey) -> Floats:
    low, high = survey.inner / 4, min(4 * survey.outer, float(survey.radii[-1]) / 10)
    return np.geomspace(low, high, 1 + round(24 * abs(np.log(high / low))))


def violations(
    survey: Survey, dimension: int, spectra: list[Spectrum], known: list[Floats]
) -> list[Floats]:
    """Sets of points (n, at most `dimension`) on which K is not definite, the smallest first."""
    sizes, jumps = pattern_sizes(survey), survey.jump_radii()[:16]
    starts = [
        *(x for shape in patterns.small_patterns(dimension) for x in _scan(survey, shape, sizes)),
        *(x for shape in patterns.pairs_across_jump() for x in _scan(survey, shape, jumps)),
    ]
    for spectrum in spectra:
        wanted = all(len(points) > SMALL_ENOUGH for points in starts)
        if wanted and spectrum.dip and spectrum.dimension <= patterns.HIGHEST_LATTICE:
            spacings = 2 * np.pi / spectrum.dip.high * np.geomspace(0.03, 3, 128)
            for ball in patterns.lattice_balls(spectrum.dimension):
                starts += _scan(survey, ball, spacings)
    starts = sorted(starts + known, key=len)
    chosen = starts[:1] + [x for x in starts[1:MOST_STARTS] if len(x) <= FEW_POINTS]
    shrunk = [shrink(survey.kernel, points, dimension) for points in chosen]
    return sorted(shrunk + starts, key=len)


def _scan(survey: Survey, pattern: Pattern, sizes: Floats) -> Iterator[Floats]:
    """The fewest leading shells that give a violation, if any do, at a size that shows it well."""
    if not len(sizes):
        return
    grams, errors = _shell_grams(survey, pattern, sizes)

    def depths(shells: int, balanced: bool = False) -> Floats:
        """The least eigenvalue at each size, negated, less all that rounding could explain."""
        members = np.bincount(pattern.shells)[:shells]
        forms = grams[:, :shells, :shells]
        if balanced:
            level = np.eye(shells) - np.sqrt(np.outer(members, members)) / members.sum()
            forms = level @ forms @ level
        return np.asarray(-np.linalg.eigvalsh(forms)[:, 0] - members.sum() * errors)

    # Dropping shells cannot lower the least eigenvalue, so only these sizes can show a violation.
    negative = depths(grams.shape[1]) > 0
    if not negative.any():
        return
    grams, errors, sizes = grams[negative], errors[negative], sizes[negative]
    fewest = 1 + bisect_left(range(1, grams.shape[1]), True, key=lambda n: depths(n).max() > 0)
    depth = depths(fewest, balanced=True)
    if depth.max() <= 0:
        depth = depths(fewest)
    # Of sizes that are about as good, one near the kernel's own scale is the easiest to read.
    good = sizes[depth >= 0.7 * depth.max()]
    size = good[np.abs(np.log(good / survey.scale)).argmin()]
    yield size * pattern.points[pattern.shells < fewest]


def _shell_grams(survey: Survey, pattern: Pattern, sizes: Floats) -> tuple[Floats, Floats]:
    """(size, shell, shell) Gram matrices, and the error of an entry, over the largest |K|."""
    pairs = distances(pattern.points).ravel()
    keys = np.log(pairs + 1e-300).round(11)
    _, examples, kind = np.unique(keys, return_index=True, return_inverse=True)
    lengths = pairs[examples]
    members = np.bincount(pattern.shells)
    shell_pair = np.add.outer(pattern.shells * len(members), pattern.shells).ravel()
    counts = np.bincount(
        shell_pair * len(lengths) + kind, minlength=len(members) ** 2 * len(lengths)
    ).reshape(-1, len(lengths))

    r = np.outer(sizes, lengths)
    values = survey.kernel.profile(r)
    with np.errstate(all="ignore"):
        largest = np.abs(values).max(axis=1, keepdims=True)
        errors = error_across_jumps(survey.kernel, r, r.max(axis=1, keepdims=True)) / largest
        values = np.nan_to_num(values / largest)
    grams = (values @ counts.T).reshape(len(sizes), len(members), len(members))
    return grams / np.sqrt(np.outer(members, members)), errors.max(axis=1) + 2 * FAINTEST
