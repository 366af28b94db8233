import csv
import io
import json
from pathlib import Path

import figures
import numpy as np
import pytest
from formats import writers
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from support import SAMPLES, SHARED, needs_shared

import kdcli
from kdcli import Shape

SHAPES = {
    "mesh": figures.blob(500, 3),
    "outline": figures.outline(60, 3),
    "cloud": figures.surface_cloud(300, 3),
}


SPECIMENS = SAMPLES / "specimens"
with (SAMPLES / "specimens.csv").open() as sheet:
    LEFT = {row["file"]: row["side"] == "left" for row in csv.DictReader(sheet)}


def teeth(*numbers):
    return [next(SPECIMENS.glob(f"tooth_{number:02}.*")) for number in numbers]


def mirror_image(shape, random=None):
    """With its outside out, and turned at random."""
    turn = np.diag([-1.0, 1, 1][: shape.dimension])
    turn = turn if random is None else figures.rotation(random, shape.dimension) @ turn
    image = figures.moved(shape, turn)
    return image if shape.cells is None else figures.reversed_cells(image)


def applied(transform, points):
    return points @ transform[:-1, :-1].T + transform[:-1, -1]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("mesh", {"align": "rigid"}),
        ("mesh", {"align": "similarity", "representation": "varifold"}),
        ("outline", {"align": "similarity"}),
        ("outline", {"align": "rigid", "kernel": "cauchy", "sigma": 0.1}),
        ("cloud", {"align": "rigid", "sigma": 0.05}),
    ],
)
def test_a_moved_copy_comes_back(name, settings, seed):
    shape, random = SHAPES[name], np.random.default_rng(seed)
    scale = 2.5 if settings["align"] == "similarity" else 1
    copy = figures.moved(shape, figures.rotation(random, shape.dimension), 40.0, scale)
    found = kdcli.compare(shape, copy, **settings)
    assert found.distance < 1e-5 * found.norm
    assert np.abs(applied(found.transform, copy.vertices) - shape.vertices).max() < 1e-3


@pytest.mark.parametrize("kernel", ["gaussian", "cauchy", "1/(1+r**2)**2"])
def test_no_nearby_motion_is_better(kernel):
    a, b, random = figures.outline(40, 1), figures.outline(50, 2), np.random.default_rng(0)
    found = kdcli.compare(a, b, align="rigid", sigma=0.4, kernel=kernel)
    b = Shape(applied(found.transform, b.vertices), b.cells)
    assert kdcli.distance(a, b, sigma=0.4, kernel=kernel) == pytest.approx(found.distance, abs=1e-5)
    for angle, *shift in random.normal(0, 0.01, (10, 3)):
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        assert (
            kdcli.distance(a, figures.moved(b, turn, shift), sigma=0.4, kernel=kernel)
            > found.distance
        )


def test_it_never_mirrors_even_a_flat_shape_in_space():
    flat = Shape(np.pad(SHAPES["outline"].vertices, ((0, 0), (0, 1))), SHAPES["outline"].cells)
    for shape in (flat, SHAPES["cloud"]):
        mirrored = figures.moved(shape, np.diag([-1.0, 1, 1]))
        found = kdcli.compare(shape, mirrored, align="rigid", representation="measure", sigma=0.15)
        assert found.distance > 0.05 * found.norm
        assert np.linalg.det(found.transform) == pytest.approx(1)


def test_center_and_scale():
    shape = SHAPES["mesh"]
    assert kdcli.distance(shape, figures.moved(shape, shift=5.0), align="center") < 1e-6
    assert kdcli.distance(shape, figures.moved(shape, shift=5.0, scale=3), align="scale") < 1e-6
    assert kdcli.distance(shape, figures.moved(shape, scale=3), align="center") > 1


def test_a_collection_turned_at_random_gives_the_same_matrix():
    random = np.random.default_rng(0)
    shapes = [figures.outline(40, seed) for seed in range(5)]
    turned = [figures.moved(s, figures.rotation(random, 2), random.normal(size=2)) for s in shapes]
    matrices = [kdcli.distance_matrix(each, align="rigid") for each in (shapes, turned)]
    assert np.allclose(*matrices, atol=2e-3)
    to_first = kdcli.distance_matrix(turned, align="rigid", reference=turned[0], sigma=0.5)
    assert to_first[0, 3] == pytest.approx(
        kdcli.distance(turned[0], turned[3], align="rigid", sigma=0.5), abs=1e-4
    )


