"""Scoring segmentations: `compare` over two folders beside MONAI's surface Dice.

python benchmarks/segmentations.py [metrics] [speed] [whole_brains] [two_sample]

MONAI and PyTorch must be importable. Both sides start a process, read the same NIfTI files and
write one CSV.
"""

import csv
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from common import DATA, KDCLI, best_time, header, main, row, run, show
from scipy import ndimage, stats

CASES, SIGMA, TOLERANCE = 100, 2, 1  # the last two in mm
ATLASES = DATA.parent / "studies" / "brain_labels"

MONAI = f"""
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import nibabel, numpy as np, torch
from monai.metrics import compute_surface_dice

def score(path):
    images = [nibabel.load(path), nibabel.load(Path(sys.argv[2], path.name))]
    maps = [np.asarray(image.dataobj) for image in images]
    # One crop for all regions spares MONAI most of the background.
    either = (maps[0] | maps[1]) > 0
    spans = [np.flatnonzero(either.any(axis=other)) for other in ((1, 2), (0, 2), (0, 1))]
    box = tuple(slice(max(span[0] - 1, 0), span[-1] + 2) for span in spans)
    values = np.arange(1, 4, dtype=np.uint8).reshape(1, 3, 1, 1, 1)
    truth, guess = (torch.from_numpy(np.ascontiguousarray(each[box]) == values) for each in maps)
    spacing = [float(size) for size in images[0].header.get_zooms()]
    dice = compute_surface_dice(guess, truth, [{TOLERANCE}] * 3, True, spacing=spacing)
    return [f"{{path.name}}:{{at}},{{x}}\\n" for at, x in enumerate(dice[0].tolist(), 1)]

torch.set_num_threads(1)
with ThreadPoolExecutor(2) as pool, open(sys.argv[3], "w") as out:
    for lines in pool.map(score, sorted(Path(sys.argv[1]).iterdir())):
        out.writelines(lines)
"""


def ellipsoids(rng):
    """Three structures of 5 to 20 mm radius, in 96 by 96 by 64 voxels of 1 mm."""
    voxels, grid = np.zeros((96, 96, 64), np.uint8), np.ogrid[:96, :96, :64]
    for value, (centre, size) in enumerate([((30, 30), 18), ((70, 40), 11), ((45, 75), 6)], 1):
        middle, radii = (
            rng.uniform(-3, 3, 3) + np.append(centre, 32),
            size * rng.uniform(0.8, 1.2, 3),
        )
        voxels[sum(((x - c) / r) ** 2 for x, c, r in zip(grid, middle, radii, strict=True)) < 1] = (
            value
        )
    return voxels


def predicted(truth, rng):
    """The truth, moved by a smooth random field of 0.3 to 3 mm."""
    [box] = ndimage.find_objects(np.uint8(truth > 0))
    box = tuple(slice(max(span.start - 8, 0), span.stop + 8) for span in box)
    guess, grid = np.zeros_like(truth), np.ogrid[box]
    size, places = np.exp(rng.uniform(np.log(0.3), np.log(3))), []
    for x, limit in zip(grid, truth.shape, strict=True):
        waves = sum(np.sin(y * rng.uniform(0.05, 0.25) + rng.uniform(0, 7)) for y in grid)
        places.append(np.rint(x + size * waves / 1.5**0.5).astype(int).clip(0, limit - 1))
    guess[box] = truth[tuple(places)][tuple(map(slice, guess[box].shape))]
    return guess


def brains():
    """The striatum, pallidum and one thalamic nucleus of published atlases, at their full size."""
    maps = [np.asarray(nibabel.load(path).dataobj) for path in sorted(ATLASES.iterdir())]
    maps = [voxels * (voxels <= 3) for voxels in maps]
    return lambda rng: maps[rng.integers(len(maps))]


def write_cases(folder, make_truth, count, sizes=(1, 1, 1)):
    rng = np.random.default_rng(0)
    for number in range(count):
        truth = make_truth(rng)
        for side, voxels in (("truth", truth), ("model", predicted(truth, rng))):
            (folder / side).mkdir(exist_ok=True)
            nibabel.Nifti1Image(voxels, np.diag([*sizes, 1])).to_filename(
                folder / side / f"{number}.nii.gz"
            )


def commands(folder):
    sides = folder / "truth", folder / "model"
    return (
        [*KDCLI, "compare", *sides, "--split", "-s", SIGMA, "-j", 2, "-o", folder / "kdcli.csv"],
        [sys.executable, "-c", MONAI, *sides, folder / "monai.csv"],
    )


def race(name, make_truth):
    with tempfile.TemporaryDirectory() as scratch:
        write_cases(Path(scratch), make_truth, CASES)
        header(f"{CASES} cases of 3 regions", "kdcli", "MONAI", "Times as fast", "Peak MB")
        (ours, our_peak), (theirs, their_peak) = (
            min(run(*command) for _ in range(2)) for command in commands(Path(scratch))
        )
        row(
            name,
            show(ours),
            show(theirs),
            f"{theirs / ours:.1f}",
            f"{our_peak:.0f}, {their_peak:.0f}",
        )
        report_agreement(Path(scratch))


