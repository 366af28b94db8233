"""The memory budget, and a store for arrays that spills to disk beyond it."""

import math
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from kdcli.arrays import Floats, aligned_empty
from kdcli.errors import KdcliError
from kdcli.runtime import platforms
from kdcli.runtime.progress import note

_UNITS = "KMGT"
# Beyond this, a job that has room on disk goes there. The system caches the file in whatever
# memory is spare, so it is about as quick, and it can take that memory back.
_MOST_RESIDENT = 896 << 20
_ROOMY = _WORTH_SAYING = 1 << 30
# Python, numba and the compiled loops, before any shape is read.
OWN_FOOTPRINT = 300 << 20


def parse_size(text: str | float) -> int:
    """Bytes, from a number or from text such as 512M or 1.5GiB."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([KMGT]?)(I?B)?", str(text).strip().upper())
    if not match:
        raise KdcliError(f"cannot read the size {text!r}; write it like 512M or 2G")
    return int(float(match[1]) * 1024 ** (_UNITS.index(match[2]) + 1 if match[2] else 0))


def show_size(size: float) -> str:
    power = min(max(int(np.log2(max(size, 1)) // 10), 1), len(_UNITS))
    return f"{size / 1024**power:.4g} {_UNITS[power - 1]}B"


def tune_allocator(bytes_per_thread: float = math.inf, owns_process: bool = False) -> None:
    """Spare each shape's temporary arrays their page faults, which can be a fifth of a run.

    glibc gives freed memory back at once unless it has seen a larger block freed, up to 32 MB.
    It can then keep some hundreds of MB for each thread, so a small budget has it give all back.
    That cannot be undone, so it is never asked of a program that only calls kdcli.
    """
    if bytes_per_thread >= _ROOMY:
        np.empty(31 << 20, np.uint8)
    elif owns_process:
        platforms.return_freed_memory()


@dataclass(frozen=True)
class Spilled:
    """An array in a file. It travels to a worker in place of the data."""

    file: str | int
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return self.shape[0]


Stored = Floats | Spilled


def rows_of(stored: Stored, start: int, stop: int) -> Stored:
    if not isinstance(stored, Spilled):
        return stored[start:stop]
    offset = stored.offset + start * stored.dtype.itemsize * math.prod(stored.shape[1:])
    return replace(stored, offset=offset, shape=(stop - start, *stored.shape[1:]))


def fetch(stored: Stored) -> Floats:
    return read_rows([(stored, 0, len(stored))]) if isinstance(stored, Spilled) else stored


def read_rows(runs: Sequence[tuple[Stored, int, int]]) -> Floats:
    """One array from runs of rows, each given as (array, first row, number of rows)."""
    like = runs[0][0]
    shape = sum(count for _, _, count in runs), *like.shape[1:]
    rows = aligned_empty(math.prod(shape), like.dtype).reshape(shape)
    size, buffer = rows[:1].nbytes, rows.reshape(-1).view(np.uint8).data
    done, descriptors = 0, {}
    with ExitStack() as stack:
        for stored, start, count in runs:
            if not isinstance(stored, Spilled):
                rows[done : done + count] = stored[start : start + count]
            else:
                if (file := stored.file) not in descriptors:
                    opened = open(file, "rb", buffering=0, closefd=isinstance(file, str))  # noqa: SIM115
                    descriptors[file] = stack.enter_context(opened).fileno()
                # Reading, unlike mapping, leaves nothing in resident memory once the task ends.
                rest = buffer[done * size : (done + count) * size]
                offset = stored.offset + start * size
                while len(rest):
                    if not (read := platforms.read_at(descriptors[file], rest, offset)):
                        raise KdcliError(f"{file}: it was cut short while kdcli was running")
                    rest, offset = rest[read:], offset + read
            done += count
    return rows


class SpillStore:
    """Keeps arrays in memory up to a budget, and the rest in a scratch file.

    A `shared` store keeps everything in a file that other machines can open by name.
    """

    def __init__(self, budget: int, folder: str | None, shared: bool = False) -> None:
        self._room = 0 if shared else budget
        self._folder = folder or (os.getcwd() if shared else tempfile.gettempdir())
        self._shared = shared
        self._file: IO[bytes] | None = None
        self._writing = threading.Lock()

    def expect(self, size: float) -> None:
        """Refuse work that cannot fit before it starts."""
        if size <= min(self._room, _MOST_RESIDENT):
            return
        if 2 * size < (free := shutil.disk_usage(self._folder).free):
            self._room = min(self._room, _MOST_RESIDENT)
            # A job that spills most of its data has large tasks, which need the room more.
            self._room //= 4 if size > 3 * self._room else 1
        if _WORTH_SAYING < size - self._room <= free:
            note(
                f"this run keeps about {show_size(size - self._room)} of scratch in {self._folder}"
            )
        if size - self._room > free:
            raise KdcliError(
                f"this needs about {show_size(size - self._room)} of scratch space, but "
                f"{self._folder} has {show_size(free)} free; "
                "name another folder with `--scratch`, or use a wider σ or a larger `--tol`"
            )

    def put(self, array: Floats) -> Stored:
        if array.nbytes <= self._room:
            self._room -= array.nbytes
            return array
        return self.spill(array)

    def spill(self, array: np.ndarray) -> Spilled:
        try:
            with self._writing:
                if self._file is None:
                    create = tempfile.NamedTemporaryFile if self._shared else tempfile.TemporaryFile
                    self._file = create(dir=self._folder, prefix=".kdcli-")
                offset = self._file.tell()
                self._file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
                self._file.flush()
                if self._shared:
                    os.fsync(self._file.fileno())
        except OSError as error:
            raise KdcliError(
                f"cannot write scratch data in {self._folder}: {error.strerror}; "
                "name another folder with `--scratch`"
            ) from error
        name = os.path.abspath(self._file.name) if self._shared else self._file.fileno()
        return Spilled(name, offset, array.shape, array.dtype)

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                self._file.close()
