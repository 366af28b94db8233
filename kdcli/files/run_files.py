"""The one place that knows what a command reads and writes, so that no output replaces an input.

The command line declares its arguments, `find_files` the shapes that it finds, and
`check_writable` each output, in any order. Outside a command, nothing is recorded.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from kdcli.errors import KdcliError
from kdcli.files.own_outputs import earlier_output

# The device and the inode, which every link to a file and every spelling of its name share.
Identity = tuple[int, int]


@dataclass
class RunFiles:
    inputs: list[Path] = field(default_factory=list)
    # Label tables, lists and the like, which may lie among the shapes without being one.
    tables: set[Identity | None] = field(default_factory=set)
    # Whatever lies in a directory of inputs. Another run may read it, even if this one does not.
    neighbours: list[Path] = field(default_factory=list)
    outputs: dict[Identity, Path] = field(default_factory=dict)  # those that exist already
    written: set[str] = field(default_factory=set)

    def will_read(self, inputs: Iterable[Path], neighbours: Iterable[Path] = ()) -> None:
        new = RunFiles(list(inputs), neighbours=list(neighbours))
        new._check(self.outputs)
        self.inputs += new.inputs
        self.neighbours += new.neighbours

    def will_write(self, paths: Iterable[Path]) -> None:
        """Each call looks at every input, so a folder's files come in one."""
        found = {identity(path): path for path in paths if os.path.isfile(path)}
        new = {key: path for key, path in found.items() if key and key not in self.outputs}
        self._check(new)
        self.outputs |= new

    def is_writing(self, path: Path) -> None:
        self.will_write([path])
        if (name := os.path.normcase(os.path.realpath(path))) in self.written:
            raise KdcliError(f"{path}: two outputs name this file; rename one")
        self.written.add(name)

    def _check(self, outputs: dict[Identity, Path]) -> None:
        if not outputs:
            return
        for path in self.inputs:
            if identity(path) in outputs:
                raise KdcliError(
                    f"{path}: it is both an input and an output; write to another file"
                )
        for path in self.neighbours:
            if identity(path) in outputs and os.path.getsize(path) and not earlier_output(path):
                raise KdcliError(
                    f"{path}: it lies among the inputs and is not a result of kdcli's, so it is "
                    "not replaced; write to another file, or delete it first"
                )


_current: ContextVar[RunFiles] = ContextVar("run_files")


def run_files() -> RunFiles:
    return _current.get(None) or RunFiles()


@contextmanager
def recording() -> Iterator[RunFiles]:
    token = _current.set(RunFiles())
    try:
        yield _current.get()
    finally:
        _current.reset(token)


def identity(file: Path | int) -> Identity | None:
    with suppress(OSError, ValueError):
        status = os.stat(file)
        return status.st_dev, status.st_ino
    return None
