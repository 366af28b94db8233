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
from kdcli.formats.imaging.label_map import (
    GZIP_MAGIC,
    ONE_VOLUME,
    Grid,
    Voxels,
    count_voxels,
    opened,
    read_label_map,
)
from kdcli.formats.imaging.masks import Mask
from kdcli.formats.npz import read_npy
from kdcli.formats.opening import ShapeFile, caught_warnings, damaged, decoding, gunzip

_NOT_SPACE = {"C": "channels", "T": "time points"}
# TIFF's codes for compressions (three for faxes, and LZW), and for what a value means.
_FOR_PILLOW, _JPEG = (2, 3, 4, 5), (6, 7)
_ZERO_IS_WHITE, _RGB = 0, 2
_changing_filters = threading.Lock()


def read_array(file: ShapeFile) -> list[Mask]:
    with decoding("NPY"):
        data = gunzip(file.data) if file.data.startswith(GZIP_MAGIC) else file.data
        voxels = read_npy(io.BytesIO(data), len(data))
    count_voxels(voxels.shape)
    voxels = voxels.squeeze()
    return read_label_map(voxels, Grid.spaced([1] * min(voxels.ndim, 3)), file.reading)


def read_png(file: ShapeFile) -> list[Mask]:
    png = require("PIL.PngImagePlugin", "formats", "reading PNG")
    with decoding("PNG"):
        png.PngImageFile(opened(file.data)).verify()  # the checksums
        image = png.PngImageFile(opened(file.data))
        # Each band takes a byte or more, and PNG packs no tighter than 1032 to 1.
        if count_voxels(image.size, 2 * len(image.getbands())) > 8 * 1032 * len(file.data):
            raise damaged("it is far too small for the pixels that it declares")
        pixels = np.asarray(image)  # With a palette, these are its indices.
    pixels = _colour_values(pixels) if pixels.ndim == 3 else pixels
    return read_label_map(pixels, Grid.spaced([1, 1]), file.reading)


def read_tiff(file: ShapeFile) -> list[Mask]:
    tifffile = require("tifffile", "formats", "reading TIFF")
    with decoding("TIFF"), _refusing_repairs(), tifffile.TiffFile(opened(file.data)) as tiff:
        voxels = _tiff_voxels(tiff, file.data).squeeze()
        grid = _tiff_grid(tiff, min(voxels.ndim, 3))
    return read_label_map(voxels, grid, file.reading)


def _tiff_voxels(tiff: Any, data: bytes) -> Voxels:
    """Slices that were saved one by one are a series each, and make one stack."""
    first, *others = tiff.series
    alike = all((each.shape, each.dtype) == (first.shape, first.dtype) for each in others)
    if others and (tiff.is_ome or len(first.pages) > 1 or not alike):
        raise KdcliError(f"it holds {len(tiff.series)} images or stacks, not one; save one stack")
    for axis, size in zip(first.axes, first.shape, strict=True):
        if size > 1 and axis in _NOT_SPACE:
            raise KdcliError(
                f"it holds {size} {_NOT_SPACE[axis]}, but {ONE_VOLUME}, or if they are slices, "
                "say so in ImageJ's Image > Properties"
            )
    shape, page = (len(tiff.series), *first.shape), first.keyframe
    count_voxels(shape, first.dtype.itemsize)
    if page.compression in _JPEG:
        raise KdcliError("it is compressed as JPEG, which blurs a mask; save it with LZW or none")
    if page.compression in _FOR_PILLOW:
        with caught_warnings():  # about tags, which tifffile has checked
            voxels = _by_pillow([page for each in tiff.series for page in each.pages], data)
    else:
        stack = [each.asarray(maxworkers=1) for each in tiff.series]
        voxels = np.stack(stack) if others else stack[0]
    voxels = voxels.reshape(shape)
    # tifffile itself stores a stack of three or four slices as planes of colour.
    is_stack = tiff.is_shaped and not first.axes.endswith("S")
    if "S" in first.axes and page.photometric == _RGB and not is_stack:
        return _colour_values(np.moveaxis(voxels, 1 + first.axes.index("S"), -1))
    if "S" in first.axes and not tiff.is_shaped:
        raise KdcliError(f"it holds {page.samplesperpixel} channels, but {ONE_VOLUME}")
    return np.asarray(voxels)


def _by_pillow(pages: list[Any], data: bytes) -> Voxels:
    """The values as stored, for the compressions that tifffile cannot unpack by itself."""
    image = require("PIL.TiffImagePlugin", "formats", "reading TIFF").TiffImageFile(opened(data))
    first = pages[0].keyframe
    if first.tags.valueof("Orientation", 1) != 1 or first.axes.startswith("S"):
        raise KdcliError("it is stored turned or in planes; save it with no compression")
    voxels = np.empty((len(pages), *first.shape), first.dtype)
    for at, page in enumerate(pages):
        image.seek(page.index)
        voxels[at] = np.asarray(image)
    # Pillow gives brightness, so it inverts an image in which 0 is white.
    return ~voxels if first.photometric == _ZERO_IS_WHITE and image.mode in ("1", "L") else voxels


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
    sizes, units, warnings = [1.0] * 3, [""] * 3, []
    if tiff.is_ome:
        from xml.etree import ElementTree

        pixels = ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Pixels")[0].attrib
        sizes = [float(pixels.get(f"PhysicalSize{axis}", 1)) for axis in "ZYX"]
        usual = "µm" if "PhysicalSizeX" in pixels else ""  # the default of OME's schema
        units = [pixels.get(f"PhysicalSize{axis}Unit", usual) for axis in "ZYX"]
        if usual and dimension == 3 and "PhysicalSizeZ" not in pixels:
            warnings.append("it does not say how far apart its slices are, so 1 µm is taken")
    elif tiff.is_imagej:
        (width, height), facts = tiff.pages.first.resolution, tiff.imagej_metadata
        sizes = [float(facts.get("spacing", 1)), 1 / height, 1 / width]
        units = [str(facts.get(f"{axis}unit", facts.get("unit"))) for axis in "zyx"]
    grid = Grid.spaced(sizes[-dimension:]).in_units(*units[-dimension:])
    grid.warnings, sizes = warnings, grid.axes.diagonal().tolist()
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
