"""What holds for all formats alike."""

import gzip
import json
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import trimesh
from formats import writers
from formats.writers import PYRAMID, TRIANGLES, corners, mass, vectors
from support import ROOT, SHARED, needs_shared, run_process

import kdcli
from kdcli import KdcliError, load
from kdcli.files.names import stem_of
from kdcli.formats.catalogue import FORMATS, READERS, format_of

POINTS = np.random.default_rng(0).normal(size=(5, 3))
LINES = [[2, 1, 0], [3, 4]]
FILES = {
    "surface": (writers.surface_files(POINTS, TRIANGLES), POINTS[TRIANGLES]),
    "curve": (writers.curve_files(POINTS, LINES), POINTS[[[2, 1], [1, 0], [3, 4]]]),
    "points": (writers.point_files(POINTS), POINTS),
}
CASES = [(kind, name) for kind, (samples, _) in FILES.items() for name in samples]
BILLION = {
    "a.ply": "ply\nformat binary_big_endian 1.0\nelement vertex N\nproperty float x\nend_header\n",
    "b.ply": "ply\nformat ascii 1.0\nelement face N\nproperty list uchar int vertex_index\n"
    "end_header\n3 0 1 2\n",
    "a.off": "OFF\nN N 0\n0 0 0\n",
    "a.vtk": "# vtk DataFile Version 3.0\nt\nBINARY\nDATASET POLYDATA\nPOINTS N float\n",
    "a.vtp": '<VTKFile><PolyData><Piece NumberOfPoints="N"><Points><DataArray>0 0 0</DataArray>'
    "</Points></Piece></PolyData></VTKFile>",
    "a.pcd": "FIELDS x y z\nPOINTS N\nDATA binary\n",
    "b.pcd": "FIELDS x y z\nPOINTS N\nDATA binary_compressed\n\0\0\0\0\0\0\0\0",
    "a.pts": "N\n0 0 0\n1 1 1\n",
}


def in_order(cells):
    return np.array(sorted(cells.tolist()))


def test_every_extension_has_a_sample():
    """Images, landmarks and laser scans have samples and tests of their own."""
    elsewhere = ("imaging.", "landmarks.", "las")
    endings = {e for row in FORMATS if not row.reader.startswith(elsewhere) for e in row.endings}
    assert {f".{name.rpartition('.')[2]}" for _, name in CASES} == endings - {".particles"}


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_a_shape_is_the_same_in_every_format_of_its_kind(kind, name, read):
    samples, expected = FILES[kind]
    shape = read(f"Größe 形.{name.upper()}", samples[name])
    assert (shape.kind, shape.notes) == (kind, ())
    precision = 0 if name.startswith("text") else 1e-6
    np.testing.assert_allclose(in_order(corners(shape)), in_order(expected), rtol=0, atol=precision)


@pytest.mark.parametrize("ending", [b"\r\n", b"\r", b" \n"])
@pytest.mark.parametrize(("kind", "name"), [case for case in CASES if "text" in case[1]])
def test_a_byte_order_mark_and_other_line_ends_change_nothing(kind, name, ending, read):
    plain = FILES[kind][0][name]
    saved = read(name, b"\xef\xbb\xbf" + plain.replace(b"\n", ending))
    assert np.array_equal(corners(saved), corners(read(name, plain)))


@pytest.mark.parametrize("name", FILES["curve"][0])
def test_closed_joins_each_polyline_once(name, read):
    closed = read(name, writers.curve_files(PYRAMID, [[0, 1, 2, 3]])[name], closed=True)
    assert (closed.count, mass(closed)) == (4, 24)
    assert not vectors(closed).sum(axis=0).any()


def test_closed_leaves_a_ring_alone_and_refuses_a_tree(read, refusal):
    assert read("a.polyline", "0 0\n1 0\n0 1\n0 0\n", closed=True).count == 3
    tree = writers.swc(PYRAMID, [[0, 1, 2], [1, 3]])
    assert "branch" in refusal("a.swc", tree, closed=True)


def test_kind_takes_the_vertices_of_a_surface_but_makes_no_curve_of_it(read, refusal):
    for name, data in FILES["surface"][0].items():
        assert read(name, data, kind="points").kind == "points"
        assert "--kind curve" in refusal(name, data, kind="curve")


@pytest.mark.parametrize("count", ["1000000000", "300000000"])
@pytest.mark.parametrize("name", BILLION)
def test_a_huge_declared_count_allocates_nothing(name, count, refusal):
    text = re.sub(r"\bN\b", count, BILLION[name])
    refusal(name, text)  # Imports the reader.
    tracemalloc.start()
    try:
        message = refusal(name, text)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()
    assert "declare" in message and "memory" not in message


