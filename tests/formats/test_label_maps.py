"""A label map gives the closed, outward boundary of a region, wherever and however it is stored."""

import gzip
import struct
from collections import Counter
from itertools import permutations

import nibabel
import numpy as np
import pytest
import trimesh
from formats.imaging_files import mgz, nifti, npy, nrrd_file, nrrd_lps, png, tiff
from skimage.measure import marching_cubes
from support import SHARED, needs_shared

import kdcli
from kdcli.formats import read_shapes
from kdcli.formats.opening import EmptyFile, Reading

AFFINE = np.array([[0.9, 0.1, 0, 11], [-0.1, 1.2, 0, -23], [0, 0, 2, 5], [0, 0, 0, 1]])
NOISE = (np.random.default_rng(0).random((14, 15, 16)) < 0.5).astype(np.uint8)
BLOCKS = np.zeros((9, 10, 11), np.uint8)
BLOCKS[1:4, 2:5, 3:9], BLOCKS[4:8, 2:5, 3:9], BLOCKS[5:, 7:, :2] = 3, 17, 200


def restored(voxels, affine, order, flips):
    """The same image, with its axes in another order and some of them reversed."""
    turn = np.column_stack([order, flips])
    moved = affine @ nibabel.orientations.inv_ornt_aff(turn, voxels.shape)
    return nibabel.orientations.apply_orientation(voxels, turn), moved


def box(shape):
    return np.array([shape.vertices.min(axis=0), shape.vertices.max(axis=0)]).round(4).tolist()


def enclosed(shape):
    """The signed area or volume."""
    return np.linalg.det(shape.vertices[shape.cells]).sum() / (2, 6)[shape.dimension - 2]


def twins(a, b):
    result = kdcli.compare(a, b, sigma=1.5, quadrature="centroid")
    return result.distance <= 1e-5 * result.norm


@pytest.mark.parametrize("sizes", [(1, 1, 1), (0.7, 0.7, 2), (1.5, 0.8, 1.1)])
def test_a_voxel_ball_has_the_current_of_a_sphere(read, sizes):
    centre, rng = np.array([30.2, -7.4, 12.1]), np.random.default_rng(1)
    sphere = trimesh.creation.icosphere(4, 20).apply_translation(centre)
    affine = nibabel.affines.from_matvec(np.diag(sizes), centre.round() - 23)
    indices = np.moveaxis(np.indices(np.int64(46 / np.array(sizes))), 0, -1)
    ball = np.linalg.norm(nibabel.affines.apply_affine(affine, indices) - centre, axis=-1) <= 20
    for order in permutations(range(3)):
        stored = restored(np.uint8(ball), affine, order, rng.choice([-1, 1], 3))
        shape = read("ball.nii", nifti(*stored))
        assert kdcli.compare(shape, sphere, sigma=5, tol=1e-4).cosine > 0.999


def test_one_region_is_one_shape_in_every_format(read):
    first = read("a.nii.gz", gzip.compress(nifti(NOISE, AFFINE)))
    turned, affine = restored(NOISE, AFFINE, (2, 0, 1), (-1, 1, -1))
    files = {
        "b.nii": nifti(np.float32(turned), affine, nibabel.Nifti2Image),
        "c.mgz": mgz(np.int32(turned), affine),
        "d.nrrd": nrrd_lps(turned, affine),
        "e.nrrd": nrrd_lps(turned.astype(">i2"), affine, encoding="bzip2"),
        "f.nrrd": nrrd_lps(turned, affine, encoding="ascii"),
    }
    for name, data in files.items():
        shape = read(name, data)
        assert shape.frame == ("LPS" if name.endswith("nrrd") else "RAS")
        signs = [-1, -1, 1] if shape.frame == "LPS" else 1
        assert twins(first, kdcli.Shape(shape.vertices * signs, shape.cells)), name


def test_the_boundary_is_that_of_scikit_image(read):
    mask = np.linalg.norm(np.indices((14, 15, 16)).T - 6.2, axis=-1).T < 5
    vertices, faces, *_ = marching_cubes(mask, 0.5, gradient_direction="ascent")
    mesh = kdcli.Shape(nibabel.affines.apply_affine(AFFINE, vertices), faces)
    assert twins(read("a.nii", nifti(np.uint8(mask), AFFINE)), mesh)


