"""Tables of numbers: CSV, TSV, TXT, XYZ, PTS and .polyline.

The compiled scanner takes a regular body whole. Any other is read row by row, which also names the
line at fault.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError, counted
from kdcli.formats import scanner
from kdcli.formats.catalogue import format_of
from kdcli.formats.geometry import Geometry
from kdcli.formats.landmarks.rows import landmark_columns, read_specimens
from kdcli.formats.opening import NUMBER, ShapeFile, cut_short, excerpt
from kdcli.formats.tables import delimited
from kdcli.formats.tables.assembly import Keys, assemble
from kdcli.formats.tables.columns import Roles, check_unnamed, roles_of
from kdcli.formats.tables.delimited import SPACES, Lines, Row, find_delimiter, rows_of
from kdcli.formats.tables.layout import NOT_A_SHAPE, Layout, find_layout, is_count

_SUMMARY = re.compile(r"(grand |sub)?totals?:?|(sum|mean|average):?", re.IGNORECASE)
_COMMENT_MARK = re.compile(rb'\n[ \t"]*+[#/%]')
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Body(NamedTuple):
    table: Floats  # the columns that are used as numbers
    keys: dict[int, Keys]  # those that are used as names, by their place
    lines: Ints  # each row's line, counted from 1


def read(file: ShapeFile) -> list[Geometry]:
    lines, reading = Lines(file.data), file.reading
    spreadsheet = file.suffix in (".csv", ".tsv")
    delimiter = find_delimiter(lines, spaces_likely=not spreadsheet)
    rows = rows_of(lines, delimiter)
    if reading.columns is None and (top := next(rows, None)) and landmark_columns(top.fields):
        return read_specimens(top.fields, rows, reading)
    layout = find_layout(lines, delimiter)
    texts = layout.texts
    if any(format_of(layout.sample[0].fields[at]) for at in texts):
        texts = []  # The names of files are not names of points, so they must not be passed over.
    if file.suffix == ".polyline":
        reading = reading._replace(kind=reading.kind or "curve")
    roles = roles_of(layout.headers, reading, texts, first_three=file.suffix in (".xyz", ".pts"))
    body = _regular_body(lines, layout, roles) or _any_body(lines, layout, roles)
    _refuse_numbered_header(layout, body)
    _refuse_total(lines, layout.delimiter)
    if not roles.named:
        check_unnamed(body.table[:, : len(roles.coordinates)], spare_columns=roles.ignores)
    # A spreadsheet's empty rows mean nothing, unless the user asks for parts and has no ids.
    spaced = file.suffix == ".polyline" or (not spreadsheet and layout.delimiter in (SPACES, "\t"))
    split = reading.split and roles.part is None
    blank_divides = (reading.kind == "curve" and spaced) or (split and (spaced or roles.id is None))
    roles.notes[:0] = layout.notes
    blocks = _blocks(lines, body.lines) if blank_divides else None
    return assemble(roles, body.table, body.keys, reading, blocks)


def _blocks(lines: Lines, numbers: Ints) -> Ints:
    """Each row's block, counted from 0. A blank line starts a new one, and a comment does not."""
    starts_block = np.zeros(len(numbers), np.int64)
    for row in np.flatnonzero(np.diff(numbers) > 1):
        between = lines[numbers[row] : numbers[row + 1] - 1]
        starts_block[row + 1] = any(map(delimited.is_blank, between))
    return np.cumsum(starts_block)


def _regular_body(lines: Lines, layout: Layout, roles: Roles) -> Body | None:
    """Every row at once, if all are full rows of finite numbers."""
    first, width = layout.sample[0].line - 1, len(layout.headers)
    # A comment could pass for a row only in a first column that is not read as numbers.
    if 0 not in roles.numeric and _COMMENT_MARK.search(lines.data, lines.starts[first]):
        return None
    starts = lines.starts[first:-1]
    if len(starts) * width > 2 * len(lines.data):  # too little text for that many fields
        return None
    places = np.array([scanner.IGNORED if h is not None else scanner.EMPTY for h in layout.headers])
    places[roles.numeric] = range(len(roles.numeric))
    table, regular = np.empty((len(starts), len(roles.numeric))), np.empty(len(starts), bool)
    cuts = np.empty((len(starts) if roles.naming else 0, width + 1), np.int64)
    point = "," if _has_decimal_commas(layout, roles.numeric) else "."
    marks = ord(layout.delimiter), ord(point)
    scanner.scan_fields(lines.data, starts, *marks, places, table, cuts, regular)
    if any(delimited.has_content(lines[first + at]) for at in np.flatnonzero(~regular)):
        return None
    rows = np.flatnonzero(regular)
    kept = slice(len(rows)) if regular[: len(rows)].all() else rows  # A slice makes no copy.
    keys = {at: _keys(lines, cuts[kept, at : at + 2], layout.delimiter) for at in roles.naming}
    if layout.declared_rows not in (None, len(rows)) or any("" in k.names for k in keys.values()):
        return None
    return Body(table[kept], keys, rows + first + 1)


def _keys(lines: Lines, bounds: Ints, delimiter: str) -> Keys:
    """The names between these positions. Only the distinct ones are decoded and unquoted."""
    stored = Keys.of(map(lines.data.__getitem__, map(slice, *bounds.T.tolist())))
    texts = (name.decode(errors="replace") for name in stored.names)
    tidy = Keys.of("".join(delimited.split(text, delimiter)[:1]) for text in texts)
    return Keys(tidy.names, tidy.numbers[stored.numbers])


