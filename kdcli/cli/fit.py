"""kdcli fit"""

from pathlib import Path
from typing import Any

import click

from kdcli.cli.base import INPUT, OUTPUT, SHAPES, Command, format_option, option, quiet_option
from kdcli.cli.options import (
    RECORD_FORMATS,
    caption,
    collection_options,
    digits_of,
    listed,
    plot_option,
)
from kdcli.errors import KdcliError
from kdcli.runtime.progress import log

_COLUMNS = ("file", "before", "after")
_MOST_DRAWN = 8


@click.command(
    "fit",
    cls=Command,
    examples=[
        "kdcli fit sample_data/solids/star_1.obj sample_data/solids/star_3.obj -o fitted",
        (
            "One template on many targets, with a picture",
            "kdcli fit sample_data/outlines/moon_1.obj sample_data/outlines --glob 'moon*' "
            "-o moons --plot moons.png",
        ),
    ],
)
@click.argument("template", type=INPUT)
@click.argument("paths", nargs=-1, type=SHAPES, metavar="TARGET...")
@option(
    "--stiffness",
    type=float,
    metavar="LENGTH",
    group="Fit",
    help="The length over which the template bends, in the shapes' units. Default: 2σ.",
)
@option(
    "--carry",
    type=INPUT,
    metavar="POINTS",
    group="Fit",
    help="Move these landmarks of the template along, into NAME.points.csv for each target.",
)
@collection_options
@option(
    "-o",
    "--output",
    type=OUTPUT,
    metavar="DIR",
    help="Write each bent template here, under its target's name. Distances are always printed.",
)
@plot_option(f"before and after, for up to {_MOST_DRAWN} targets,")
@format_option(RECORD_FORMATS, "For the distances that are printed.")
@quiet_option
def command(
    template: Path,
    paths: tuple[Path, ...],
    from_file: Path | None,
    stiffness: float | None,
    carry: Path | None,
    output: Path | None,
    plot: Path | None,
    format_name: str | None,
    **options: Any,
) -> None:
    """Bend a template smoothly onto each target."""
    from kdcli.analysis.fit.pairs import Fitted
    from kdcli.analysis.fit.study import Study, where_stored
    from kdcli.output.destination import Destination
    from kdcli.output.records import write_records
    from kdcli.output.shapes import check_directory, output_paths, suffix_for, write_shape
    from kdcli.prepare.resources import open_resources
    from kdcli.settings import Settings

    settings = Settings.of(**options)
    destination = Destination.choose(None, format_name, RECORD_FORMATS)
    if not paths and from_file is None:
        raise KdcliError("name the template, and then the targets to bend it to")
    if carry and not output:
        raise KdcliError("--carry writes a file for each target; name a directory with -o")
    check_directory(output)
    with open_resources(settings) as resources:
        study = Study.of(template, listed(paths, from_file), stiffness, carry, settings, resources)
        members, start, shown = study.targets.members, study.start, study.targets.report()
        labels = [member.label for member in members]
        files = output and output_paths(output, labels, [suffix_for(start, n) for n in labels])
        point_files = output and carry and output_paths(output, labels, ".points.csv")
        rows: list[tuple[str, float, float]] = []
        worst: list[tuple[int, Fitted]] = []
        for n, fitted in enumerate(study.fits(resources)):
            rows.append((labels[n], fitted.before, fitted.after))
            worst = sorted([*worst, (n, fitted)], key=lambda each: -each[1].after)[:_MOST_DRAWN]
            stored = where_stored(fitted, members[n])
            if files:
                write_shape(files[n], stored.shape, comment="kdcli fit")
            if point_files:
                axes = "xyz"[: stored.points.shape[1]]
                write_records(Destination(point_files[n], "csv"), axes, stored.points.tolist())
        if plot:
            from kdcli.output.plots.fit import plot_fits

            drawn = [
                (labels[n], members[n].shape(study.targets.settings, start.dimension), fitted)
                for n, fitted in sorted(worst, key=lambda each: each[0])
            ]
            which = f"; the {len(drawn)} that fit worst" if len(drawn) < len(rows) else ""
            plot_fits(plot, start, drawn, f"{template.name} fitted: {caption(shown)}{which}")
    if files:
        log.info("wrote %s", files[0] if len(files) == 1 else f"{len(files)} shapes to {output}")
    fits = [dict(zip(_COLUMNS, row, strict=True)) for row in rows]
    document = {"template": str(template), "fits": fits, "stiffness": stiffness, "settings": shown}
    write_records(destination, _COLUMNS, rows, document=document, digits=digits_of(shown))
