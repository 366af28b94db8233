"""Tables for people to read. Importing this loads rich, so it is imported only to draw."""

import io
import os
import shutil
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from kdcli.output.atomic import write_bytes
from kdcli.output.destination import Destination
from kdcli.output.text import plain_data, printable

_FILE_WIDTH = 2000
_NARROWEST_TEXT = 12


def page_width(destination: Destination) -> int:
    return shutil.get_terminal_size().columns if destination.is_terminal else _FILE_WIDTH


def literal(text: str, style: str = "") -> Text:
    """Text that rich will not read as markup."""
    return Text(printable(text), style=style)


def show(
    destination: Destination, table: Table, *, title: str | None = None, notes: Sequence[str] = ()
) -> None:
    terminal = destination.is_terminal
    encoding = sys.stdout.encoding if terminal else "utf-8"
    # rich draws its rules in ASCII if the encoding of its file has nothing better.
    page = io.TextIOWrapper(io.BytesIO(), encoding)
    console = Console(
        file=page,
        width=page_width(destination),
        force_terminal=terminal,
        color_system="auto" if terminal and not os.environ.get("NO_COLOR") else None,
        markup=False,
        emoji=False,
        highlight=False,
    )
    heading = [literal(title, "bold")] if title else []
    parts: list[RenderableType] = [*heading, *_fitted(table, console)]
    with console.capture() as capture:
        for part in [*parts, *(literal(note, "dim") for note in notes)]:
            console.print(part)
    text = "".join(f"{line.rstrip()}\n" for line in capture.get().splitlines())
    write_bytes(destination.path, text.encode(encoding, "replace"))


def records_table(columns: Sequence[str], rows: Iterable[Sequence[object]], digits: int) -> Table:
    values = [
        [each if isinstance(each, float) and each > 0 else plain_data(each) for each in row]
        for row in rows
    ]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(columns):
        numeric = all(isinstance(row[index], int | float | None) for row in values)
        table.add_column(
            literal(name), justify="right" if numeric else "left", no_wrap=numeric, overflow="fold"
        )
    for row in values:
        table.add_row(*(literal(_cell(value, digits)) for value in row))
    return table


def facts_table(facts: Sequence[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold cyan", overflow="fold")
    table.add_column(overflow="fold")
    for name, value in facts:
        table.add_row(literal(name), Text("\n").join(map(literal, value.split("\n"))))
    return table


def _fitted(table: Table, console: Console) -> list[RenderableType]:
    """The table, or a block for each row where rich would have to crop its columns."""
    least = sum(
        2 + (width if column.no_wrap else min(width, _NARROWEST_TEXT))
        for column in table.columns
        for width in [max(len(str(cell)) for cell in (column.header, *column.cells))]
    )
    if table.box is None or least - 2 <= console.width:
        return [table]
    names = [str(column.header) for column in table.columns]
    blocks: list[RenderableType] = []
    for row in zip(*(map(str, column.cells) for column in table.columns), strict=True):
        blocks += [facts_table([fact for fact in zip(names, row, strict=True) if fact[1]]), ""]
    return blocks[:-1]


def _cell(value: object, digits: int) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case float():
            # Trailing zeros are significant, and keep a column's points in line.
            return f"{value:#.{digits}g}".replace(".e", "e").removesuffix(".") if value else "0"
    return str(value)
