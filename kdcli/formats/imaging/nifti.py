"""NIfTI-1, NIfTI-2 and FreeSurfer's MGH label maps, with their headers read by nibabel."""

from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from kdcli.errors import require
from kdcli.formats.imaging.label_map import Grid, opened, read_label_map, read_voxels
from kdcli.formats.imaging.masks import Mask
from kdcli.formats.opening import ShapeFile, damaged, decoding

_LONGEST_HEADER = 2**28  # with its extensions
_UNITS = {1: "m", 2: "mm", 3: "um"}  # the low three bits of xyzt_units
_SCANNER = 1  # a code of the sform
_MGH_VOXELS_START = 284


def read(file: ShapeFile) -> list[Mask]:
    nibabel = require("nibabel", "formats", "reading NIfTI")
    with decoding("NIfTI"), opened(file.data) as stream:
        head = stream.read(nibabel.Nifti2Header.sizeof_hdr)
        if head[344:347] == b"n+1":
            version = nibabel.Nifti1Header
        elif head[4:7] == b"n+2":
            version = nibabel.Nifti2Header
        else:
            raise damaged("it does not start with a NIfTI header")
        header = version(head[: version.sizeof_hdr], check=False)
        start = header.get_data_offset() or version.single_vox_offset
        if not version.single_vox_offset <= start <= _LONGEST_HEADER:
            raise damaged(f"its voxels cannot start at byte {start}")
        stream.seek(start)
        voxels = read_voxels(stream, header.get_data_shape(), header.get_data_dtype())
        slope, intercept = header.get_slope_inter()
        if slope is not None and (slope, intercept) != (1, 0):
            voxels = voxels * slope + intercept
        grid = _grid(header).in_units(_UNITS.get(int(header["xyzt_units"]) & 7, ""))
    return read_label_map(voxels, grid, file.reading)


def _grid(header: Any) -> Grid:
    """The sform if it is set, then the qform, and otherwise the voxel sizes alone."""
    sizes = header["pixdim"]
    sizes[0] = -1 if sizes[0] < 0 else 1  # The qform's handedness, which some writers leave 0.
    sizes[1:4] = np.where(sizes[1:4] == 0, 1, np.abs(sizes[1:4]))
    if not (header["sform_code"] or header["qform_code"]):
        grid = Grid.spaced(sizes[1:4])
        grid.notes.append("it does not say where it lies, so its first voxel is put at 0")
        return grid
    affine = header.get_sform() if header["sform_code"] else header.get_qform()
    grid = Grid(affine[:3, :3].T, affine[:3, 3], "RAS")
    # ITK prefers the qform, unless the sform is marked as the scanner's.
    if header["qform_code"] and header["sform_code"] > _SCANNER:
        corners = list(product(*([0, size] for size in header["dim"][1:4]), [1]))
        with suppress(ValueError):  # No program can use a qform that is not a rotation.
            gap = np.linalg.norm(corners @ (affine - header.get_qform()).T, axis=1).max()
            if gap > sizes[1:4].min():
                grid.warnings.append(
                    f"its sform and qform lie up to {gap:.3g} apart; kdcli takes the sform, but "
                    "ITK and 3D Slicer may take the qform, so their copies would lie elsewhere"
                )
    return grid


def read_mgh(file: ShapeFile) -> list[Mask]:
    mgh = require("nibabel.freesurfer.mghformat", "formats", "reading MGH")
    with decoding("MGH"), opened(file.data) as stream:
        header = mgh.MGHHeader(stream.read(_MGH_VOXELS_START)[: mgh.header_dtype.itemsize], False)
        if header["version"] & 0xFF != 1:  # The higher bytes say what the voxels mean.
            raise damaged("it does not start with an MGH header")
        voxels = read_voxels(stream, header.get_data_shape(), header.get_data_dtype())
        affine = header.get_affine().astype(float)
    return read_label_map(
        voxels, Grid(affine[:3, :3].T, affine[:3, 3], "RAS", unit="mm"), file.reading
    )
