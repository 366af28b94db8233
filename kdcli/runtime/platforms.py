"""Everything that differs between Linux, macOS and Windows."""

import errno
import io
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

WINDOWS = sys.platform == "win32"
# A fork starts at once, with the imports and compiled loops in place. Only on Linux is it safe.
CAN_FORK = sys.platform == "linux"
# Windows's shells leave * and ? to the program.
SHELL_EXPANDS_WILDCARDS = not WINDOWS


def user_id() -> int:
    """As `os.stat` gives a file's owner. On Windows that is always 0."""
    if sys.platform == "win32":
        return 0
    return os.getuid()


def cache_home() -> Path:
    variable = "LOCALAPPDATA" if WINDOWS else "XDG_CACHE_HOME"
    return Path(os.environ.get(variable) or Path.home() / ".cache")


def processors() -> int:
    """Those that this process may run on."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory() -> int:
    """The machine's bytes, or the limit of `ulimit -v` if that is less."""
    if sys.platform == "win32":
        import ctypes

        # MEMORYSTATUSEX is 64 bytes. It starts with its own length, and its second word is the RAM.
        status = (ctypes.c_uint64 * 8)(64)
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])
    import resource

    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return min(physical, limit) if limit > 0 else physical


def return_freed_memory() -> None:
    """Have glibc give each freed array of a megabyte or more back at once. Others do already."""
    if sys.platform == "linux":
        import ctypes

        mmap_threshold = -3  # M_MMAP_THRESHOLD
        with suppress(AttributeError):  # musl has no mallopt
            ctypes.CDLL(None).mallopt(mmap_threshold, 1 << 20)


def read_at(descriptor: int, buffer: memoryview, offset: int) -> int:
    """Read into a buffer without moving the file's position, which threads share."""
    if sys.platform == "win32":
        import mmap

        skipped = offset % mmap.ALLOCATIONGRANULARITY
        window = {"length": skipped + len(buffer), "offset": offset - skipped}
        with mmap.mmap(descriptor, access=mmap.ACCESS_READ, **window) as mapped:
            buffer[:] = memoryview(mapped)[skipped:]
        return len(buffer)
    return os.preadv(descriptor, [buffer], offset)


def copy_permissions(earlier: os.stat_result, descriptor: int) -> None:
    """On Windows a new file takes its folder's permissions, as the earlier one did."""
    if sys.platform != "win32":
        # Only root may give a file away, and some file systems have no modes.
        with suppress(OSError):
            os.fchown(descriptor, -1, earlier.st_gid)
            os.fchown(descriptor, earlier.st_uid, -1)
        with suppress(OSError):
            os.fchmod(descriptor, stat.S_IMODE(earlier.st_mode))


def is_closed_pipe(error: BaseException) -> bool:
    """Windows reports a write to a pipe that nobody reads as an invalid argument."""
    unnamed = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (WINDOWS and unnamed)


def why_unwritable(error: OSError) -> str:
    held = WINDOWS and isinstance(error, PermissionError)
    return f"{error.strerror or error}" + "; if another program has it open, close it" * held


def prepare_streams() -> None:
    """UTF-8, whatever the code page or locale, and a console that takes escape sequences."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        console, mode, takes_escapes = ctypes.windll.kernel32, ctypes.c_uint32(), 4
        for descriptor in filter(os.isatty, (1, 2)):
            handle = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))
            if console.GetConsoleMode(handle, ctypes.byref(mode)):
                console.SetConsoleMode(handle, mode.value | takes_escapes)
