"""Units, the meaning of axes, and the ordinary variants of label maps and landmark files."""

import gzip
import json
import tracemalloc
import zlib

import nibabel
import numpy as np
import pandas as pd
import pytest
import tifffile
import trimesh
from formats import imaging_files as files
from formats.test_label_maps import AFFINE, BLOCKS, box, twins
from formats.test_landmarks import markup, markups
from formats.writers import rows
from support import SHARED, needs_shared

import kdcli
from kdcli.formats import read_shapes
from kdcli.formats.opening import Reading

CASES = SHARED / "cases"
BALL = np.uint8(np.linalg.norm(np.indices((14, 15, 16)).T - [6.2, 7.1, 8.4], axis=-1).T < 5)
SIZES = np.array([0.5, 0.25, 0.125])
MARKS = np.random.default_rng(0).uniform(1, 9, (6, 3)).round(3)


def farthest_from_the_first(paths, **options):
    first, *others = (kdcli.load(path, **options) for path in paths)
    results = [kdcli.compare(first, other, sigma=1) for other in others]
    return max(result.distance / result.norm for result in results)


def test_one_ball_in_every_format_and_unit(save):
    affine = np.diag([*SIZES, 1])
    metres = nibabel.Nifti1Image(BALL, np.diag([*SIZES / 1000, 1]))
    metres.header.set_xyzt_units("meter")
    microns = {"space": "RAS", "space directions": np.diag(SIZES * 1000)}
    imagej = {"axes": "ZYX", "spacing": 500, "unit": "\\u00B5m"}
    ome = {"axes": "ZYX", "PhysicalSizeZ": 0.05, "PhysicalSizeZUnit": "cm", "PhysicalSizeY": 250}
    ome |= {"PhysicalSizeX": 125_000, "PhysicalSizeXUnit": "nm"}
    save("c.raw", BALL.tobytes("F"))
    saved = {
        "a.mgz": files.mgz(BALL, affine),
        "a.nii": metres.to_bytes(),
        "a.nrrd": files.nrrd_file(BALL, microns | {"space units": ["microns"] * 3}),
        "b.nrrd": files.nrrd_file(BALL, {"spacings": SIZES / 10, "units": ["cm"] * 3}),
        "a.tif": files.tiff(BALL, imagej=True, resolution=(1 / 125, 1 / 250), metadata=imagej),
        "a.ome.tif": files.tiff(BALL, ome=True, metadata=ome),
    }
    paths = [save(name, data) for name, data in saved.items()]
    assert farthest_from_the_first(paths, kind="mask") < 1e-5
    surface = kdcli.load(paths[0])
    mesh = trimesh.Trimesh(surface.vertices, surface.cells, process=False)
    saved = {
        "a.nii.gz": gzip.compress(files.nifti(BALL, affine)),
        "c.nrrd": files.nrrd_lps(BALL, affine),
        "a.mha": files.metaimage(BALL.astype(">i2"), affine),
        "b.mha": files.metaimage(BALL, affine, packed=True),
        "c.mhd": files.metaimage(BALL, affine, data_file="c.raw"),
        "a.gii": files.gifti(
            mesh.vertices, mesh.faces, system=nibabel.gifti.GiftiCoordSystem(1, 1)
        ),
    }
    others = [save(name, data) for name, data in saved.items()]
    assert farthest_from_the_first([paths[0], *others]) < 1e-5
    meshes = [
        save(f"a.{end}", mesh.export(file_type=end)) for end in ("obj", "ply", "stl", "off", "glb")
    ]
    assert farthest_from_the_first([paths[0], *meshes]) < 1e-5


