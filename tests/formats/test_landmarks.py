"""Landmark files, cortical surfaces and laser scans."""

import json

import nibabel
import numpy as np
import pytest
from formats.imaging_files import freesurfer, gifti, las, needs_laz
from formats.writers import PYRAMID, TRIANGLES
from support import SHARED, needs_shared

from kdcli.formats import read_shapes
from kdcli.formats.opening import Reading

TPS = "LM=3\n10 20\n30 25\n-1 -1\nIMAGE=C:\\fish\\pike.jpg\nID=p 1\nSCALE=0.5\n"
TPS += "lm=3\n1.5 2\nNA NA\n5 6\nIMAGE=perch.jpg\nID=p 2\nCOMMENT=worn\nSCALE=2\n"
CURVES = "LM=1\n9 9\nCURVES=1\nPOINTS=2\n0 0\n1 0\nOUTLINES=1\nPOINTS=3\n0 1\n3 1\n3 5\n"
MORPHOLOGIKA = (
    "' two skulls\n[Individuals]\n2\n[landmarks]\n2\n[dimensions]\n3\n[names]\nold male\nb\n"
    "[labels]\nsex\n[labelvalues]\nm\nf\n[rawpoints]\n'#1\n0 0.5 1\n2 3 4\n'#2\n9999 9999 9999\n"
    "5 6 7\n[wireframe]\n1 2\n"
)
FCSV = (
    "# Markups fiducial file version = 5.2\n# CoordinateSystem = LPS\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    '1,1.5,2,3,0,0,0,1,1,1,0,"tip, left",,node\r,2,0\n2,0,0,0,0,0,0,1,1,1,0,F-2,,,0,0\n'
    "3,-4,5,6.25,0,0,0,1,1,1,0,F-3,,,2,0\n"
)


def markup(kind, *positions, **keys):
    points = [{"position": at} if at else {"positionStatus": "missing"} for at in positions]
    return {"type": kind, "controlPoints": points, **keys}


def markups(*some):
    return json.dumps({"markups": some}, indent=1)


def length(shape):
    return np.linalg.norm(np.diff(shape.vertices[shape.cells], axis=1), axis=-1).sum()


@pytest.fixture
def specimens(tmp_path):
    def save_and_read(name, text, **options):
        (tmp_path / name).write_bytes(text.encode())
        shapes = read_shapes(tmp_path / name, Reading(**options))
        return {shape.part: shape.vertices.tolist() for shape in shapes}

    return save_and_read


SAVED = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n",
    "cells": lambda text: text.replace("\n", "\t\t\n"),
    "decimal commas": lambda text: text.replace(".5", ",5"),
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_specimens_are_scaled_and_named_and_lose_their_missing_landmarks(specimens, saved):
    assert specimens("a.tps", saved(TPS)) == {
        "p 1": [[5, 10], [15, 12.5]],
        "p 2": [[3, 4], [10, 12]],
    }
    assert specimens("a.txt", saved(MORPHOLOGIKA)) == {
        "old male": [[0, 0.5, 1], [2, 3, 4]],
        "b": [[5, 6, 7]],
    }


def test_tps_names_fall_back_on_the_images_and_then_on_numbers(specimens):
    same = TPS.replace("p 2", "p 1")
    assert list(specimens("a.tps", same)) == ["pike", "perch"]
    assert list(specimens("a.tps", same.replace("perch", "pike"))) == ["1", "2"]


def test_minus_one_is_a_coordinate_among_other_negative_ones(read):
    assert read("a.tps", "LM3=2\n-1 -1 -1\n1 -2 1\n").count == 2


def test_tps_curves(read):
    shape = read("a.tps", CURVES + "SCALE=2\n")
    assert length(shape) == 2 * (1 + 3 + 4 + 5) and "1 landmark" in shape.notes[0]
    assert read("a.tps", CURVES, kind="points").count == 6
    assert length(read("a.tps", "LM=3\n0 0\n3 0\n3 4\n", kind="curve", closed=True)) == 12


def test_faults_in_specimens_are_named(refusal):
    assert "not a positive" in refusal("a.tps", TPS.replace("SCALE=2", "SCALE=0"))
    assert "line 1: 'LM=3' is followed by 2" in refusal("a.tps", TPS.replace("30 25\n", ""))
    assert "line 3 has '30', where 2" in refusal("a.tps", TPS.replace("30 25", "30"))
    assert "1 of its 2 curves" in refusal("a.tps", CURVES[: CURVES.index("POINTS=3")])
    assert "holds 3 points" in refusal("a.txt", MORPHOLOGIKA[: MORPHOLOGIKA.index("5 6 7")])


