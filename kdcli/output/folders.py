"""A folder of written shapes, which changes as a whole or not at all, and holds no scan to lose.

Files are first written in a hidden folder inside it. They move in only once the run has succeeded,
so many runs can add to one folder at once.
"""

import itertools
import os
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from kdcli.errors import KdcliError
from kdcli.files.discovery import UNFINISHED, walk
from kdcli.files.own_outputs import (
    EMBEDDING,
    ROLES,
    SHAPE_SUFFIXES,
    SPECIMENS,
    USABLE,
    earlier_output,
    mark_of,
)
from kdcli.files.run_files import identity, run_files
from kdcli.formats import read_shapes
from kdcli.formats.catalogue import Format, format_of, is_other_json
from kdcli.formats.opening import Reading
from kdcli.output.atomic import blaming
from kdcli.runtime import platforms
from kdcli.shapes.marks import Mark, digest

_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


class OutputFolder:
    def __init__(self, path: Path, kind: str | None = None) -> None:
        """`kind` is the value of --kind, which says whether images are shapes."""
        self.path, self._kind = path, kind
        self._draft = path / f".kdcli-{os.urandom(8).hex()}"
        self._made: list[Path] = []  # folders, each before those inside it
        self._files: dict[int, Path] = {}  # by the number of its draft
        self._numbers = itertools.count()
        self._stack = ExitStack()
        self._writers: dict[int, threading.Lock] = {}  # by thread, held while its draft is open
        self._ended = False

    def __enter__(self) -> Self:
        path = self.path
        looks_like_a_file = path.suffix.lower() in (*SHAPE_SUFFIXES, ".npz", ".csv")
        if not path.is_dir() and (path.exists() or str(path) == "-" or looks_like_a_file):
            raise KdcliError(f"{path}: this must name a folder, which gets a file for each shape")
        self._earlier = self._shapes() if path.exists() else {}
        for file, mark in self._earlier.items():
            if not _is_replaceable(mark):
                raise KdcliError(
                    f"{path}: it holds shapes that are not marked as kdcli's results, such as "
                    f"{file.relative_to(path)}; write to another folder, or empty this one"
                )
        with ExitStack() as stack, blaming(path):
            stack.enter_context(_on_signals(_stop))
            stack.callback(self._clear_away)
            self._make(self._draft)
            self._stack = stack.pop_all()
        return self

    def _shapes(self) -> dict[Path, Mark]:
        """What a later command might take for a shape of the folder."""
        found = {}
        for file, below in walk(self.path, "", True, set()):
            row = format_of(below, self._kind)
            what = earlier_output(file) if row else None
            if (
                row
                and (what in USABLE if what else _holds_a_shape(file, row))
                and what != EMBEDDING
            ):
                found[file] = mark_of(file)
        return found

    def reserve(self, names: Sequence[str], marks: Iterable[Mark]) -> list[Path]:
        """The files of this run. Any other that would be left must belong with them."""
        files = [self.path / name for name in names]
        run_files().will_write(files)
        ours, replaced = {mark.family for mark in marks}, set(map(identity, files))
        for file, mark in self._earlier.items():
            # A mean or an axis's end is passed over where there are specimens.
            aside = ROLES[mark.role] not in SPECIMENS and all(
                ROLES[r] in SPECIMENS for r, *_ in ours
            )
            if not (mark.family in ours or aside or identity(file) in replaced):
                raise KdcliError(
                    f"{self.path}: it holds shapes of another run, such as "
                    f"{file.relative_to(self.path)}, whose poses or template differ and which "
                    "would join the next command; write to another folder, or empty this one"
                )
        for file in filter(os.path.lexists, files):
            if not (file.is_file() and _is_replaceable(mark_of(file))):
                raise KdcliError(
                    f"{file}: it is not marked as kdcli's result, so it is not replaced"
                )
        return files

    def write(self, file: Path, content: bytes) -> None:
        """Threads may write at once."""
        self._files[number := next(self._numbers)] = file
        with self._writers.setdefault(threading.get_ident(), threading.Lock()), blaming(file):
            if self._ended:
                return
            with open(self._draft / str(number), "wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())  # Network file systems report a full disk only now.

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._stack:
            # Nobody may be reading the table that is printed, but the shapes are still wanted.
            if error is None or platforms.is_closed_pipe(error):
                with _on_signals(signal.SIG_IGN), blaming(self.path):
                    self._move_in()

    def _move_in(self) -> None:
        """One file moves in a single step. Several leave a sign until the last is in place."""
        names: dict[Path, list[bytes]] = {}
        for file in sorted(self._files.values()):
            names.setdefault(file.parent, []).append(os.fsencode(file.name))
        several = len(self._files) > 1
        # The same command makes the same signs, so running it again clears those that were left.
        signs = {f / f"{UNFINISHED}{digest(*own)}": own for f, own in names.items() if several}
        with ExitStack() as undo:
            for folder in names:
                self._make(folder)
            for sign, own in signs.items():
                if not sign.exists():
                    undo.callback(sign.unlink, missing_ok=True)
                sign.write_bytes(b"/".join(own))
            for number, file in self._files.items():
                if several and os.path.lexists(file):
                    os.replace(file, earlier := self._draft / f"{number}.earlier")
                    undo.callback(os.replace, earlier, file)
                os.replace(self._draft / str(number), file)
                undo.callback(file.unlink)
            undo.pop_all()
        for sign in signs:
            sign.unlink(missing_ok=True)

    def _make(self, folder: Path) -> None:
        self._made += [each for each in (*reversed(folder.parents), folder) if not each.exists()]
        folder.mkdir(parents=True, exist_ok=True)

    def _clear_away(self) -> None:
        self._ended = True
        for writer in list(self._writers.values()):
            with writer:  # Windows cannot delete a draft that another thread still has open.
                pass
        shutil.rmtree(self._draft, ignore_errors=True)
        for folder in reversed(self._made):
            with suppress(OSError):  # It holds files now, from this run or another.
                folder.rmdir()


def _is_replaceable(mark: Mark) -> bool:
    return mark.version > 0 and mark.role in ROLES


def _holds_a_shape(file: Path, row: Format) -> bool:
    """A table may as well be a specimen sheet."""
    if row.name == "table":
        try:
            read_shapes(file, Reading(columns="all"))
        except KdcliError:
            return False
    return not is_other_json(file)


def _stop(number: int, frame: object) -> None:
    """As Ctrl-C does, so that the drafts are cleared away."""
    raise KeyboardInterrupt(number)


@contextmanager
def _on_signals(handler: Any) -> Iterator[None]:
    """Only the main thread gets signals. One that is ignored, as under nohup, stays so."""
    is_main = threading.current_thread() is threading.main_thread()
    heeded = [each for each in _STOPS if is_main and signal.getsignal(each) != signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