def test_one_set_of_landmarks_in_every_format(save):
    wide = pd.DataFrame([MARKS.ravel()], columns=[f"{n}.{a}" for n in range(6) for a in "XYZ"])
    points = markup("Fiducial", *MARKS.tolist(), coordinateUnits="µm")
    saved = {
        "a.csv": pd.DataFrame(MARKS, columns=[*"xyz"]).to_csv(),
        "wide.csv": wide.to_csv(),
        "a.npy": files.npy(MARKS),
        "a.particles": rows(MARKS),
        "a.mrk.json": markups(points),
        "a.json": markups(points),
        "a.fcsv": "# CoordinateSystem = LPS\n" + rows(np.c_[range(6), MARKS], between=","),
        "a.tps": f"LM3=6\n{rows(MARKS * 8)}SCALE=0.125\n",
        "a.txt": f"[individuals]\n1\n[landmarks]\n6\n[dimensions]\n3\n[rawpoints]\n{rows(MARKS)}",
        "a.las": files.las(MARKS),
        "a.ply": trimesh.PointCloud(MARKS).export(file_type="ply"),
    }
    assert farthest_from_the_first([save(name, data) for name, data in saved.items()]) < 1e-5


def test_an_unknown_unit_among_known_ones_stops_unless_size_is_removed(save):
    flat = f"LM=6\n{rows(MARKS[:, :2])}"
    microns = files.nrrd_file(BALL, {"spacings": SIZES, "units": ["um"] * 3})
    runs = {
        "no scale": [save("a.tps", flat + "SCALE=0.1\n"), save("b.tps", flat)],
        "c.tps:2: no scale": [save("c.tps", f"{flat}SCALE=0.1\n{flat}")],
        "a.npy: no scale": [save("a.nrrd", microns), save("a.npy", files.npy(BALL))],
        "names no unit": [save("a.nrrd", microns), save("a.nii", files.nifti(BALL, AFFINE * 2))],
    }
    for cause, paths in runs.items():
        kind = "mask" if "npy" in cause else None
        with pytest.raises(kdcli.KdcliError, match=cause):
            kdcli.distance_matrix(paths, sigma=1, kind=kind)
        found = np.asarray(kdcli.distance_matrix(paths, sigma=1, kind=kind, align="scale"))
        assert (found.max() < 1e-4) == ("tps" in paths[0].name)  # The balls' voxels differ in form.


def test_what_kdcli_wrote_from_a_converted_file_compares_with_it(save, kd):
    source = save("a.nrrd", files.nrrd_file(BALL, {"spacings": SIZES, "units": ["cm"] * 3}))
    kdcli.save("a.ply", kdcli.load(source))
    assert float(kd("compare", source, "a.ply", "-s", 5).out) < 1e-2


def test_spacing_settles_the_unit_of_an_image_beside_a_mesh(save, kd):
    image = save("a.nrrd", files.nrrd_file(BALL, {"spacings": SIZES, "units": ["um"] * 3}))
    shape = kdcli.load(image)
    others = {
        "a.obj": trimesh.Trimesh(1000 * shape.vertices, shape.cells).export(file_type="obj"),
        "a.gii": files.gifti(1000 * shape.vertices, shape.cells),
    }
    assert "names no unit" in kd("compare", image, save("a.obj", others["a.obj"]), status=2).err
    for name, data in others.items():
        done = kd("compare", image, save(name, data), "-s", 1, "--spacing", "0.5,0.25,0.125")
        assert float(done.out) < 1e-3


@pytest.mark.parametrize("axes", ["CYX", "TYX"])
@pytest.mark.parametrize("writer", ["imagej", "ome"])
def test_channels_and_time_points_are_not_depth(axes, writer, refusal):
    data = files.tiff(BALL[5:7], metadata={"axes": axes}, **{writer: True})
    assert "one channel or time point" in refusal("a.tif", data, kind="mask")


