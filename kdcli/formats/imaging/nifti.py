"""NIfTI-1, NIfTI-2 and FreeSurfer's MGH label maps, with their headers read by nibabel."""

from typing import Any

import numpy as np

from kdcli.errors import KdcliError, require
from kdcli.formats.imaging.label_map import Grid, read_label_map
from kdcli.formats.imaging.masks import Mask, gives_boundaries
from kdcli.formats.imaging.voxels import in_millimetres, opened, read_voxels
from kdcli.formats.opening import DAMAGED, decoding
from kdcli.formats.reading import ShapeFile

_LONGEST_HEADER = 2**28  # with its extensions
_UNITS = {1: "m", 3: "um"}  # the low three bits of xyzt_units
_MGH_VOXELS_START = 284


@gives_boundaries
def read(file: ShapeFile) -> list[Mask]:
    nibabel = require("nibabel", "formats", "reading NIfTI")
    with decoding("NIfTI"), np.errstate(all="ignore"), opened(file.data) as stream:
        head = stream.read(nibabel.Nifti2Header.sizeof_hdr)
        if head[344:347] == b"n+1":
            version = nibabel.Nifti1Header
        elif head[4:7] == b"n+2":
            version = nibabel.Nifti2Header
        else:
            raise KdcliError(f"it does not start with a NIfTI header; {DAMAGED}")
        header = version(head[: version.sizeof_hdr], check=False)
        start = header.get_data_offset() or version.single_vox_offset
        if not version.single_vox_offset <= start <= _LONGEST_HEADER:
            raise KdcliError(f"its voxels cannot start at byte {start}; {DAMAGED}")
        stream.seek(start)
        voxels = read_voxels(stream, header.get_data_shape(), header.get_data_dtype())
        slope, intercept = header.get_slope_inter()
        if slope is not None and (slope, intercept) != (1, 0):
            voxels = voxels * slope + intercept
        grid = in_millimetres(_grid(header), _UNITS.get(int(header["xyzt_units"]) & 7, "mm"))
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
    return Grid(affine[:3, :3].T, affine[:3, 3], "RAS")


@gives_boundaries
def read_mgh(file: ShapeFile) -> list[Mask]:
    mgh = require("nibabel.freesurfer.mghformat", "formats", "reading MGH")
    with decoding("MGH"), np.errstate(all="ignore"), opened(file.data) as stream:
        header = mgh.MGHHeader(stream.read(_MGH_VOXELS_START)[: mgh.header_dtype.itemsize], False)
        if header["version"] & 0xFF != 1:  # The higher bytes say what the voxels mean.
            raise KdcliError(f"it does not start with an MGH header; {DAMAGED}")
        voxels = read_voxels(stream, header.get_data_shape(), header.get_data_dtype())
        affine = header.get_affine().astype(float)
    return read_label_map(voxels, Grid(affine[:3, :3].T, affine[:3, 3], "RAS"), file.reading)
