"""The promise by every way of asking, and with members that are heavy, far or too large to hold."""

import subprocess
import sys
from pathlib import Path

import figures
import numpy as np
import pytest
import reference
from support import needs_posix

import kdcli
from kdcli import Shape
from kdcli.engines import tuning
from kdcli.engines.gauss import lattice, single
from kdcli.engines.planning import bundling, costs, gaussians
from kdcli.shapes import chunks


def embedded(shapes, **settings):
    settings.pop("engine")
    features = np.asarray(kdcli.embed(shapes, method="mercer", **settings).features)
    return np.linalg.norm(features[0] - features[1])


ROUTES = {
    "distance": lambda shapes, **settings: kdcli.distance(*shapes[:2], **settings),
    "compare": lambda shapes, **settings: kdcli.compare(*shapes[:2], **settings).distance,
    "matrix": lambda shapes, **settings: kdcli.distance_matrix(shapes, **settings)[0, 1],
    "against": lambda shapes, **settings: kdcli.distance_matrix(shapes[:1], shapes[1:], **settings)[
        0, 0
    ],
    "embed": embedded,
}


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("gap", "tol", "sigma", "engine"),
    [
        (1e-7, 1e-9, 1, "auto"),
        (1e-7, 1e-9, 0.1, "expansion"),
        (1e-4, 1e-6, 0.3, "expansion"),
        (0.1, 1e-11, 1, "auto"),
    ],
)
def test_each_route_keeps_tol_for_near_twins(route, count, gap, tol, sigma, engine):
    random = np.random.default_rng(count)
    x = random.normal(size=(3000, 2))
    shapes = [Shape(points) for points in (x, x + gap, x[::-1] * 1.1)][:count]
    exact, norm = reference.gaussian_distance(*map(reference.atoms, shapes[:2]), sigma)
    found = ROUTES[route](shapes, sigma=sigma, tol=tol, engine=engine)
    assert exact > 10 * tol * norm and abs(found - exact) <= tol * norm


@pytest.mark.parametrize("heavier", [1e8, 1e16])
@pytest.mark.parametrize(
    ("engine", "sigma"), [("direct", 0.5), ("expansion", 0.5), ("expansion", 0.01)]
)
def test_a_heavy_member_changes_no_cosine(kd, engine, sigma, heavier):
    clouds = np.random.default_rng(0).random((7, 300, 2))
    atoms = [reference.atoms(Shape(points)) for points in clouds]
    gram = np.array(
        [[reference.kappa(p, q, sigma=sigma, dtype=float) for q in atoms] for p in atoms]
    )
    norms = gram.diagonal() ** 0.5
    shapes = [Shape(x, None, np.full(300, heavier if n == 2 else 1)) for n, x in enumerate(clouds)]
    found = kdcli.distance_matrix(shapes, sigma=sigma, engine=engine, cosine=True)
    assert np.abs(found - gram / np.outer(norms, norms)).max() <= 2e-6
    light = np.ix_(*[[0, 1, 3, 4, 5, 6]] * 2)
    exact = np.sqrt(np.abs(np.add.outer(norms**2, norms**2) - 2 * gram))[light]
    found = kdcli.distance_matrix(shapes, sigma=sigma, engine=engine)[light]
    assert np.abs(found - exact).max() <= 1e-6 * norms.max()


@pytest.mark.parametrize("engine", ["direct", "expansion"])
def test_far_shapes_keep_their_own_distances(engine):
    shifts = [0, 0, 0, 1e4, 1e4 + 0.1, [0, -50, 0], [2.2, 0, 0]]
    shapes = [figures.moved(figures.blob(200, n), shift=np.array(s)) for n, s in enumerate(shifts)]
    settings = {"sigma": 0.6, "quadrature": "centroid", "engine": engine}
    atoms = [reference.atoms(shape, "current") for shape in shapes]
    gram = np.array([[reference.kappa(p, q, sigma=0.6, dtype=float) for q in atoms] for p in atoms])
    own = gram.diagonal()
    exact = np.sqrt(np.abs(np.add.outer(own, own) - 2 * gram))
    assert (
        np.abs(kdcli.distance_matrix(shapes, **settings) - exact).max() <= 1e-6 * own.max() ** 0.5
    )
    assert (
        np.abs(kdcli.distance_matrix(shapes, gram=True, **settings) - gram).max()
        <= 4e-6 * own.max()
    )


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", ["surface", "outline", "cloud"])
def test_atoms_in_chunks_give_the_same_distance(monkeypatch, kind, route):
    make = {"surface": figures.blob, "outline": figures.outline, "cloud": figures.surface_cloud}[
        kind
    ]
    shapes = [make(2000, 1), make(1200, 2), make(100, 3)]
    settings = {"sigma": 0.3 if route == "embed" else 0.1, "engine": "expansion"}
    whole = kdcli.compare(*shapes[:2], tol=1e-8, **settings)
    monkeypatch.setattr(chunks, "MOST_ATOMS_IN_A_CHUNK", 5000 if kind == "surface" else 300)
    monkeypatch.setattr(chunks, "_CHUNKS_KEPT_WHOLE", 1)
    monkeypatch.setattr(tuning, "LOOSE_BYTES", 0)
    assert abs(ROUTES[route](shapes, **settings) - whole.distance) <= 1e-6 * whole.norm