@pytest.mark.parametrize("voxels", [NOISE, np.ones((3, 4, 5), np.uint8)], ids=["noise", "full"])
def test_a_region_that_touches_the_border_is_closed_and_faces_outward(read, voxels):
    shape = read("a.nii", nifti(voxels, np.diag([-1, 1, 1, 1])))
    edges = Counter(map(tuple, shape.cells[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2).tolist()))
    assert all(count == 1 == edges[b, a] for (a, b), count in edges.items())
    assert enclosed(shape) == pytest.approx(voxels.sum(), rel=0.15)


def test_an_image_gives_an_anticlockwise_outline_with_its_holes(read):
    ring = np.zeros((12, 20), np.uint8)
    ring[2:10, 3:], ring[4:6, 5:8] = 255, 0
    red = ring[..., None] * np.uint8([1, 0, 0])
    files = {
        "grey.png": png(ring),
        "bits.png": png(ring > 0),
        "palette.png": png(red, "P"),
        "colour.png": png(red),
        "opaque.png": png(ring, "RGBA"),
        "ink.png": png(ring[..., None] * np.uint8([0, 0, 0, 1])),
        "deep.png": png(np.uint16(ring) * 200),
        "plain.tif": tiff(ring, compression="zlib", resolution=(72, 72)),
        "colour.tif": tiff(red),
        "array.npy": npy(ring > 0),
        "array.npy.gz": gzip.compress(npy(np.float16(ring)[..., None])),
        "flat.nrrd": nrrd_file(ring, {}),
    }
    for name, data in files.items():
        shape = read(name, data, kind="mask")
        # Each corner is cut by an eighth of a pixel, and the hole's corners give it back.
        assert enclosed(shape) == pytest.approx(8 * 17 - 6), name
        assert box(shape) == [[1.5, 2.5], [9.5, 19.5]], name
    one_slice = read("slice.nii", nifti(ring[:, ::-1, None], np.diag([1, -1, 1, 1])))
    assert enclosed(kdcli.Shape(one_slice.vertices[:, :2], one_slice.cells)) == pytest.approx(130)


def test_voxel_sizes_and_units(read):
    mask, sized = np.uint8(BLOCKS == 3), [[1.5, 0.75, 0.625], [10.5, 2.25, 2.125]]
    imagej = {"spacing": 3, "axes": "ZYX", "unit": "mm"}
    ome = {"axes": "ZYX", "PhysicalSizeZ": 3e3, "PhysicalSizeY": 500, "PhysicalSizeX": 250}
    unplaced = nibabel.Nifti1Image(mask, None)
    unplaced.header.set_zooms((3, 0.5, 0.25))
    microns = nibabel.Nifti1Image(mask, np.diag([3000, 500, 250, 1]))
    microns.header.set_xyzt_units("micron")
    qform = nibabel.Nifti1Image(mask, None)
    qform.header.set_qform(np.diag([3, 0.5, 0.25, 1]), 1)
    files = {
        "imagej.tif": tiff(mask, imagej=True, resolution=(4, 2), metadata=imagej),
        "a.ome.tif": tiff(mask, ome=True, metadata=ome),
        "spacings.nrrd": nrrd_file(mask, {"spacings": [3, 0.5, 0.25]}),
        "las.nrrd": nrrd_file(mask, {"space": "LAS", "space directions": np.diag([-3, 0.5, 0.25])}),
        "unplaced.nii": unplaced.to_bytes(),
        "microns.nii": microns.to_bytes(),
        "qform.nii": qform.to_bytes(),
    }
    for name, data in files.items():
        assert box(read(name, data, kind="mask")) == sized, name


def test_regions_are_chosen_joined_or_split(read, refusal, tmp_path):
    data = nifti(BLOCKS)
    assert "3 regions: 3, 17, 200; choose with --region" in refusal("a.nii", data)
    assert "no region 4, only 3, 17, 200" in refusal("a.nii", data, region=4)
    assert "whole numbers" in refusal("a.nii", data, region="liver")
    assert box(read("a.nii", data, region=200)) == [[4.5, 6.5, -0.5], [8.5, 9.5, 1.5]]
    joined = read("b.nii", nifti(np.uint8((BLOCKS == 3) | (BLOCKS == 17))))
    assert twins(read("a.nii", data, region="3, 17"), joined)
    assert twins(read("a.nii", data, region=np.array([17, 3])), joined)
    for region, parts in [(None, ["3", "17", "200"]), ("200,5,3", ["200", "3"])]:
        shapes = read_shapes(tmp_path / "a.nii", Reading(split=True, region=region))
        assert [shape.part for shape in shapes] == parts
    with pytest.raises(EmptyFile):
        read("empty.nii", nifti(0 * BLOCKS))


