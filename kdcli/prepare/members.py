"""The members of a run: each input's shapes, read in parallel and summarised."""

import pickle
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.files.names import labels_for
from kdcli.formats import read_shapes
from kdcli.formats.catalogue import ending_of
from kdcli.formats.opening import PEAK_PER_BYTE, Reading
from kdcli.prepare.inputs import Input, is_label_map
from kdcli.prepare.resources import Resources
from kdcli.prepare.summary import Summary, summarise
from kdcli.runtime.memory import Spilled, SpillStore, fetch, show_size
from kdcli.runtime.progress import track, warn
from kdcli.runtime.workers import SERIAL, processes
from kdcli.settings import Settings
from kdcli.shapes.motion import Motion, in_dimension
from kdcli.shapes.orientation import turned_outward
from kdcli.shapes.shape import Shape

# Work is measured in bytes of file. Opening one costs as much as reading this many.
_OPENING_BYTES = 10_000
_LABEL_MAP_BYTES = 4 << 20  # A label map is small on disk, and slow to turn into a surface.
_LABEL_MAP_PEAK = 100 << 20
_BATCH_BYTES = 2 << 20
# Reading a file smaller than this, or an OBJ mesh, is mostly Python, which threads fight over.
_SMALL_FILE_BYTES = 100_000
_BYTES_FOR_PROCESSES = 12 << 20
_BYTES_PER_SECOND = 30e6
# Shapes are held in this share of the memory. Those that do not fit are read again when needed.
_KEPT_SHARE = 1 / 8
_SHAPE_BYTES_PER_FILE_BYTE = 3
# As `PEAK_PER_BYTE`, for files whose numbers take more room once they are read.
_PEAK_PER_PACKED_BYTE = 6.5
# Checking which way a mesh's faces run takes this many times its bytes more.
_CHECK_PER_BYTE = 6
_PACKED_ENDINGS = (".gz", ".trk", ".tck")
# A file with more parts than this would be read too often, so its parts wait on disk instead.
_MOST_PARTS_READ_AGAIN = 4


@dataclass(frozen=True)
class Member:
    name: str  # as the user wrote it, with any part after a colon
    label: str  # the same, below the folder that all the files share
    summary: Summary
    source: Input | Spilled  # a Shape is already oriented; the others are read again when needed
    stamp: tuple[int, int] | None = None  # the file's size and time; None if there is no file
    motion: Motion | None = None
    file: str = ""  # the name without the part
    part: str | None = None
    place: int = 0  # among the shapes of its file

    @property
    def radius(self) -> float:
        """The RMS radius without stray points, after any scaling."""
        return self.summary.bulk.radius * (self.motion.scale if self.motion else 1)

    @property
    def scanned_size(self) -> float:
        """The radius before this run, or any earlier one, scaled it."""
        return (self.summary.mark and self.summary.mark.size) or self.summary.bulk.radius

    def locate(self, point: Floats) -> Floats:
        """Where a point of the stored shape lies in the run."""
        return self.motion.apply(point) if self.motion else point

    def shape(self, settings: Settings, dimension: int) -> Shape:
        """Oriented, flattened and aligned."""
        shape = self.source
        if isinstance(shape, Path):
            if _stamp(shape) != self.stamp:
                raise KdcliError(f"{self.name}: the file changed while kdcli was running")
            shape = _oriented(read_shapes(shape, Reading.of(settings))[self.place], settings)
        elif isinstance(shape, Spilled):
            shape = cast(Shape, pickle.loads(fetch(shape).data))
        shape = in_dimension(shape, dimension)
        return self.motion.move(shape) if self.motion else shape

    def put_back(self, shape: Shape) -> Shape:
        """Any shape of the run in this member's stored coordinates: the inverse of `shape`."""
        moved = self.motion.inverse().move(shape) if self.motion else shape
        return in_dimension(moved, self.summary.dimension, self.summary.extent.low[-1])

    def matrix(self, size: int) -> Floats:
        """Its motion on columns (x, 1), for x of this size. A flat shape is laid at z = 0."""
        matrix = np.eye(size + 1)
        if motion := self.motion:
            own = len(motion.centre)
            turn = np.eye(own) if motion.rotation is None else motion.rotation
            matrix[:own, :own] = motion.scale * turn
            matrix[:own, size] = motion.apply(np.zeros(own))
            if own < size:
                height = self.summary.extent.low[2:].sum()
                matrix[2, 2:] = motion.scale * np.array([1, -height])
        return matrix

    def transform_to(self, other: "Member | None") -> Floats:
        """From its stored coordinates to those of another member, or with None to the run's."""
        size = max(member.summary.dimension for member in (self, other) if member)
        return (
            np.linalg.solve(other.matrix(size) if other else np.eye(size + 1), self.matrix(size))
            + 0.0
        )


