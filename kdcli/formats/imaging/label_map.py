"""From voxels of labels to masks: which regions it holds, and which of them are wanted."""

import gzip
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdcli.arrays import Bools, Floats, Ints, islands_of
from kdcli.errors import KdcliError, listed
from kdcli.formats.cells import grouped
from kdcli.formats.imaging.masks import Mask, Piece, upright
from kdcli.formats.opening import DAMAGED, EmptyFile, Reading, check_room, cut_short, excerpt
from kdcli.formats.units import PIXELS, UNNAMED, to_millimetres

Voxels = NDArray[Any]

# Labels that were stored as floats, or with a scale factor, are whole to within this.
_ROUNDING = 1e-3
# In a scan, hardly any voxel equals the next. A region is some voxels wide.
_FEW_VALUES, _NARROWEST_REGION = 16, 1.5
_SAMPLED_VOXELS = 2**24
_BYTES_PER_RUN = 64
_MOST_LISTED = 40
ONE_VOLUME = "a label map is one image or volume; save one channel or time point"
# A box that is this many times as large as its mask is cut into pieces, up to so many.
_MOSTLY_EMPTY, _MOST_PIECES = 30, 64
MOST_VOXELS = 2**30
GZIP_MAGIC = b"\x1f\x8b"


@dataclass
class Grid:
    """Where the voxels lie: the one at `index` has its centre at origin + index @ axes."""

    axes: Floats
    origin: Floats
    frame: str | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unit: str | None = PIXELS

    @classmethod
    def spaced(cls, sizes: Sequence[float], unit: str = PIXELS) -> "Grid":
        return cls(np.diag(sizes).astype(float), np.zeros(len(sizes)), unit=unit)

    def in_units(self, *words: str) -> "Grid":
        """In millimetres, from the unit that a file names for all of space or for each axis."""
        factors, self.unit = to_millimetres(words)
        self.axes, self.origin = self.axes * factors, self.origin * factors
        if set(factors) != {1}:
            self.notes.append(f"converted its lengths from {self.unit} to mm")
        elif not self.unit and not np.allclose(np.linalg.norm(self.axes, axis=1), 1):
            self.unit = UNNAMED
        elif not (self.unit or self.frame):
            self.unit = PIXELS
        return self


class Region(NamedTuple):
    """The voxels that hold `value`. Each run of them lies from an index of `lows` up to `highs`."""

    voxels: Voxels
    value: int
    lows: Ints
    highs: Ints
    name: str = ""

    def mask(self, low: Ints, high: Ints) -> Bools:
        box = self.voxels[tuple(map(slice, low, high))]
        return np.asarray((np.rint(box) if box.dtype.kind == "f" else box) == self.value)


def read_label_map(voxels: Voxels, grid: Grid, reading: Reading) -> list[Mask]:
    """The wanted regions of an array that has an axis for each of the grid's, or more."""
    long = [axis for axis, size in enumerate(voxels.shape) if size > 1]
    if len(long) < 2 or not voxels.size or long[-1] >= len(grid.axes):
        raise KdcliError(
            f"its array is {' by '.join(map(str, voxels.shape)) or 'one number'}, "
            f"but {ONE_VOLUME}, with a value for each region"
        )
    grid.axes = grid.axes[long]
    stated = reading.region is not None or (reading.kind == "mask" and reading.split)
    doubts = grid.warnings if stated else None
    regions = find_regions(voxels.squeeze(), 0 in wanted_values(reading), doubts)
    return wanted_masks(regions, grid, reading)


def wanted_regions(reading: Reading) -> dict[str | None, list[int]]:
    """The values of each region that --region asks for. A lone one need not have a name."""
    asked = reading.region
    if isinstance(asked, Mapping):
        return {str(name): _values(values) for name, values in asked.items()}
    texts = [asked] if isinstance(asked, str) else asked
    if not (isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts)):
        return {} if asked is None else {None: _values(asked)}
    named: dict[str | None, list[int]] = {}
    for name, _, values in (text.rpartition("=") for text in texts):
        key = name.strip() or (values if len(texts) > 1 else None)
        if named.setdefault(key, _values(values)) != _values(values):
            raise KdcliError(f"`--region` gives the name {name} to two regions; rename one")
    return named


def wanted_values(reading: Reading) -> list[int]:
    return list(dict.fromkeys(chain(*wanted_regions(reading).values())))


def _values(region: Any) -> list[int]:
    words = region.split(",") if isinstance(region, str) else np.ravel(region).astype(str).tolist()
    if not (words and all(re.fullmatch(r" *-?[0-9]{1,18}(\.0)? *", word) for word in words)):
        raise KdcliError(
            f"`--region` takes whole numbers, such as 17,53, not {excerpt(str(region))}"
        )
    return [int(word.partition(".")[0]) for word in words]


