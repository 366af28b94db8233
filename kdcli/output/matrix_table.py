"""A matrix on a page of limited width.

To fit, it gives up in turn: the names over the columns, digits (down to three), and columns.
"""

import math
from collections.abc import Iterable

import numpy as np
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from kdcli.arrays import Floats
from kdcli.output.destination import Destination
from kdcli.output.matrices import Matrix
from kdcli.output.tables import page_width, show
from kdcli.output.text import QUANTITY_NAMES, printable, shortened

_MOST_ROWS_ON_SCREEN = 50
_MOST_IN_FILE = 200
_FEWEST_DIGITS = 3
_MOST_DIGITS = 12
# Steps of the 256-colour palette from near to far; each names its ink, so any theme can show it.
_SHADES = [f"color(16) on color({code})" for code in (229, 193, 151, 115, 73)] + [
    f"color(231) on color({code})" for code in (31, 25, 18)
]


def show_matrix(destination: Destination, matrix: Matrix) -> None:
    row_labels, column_labels, square = matrix.rows, matrix.columns, matrix.square
    width = page_width(destination)
    most_rows = _MOST_ROWS_ON_SCREEN if destination.is_terminal else _MOST_IN_FILE
    # Entries that cannot be shown must not set the digits of those that can.
    most_columns = max(1, min(_MOST_IN_FILE, width // (_FEWEST_DIGITS + 1)))
    if square:
        most_rows = min(most_rows, most_columns)
    values = _corner(matrix.strips, min(most_rows, len(row_labels)), most_columns)
    names = [shortened(label, max(12, width // 3)) for label in row_labels[: len(values)]]
    headers = [printable(label) for label in column_labels[: values.shape[1]]]
    power = _common_power(values)
    scaled = values / 10.0**power
    decimals = _decimal_choices(scaled, matrix.resolution / 10.0**power)

    room = width - max(map(cell_len, names))
    cell = _cell_width(scaled, decimals[0])
    named = sum(2 + max(cell, cell_len(header)) for header in headers) <= room
    key = []
    if not named:
        numbers = [str(number) for number in range(1, len(headers) + 1)]
        if square:
            pad = len(str(len(names)))
            names = [f"{number:>{pad}} {name}" for number, name in enumerate(names, 1)]
            room -= pad + 1
        else:
            key = [f"{number}: {header}" for number, header in zip(numbers, headers, strict=True)]
        headers = numbers
    for places in decimals:
        cell = _cell_width(scaled, places)
        widths = [1 + named + max(cell, cell_len(header)) for header in headers]
        if sum(widths) <= room:
            break
    count = max(1, int(np.searchsorted(np.cumsum(widths), room, side="right")))
    shown = scaled[: count if square else None, :count]

    table = Table(box=None, padding=0, header_style="bold")
    table.add_column(no_wrap=True)
    for header in headers[:count]:
        table.add_column(Text(header), justify="right", no_wrap=True)
    for name, row, shades in zip(names, shown, _shades(shown, matrix.quantity), strict=False):
        cells = zip(row, widths, shades, strict=False)
        table.add_row(
            Text(name),
            *(Text(f"{value:z{size}.{places}f}", shade) for value, size, shade in cells),
        )
    notes = key[:count]
    if shown.shape != (len(row_labels), len(column_labels)):
        notes += [
            f"The first {len(shown)} x {count} of {len(row_labels):,} x {len(column_labels):,}.",
            "For all of it, use -o FILE.csv.",
        ]
    title = QUANTITY_NAMES[matrix.quantity] + (f", in units of 1e{power}" if power else "")
    show(destination, table, title=title, notes=notes)


def _corner(strips: Iterable[Floats], rows: int, columns: int) -> Floats:
    """The leading rows and columns. Strips beyond them are never computed."""
    kept: list[Floats] = []
    for strip in strips:
        kept.extend(strip[: rows - len(kept), :columns].copy())
        if len(kept) == rows:
            break
    return np.array(kept)


def _magnitude(values: Floats) -> int:
    """The power of ten of the largest entry's first digit."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0.0)
    return math.floor(math.log10(largest)) if largest else 0


def _common_power(values: Floats) -> int:
    """A power of ten to take out of entries that would otherwise be mostly padding."""
    magnitude = _magnitude(values)
    return 0 if -2 <= magnitude <= 4 else max(magnitude, -300)


def _decimal_choices(values: Floats, resolution: float) -> range:
    """Decimal places, from all that the error bound supports to the fewest worth showing."""
    whole = _magnitude(values) + 1
    most = _MOST_DIGITS - whole
    if 0 < resolution < math.inf:
        most = max(0, min(most, math.floor(1e-9 - math.log10(resolution))))
    return range(most, min(most, max(0, _FEWEST_DIGITS - whole)) - 1, -1)


def _cell_width(values: Floats, places: int) -> int:
    finite = values[np.isfinite(values)]
    extremes = (finite.min(initial=0.0), finite.max(initial=0.0))
    return max(len("nan"), *(len(f"{value:z.{places}f}") for value in extremes))


def _shades(values: Floats, quantity: str) -> list[list[str]]:
    """A style for each entry: light for shapes that are alike."""
    finite = values[np.isfinite(values)]
    if values.size < 9 or not finite.size or not np.ptp(finite):
        return [[""] * len(row) for row in values]
    share = np.nan_to_num((values - finite.min()) / np.ptp(finite))
    if quantity in ("gram", "cosine"):
        share = 1 - share
    steps = np.clip(share * len(_SHADES), 0, len(_SHADES) - 1).astype(int)
    return [[_SHADES[step] for step in row] for row in steps]