class _Found(NamedTuple):
    """One shape of an input, or why there is none."""

    part: str | None
    summary: Summary | None
    shape: Shape | Spilled | None = None
    stamp: tuple[int, int] | None = None
    fault: str = ""  # If it starts with ": ", the member's name goes before it.


def read_members(
    sides: Sequence[Sequence[Input]],
    settings: Settings,
    resources: Resources,
) -> list[list[Member]]:
    """Each side's members. One bad file stops the run, after every bad file has been found."""
    inputs = [item for side in sides for item in side]
    labels = iter(labels_for([item for item in inputs if isinstance(item, Path)]))
    remote = resources.workers.remote
    members: list[list[Member]] = [[] for _ in sides]
    owners = (own for own, side in zip(members, sides, strict=True) for _ in side)
    faults: dict[str, None] = {}
    surveyed = _survey_all(inputs, settings, resources)
    for number, (own, item, parts) in enumerate(zip(owners, inputs, surveyed, strict=True)):
        if isinstance(item, Path):
            file, label, item = str(item), next(labels), item.absolute() if remote else item
        else:
            file = label = item.name or f"shape {number + 1}"
        for place, (part, summary, shape, stamp, fault) in enumerate(parts):
            ending = "" if part is None or part == file else f":{part}"
            if summary is None:
                faults[file + ending + fault if fault.startswith(": ") else fault] = None
            else:
                names = file + ending, label + ending
                own.append(Member(*names, summary, shape or item, stamp, None, file, part, place))
    if faults and not settings.skip_bad:
        raise KdcliError("\n".join(faults))
    for fault in faults:
        warn(f"skipped {fault}")
    if not all(members):
        raise KdcliError("none of the files could be read")
    return members


