import numpy as np
import pytest
from formats import writers
from formats.writers import POLYGONS, PYRAMID, mass, vectors, volume

TEXT = writers.vtk(PYRAMID, POLYGONS).decode()
FIELD = "FIELD f 2\nnames 1 2 string\n\nPOINTS\n3d 2 1 int\n1 2\nMETADATA\nCOMPONENT_NAMES\n\nb\n\n"
ATTRIBUTES = "POINT_DATA 5\nSCALARS s float\nLOOKUP_TABLE default\n1 2 3 nan 5\nNORMALS n float\n"
GRID = (
    "# vtk DataFile Version 2.0\n\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS 5 float\n"
    f"{writers.rows(PYRAMID)}CELLS 2 9\n4 0 1 3 2\n3 0 1 2\nCELL_TYPES 2\n8 5\n"
)


def is_pyramid(shape, copies=1):
    expected = copies * writers.PYRAMID_AREA, copies * writers.PYRAMID_VOLUME
    return (mass(shape), volume(shape)) == pytest.approx(expected)


@pytest.mark.parametrize("offsets", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_polygons_and_strips_together(binary, offsets, read):
    sides, base = POLYGONS[1:], [0, 3, 1, 2]
    assert is_pyramid(read("a.vtk", writers.vtk(PYRAMID, POLYGONS, (), (), binary, offsets)))
    assert is_pyramid(read("a.vtk", writers.vtk(PYRAMID, sides, (), [base], binary, offsets)))


def test_fields_metadata_and_lower_case_are_stepped_over(read):
    assert is_pyramid(read("a.vtk", TEXT.replace("POINTS", FIELD + "POINTS")))
    assert is_pyramid(read("a.vtk", TEXT.lower()))


def test_a_line_longer_than_the_tokenizer_takes_at_once(read):
    points = np.random.default_rng(0).normal(size=(10_000, 3))
    assert np.array_equal(read("a.vtk", writers.vtk(points)).vertices, points)


def test_normals_come_from_among_the_attributes(read):
    cloud = writers.vtk(PYRAMID).decode() + ATTRIBUTES + writers.rows(-PYRAMID)
    assert np.array_equal(read("a.vtk", cloud).normals, -PYRAMID)


def test_an_unstructured_grid_of_flat_cells(read, refusal):
    assert vectors(read("a.vtk", GRID)).tolist() == [[0, 0, 18]] * 3
    assert "type 10" in refusal("a.vtk", GRID.replace("8 5", "10 5"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.replace("POINTS 5", "POINTS 6"), "'POLYGONS' is not a number"),
        (TEXT.replace("POINTS 5", "POINTS 4"), "count above it"),
        (TEXT.replace("POLYGONS 5", "POLYGONS 4"), "do not add up"),
        (TEXT.replace("POLYDATA", "STRUCTURED_POINTS"), "STRUCTURED_POINTS"),
        (TEXT + ATTRIBUTES + "0 0 1\n", "5 normals but the file ends after 1"),
    ],
)
def test_a_fault_is_named(content, cause, refusal):
    assert cause in refusal("a.vtk", content)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compressor", [None, "ZLib", "LZMA", "LZ4"])
@pytest.mark.parametrize("layout", ["ascii", "binary", "base64", "raw"])
def test_every_encoding_of_xml_in_two_pieces(layout, compressor, order, read):
    data = writers.vtp(PYRAMID, POLYGONS, (), layout, compressor, order, pieces=2)
    assert is_pyramid(read("a.vtp", data), copies=2)


def test_xml_entities_are_not_expanded(refusal):
    data = writers.vtp(PYRAMID).replace(b"?>", b'?><!DOCTYPE a [<!ENTITY b "c">]>')
    assert "entities" in refusal("a.vtp", data)
