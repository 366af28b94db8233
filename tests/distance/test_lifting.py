"""Each lifting map on lone atoms, where nothing averages its error away."""

import math
import os
from dataclasses import replace
from itertools import product

import figures
import numpy as np
import plain_lifting
import pytest
import reference
from support import run_process

from kdcli import Shape
from kdcli.engines.accuracy import ROUNDING
from kdcli.engines.gauss.blocks import Blocks
from kdcli.engines.gauss.bundles import Bundle, blur_spacing
from kdcli.engines.gauss.dense import Projection
from kdcli.engines.gauss.lattice import Lattice
from kdcli.engines.gauss.mercer import mercer_basis
from kdcli.engines.gauss.single import MOMENT_ROUNDING, SWEEP_ROUNDING
from kdcli.engines.gauss.slabs import DIFFERENCE_ROUNDING, product_tasks
from kdcli.engines.term import add_patches
from kdcli.runtime.workers import SERIAL
from kdcli.shapes.atoms import Atoms


def gram(x, width):
    return np.exp(-((x[:, None] - x) ** 2).sum(axis=2) / width**2)


def spots(dimension, seed):
    """The corners of the unit box, and points inside it."""
    corners = list(product((0.0, 1.0), repeat=dimension))
    return np.vstack([corners, np.random.default_rng(seed).random((12, dimension))])


