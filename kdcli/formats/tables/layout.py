"""The top of a table: where its title ends, which row is its header, and where its data start."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, islice

from kdcli.errors import KdcliError, counted
from kdcli.formats.opening import excerpt
from kdcli.formats.tables.columns import names_coordinates, plain_name
from kdcli.formats.tables.delimited import (
    SAMPLE_ROWS,
    SPACES,
    Row,
    comment_text,
    is_number,
    is_value,
    rows_of,
    split,
)

NOT_A_SHAPE = (
    "if it is a specimen sheet or another file that is not a shape, move it out of the folder, "
    'or choose the shapes with `--glob "*.ply"` or the like'
)
_WRAPPED = re.compile(r'"[^",;\t]*+[,;\t][^"]*+"\s*')


@dataclass
class Layout:
    delimiter: str
    sample: list[Row]  # the first rows of data
    headers: list[str | None]  # one for each column; None where it holds nothing
    header_line: int | None = None
    declared_rows: int | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def texts(self) -> list[int]:
        """The columns that hold words, and no numbers."""
        return [
            at
            for at, first in enumerate(self.sample[0].fields)
            if first and not any(is_value(row.fields[at]) for row in self.sample if row.fields[at:])
        ]


def find_layout(lines: Sequence[str], delimiter: str) -> Layout:
    rows = list(islice(rows_of(lines, delimiter), SAMPLE_ROWS))
    if rows and delimiter == SPACES and _WRAPPED.fullmatch(lines[rows[-1].line - 1]):
        raise KdcliError(
            f"line {rows[-1].line} is one quoted cell, as when a spreadsheet holds a whole row "
            "in a column; split the text into columns, or remove the quotes"
        )
    typical = [row.fields for row in rows[len(rows) // 2 :][-20:]]
    if not (numeric := _numeric_columns(typical)):
        numeric = _numeric_columns(typical := [row.fields for row in rows[-20:]], share=0)
    if not numeric:
        if any(names_coordinates(row.fields) for row in rows[:1] + rows[-1:]):
            raise KdcliError(
                "it has a header but no rows of plain numbers; "
                "remove any units and thousands separators, or export it again"
            )
        raise KdcliError(f"it holds no rows of numbers; {NOT_A_SHAPE}")
    width = Counter(map(len, typical)).most_common(1)[0][0]

    above: list[Row] = []
    declared_rows = None
    for row in rows:
        if declared_rows is None and len(numeric) > 1 and is_count(row.fields):
            declared_rows = int(row.fields[0])
        elif _is_pandas_header(row.fields) and rows[-1].fields[0]:
            above.append(row)
        elif _is_data(row.fields, numeric, width):
            break
        else:
            above.append(row)
    else:
        raise KdcliError(f"it holds no rows of numbers; {NOT_A_SHAPE}")
    sample = rows[rows.index(row) :]
    header = _header(above, sample, delimiter) or _hidden_header(lines, sample[0], delimiter)
    headers = _headers(header, sample, lines)
    layout = Layout(delimiter, sample, headers, header.line if header else None, declared_rows)
    if titles := sum(row.line != layout.header_line for row in above):
        layout.notes.append(f"ignored {counted(titles, 'line')} above the table")
    return layout


def is_count(fields: Sequence[str]) -> bool:
    """A lone whole number, as PTS puts above each scan."""
    return fields[0].isdecimal() and len(fields[0]) < 19 and not any(fields[1:])


def _numeric_columns(typical: Sequence[Sequence[str]], share: float = 0.49) -> list[int]:
    votes = Counter(at for fields in typical for at, field in enumerate(fields) if is_number(field))
    return sorted(at for at, count in votes.items() if count > share * len(typical))


def _is_pandas_header(fields: Sequence[str]) -> bool:
    """An index, then columns that were never named."""
    names = list(dropwhile(lambda name: not plain_name(name), fields))
    return 0 < len(names) < len(fields) and names == [str(at) for at in range(len(names))]


def _is_data(fields: Sequence[str], numeric: Sequence[int], width: int) -> bool:
    """A first row with a slip in it is still data, so that it is refused and not dropped."""
    if names_coordinates(fields):
        return False
    cells = [fields[at] for at in numeric if at < len(fields)]
    values = sum(map(is_value, cells))
    words = sum(any(map(str.isalpha, field)) and not is_value(field) for field in fields)
    if len(fields) != width and words and 2 * words >= len(fields):
        return False
    if not values:
        # Numbers in a spelling that cannot be read, or divided in another way.
        return not words and any(re.match(r"[-+]?[\d.]+([,; \t]|$)", field) for field in fields)
    return not words or is_value(cells[0]) or 2 * values > len(cells) or _is_slip(cells[0])


def _is_slip(cell: str) -> bool:
    return sum(map(str.isalpha, cell)) < 2 or cell[0] in "+-.0123456789"


def _header(above: Sequence[Row], sample: Sequence[Row], delimiter: str) -> Row | None:
    if named := [at for at, row in enumerate(above) if names_coordinates(row.fields)]:
        if strays := above[named[-1] + 1 :]:
            raise KdcliError(
                f"line {strays[0].line}: {excerpt(' '.join(strays[0].fields))} under the header "
                "is not a row of numbers; remove it, or start it with #"
            )
        return above[-1]
    if not above:
        return None
    names, first = above[-1].fields, sample[0].fields
    filled = [at for at, field in enumerate(first) if field]
    # A title that a spreadsheet padded with delimiters has no word over most columns.
    if len(names) == len(first) and all(names[at] for at in filled[1:]):
        if _is_pandas_header(names) or not any(map(is_number, names)):
            return above[-1]
        if delimiter != SPACES:
            raise KdcliError(
                f"line {above[-1].line} mixes words and numbers, so it may be a header or a "
                "point; name the columns x y z, or start the line with #"
            )
    if len(names) == len(first) - 1 and all(re.fullmatch(r"V\d+", name) for name in names):
        return above[-1]
    return None


def _hidden_header(lines: Sequence[str], first: Row, delimiter: str) -> Row | None:
    """One written as a comment, as by numpy.savetxt and CloudCompare, or divided in its own way."""
    for number in range(first.line - 1, 0, -1):
        line = lines[number - 1]
        text = (comment_text(line) or line).rpartition(":")[2].replace('"', "")
        for candidate in dict.fromkeys([delimiter, ",", SPACES]):
            names = split(text, candidate)
            # A column of row numbers is often headed # alone.
            numbered = line.startswith(f"#{delimiter}") and candidate == delimiter != SPACES
            is_header = numbered and all(names[1:]) and not any(map(is_number, names))
            if len(names) == len(first.fields) and (is_header or names_coordinates(names)):
                return Row(number, names)
    return None


def _headers(header: Row | None, sample: Sequence[Row], lines: Sequence[str]) -> list[str | None]:
    first = sample[0]
    filled = {at for row in sample for at, field in enumerate(row.fields) if field}
    # R quotes its row names, and never its numbers.
    row_names = re.match(r'"[^"]+"[\s,;][-\d]', lines[first.line - 1])
    if header is None:
        names = [f"#{at + 1}" for at in range(len(first.fields))]
        if row_names and first.line > 1 and lines[first.line - 2].startswith('"'):
            names[0] = ""
        return [name if at in filled else None for at, name in enumerate(names)]
    names = header.fields
    if len(names) == len(first.fields) - 1 and first.fields[-1]:
        if not (row_names or _counts_rows(sample)):
            raise KdcliError(
                f"line {first.line} has {len(first.fields)} fields but the header on line "
                f"{header.line} has {len(names)}; name every column"
            )
        names = ["", *names]  # R's write.table gives the row names no header at all.
    return [name if name or at in filled else None for at, name in enumerate(names)]


def _counts_rows(sample: Sequence[Row]) -> bool:
    firsts = [row.fields[0] for row in sample]
    countings = ([str(at + start) for at in range(len(sample))] for start in (0, 1))
    return len(sample) > 1 and firsts in countings
