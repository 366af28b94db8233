"""kdcli align"""

from functools import partial
from pathlib import Path

from kdcli.cli import options
from kdcli.cli.base import FOLDER, SHAPES, option
from kdcli.cli.running import Run, subcommand
from kdcli.errors import KdcliError
from kdcli.files.names import file_names
from kdcli.output.records import write_records
from kdcli.output.shapes import encoded, suffix_for
from kdcli.output.text import records_of
from kdcli.runtime.progress import note
from kdcli.shapes.shape import mark_for

_ALIGN = option(
    "--align rigid|similarity",
    "rigid (default) shifts and turns each shape; similarity also scales it to an RMS radius of 1.",
)
_TOL = option(
    "--tol SHARE", "The most that a distance in the table may be off. Default: 1e-4.", float
)


@subcommand(
    "align",
    options.PATHS,
    *options.settings(*options.MEASURING, align=_ALIGN, tol=_TOL),
    "Files",
    option(
        "--carry DIR",
        "Move each shape's landmarks along with it. This folder has them under the shape's name.",
        SHAPES,
    ),
    *options.MANY_FILES,
    "Output",
    option(
        "-o --output DIR",
        "Write the aligned shapes into this folder. The table is printed either way.",
        FOLDER,
    ),
    options.plot("every shape in its new pose"),
    options.VIEW,
    *options.printing("For the table that is printed."),
)
def command(run: Run, carry: Path | None) -> None:
    """Bring shapes into one pose, and flag doubtful fits.

    Examples:
      kdcli align sample_data/specimens --align similarity --mirror auto -o aligned --plot sheet.png
      # The results are shapes
      kdcli matrix aligned
    """
    from kdcli.analysis.aligning import find_alignment
    from kdcli.output.landmarks import landmark_names, write_landmarks

    if carry and not run.folder:
        raise KdcliError("--carry writes files beside the shapes; name a directory with -o")
    found = find_alignment(run.paths, run.settings, run.resources, carry)
    files, folder = [], run.folder
    if folder:
        suffixes = [suffix_for(found.shape(n), label) for n, label in enumerate(found.labels)]
        names, first = file_names(found.labels, suffixes), found.shape(0)
        carried = landmark_names(names[: len(found.landmarks)], found.landmarks)
        files = folder.reserve(names + carried, [mark_for(first)])[: len(names)]
        if carried:
            moved = [(own, first.frame) for own in found.points]
            write_landmarks(folder, names, found.landmarks, moved)

        def write(n: int) -> None:
            folder.write(files[n], encoded(files[n], found.shape(n)))

        tasks = [partial(write, n) for n in range(len(files))]
        list(run.resources.workers.local.map(tasks, "writing"))
    if run.plot:
        from kdcli.output.plots.sheet import contact_sheet

        contact_sheet(run.plot, found, run.sides)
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
    write_records(run.destination, records, document, found.settings)
    where = f"they are in {folder.path}" if folder else "-o DIR would write them"
    mirrored, flagged = found.mirrored.sum(), sum(map(bool, found.flags))
    note(f"aligned {len(records)} shapes: {mirrored} mirrored, {flagged} flagged; {where}")
