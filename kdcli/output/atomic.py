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
def open_outputs(*paths: Path | None) -> Iterator[list[BinaryIO]]:
    """Streams to files that belong together: none is replaced until all are safely on disk.

    None and `-` stand for stdout.
    """
    with ExitStack() as stack:
        streams = [stack.enter_context(_opened(path)) for path in paths]
        with blaming(paths[0]):
            yield streams
        for path, stream in zip(paths, streams, strict=True):
            with blaming(path):
                stream.flush()
                if not is_stream(path):
                    os.fsync(stream.fileno())  # Network file systems report a full disk only now.


def check_writable(path: Path | None, size: int = 0) -> None:
    """Refuse, before any work is done, a destination that cannot take `size` bytes."""
    with blaming(path):
        if path is None or is_stream(path):
            return
        run_files().will_write([path])
        with _draft(path) as (_, name):
            free = shutil.disk_usage(name.parent).free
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


@contextmanager
def _opened(path: Path | None) -> Iterator[BinaryIO]:
    """A regular file gets its new contents only if the block ends well."""
    with blaming(path):
        descriptor = _descriptor(path)
        if path is None or descriptor == 1:
            if not sys.stdout:
                raise OSError(errno.EBADF, "it is closed")
            sys.stdout.flush()
            yield sys.stdout.buffer
        elif is_stream(path):
            with _closing(open(path if descriptor is None else os.dup(descriptor), "wb")) as stream:
                yield stream
        else:
            run_files().is_writing(path)
            with _draft(path) as (stream, name):
                with suppress(FileNotFoundError):
                    platforms.copy_permissions(path.stat(), stream.fileno())
                yield stream
                stream.close()  # Windows cannot rename an open file.
                os.replace(name, os.path.realpath(path))


@contextmanager
def _draft(path: Path) -> Iterator[tuple[BinaryIO, Path]]:
    """A new hidden file beside `path`, and its name. It is gone when the block ends."""
    target, mode = Path(os.path.realpath(path)), 0o666
    with suppress(FileNotFoundError):
        mode = target.stat().st_mode
        if stat.S_ISDIR(mode):
            raise KdcliError(f"cannot write {path}: it is a directory; name a file inside it")
        if not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    if not target.parent.exists():
        raise KdcliError(f"cannot write {path}: its directory does not exist")
    name = target.with_name(f".kdcli-{os.urandom(8).hex()}.tmp")
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(mode))
    try:
        with _closing(os.fdopen(descriptor, "wb")) as stream:
            yield stream, name
    finally:
        name.unlink(missing_ok=True)


@contextmanager
def _closing(stream: BinaryIO) -> Iterator[BinaryIO]:
    try:
        yield stream
    finally:
        # Closing flushes, and so would repeat a failure that is already being reported.
        with suppress(OSError):
            stream.close()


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
    with open_outputs(path) as [stream]:
        stream.write(content)
