"""A file with one sensible reading gets it. A file with two is a stop that names the option."""

import json
import struct

import numpy as np
import pytest
import trimesh
from formats import writers
from formats.writers import PYRAMID, TRIANGLES, corners, npy, npz, rows
from support import SHARED, needs_shared

import kdcli
from kdcli.output.shapes import write_shape

POINTS = [[1.5, 2.25, -3.0], [4.0, 1250.5, 6.125], [-7.25, 8.5, 9.0]]
BALL = trimesh.creation.icosphere(3)
CASES = SHARED / "cases"


def table(header, form="{1}"):
    lines = rows(POINTS, between=",").splitlines()
    return "\n".join([header, *(form.format(at, line) for at, line in enumerate(lines))])


def tagged_files(frame):
    tag = f"3D Slicer output. SPACE={frame}".encode()
    made = writers.surface_files(PYRAMID, TRIANGLES)
    string = f"FIELD f 1\nSPACE 1 1 string\n{frame}\n\nPOINTS".encode()
    codes = " ".join(map(str, f"{frame}\0".encode()))
    field = '<PolyData><FieldData><Array type="String" Name="SPACE" NumberOfTuples="1" {}'
    in_text = field.format(f'format="ascii">{codes}</Array></FieldData>').encode()
    packed = writers.base64.b64encode(struct.pack("<Q", 4) + f"{frame}\0".encode()).decode()
    in_binary = field.format(f'format="binary">{packed}</Array></FieldData>').encode()
    return {
        "a.obj": b"# " + tag + b"\n" + made["text.obj"],
        "a.ply": made["binary.ply"].replace(b"element", b"comment " + tag + b"\nelement", 1),
        "a.stl": made["text.stl"].replace(b"solid s", b"solid " + tag),
        "b.stl": tag.ljust(80) + made["binary.stl"][80:],
        "a.vtk": made["binary.vtk"].replace(b"title", tag),
        "b.vtk": made["text.vtk"].replace(b"POINTS", string),
        "a.vtp": made["text.vtp"].replace(b"<PolyData>", in_text),
        "b.vtp": made["text.vtp"].replace(b"<PolyData>", in_binary),
    }


@pytest.mark.parametrize("frame", ["LPS", "RAS"])
def test_a_file_that_declares_its_frame_keeps_it(frame, read):
    files = tagged_files(frame) | {"a.csv": table(",".join(frame))}
    assert {name: read(name, data).frame for name, data in files.items()} == dict.fromkeys(
        files, frame
    )


@pytest.mark.parametrize("comment", ["# OFFSET 10 20 30", "#offset: 1e1, 20.0, 30 (um)"])
def test_an_swc_offset_moves_the_neuron(comment, read, refusal):
    nodes = "\n1 1 0 0 0 1 -1\n2 1 1 0 0 1 1\n"
    assert read("a.swc", comment + nodes).vertices.tolist() == [[10, 20, 30], [11, 20, 30]]
    assert "OFFSET" in refusal("a.swc", "# OFFSET 10 20" + nodes)


