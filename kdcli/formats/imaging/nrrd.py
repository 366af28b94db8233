"""NRRD label maps through pynrrd, and Slicer's segmentations, whose segments may overlap."""

import bz2
import gzip
import io
import re
from itertools import count, islice, takewhile
from typing import Any

import numpy as np

from kdcli.errors import KdcliError, require
from kdcli.formats.imaging.label_map import (
    Grid,
    Region,
    Voxels,
    count_voxels,
    find_regions,
    opened,
    read_label_map,
    wanted_masks,
)
from kdcli.formats.imaging.masks import Mask
from kdcli.formats.opening import ShapeFile, damaged, declared, decoding

Header = dict[str, Any]

_PACKINGS: dict[str, Any] = {"gzip": gzip, "gz": gzip, "bzip2": bz2, "bz2": bz2}
_TEXTS = ("ascii", "ASCII", "text", "txt")
_VOXEL_BYTES = ("char|8", 1), ("short|16", 2), ("double|long ?long|64", 8)  # and otherwise 4


def read(file: ShapeFile) -> list[Mask]:
    nrrd = require("nrrd", "formats", "reading NRRD")
    with decoding("NRRD"), opened(file.data) as stream:
        header = nrrd.read_header(stream)
        if header.keys() & {"data file", "datafile"}:
            raise KdcliError("its voxels are in another file; save it as one .nrrd file")
        voxels = nrrd.read_data(*_unpacked(header, stream))
        grid, spatial = _grid(header)
        # Any axis that is not in space, such as that of the layers, goes last.
        voxels = np.moveaxis(voxels, spatial, range(len(spatial)))
        segments = _segments(header, voxels, grid) if "Segment0_ID" in header else None
    if segments is None:
        return read_label_map(voxels, grid, file.reading)
    return wanted_masks(segments, grid, file.reading)


def _unpacked(header: Header, stream: io.BufferedIOBase) -> tuple[Header, io.BytesIO]:
    """pynrrd would unpack any amount, and does not notice that a packed stream is cut short."""
    width = next((size for word, size in _VOXEL_BYTES if re.search(word, header["type"])), 4)
    # As text, a number takes up to 32 bytes.
    most = count_voxels(header["sizes"].tolist(), width) * (
        32 if header["encoding"] in _TEXTS else width
    )
    # Lines are skipped before unpacking, and bytes after it.
    lines = declared(header.pop("line skip", header.pop("lineskip", 0)), "skipped lines")
    for _ in islice(stream, lines):
        pass
    skipped = header.get("byte skip") or header.get("byteskip", 0)
    if packing := _PACKINGS.get(header["encoding"]):
        stream, header = packing.open(stream), header | {"encoding": "raw"}
    data = stream.read(most + (1 << 22))
    surplus = data[most + skipped :][:3] if skipped >= 0 else b""
    if surplus not in (b"", b"\n", b"\r\n"):
        raise damaged("it holds more voxels than its sizes and type declare")
    return header, io.BytesIO(data)


def _grid(header: Header) -> tuple[Grid, list[int]]:
    """With the axes of the array that lie in space."""
    if "space directions" not in header:
        kinds = header.get("kinds", ["domain"] * header["dimension"])
        spatial = [axis for axis, kind in enumerate(kinds) if kind in ("domain", "space", "???")]
        sizes = np.nan_to_num(header.get("spacings", np.ones(len(kinds))), nan=1.0)
        units = np.array(header.get("units", [""] * len(kinds)))[spatial[:3]]
        return Grid.spaced(sizes[spatial[:3]]).in_units(*units), spatial[:3]
    directions = header["space directions"]
    spatial = [
        axis for axis, row in enumerate(directions) if row is not None and not np.isnan(row).all()
    ][:3]
    axes = np.array([directions[axis][:3] for axis in spatial], float)
    origin = np.array(header.get("space origin", np.zeros(3))[: axes.shape[1]], float)
    space = header.get("space", "").upper()
    initials = "".join(word[:1] for word in space.split("-")) if "-" in space else space
    grid = Grid(axes, origin.reshape(axes.shape[1]))
    if initials[:3] == "LAS":  # a mirror image of RAS
        grid = Grid(axes * [-1, 1, 1], origin * [-1, 1, 1], "RAS")
    elif initials[:3] in ("RAS", "LPS") and len(origin) == 3:
        grid.frame = initials[:3]
    return grid.in_units(*header.get("space units", [""])[: len(origin)]), spatial


def _segments(header: Header, voxels: Voxels, grid: Grid) -> dict[int, Region]:
    """Each segment is one value in one layer. Older files give each segment a layer of its own."""
    stack = voxels if voxels.ndim > 3 else voxels[..., None]
    layers = [find_regions(stack[..., layer], doubts=[]) for layer in range(stack.shape[-1])]
    numbers = list(takewhile(lambda number: f"Segment{number}_ID" in header, count()))
    values = [int(header.get(f"Segment{number}_LabelValue", 1)) for number in numbers]
    keys = values
    if len(set(values)) < len(values):
        keys = [number + 1 for number in numbers]
        grid.notes.append("its layers share values, so its segments are numbered in their order")
    segments = {}
    for number, key, value in zip(numbers, keys, values, strict=True):
        layer = int(header.get(f"Segment{number}_Layer", number if len(layers) > 1 else 0))
        if region := layers[layer].get(value):
            segments[key] = region._replace(name=header.get(f"Segment{number}_Name", ""))
    return segments
