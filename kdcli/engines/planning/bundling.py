"""Which Gaussians of a mixture can share one pass over the atoms, and what that costs."""

import math
from functools import partial

import numpy as np

from kdcli.engines.accuracy import Loss, Part
from kdcli.engines.gauss import mercer
from kdcli.engines.gauss.bundles import Bundle, Waves, blur_spacing
from kdcli.engines.gauss.dense import three_extents
from kdcli.engines.gauss.lattice import aliasing, spacing_for
from kdcli.engines.planning import costs
from kdcli.engines.planning.costs import RATES, Cost
from kdcli.engines.planning.gaussians import best_lattice, rounded_in_single
from kdcli.engines.planning.plans import Choice
from kdcli.engines.workload import Workload

# The narrowest Gaussian of a bundle is at least this many times as wide as the lattice's.
_LEAST_BLUR = 1.25
# Up to this many times its width, a Gaussian costs less among the waves than in its own basis.
_LEAST_BESIDE_WAVES = 1.6
# The lattice is held whole, so it has at most this many nodes along an axis, and a few shapes'
# copies of it must fit in memory.
_MOST_NODES, _COPIES = 400, 40
# Waves replace many lattices, so they are worth it even if only one task fits.
_COPIES_FOR_WAVES = 10


def crowding(workload: Workload, width: float) -> float:
    """The share of pairs of atoms within this width, with each atom and itself."""
    return workload.share_within(width) + 1 / workload.atoms


def choose_bundle(parts: list[Part], workload: Workload) -> Choice | None:
    if len(parts) < 2:
        return None
    return _bundle(parts, parts[-1].width / _LEAST_BLUR, math.inf, None, [], workload)


def choose_waves(
    parts: list[Part], whole: float, allowed: float, workload: Workload
) -> Choice | None:
    """All of a smooth kernel in one pass. Its band may add `allowed` to D², of the `whole`."""
    widths, weights, held = np.array([(part.width, part.weight, part.held) for part in parts]).T
    axes = int(np.count_nonzero(workload.high > workload.low))
    if not axes or held.min() < 1:
        return None
    crowds = np.array([crowding(workload, width) for width in widths.tolist()])
    bands = np.geomspace(2, math.pi * _MOST_NODES, 200) / (workload.high - workload.low).max()
    # The share of a Gaussian's spectrum past each band is at most this, even in 3-D.
    x = np.outer(bands, widths) / 2
    beyond = np.minimum(np.exp(-(x**2)) * (1 + 2 * x / math.sqrt(math.pi)), 1)
    if not (enough := beyond @ (weights * crowds) <= allowed).any():
        return None
    band, beyond = float(bands[enough.argmax()]), beyond[enough.argmax()]

    # Within the band a lattice serves narrower Gaussians too. Its errors are then multiplied by the
    # `excess` of their spectrum over its own, which is largest at the band's edge.
    for width in (np.geomspace(16, 4, 40) / band).tolist():
        narrower = widths < width
        growth = np.exp(band**2 * (width**2 - widths[narrower] ** 2) / 4)
        excess = float(weights[narrower] * (widths[narrower] / width) ** axes @ growth)
        if (share := excess * crowding(workload, width) / whole) <= 1:
            break
    cut = int(np.count_nonzero(widths >= _LEAST_BESIDE_WAVES * width))
    if share > 1 or not 0 < cut < len(parts):
        return None
    # A box has two neighbours on each axis.
    gap = widths[cut] * math.sqrt(math.log(2 * axes / parts[cut].squared))
    squares = beyond + 2 * axes * np.exp(-((gap / widths) ** 2))
    spacing = min(spacing_for(allowed / whole / 3, axes), math.pi / band / width)
    error = min(part.error for part in parts[:cut])
    rows = np.column_stack([np.maximum(widths, 2 / band), weights, error * ~narrower, squares])
    losses = [Loss(*row) for row in rows[cut:].tolist()]
    # The excess is no part of the norm, so it is entered as a large loss of a tiny Gaussian.
    tiny = 1e-6
    losses.append(Loss(width, tiny * excess, error / tiny**0.5, aliasing(spacing, axes) / tiny))
    waves = Waves(widths[cut:], weights[cut:], gap, band)
    return _bundle(parts[:cut], width, spacing, waves, losses, workload)


def _bundle(
    parts: list[Part],
    width: float,
    spacing: float,
    waves: Waves | None,
    losses: list[Loss],
    workload: Workload,
) -> Choice | None:
    """On a lattice of this width, and this spacing or less. `losses` are those of the waves."""
    error = min(part.error for part in parts)
    extents = three_extents(workload.low, workload.high, width)
    spacing = min(spacing, blur_spacing(parts[-1].width / width, error))
    if not 0 < extents.max() <= _MOST_NODES * spacing:
        return None
    squared = aliasing(spacing, int(np.count_nonzero(extents)))
    swept, lattice, _ = best_lattice(
        workload, Part(width, 1.0, error, squared), blurred=bool(waves)
    )
    nodes = extents / lattice.spacing + lattice.windows
    values = workload.channels * float(nodes.prod())
    copies = _COPIES_FOR_WAVES if waves else _COPIES
    if swept.seconds == math.inf or copies * 8 * values > workload.memory:
        return None

    def make() -> tuple[Bundle, list[Loss]]:
        bases = [
            mercer.mercer_basis(workload.low, workload.high, part.width, part.dropped)
            for part in parts
        ]
        lost = [
            Loss(part.width, part.weight, error, basis.error**2)
            for part, basis in zip(parts, bases, strict=True)
        ]
        lost = [*map(rounded_in_single, lost)] if lattice.in_single and not waves else lost
        lost = [*map(partial(Part.discounted, diameter=workload.diameter), parts, lost), *losses]
        # With waves, the bundle is the whole kernel.
        lost = [*map(rounded_in_single, lost)] if lattice.in_single and waves else lost
        weights = [part.weight for part in parts]
        return Bundle.of(bases, weights, error, lattice, waves), lost

    # The grid is gathered, and then multiplied along each axis by the waves and the first bases.
    reading = values * (RATES.feature + (3 if waves else 1) * nodes.mean() * RATES.product)
    reading *= costs.SINGLE if lattice.in_single else 1
    lifting = swept.lifting + workload.shapes * (reading + len(parts) * RATES.call / 3)
    size = waves.size(extents * width) * workload.channels if waves else 0.0
    seconds = size * (4 * workload.shapes * RATES.feature + workload.pairs * RATES.product)
    each = [
        costs.features(workload, extents * width / part.width, part.dropped, 0.0) for part in parts
    ]
    total = np.sum([Cost(lifting + seconds, 8 * size, lifting), *each], axis=0)
    return Choice(Cost(*total.tolist()), make)
