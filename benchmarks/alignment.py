"""Alignment: its speed beside Open3D's ICP, and whether it finds the same pose from any start.

    python benchmarks/alignment.py [speed] [skulls] [hands] [pairs] [mixed] [broken]

`speed` compares with Open3D where that is installed.
"""

import itertools
import tempfile

import numpy as np
from common import DATA, KDCLI, best_time, header, main, row, run, show

import kdcli
from kdcli import Shape
from kdcli.prepare.intake import gather
from kdcli.prepare.resources import open_resources
from kdcli.settings import Settings

PAIRS = 200


def load_all(name):
    return [kdcli.load(path) for path in sorted((DATA / name).iterdir())]


def posed(shape, random, mirrored=False):
    """Turned and shifted at random. A flat shape stays in its plane."""
    from figures import rotation

    size = 3 if np.ptp(shape.vertices[:, 2]) else 2
    turn = rotation(random, size) * ([-1, 1, 1][:size] if mirrored else 1)
    vertices = shape.vertices[:, :size] @ turn.T + random.normal(size=size)
    return Shape(vertices, shape.cells[:, ::-1] if mirrored else shape.cells, name=shape.name)


def posed_molars():
    random, molars = np.random.default_rng(0), load_all("molars")
    left = np.arange(len(molars)) % 3 == 1
    return (
        molars,
        [posed(m, random, bool(hand)) for m, hand in zip(molars, left, strict=True)],
        left,
    )


def open3d_hands(shapes, reference):
    """Point-to-point ICP from 16 matches of the principal axes, and then from the best of them."""
    import open3d

    registration = open3d.pipelines.registration

    def prepared(shape):
        points = shape.vertices - shape.vertices.mean(axis=0)
        points /= np.sqrt((points**2).sum(axis=1).mean())
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
        return cloud, cloud.voxel_down_sample(0.25), np.linalg.eigh(points.T @ points)[1]

    def icp(moving, fixed, start):
        criteria = registration.ICPConvergenceCriteria(max_iteration=20)
        return registration.registration_icp(moving, fixed, 1.0, start, criteria=criteria)

    (fixed, thinned, fixed_axes), hands = prepared(reference), []
    for cloud, few, axes in map(prepared, shapes):
        results = []
        for signs, order in itertools.product(
            itertools.product((1, -1), repeat=3), ([0, 1, 2], [0, 2, 1])
        ):
            start = np.eye(4)
            start[:3, :3] = fixed_axes @ (axes[:, order] * signs).T
            results.append(icp(few, thinned, start))
        best = min(results, key=lambda result: result.inlier_rmse)
        final = icp(cloud.uniform_down_sample(3), fixed.uniform_down_sample(3), best.transformation)
        hands.append(np.linalg.det(final.transformation) < 0)
    return np.array(hands)


def kdcli_hands(shapes, **options):
    """All that comes before any distance: checks, σ, the choice of a reference and the search."""
    settings = Settings.of(align="similarity", mirror="auto", threads=2, **options)
    with open_resources(settings) as resources:
        return np.array([m.motion.mirrored for m in gather([shapes], settings, resources).members])


def speed():
    molars, shapes, left = posed_molars()
    header("55 molars in memory, either hand", "Each", "Right hands")
    for name, work in {
        "kdcli, varifold": lambda: kdcli_hands(shapes, representation="varifold"),
        "kdcli, current": lambda: kdcli_hands(shapes, orient="outward"),
        "Open3D ICP": lambda: open3d_hands(shapes, molars[5]),
    }.items():
        try:
            seconds, hands = best_time(work, budget=3)
            row(name, show(seconds / len(shapes)), (hands == left).sum())
        except ImportError as error:
            row(name, error, "")


def skulls():
    header("kdcli align, ten skulls, files to files", "Time", "Memory")
    for options in ([], ["--mirror", "auto"], ["--as", "varifold"]):
        with tempfile.TemporaryDirectory() as folder:
            command = *KDCLI, "align", DATA.parent / "studies" / "skulls", "-o", folder, "-j", 2
            seconds, megabytes = min(run(*command, "--align", "similarity", *options) for _ in "12")
        row(" ".join(options) or "defaults", show(seconds), f"{megabytes:.0f} MB")


