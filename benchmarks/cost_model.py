"""Fit the planner's RATES to this machine. Paste the last line into engines/planning/costs.py."""

import tempfile
from contextlib import closing
from functools import partial

import numpy as np
from common import best_time, header, row, show

# isort: split
import figures
from scipy.optimize import nnls

import kdcli
from kdcli.engines.accuracy import Part
from kdcli.engines.gauss import mercer
from kdcli.engines.gauss.dense import Projection, three_extents
from kdcli.engines.gauss.lattice import Lattice
from kdcli.engines.planning import costs
from kdcli.engines.workload import Sample, Workload
from kdcli.runtime.blas import serial_blas
from kdcli.runtime.memory import SpillStore, fetch, tune_allocator
from kdcli.shapes.chunks import ChunkedAtoms
from kdcli.shapes.quadrature import CENTROIDS, Quadrature
from kdcli.shapes.representations import CURRENT, MEASURE, VARIFOLD

PULL = 0.4
ERROR, DROPPED, SPACING = 1.25e-7, 3e-5, 0.335
# Each shape, and the widths to lift it at, as parts of its diagonal.
JOBS = (
    (figures.blob(6000, 1), CURRENT, True, (8, 40)),
    (figures.blob(20_000, 2), VARIFOLD, False, (5, 25)),
    (kdcli.Shape(np.random.default_rng(0).random((60_000, 3))), MEASURE, False, (10, 40)),
    (figures.outline(100, 3), CURRENT, True, (8,)),
    (figures.outline(5000, 3), CURRENT, False, (300,)),
)


def liftings():
    """Pairs of functions: one that lifts a shape, and one that says what that should cost."""
    for shape, representation, integrated, ratios in JOBS:
        low, high = shape.vertices.min(axis=0), shape.vertices.max(axis=0)
        for width in np.linalg.norm(high - low) / ratios:
            rule = Quadrature(width, ERROR) if integrated else CENTROIDS
            atoms = ChunkedAtoms(shape, representation, rule, 0 * low).whole()
            count, channels = atoms.weights.shape
            job = Workload([Sample(atoms.positions, count)], channels, low, high, 1, 0, count, 1e9)
            for stride in (1, 2, 3, 4):
                term = Lattice(width, 1.0, low, high, SPACING, stride, ERROR)
                yield partial(term.lift, atoms), partial(costs.lattice, job, term)
            if (extents := three_extents(low, high, width)).max() < 15:
                basis = mercer.mercer_basis(low, high, width, DROPPED)
                for side in (0.4, 0.75, 1.5):
                    part = Part(width, 1.0, ERROR, DROPPED**2)
                    cost = partial(costs.dense, job, part, extents, False, side)
                    yield partial(Projection(basis.grid(side, ERROR), basis.triples), atoms), cost


def units_of_work(cost):
    """A cost is linear in the rates, so each rate's count is the cost with only that one at 1."""
    counts = []
    for unit in np.eye(len(costs.Rates._fields)):
        costs.RATES = costs.Rates(*unit)
        counts.append(cost().lifting)
    return counts


def product_rate():
    rows = np.random.default_rng(0).random((256, 4096))
    return best_time(lambda: rows @ rows.T, 0.1)[0] / (rows.size * len(rows) / 2)


def disk_rate():
    def write_and_read():
        for stored in [store.put(array) for _ in range(32)]:
            fetch(stored)

    with tempfile.TemporaryDirectory() as folder, closing(SpillStore(0, folder)) as store:
        array = np.ones(1 << 20)
        return best_time(write_and_read, 0)[0] / (32 * array.nbytes)


if __name__ == "__main__":
    tune_allocator()
    current = np.array(costs.RATES)
    with serial_blas():
        timed = [(best_time(lift, 0.03)[0], units_of_work(cost)) for lift, cost in liftings()]
        seconds, counts = (np.array(column) for column in zip(*timed, strict=True))
        # Each timing counts by its ratio to the model. The kinds of work rise and fall together,
        # so a weak pull towards the present rates settles what the timings leave open.
        system = np.vstack([counts * current / seconds[:, None], PULL * np.eye(len(current))])
        wanted = np.append(np.ones(len(seconds)), [PULL] * len(current))
        fitted = nnls(system, wanted)[0] * current
        rates = costs.Rates(*fitted)._replace(product=product_rate(), disk_byte=disk_rate())
    header(
        f"{len(seconds)} liftings, {show(seconds.min())} to {show(seconds.max())}",
        "Least",
        "Median",
        "Most",
    )
    for name, some in (("Model over time, with RATES", current), ("With the fit", fitted)):
        row(
            name,
            *(f"{ratio:.2f}" for ratio in np.percentile(counts @ some / seconds, (0, 50, 100))),
        )
    print("\nRATES = Rates(" + ", ".join(f"{k}={v:.2g}" for k, v in rates._asdict().items()) + ")")
