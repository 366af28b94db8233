"""kdcli fit"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kdcli.cli.base import FOLDER, INPUT, SHAPES, Command, format_option, option
from kdcli.cli.options import RECORD_FORMATS, collection_options, plot_option, view_option
from kdcli.cli.running import Run, running
from kdcli.errors import KdcliError
from kdcli.messages import counted
from kdcli.output.text import caption
from kdcli.runtime.progress import note

if TYPE_CHECKING:
    from kdcli.output.folders import OutputFolder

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
    "folder",
    type=FOLDER,
    metavar="DIR",
    help="Write each bent template here, under its target's name. Distances are always printed.",
)
@plot_option(f"what is left of the distance, for up to {_MOST_DRAWN} targets,")
@view_option
@format_option(RECORD_FORMATS, "For the distances that are printed.")
@running("name the template, and then the targets to bend it to")
def command(
    run: Run,
    template: Path,
    stiffness: float | None,
    carry: Path | None,
    folder: "OutputFolder | None",
    plot: Path | None,
    sides: list[str],
) -> None:
    """Bend a template smoothly onto each target."""
    from kdcli.files.names import file_names
    from kdcli.fitting.pairs import Fitted
    from kdcli.fitting.study import Study
    from kdcli.output.landmarks import landmark_names, write_landmarks
    from kdcli.output.records import write_records
    from kdcli.output.shapes import encoded, suffix_for

    if carry and not folder:
        raise KdcliError("--carry writes a file for each target; name a directory with -o")
    study = Study.of(template, run.paths, stiffness, carry, run.settings, run.resources)
    targets, start, shown = study.targets, study.start, study.targets.report()
    names = file_names(targets.labels, [suffix_for(start, label) for label in targets.labels])
    sets, moved = [study.landmarks] * len(names) if study.landmarks else [], []
    written = names + landmark_names(names[: len(sets)], sets)
    files = folder.reserve(written, map(study.mark, targets.members)) if folder else []
    records, worst = [], list[tuple[int, Fitted]]()
    for n, fitted in enumerate(study.fits(run.resources)):
        target = targets.members[n]
        records.append({"file": target.label, "before": fitted.before, "after": fitted.after})
        stored = study.where_stored(fitted, target)
        worst = sorted([*worst, (n, stored)], key=lambda each: -each[1].after)[:_MOST_DRAWN]
        if folder:
            folder.write(files[n], encoded(files[n], stored.shape))
        moved.append((stored.points, stored.shape.frame))
    if folder and sets:
        write_landmarks(folder, names, sets, moved)
    if plot:
        from kdcli.output.plots.fit import plot_fits

        drawn = [
            (
                replace(targets.members[n], motion=None).shape(
                    targets.settings, fitted.shape.dimension
                ),
                fitted,
            )
            for n, fitted in sorted(worst, key=lambda each: each[0])
        ]
        which = f"; the {len(drawn)} that fit worst" if len(drawn) < len(records) else ""
        plot_fits(plot, drawn, f"{template.stem} fitted: {caption(shown)}{which}", sides)
    if folder:
        note(f"wrote {counted(len(records), 'shape')} to {folder.path}")
    document = {"template": str(template), "fits": records, "stiffness": stiffness}
    write_records(run.destination, records, shown, document)
