"""Leave-one-out accuracy beside Chamfer and Hausdorff, and how often alignment succeeds."""

import time

import numpy as np
from common import DATA, header, main, row, show
from scipy.spatial import KDTree

# isort: split
import figures

import kdcli
from kdcli.analysis.sheets import read_labels
from kdcli.shapes.motion import in_dimension


def collection(name):
    labels = read_labels(DATA / "labels" / f"{name}.csv")
    paths = kdcli.find_files([DATA / name])
    return [kdcli.load(path) for path in paths], np.array(labels.of([p.name for p in paths]))


def accuracy(matrix, classes):
    nearest = (matrix + np.diag(np.full(len(matrix), np.inf))).argmin(axis=1)
    return f"{(classes[nearest] == classes).mean():.1%}"


def vertex_distances(shapes, align):
    """Chamfer and Hausdorff, between vertices."""
    clouds = [s.vertices - (align != "none") * s.vertices.mean(axis=0) for s in shapes]
    if align == "scale":
        clouds = [x / np.sqrt((x**2).sum(axis=1).mean()) for x in clouds]
    everything, starts = np.vstack(clouds), np.cumsum([0, *map(len, clouds)])
    means, most = np.empty((2, len(clouds), len(clouds)))
    for n, cloud in enumerate(clouds):
        gaps = KDTree(cloud).query(everything, workers=-1)[0]
        means[n] = np.add.reduceat(gaps, starts[:-1]) / np.diff(starts)
        most[n] = np.maximum.reduceat(gaps, starts[:-1])
    return means + means.T, np.maximum(most, most.T)


ORIENTED = ("molars", "hearts", "bottles")  # Fibres have no outside to turn to.


def neighbours():
    header(
        "Collection",
        "Shapes",
        "`--align`",
        "Current (the default)",
        "Varifold",
        "Chamfer",
        "Hausdorff",
    )
    jobs = (
        "molars none, hearts none, neurons_pn none, bundles_obj center, bottles none, bottles scale"
    )
    for name, align in map(str.split, jobs.split(",")):
        shapes, classes = collection(name)
        ours = (
            kdcli.distance_matrix(shapes, representation=kind, align=align, orient=orient)
            for kind, orient in (
                ("current", "outward" if name in ORIENTED else "keep"),
                ("varifold", None),
            )
        )
        matrices = (*ours, *vertex_distances(shapes, align))
        row(name, len(shapes), align, *(accuracy(matrix, classes) for matrix in matrices))


def at_random(shape, random):
    shift = random.normal(size=shape.dimension) * np.ptp(shape.vertices)
    return figures.moved(shape, figures.rotation(random, shape.dimension), shift)


def alignment():
    random = np.random.default_rng(0)
    header("Shape", "Cells", "Back within 1e-3, of 20", "Worst share of the norm", "Median time")
    for name in ("molars/Tarsius_01.off", "meshes/stanford-bunny.obj", "mpeg7/c01_01.obj"):
        shape = kdcli.load(DATA / name)
        shape, shares, times = in_dimension(shape, shape.order + 1), [], []
        for _ in range(20):
            start = time.perf_counter()
            found = kdcli.compare(shape, at_random(shape, random), align="rigid")
            times.append(time.perf_counter() - start)
            shares.append(found.distance / found.norm)
        row(
            name,
            shape.count,
            sum(s < 1e-3 for s in shares),
            f"{max(shares):.0e}",
            show(np.median(times)),
        )
    shapes, classes = collection("molars")
    header("Molars", "Accuracy", "Time")
    turned = [at_random(shape, random) for shape in shapes]
    for name, some, align in (
        ("as published", shapes, "none"),
        ("turned at random, `--align rigid`", turned, "rigid"),
    ):
        start = time.perf_counter()
        matrix = kdcli.distance_matrix(some, representation="varifold", align=align)
        row(name, accuracy(matrix, classes), show(time.perf_counter() - start))


if __name__ == "__main__":
    main(neighbours=neighbours, alignment=alignment)
