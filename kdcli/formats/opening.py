"""Opening a file as bytes or text, with its name on any fault and limits on what it declares."""

import gzip
import io
import os
import re
import threading
import warnings
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

from kdcli.errors import KdcliError, listed, prefixed
from kdcli.runtime.limits import default_budget
from kdcli.runtime.memory import OWN_FOOTPRINT, parse_size, show_size

KINDS = ("points", "curve", "surface", "mask")
MOST_ITEMS = 500_000_000
# Reading a file and summarising it takes this many times its unpacked bytes.
PEAK_PER_BYTE = 4
_room: ContextVar[float | None] = ContextVar("room", default=None)
_catching = threading.Lock()
_default_budget = cache(default_budget)
MOST_GZIP_BYTES = 2 * 2**30
DAMAGED = "export or copy the file again"
_ADDRESS = re.compile(r" at 0x\w+")
_SPACE_TAG = re.compile(rb"SPACE ?= ?(LPS|RAS)(?![A-Z])")
NUMBER = re.compile(
    r"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?|nan|inf(?:inity)?)", re.ASCII | re.IGNORECASE
)


class Reading(NamedTuple):
    """The settings that decide which shapes a file gives. `kdcli.load` describes them."""

    kind: str | None = None
    closed: bool = False
    columns: str | Sequence[int | str] | None = None
    region: Any = None
    split: bool = False
    split_by: str | None = None
    max_memory: str | int | None = None
    spacing: Sequence[float] | None = None

    @classmethod
    def of(cls, settings: Any) -> "Reading":
        return cls(*(getattr(settings, name) for name in cls._fields))


class ShapeFile(NamedTuple):
    data: bytes  # unpacked from any gzip, except for a label map
    suffix: str  # the ending that chose the format, in lower case and without ".gz"
    reading: Reading = Reading()
    name: str = ""


class EmptyFile(KdcliError):
    """A sound file with no shape in it, such as a label map of zeros."""


def read_bytes(path: str | os.PathLike[str], unpack: bool = True) -> bytes:
    with open(path, "rb", buffering=0) as file:
        data = file.read()
    # Browsers unpack a download and keep its name, so the name alone does not show gzip.
    if unpack and data.startswith(b"\x1f\x8b") and os.fspath(path).lower().endswith(".gz"):
        data = gunzip(data)
    if not data or data.isspace():
        raise damaged("the file is empty")
    if data.startswith(b"version https://git-lfs"):
        raise KdcliError("this is a Git LFS pointer, not the data; run `git lfs pull`")
    return data


def gunzip(packed: bytes) -> bytes:
    """Unpacked a piece at a time, since the size at the end of a gzip file wraps round at 4 GB."""

    def check(size: int) -> None:
        if size > MOST_GZIP_BYTES:
            raise KdcliError(
                f"it unpacks to more than the limit of {MOST_GZIP_BYTES >> 30} GiB; unpack it first"
            )
        check_room(PEAK_PER_BYTE * size)

    # A file that is cut short ends in other bytes, and gzip packs no tighter than 1032 to 1.
    if (stated := int.from_bytes(packed[-4:], "little")) < 1032 * len(packed):
        check(stated)
    unpacked = io.BytesIO()
    with decoding("gzip"), gzip.open(io.BytesIO(packed)) as stream:
        while piece := stream.read(1 << 22):
            check(unpacked.tell() + len(piece))
            unpacked.write(piece)
    return unpacked.getvalue()


def frame_in(header: bytes) -> str | None:
    """3D Slicer writes SPACE=LPS or SPACE=RAS wherever a format has room for a comment."""
    tag = _SPACE_TAG.search(header)
    return tag[1].decode() if tag else None


@contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn whatever goes wrong with this file into one line that starts with its name."""
    try:
        with prefixed(os.fspath(path)):
            yield
    except FileNotFoundError as error:
        raise KdcliError(f"{path}: no such file; check the path") from error
    except OSError as error:
        raise KdcliError(f"{path}: cannot be read: {error.strerror or error}") from error
    except MemoryError as error:
        raise KdcliError(
            f"{path}: there is not enough memory to read it; free some, or use a smaller file"
        ) from error


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Around a library's parser, which may answer a damaged file with any exception."""
    try:
        yield
    except (KdcliError, MemoryError):
        raise
    except Exception as error:
        text = "".join(c if c.isprintable() else " " for c in _ADDRESS.sub("", str(error))[:160])
        detail = " ".join(text.split()) or type(error).__name__
        raise damaged(f"not valid {what} ({detail})") from error


@contextmanager
def caught_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Around a library that warns of a file's flaws. The filters belong to the whole process."""
    with _catching, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


def declared(word: str | int, noun: str) -> int:
    """A count from a header, checked before anything is allocated for it."""
    digits = str(word).strip()
    if not (digits.isascii() and digits.isdigit()):
        raise damaged(f"the number of {noun} is {excerpt(digits)}, not a count")
    if len(digits) > 30 or int(digits) > MOST_ITEMS:
        raise damaged(f"the header declares {digits[:30]} {noun}, past the limit of {MOST_ITEMS:,}")
    return int(digits)


@contextmanager
def within_budget(max_memory: str | int | None) -> Iterator[None]:
    """Around a reader. The default budget is half of the memory, and a reader may take it all."""
    token = _room.set(parse_size(max_memory) - OWN_FOOTPRINT if max_memory else None)
    try:
        yield
    finally:
        _room.reset(token)


def check_room(peak: float) -> None:
    """Before a reader does what would take this many bytes."""
    if peak > (_room.get() or 2 * _default_budget()):
        raise KdcliError(
            f"reading it takes {show_size(peak)} or more, past the memory budget; "
            f"raise `--max-memory` or, if it should be small, {DAMAGED}"
        )


def damaged(cause: str) -> KdcliError:
    return KdcliError(f"{cause}; {DAMAGED}")


def cut_short(count: int, noun: str, found: int) -> KdcliError:
    return damaged(f"the header declares {count} {noun} but the file ends after {found}")


def excerpt(text: str) -> str:
    """Some of the file's own text, safe to put in a one-line message."""
    text = text.strip()
    return repr(text if len(text) <= 40 else text[:37] + "...")


def excerpts(names: Sequence[str]) -> str:
    """Names from a file, safe to put in a one-line message."""
    return listed((excerpt(name)[1:-1] for name in names), most=12)


def left_out(what: str, names: Sequence[str]) -> list[str]:
    """A remark that names some data that a file holds beside its shape, if it holds any."""
    return [f"left out {what}: {excerpts(names)}"] if names else []


def check_text(data: bytes) -> None:
    """NUL bytes may pad the end of a text, but not stand inside it."""
    if b"\0" in data and b"\0" in data.rstrip(b"\0"):
        raise KdcliError("it holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8")


def plain_text(data: bytes) -> bytes:
    """With LF line ends, and with no byte order mark or DOS end-of-file mark."""
    check_text(data)
    if b"\r" in data:
        # CR CR LF is what a CSV writer leaves when Windows translates its line ends again.
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.removeprefix(BOM_UTF8).rstrip(b"\0\x1a")


def decode(data: bytes, errors: str = "replace") -> str:
    """Text with LF line ends. Numbers are ASCII, so a comment in another encoding does no harm."""
    return plain_text(data).decode(errors=errors)
