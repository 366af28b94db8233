"""Rows of named fields, and reports of named facts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from kdcli import __version__
from kdcli.files.own_outputs import VERSION_KEY
from kdcli.output.atomic import write_bytes
from kdcli.output.destination import Destination
from kdcli.output.text import SEPARATORS, delimited, printable, to_json

Record = Mapping[str, Any]
Facts = list[tuple[str, str]]  # a name, and its text


def write_records(
    destination: Destination,
    records: Sequence[Record],
    document: Record | list[Any],
    settings: Record | None = None,
    columns: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> None:
    """The `document` as JSON, or else the records, with the fields of the first or the `columns`.

    A table has the digits that the tol in `settings` supports, and the `notes` under it.
    """
    columns = columns or [*records[0]]
    rows = [[record.get(name) for name in columns] for record in records]
    if destination.format == "json":
        _write_json(destination, document, {"settings": settings} if settings else {})
    elif destination.format == "table":
        from kdcli.output.tables import records_table, show

        digits = max(round(-math.log10(settings["tol"])), 2) if settings else 4
        show(destination, records_table(columns, rows, digits), notes=notes)
    else:
        separator = SEPARATORS.get(destination.format, ",")
        write_bytes(destination.path, delimited([columns, *rows], separator))


def write_facts(destination: Destination, facts: Facts, document: Record) -> None:
    """The `document` as JSON, or else the facts, as a table or as text."""
    if destination.format == "json":
        _write_json(destination, document, {})
    elif destination.format == "table":
        from kdcli.output.tables import facts_table, show

        show(destination, facts_table(facts))
    else:
        entries = (
            "\n  ".join(map(printable, f"{name}: {text}".split("\n"))) for name, text in facts
        )
        write_bytes(destination.path, "".join(f"{entry}\n" for entry in entries).encode())


def _write_json(destination: Destination, document: Record | list[Any], last: Record) -> None:
    """A list has nowhere else to keep the version than in each of its records."""
    first = {VERSION_KEY: __version__}
    if isinstance(document, list):
        whole: object = [first | record for record in document]
    else:
        whole = {**first, **document, **last}
    write_bytes(destination.path, f"{to_json(whole, indent=2)}\n".encode())