def test_the_command_reports_the_transform_and_warns_of_far_shapes(kd):
    heart = SAMPLES / "outlines" / "heart_1.obj"
    far = figures.save(Path("far.obj"), figures.moved(kdcli.load(heart), shift=[30, 0, 0]))
    assert "only their sizes" in kd("compare", heart, far).err
    report = json.loads(kd("compare", heart, far, "--align", "rigid", "--format", "json").out)
    assert np.allclose(report["transform"], np.eye(4) - 30 * np.eye(4, k=3), atol=1e-6)


def test_in_the_plane_it_equals_a_scan_over_every_angle():
    def atoms(shape):
        a, b = shape.vertices[shape.cells.T]
        return (a + b) / 2 - shape.vertices.mean(axis=0), b - a

    def kappa(x, a, y, b):
        return np.sum(np.exp(-cdist(x, y, "sqeuclidean") / 0.4**2) * (a @ b.T))

    def loss(motion, x, a, y, b):
        cosine, sine = np.cos(motion[0]), np.sin(motion[0])
        turn = np.array([[cosine, sine], [-sine, cosine]])
        return -kappa(x, a, y @ turn + motion[1:], b @ turn)

    for seed in range(4):
        pair = figures.outline(24, seed), figures.outline(28, seed + 10)
        first, second = map(atoms, pair)
        least = min(
            minimize(loss, [angle, 0, 0], args=(*first, *second), tol=1e-4).fun
            for angle in np.arange(0, 2 * np.pi, 0.3)
        )
        expected = np.sqrt(kappa(*first, *first) + kappa(*second, *second) + 2 * least)
        found = kdcli.compare(*pair, align="rigid", sigma=0.4, quadrature="centroid")
        assert found.distance == pytest.approx(expected, abs=1e-4 * found.norm)


@pytest.mark.parametrize("representation", ["current", "varifold", "measure"])
def test_the_order_of_a_pair_does_not_matter(representation):
    a, b = figures.blob(300, 1), figures.blob(400, 2)
    forth, back = (
        kdcli.compare(*pair, align="similarity", mirror="auto", representation=representation)
        for pair in ((a, b), (b, a))
    )
    assert forth.distance == pytest.approx(back.distance, abs=1e-4 * forth.norm)


def test_a_fragment_finds_its_place():
    whole = kdcli.load(teeth(1)[0])
    cells = whole.cells[whole.vertices[whole.cells[:, 0], 0] > whole.vertices[:, 0].mean()]
    turn = figures.rotation(np.random.default_rng(0), 3)
    part = figures.moved(Shape(whole.vertices, cells), turn, 9.0)
    found = kdcli.compare(whole, part, align="rigid", representation="varifold", sigma=0.5)
    assert np.abs(applied(found.transform, part.vertices) - whole.vertices).max() < 0.15


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_length_does_not_matter(unit):
    pair = SHAPES["mesh"], figures.blob(300, 4)
    plain = kdcli.compare(*pair, align="rigid", sigma=0.5)
    scaled = kdcli.compare(
        *(figures.moved(s, scale=unit) for s in pair), align="rigid", sigma=unit / 2
    )
    assert scaled.cosine == pytest.approx(plain.cosine, abs=1e-5)


def test_points_on_a_line_are_shifted_and_mirrored():
    points = np.array([0.0, 1, 1.5, 4])
    assert kdcli.distance(points, points + 9, align="rigid", sigma=1) < 1e-6
    assert kdcli.distance(points, -points, align="rigid", mirror="auto", sigma=1) < 1e-6


