"""Gradients against central differences of the slow reference, and the fields behind them."""

from itertools import product

import figures
import numpy as np
import pytest
import reference

import kdcli
from kdcli import KdcliError, Shape, Target, gradient
from kdcli.api.calling import session
from kdcli.engines.fields import LatticeField
from kdcli.kernels.catalogue import BUILT_IN
from kdcli.measure.fields import field_along, field_of
from kdcli.prepare.intake import gather
from kdcli.shapes.atoms import Atoms
from kdcli.shapes.representations import REPRESENTATIONS

ENGINES = ("direct", "expansion")


def differences(a, b, representation, sigma, points, kernel="gaussian", normalize=False):
    """D², and its central differences for every coordinate of a."""
    q = reference.atoms(b, representation, points, normalize)

    def moving_part(vertices):
        p = reference.atoms(a.replace(vertices=vertices), representation, points, normalize)
        return sum(f * reference.kappa(p, x, kernel, sigma, float) for f, x in ((1, p), (-2, q)))

    # At a cell of no size, |v| has a kink, where a central difference errs by the step itself.
    slopes, step = np.zeros(a.vertices.shape), 1e-8
    for at in np.ndindex(slopes.shape):
        nudge = np.zeros(slopes.shape)
        nudge[at] = step
        slopes[at] = (moving_part(a.vertices + nudge) - moving_part(a.vertices - nudge)) / 2 / step
    return moving_part(a.vertices) + reference.kappa(q, q, kernel, sigma, float), slopes


def check(a, b, representation, sigma=0.8, points=6, engines=ENGINES, **settings):
    known = {name: settings[name] for name in ("kernel", "normalize") if name in settings}
    squared, slopes = differences(a, b, representation, sigma, points, **known)
    settings |= {"representation": representation, "sigma": sigma, "orient": "keep"}
    for engine in engines:
        target = Target(b, engine=engine, **settings)
        for found in (gradient(a, b, engine=engine, **settings), target.gradient(a)):
            assert found[0] == pytest.approx(squared, rel=1e-5)
            assert np.abs(found[1] - slopes).max() <= 1e-5 * np.abs(slopes).max()


@pytest.mark.parametrize("representation", REPRESENTATIONS)
@pytest.mark.parametrize(
    ("dimension", "order"), [(d, k) for d in (1, 2, 3) for k in range(d + 1) if k < 3]
)
def test_gradients_agree_with_central_differences(representation, dimension, order):
    random = np.random.default_rng(10 * dimension + order)
    a, b = (figures.random_simplices(random, dimension, order, 3) for _ in "ab")
    for normalize in (False, True):
        check(a, b, representation, normalize=normalize)


@pytest.mark.parametrize("representation", REPRESENTATIONS)
@pytest.mark.parametrize(("dimension", "order"), [(3, 3), (4, 2), (5, 1), (7, 0)])
def test_solids_and_higher_dimensions(representation, dimension, order):
    random = np.random.default_rng(dimension)
    a, b = (figures.random_simplices(random, dimension, order, 2) for _ in "ab")
    check(a, b, representation, 1.5, 4, ENGINES if dimension == 3 else ["auto"], normalize=True)


@pytest.mark.parametrize("representation", REPRESENTATIONS)
def test_cells_of_no_size_and_unused_vertices(representation):
    random = np.random.default_rng(1)
    corners = random.uniform(-0.4, 0.4, (4, 3))
    vertices = np.vstack([corners, 0.3 * corners[0] + 0.7 * corners[1], corners[2], [9, 9, 9]])
    # A sound triangle, one on a line, one with two corners at a point, and one corner used twice.
    surface = Shape(vertices, [[0, 1, 2], [0, 4, 1], [2, 5, 3], [3, 3, 1]])
    curve = Shape(vertices, [[0, 1], [2, 5], [3, 3], [1, 2]])
    for a, normalize in product((surface, curve), (False, True)):
        check(
            a, figures.random_simplices(random, 3, a.order, 2), representation, normalize=normalize
        )