def test_a_skinned_mesh_follows_its_joints_and_not_its_node(read):
    """The apex belongs half to each joint. The second is bound at z = 4 and now stands at 6."""
    unbind = np.eye(4)
    unbind[2, 3] = -4
    weights = np.array([[1, 0, 0, 0]] * 4 + [[0.5, 0.5, 0, 0]], "<f4")
    extras = [np.tile(np.uint8([0, 1, 0, 0]), (5, 1)), weights, np.float32([np.eye(4), unbind.T])]
    plain = writers.glb(PYRAMID, TRIANGLES)
    document = json.loads(plain[20 : 20 + struct.unpack_from("<I", plain, 12)[0]])
    for array, code, kind in zip(extras, (5121, 5126, 5126), ("VEC4", "VEC4", "MAT4"), strict=True):
        uri = "data:;base64," + writers.base64.b64encode(array.tobytes()).decode()
        view = {"buffer": len(document["buffers"]), "byteLength": array.nbytes}
        accessor = {"bufferView": len(document["bufferViews"]), "componentType": code}
        document["buffers"].append({"uri": uri})
        document["bufferViews"].append(view)
        document["accessors"].append(accessor | {"count": len(array), "type": kind})
    document["meshes"][0]["primitives"][0]["attributes"] |= {"JOINTS_0": 2, "WEIGHTS_0": 3}
    document["skins"] = [{"joints": [1, 2], "inverseBindMatrices": 4}]
    document["nodes"] = [
        {"mesh": 0, "skin": 0, "translation": [99, 0, 0]},
        {"children": [2], "translation": [0, 10, 0]},
        {"translation": [0, 0, 6]},
    ]
    expected = PYRAMID + np.array([[0, 10, 0]] * 4 + [[0, 10, 1]])
    assert np.array_equal(
        read("a.glb", writers.glb(PYRAMID, TRIANGLES, **document)).vertices, expected
    )


NAMED = {
    "napari": table("index,axis-0,axis-1,axis-2", "{},{}"),
    "pandas": table("level_0,index,a,b,c", "{0},{0},{1}"),
    "time": table("time (s),east,north,up", "17000{},{}"),
    "date": table("date,label,east,north,up", "2024-05-0{0},p{0},{1}"),
    "track": table("frame,track_id,u,v,w,intensity", "{},7,{},200"),
    "slicer": table("label,l,p,s,defined,description", "F-{},{},1,"),
    "imaris": " \nPosition\n ====\n"
    + table("Position X,Position Y,Position Z,Unit,ID,", "{1},um,{0},"),
    "trackmate": table("QUALITY,POSITION_X,POSITION_Y,POSITION_Z", "{},{}"),
    "units": table("area,x_mm,y_mm,z_mm", "{},{}"),
    "paraview": table('"Normals:0","Normals:1","Points:0","Points:1","Points:2"', "1,0,{1}"),
    "regionprops": table("area,centroid-0,centroid-1,centroid-2", "{},{}"),
    "names": table("", "S00{},{}"),
}


@pytest.mark.parametrize("name", NAMED)
def test_coordinates_are_known_by_many_names_and_bookkeeping_is_left_out(name, read):
    assert read("a.csv", NAMED[name]).vertices.tolist() == POINTS


def test_longitude_comes_first_and_a_note_says_that_they_are_degrees(read):
    shape = read("a.csv", "time,Latitude,Longitude,ele\n0,60,10,5\n1,61,11,7\n")
    assert shape.vertices.tolist() == [[10, 60], [11, 61]] and "degrees" in shape.notes[0]


def test_a_table_of_specimens_is_not_a_cloud(refusal):
    for text in ("specimen,age,mass\ns1,3,4\ns2,5,6\n", "a.obj,3,4\nb.obj,5,6\n"):
        assert "--glob" in refusal("a.csv", text)


@pytest.mark.parametrize("width", [4, 6, 10])
def test_four_to_ten_unnamed_columns_need_the_option(width, read, refusal):
    data = np.random.default_rng(width).normal(size=(20, width))
    headed = ",".join("abcdefghij"[:width]) + "\n" + rows(data, between=",")
    for name, content in {"a.txt": rows(data), "a.csv": headed, "a.npy": npy(data)}.items():
        assert "--columns" in refusal(name, content)
        assert np.array_equal(read(name, content, columns="1-3").vertices, data[:, :3])
        assert np.array_equal(read(name, content, columns=[4, "1"]).vertices, data[:, [3, 0]])
        assert np.array_equal(read(name, content, columns="all").vertices, data)
    assert np.array_equal(read("a.xyz", rows(data)).vertices, data[:, :3])