def test_fcsv(read, refusal):
    spreadsheet = FCSV.replace("\r", "").replace(",", ";").replace(".5", ",5")
    for text in (FCSV, spreadsheet):
        shape = read("a.fcsv", text)
        assert shape.vertices.tolist() == [[1.5, 2, 3], [-4, 5, 6.25]] and shape.frame == "LPS"
        assert "lacks 1 landmark" in shape.warnings[0]
    assert read("a.fcsv", FCSV.replace("LPS", "0")).frame == "RAS"
    assert "LPS or RAS" in refusal("a.fcsv", FCSV.replace("LPS", "2"))
    assert "line 6 ends" in refusal("a.fcsv", FCSV[: FCSV.index(".25")])


def test_markups_json(read, specimens):
    points = markup("Fiducial", [1, 2, 3], None, name="tips")
    other = markup("Fiducial", [1, 0, 0], coordinateSystem="RAS", coordinateUnits="um")
    shape = read("a.mrk.json", markups(points, other))
    assert shape.vertices.tolist() == [[1, 2, 3], [-1, 0, 0]] and shape.frame == "LPS"
    corners = [0, 0, 1], [3, 0, 1], [3, 4, 1]
    assert length(read("a.mrk.json", markups(markup("Curve", *corners)))) == 7
    loop = markup("ClosedCurve", *corners, name="rim")
    assert length(read("a.mrk.json", markups(loop))) == 12
    assert list(specimens("a.mrk.json", markups(points, loop), split=True)) == ["tips", "rim"]


def test_particles(read):
    assert read("a.particles", "1 2 3 \n4 5 6 \n").vertices.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("axes", [[[-1, 0, 0], [0, 0, 1], [0, -1, 0]], np.diag([1, 2, 3])])
def test_cortical_surfaces_come_in_scanner_coordinates(read, refusal, axes):
    affine = nibabel.affines.from_matvec(np.array(axes, float), [5, -20, 33])
    scan = nibabel.MGHImage(np.zeros((4, 6, 8), np.uint8), affine).header
    to_scanner = scan.get_vox2ras() @ np.linalg.inv(scan.get_vox2ras_tkr())
    rows = zip("XYZC", [*scan["Mdc"], scan["Pxyz_c"]], strict=True)
    meta = {f"VolGeom{row}_{to}": str(x[at]) for row, x in rows for at, to in enumerate("RAS")}
    system = nibabel.gifti.GiftiCoordSystem
    surface = freesurfer(PYRAMID, TRIANGLES, scan)
    files = {
        "lh.white": surface,
        "keys.surf.gii": gifti(PYRAMID, TRIANGLES, meta),
        "matrix.gii": gifti(PYRAMID, TRIANGLES, system=system(0, 1, to_scanner)),
    }
    volume = np.linalg.det(PYRAMID[np.array(TRIANGLES)]).sum()
    for name, data in files.items():
        shape = read(name, data)
        assert np.allclose(shape.vertices, nibabel.affines.apply_affine(to_scanner, PYRAMID)), name
        assert np.linalg.det(shape.vertices[shape.cells]).sum() == pytest.approx(volume, rel=1e-4)
        assert shape.frame == "RAS"
    moved_already = {
        "rh.pial": surface.replace(b"\2\0\0\0\0\0\0\0\x14", b"\2\0\0\0\1\0\0\0\x14"),
        "scanner.gii": gifti(PYRAMID, TRIANGLES, meta, system(1, 1)),
        "lh.orig": freesurfer(PYRAMID, TRIANGLES),
    }
    for name, data in moved_already.items():
        assert np.allclose(read(name, data).vertices, PYRAMID), name
    assert "ends before" in refusal("lh.white", surface[:-8])


@pytest.mark.parametrize("point_format", [3, 6])
@pytest.mark.parametrize("name", ["a.las", pytest.param("a.laz", marks=needs_laz)])
def test_laser_scans_keep_their_millimetres_far_from_the_origin(read, name, point_format):
    points = np.random.default_rng(0).uniform(0, 50, (40, 3)).round(3) + np.array([6e5, 5e6, 100])
    shape = read(name, las(points, name == "a.laz", 2, point_format))
    assert np.abs(shape.vertices - points[2:]).max() < 1e-6
    assert shape.notes == ("left out 2 withheld points",)


@needs_shared
@pytest.mark.parametrize(
    ("folder", "count", "frame"), [("skull_landmarks", 51, "LPS"), ("fiducials", 32, "RAS")]
)
def test_published_landmarks(folder, count, frame):
    shapes = [read_shapes(path)[0] for path in (SHARED / "studies" / folder).iterdir()]
    assert {(shape.count, shape.frame) for shape in shapes} == {(count, frame)}
