"""--split and --split-by."""

import numpy as np
import pytest
from formats import writers
from formats.writers import PYRAMID, TRIANGLES, corners, npy
from support import SHARED, needs_shared

from kdcli import KdcliError
from kdcli.formats import array_file, read_shapes, shapes_in
from kdcli.formats.opening import Reading

CURVES = writers.curve_files(PYRAMID, [[0, 1, 2], [3, 4]])


def vertices(shapes):
    return {name: shape.vertices.tolist() for name, shape in shapes.items()}


@pytest.mark.parametrize("name", CURVES)
def test_each_polyline_is_a_part_in_every_format(name, parts):
    shapes = parts(name, CURVES[name], split=True)
    assert list(shapes) == ["1", "2"]
    np.testing.assert_allclose(corners(shapes["1"]), PYRAMID[[[0, 1], [1, 2]]], atol=1e-6)
    np.testing.assert_allclose(corners(shapes["2"]), PYRAMID[[[3, 4]]], atol=1e-6)
    clouds = parts(name, CURVES[name], split=True, kind="points")
    assert [(cloud.kind, cloud.count) for cloud in clouds.values()] == [
        ("points", 3),
        ("points", 2),
    ]


def test_a_part_of_one_point_is_left_out_and_the_others_keep_their_numbers(parts):
    shapes = parts(
        "a.polyline", "9 9\n\n0 0\n1 0\n0 1\n\n\n5 5\n6 5\n5 6\n", split=True, closed=True
    )
    assert {name: shape.count for name, shape in shapes.items()} == {"2": 3, "3": 3}
    assert "1 part" in shapes["2"].notes[0]


def test_blocks_or_ids_divide_a_table_of_points(parts):
    expected = {"1": [[0, 0], [1, 0]], "2": [[5, 5]]}
    for name, text in (
        ("a.txt", "0 0\n# same block\n1 0\n\n5 5\n"),
        ("a.csv", "x,y\r\n0,0\r\n1,0\r\n,\r\n5,5\r\n"),
        ("a.csv", "id,x,y\nb,0,0\na,5,5\n\nb,1,0\n"),
    ):
        assert vertices(parts(name, text, split=True)) == expected


def test_what_has_no_parts_stays_whole(parts):
    assert list(parts("a.obj", writers.obj(PYRAMID, TRIANGLES), split=True)) == [None]
    assert list(parts("a.xyz", "0 0\n1 1\n", split=True)) == [None]


def test_each_slice_of_an_array_is_a_part(parts):
    array = np.arange(24.0).reshape(3, 4, 2)
    assert vertices(parts("a.npy", npy(array), split=True)) == dict(
        zip("123", array.tolist(), strict=True)
    )
    outlines = shapes_in(array_file(array, Reading("curve", closed=True, split=True)))
    assert [(shape.kind, shape.count) for shape in outlines] == [("curve", 4)] * 3
    array[1, 2, 0] = np.nan
    with pytest.raises(KdcliError, match="part '2': vertex 3 holds NaN"):
        parts("a.npy", npy(array), split=True)


@pytest.mark.parametrize("column", ["Specimen", "specimen", "1"])
def test_rows_that_share_a_name_are_a_part(column, parts):
    text = 'Specimen;x;y\n"é; 2";0;0\n007;5;5,5\n "é; 2" ;1;0\n007 ;6;5\n'
    expected = {"é; 2": [[0, 0], [1, 0]], "007": [[5, 5.5], [6, 5]]}
    assert vertices(parts("a.csv", text, split_by=column)) == expected


def test_a_named_part_may_hold_several_polylines(parts):
    text = "cell,id,x,y\na,1,0,0\na,1,1,0\nb,7,0,1\nb,7,0,3\na,2,5,5\na,2,6,5\n"
    shapes = parts("a.csv", text, split_by="cell", kind="curve")
    assert {name: writers.mass(shape) for name, shape in shapes.items()} == {"a": 2, "b": 2}
    with pytest.raises(KdcliError, match="'nucleus', but its columns are cell, id, x, y"):
        parts("a.csv", text, split_by="nucleus")
    with pytest.raises(KdcliError, match="line 4 has no cell"):
        parts("a.csv", text.replace("b,7,0,1", ",7,0,1"), split_by="cell")


def test_records_split_as_tables_do(parts):
    records = np.array([("a", 1, 2), ("b", 3, 4)], [("tooth", "U1"), ("x", "f4"), ("y", "f4")])
    assert vertices(parts("a.npy", npy(records), split_by="tooth")) == {
        "a": [[1, 2]],
        "b": [[3, 4]],
    }


@needs_shared
def test_the_cell_outlines_are_those_between_the_blank_lines():
    path = SHARED / "studies/cells/outlines.txt"
    shapes = read_shapes(path, Reading("curve", closed=True, split=True))
    blocks = path.read_text().strip().split("\n\n")
    assert len(shapes) == len(blocks) == 650
    assert np.array_equal(shapes[-1].vertices, np.loadtxt(blocks[-1].splitlines()))


def test_a_record_whose_name_is_not_text_is_refused(parts):
    records = np.array([("a", 1, 2)], [("tooth", "<U1"), ("x", "f4"), ("y", "f4")])
    with pytest.raises(KdcliError, match="not valid NPY"):
        parts("a.npy", npy(records).replace(b"a\0\0\0", b"\xff" * 4), split_by="tooth")