def test_a_stack_is_the_same_however_it_was_packed(read, refusal, tmp_path):
    for pixels in BALL:
        tifffile.imwrite(tmp_path / "slices.tif", pixels, append=True)
    stacks = [
        (tmp_path / "slices.tif").read_bytes(),
        files.pillow_tiff(BALL, "tiff_lzw", tiffinfo={317: 2}),  # with OpenCV's predictor
        files.pillow_tiff(np.uint16(BALL) * 300, "tiff_lzw"),
        files.pillow_tiff(BALL[..., None] * np.uint8([9, 0, 7]), "tiff_lzw"),
        files.pillow_tiff(BALL > 0, "group4"),
        files.pillow_tiff(BALL, "packbits"),
    ]
    expected = read("a.npy", files.npy(BALL), kind="mask")
    assert all(twins(read("a.tif", data, kind="mask"), expected) for data in stacks)
    plain, packed = (
        files.pillow_tiff(BALL[6:7] > 0, way, tiffinfo={262: 0}) for way in ("raw", "group4")
    )
    assert twins(*(read("white.tif", data, kind="mask", region=0) for data in (plain, packed)))
    assert "JPEG" in refusal("a.tif", files.pillow_tiff(BALL, "jpeg"), kind="mask")


@pytest.mark.parametrize("encoding", ["raw", "gzip"])
def test_nrrd_skips_lines_and_holds_no_more_than_it_declares(encoding, read, refusal):
    data = files.nrrd_file(np.int16(BALL), {"encoding": encoding})
    skipping = data.replace(b"\n\n", b"\nline skip: 2\n\none\ntwo\n", 1)
    assert twins(read("a.nrrd", skipping), read("a.nrrd", data))
    for wrong in (data.replace(b"sizes: 14", b"sizes: 13"), data.replace(b"int16", b"uint8")):
        assert "more voxels" in refusal("a.nrrd", wrong)


def test_metaimage_is_placed_as_nifti_is_and_opens_only_its_own_folder(read, refusal, save):
    shape, expected = read("a.mha", files.metaimage(BALL, AFFINE)), files.nifti(BALL, AFFINE)
    assert twins(shape, read("a.nii", expected)) and shape.frame == "LPS"
    save("a.zraw", zlib.compress(BALL.tobytes("F")))
    assert twins(shape, read("a.mhd", files.metaimage(BALL, AFFINE, True, "C:\\old\\a.zraw")))
    assert "beside it" in refusal("a.mhd", files.metaimage(BALL, AFFINE, data_file="b.raw"))
    for packed in (False, True):
        data = files.metaimage(BALL, AFFINE, packed)
        assert "more than" in refusal("a.mha", data.replace(b"= 14 15", b"= 13 15"))
        assert "ends after" in refusal("a.mha", data.replace(b"= 14 15", b"= 15 15"))


def test_oversized_files_of_the_new_formats_stop_in_little_memory(save):
    data = files.metaimage(BALL, AFFINE, packed=True)
    header = data[: data.index(b"LOCAL\n") + 6]
    lzw = save("a.tif", files.pillow_tiff(BALL[:1], "tiff_lzw"))
    with tifffile.TiffFile(lzw, mode="r+") as tiff:
        for name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages.first.tags[name].overwrite(30_000)
    causes = {
        save("a.mha", data.replace(b"14 15 16", b"9000 9000 9000")): "past the limit",
        save("b.mha", data.replace(b"14 15 16", b"1000 1000 1000")): "memory budget",
        save("c.mha", header + zlib.compress(bytes(50_000_000), 1)): "more than",
        lzw: "memory budget",
    }
    read_shapes(save("sound.mha", data))  # Imports the reader.
    tracemalloc.start()
    try:
        for path, cause in causes.items():
            with pytest.raises(kdcli.KdcliError, match=cause):
                read_shapes(path, Reading("mask", max_memory="500M"))
        assert tracemalloc.get_traced_memory()[1] < 25e6
    finally:
        tracemalloc.stop()


def test_forms_that_lie_apart_get_a_warning_where_itk_takes_the_other(read):
    image = nibabel.Nifti1Image(BALL, np.eye(4))
    for code, shift, warned in ((2, 50, True), (2, 0.01, False), (1, 50, False)):
        image.set_qform(np.eye(4), 1)
        image.set_sform(nibabel.affines.from_matvec(np.eye(3), [shift, 0, 0]), code)
        assert ("qform" in "".join(read("a.nii", image.to_bytes()).warnings)) == warned


