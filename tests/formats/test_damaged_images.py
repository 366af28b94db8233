"""However a label map, surface or landmark file is damaged, the answer is a shape or one line."""

import gzip
import random
import warnings

import numpy as np
import pytest
from formats import imaging_files as files
from formats.test_label_maps import AFFINE, BLOCKS
from formats.test_landmarks import CURVES, FCSV, MORPHOLOGIKA, TPS, markup, markups
from formats.test_mutations import mutate
from formats.writers import PYRAMID, TRIANGLES

from kdcli import KdcliError
from kdcli.formats import read_shapes
from kdcli.formats.opening import Reading

ROUNDS = 120
SEGMENT = {"Segment0_ID": "a", "Segment0_Layer": 0, "Segment0_LabelValue": 3}
# These declare their size, so no cut can go unnoticed.
SIZED = {
    "a.nii": files.nifti(BLOCKS[::2, ::2, ::2], AFFINE),
    "a.nii.gz": gzip.compress(files.nifti(np.float32(BLOCKS), AFFINE), mtime=0),
    "a.mgz": files.mgz(BLOCKS, AFFINE),
    "a.nrrd": files.nrrd_lps(BLOCKS[::2, ::2, ::2], AFFINE, encoding="raw"),
    "a.seg.nrrd": files.nrrd_lps(BLOCKS[None], AFFINE, **SEGMENT),
    "a.png": files.png(BLOCKS[5]),
    "a.tif": files.tiff(BLOCKS[1:7], compression="zlib", metadata=None),
    "imagej.tif": files.tiff(BLOCKS[1:7], imagej=True, metadata={"axes": "ZYX"}),
    "a.mha": files.metaimage(BLOCKS[::2, ::2, ::2], AFFINE),
    "packed.mha": files.metaimage(BLOCKS, AFFINE, packed=True),
    "lzw.tif": files.pillow_tiff(BLOCKS[4:7], "tiff_lzw"),
    "a.npy": files.npy(BLOCKS[5]),
    "a.gii": files.gifti(PYRAMID, TRIANGLES),
    "lh.white": files.freesurfer(PYRAMID, TRIANGLES),
    "a.las": files.las(PYRAMID),
    **({"a.laz": files.las(PYRAMID, compress=True)} if files.HAS_LAZ else {}),
    "a.mrk.json": markups(markup("Curve", [1, 2, 3], None, [4, 5, 6]), markup("Line")).encode(),
}
TEXTS = {"a.tps": TPS, "curves.tps": CURVES, "a.txt": MORPHOLOGIKA, "a.fcsv": FCSV}
TEXTS["a.csv"] = "id,x1,y1,x2,y2,x3,y3\na,1,2,3,4,5,6\nb,7,8,NA,NA,1,3\n"
SAMPLES = SIZED | {name: text.encode() for name, text in TEXTS.items()}


def outcome(path, data, split=True):
    path.write_bytes(data)
    kind = "mask" if path.suffix in (".png", ".tif", ".npy") else None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = [
                shape.vertices.tolist() for shape in read_shapes(path, Reading(kind, split=split))
            ]
        except KdcliError as error:
            assert str(error).startswith(f"{path}: ") and str(error).isprintable(), data
            result = None
    assert not [w.message for w in caught if w.category in (RuntimeWarning, UserWarning)], data
    return result


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_shapes_or_one_line(name, tmp_path):
    rng = random.Random(name)
    for _ in range(ROUNDS):
        data = SAMPLES[name]
        for _ in range(rng.choice([1, 1, 2, 4])):
            data = mutate(data or b" ", rng)
        for vertices in outcome(tmp_path / name, data) or ():
            assert np.isfinite(vertices).all()


@files.needs_laz
def test_a_laz_file_whose_points_are_of_another_size_is_refused(tmp_path):
    data = SIZED["a.laz"]
    assert data.count(b"\6\0\x14\0") == 1  # the first piece of a point: type 6, of 20 bytes
    assert outcome(tmp_path / "a.laz", data.replace(b"\6\0\x14\0", b"\6\0\2\0")) is None


@pytest.mark.parametrize("name", SIZED)
def test_a_cut_file_is_refused_unless_nothing_of_the_shape_is_lost(name, tmp_path):
    data, split = SIZED[name], name != "a.mrk.json"
    whole = outcome(tmp_path / name, data, split)
    assert whole
    for length in range(0, len(data), 11):
        assert outcome(tmp_path / name, data[:length], split) in (None, whole), length
