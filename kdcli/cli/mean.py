"""kdcli mean"""

from pathlib import Path
from typing import Any

import numpy as np

from kdcli.cli import options
from kdcli.cli.base import FOLDER_IF_LABELLED, INPUT, option
from kdcli.cli.running import Run, subcommand
from kdcli.errors import KdcliError
from kdcli.files.names import numbered_apart, safe_name
from kdcli.output.atomic import write_bytes
from kdcli.output.records import write_records
from kdcli.output.shapes import archive_bytes, check_shape_path, encoded
from kdcli.output.text import records_of
from kdcli.runtime.progress import note

_FILE_TYPES = ("ply", "obj", "vtk", "npz")


@subcommand(
    "mean",
    options.PATHS,
    "Mean",
    option(
        "--template FILE",
        "The shape that is bent to the mean to make its mesh. Default: the medoid.",
        INPUT,
    ),
    *options.labels("Gives one mean for each group, all in one frame."),
    *options.COLLECTION,
    "Output",
    option(
        "-o --output FILE",
        "Write the mean as a mesh or curve (.ply, .obj, .vtk), or exactly (.npz). With --labels "
        "this is a directory. Distances to the mean are printed either way.",
        FOLDER_IF_LABELLED,
    ),
    option(
        f"--file-type {'|'.join(_FILE_TYPES)}",
        "With --labels, the type of the files in the directory. Default: ply.",
    ),
    options.plot("the mean's mesh"),
    options.VIEW,
    options.EXAGGERATE,
    *options.printing("For the distances that are printed."),
)
def command(
    run: Run, template: Path | None, file_type: str | None, file: Path | None = None, **sheet: Any
) -> None:
    """The mean shape, and each member's distance to it.

    Examples:
      # A mesh to look at
      kdcli mean sample_data/solids --glob 'star*' -o star.ply
      # The exact mean, to measure against
      kdcli mean sample_data/solids -o mean.npz
      kdcli compare mean.npz sample_data/solids/ring_1.obj
    """
    from kdcli.analysis.mean import Averaging
    from kdcli.analysis.sheets import read_labels
    from kdcli.prepare.checks import describe_kind

    column, suffix, folder = read_labels(**sheet), f".{file_type or 'ply'}", run.folder
    if file_type and not folder:
        raise KdcliError("--file-type goes with --labels and -o DIR")
    if file:
        check_shape_path(file, "a mesh or the exact mean", [f".{each}" for each in _FILE_TYPES])
        suffix = file.suffix.lower()
    with_meshes = bool(run.plot or ((file or folder) and suffix != ".npz"))
    if template and not with_meshes:
        raise KdcliError("--template is for the mean's mesh; add -o FILE.ply, or --plot")
    averaging = Averaging.of(run.paths, template, column, run.settings, run.resources)
    files, write = [file] if file else [], folder.write if folder else write_bytes
    if folder:
        names = numbered_apart([safe_name(f"{name}{suffix}") for name in averaging.groups])
        files = folder.reserve(names, averaging.marks())
    means = averaging.means(with_meshes, run.resources, exact=suffix == ".npz")
    for file, mean in zip(files, means.values(), strict=False):
        if mean.mesh and suffix != ".npz":
            write(file, encoded(file, mean.mesh))
            form = describe_kind(mean.mesh.kind)
            form += f", at D = {mean.mesh_distance:.3g} from the exact one"
        else:
            write(file, archive_bytes(mean.arrays()))
            form = f"{mean.shape.count} atoms"
        note(f"{file} holds the mean of {len(mean.labels)} shapes as {form}")
    if run.plot:
        from kdcli.output.plots.fit import plot_means

        plot_means(run.plot, means, run.sides, run.exaggerate)
    records, groups = [], []
    for name, mean in means.items():
        medoid = np.arange(len(mean.labels)) == mean.distances.argmin()
        own = records_of(file=mean.labels, distance=mean.distances, medoid=medoid)
        groups.append({"members": own, "medoid": mean.medoid, "atoms": mean.shape.count})
        groups[-1] |= {"mesh_distance": mean.mesh_distance} if mean.mesh else {}
        if run.destination.format == "table":
            own = sorted(own, key=lambda record: record["distance"])
        records += own if name is None else [record | {"group": name} for record in own]
    named = [{"name": name, **each} for name, each in zip(means, groups, strict=True)]
    document = groups[0] if None in means else {"groups": named}
    write_records(run.destination, records, document, mean.settings)