def _survey_all(
    inputs: Sequence[Input], settings: Settings, resources: Resources
) -> list[list[_Found]]:
    """What each input holds, found by processes, by threads or in turn, whichever is quickest."""
    workers, file_sizes = resources.workers, [_size(item) for item in inputs]
    sizes = [
        size + (_LABEL_MAP_BYTES if is_label_map(item, settings) else _OPENING_BYTES)
        for item, size in zip(inputs, file_sizes, strict=True)
    ]
    total = sum(sizes)
    room = 0 if workers.remote else _KEPT_SHARE * resources.memory / resources.readers
    # A shape that will not be held need not be sent back from a process.
    held = accumulate(_SHAPE_BYTES_PER_FILE_BYTE * size for size in file_sizes)
    jobs = [
        (item.absolute() if workers.remote and isinstance(item, Path) else item, so_far < room)
        for item, so_far in zip(inputs, held, strict=True)
    ]
    step = min(max(_BATCH_BYTES * len(sizes) // total, 1), len(sizes) // 8 + 1)
    options = replace(settings, reference=None)
    tasks = (partial(_survey_batch, jobs[i : i + step], options) for i in range(0, len(jobs), step))
    small = total < _SMALL_FILE_BYTES * len(sizes) and not workers.remote
    in_processes = (
        total > _BYTES_FOR_PROCESSES
        and len(inputs) > 1
        and all(isinstance(item, Path) for item in inputs)
        and (small or ending_of(inputs[sizes.index(max(sizes))].name) == ".obj")
    )
    at_once = _files_at_once(inputs, file_sizes, settings, resources)
    results: list[list[_Found]] = []
    with (
        processes(workers, total / _BYTES_PER_SECOND)
        if in_processes
        else nullcontext(SERIAL if small else workers) as readers,
        track("reading", len(inputs)) as advance,
    ):
        if in_processes and len(inputs) > 4 * step and not workers.remote:
            # Processes that fork after this inherit the imports and the compiled loops.
            results += next(tasks)()
        for batch in readers.stream(tasks, at_once):
            for parts in batch:
                # A compressed file can give far more than its size suggested.
                room -= sum(_bytes(found.shape) for found in parts)
                results.append(parts if room > 0 else _parked(_released(parts), resources.store))
            advance(len(batch))
    return results


def _files_at_once(
    inputs: Sequence[Input], sizes: Sequence[int], settings: Settings, resources: Resources
) -> int | None:
    """How many files the budget can read at a time. One that cannot be read in it is refused."""
    files = [
        (size, item) for size, item in zip(sizes, inputs, strict=True) if isinstance(item, Path)
    ]
    if not files or resources.workers.remote:
        return None
    size, path = max(files, key=lambda file: file[0])
    packed = path.name.lower().endswith(_PACKED_ENDINGS)
    peak = size * (_PEAK_PER_PACKED_BYTE if packed else PEAK_PER_BYTE)
    # The default budget is half of what there is, so it may be overdrawn by as much again.
    if peak > resources.memory * (1 if settings.max_memory else 2):
        raise KdcliError(
            f"{path}: reading it takes about {show_size(peak)}, past the memory budget; "
            "raise `--max-memory`"
        )
    peak += size * _CHECK_PER_BYTE * (settings.orient != "keep")
    peak += _LABEL_MAP_PEAK * is_label_map(path, settings)
    return max(int(resources.memory // (peak + 1)), 1)


def _survey_batch(jobs: Sequence[tuple[Input, bool]], settings: Settings) -> list[list[_Found]]:
    batch = []
    for item, keep in jobs:
        parts = _survey(item, settings)
        batch.append(parts if keep else _released(parts))
    return batch


def _survey(item: Input, settings: Settings) -> list[_Found]:
    stamp = _stamp(item) if isinstance(item, Path) else None
    try:
        shapes = read_shapes(item, Reading.of(settings)) if isinstance(item, Path) else [item]
    except KdcliError as error:
        return [_Found(None, None, fault=error.marked)]
    parts = []
    for stored in shapes:
        try:
            shape = _oriented(stored, settings)
            parts.append(_Found(shape.part, summarise(shape, settings), shape, stamp))
        except KdcliError as error:
            parts.append(_Found(stored.part, None, fault=f": {error.marked}"))
    return parts


def _released(parts: list[_Found]) -> list[_Found]:
    """Without the shapes that can be read again."""
    if len(parts) > _MOST_PARTS_READ_AGAIN:
        return parts
    return [found._replace(shape=None) if found.stamp else found for found in parts]


def parked(shape: Shape | Spilled, store: SpillStore) -> Spilled:
    """On disk, as a member's source."""
    return store.spill(np.frombuffer(pickle.dumps(shape), np.uint8))


def _parked(parts: list[_Found], store: SpillStore) -> list[_Found]:
    return [
        found._replace(shape=parked(found.shape, store)) if found.shape and found.stamp else found
        for found in parts
    ]


def _oriented(shape: Shape, settings: Settings) -> Shape:
    return turned_outward(shape) if settings.orient == "outward" else shape


def _bytes(shape: Shape | Spilled | None) -> int:
    if not isinstance(shape, Shape):
        return 0
    return shape.vertices.nbytes + (0 if shape.cells is None else shape.cells.nbytes)


def _size(item: Input) -> int:
    return item.vertices.nbytes if isinstance(item, Shape) else (_stamp(item) or (0, 0))[0]


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns
    return None
