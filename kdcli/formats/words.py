"""The words of a text file as numbers, line by line: the ground floor of every text reader."""

import re
from functools import cached_property

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError
from kdcli.formats.opening import DAMAGED, NUMBER, check_text, damaged, decode, excerpt
from kdcli.formats.scanner import scan_words

_CHUNK = 1 << 18  # Counting goes a piece at a time, so that its arrays stay in the cache.
# A # starts a comment, except in 1.#INF and its like.
_COMMENT = re.compile(rb"#(?<!\.#)[^\r\n]*")
_WORD = re.compile(rb"[^\0- ]+")
# How Microsoft's C library and R write a value that is not finite.
_NOT_FINITE = re.compile(r"[+-]?(nan\(\w*\)|1\.#(IND|INF|[QS]NAN|[IQ]O|[JR])\d*(e\+0+)?)|NA", re.I)


def without_comments(text: bytes) -> bytes:
    return _COMMENT.sub(b"", text) if b"#" in text else text


class Words:
    """The words of `data` from byte `start` on, less comments. Lines with no words do not count.

    values holds each word's number, or NaN where `numbers` has to take a closer look.
    firsts holds the index of each line's first word, and then the number of words.
    starts holds the position in `data` of each line's first word.
    """

    def __init__(self, data: bytes, start: int = 0) -> None:
        check_text(data)
        self.data = data
        most_words, most_lines = _room(np.frombuffer(data, np.uint8)[start:])
        values, (firsts, starts) = np.empty(most_words), np.empty((2, most_lines + 1), np.int64)
        words, lines = scan_words(data, start, values, firsts, starts)
        if words < 0:  # Taken for a blank, one would cut a number short without a sign.
            raise damaged("it holds control characters, as binary files do")
        firsts[lines] = words
        self.values, self.firsts, self.starts = values[:words], firsts[: lines + 1], starts[:lines]

    def __len__(self) -> int:
        """The number of lines."""
        return len(self.starts)

    @cached_property
    def widths(self) -> Ints:
        """The number of words on each line."""
        return self.firsts[1:] - self.firsts[:-1]

    def line(self, row: int) -> str:
        """For messages, and for the few lines that are not numbers."""
        return without_comments(self._line(row)).decode(errors="replace").strip()

    def line_number(self, row: int) -> int:
        """As an editor shows it."""
        return decode(self.data[: self.starts[row]]).count("\n") + 1

    def byte_of_lines(self, offset: int) -> np.ndarray:
        """The byte at this offset in each line, by which keywords are told apart."""
        return np.frombuffer(self.data, np.uint8).take(self.starts + offset, mode="clip")

    def numbers(self, which: slice | Ints = slice(None)) -> Floats:
        """Some of the words, which must all be numbers."""
        values: Floats = self.values[which]
        if (odd := np.isnan(values)).any():
            at = odd.nonzero()[0] + (which.start or 0) if isinstance(which, slice) else which[odd]
            values[odd] = self._closer_look(at)
        return values

    def columns(self, rows: Ints, count: int, noun: str, skip: int = 0) -> Floats:
        """`count` numbers from each of some lines, after `skip` words. The rest is passed over."""
        firsts, widths = self.firsts[rows], self.widths[rows]
        if widths.min() < skip + count:
            short = int(np.argmax(widths < skip + count))
            self.numbers(slice(firsts[short] + skip, firsts[short] + widths[short]))
            raise damaged(
                f"{noun} {short + 1} is {excerpt(self.line(rows[short]))}, "
                f"where {count} numbers are needed"
            )
        return self.numbers(firsts[:, None] + np.arange(skip, skip + count))

    def index_at(self, position: int) -> int:
        """The index of the first word after a position in `data` that is between words."""
        row = int(np.searchsorted(self.starts, position)) - 1
        if row < 0:
            return 0
        before = len(_split(self.data[self.starts[row] : position]))
        return min(int(self.firsts[row]) + before, int(self.firsts[row + 1]))

    def end_of(self, index: int) -> int:
        """The position in `data` just after a word."""
        row = int(np.searchsorted(self.firsts, index, side="right")) - 1
        line = without_comments(self._line(row))
        later_words = int(self.firsts[row + 1]) - 1 - index
        return int(self.starts[row]) + len(line.rsplit(None, later_words)[0].rstrip())

    def _line(self, row: int) -> bytes:
        end = self.starts[row + 1] if row + 1 < len(self) else None
        return self.data[self.starts[row] : end].partition(b"\n")[0].partition(b"\r")[0]

    def _closer_look(self, indices: Ints) -> list[float]:
        rows = np.searchsorted(self.firsts, indices, side="right") - 1
        values, last_row, words = [], -1, list[bytes]()
        for row, place in zip(rows.tolist(), (indices - self.firsts[rows]).tolist(), strict=True):
            if row != last_row:
                last_row, words = row, _split(self._line(row))
            word = words[place].decode(errors="replace")
            if not ((is_number := NUMBER.fullmatch(word)) or _NOT_FINITE.fullmatch(word)):
                comma = NUMBER.fullmatch(word.replace(",", ".", 1))
                advice = "this format needs decimal points, not commas" if comma else DAMAGED
                raise KdcliError(
                    f"line {self.line_number(row)}: {excerpt(word)} is not a number; {advice}"
                )
            values.append(float(word) if is_number else np.nan)
        return values


def _room(codes: np.ndarray) -> tuple[int, int]:
    """At least as many as there are words, and lines, in a text."""
    words = lines = 1
    for start in range(0, len(codes), _CHUNK):
        piece = codes[start : start + _CHUNK + 1]
        blank = piece <= ord(" ")
        words += int(np.count_nonzero(blank[:-1] > blank[1:]))
        lines += int(np.count_nonzero(piece <= ord("\r")))
    return words, lines


def _split(line: bytes) -> list[bytes]:
    """The words of one line, as the compiled scanner finds them."""
    words: list[bytes] = _WORD.findall(without_comments(line))
    if line[:1] in b"fl" and b"/" in line:
        return [word.partition(b"/")[0] or word for word in words]
    return words
