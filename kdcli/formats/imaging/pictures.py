"""Masks in PNG, TIFF and NPY files. A voxel's coordinates are its indices, in the array's order.

That is (row, column) in an image and (slice, row, column) in a stack, as in scikit-image and
napari, so one mask is one shape in all three formats.
"""

import io
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from kdcli.errors import KdcliError, require
from kdcli.formats.imaging.label_map import Grid, Voxels, masks_of_array, read_label_map
from kdcli.formats.imaging.masks import Mask, gives_boundaries
from kdcli.formats.imaging.voxels import GZIP_MAGIC, count_voxels, opened
from kdcli.formats.npz import read_npy
from kdcli.formats.opening import DAMAGED, decoding, gunzip
from kdcli.formats.reading import ShapeFile

_changing_filters = threading.Lock()


@gives_boundaries
def read_array(file: ShapeFile) -> list[Mask]:
    with decoding("NPY"):
        data = gunzip(file.data) if file.data.startswith(GZIP_MAGIC) else file.data
        voxels = read_npy(io.BytesIO(data), len(data))
    count_voxels(voxels.shape)
    return masks_of_array(voxels, file.reading)


@gives_boundaries
def read_png(file: ShapeFile) -> list[Mask]:
    png = require("PIL.PngImagePlugin", "formats", "reading PNG")
    with decoding("PNG"):
        png.PngImageFile(opened(file.data)).verify()  # the checksums
        image = png.PngImageFile(opened(file.data))
        # Each band takes a byte or more, and PNG packs no tighter than 1032 to 1.
        if count_voxels(image.size, 2 * len(image.getbands())) > 8 * 1032 * len(file.data):
            raise KdcliError(f"it is far too small for the pixels that it declares; {DAMAGED}")
        pixels = np.asarray(image)  # With a palette, these are its indices.
    pixels = _colour_values(pixels) if pixels.ndim == 3 else pixels
    return read_label_map(pixels, Grid.spaced([1, 1]), file.reading)


@gives_boundaries
def read_tiff(file: ShapeFile) -> list[Mask]:
    tifffile = require("tifffile", "formats", "reading TIFF")
    with decoding("TIFF"), _refusing_repairs(), tifffile.TiffFile(opened(file.data)) as tiff:
        if len(tiff.series) != 1:
            raise KdcliError(
                f"it holds {len(tiff.series)} images or stacks, not one; save one stack"
            )
        [series] = tiff.series
        count_voxels(series.shape, series.dtype.itemsize)
        voxels = series.asarray(maxworkers=1)
        if series.axes.endswith("S") and series.keyframe.photometric == tifffile.PHOTOMETRIC.RGB:
            voxels = _colour_values(voxels)
        voxels = voxels.squeeze()
        grid = _tiff_grid(tiff, min(voxels.ndim, 3))
    return read_label_map(voxels, grid, file.reading)


@contextmanager
def _refusing_repairs() -> Iterator[None]:
    """tifffile logs the damage that it meets, and goes on with the slices that are left."""
    logger, thread, complaints = logging.getLogger("tifffile"), threading.get_ident(), []

    def collect(record: logging.LogRecord) -> bool:
        if ours := record.thread == thread and record.levelno >= logging.WARNING:
            complaints.append(record.getMessage().rpartition("> ")[2])
        return not ours

    # A new list, since another thread may be running through the old one.
    with _changing_filters:
        logger.filters = [*logger.filters, collect]
    try:
        yield
    finally:
        with _changing_filters:
            logger.filters = [other for other in logger.filters if other is not collect]
    if complaints:
        raise ValueError(complaints[0])


def _tiff_grid(tiff: Any, dimension: int) -> Grid:
    """Voxel sizes as ImageJ or OME records them. Other files' resolution is only for printing."""
    if tiff.is_ome:
        from xml.etree import ElementTree

        pixels = ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Pixels")[0].attrib
        sizes = [float(pixels.get(f"PhysicalSize{axis}", 1)) for axis in "ZYX"]
    elif tiff.is_imagej:
        width, height = tiff.pages.first.resolution
        sizes = [float(tiff.imagej_metadata.get("spacing", 1)), 1 / height, 1 / width]
    else:
        sizes = [1.0] * 3
    sizes = sizes[-dimension:]
    grid = Grid.spaced(sizes)
    if set(sizes) != {1}:
        grid.notes.append(f"its voxels measure {' by '.join(f'{size:.4g}' for size in sizes)}")
    return grid


def _colour_values(pixels: Voxels) -> Voxels:
    """A grey is its level, any other colour is 65536 R + 256 G + B, and transparent is 0."""
    has_alpha = pixels.shape[-1] in (2, 4)
    colours = pixels[..., :-1] if has_alpha else pixels
    values = colours[..., 0]
    if (coloured := (colours != values[..., None]).any(axis=-1)).any():
        values = np.where(coloured, colours @ np.array([65536, 256, 1]), values)
    if not has_alpha or pixels[..., -1].all():
        return values
    # Black on a transparent ground is a mask too.
    visible = values * (pixels[..., -1] > 0)
    return np.asarray(visible if visible.any() else pixels[..., -1])
