"""Opening a file, putting its name on any fault, and the limits on what it may declare."""

import gzip
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kdcli.errors import KdcliError
from kdcli.messages import listed

MOST_ITEMS = 500_000_000
MOST_UNPACKED_BYTES = 32 * 2**30
MOST_GZIP_BYTES = 2 * 2**30
DAMAGED = "export or copy the file again"
_ADDRESS = re.compile(r" at 0x\w+")
_SPACE_TAG = re.compile(rb"SPACE ?= ?(LPS|RAS)(?![A-Z])")


class EmptyFile(KdcliError):
    """A sound file with no shape in it, such as a label map of zeros."""


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def read_bytes(path: str | os.PathLike[str], unpack: bool = True) -> bytes:
    with open(path, "rb", buffering=0) as file:
        data = file.read()
    # Browsers unpack a download and keep its name, so the name alone does not show gzip.
    if unpack and data.startswith(b"\x1f\x8b") and suffix_of(os.fspath(path)) == ".gz":
        data = gunzip(data)
    if not data or data.isspace():
        raise KdcliError(f"the file is empty; {DAMAGED}")
    if data.startswith(b"version https://git-lfs"):
        raise KdcliError("this is a Git LFS pointer, not the data; run `git lfs pull`")
    return data


def gunzip(packed: bytes) -> bytes:
    """Unpacked a piece at a time, since a gzip file does not say truly how large it will be."""
    unpacked = io.BytesIO()
    with decoding("gzip"), gzip.open(io.BytesIO(packed)) as stream:
        while piece := stream.read(1 << 22):
            if unpacked.tell() + len(piece) > MOST_GZIP_BYTES:
                raise KdcliError(
                    f"it unpacks to more than the limit of {MOST_GZIP_BYTES >> 30} GiB; "
                    "unpack it first"
                )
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
        yield
    except KdcliError as error:
        raise type(error)(f"{path}: {error.marked}") from error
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
        words = "".join(
            mark if mark.isprintable() else " " for mark in _ADDRESS.sub("", str(error))[:160]
        ).split()
        detail = " ".join(words) or type(error).__name__
        raise KdcliError(f"not valid {what} ({detail}); {DAMAGED}") from error


def declared(word: str | int, noun: str) -> int:
    """A count from a header, checked before anything is allocated for it."""
    digits = str(word).strip()
    if not (digits.isascii() and digits.isdigit()):
        raise KdcliError(f"the number of {noun} is {excerpt(digits)}, not a count; {DAMAGED}")
    if len(digits) > 30 or int(digits) > MOST_ITEMS:
        raise KdcliError(
            f"the header declares {digits[:30]} {noun}, past the limit of {MOST_ITEMS:,}; {DAMAGED}"
        )
    return int(digits)


def check_unpacked(size: int) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise KdcliError(
            f"it would unpack to {size:,} bytes, past the limit of "
            f"{MOST_UNPACKED_BYTES >> 30} GiB; {DAMAGED}"
        )


def cut_short(count: int, noun: str, found: int) -> KdcliError:
    return KdcliError(
        f"the header declares {count} {noun} but the file ends after {found}; {DAMAGED}"
    )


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
