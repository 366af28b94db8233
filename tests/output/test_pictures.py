import sys
from pathlib import Path
from xml.etree import ElementTree

import figures
import numpy as np
import pytest
import trimesh
from scipy.spatial.distance import cdist

import kdcli
from kdcli.analysis.witness import Witness
from kdcli.errors import KdcliError
from kdcli.measure.pair import Comparison
from kdcli.measure.principal import Scores
from kdcli.output.destination import check_plot
from kdcli.output.matrices import Matrix
from kdcli.output.plots.heat import heat_map
from kdcli.output.plots.raster import surface_image
from kdcli.output.plots.scatter import shape_map
from kdcli.output.plots.views import views_of
from kdcli.output.plots.witness import witness_plot
from kdcli.output.witness import write_witness
from kdcli.shapes.marks import Mark
from kdcli.shapes.shape import Shape

NAMES = ["=1+1.obj", "scan[left].obj", "$x$.ply", 'a,b".ply', "$\\no$\udcff\x1b歯.obj"]
SHOWN = ["=1+1", "scan[left]", "$x$", 'a,b"', r"$\no$\xff\x1b歯"]
LINE = np.array([[0.0], [10.0], [1.0], [11.0], [2.5]])
CUBE = trimesh.creation.box()
SHAPES = {
    "surface": Shape(CUBE.vertices + 5e6, CUBE.faces, name=NAMES[2]),
    "curve": Shape([[0, 0], [1, 0], [1, 1]], [[0, 1], [1, 2]], name=NAMES[2]),
    "line": Shape(LINE, name=NAMES[2]),
    "point": Shape([[1, 2, 3]], name=NAMES[2]),
    "tetrahedron": Shape(np.eye(4, 3), [[0, 1, 2, 3]], name=NAMES[2]),
}
RESULT = Comparison.of(
    "ab",
    (1, 1, 0.5, 1),
    0,
    {"representation": "measure", "normalize": False, "kernel": "gaussian", "sigma": 1},
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def texts(path):
    return [element.text for element in ElementTree.parse(path).findall(".//{*}text")]


def ramp(shape):
    return np.linspace(-1, 1, len(shape.vertices))


@pytest.mark.parametrize("quantity", ["distance", "gram"])
def test_a_heat_map_brings_like_shapes_together(tmp_path, quantity):
    matrix = cdist(LINE, LINE) if quantity == "distance" else LINE @ LINE.T
    path = tmp_path / "d.svg"
    settings = RESULT.settings | {"kernel": NAMES[4]}
    heat_map(path, Matrix(NAMES, NAMES, [matrix], 0, settings, quantity, True))
    order = "".join(str(SHOWN.index(text)) for text in texts(path) if text in SHOWN)[:5]
    assert order in ("02413", "31420")


@pytest.mark.parametrize("size", [(1, 1), (3, 3), (1, 200)])
def test_a_heat_map_of_identical_shapes(tmp_path, size):
    rows, columns = (["a"] * count for count in size)
    matrix = Matrix(
        rows, columns, [np.zeros(size)], 0, RESULT.settings, "distance", rows == columns
    )
    heat_map(tmp_path / "d.png", matrix)
    assert (tmp_path / "d.png").read_bytes().startswith(b"\x89PNG")


def test_a_map_names_shapes_that_coincide(tmp_path):
    shape_map(tmp_path / "m.svg", scores(np.zeros((5, 2))), NAMES, None, title="")
    assert set(SHOWN) <= set(texts(tmp_path / "m.svg"))


def test_a_crowded_map_still_names_the_highlighted(tmp_path):
    points = np.random.default_rng(0).normal(size=(500, 2))
    central = int(np.linalg.norm(points, axis=1).argmin())
    labels = [f"shape_{index}" for index in range(500)]
    groups = np.arange(500) % 3
    shape_map(
        tmp_path / "m.svg", scores(points), labels, groups=groups, highlighted=[central], title=""
    )
    named = set(labels) & set(texts(tmp_path / "m.svg"))
    assert labels[central] in named and 20 < len(named) < 250


@pytest.mark.parametrize("kind", SHAPES)
def test_the_witness_is_drawn_on_every_kind(tmp_path, kind):
    witness_plot(
        tmp_path / "w.svg", Witness([SHAPES[kind]] * 2, [ramp(SHAPES[kind])] * 2), RESULT, ()
    )
    assert "A: $x$" in texts(tmp_path / "w.svg")


def test_a_plot_is_the_same_file_every_time(tmp_path):
    for name in ("a.pdf", "b.pdf"):
        shape_map(tmp_path / name, scores(LINE), NAMES, None, title="")
    assert (tmp_path / "a.pdf").read_bytes() == (tmp_path / "b.pdf").read_bytes()


def test_a_plot_that_cannot_be_made_is_refused_up_front(tmp_path, monkeypatch):
    with pytest.raises(KdcliError, match=r"\.png, \.svg or \.pdf"):
        check_plot(tmp_path / "d.gif")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(KdcliError, match="plot extra"):
        check_plot(tmp_path / "d.png")


def test_trimesh_reads_the_witness_file(tmp_path):
    cube, path = SHAPES["surface"].replace(mark=Mark("witness")), tmp_path / "w.ply"
    write_witness(path, Witness([cube, cube], [np.full(8, 0.1), np.full(8, -0.1)]), RESULT)
    assert b"\ncomment kdcli witness mark=1\n" in path.read_bytes()
    mesh = trimesh.load(path, process=False)
    np.testing.assert_array_equal(mesh.triangles[12:], cube.vertices[cube.cells])
    stored = mesh.metadata["_ply_raw"]["vertex"]["data"]
    assert list(stored["witness"]) == [0.1] * 8 + [-0.1] * 8
    assert list(stored["shape"]) == [0] * 8 + [1] * 8
    np.testing.assert_array_equal(stored["red"] > stored["blue"], stored["quality"] > 0)
    np.testing.assert_array_equal(stored["u"], stored["quality"])


def test_a_curves_edges_follow_the_first_shapes_vertices(tmp_path):
    shapes = [SHAPES["line"], SHAPES["curve"]]
    write_witness(tmp_path / "w.ply", Witness(shapes, list(map(ramp, shapes))), RESULT)
    data = (tmp_path / "w.ply").read_bytes()
    assert b"element edge 2\n" in data and list(np.frombuffer(data[-16:], "<i4")) == [5, 6, 6, 7]


def test_the_witness_is_not_shown_above_three_dimensions(tmp_path):
    with pytest.raises(KdcliError, match="up to 3 dimensions"):
        write_witness(tmp_path / "w.ply", Witness([Shape(np.eye(4))] * 2, [np.ones(4)] * 2), RESULT)


def test_the_colours_of_a_witness_grow_with_the_difference(kd):
    def relative_differences(bulge, size):
        pair = [figures.moved(figures.sphere(2), scale=size * r) for r in (1 + bulge, 1)]
        files = [figures.save(Path(f"{n}.obj"), shape) for n, shape in enumerate(pair)]
        kd("compare", *files, "-s", size / 2, "--as", "measure", "--witness", "w.ply")
        stored = trimesh.load("w.ply", process=False).metadata["_ply_raw"]["vertex"]["data"]
        return np.abs(stored["relative_difference"]).max(), stored["green"].min()

    (twins, pale), (apart, strong) = relative_differences(0.002, 1), relative_differences(0.4, 1)
    assert twins < 0.01 and pale > 220
    assert apart > 0.4 and strong < 100
    assert relative_differences(0.4, 1000)[0] == pytest.approx(apart, rel=1e-3)


def test_a_vtk_witness_has_cells_and_named_arrays(tmp_path):
    curve, path = SHAPES["curve"], tmp_path / "w.vtk"
    write_witness(path, Witness([curve, curve], [ramp(curve), -ramp(curve)]), RESULT)
    assert kdcli.load(path).cells.tolist() == [[0, 1], [1, 2], [3, 4], [4, 5]]
    values = path.read_bytes().partition(b"\nwitness 1 6 double\n")[2]
    assert np.frombuffer(values, ">f8", 6).tolist() == [-1, 0, 1, 1, 0, -1]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("inward", [False, True])
def test_an_open_surface_is_seen_from_its_outer_side(side, inward):
    ball = figures.sphere(2)
    cells = ball.cells[side * ball.vertices[ball.cells, 1].mean(axis=1) > 0]
    cap = Shape(ball.vertices, cells[:, ::-1] if inward else cells)
    assert side * views_of([cap])[0].directions[2, 1] > 0.9


def test_a_stray_point_does_not_shrink_the_picture():
    points = np.vstack([np.random.default_rng(0).random((50, 2)), [-99999, -99999]])
    assert views_of([Shape(points)])[0].half_size.max() < 0.6


def test_where_two_faces_cross_each_hides_the_other():
    corners = np.array([[-50, -50], [150, -50], [10, 200]])
    pixels = np.vstack([np.c_[corners, slope * (corners[:, 0] - 10.5)] for slope in (1e-3, -1e-3)])
    colours = np.repeat([[1.0, 0, 0], [0, 0, 1.0]], 3, axis=0)
    image = surface_image(pixels, np.arange(6).reshape(2, 3), colours, 20, 5)
    assert (image[2, :, 0] > 0).tolist() == [False] * 11 + [True] * 9


def scores(points):
    return Scores(np.array(points, float), np.array([0.6, 0.3]))
