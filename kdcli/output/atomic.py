"""Files that appear whole or not at all.

Bytes go to a draft in the target's folder, which takes the target's name once it is complete.
"""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kdcli.errors import KdcliError
from kdcli.files.run_files import run_files
from kdcli.runtime import platforms
from kdcli.runtime.memory import show_size

_MOST_LINKS = 40


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """A stream to `path`, or to stdout for None and `-`."""
    with open_outputs(path) as (stream,):
        yield stream


@contextmanager
def open_outputs(*paths: Path | None) -> Iterator[list[BinaryIO]]:
    """Streams to files that belong together: none is replaced until all are safely on disk."""
    with ExitStack() as stack:
        sinks: list[_Sink] = []
        for path in paths:
            with blaming(path):
                sinks.append(_open_sink(path))
            stack.callback(sinks[-1].close)
        with blaming(paths[0]):
            yield [sink.stream for sink in sinks]
        for path, sink in zip(paths, sinks, strict=True):
            with blaming(path):
                sink.finish()
        for path, sink in zip(paths, sinks, strict=True):
            with blaming(path):
                sink.publish()


def check_writable(path: Path | None, size: int = 0) -> None:
    """Refuse, before any work is done, a destination that cannot take `size` bytes."""
    with blaming(path):
        if path is None or is_stream(path):
            return
        run_files().will_write([path])
        _Draft(path).close()
        free = shutil.disk_usage(Path(os.path.realpath(path)).parent).free
    if size > free:
        raise KdcliError(
            f"cannot write {path}: it needs about {show_size(size)}, "
            f"and the disk has {show_size(free)} free"
        )


def is_stream(path: Path | None) -> bool:
    """Whether this is stdout, a device or a pipe, which is written directly and never replaced."""
    if path is None or _descriptor(path) is not None:
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def is_terminal(path: Path | None) -> bool:
    descriptor = _descriptor(path)
    if descriptor == 1:
        return bool(sys.stdout and sys.stdout.isatty())
    return str(path) == "/dev/tty" if descriptor is None else os.isatty(descriptor)


class _Sink:
    """A stream that is written as it comes."""

    def __init__(self, stream: BinaryIO, *, owned: bool = True) -> None:
        self.stream = stream
        self._owned = owned

    def finish(self) -> None:
        self.stream.flush()

    def publish(self) -> None:
        pass

    def close(self) -> None:
        # Closing flushes, and so would repeat a failure that is already being reported.
        with suppress(OSError):
            if self._owned:
                self.stream.close()


class _Draft(_Sink):
    """The next contents of a regular file."""

    def __init__(self, path: Path) -> None:
        self._target = Path(os.path.realpath(path))
        self._name = self._target.with_name(f".kdcli-{os.urandom(8).hex()}.tmp")
        try:
            self._earlier: os.stat_result | None = self._target.stat()
        except FileNotFoundError:
            self._earlier = None
        if self._earlier and stat.S_ISDIR(self._earlier.st_mode):
            raise KdcliError(f"cannot write {path}: it is a directory; name a file inside it")
        if self._earlier and not os.access(self._target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        if not self._target.parent.exists():
            raise KdcliError(f"cannot write {path}: its directory does not exist")
        mode = stat.S_IMODE(self._earlier.st_mode) if self._earlier else 0o666
        descriptor = os.open(self._name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        super().__init__(os.fdopen(descriptor, "wb"))

    def finish(self) -> None:
        super().finish()
        if self._earlier:
            platforms.copy_permissions(self._earlier, self.stream.fileno())
        # Network file systems report a full disk only now.
        os.fsync(self.stream.fileno())

    def publish(self) -> None:
        self.stream.close()  # Windows cannot rename an open file.
        os.replace(self._name, self._target)

    def close(self) -> None:
        super().close()
        self._name.unlink(missing_ok=True)


def _open_sink(path: Path | None) -> _Sink:
    descriptor = _descriptor(path)
    if path is None or descriptor == 1:
        if not sys.stdout:
            raise OSError(errno.EBADF, "it is closed")
        sys.stdout.flush()
        return _Sink(sys.stdout.buffer, owned=False)
    if descriptor is not None:
        return _Sink(os.fdopen(os.dup(descriptor), "wb"))
    if is_stream(path):
        return _Sink(path.open("wb"))
    run_files().is_writing(path)
    return _Draft(path)


def _descriptor(path: Path | None) -> int | None:
    """The open descriptor that a path such as /dev/stdout stands for.

    Its links may end at a regular file, which the shell has opened and may be appending to.
    """
    if path is None or str(path) == "-":
        return 1
    descriptors = os.path.realpath("/dev/fd")
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == descriptors:
            return int(path.name)
        if not os.path.islink(path):
            break
        path = path.parent / path.readlink()
    return None


@contextmanager
def blaming(path: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if platforms.is_closed_pipe(error):
            raise
        name = "to stdout" if _descriptor(path) == 1 else path
        raise KdcliError(f"cannot write {name}: {platforms.why_unwritable(error)}") from error


def write_bytes(path: Path | None, content: bytes) -> None:
    with open_output(path) as stream:
        stream.write(content)