def report_agreement(folder):
    with open(folder / "kdcli.csv") as ours, open(folder / "monai.csv") as theirs:
        scores = {Path(score["a"]).name: score for score in csv.DictReader(ours)}
        dice = {name: float(value) for name, value in csv.reader(theirs)}
    header("Spearman's correlation with", "The cosine", "D")
    for name, other in (
        (f"Surface Dice at {TOLERANCE} mm", [dice[case] for case in scores]),
        ("The structure's norm", [float(score["norm_a"]) for score in scores.values()]),
    ):
        columns = (
            [float(score[key]) for score in scores.values()] for key in ("cosine", "distance")
        )
        row(name, *(f"{stats.spearmanr(column, other).statistic:.2f}" for column in columns))


def by_surface_distance(truth, guess):
    """The same numbers as `--metrics`, from the package of that name."""
    import surface_distance as peer

    images = [nibabel.load(path) for path in (truth, guess)]
    maps, rows = [np.asarray(image.dataobj) for image in images], []
    for value in (1, 2, 3):
        a, b = (each == value for each in maps)
        gaps = peer.compute_surface_distances(a, b, images[0].header.get_zooms())
        areas = [gaps[f"surfel_areas_{side}"].sum() for side in ("gt", "pred")]
        rows.append(
            [
                peer.compute_dice_coefficient(a, b),
                *(peer.compute_robust_hausdorff(gaps, percent) for percent in (100, 95)),
                np.average(peer.compute_average_surface_distance(gaps), weights=areas),
                peer.compute_surface_dice_at_tolerance(gaps, TOLERANCE),
            ]
        )
    return rows


def by_monai(truth, guess):
    """MONAI's versions of them, which count edge voxels. It finds the edges once for all."""
    import torch
    from monai.metrics.utils import get_edge_surface_distance

    images = [nibabel.load(path) for path in (truth, guess)]
    maps, rows = [np.asarray(image.dataobj) for image in images], []
    spacing = [float(size) for size in images[0].header.get_zooms()]
    for value in (1, 2, 3):
        a, b = (torch.from_numpy(each == value) for each in maps)
        _, sides, _ = get_edge_surface_distance(a, b, spacing=spacing, symmetric=True)
        gaps, dice = torch.cat(sides), 2 * (a & b).sum() / (a.sum() + b.sum())
        hd95 = max(side.quantile(0.95) for side in sides)
        rows.append([dice, gaps.max(), hd95, gaps.mean(), (gaps <= TOLERANCE).float().mean()])
    return rows


def metrics():
    """Needs the surface-distance package too. All read the files, on two threads."""
    import torch

    import kdcli

    torch.set_num_threads(1)
    names = "dice", "hausdorff", "hd95", "mean_distance", "surface_dice"
    header("Cases of 3 regions", "kdcli", "surface-distance", "MONAI", "Times as fast", *names)
    for title, make, count, sizes in (
        ("100 of ellipsoids", ellipsoids, 100, (1, 1, 1)),
        ("20 of brains, 0.8 by 1 by 2.5 mm", brains(), 20, (0.8, 1, 2.5)),
    ):
        with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
            write_cases(Path(scratch), make, count, sizes)
            sides = [
                [Path(scratch, side, f"{n}.nii.gz") for n in range(count)]
                for side in ("truth", "model")
            ]
            options = {"split": True, "sigma": SIGMA, "metrics": True, "within": TOLERANCE}
            ours, found = best_time(partial(kdcli.compare_pairs, *sides, threads=2, **options))
            theirs, exact = best_time(lambda s=sides, p=pool: list(p.map(by_surface_distance, *s)))
            monai, _ = best_time(lambda s=sides, p=pool: list(p.map(by_monai, *s)))
        found = [[getattr(each, name) for name in names] for each in found]
        errors = np.abs(np.array(found) - np.concatenate(exact)).max(axis=0)
        times = *map(show, (ours, theirs, monai)), f"{min(theirs, monai) / ours:.1f}"
        row(title, *times, *(f"{error:.2g}" for error in errors))


def two_sample():
    """Beside plain NumPy: the whole Gram matrix, and one product for all the shuffles."""
    import kdcli

    def plain(a, b):
        points, rng = np.vstack([a, b]), np.random.default_rng(0)
        squares = (points**2).sum(axis=1)
        gram = 2 * points @ points.T
        gram -= squares
        gram -= squares[:, None]
        np.exp(gram, out=gram)
        signs = np.repeat([1.0, -1.0], len(a))
        signs = np.array([signs, *(rng.permutation(signs) for _ in range(999))])
        values = np.einsum("ij,ij->i", signs @ gram, signs)
        return (values >= values[0]).mean()

    header("Points in each set, 999 shuffles", "kdcli", "NumPy", "kdcli's p", "NumPy's p")
    for count in (200, 2000, 5000, 20_000):
        a, b = np.random.default_rng(count).normal(size=(2, count, 3))
        ours, test = best_time(lambda a=a, b=b: kdcli.two_sample_test(a, b, sigma=1))
        theirs, p = best_time(lambda a=a, b=b: plain(a, b)) if count < 10_000 else (None, "")
        row(count, show(ours), show(theirs) if theirs else "needs 13 GB", test.p_value, p)


if __name__ == "__main__":
    main(
        metrics=metrics,
        speed=lambda: race("Ellipsoids, 96 x 96 x 64", ellipsoids),
        whole_brains=lambda: race("Atlases, about 190 x 230 x 180", brains()),
        two_sample=two_sample,
    )