def test_a_crumb_decides_neither_the_pose_nor_the_scale():
    shape, crumb = SHAPES["mesh"], figures.moved(figures.sphere(1), shift=6.0, scale=0.12)
    both = Shape(
        np.vstack([shape.vertices, crumb.vertices]),
        np.vstack([shape.cells, crumb.cells + len(shape.vertices)]),
    )
    both = figures.moved(both, figures.rotation(np.random.default_rng(0), 3), scale=3)
    found = kdcli.compare(shape, both, align="similarity")
    back = applied(found.transform, both.vertices)[: len(shape.vertices)]
    assert np.abs(back - shape.vertices).max() < 1e-4


def test_a_large_mesh_comes_back_too():
    shape = figures.blob(60_000, 1)
    copy = mirror_image(shape, np.random.default_rng(0))
    found = kdcli.compare(shape, copy, align="rigid", mirror="auto", tol=1e-3)
    assert np.abs(applied(found.transform, copy.vertices) - shape.vertices).max() < 1e-4


@pytest.mark.parametrize("name", SHAPES)
def test_a_mirror_image_is_named_or_brought_back(name, caplog):
    shape = SHAPES[name]
    image = mirror_image(shape, np.random.default_rng(0))
    apart = kdcli.distance(shape, image, align="rigid", sigma=0.3, mirror="never")
    assert "mirrored" not in caplog.text
    assert kdcli.distance(shape, image, align="rigid", sigma=0.3) == pytest.approx(apart)
    assert "shape 2 would fit clearly better mirrored" in caplog.text
    found = kdcli.compare(shape, image, align="rigid", sigma=0.3, mirror="auto")
    assert found.distance < 1e-5 * found.norm and np.linalg.det(found.transform) < 0
    asymmetry = kdcli.distance(shape, shape, align="rigid", sigma=0.3, mirror="always")
    assert asymmetry == pytest.approx(apart, rel=1e-3)


def test_a_mirrored_path_still_runs_from_its_start():
    t = np.linspace(0, 1, 40)
    for points in (np.c_[t, t**4], np.c_[np.cos(5 * t), np.sin(5 * t), t + t**3]):
        path = figures.polyline(points)
        image = figures.moved(path, np.diag([-1.0, 1, 1][: path.dimension]))
        assert kdcli.distance(path, image, align="rigid", mirror="auto", orient="keep") < 1e-5


def test_a_shape_that_is_its_own_mirror_image_stays_as_it_is():
    # The box's triangles are not symmetric, though the box is. Most of the teeth are left ones.
    box, right = figures.cube(1, (1, 1.5, 2)), kdcli.load(teeth(1)[0])
    lefts = [figures.moved(mirror_image(right), scale=scale) for scale in (0.9, 1.1, 1.2)]
    found = kdcli.align([right, box, *lefts], align="similarity", mirror="auto")
    assert found.mirrored.tolist() == [True, False, False, False, False]
    same = kdcli.align([box, box], mirror="auto")
    np.testing.assert_allclose(same.transforms[1], same.transforms[0], atol=1e-6)
    assert not any("tie" in flag for flag in same.flags)


def test_always_mirrors_all_but_a_reference_that_was_chosen():
    assert kdcli.align(teeth(1, 3, 4), mirror="always").mirrored.all()
    found = kdcli.align(teeth(2, 5), align="similarity", mirror="always", reference=teeth(1)[0])
    assert found.mirrored.all() and found.cosines.min() > 0.99


def test_the_aligned_files_give_the_matrix_of_the_originals(kd):
    files, options = teeth(*range(1, 9)), ("--align", "similarity", "--mirror", "auto")
    out = kd("align", *files, *options, "-o", "new/aligned", "--plot", "sheet.svg").out
    rows = list(csv.DictReader(io.StringIO(out)))
    assert list(rows[0]) == ["file", "mirrored", "scale", "distance", "cosine", "flag", "coverage"]
    assert [row["mirrored"] for row in rows] == [str(int(LEFT[row["file"]])) for row in rows]
    picture = Path("sheet.svg").read_text(encoding="utf-8")
    assert picture.count(">mirrored<") >= 2
    assert "Aligned to" in picture and not any(file.name in picture for file in files)
    written = sorted(Path("new/aligned").iterdir())
    assert [path.stem for path in written] == [path.stem for path in files]
    expected = kdcli.distance_matrix(files, align="similarity", mirror="auto")
    np.testing.assert_allclose(kdcli.distance_matrix(written), expected, atol=1e-5)
    distances = [float(row["distance"]) for row in rows]
    np.testing.assert_allclose(distances, expected[np.argmin(distances)], atol=1e-3)


