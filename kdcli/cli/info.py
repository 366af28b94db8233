"""kdcli info"""

from kdcli.cli import options
from kdcli.cli.running import Run, subcommand
from kdcli.output.records import write_records
from kdcli.runtime.progress import note
from kdcli.shapes.representations import CURRENT

_COLUMNS = (
    *("file", "kind", "dimension", "count", "mass", "radius", "winding", "left_out"),
    *("label", "frame", "parts", "boundary_length", "flag"),
)
# A terminal has room for fewer, under shorter headings.
_SHOWN = (
    *("label", "kind", "dimension", "count", "mass", "radius"),
    *("parts", "boundary_length", "winding", "frame"),
)
_SHORTER = {"label": "file", "dimension": "dim", "boundary_length": "boundary"}


@subcommand(
    "info",
    options.PATHS,
    *options.settings("Reading"),
    *options.DIRECTORIES,
    *options.settings("threads"),
    *options.output(),
)
def command(run: Run) -> None:
    """What was read from each file, and what was left out.

    Examples:
      kdcli info sample_data/solids
      kdcli info sample_data/clouds --format json
    """
    from kdcli.prepare.description import describe
    from kdcli.prepare.inputs import expand
    from kdcli.prepare.members import read_members

    # Directions are looked at only for currents.
    settings, destination = run.settings.fixing(representation=CURRENT.name), run.destination
    [members] = read_members([expand(run.paths, settings)], settings, run.resources)
    records = describe(members, settings)
    if destination.format != "table":
        flat = [record | {"left_out": "; ".join(record["left_out"])} for record in records]
        write_records(destination, flat, records, columns=_COLUMNS)
        return
    # A narrow table, with the long remarks above it.
    for record in records:
        for remark in filter(None, [*record["left_out"], record["flag"]]):
            note(f"{record['label']}: {remark}")
    shown = [name for name in _SHOWN if any(record[name] is not None for record in records)]
    narrow = [{_SHORTER.get(name, name): record[name] for name in shown} for record in records]
    write_records(destination, narrow, records)
