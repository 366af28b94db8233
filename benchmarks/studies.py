"""Whole processes on collections, from files to a matrix, beside the scripts in peers.py."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import trimesh
from common import DATA, KDCLI, ROOT, diagonal, header, main, row, run, show

# isort: split
import figures

import kdcli

SCRIPT = [sys.executable, ROOT / "benchmarks" / "peers.py"]
# The quickest of FINUFFT's factors for each job is one of these.
UPSAMPLINGS = (1.25, 2.0)
COLUMNS = ("kdcli", "Peak memory", "Script", "Its memory", "Ratio", "Its error over the norm")


def molars(folder, count, suffix=".ply", **options):
    """Copies of the molars, each stretched by up to 5% along each axis. Gives their RMS radius."""
    random, shapes = (
        np.random.default_rng(0),
        [kdcli.load(p) for p in sorted(DATA.glob("molars/*.off"))],
    )
    folder.mkdir()
    for number in range(count):
        shape = shapes[number % len(shapes)]
        vertices = shape.vertices * random.uniform(0.95, 1.05, 3)
        mesh = trimesh.Trimesh(vertices, shape.cells, process=False)
        mesh.export(folder / f"{number:04}{suffix}", **options)
    return float(np.median([shape.vertices.var(axis=0).sum() ** 0.5 for shape in shapes]))


def side_by_side(
    label, folder, sigma, upsamplings=UPSAMPLINGS, points=1, some=None, runs=1, tol=1e-6
):
    """With `some`, the script takes only that many shapes, and its time is scaled in proportion."""
    files, work = sorted(folder.iterdir()), Path(tempfile.mkdtemp(dir=folder.parent))
    command = [*KDCLI, "matrix", folder, "-s", sigma, "--orient", "keep", "-o", work / "ours.npy"]
    seconds, memory = min(run(*command, "--tol", tol) for _ in range(runs))
    (work / "some").mkdir()
    for file in files[:some]:
        os.link(file, work / "some" / file.name)
    theirs, their_memory = min(
        run(*SCRIPT, work / "some", sigma, factor, points, work / "theirs.npy")
        for factor in upsamplings
    )
    theirs *= len(files) / len(files[:some])
    norm = kdcli.compare(*files[:2], sigma=sigma, orient="keep").norm
    error = np.abs(np.load(work / "ours.npy")[:some, :some] - np.load(work / "theirs.npy")).max()
    cells = show(seconds), f"{memory:.0f} MB", show(theirs), f"{their_memory:.0f} MB"
    row(label, *cells, f"{theirs / seconds:.1f}x", f"{error / norm:.0e}")


def narrow(parts, some):
    with tempfile.TemporaryDirectory() as scratch:
        radius = molars(folder := Path(scratch, "molars"), 500)
        header("500 molars, binary PLY", *COLUMNS)
        side_by_side(f"σ = radius/{parts}", folder, radius / parts, [1.25], some=some)


def tenth():
    narrow(10, None)


def twentieth():
    """The script would need over 20 GB for them all. Scaling its time leaves out its product."""
    narrow(20, 50)


def text():
    header("500 molars, σ = radius/2", *COLUMNS)
    for label, suffix, options in (
        ("Text PLY", ".ply", {"encoding": "ascii"}),
        ("OFF", ".off", {}),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            radius = molars(folder := Path(scratch, "molars"), 500, suffix, **options)
            side_by_side(label, folder, radius / 2, [2.0], runs=2)


def blobs(points, tol=1e-6):
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "meshes")).mkdir()
        shapes = [figures.blob(10_000, seed) for seed in range(1000)]
        for number, shape in enumerate(shapes):
            figures.save(folder / f"{number:04}.ply", shape)
        sigma = np.median([diagonal(shape) for shape in shapes]) / 10
        header("1,000 binary meshes, diagonal/σ = 10", *COLUMNS)
        label, factors = ("centroids", UPSAMPLINGS) if points == 1 else ("4 points a face", [2.0])
        side_by_side(f"The script on {label}", folder, sigma, factors, points, runs=2, tol=tol)


def binary():
    blobs(1)


def coarse():
    """Both sides at the three digits that the script gives."""
    blobs(1, 1e-3)


def accurate():
    blobs(4)


def streamlines():
    """Needs DIPY. Its MDF is another distance: the mean gap between 20 matching points."""
    import nibabel

    random = np.random.default_rng(0)
    real = [
        line
        for p in sorted(DATA.glob("fornix/*.trk"))
        for line in nibabel.streamlines.load(p).streamlines
    ]
    lines = [real[n % len(real)] + random.normal(size=3) for n in range(3000)]
    mdf = (
        "import sys, nibabel, numpy; from dipy.tracking import distances, streamline;"
        "lines = nibabel.streamlines.load(sys.argv[1]).streamlines;"
        "lines = list(streamline.set_number_of_points(lines, 20));"
        "numpy.save(sys.argv[2], distances.bundles_distances_mdf(lines, lines))"
    )
    with tempfile.TemporaryDirectory() as scratch:
        tracts, output = Path(scratch, "lines.tck"), Path(scratch, "d.npy")
        nibabel.streamlines.save(
            nibabel.streamlines.Tractogram(lines, affine_to_rasmm=np.eye(4)), tracts
        )
        command = [*KDCLI, "matrix", tracts, "--split", "--tol", "1e-3", "-o", output]
        ours, theirs = (
            min(run(*line)[0] for _ in range(2))
            for line in (command, [sys.executable, "-c", mdf, tracts, output])
        )
    header("All pairs", "kdcli", "DIPY's MDF", "kdcli over DIPY")
    row("3,000 streamlines of the fornix", show(ours), show(theirs), f"{ours / theirs:.1f}")


if __name__ == "__main__":
    main(
        tenth=tenth,
        twentieth=twentieth,
        text=text,
        binary=binary,
        coarse=coarse,
        accurate=accurate,
        streamlines=streamlines,
    )