def test_each_transform_takes_the_file_to_its_aligned_copy(kd):
    hearts = sorted((SAMPLES / "outlines").glob("heart_[13].obj"))
    report = json.loads(kd("align", *hearts, "-o", "out", "--format", "json").out)
    for path, member in zip(hearts, report["members"], strict=True):
        moved = applied(np.array(member["transform"]), kdcli.load(path).vertices)
        np.testing.assert_allclose(kdcli.load(member["output"]).vertices, moved, atol=1e-12)


def test_align_does_not_write_among_its_inputs(kd):
    Path("scans").mkdir()
    for seed in range(2):
        figures.save(Path(f"scans/{seed}.obj"), figures.blob(100, seed))
    assert "not marked as kdcli's results" in kd("align", "scans", "-o", "scans", status=2).err
    assert "name a folder" in kd("align", "scans", "-o", "scans/0.obj", status=2).err


def test_flags():
    shapes, random = [kdcli.load(path) for path in teeth(1, 3, 4, 6, 7)], np.random.default_rng(0)
    noise = random.normal(0, 0.01, shapes[1].vertices.shape)
    rescan = shapes[1].replace(vertices=shapes[1].vertices + noise, name="rescan")
    ring = kdcli.load(SAMPLES / "solids" / "knot_1.obj")
    flags = kdcli.align([*shapes, rescan, ring], align="similarity").flags
    assert flags[:6] == ["", "same as rescan", "", "", "", f"same as {shapes[1].name}"]
    assert flags[6].startswith("poor fit")


def test_two_poses_that_fit_equally_are_a_near_tie():
    t = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    oval, egg = (
        figures.polyline(np.c_[2 * np.cos(t), np.sin(t) * (1 + taper * np.cos(t))], closed=True)
        for taper in (0, 0.4)
    )
    assert kdcli.align([egg], reference=oval).flags == ["near tie"]
    assert kdcli.align([oval], reference=egg).flags == [""]


def test_a_stored_embedding_takes_new_shapes_of_either_hand(kd):
    options = ("--align", "similarity", "--mirror", "auto")
    kd("embed", *teeth(1, 2, 5, 8), *options, "-o", "stored.npz")
    image = mirror_image(kdcli.load(teeth(5)[0]), np.random.default_rng(0))
    out = kd("nearest", figures.save(Path("new.obj"), image), "--in", "stored.npz").out
    best = next(csv.DictReader(io.StringIO(out)))
    assert "tooth_05" in ",".join(best.values()) and float(best["distance"]) < 2e-3


@needs_shared
def test_the_stray_point_and_the_mirror_image_of_the_shared_cases(kd):
    stray, hands = (sorted((SHARED / "cases" / name).iterdir()) for name in ("stray", "mirror"))
    assert float(kd("compare", *stray, "-s", 8, "--align", "rigid").out) == pytest.approx(1)
    assert "--mirror auto" in kd("compare", *hands, "-s", 0.5, "--align", "rigid").err
    assert (
        float(kd("compare", *hands, "-s", 0.5, "--align", "rigid", "--mirror", "auto").out) < 1e-5
    )


def test_aligned_skeletons_are_still_compared_as_varifolds(kd):
    Path("in").mkdir()
    for seed in range(2):
        points = np.random.default_rng(seed).normal(size=(12, 3)).cumsum(axis=0)
        Path(f"in/{seed}.swc").write_bytes(writers.swc(points, [list(range(12))]))
    kd("align", "in", "-s", 2, "-o", "out")
    result = json.loads(kd("matrix", "out", "-s", 2, "--format", "json").out)
    assert result["settings"]["representation"] == "varifold"
    expected = kdcli.distance_matrix("in", sigma=2, align="rigid")
    np.testing.assert_allclose(result["values"], expected, rtol=1e-3)