@pytest.mark.parametrize(("representation", "engine"), list(product(REPRESENTATIONS, ENGINES)))
def test_coincident_shapes_have_no_gradient(representation, engine):
    settings = {"representation": representation, "engine": engine, "sigma": 1}
    cube = figures.cube()
    scale = np.abs(gradient(cube, figures.moved(cube, shift=0.3), **settings)[1]).max()
    for twin in (cube, figures.cube(1)):
        squared, slopes = gradient(cube, twin, **settings)
        assert squared < 1e-11 and np.abs(slopes).max() < 1e-5 * scale


@pytest.mark.parametrize("kernel", [name for name, row in BUILT_IN.items() if row.derivative])
def test_every_kernel_with_a_derivative(kernel):
    random, row = np.random.default_rng(2), BUILT_IN[kernel]
    a, b = (Shape(random.normal(size=(5, 3))) for _ in "ab")
    b = b.replace(vertices=np.vstack([b.vertices[1:], a.vertices[:1]]))  # one shared point
    check(a, b, "measure", 0.8 if row.has_sigma else 1, engines=["auto"], kernel=kernel)
    a, b = (figures.random_simplices(random, 2, 1, 2) for _ in "ab")
    if kernel in ("laplacian", "energy"):
        with pytest.raises(KdcliError, match=r'cusp.*quadrature="centroid"'):
            gradient(
                *(s.replace(weights=None) for s in (a, b)),
                kernel=kernel,
                representation="measure",
                normalize=True,
            )
    else:
        check(a, b, "current", points=60, engines=["auto"], kernel=kernel)


@pytest.mark.parametrize("representation", REPRESENTATIONS)
def test_a_fine_mesh_agrees_with_a_far_finer_tolerance(representation):
    """Small cells get the shortest rules, whose slopes are the least exact."""
    a, b = figures.blob(8000, 1), figures.blob(8000, 2)
    for sigma in (0.3, 3):
        found, exact = (
            gradient(a, b, sigma=sigma, representation=representation, tol=tol)[1]
            for tol in (None, 1e-10)
        )
        assert np.abs(found - exact).max() <= 1e-5 * np.abs(exact).max()


def test_what_has_no_gradient_says_so():
    a, b = figures.outline(9, 1), figures.outline(9, 2)
    for kernel in ("box", "exp(-r**4)"):
        with pytest.raises(KdcliError, match="has no gradient; use one of gaussian"):
            Target(b, kernel=kernel, sigma=1)
    with pytest.raises(KdcliError, match="align first"):
        gradient(a, b, align="rigid")
    with pytest.raises(KdcliError, match="no vertices to move"):
        gradient(kdcli.mean([a, b], sigma=1).shape, a)
    with pytest.raises(KdcliError, match="is a point cloud"):
        Target(b, sigma=1).gradient(a.vertices)
    with pytest.raises(KdcliError, match="clockwise"):
        Target(b, sigma=1).gradient(figures.reversed_cells(a))


def test_a_target_is_lifted_once_however_far_the_other_shape_moves(monkeypatch):
    a, b = figures.blob(200, 1), figures.blob(300, 2)
    target, lifts, lift = Target(b, sigma=0.4, engine="expansion"), [], LatticeField.pieces
    moved = [figures.moved(a, shift=shift) for shift in (0, 0.5, -30, 1e6)]
    moved += [figures.moved(b, shift=1e-7), b]
    with monkeypatch.context() as patched:
        patched.setattr(
            LatticeField,
            "pieces",
            lambda *given, **named: lifts.append(1) or lift(*given, **named),
        )
        found = [target.distance(shape) for shape in moved]
    # The first near twin has both shapes lifted again, more finely.
    assert len(lifts) == len(moved) + 2
    for shape, distance in zip(moved, found, strict=True):
        exact = kdcli.compare(shape, b, sigma=0.4, tol=1e-8)
        assert abs(distance - exact.distance) <= 1e-6 * exact.norm