def test_missing_empty_and_unknown_files_name_the_cause(tmp_path, refusal):
    for suffix in READERS:
        assert "empty" in refusal(f"a{suffix}", b"")
        refusal(f"a{suffix}", "hello world\n")
    assert ".step" in refusal("a.step", "ISO")
    assert "UTF-16" in refusal("a.csv", "1,2\n".encode("utf-16"))
    assert "git lfs pull" in refusal("a.ply", "version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(KdcliError, match=r"absent\.obj: no such file"):
        load(tmp_path / "absent.obj")
    with pytest.raises(KdcliError, match="directory"):
        load(tmp_path)


def test_outlines_and_directories_need_no_heavy_library(tmp_path):
    (tmp_path / "a.obj").write_bytes(FILES["curve"][0]["text.obj"])
    (tmp_path / "b.csv").write_bytes(FILES["points"][0]["text.csv"])
    script = (
        "import sys; from kdcli.files import discovery; from kdcli import load\n"
        "paths = discovery.find_files(sys.argv[1:]); assert 'numba' not in sys.modules\n"
        "[load(path) for path in paths]\n"
        "assert not {'trimesh', 'nibabel'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, cwd=ROOT)


@pytest.mark.parametrize("kind", FILES)
def test_every_format_is_at_distance_zero_from_the_others(kind, tmp_path):
    for name, data in FILES[kind][0].items():
        (tmp_path / name).write_bytes(data)
    first, *others = map(load, sorted(tmp_path.iterdir()))
    # Several formats hold 32-bit floats, and these norms are about 2.
    assert max(kdcli.distance(first, other, sigma=1, orient="keep") for other in others) < 1e-5


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_gzip_changes_nothing(kind, name, read, refusal):
    data = FILES[kind][0][name]
    packed = gzip.compress(data)
    for content in (packed, data):  # A browser may unpack a download and keep its name.
        assert np.array_equal(corners(read(f"{name}.GZ", content)), corners(read(name, data)))
    assert "gzip" in refusal(f"{name}.gz", packed[:-9])


@pytest.mark.parametrize("row", FORMATS, ids=lambda row: row.name)
def test_each_row_is_found_by_each_of_its_names(row):
    for ending in row.endings:
        for name in (f"a.1{ending}", f"A.1{ending.upper()}.gz"):
            if row.content is None:
                assert format_of(name, "mask" if row.only_as_mask else None) is row
            assert stem_of(name).lower() == "a.1" + ending.partition(".")[0]


@pytest.mark.parametrize("name", FILES["curve"][0])
def test_the_row_gives_the_frame_and_says_if_directions_count(name, read):
    shape, suffix = read(name, FILES["curve"][0][name]), name[-4:]
    assert shape.arbitrary_direction == (suffix in (".trk", ".tck", ".swc"))
    assert shape.frame == ("RAS" if suffix in (".trk", ".tck") else None)


def test_every_format_at_a_real_size_on_many_threads_in_a_fresh_process(tmp_path):
    """Two threads that imported parts of trimesh at once used to wait for each other."""
    ball = trimesh.creation.icosphere(4)
    for name, data in writers.surface_files(ball.vertices, ball.faces.tolist()).items():
        (tmp_path / name).write_bytes(data)
    done = run_process(
        "matrix", tmp_path, "-s", 1, "--tol", 1e-4, "--threads", 8, "--format", "json"
    )
    assert done.returncode == 0, done.stderr
    distances = np.array(json.loads(done.stdout)["values"])
    assert distances.shape == (15, 15) and distances.max() < 1e-3


@needs_shared
def test_molars_in_mixed_formats_have_the_same_matrix(tmp_path):
    originals = sorted((SHARED / "data/molars").iterdir())[::9]
    names = ["text.obj", "binary.ply", "binary.stl", "text.off", "text.ply", "text.stl"]
    converted = []
    for path, name in zip(originals, names, strict=False):
        mesh = trimesh.load(path, process=False)
        options = {"encoding": "ascii"} if name == "text.ply" else {}
        converted.append(tmp_path / name)
        mesh.export(converted[-1], "stl_ascii" if name == "text.stl" else name[-3:], **options)
    before, after = (
        np.asarray(kdcli.distance_matrix(paths, sigma=0.15, orient="outward"))
        for paths in (originals[:6], converted)
    )
    np.testing.assert_allclose(after, before, rtol=1e-5)
