"""kdcli beside its peers, in one run."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import peers
from common import KDCLI, ROOT, best_time, diagonal, header, main, row, run, show

# isort: split
import figures

import kdcli


def meshes(faces):
    pair = [figures.blob(faces, seed) for seed in (1, 2)]
    return pair, [peers.centroid_atoms(shape.vertices, shape.cells) for shape in pair]


UPSAMPLINGS = (1.25, 1.5, 2.0)


def keops():
    (a, b), (p, q) = meshes(15_000)
    header(
        "Diagonal/σ",
        "kdcli, direct",
        "KeOps",
        "Ratio",
        "KeOps, tuned",
        "Ratio",
        "Relative difference",
    )
    for ratio in (1, 3, 5):
        sigma, cells = diagonal(a, b) / ratio, []
        settings = {"sigma": sigma, "engine": "direct", "quadrature": "centroid"}
        ours, found = best_time(partial(kdcli.distance, a, b, **settings))
        for tuned in (False, True):
            theirs, expected = best_time(partial(peers.keops_distance, p, q, sigma, tuned))
            cells += [show(theirs), f"{theirs / ours:.1f}x"]
        row(ratio, show(ours), *cells, f"{abs(found / expected - 1):.0e}")


def finufft():
    """Both sides start from loaded meshes, and put an atom at each centroid."""

    def script(pair, sigma, upsampling):
        atoms = (peers.centroid_atoms(shape.vertices, shape.cells) for shape in pair)
        return peers.finufft_distance(*atoms, sigma, 1e-6, upsampling)

    header("Faces each", "Diagonal/σ", "kdcli", "FINUFFT", "Ratio", "FINUFFT, tuned", "Ratio")
    for faces in (20_000, 200_000, 1_000_000):
        pair, _ = meshes(faces)
        for ratio in (5, 10, 20, 31, 50, 100):
            sigma, cells = diagonal(*pair) / ratio, []
            ours, found = best_time(
                partial(kdcli.distance, *pair, sigma=sigma, quadrature="centroid"), 0.8
            )
            for choices in ([0], UPSAMPLINGS):
                theirs, expected = min(
                    best_time(partial(script, pair, sigma, u), 0.4) for u in choices
                )
                assert abs(found / expected - 1) < 1e-4
                cells += [show(theirs), f"{theirs / ours:.1f}x"]
            row(pair[0].count, ratio, show(ours), *cells)


def matrix():
    with tempfile.TemporaryDirectory() as scratch:
        folder, ours, theirs = (
            Path(scratch, name) for name in ("meshes", "ours.npy", "theirs.npy")
        )
        folder.mkdir()
        shapes = [figures.blob(10_000, seed) for seed in range(1000)]
        for number, shape in enumerate(shapes):
            figures.save(folder / f"{number:04}.ply", shape)
        sigma = np.median([diagonal(shape) for shape in shapes]) / 10
        script = [sys.executable, ROOT / "benchmarks" / "peers.py", folder, sigma]
        plain, tuned = (min(run(*script, u, theirs) for u in us) for us in ([0] * 3, UPSAMPLINGS))
        header("Command", "Time", "Peak memory", "Ratio to the script, and to the tuned one")
        for name, (seconds, memory) in (("script", plain), ("script, tuned", tuned)):
            row(f"trimesh + FINUFFT + BLAS {name}", show(seconds), f"{memory:.0f} MB", "")
        for options in ([], ["--quadrature", "centroid"]):
            command = [*KDCLI, "matrix", folder, "-s", sigma, "-o", ours, *options]
            seconds, memory = min(run(*command) for _ in range(3))
            ratios = ", ".join(f"{peer[0] / seconds:.1f}x" for peer in (plain, tuned))
            row(
                " ".join(["`kdcli matrix", *options]) + "`",
                show(seconds),
                f"{memory:.0f} MB",
                ratios,
            )
        assert np.allclose(np.load(ours), np.load(theirs), rtol=1e-4, atol=1e-5)


def kernels():
    a, b = (figures.surface_cloud(300_000, seed) for seed in (1, 2))
    header("Kernel", "Direct", "Auto", "Ratio", "Error over norm")
    for kernel in ("cauchy", "laplacian", "matern32", "matern52", "energy"):
        measure = partial(kdcli.distance, a, b, kernel=kernel, sigma=diagonal(a, b) / 10)
        quick, found = best_time(measure, 4)
        if kernel in ("cauchy", "laplacian"):
            slow, exact = best_time(partial(measure, engine="direct"))
            error = abs(found - exact) / kdcli.compare(a, b, **measure.keywords).norm
            row(kernel, show(slow), show(quick), f"{slow / quick:.0f}x", f"{error:.0e}")
        else:
            row(kernel, "", show(quick), "", "")


def expression():
    (a, b), _ = meshes(15_000)
    measure = partial(kdcli.distance, a, b, sigma=1, engine="direct", quadrature="centroid")
    names = (
        "gaussian",
        "exp(-r**2)",
        "cauchy",
        "laplacian",
        "max(0,1-r)**4*(4*r+1)",
        "exp(-r**1.5)",
    )
    header("Direct sum, 2 meshes of 14,580 faces", *(f"`{name}`" for name in names))
    row("Time", *(show(best_time(partial(measure, kernel=name), 0.5)[0]) for name in names))


def dimensions():
    import torch
    from geomloss import SamplesLoss
    from sklearn.metrics.pairwise import rbf_kernel

    x, y = (
        np.random.default_rng(0).normal(size=(2, 20_000, 128)) + np.array([0, 0.05])[:, None, None]
    )
    sigma, starts = 16.0, range(0, len(x), 1000)

    def blocks(product):
        def kappa(u, v):
            # Self terms need only the blocks above the diagonal.
            pairs = ((i, j) for i in starts for j in starts if u is not v or i <= j)
            return sum(
                product(u[i : i + 1000], v[j : j + 1000]) * (1 + (u is v and i < j))
                for i, j in pairs
            )

        return abs(kappa(x, x) + kappa(y, y) - 2 * kappa(x, y)) ** 0.5

    loss = SamplesLoss("gaussian", blur=sigma / 2**0.5, backend="tensorized")
    rivals = {
        "kdcli": lambda: kdcli.distance(x, y, sigma=sigma),
        "scikit-learn, in blocks": lambda: blocks(
            lambda u, v: rbf_kernel(u, v, gamma=sigma**-2).sum()
        ),
        "GeomLoss": lambda: len(x) * (2 * loss(torch.tensor(x), torch.tensor(y)).item()) ** 0.5,
        "The bare products": lambda: blocks(lambda u, v: (u @ v.T.copy())[0, 0]) * np.nan,
    }
    header("Method", "Time", "Over kdcli's", "D")
    results = {name: best_time(work, 5) for name, work in rivals.items()}
    for name, (seconds, value) in results.items():
        row(
            name,
            show(seconds),
            f"{seconds / results['kdcli'][0]:.2f}",
            "" if np.isnan(value) else f"{value:.8g}",
        )


if __name__ == "__main__":
    main(
        keops=keops,
        finufft=finufft,
        matrix=matrix,
        kernels=kernels,
        expression=expression,
        dimensions=dimensions,
    )
