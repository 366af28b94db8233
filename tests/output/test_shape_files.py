import numpy as np
import pytest
import trimesh

import kdcli
from kdcli.errors import KdcliError
from kdcli.files.names import file_names
from kdcli.output.shapes import write_shape
from kdcli.shapes.shape import Shape

RANDOM = np.random.default_rng(0).normal(size=(12, 3))
BALL = trimesh.creation.icosahedron()
CHAINS = [[0, 1], [1, 2], [2, 0], [4, 3], [5, 6], [6, 7], [7, 8], [9, 10], [10, 11]]
SHAPES = {
    "surface": Shape(RANDOM + 5e6, BALL.faces),
    "curve": Shape(RANDOM, CHAINS),
    "outline": Shape(RANDOM[:, :2], CHAINS),
    "cloud": Shape(RANDOM),
    "normals": Shape(RANDOM, normals=RANDOM[::-1]),
}


@pytest.mark.parametrize("suffix", [".ply", ".obj", ".vtk", ".npz"])
@pytest.mark.parametrize("decorated", [False, True])
@pytest.mark.parametrize("kind", SHAPES)
def test_a_written_shape_is_read_back_to_the_last_bit(tmp_path, kind, suffix, decorated):
    shape, path = SHAPES[kind], tmp_path / f"a{suffix}"
    extras = {"arrays": {"p_value": RANDOM[:, 0]}, "colours": RANDOM % 1}
    write_shape(path, shape, **(extras if decorated else {}))
    read = kdcli.load(path)
    np.testing.assert_array_equal(read.vertices[:, : shape.dimension], shape.vertices)
    assert not read.vertices[:, shape.dimension :].any()
    np.testing.assert_array_equal(read.cells, shape.cells)
    np.testing.assert_array_equal(read.normals, shape.normals)


def test_obj_refuses_to_drop_weights(tmp_path):
    with pytest.raises(KdcliError, match="cannot hold this shape's weights"):
        write_shape(tmp_path / "a.obj", Shape(RANDOM, weights=RANDOM[:, 0]))


def test_labels_become_names_that_every_system_takes(tmp_path):
    names = {
        "left/a.stl": "left/a.ply",
        "b.1.nii.gz:17": "b.1_17.ply",
        'c.tps:x/y.z "1"': "c_x_y.z _1_.ply",
        "d.obj": "d_obj.ply",
        "D.ply": "D.ply",
        "d_obj.off": "d_obj_2.ply",
        "aux.obj": "_aux.ply",
        "Homo sp. 2": "Homo sp. 2.ply",
    }
    assert file_names(list(names), [".ply"] * len(names)) == [*names.values()]
    assert ".." not in file_names(["../e"], [".ply"])[0].split("/")