def test_columns_by_name_and_the_faults_of_a_choice(read, refusal):
    text = table("time,X (mm),y,z,weight", "{},{},2")
    shape = read("a.csv", text, columns="Time, x")
    assert shape.vertices.tolist() == [[0, 1.5], [1, 4], [2, -7.25]] and shape.weights[0] == 2
    for choice, cause in (
        ("0", "1-5"),
        ("2-9", "1-5"),
        ("q", "time, X"),
        ("1,1", "twice"),
        ("", ""),
    ):
        assert cause in refusal("a.csv", text, columns=choice)


def test_a_wide_array_that_may_be_transposed_or_an_image_is_a_stop(read, refusal):
    wide = np.random.default_rng(0).normal(size=(40, 30))
    mask = np.pad(np.ones((9, 9), np.uint8), 10)
    labels = mask * 3 + np.roll(mask, 9, axis=0)
    assert "--columns all" in refusal("a.npy", npy(wide))
    assert read("a.npy", npy(wide), columns="all").dimension == 30
    for array in (wide[:2], wide[:3]):
        assert "a row for each point" in refusal("a.npy", npy(array))
        assert "a row for each point" in refusal("a.txt", rows(array))
        assert read("a.npy", npy(array), columns="all").dimension == 30
    for array in (mask, mask > 0, 255 * mask, 1.0 * mask, labels, wide > 0):
        assert "--kind mask" in refusal("a.npy", npy(array))
        assert "--kind mask" in refusal("a.npz", npz(image=array))


@pytest.mark.parametrize("name", ["text.obj", "binary.ply", "text.off", "text.vtk", "zlib.npz"])
def test_a_cloud_with_a_dummy_face_is_a_stop(name, read, refusal):
    data = writers.surface_files(BALL.vertices[:31], [[0, 1, 2]])[name]
    assert "3 of its 31 vertices" in refusal(name, data)
    assert read(name, data, kind="points").count == 31
    surface = read(name, data, kind="surface")
    assert (surface.count, surface.details) == (1, ("left out 28 points that no cell uses",))


def test_kind_surface_needs_faces(refusal):
    assert "no faces" in refusal("a.xyz", rows(POINTS), kind="surface")


def test_quadrilaterals_are_not_tetrahedra(read, refusal):
    grid = np.arange(25).reshape(5, 5)
    quads = np.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]], -1).reshape(
        -1, 4
    )
    flat = np.c_[np.indices((5, 5)).reshape(2, -1).T, np.zeros(25)]
    rough = flat + np.random.default_rng(0).normal(scale=0.4, size=flat.shape)
    for vertices, cells in ((flat, quads), (rough, quads), (PYRAMID, [[0, 1, 2, 3]])):
        assert "quadrilaterals" in refusal("a.npz", npz(vertices=vertices, cells=cells))
    halves = [[0, 1, 2, 4], [0, 2, 3, 4]]
    for vertices, cells in ((PYRAMID * [1, 1, 1e-3], halves), (PYRAMID, halves[:1])):
        assert read("a.npz", npz(vertices=vertices, cells=cells)).order == 3


@pytest.mark.parametrize("name", ["text.obj", "binary.ply", "binary.stl", "text.off", "zlib.npz"])
def test_a_few_faces_on_a_vertex_that_is_not_finite_are_left_out(name, read, refusal):
    vertices = np.insert(BALL.vertices, 0, [np.nan, 0, np.inf], axis=0)
    faces = (BALL.faces + 1).tolist()

    def content(lost):
        writer = {"text.obj": writers.obj, "text.off": writers.off}.get(name)
        cells = [[0, 1, 2]] * lost + faces
        return writer(vertices, cells) if writer else writers.surface_files(vertices, cells)[name]

    shape = read(name, content(1))
    np.testing.assert_allclose(corners(shape), BALL.triangles, atol=1e-6)
    assert "1 face of 1281" in shape.warnings[0]
    assert "2 of its 1282 faces" in refusal(name, content(2))