def test_a_dark_shape_on_a_light_ground(read, refusal):
    data = png(np.uint8(BLOCKS[2] == 0) * 255)
    assert "--region 0" in refusal("a.png", data, kind="mask")
    assert box(read("a.png", data, kind="mask", region=0)) == [[1.5, 2.5], [4.5, 8.5]]


def test_labels_that_were_scaled_or_have_nan_around_them(read):
    scaled = bytearray(nifti(np.uint8(BLOCKS == 3) * 255))
    struct.pack_into("<ff", scaled, 112, 1 / 255, 0)
    expected = read("a.nii", nifti(BLOCKS), region=3)
    assert twins(read("a.nii", bytes(scaled), region=1), expected)
    assert twins(read("a.nii", nifti(np.where(BLOCKS == 3, 1, np.nan))), expected)


@pytest.mark.parametrize("values", [(1, 1), (4, 9), None], ids=["shared", "own", "old"])
def test_slicer_segments_may_overlap(values, refusal, tmp_path):
    layers = np.uint8([BLOCKS == 3, (BLOCKS == 3) | (BLOCKS == 17)])
    fields = {"Segment0_ID": "a", "Segment1_ID": "b", "Segment1_Name": "liver"}
    for number, value in enumerate(values or ()):
        fields |= {f"Segment{number}_Layer": number, f"Segment{number}_LabelValue": value}
        layers[number] *= value
    assert "'liver'" in refusal("a.seg.nrrd", nrrd_lps(layers, np.eye(4), **fields))
    small, large = read_shapes(tmp_path / "a.seg.nrrd", Reading(split=True))
    assert (small.part, large.part) == (("4", "9") if values == (4, 9) else ("1", "2"))
    assert box(small) == [[-3.5, -4.5, 2.5], [-0.5, -1.5, 8.5]]
    assert box(large) == [[-7.5, -4.5, 2.5], [-0.5, -1.5, 8.5]]


def test_what_is_not_a_label_map_is_refused(refusal):
    rng = np.random.default_rng(2)
    smooth = np.exp(-((np.indices((40, 40, 40)) - 20) ** 2).sum(axis=0) / 200)
    scans = [np.int16(rng.normal(1000 * smooth - 500, 10)), np.uint8(255 * smooth), smooth]
    for scan in scans:
        assert "not a label map" in refusal("scan.nii", nifti(scan))
    assert "not a label map" in refusal("scan.nii", nifti(smooth), region=1)
    photo = png(rng.integers(0, 256, (30, 30, 3), np.uint8))
    assert "not a label map" in refusal("photo.png", photo, kind="mask")
    assert "one channel" in refusal("a.nii", nifti(np.stack([BLOCKS] * 2, axis=-1)))
    assert "one channel" in refusal("a.nrrd", nrrd_lps(np.stack([BLOCKS] * 2), AFFINE))


def test_a_thousand_small_cells_are_a_label_map(tmp_path):
    cells = np.kron(np.arange(1, 1025).reshape(32, 32), np.ones((2, 2), int))
    (tmp_path / "a.npy").write_bytes(npy(cells))
    assert len(read_shapes(tmp_path / "a.npy", Reading("mask", split=True))) == 1024


def test_the_limit_on_voxels_comes_before_unpacking(refusal):
    huge = bytearray(nifti(NOISE))
    struct.pack_into("<3h", huge, 42, 30000, 30000, 30000)
    # The packed streams are cut short, which unpacking would report instead.
    assert "past the limit" in refusal("a.nii.gz", gzip.compress(huge)[:-20])
    data = nrrd_lps(NOISE, AFFINE).replace(b"sizes: 14 15 16", b"sizes: 9000 9000 9000")
    assert "past the limit" in refusal("a.nrrd", data[:-20])
    detached = nrrd_lps(NOISE, AFFINE).replace(b"\nencoding", b"\ndata file: b.raw\nencoding")
    assert "another file" in refusal("a.nrrd", detached)


@needs_shared
def test_a_published_atlas_keeps_each_structure_where_it_is():
    path = SHARED / "studies" / "brain_labels" / "colin27_t1_tal_lin.nii.gz"
    image, shapes = nibabel.load(path), read_shapes(path, Reading(split=True))
    voxels = np.asarray(image.dataobj)
    assert len(shapes) == 26
    for shape in shapes[:3]:
        centres = nibabel.affines.apply_affine(image.affine, np.argwhere(voxels == int(shape.part)))
        assert box(shape) == [list(centres.min(axis=0) - 0.5), list(centres.max(axis=0) + 0.5)]
        assert enclosed(shape) == pytest.approx(len(centres), rel=0.03)
