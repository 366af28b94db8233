"""Lines of a table to fields: which character divides them, and what is a comment."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from kdcli.errors import KdcliError
from kdcli.formats.opening import NUMBER, plain_text

SPACES = " "
SAMPLE_ROWS = 200
# A spreadsheet's #N/A or ##### is a failed value, and must not hide its row as a comment.
_FAILED = r"#(?:N/A|NV\b|[A-Z/0]{3,7}[!?]|#+[,;\t])"
_COMMENT = re.compile(rf'\s*"?(?:(?!{_FAILED})#+|//|%)')
_TRAILING_COMMENT = re.compile(rf'(?<=\S) +(?!{_FAILED})#[^"]*$|\t# [^"\t]*$')
_MISSING = re.compile(rf"n/?a|null|none|-|{_FAILED}|#+", re.IGNORECASE)
_EMPTY = re.compile(r'[\s,;|"{}]*')  # Face landmarks in .pts files stand between braces.
_QUOTED = re.compile(r'"[^"]*"')
_SPACED_FIELD = re.compile(r'"([^"]*)"|(\S+)')
_DECLARED = re.compile(r'"?sep=(.)"?[,;\s]*')
_RESPELL = str.maketrans({",": ".", "\u2212": "-", "D": "e", "d": "e"})


class Lines(Sequence[str]):
    """The lines of a file, each decoded only when it is asked for."""

    def __init__(self, data: bytes) -> None:
        self.data = plain_text(data)
        ends = np.flatnonzero(np.frombuffer(self.data, np.uint8) == ord("\n"))
        # Where each line starts, and then where another would.
        self.starts = np.r_[0, ends + 1, len(self.data) + 1]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[str]:
        lines = io.BytesIO(self.data)
        return (
            lines.readline().decode(errors="replace").removesuffix("\n") for _ in range(len(self))
        )

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        if isinstance(at, range):
            return [self[number] for number in at]
        return self.data[self.starts[at] : self.starts[at + 1] - 1].decode(errors="replace")


class Row(NamedTuple):
    line: int  # counted from 1
    fields: list[str]


def respelled(field: str) -> str:
    """With a decimal comma, a typeset minus or Fortran's exponent in the form that Python reads."""
    return field.translate(_RESPELL)


def is_number(field: str) -> bool:
    return bool(NUMBER.fullmatch(respelled(field)))


def is_value(field: str) -> bool:
    """A number, or a mark that stands for a missing one."""
    return is_number(field) or bool(_MISSING.fullmatch(field))


def is_blank(line: str) -> bool:
    return bool(_EMPTY.fullmatch(line))


def comment_text(line: str) -> str | None:
    mark = _COMMENT.match(line)
    return line[mark.end() :] if mark else None


def has_content(line: str) -> bool:
    return line[:1].isdigit() or not (
        is_blank(line) or _COMMENT.match(line) or _DECLARED.fullmatch(line)
    )


def find_delimiter(lines: Sequence[str], spaces_likely: bool = False) -> str:
    """Judged on the later of the first rows, which lie clear of any title."""
    if declared := _DECLARED.fullmatch(lines[0]):
        return declared[1] if declared[1] in ";\t,|" else SPACES
    sample = list(islice(filter(has_content, lines), SAMPLE_ROWS))
    sample = [_TRAILING_COMMENT.sub("", _QUOTED.sub("0", line)) for line in sample]
    later = sample[len(sample) // 2 :][-20:]
    for delimiter in ";\t,|":
        if 2 * sum(delimiter in line for line in later) < len(later):
            continue
        # In "1,5 2,5" the commas divide nothing, and tabs may only line the numbers up.
        lined_up = delimiter == "\t" and spaces_likely and any(map(_is_lined_up, sample))
        spaced = (delimiter == "," or lined_up) and all(map(_is_spaced, later))
        return SPACES if spaced else delimiter
    return SPACES


def _is_spaced(line: str) -> bool:
    words = line.split()
    return len(words) > 1 and all(is_number(word) and word == word.strip(",") for word in words)


def _is_lined_up(line: str) -> bool:
    return _is_spaced(line) and len(line.split()) != len(line.strip().split("\t"))


def split(line: str, delimiter: str, for_names: bool = False) -> list[str]:
    """In "Rib #3,1,2" the mark is part of a name. `for_names` keeps it in "1,2,2021 #b" too."""
    if "#" in line:
        kept = _TRAILING_COMMENT.sub("", line)
        _, divided, last = kept.rpartition(delimiter)
        in_name = for_names or not divided or line[len(kept) :].lstrip()[1:2].isdigit()
        if delimiter == SPACES or (is_number(last.strip()) and not in_name):
            line = kept
    if '"' not in line:
        fields = line.split(None if delimiter == SPACES else delimiter)
    elif delimiter == SPACES:
        fields = [quoted or bare for quoted, bare in _SPACED_FIELD.findall(line)]
    else:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [field.strip() for field in fields]


def rows_of(lines: Sequence[str], delimiter: str, start: int = 0) -> Iterator[Row]:
    """The rows from lines[start] on that are neither empty nor comments."""
    numbered = enumerate(islice(lines, start, None), start + 1)
    opens_quote = re.compile(rf'(?:^|{re.escape(delimiter)}) ?"(?:[^"]|"")*+$')
    for number, line in numbered:
        if not has_content(line):
            continue
        if line.count('"') % 2 and opens_quote.search(line):  # A quoted cell may hold line breaks.
            parts = [line]
            for _, part in numbered:
                parts.append(part)
                if part.count('"') % 2:
                    break
            else:
                raise KdcliError(f"line {number}: a quote is never closed; close or remove it")
            line = "\n".join(parts)
        try:
            yield Row(number, split(line, delimiter))
        except csv.Error as error:
            raise KdcliError(f"line {number}: {error}; check its quotes") from error
