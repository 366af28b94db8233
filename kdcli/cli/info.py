"""kdcli info"""

import click

from kdcli.cli.base import Command, output_options
from kdcli.cli.options import (
    RECORD_FORMATS,
    directory_options,
    paths_argument,
    reading_options,
    threads_option,
)
from kdcli.cli.running import Run, running
from kdcli.runtime.progress import note
from kdcli.shapes.representations import CURRENT

_COLUMNS = (
    *("file", "kind", "dimension", "count", "mass", "radius", "winding", "left_out"),
    *("label", "frame", "parts", "boundary_length", "flag"),
)
# A terminal has room for fewer, under shorter headings.
_HEADINGS = {
    "label": "file",
    "kind": "kind",
    "dimension": "dim",
    "count": "count",
    "mass": "mass",
    "radius": "radius",
    "parts": "parts",
    "boundary_length": "boundary",
    "winding": "winding",
    "frame": "frame",
}


@click.command(
    "info",
    cls=Command,
    examples=["kdcli info sample_data/solids", "kdcli info sample_data/clouds --format json"],
)
@paths_argument
@reading_options
@directory_options
@threads_option
@output_options(*RECORD_FORMATS)
@running()
def command(run: Run) -> None:
    """What was read from each file, and what was left out."""
    from kdcli.output.records import write_rows
    from kdcli.prepare.description import describe
    from kdcli.prepare.inputs import expand
    from kdcli.prepare.members import read_members

    # Directions are looked at only for currents.
    settings, destination = run.settings.fixing(representation=CURRENT.name), run.destination
    [members] = read_members([expand(run.paths, settings)], settings, run.resources)
    records = describe(members, settings)
    if destination.format != "table":
        flat = (record | {"left_out": "; ".join(record["left_out"])} for record in records)
        rows = ([record[name] for name in _COLUMNS] for record in flat)
        write_rows(destination, _COLUMNS, rows, document=records)
        return
    # A narrow table, with the long remarks above it.
    for record in records:
        for remark in filter(None, [*record["left_out"], record["flag"]]):
            note(f"{record['label']}: {remark}")
    shown = [name for name in _HEADINGS if any(record[name] is not None for record in records)]
    rows = ([record[name] for name in shown] for record in records)
    write_rows(destination, [_HEADINGS[name] for name in shown], rows, digits=4)
