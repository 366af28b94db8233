"""Label maps, cortical surfaces and laser scans, as their own libraries write them."""

import gzip
import io
import tempfile
import zlib
from pathlib import Path

import laspy
import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
from PIL import Image

HAS_LAZ = bool(laspy.LazBackend.detect_available())
needs_laz = pytest.mark.skipif(not HAS_LAZ, reason="no library for LAZ is installed")


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def nifti(voxels, affine=None, version=nibabel.Nifti1Image):
    return version(voxels, np.eye(4) if affine is None else affine, dtype=voxels.dtype).to_bytes()


def mgz(voxels, affine):
    return gzip.compress(nibabel.MGHImage(voxels, affine).to_bytes(), mtime=0)


def nrrd_lps(voxels, affine, **fields):
    """`affine` leads to RAS, as NIfTI's does. A fourth axis, of layers, comes first."""
    lps = affine[:3] * [[-1], [-1], [1]]
    directions = np.vstack([np.full((voxels.ndim - 3, 3), np.nan), lps[:, :3].T])
    header = {"space": "left-posterior-superior", "space directions": directions}
    return nrrd_file(voxels, header | {"space origin": lps[:, 3]} | fields)


def nrrd_file(voxels, header):
    return written(lambda stream: nrrd.write(stream, voxels, header))


def png(pixels, mode=None):
    image = Image.fromarray(pixels)
    return written(lambda stream: (image.convert(mode) if mode else image).save(stream, "PNG"))


def tiff(voxels, **options):
    return written(lambda stream: tifffile.imwrite(stream, voxels, **options))


def pillow_tiff(voxels, compression, **options):
    first, *others = map(Image.fromarray, voxels)
    options |= {"compression": compression, "save_all": True, "append_images": others}
    return written(lambda stream: first.save(stream, "TIFF", **options))


def metaimage(voxels, affine, packed=False, data_file="LOCAL"):
    """With the keys that ITK writes. `affine` leads to RAS."""
    lps = affine[:3] * [[-1], [-1], [1]]
    sizes = np.linalg.norm(lps[:, :3], axis=0)
    fields = {
        "ObjectType": ["Image"],
        "NDims": [3],
        "BinaryData": [True],
        "BinaryDataByteOrderMSB": [voxels.dtype.byteorder == ">"],
        "CompressedData": [packed],
        "TransformMatrix": (lps[:, :3] / sizes).T.ravel(),
        "Offset": lps[:, 3],
        "ElementSpacing": sizes,
        "DimSize": voxels.shape,
        "ElementType": [{"u": "MET_UCHAR", "i": "MET_SHORT"}[voxels.dtype.kind]],
        "ElementDataFile": [data_file],
    }
    header = "".join(f"{key} = {' '.join(map(str, row))}\n" for key, row in fields.items())
    data = zlib.compress(voxels.tobytes("F")) if packed else voxels.tobytes("F")
    return header.encode() + data * (data_file == "LOCAL")


def npy(voxels):
    return written(lambda stream: np.save(stream, voxels))


def gifti(vertices, faces, meta=None, system=None):
    array = nibabel.gifti.GiftiDataArray
    points = array(np.float32(vertices), "pointset", meta=meta, coordsys=system)
    return nibabel.GiftiImage(darrays=[points, array(np.int32(faces), "triangle")]).to_bytes()


def freesurfer(vertices, faces, scan=None):
    """`scan` is the header of the MGH image that the surface was made from."""
    volume = scan and {
        "head": [2, 0, 20],
        "valid": "1  # volume info valid",
        "filename": "orig.mgz",
        "volume": scan["dims"][:3],
        "voxelsize": scan["delta"],
        **dict(zip(("xras", "yras", "zras"), scan["Mdc"], strict=True)),
        "cras": scan["Pxyz_c"],
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lh.white")
        nibabel.freesurfer.write_geometry(path, np.array(vertices), np.array(faces), "test", volume)
        return path.read_bytes()


def las(points, compress=False, withheld=0, point_format=3):
    scan = laspy.create(point_format=point_format)
    scan.header.scales, scan.header.offsets = [0.001] * 3, np.floor(points.min(axis=0))
    scan.x, scan.y, scan.z = points.T
    scan.withheld = np.arange(len(points)) < withheld
    return written(lambda stream: scan.write(stream, do_compress=compress))
