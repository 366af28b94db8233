"""Rows of named fields, and reports of named facts."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from kdcli import __version__
from kdcli.files.own_outputs import VERSION_KEY
from kdcli.output.atomic import write_bytes
from kdcli.output.destination import Destination
from kdcli.output.text import SEPARATORS, delimited_field, digits_of, printable, to_json


def write_records(
    destination: Destination,
    records: Sequence[Mapping[str, object]],
    settings: dict[str, Any],
    document: Mapping[str, object],
    notes: Sequence[str] = (),
) -> None:
    """The records as rows, to the digits that the settings keep; or for JSON, the document."""
    rows = ([*record.values()] for record in records)
    whole = {**document, "settings": settings}
    write_rows(
        destination, [*records[0]], rows, document=whole, notes=notes, digits=digits_of(settings)
    )


def write_rows(
    destination: Destination,
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    document: object = None,
    notes: Sequence[str] = (),
    digits: int | None = None,
) -> None:
    """Rows as csv, tsv, json (`document`, if given) or a table of `digits` significant digits.

    `notes` stand under a table.
    """
    if destination.format == "table":
        from kdcli.output.tables import records_table, show

        show(destination, records_table(columns, rows, digits), notes=notes)
    elif destination.format == "json":
        if document is None:
            document = [dict(zip(columns, row, strict=True)) for row in rows]
        _write_lines(destination, [to_json(_with_version(document), indent=2)])
    else:
        separator = SEPARATORS.get(destination.format, ",")
        write_bytes(destination.path, delimited(chain([columns], rows), separator))


def delimited(rows: Iterable[Iterable[object]], separator: str = ",") -> bytes:
    lines = (separator.join(delimited_field(value, separator) for value in row) for row in rows)
    return "".join(f"{line}\n" for line in lines).encode()


def write_facts(
    destination: Destination,
    facts: Sequence[tuple[str, str]],
    *,
    document: Mapping[str, object],
    plain: str,
) -> None:
    """`facts` as a table, `plain` as text, or `document` as json."""
    if destination.format == "table":
        from kdcli.output.tables import facts_table, show

        show(destination, facts_table(facts))
    elif destination.format == "text":
        lines = plain.removesuffix("\n").split("\n")
        _write_lines(destination, ("\t".join(map(printable, line.split("\t"))) for line in lines))
    else:
        write_rows(destination, [], [], document=document)


def _with_version(document: object) -> object:
    """A list has nowhere else to keep the version than in each of its records."""
    if isinstance(document, list):
        return [_with_version(record) for record in document]
    return {VERSION_KEY: __version__, **document} if isinstance(document, Mapping) else document


def _write_lines(destination: Destination, lines: Iterable[str]) -> None:
    write_bytes(destination.path, "".join(f"{line}\n" for line in lines).encode())