@pytest.mark.parametrize("channels", [1, 3, 6, 11])
@pytest.mark.parametrize("stride", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_a_lattice_gives_each_kappa(dimension, stride, channels):
    random, error = np.random.default_rng(stride), 10.0 ** -(3 + channels // 2)
    x, width = spots(dimension, channels), 0.4 if stride % 2 else 0.03
    a, b = random.normal(size=(2, len(x), channels))
    lattice = Lattice(width, 1.0, x.min(axis=0), x.max(axis=0), 0.3, stride, error)
    found = lattice.pair(Atoms(x, a), Atoms(x, b), SERIAL)
    kernel, pairs = gram(x, width), [(a, a), (b, b), (a, b), (a - b, a - b)]
    for value, (p, q) in zip(found, pairs, strict=True):
        gross = (kernel * np.outer(*(np.linalg.norm(w, axis=1) for w in (p, q)))).sum()
        assert abs(value - (kernel * (p @ q.T)).sum()) <= 2 * error * gross


@pytest.mark.parametrize(("stride", "terms"), [(1, 9), (3, 14)])
def test_the_plain_version_is_the_lattice(stride, terms):
    """It gives the kernel, and the compiled sweeps give its very features."""
    x, width, spacing = spots(3, 0), 0.4, 0.33
    weights = np.random.default_rng(0).normal(size=(len(x), 2))
    lattice = Lattice(width, 1.0, x.min(axis=0), x.max(axis=0), spacing, stride, 1e-8)
    plain = plain_lifting.by_moments(x / width, weights, spacing, stride, lattice.windows[0], terms)
    exact = (gram(x, width) * (weights @ weights.T)).sum()
    assert (plain**2).sum() == pytest.approx(exact, rel=1e-7)
    direct = plain_lifting.by_definition(x / width, weights, spacing, stride, lattice.windows[0])
    assert np.linalg.norm(plain - direct) < 1e-7 * exact**0.5

    blocks, found = lattice.lift(Atoms(x, weights)), np.zeros((64, 64, 2, 64))
    for (i, j, k), values in zip(8 * blocks.places, blocks.values, strict=True):
        found[i : i + 8, j : j + 8, :, k : k + 8] = values.reshape(8, 8, 2, 8) * blocks.unit
    found = found.transpose(0, 1, 3, 2)[: len(plain), : len(plain), : len(plain)]
    assert np.linalg.norm(found - plain) < 1e-7 * exact**0.5


def awkward_atoms(name, random):
    if name == "lone":
        return random.random((1, 3)), np.ones((1, 1))
    if name == "repeated":
        return np.repeat(random.random((3, 3)), 900, axis=0), np.full((2700, 1), 0.7)
    if name == "clumps":
        return np.repeat(random.random((3, 3)), 900, axis=0) + 1e-3 * random.random(
            (2700, 3)
        ), np.ones((2700, 1))
    if name == "many clumps":
        centres = np.repeat(random.random((60, 3)), 500, axis=0)
        return 0.99 * centres + 1e-3 * random.random(centres.shape), np.ones((len(centres), 1))
    if name == "sheet":
        flat = np.mgrid[0:1:200j, 0:1:200j, 0.5:0.5:1j].reshape(3, -1).T.copy()
        return flat, np.tile([0, 0, 1e-60], (len(flat), 1))
    return random.random((5000, 3)), 1e45 * random.normal(1, 1, (5000, 3))


def on_all_nodes(lattice, blocks, nodes=80):
    x, y, channels, z = shape = lattice.grid.block_shape(
        blocks.values.shape[1] // np.prod(lattice.grid.block_shape(1))
    )
    vector = np.zeros((nodes // x, nodes // y, nodes // z, x, y, channels, z))
    vector[tuple(blocks.places.T)] = blocks.values.reshape(-1, *shape).astype(float) * blocks.unit
    return vector.transpose(0, 3, 1, 4, 2, 6, 5).ravel()


AWKWARD = ["lone", "repeated", "clumps", "many clumps", "sheet", "solid"]
SINGLE_ROUNDING = np.hypot(MOMENT_ROUNDING, SWEEP_ROUNDING)


@pytest.mark.parametrize("stride", [2, 4])
@pytest.mark.parametrize("name", AWKWARD)
def test_single_precision_keeps_its_bound(name, stride):
    atoms = Atoms(*awkward_atoms(name, np.random.default_rng(stride)))
    double = Lattice(0.05, 1.0, np.zeros(3), np.ones(3), 0.34, stride, 1e-8)
    single = replace(double, in_single=True)
    a, b = double.lift(atoms), single.lift(atoms)
    assert b.values.dtype == np.float32
    gap = np.linalg.norm(on_all_nodes(double, a) - on_all_nodes(single, b))
    assert 0 < gap <= SINGLE_ROUNDING * a.own**0.5


@pytest.mark.parametrize("width", [1.0, 0.2, 0.1])
@pytest.mark.parametrize("name", AWKWARD)
def test_single_precision_keeps_its_bound_in_a_basis(name, width):
    atoms = Atoms(*awkward_atoms(name, np.random.default_rng(0)))
    basis = mercer_basis(np.zeros(3), np.ones(3), width, 1e-4)
    double = Projection(basis.grid(0.55, 1e-7), basis.triples)
    a, b = (lift(atoms) for lift in (double, replace(double, in_single=(width, 1e-7))))
    assert np.linalg.norm(a - b) <= SINGLE_ROUNDING * np.linalg.norm(a)


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("name", ["sheets", "clouds", "lopsided", "far apart in weight"])
def test_products_of_blocks_keep_their_bounds(name, single):
    """Flat sheets have many equal features, whose roundings do not average. Some are near twins."""
    random, shapes = np.random.default_rng(0), []
    for n in range(23):
        if name == "sheets":
            x = np.mgrid[0:1:60j, 0:1:60j, 0.3:0.3:1j].reshape(3, -1).T + np.array(
                [0, 0, 0.5 / 2**n]
            )
            x = np.ascontiguousarray(np.roll(x, n // 8, axis=1))
        else:
            x = random.random(3) / 2 + random.random((40, 3)) / 2
        weight = {"lopsided": 3.0**n, "far apart in weight": 100.0**n}.get(name, 1.0)
        shapes.append(Atoms(x, np.full((len(x), 3), weight)))
    term = Lattice(0.08, 1.0, np.zeros(3), np.ones(3), 0.34, 2, 1e-7, in_single=single)
    band = [term.lift(atoms) for atoms in shapes]
    vectors, own = (
        np.array([on_all_nodes(term, each, 56) for each in band]),
        np.array([each.own for each in band]),
    )
    exact = np.array([((vectors - vector) ** 2).sum(axis=1) for vector in vectors])
    sizes = np.add.outer(own**0.5, own**0.5) ** 2
    allowed = 1e-14 * sizes + single * 2 * DIFFERENCE_ROUNDING * exact
    for columns in (band, band.copy()):
        kappas = add_patches((task() for task in term.cross_tasks(band, columns)), 23, 23)
        assert (np.triu(np.abs(np.add.outer(own, own) - 2 * kappas - exact), 1) <= allowed).all()


@pytest.mark.parametrize("unit", [1.0, 1e-145])
def test_a_product_over_many_places_is_good_to_rounding(unit):
    random, count = np.random.default_rng(0), 20_000
    places, values = np.c_[:count, np.zeros((count, 2), int)], random.random((8, count, 8))
    band = [Blocks(places, own, count * unit**2, unit) for own in values]
    kappas = add_patches((task() for task in product_tasks(band, band, False)), 8, 8)
    for other in range(1, 8):
        exact = math.fsum((values[0] * values[other]).ravel()) * unit * unit
        assert abs(kappas[0, other] / exact - 1) <= 2 * ROUNDING


@pytest.mark.parametrize("error", [1e-3, 1e-7, 1e-11])
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_a_bundle_serves_each_of_its_widths(dimension, error):
    x, widths, weights = spots(dimension, 0), [100.0, 2.0, 0.7, 0.3], [1.0, 2.0, 0.5, 3.0]
    bases = [mercer_basis(x.min(axis=0), x.max(axis=0), width, error) for width in widths]
    narrow = Lattice(
        0.3 / 1.3, 1.0, bases[0].low, bases[0].high, blur_spacing(1.3, error), 2, error
    )
    bundle = Bundle.of(bases, weights, error, narrow)
    features = np.array([bundle(Atoms(point[None], np.ones((1, 1)))) for point in x])
    parts = np.split(features, np.cumsum([len(basis.triples) for basis in bases])[:-1], axis=1)
    for part, width, weight in zip(parts, widths, weights, strict=True):
        assert np.abs(part @ part.T / weight - gram(x, width)).max() <= 2 * error


def test_a_processor_with_narrow_vectors_gets_the_same_distance(tmp_path):
    x, y = (figures.surface_cloud(700, seed).vertices for seed in (1, 2))
    files = [figures.save(tmp_path / f"{n}.obj", Shape(points)) for n, points in enumerate((x, y))]
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic"}
    result = run_process("compare", *files, "-s", 0.2, "--engine", "expansion", env=environment)
    exact, norm = reference.distance(
        reference.atoms(Shape(x)), reference.atoms(Shape(y)), sigma=0.2
    )
    assert abs(float(result.stdout) - exact) <= 1e-6 * norm