@pytest.mark.parametrize("word", ["-nan(ind)", "nan(snan)", "1.#QNAN", "-1.#IND00", "1.#INF"])
def test_microsofts_nan_is_no_reading_in_a_cloud_and_harmless_where_unused(word, read, refusal):
    cloud = writers.ply(PYRAMID).decode().replace("3.0 3.0 4.0", f"{word} {word} {word}")
    assert np.array_equal(read("a.ply", cloud).vertices, PYRAMID[:4])
    data = (
        f"POINT_DATA 5\nSCALARS #n float\nLOOKUP_TABLE default\n1 2 {word} 4 5\nNORMALS N float\n"
    )
    mesh = read("a.vtk", writers.vtk(PYRAMID, TRIANGLES).decode() + data + f"{word} " * 15)
    assert (mesh.count, mesh.notes, mesh.details) == (6, (), ("left out point data: #n, N",))
    assert "NaN" in refusal("a.obj", writers.obj(PYRAMID, TRIANGLES).decode().replace("4.0", word))


def test_off_may_break_its_lines_anywhere(read):
    text = writers.off(PYRAMID, TRIANGLES).decode()
    counts = text.replace("5 6 0", "5\n# faces\n6\n0")
    for content in (counts, text.replace("5 6 0", "5 6"), text.replace(" ", "\n")):
        assert np.array_equal(corners(read("a.off", content)), PYRAMID[TRIANGLES])


@pytest.mark.parametrize("suffix", [".ply", ".vtk"])
@pytest.mark.parametrize("cells", [None, [[0, 1], [1, 2], [4, 3]], TRIANGLES])
def test_kdclis_own_files_keep_weights_and_the_frame(suffix, cells, tmp_path):
    weights = np.linspace(-1, 2, 5 if cells is None else len(cells))
    write_shape(tmp_path / f"a{suffix}", kdcli.Shape(PYRAMID, cells, weights, frame="RAS"))
    shape = kdcli.load(tmp_path / f"a{suffix}")
    assert (shape.weights.tolist(), shape.frame, shape.details) == (weights.tolist(), "RAS", ())


@needs_shared
@pytest.mark.parametrize(
    ("folder", "options", "expected"),
    [
        ("space_tag", "-s .5", 0),
        ("skinned", "-s .5", 0),
        ("napari", "", 0),
        ("gps", "--kind curve", 0),
        ("six_columns", "-s .5 --columns 1-3", 7.1727),
        ("rgb_columns", "-s .5 --columns 1-3", 0),
        ("dummy_face", "-s .5 --kind points", 14.085),
        *((name, "-s .5", None) for name in ("six_columns", "rgb_columns", "dummy_face")),
        *((name, "", None) for name in ("transposed", "mask", "quads")),
    ],
)
def test_the_shared_cases(folder, options, expected, kd):
    arguments = ["compare", *sorted((CASES / folder).iterdir()), *options.split()]
    if expected is None:
        assert folder in kd(*arguments, status=2).err
    else:
        found = json.loads(kd(*arguments, "--format", "json").out)["distance"]
        assert found == pytest.approx(expected, rel=1e-4, abs=1e-5)


@needs_shared
def test_the_shared_files_that_are_odd_but_sound():
    counts = {path.name: kdcli.load(path).count for path in (CASES / "refused").iterdir()}
    assert counts == {
        **dict.fromkeys(["freeform.off", "imaris.csv", "msvc_nan.ply", "msvc_nan.vtk"], 4),
        **dict.fromkeys(["landmark_editor.pts", "slicer_table.csv"], 5),
        "hash_array_name.vtk": 168,
        "organized_nan.ply": 3,
    }
    assert kdcli.load(SHARED / "studies/skulls/B6FVBF1.ply").count == 191_804 - 2
    a, b = map(kdcli.load, sorted((CASES / "swc_offset").iterdir()))
    assert (b.vertices - a.vertices).tolist() == [[4000, 0, 0]] * 3