def test_a_target_keeps_a_tol_that_a_direct_sum_would_round_away():
    # Two points a step s apart are at D = √2 s / σ, to first order.
    squared, _ = gradient([[0.0, 0.0]], [[1e-9, 0.0]], sigma=1, tol=1e-11)
    assert squared**0.5 == pytest.approx(2**0.5 * 1e-9, abs=1e-11)


def test_a_target_keeps_its_own_copy_and_follows_a_shape_off_the_plane():
    points = np.pad(figures.outline(7, 1).vertices, ((0, 0), (0, 1)))
    b, a = Shape(points), Shape(0.8 * points)
    target = Target(points, sigma=0.8)
    points += 5
    for shape in (a, figures.moved(a, shift=0.1), a):
        squared, slopes = differences(shape, b, "measure", 0.8, 1)
        assert target.distance(shape, squared=True) == pytest.approx(squared, rel=1e-5)
        assert np.allclose(target.gradient(shape)[1], slopes, atol=1e-5)


def test_a_gradient_is_in_the_frame_of_its_shape():
    a, b = figures.blob(80, 1), figures.blob(80, 2).replace(frame="LPS")
    turned = a.replace(vertices=a.vertices * [-1, -1, 1], frame="RAS")
    expected = gradient(a, b, sigma=0.5)[1] * [-1, -1, 1]
    target = Target(b, sigma=0.5)
    for _, found in (gradient(turned, b, sigma=0.5), *map(target.gradient, [turned, turned])):
        assert np.allclose(found, expected, atol=1e-5)


def test_the_gradient_to_a_mean_is_the_mean_gradient():
    a, *members = (figures.outline(20, seed) for seed in range(4))
    each = [gradient(a, member, sigma=0.5)[1] for member in members]
    found = Target(kdcli.mean(members, sigma=0.5).shape).gradient(a)[1]
    assert np.allclose(found, np.mean(each, axis=0), atol=1e-5)


def test_threads_do_not_change_a_gradient():
    a, b = figures.blob(20_000, 1), figures.blob(20_000, 2)
    one, two = (gradient(a, b, sigma=0.3, threads=count) for count in (1, 2))
    assert one[0] == two[0] and np.array_equal(one[1], two[1])


@pytest.mark.parametrize(("dimension", "engine"), list(product((1, 2, 3), ENGINES)))
def test_the_field_of_a_sum_and_its_slope(dimension, engine):
    random, sigma, factors = np.random.default_rng(dimension), 0.3, [2.0, 0.0, -0.5]
    # Clumps far apart leave empty blocks and span several regions of the lattice.
    clumps = 40 * random.integers(-1, 2, (60, dimension))
    shapes = [Shape(clumps + random.normal(0, 0.4, clumps.shape)) for _ in factors]
    probes, weights = clumps + random.normal(0, 0.8, clumps.shape), random.normal(size=(60, 1))
    steps = [probes[:, None] - shape.vertices for shape in shapes]
    kernels = [np.exp(-(step**2).sum(axis=2) / sigma**2) for step in steps]
    values = np.array([kernel.sum(axis=1) for kernel in kernels])
    slopes = np.einsum("mij,mijd->mid", kernels, steps) * -2 / sigma**2
    with session({"sigma": sigma, "engine": engine}) as (settings, resources):
        collection = gather([shapes], settings, resources)
        field = field_of(collection, factors, 1e-8, resources)
        found = field.probe(
            Atoms(probes - collection.discretizer.origin, weights), resources.workers
        )
        each = [*map(field_along(collection, Shape(probes), 1e-4), collection.members)]
    assert np.allclose(found[0][:, 0], factors @ values, atol=1e-7, rtol=0)
    assert np.allclose(found[1], weights * np.tensordot(factors, slopes, 1), atol=3e-6, rtol=0)
    assert np.allclose(each, values, atol=1e-3)
