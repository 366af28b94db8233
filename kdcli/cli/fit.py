"""kdcli fit"""

from dataclasses import replace
from pathlib import Path

import click

from kdcli.cli import options
from kdcli.cli.base import FOLDER, INPUT, SHAPES, option
from kdcli.cli.running import Run, subcommand
from kdcli.errors import KdcliError, counted
from kdcli.files.names import file_names, split_label
from kdcli.output.records import write_records
from kdcli.output.shapes import encoded, suffix_for
from kdcli.output.text import caption
from kdcli.runtime.progress import note

_MOST_DRAWN = 8


@subcommand(
    "fit",
    click.Argument(["template"], type=INPUT),
    click.Argument(["paths"], nargs=-1, type=SHAPES, metavar="TARGET..."),
    "Fit",
    option(
        "--stiffness LENGTH",
        "The length over which the template bends, in the shapes' units. Default: 2σ.",
        float,
    ),
    option(
        "--carry POINTS",
        "Move these landmarks of the template along, into NAME.points.csv for each target.",
        INPUT,
    ),
    *options.COLLECTION,
    "Output",
    option(
        "-o --output DIR",
        "Write each bent template here, under its target's name. Distances are always printed.",
        FOLDER,
    ),
    options.plot(f"what is left of the distance, for up to {_MOST_DRAWN} targets,"),
    options.VIEW,
    *options.printing("For the distances that are printed."),
    if_no_paths="name the template, and then the targets to bend it to",
)
def command(run: Run, template: Path, stiffness: float | None, carry: Path | None) -> None:
    """Bend a template smoothly onto each target.

    Examples:
      kdcli fit sample_data/solids/star_1.obj sample_data/solids/star_3.obj -o fitted
      # One template on many targets, with a picture
      kdcli fit sample_data/outlines/moon_1.obj sample_data/outlines --glob 'moon*' \
        -o moons --plot moons.png
    """
    from kdcli.fitting.pairs import Fitted
    from kdcli.fitting.study import Study
    from kdcli.output.landmarks import landmark_names, write_landmarks

    if carry and not run.folder:
        raise KdcliError("--carry writes a file for each target; name a directory with -o")
    study = Study.of(template, run.paths, stiffness, carry, run.settings, run.resources)
    targets, folder, shown = study.targets, run.folder, study.targets.report()
    names = file_names(targets.labels, [suffix_for(study.start, label) for label in targets.labels])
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
    if run.plot:
        from kdcli.output.plots.fit import plot_fits

        drawn = []
        for n, fitted in sorted(worst):
            unmoved = replace(targets.members[n], motion=None)
            drawn.append((unmoved.shape(targets.settings, fitted.shape.dimension), fitted))
        which = f"; the {len(drawn)} that fit worst" if len(drawn) < len(records) else ""
        title = f"{split_label(template.name)[0]} fitted: {caption(shown)}{which}"
        plot_fits(run.plot, drawn, title, run.sides)
    if folder:
        note(f"wrote {counted(len(records), 'shape')} to {folder.path}")
    document = {"template": str(template), "fits": records, "stiffness": stiffness}
    write_records(run.destination, records, document, shown)