@pytest.mark.parametrize("top", [12, 200])
def test_labels_that_a_scale_factor_moved_are_whole_again(top, read):
    labels = np.select([BLOCKS == 3, BLOCKS == 17, BLOCKS == 200], [1.0, 2.0, top])
    data = nibabel.Nifti1Image(labels, np.eye(4), dtype=np.uint8).to_bytes()
    assert box(read("a.nii", data, region=2)) == box(read("b.nii", files.nifti(BLOCKS), region=17))


def test_what_the_user_states_wins_over_the_guess_that_it_is_a_scan(parts, refusal):
    data = files.nifti(np.tile(np.arange(113, dtype=np.uint8)[:, None, None], (1, 2, 2)))
    assert "small regions" in refusal("a.nii", data)
    assert "intensities" in parts("a.nii", data, region=1)[None].warnings[0]
    assert len(parts("a.nii", data, kind="mask", split=True)) == 112


def test_tps_names_and_gaps(parts):
    record = "lm=3{}\n-4 20\n30 25\n-1 -1\n{}\n"
    named = record.format("\told one", "") + record.format(" b", "")
    assert {name: s.count for name, s in parts("a.tps", named).items()} == {"old one": 2, "b": 2}
    [only] = parts("a.tps", record.format("", "ID=a\nSCALE=NA") + "LM=0\nID=blank\n").values()
    assert (only.part, only.unit) == ("a", "pixels") and "landmark: blank" in only.warnings[1]
    for ids, names in (((0, 1), ["pike", "perch"]), ((1041, 1042), ["1041", "1042"])):
        ends = map("IMAGE={}.jpg\nID={}".format, ("pike", "perch"), ids)
        assert list(parts("a.tps", "".join(record.format("", end) for end in ends))) == names


@pytest.mark.parametrize("orient", [None, "outward"])
def test_curves_that_share_an_end_run_as_they_were_drawn(orient, save, tmp_path):
    def lens(width):
        sides = (rows([[0, 4], [side, 2], [0, 0]]) for side in (width, -width))
        return "LM=0\nCURVES=2\n" + "".join(f"POINTS=3\n{side}" for side in sides)

    a, b = save("a.tps", lens(1)), save("b.tps", lens(2))
    stored = kdcli.distance(a, b, sigma=1, orient="keep")
    kdcli.save(tmp_path / "a.obj", kdcli.load(a))
    for path in (a, tmp_path / "a.obj"):
        assert kdcli.distance(path, b, sigma=1, orient=orient) == pytest.approx(stored)


@pytest.mark.parametrize(
    "header",
    ["Id,x1,y1,x2,y2,x3,y3", ",1.X,1.Y,2.X,2.Y,3.X,3.Y", "fish,a_x,a_y,b_x,b_y,tail_x,tail_y"],
)
def test_a_row_for_each_specimen(header, parts, refusal):
    text = f"{header},mass\npike,1,2,3,4,5,6,80\nperch,NA,NA,,,7,8,90\n"
    shapes = parts("a.csv", text)
    found = {name: shape.vertices.tolist() for name, shape in shapes.items()}
    assert found == {"pike": [[1, 2], [3, 4], [5, 6]], "perch": [[7, 8]]}
    assert "lacks 2 landmarks" in shapes["perch"].warnings[0]
    assert list(parts("a.csv", text, split_by="mass")) == ["80", "90"]
    assert "line 2" in refusal("a.csv", text.replace("3,4", "3,four"))
    assert "line 3" in refusal("a.csv", text.replace(",90", ""))