def find_regions(
    voxels: Voxels, with_zero: bool = False, doubts: list[str] | None = None
) -> dict[int, Region]:
    """Each value's region, from one pass over the voxels.

    What looks like a scan is refused, unless there is a list of `doubts` to say so in.
    """
    if voxels.dtype.kind not in "biuf":
        raise KdcliError("its voxels are not plain numbers, so it is not a label map")
    if voxels.dtype.kind == "f" and np.isnan(voxels.max()):
        voxels = np.where(np.isnan(voxels), 0, voxels)  # SPM writes NaN outside its masks.
    order = slice(None, None, -1 if voxels.flags.f_contiguous else 1)
    stored = voxels.transpose(range(voxels.ndim)[order])
    rows = stored.reshape(-1, stored.shape[-1])
    if voxels.size > 2 * _SAMPLED_VOXELS:  # A large scan is refused before it fills the memory.
        _runs_by_value(
            rows[:: voxels.size // _SAMPLED_VOXELS], False, None if doubts is None else []
        )
    values, firsts, starts, lengths = _runs_by_value(rows, with_zero, doubts)
    lows = np.column_stack(np.unravel_index(starts, stored.shape)).astype(np.int32)
    highs = lows + 1
    highs[:, -1] += lengths - 1
    runs = (np.split(ends[:, order], firsts[1:]) for ends in (lows, highs))
    return {value: Region(voxels, value, *own) for value, *own in zip(values, *runs, strict=False)}


def _runs_by_value(
    rows: Voxels, with_zero: bool, doubts: list[str] | None
) -> tuple[list[int], Ints, Ints, Ints]:
    """The values, the first run of each, and the start and length of every run.

    A run is a stretch of equal voxels in one row. There are far fewer runs than voxels.
    """
    flat, changes = rows.reshape(-1), np.empty(rows.size, bool)
    np.not_equal(flat[1:], flat[:-1], out=changes[1:])
    changes[:: rows.shape[1]] = True
    check_room(_BYTES_PER_RUN * int(np.count_nonzero(changes)))
    starts = np.flatnonzero(changes)
    held = flat[starts]
    if held.dtype.kind == "f":
        whole = np.rint(held.astype(float).clip(-(2**53), 2**53))
        fractions = np.abs(held - whole) > _ROUNDING
        # A scale factor may store the label 1 as 0.988. Rounding then merges no two values.
        if fractions.any() and len(np.unique(held)) > len(np.unique(whole)):
            raise _not_labels(f"it holds values such as {held[fractions][0]:.8g}")
        held = whole
    runs = np.flatnonzero((held != 0) | with_zero)
    runs = runs[held[runs].argsort(kind="stable")]
    values, firsts, counts = np.unique(held[runs], return_index=True, return_counts=True)
    lengths = np.append(starts, len(flat))[runs + 1] - starts[runs]
    if len(values) > _FEW_VALUES:
        widths = np.add.reduceat(lengths, firsts) / counts
        if np.median(widths) < _NARROWEST_REGION:
            evidence = f"its {len(values):,} values change from one voxel to the next"
            if doubts is None:
                way_on = (
                    ", or if they are small regions, give `--region`, or `--kind mask` `--split`"
                )
                raise _not_labels(evidence, way_on)
            doubts.append(f"{evidence}, as intensities do; check that it is a label map")
    return [int(value) for value in values], firsts, starts[runs], lengths


def _not_labels(evidence: str, way_on: str = "") -> KdcliError:
    return KdcliError(
        f"this is not a label map: {evidence}, as intensities, probabilities or soft edges do; "
        f"segment or threshold it first{way_on}"
    )


def wanted_masks(regions: Mapping[int, Region], grid: Grid, reading: Reading) -> list[Mask]:
    """One mask of all the wanted regions, or one of each that is named or split off."""
    wanted = wanted_values(reading)
    chosen = [value for value in wanted or regions if value in regions]
    if not regions:
        raise EmptyFile("every voxel is 0, so it holds no region")
    if not chosen:
        raise EmptyFile(
            f"it has no region {' or '.join(map(str, wanted))}, only {_listed(regions)}"
        )
    if len(chosen) > 1 and not (wanted or reading.split):
        raise KdcliError(
            f"it holds {len(regions)} regions: {_listed(regions)}; "
            "choose with `--region`, or take each as a shape with `--split`"
        )
    if absent := [str(value) for value in wanted if value not in regions]:
        grid.notes.append(f"it has no region {' or '.join(absent)}")
    if reading.spacing:
        if len(reading.spacing) != len(grid.axes):
            raise KdcliError(f"it has {len(grid.axes)} axes; give `--spacing` a size for each")
        grid = Grid.spaced(reading.spacing, UNNAMED)
    if not (np.isfinite([*grid.axes, grid.origin]).all() and _spans(grid.axes)):
        raise KdcliError(f"its voxel sizes or axes are zero or not numbers; {DAMAGED}")
    if not (wanted or reading.split) and _surrounds(regions[chosen[0]]):
        raise KdcliError(
            f"the value {chosen[0]} fills every corner, so it may be the background; "
            f"choose the shape with `--region 0` or `--region {chosen[0]}`"
        )
    if None not in (named := wanted_regions(reading)) and named:
        present = {name: [regions[v] for v in own if v in regions] for name, own in named.items()}
        return [_joined(own, grid, name, "") for name, own in present.items() if own]
    if reading.split:
        return [_joined([regions[v]], grid, str(v), regions[v].name) for v in chosen]
    return [_joined([regions[value] for value in chosen], grid, None, "")]


def _spans(axes: Floats) -> bool:
    directions = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    return bool(np.linalg.det(directions @ directions.T) > math.ulp(1.0))


def _surrounds(region: Region) -> bool:
    corners = region.voxels[np.ix_(*[[0, -1]] * region.voxels.ndim)]
    return bool((corners == region.value).all() and not region.voxels.all())


def _joined(regions: Sequence[Region], grid: Grid, part: str | None, name: str) -> Mask:
    lows = np.concatenate([region.lows for region in regions])
    highs = np.concatenate([region.highs for region in regions])
    low, high = lows.min(axis=0).astype(np.int64), highs.max(axis=0).astype(np.int64)
    boxes = [(low, high)]
    if (high - low).prod() > _MOSTLY_EMPTY * (highs - lows).prod(axis=1).sum():
        islands = islands_of(lows, highs, 0)
        if islands.max() < _MOST_PIECES:
            boxes = [
                (lows[own].min(axis=0), highs[own].max(axis=0)) for own in grouped(islands).split()
            ]
    pieces = [
        Piece(box[0] - low, reduce(np.logical_or, (region.mask(*box) for region in regions)))
        for box in boxes
    ]
    turned = upright(pieces, grid.axes, grid.origin + low @ grid.axes, grid.frame)
    array = regions[0].voxels.shape, np.vstack([grid.axes, grid.origin])
    return Mask(
        *turned, grid.frame, tuple(grid.notes), part, grid.unit, tuple(grid.warnings), name, array
    )


def _listed(regions: Mapping[int, Region]) -> str:
    names = [f"{value} {excerpt(r.name)}" if r.name else str(value) for value, r in regions.items()]
    return listed(names, _MOST_LISTED)


def opened(data: bytes) -> io.BufferedIOBase:
    """A stream that unpacks only as much as is read from it."""
    stream = io.BytesIO(data)
    return gzip.GzipFile(fileobj=stream) if data.startswith(GZIP_MAGIC) else stream


def count_voxels(shape: Sequence[int], voxel_bytes: float = 1) -> int:
    sizes = " by ".join(map(str, shape))
    if min(shape, default=0) < 1:
        raise KdcliError(f"the header declares {sizes or 'no'} voxels; {DAMAGED}")
    if (count := math.prod(map(int, shape))) > MOST_VOXELS:
        raise KdcliError(
            f"the header declares {sizes} voxels, past the limit of {MOST_VOXELS:,}; "
            "crop it, or resample it to larger voxels"
        )
    # The voxels are held about twice, and a flag for each once.
    check_room(count * (2 * voxel_bytes + 1))
    return count


def read_voxels(
    stream: io.BufferedIOBase, shape: Sequence[int], dtype: np.dtype[Any], exactly: bool = False
) -> Voxels:
    """The first axis runs fastest. `exactly` is for a format in which nothing follows them."""
    count = count_voxels(shape, dtype.itemsize)
    data = stream.read(count * dtype.itemsize)
    if len(data) < count * dtype.itemsize:
        raise cut_short(count, "voxels", len(data) // dtype.itemsize)
    # A packed stream tests its checksum on reaching its end.
    if stream.read(1 << 24) not in (b"", b"\n", b"\r\n") and exactly:
        raise KdcliError(f"it holds more than the {count} voxels that it declares; {DAMAGED}")
    return np.frombuffer(data, dtype).reshape(shape, order="F")
