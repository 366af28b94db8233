"""When a shape may be swept in float32, which is quicker, and what that adds to its error."""

import math

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.gauss.binning import Bins
from kdcli.engines.gauss.grid import Grid
from kdcli.shapes.atoms import Atoms, AtomSource

# What float32 adds to a shape's vector. One rounding has an RMS of 2.5e-8. A moment takes up to 32
# of them, which neighbouring boxes average down to the first figure, a share of the gross norm.
# The sweeps and their tables add about 30 more, on sums in which the weights have cancelled, so the
# second figure is a share of the norm itself: 2.5e-8 √30 = 1.4e-7.
MOMENT_ROUNDING, SWEEP_ROUNDING = 6e-8, 1.5e-7
# That needs three things, and a shape that lacks one is swept in float64. Boxes hold at most this
# many atoms. Atoms do not coincide, within this many widths, since equal terms all round one way.
# And the vector is spread over many features, so that the norm of the error stays near its RMS.
_MOST_IN_A_BOX, _COINCIDENT = 1024, 1e-4
# A weight below this share of the largest keeps only a few bits in a sum with it.
_FAINT = 1e-6
# One atom in this many is held against the one that comes a run later in its box.
_SAMPLED, _RUN = 23, 8
# From this error up, even 1024 roundings that all go one way (1024 · 2^-24 / 4) are harmless.
_COARSE_ERROR = 1e-4
# The norm of the weights is scaled to about 2^this, far from both overflow and underflow.
_EXPONENT = 48


def gain_for(source: AtomSource, grid: Grid) -> float:
    """A power of two, so that scaling by it rounds nothing."""
    square = sum(float(np.vdot(weights, weights)) for _, weights in source.rough(math.inf))
    return 2.0 ** (_EXPONENT - math.frexp(math.sqrt(square) * grid.gain)[1])


def suits_atoms(atoms: Atoms, bins: Bins, width: float, error: float) -> bool:
    if len(bins.order) > _MOST_IN_A_BOX and np.diff(bins.starts).max() > _MOST_IN_A_BOX:
        return False
    if error >= _COARSE_ERROR:
        return True
    sample, others = bins.order[:-_RUN:_SAMPLED], bins.order[_RUN::_SAMPLED]
    # A sum in float32 swallows a faint term whole, so those losses all go one way too.
    sizes = np.abs(atoms.weights.take(sample, axis=0)).sum(axis=1)
    largest = max(atoms.weights.max(), -atoms.weights.min())
    swallowed = np.minimum(sizes[sizes < _FAINT * largest], 2**-24 * largest).sum()
    if swallowed > MOMENT_ROUNDING / 2 * max(sizes.sum(), largest / _SAMPLED):
        return False
    steps = atoms.positions.take(sample, axis=0) - atoms.positions.take(others, axis=0)
    repeated = sample[np.einsum("ij,ij->i", steps, steps) < (_COINCIDENT * width) ** 2]
    # The atoms of a sliver coincide too, but all such weigh less than one other atom.
    return not len(repeated) or bool(
        np.abs(atoms.weights[repeated]).sum() < np.abs(atoms.weights[sample]).max()
    )


def is_spread(squares: Floats, most_share: float, error: float) -> bool:
    """`squares` are those of the vector's parts."""
    return bool(error >= _COARSE_ERROR or squares.max() <= most_share * squares.sum())
