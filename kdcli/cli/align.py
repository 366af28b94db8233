"""kdcli align"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kdcli.cli.base import FOLDER, SHAPES, Command, format_option, option
from kdcli.cli.options import (
    RECORD_FORMATS,
    cluster_options,
    directory_options,
    measuring_options,
    paths_argument,
    plot_option,
    setting,
    view_option,
)
from kdcli.cli.running import Run, running
from kdcli.errors import KdcliError
from kdcli.output.text import caption, records_of
from kdcli.runtime.progress import note
from kdcli.shapes.shape import mark_for

if TYPE_CHECKING:
    from kdcli.analysis.aligning import Alignment
    from kdcli.output.folders import OutputFolder

_SCANS = "sample_data/specimens --align similarity --mirror auto"


@click.command(
    "align",
    cls=Command,
    examples=[
        f"kdcli align {_SCANS} -o aligned --plot sheet.png",
        ("The results are shapes", "kdcli matrix aligned"),
    ],
)
@paths_argument
@measuring_options(
    align=setting(
        "align",
        type=click.Choice(("rigid", "similarity"), case_sensitive=False),
        help="rigid (default) shifts and turns each shape; similarity also scales it to an RMS "
        "radius of 1.",
    ),
    tol=setting("tol", help="The most that a distance in the table may be off. Default: 1e-4."),
)
@option(
    "--carry",
    type=SHAPES,
    metavar="DIR",
    group="Files",
    help="Move each shape's landmarks along with it. This folder has them under the shape's name.",
)
@directory_options
@cluster_options
@option(
    "-o",
    "--output",
    "folder",
    type=FOLDER,
    metavar="DIR",
    help="Write the aligned shapes into this folder. The table is printed either way.",
)
@plot_option("every shape in its new pose")
@view_option
@format_option(RECORD_FORMATS, "For the table that is printed.")
@running()
def command(
    run: Run, carry: Path | None, folder: "OutputFolder | None", plot: Path | None, sides: list[str]
) -> None:
    """Bring shapes into one pose, and flag doubtful fits."""
    from kdcli.analysis.aligning import find_alignment
    from kdcli.output.records import write_records

    if carry and not folder:
        raise KdcliError("--carry writes files beside the shapes; name a directory with -o")
    found = find_alignment(run.paths, run.settings, run.resources, carry)
    files = _write_shapes(folder, found, run) if folder else []
    if plot:
        from kdcli.output.plots.sheet import contact_sheet

        contact_sheet(
            plot, found, f"Aligned to {found.reference} ({caption(found.settings)})", sides
        )
    records = records_of(
        file=found.labels,
        mirrored=found.mirrored.astype(int),
        scale=found.scales,
        distance=found.distances,
        cosine=found.cosines,
        flag=found.flags,
        coverage=found.coverage,
    )
    members = [
        record | {"transform": found.transforms[n]} | ({"output": files[n]} if files else {})
        for n, record in enumerate(records)
    ]
    document = {"members": members, "reference": found.reference}
    write_records(run.destination, records, found.settings, document)
    where = f"they are in {folder.path}" if folder else "-o DIR would write them"
    mirrored, flagged = found.mirrored.sum(), sum(map(bool, found.flags))
    note(f"aligned {len(records)} shapes: {mirrored} mirrored, {flagged} flagged; {where}")


def _write_shapes(folder: "OutputFolder", found: "Alignment", run: Run) -> list[Path]:
    from kdcli.files.names import file_names
    from kdcli.output.landmarks import landmark_names, write_landmarks
    from kdcli.output.shapes import encoded, suffix_for

    suffixes = [suffix_for(found.shape(n), label) for n, label in enumerate(found.labels)]
    names, first = file_names(found.labels, suffixes), found.shape(0)
    carried = landmark_names(names[: len(found.landmarks)], found.landmarks)
    files = folder.reserve(names + carried, [mark_for(first)])[: len(names)]
    if carried:
        write_landmarks(
            folder, names, found.landmarks, [(own, first.frame) for own in found.points]
        )

    def write(number: int) -> None:
        folder.write(files[number], encoded(files[number], found.shape(number)))

    list(run.resources.workers.local.map([partial(write, n) for n in range(len(files))], "writing"))
    return files
