"""Bytes to text, and text to numbers, for the formats that are written in lines."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError
from kdcli.formats.files import DAMAGED, excerpt

NUMBER = re.compile(
    r"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?|nan|inf(?:inity)?)", re.ASCII | re.IGNORECASE
)
_INDICES = re.compile(r"[ \n]*+[0-9][0-9 \n]*+")
_SPACE = re.compile(r"\s")
_COMMENT = re.compile(r"#.*")
_CHUNK = 1 << 18  # NumPy's tokenizer takes some twenty bytes for each character of a row.


def decode(data: bytes, errors: str = "replace") -> str:
    """Text with LF line ends. Numbers are ASCII, so a comment in another encoding does no harm."""
    text = data.decode("utf-8-sig", errors)
    if "\0" in text:
        text = text.rstrip("\0")
        if "\0" in text:
            raise KdcliError("it holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8")
    if "\r" in text:
        # CR CR LF is what a CSV writer leaves when Windows translates its line ends again.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.rstrip("\x1a")  # The end-of-file mark of DOS.


def without_comments(text: str) -> str:
    return _COMMENT.sub("", text) if "#" in text else text


def numbers(text: str, whole_text: str = "") -> Floats | Ints:
    """Every number of some text, however it is broken into lines.

    whole_text is the file that it came from, in which to find the line of a fault.
    """
    if _INDICES.fullmatch(text):  # Whole numbers parse several times faster.
        indices = np.fromstring(text, np.int64, sep=" ")
        if indices.max() < 2**53:  # Longer ones are clipped.
            return indices
    parts = [np.empty(0)]
    start = 0
    while start < len(text):
        space = _SPACE.search(text, start + _CHUNK)
        end = space.end() if space else len(text)
        row = text[start:end].replace("\n", " ")
        if not row.isspace():
            try:
                parts.append(np.loadtxt([row], comments=None, ndmin=1))
            except ValueError as error:
                raise not_a_number(row.split(), whole_text) from error
        start = end
    return np.concatenate(parts)


def leading_columns(lines: Sequence[str], count: int, noun: str, whole_text: str) -> Floats:
    """The first `count` numbers of each line. Whatever follows them is not looked at."""
    if lines[0].strip():  # NumPy passes over blank lines, and warns if that leaves none.
        with suppress(ValueError):
            table = np.loadtxt(lines, comments=None, usecols=range(count), ndmin=2)
            if len(table) == len(lines):
                return table
    for row, line in enumerate(lines, 1):
        words = line.split()[:count]
        if not all(map(NUMBER.fullmatch, words)):
            raise not_a_number(words, whole_text)
        if len(words) < count:
            raise KdcliError(
                f"{noun} {row} is {excerpt(line)}, where {count} numbers are needed; {DAMAGED}"
            )
    raise KdcliError(f"the {noun} rows cannot be read as numbers; {DAMAGED}")


def not_a_number(words: Sequence[str], whole_text: str) -> KdcliError:
    word = next((word for word in words if not NUMBER.fullmatch(word)), " ".join(words))
    comma = NUMBER.fullmatch(word.replace(",", ".", 1))
    advice = "this format needs decimal points, not commas" if comma else DAMAGED
    found = re.search(rf"(?<!\S){re.escape(word[:200])}(?!\S)", whole_text)
    where = f"line {line_at(whole_text, found.start())}: " if found else ""
    return KdcliError(f"{where}{excerpt(word)} is not a number; {advice}")


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def words_per_line(text: str) -> Ints:
    """How many words each line holds, blank lines included."""
    codes = np.frombuffer(f"\n{text}".encode(), np.uint8)
    blank = codes <= ord(" ")
    words = np.flatnonzero(blank[:-1] > blank[1:])
    lines = np.flatnonzero(codes == ord("\n"))
    return np.diff(np.searchsorted(words, lines), append=len(words))