def _has_decimal_commas(layout: Layout, numeric: Sequence[int]) -> bool:
    """Whether the first rows already show it beyond doubt."""
    cells = (fields[at] for _, fields in layout.sample for at in numeric if at < len(fields))
    return layout.delimiter != "," and any(
        "," in cell and not _THOUSANDS.fullmatch(cell) for cell in cells
    )


def _any_body(lines: Lines, layout: Layout, roles: Roles) -> Body:
    numeric = roles.numeric
    numbers: list[int] = []
    cells: list[str] = []
    names: dict[int, list[str]] = {at: [] for at in roles.naming}
    for number, fields in _full_rows(lines, layout):
        numbers.append(number)
        cells.extend([fields[at] for at in numeric])
        if names and "#" in lines[number - 1]:
            fields = delimited.split(lines[number - 1], layout.delimiter, for_names=True) + fields
        for at in roles.naming:
            if not fields[at]:
                header = excerpt(str(layout.headers[at]).replace("#", "column "))[1:-1]
                raise KdcliError(f"line {number} has no {header}; fill it in on every row")
            names[at].append(fields[at])

    def place(cell: int) -> str:
        row, column = divmod(cell, len(numeric))
        name = excerpt(str(layout.headers[numeric[column]]).lstrip("#"))[1:-1]
        return f"line {numbers[row]}, column {name}"

    spelled = delimited.respelled("\0".join(cells)).split("\0")
    values = np.array([float(cell) if NUMBER.fullmatch(cell) else np.nan for cell in spelled])
    if not (finite := np.isfinite(values)).all():
        cell = int(finite.argmin())
        all_text = not finite[cell % len(numeric) :: len(numeric)].any()
        raise KdcliError(f"{place(cell)}: {_fault(cells[cell], all_text and not roles.named)}")
    commas = [at for at, cell in enumerate(cells) if "," in cell]
    if commas and (
        any("." in cell for cell in cells)
        or (layout.delimiter != ";" and all(_THOUSANDS.fullmatch(cells[at]) for at in commas))
    ):
        raise KdcliError(
            f"{place(commas[0])}: the comma in {excerpt(cells[commas[0]])} may mark decimals or "
            "thousands; write every number with a decimal point and no separators"
        )
    keys = {at: Keys.of(column) for at, column in names.items()}
    return Body(values.reshape(-1, len(numeric)), keys, np.array(numbers))


def _fault(cell: str, column_of_text: bool) -> str:
    if not cell:
        return "the value is missing; fill it in or remove the row"
    if delimited.is_value(cell):
        return f"{excerpt(cell)} is NaN, infinite or missing; correct it or remove the row"
    if column_of_text:
        return (
            f"{excerpt(cell)} is not a number; {NOT_A_SHAPE}; otherwise name the coordinates x y z "
            "or with `--columns`, or give `--split-by` if it names shapes"
        )
    return f"{excerpt(cell)} is not a number; write plain numbers, with no units or separators"


def _full_rows(lines: Lines, layout: Layout) -> Iterator[Row]:
    """The rows of data, each as wide as the table, checked against any declared counts."""
    width = len(layout.headers)
    unused = [at for at, name in enumerate(layout.headers) if name is None]
    least = max(at for at in range(width) if at not in unused) + 1
    model = layout.header_line or layout.sample[0].line
    promised, found = layout.declared_rows, 0
    for number, fields in rows_of(lines, layout.delimiter, layout.sample[0].line - 1):
        if found == promised and is_count(fields):  # The next scan of a PTS file.
            promised += int(fields[0])
            continue
        if len(fields) < least or any(fields[width:]):
            raise KdcliError(
                f"line {number} has {counted(len(fields), 'field')} but line {model} has {width}; "
                "give every row the same columns, or start the line with #"
            )
        fields += [""] * (width - len(fields))
        for at in unused:
            if fields[at]:
                raise KdcliError(
                    f"line {number} has {excerpt(fields[at])} in column {at + 1}, which is empty "
                    "above; remove it, or name the columns"
                )
        found += 1
        yield Row(number, fields)
    if promised is not None and found < promised:
        raise cut_short(promised, "points", found)
    if promised is not None and found > promised:
        raise KdcliError(
            f"a lone {layout.declared_rows} stands above {found} rows; "
            "make it their count, or remove it"
        )


def _refuse_total(lines: Lines, delimiter: str) -> None:
    """A spreadsheet's last row may sum the others, with its label in a column that is ignored."""
    last = next(at for at in reversed(range(len(lines))) if delimited.has_content(lines[at]))
    labels = list(filter(_SUMMARY.fullmatch, re.split(f'[{delimiter}\t"]', lines[last])))
    if labels and not any(labels[0] in line for line in lines[max(last - 20, 1) : last]):
        raise KdcliError(
            f"line {last + 1} is labelled {excerpt(labels[0])}, so it may not be a point; "
            "remove it, or give it another label"
        )


def _refuse_numbered_header(layout: Layout, body: Body) -> None:
    """pandas heads unnamed columns 0,1,2, which could as well be a point."""
    number, fields = layout.sample[0]
    if (
        layout.header_line is None
        and len(fields) > (2 if layout.delimiter == SPACES else 1)
        and fields == [str(at) for at in range(len(fields))]
        and (body.table != np.rint(body.table)).any()
    ):
        raise KdcliError(
            f"line {number}: {excerpt(layout.delimiter.join(fields))} is ambiguous, a header or a "
            "point; name the columns x y z, or write the point's 0 as 0.0"
        )