def hands():
    molars, shapes, left = posed_molars()
    header("55 molars, posed and a third mirrored", "Right hands", "Matrix moves by, over the norm")
    for options in ({"representation": "varifold"}, {"orient": "outward"}):
        found = kdcli.align(shapes, align="similarity", mirror="auto", **options)
        plain = kdcli.distance_matrix(molars, align="similarity", mirror="never", **options)
        norms = np.sqrt(kdcli.distance_matrix(found.shapes, gram=True, **options).diagonal())
        change = np.abs(kdcli.distance_matrix(found.shapes, **options) - plain)
        row(
            options,
            (found.mirrored == left).sum(),
            f"{(change / np.maximum.outer(norms, norms)).max():.1e}",
        )


def pairs():
    header(
        f"{PAIRS} random pairs", "D(A,B) - D(B,A), over the norm", "From another pose", "Over 1e-3"
    )
    random, options = np.random.default_rng(1), {"align": "similarity", "mirror": "never"}
    for name in ("mpeg7", "bottles", "molars"):
        shapes, changes = load_all(name), []
        for _ in range(PAIRS):
            a, b = (shapes[n] for n in random.choice(len(shapes), 2, replace=False))
            first, *others = (
                kdcli.compare(*pair, orient="outward", sigma=0.5, tol=1e-5, **options)
                for pair in ((a, b), (b, a), (posed(a, random), posed(b, random)))
            )
            changes.append([abs(other.distance - first.distance) / first.norm for other in others])
        row(name, *(f"{x:.1e}" for x in np.max(changes, 0)), (np.max(changes, 1) > 1e-3).sum())


def mixed():
    header("Every second outline of mpeg7", "Time", "Nearest of its class", "Over 1.5 times best")
    random, outlines = np.random.default_rng(0), load_all("mpeg7")[::2]
    shapes = [posed(outline, random, random.random() < 0.5) for outline in outlines]
    options = {"align": "similarity", "mirror": "auto", "sigma": 0.25, "orient": "outward"}
    seconds, matrix = best_time(lambda: kdcli.distance_matrix(shapes, **options), budget=3)
    classes = np.arange(len(shapes)) // 10
    ratios = [
        matrix[i, j] / kdcli.distance(shapes[i], shapes[j], tol=1e-3, **options)
        for i, j in np.argwhere(np.triu(classes[:, None] == classes, 1))
    ]
    np.fill_diagonal(matrix, np.inf)
    shares = classes[matrix.argmin(axis=1)] == classes, np.array(ratios) > 1.5
    row("random poses and hands", show(seconds), *(f"{share.mean():.1%}" for share in shares))


def cut(shape, share, end):
    """Without this share of its length, at one end of its longest axis."""
    centres = shape.vertices[shape.cells].mean(axis=1)
    along = end * centres @ np.linalg.eigh(np.cov(centres.T))[1][:, -1]
    return shape.replace(cells=shape.cells[along < along.max() - share * np.ptp(along)])


def broken():
    header("One cut at each end", "Cut and flagged", "Whole and flagged", "Scale", "Angle", "Found")
    options = {"align": "similarity", "mirror": "never", "orient": "outward"}
    for name in ("../studies/skulls", "../studies/jaws", "molars"):
        wholes = load_all(name)
        for number, share in enumerate((0.1, 0.2, 0.33)):
            owners = [2 * number, 2 * number + 1]
            cuts = [cut(wholes[n], share, end) for n, end in zip(owners, (1, -1), strict=True)]
            found = kdcli.align(cuts + wholes, partial=True, **options)
            flagged = np.array(["incomplete" in flag for flag in found.flags])
            maps = np.array(found.transforms)[:, :3, :3]
            errors = maps[:2] @ np.linalg.inv(maps[2:][owners])
            scales = np.cbrt(np.linalg.det(errors))
            cosines = (np.trace(errors, axis1=1, axis2=2) / scales - 1) / 2
            matrix = kdcli.distance_matrix(found.shapes, tol=1e-3, orient="keep")
            row(
                f"{name.split('/')[-1]}, {share:.0%}",
                flagged[:2].sum(),
                flagged[2:].sum(),
                f"{np.abs(scales - 1).max():.2%}",
                f"{np.degrees(np.arccos(min(*cosines, 1))):.2f}°",
                (matrix[:2, 2:].argmin(axis=1) == owners).sum(),
            )


if __name__ == "__main__":
    main(speed=speed, skulls=skulls, hands=hands, pairs=pairs, mixed=mixed, broken=broken)