def test_chunks_carry_the_counterweight(monkeypatch):
    a, b = (figures.surface_cloud(900, seed) for seed in (1, 2))
    exact, norm = reference.distance(reference.atoms(a), reference.atoms(b), "energy", dtype=float)
    monkeypatch.setattr(chunks, "MOST_ATOMS_IN_A_CHUNK", 100)
    assert abs(kdcli.distance(a, b, kernel="energy", engine="expansion") - exact) <= 1e-6 * norm


@pytest.mark.parametrize("tol", [1e-6, 2e-3])
def test_a_narrow_matrix_in_single_precision(monkeypatch, tol):
    """The last shape is a near twin of the first, which the bands cannot settle."""
    monkeypatch.setattr(tuning, "LEAST_SECONDS_FOR_SINGLE", 0)
    shapes = [figures.blob(1000, seed) for seed in range(5)]
    shapes.append(figures.moved(shapes[0], shift=1e-6))
    found = kdcli.distance_matrix(shapes, sigma=0.1, tol=tol, engine="expansion")
    for other in (1, 4, 5):
        pair = kdcli.compare(shapes[0], shapes[other], sigma=0.1, tol=1e-8)
        assert abs(found[0, other] - pair.distance) <= tol * pair.norm


@pytest.mark.parametrize(
    ("kernel", "sigma", "weight"),
    [
        ("gaussian", 0.35, 1),
        ("gaussian", 0.35, 1e-30),
        ("cauchy", 0.6, 1),
        ("rational_quadratic", 0.25, 1),
    ],
)
def test_dense_vectors_in_single_precision(monkeypatch, kernel, sigma, weight):
    """The sweeps are in float32, as in a long run."""
    monkeypatch.setattr(tuning, "LEAST_SECONDS_FOR_SINGLE", 0)
    monkeypatch.setattr(costs, "RATES", costs.RATES._replace(product=costs.RATES.product / 100))
    monkeypatch.setattr(costs, "_SINGLE_PRODUCT", 1e6)
    shapes = [figures.blob(700, seed) for seed in range(4)]
    shapes += [figures.moved(shapes[0], shift=shift) for shift in (1e-2, 1e-6)]
    shapes = [shape.replace(weights=np.full(shape.count, weight)) for shape in shapes]
    settings = {"kernel": kernel, "sigma": sigma, "quadrature": "centroid"}
    gains, gain_for = [], single.gain_for
    monkeypatch.setattr(single, "gain_for", lambda *given: gains.append(1) or gain_for(*given))
    found = kdcli.distance_matrix(shapes, engine="expansion", **settings)
    assert gains
    for other in (1, 4, 5):
        pair = kdcli.compare(shapes[0], shapes[other], engine="direct", **settings)
        assert abs(found[0, other] - pair.distance) <= 1e-6 * pair.norm


@pytest.mark.parametrize("in_single", [False, True])
def test_a_matrix_in_layers_and_a_term_at_a_time(monkeypatch, in_single):
    """As for shapes and mixtures that are too large for the budget."""
    shapes = [figures.blob(300, seed) for seed in range(3)]
    settings = {"kernel": "cauchy", "sigma": 0.25, "tol": 1e-4, "engine": "expansion"}
    exact = kdcli.compare(*shapes[:2], **settings | {"tol": 1e-6})
    monkeypatch.setattr(tuning, "LEAST_SECONDS_FOR_SINGLE", 0 if in_single else 1e9)
    monkeypatch.setattr(bundling, "_MOST_NODES", 25)
    monkeypatch.setattr(gaussians, "_BASIS_COPIES", 1e9)
    monkeypatch.setattr(tuning, "SHARE_FOR_ONE_TASK", 0)
    monkeypatch.setattr(chunks, "MOST_ATOMS_IN_A_CHUNK", 1500)
    monkeypatch.setattr(chunks, "_CHUNKS_KEPT_WHOLE", 1)
    monkeypatch.setattr(tuning, "LOOSE_BYTES", 0)
    counts, without_faint = [], lattice.without_faint

    def watched(layers, share):
        counts.append(len(layers))
        return without_faint(layers, share)

    monkeypatch.setattr(lattice, "without_faint", watched)
    found = kdcli.distance_matrix(shapes, **settings)
    assert len(counts) > 6 and max(counts) > 1
    assert abs(found[0, 1] - exact.distance) <= 1e-4 * exact.norm


@needs_posix
def test_the_peak_stays_within_the_budget(kd):
    """At this tol the quadrature points alone, all at once, would take more than the budget."""
    files = [figures.save(Path(f"{seed}.ply"), figures.blob(200_000, seed)) for seed in (1, 2)]
    arguments = ["compare", *map(str, files), "-s", "0.3", "--tol", "1e-11", "--as", "varifold"]
    kd("compare", *files, "-s", 1, "--as", "varifold", "--engine", "expansion")  # compiles
    # A child's peak starts from its parent's, so a small process stands between.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [sys.executable, "-m", "kdcli", *arguments, "--max-memory", "450M", "--threads", "2"]
    done = subprocess.run([sys.executable, "-c", measure, *line], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    distance, peak = map(float, done.stdout.split())
    assert distance > 0 and peak * (1 if sys.platform == "darwin" else 1024) <= 450 * 2**20