def test_a_folder_gives_its_markups_and_not_its_other_json(save, tmp_path):
    save("a.json", markups(markup("Fiducial", [1, 2, 3])))
    save("dataset.json", json.dumps({"labels": 2}))
    assert kdcli.find_files(tmp_path) == [tmp_path / "a.json"]


UNREAD = {
    "a.obj": ("P 0.3 0.3 0.4 10 1 3\n 0 0 0\n 1 0 0\n", "MNI"),
    "a.surf": ("# HyperSurface 0.1 ASCII\n\nVertices 3\n", "Amira"),
    "a.am": ("# AmiraMesh 3D ASCII 2.0\n", "Amira"),
    "a.txt": ("<shapes type=list >\n\t<scaling type=numeric >2</scaling>\n</shapes>\n", "Stereo"),
    "a_cp_outlines.txt": ("1,2,3,4,5,6,7,8\n1,2,3,4,5,6,7,8,9,1\n", "Cellpose"),
    "a.jpg": (b"\xff\xd8\xff\xe0\0\x10JFIF\0", "JPEG"),
    "a.dcm": (bytes(128) + b"DICM", "DICOM"),
    "a.nhdr": ("NRRD0004\n", "NRRD"),
}


@pytest.mark.parametrize("name", UNREAD)
def test_a_sound_file_of_another_format_is_told_what_it_is(name, refusal):
    message = refusal(name, UNREAD[name][0])
    assert UNREAD[name][1] in message and "again" not in message


@needs_shared
@pytest.mark.parametrize(
    ("pattern", "options", "expected"),
    [
        ("microns/*", "--kind mask", 0),
        ("tiff_units/*", "--kind mask", 0),
        ("mrk_units/*", "", 0),
        ("tiff_lzw/[bgops]*", "--kind mask", 0),
        ("near_whole/*", "--region 1,2", 0),
        ("tps_folder/[ac]*", "--align scale", 0),
        ("tps_folder/*", "", "no scale"),
        ("tps_some_scale/*", "", "no scale"),
        *(
            (f"tiff_channels/*{end}", "--kind mask", "one channel")
            for end in ("CYX.tif", "TYX.tif", "ome.tif")
        ),
        *((f"nrrd_sizes/{name}.nrrd", "", "more voxels") for name in ("sizes", "type")),
        ("unread_too/a.jpg", "--kind mask", "JPEG"),
        ("unread_too/soft.png", "--kind mask", "soft edges"),
        ("unread_too/stereo.txt", "", "StereoMorph"),
        ("unread_too/cell_outlines.txt", "", "Cellpose"),
    ],
)
def test_the_shared_cases(pattern, options, expected, kd):
    arguments = ["matrix", *sorted(CASES.glob(pattern)), *options.split(), "--format", "json"]
    if expected:
        assert expected in kd(*arguments, status=2).err
    else:
        assert np.min(json.loads(kd(*arguments, "--cosine").out)["values"]) > 1 - 1e-5


@needs_shared
def test_the_shared_variants_are_read(kd):
    def counts(name, **options):
        return [shape.count for shape in read_shapes(CASES / name, Reading(**options))]

    assert counts("tps_negative/neg_and_missing.tps") == [8, 6]
    assert counts("unread_too/wide.csv") == [8] * 5
    for name in ("unread_too/c.mha", "unread_too/markups.json", "nrrd_lineskip/a.nrrd"):
        assert counts(name)
    for name in ("tiff_appended/slice_by_slice.tif", "tiff_lzw/itk_compressed.tif"):
        assert kdcli.load(CASES / name, kind="mask").kind == "surface"
    kd("matrix", CASES / "tps_some_scale", "--align", "similarity")
    forms = [*(CASES / "sform_qform").iterdir(), "-s", 2]
    # `compare` goes on to stop, since ITK's copy has lost its place in space.
    assert "qform" in kd("matrix", *forms).err and "qform" in kd("compare", *forms, status=2).err
    assert float(kd("compare", *(CASES / "tps_curves").iterdir(), "--orient", "outward").out) > 0
