"""kdcli mean"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from kdcli.cli.base import FOLDER_IF_LABELLED, INPUT, Command, format_option, option
from kdcli.cli.options import (
    RECORD_FORMATS,
    collection_options,
    exaggerate_option,
    labels_options,
    paths_argument,
    plot_option,
    view_option,
)
from kdcli.cli.running import Run, running
from kdcli.errors import KdcliError
from kdcli.runtime.progress import note

if TYPE_CHECKING:
    from kdcli.output.folders import OutputFolder

_FILE_TYPES = ("ply", "obj", "vtk", "npz")


@click.command(
    "mean",
    cls=Command,
    examples=[
        ("A mesh to look at", "kdcli mean sample_data/solids --glob 'star*' -o star.ply"),
        ("The exact mean, to measure against", "kdcli mean sample_data/solids -o mean.npz"),
        "kdcli compare mean.npz sample_data/solids/ring_1.obj",
    ],
)
@paths_argument
@option(
    "--template",
    type=INPUT,
    metavar="FILE",
    group="Mean",
    help="The shape that is bent to the mean to make its mesh. Default: the medoid.",
)
@labels_options("Mean", "Gives one mean for each group, all in one frame.")
@collection_options
@option(
    "-o",
    "--output",
    "place",
    type=FOLDER_IF_LABELLED,
    metavar="FILE",
    help="Write the mean as a mesh or curve (.ply, .obj, .vtk), or exactly (.npz). With --labels "
    "this is a directory. Distances to the mean are printed either way.",
)
@option(
    "--file-type",
    type=click.Choice(_FILE_TYPES, case_sensitive=False),
    help="With --labels, the type of the files in the directory. Default: ply.",
)
@plot_option("the mean's mesh")
@view_option
@exaggerate_option
@format_option(RECORD_FORMATS, "For the distances that are printed.")
@running()
def command(
    run: Run,
    template: Path | None,
    labels: Path | None,
    by: str | None,
    place: "Path | OutputFolder | None",
    file_type: str | None,
    plot: Path | None,
    sides: list[str],
    exaggerate: float,
) -> None:
    """The mean shape, and each member's distance to it."""
    from kdcli.analysis.mean import Averaging
    from kdcli.analysis.sheets import read_labels
    from kdcli.files.names import numbered_apart, safe_name
    from kdcli.output.atomic import write_bytes
    from kdcli.output.means import mean_bytes, write_distances
    from kdcli.output.shapes import check_shape_path
    from kdcli.prepare.checks import describe_kind

    column, suffix = read_labels(labels, by), f".{file_type or 'ply'}"
    if file_type and not (place and column):
        raise KdcliError("--file-type goes with --labels and -o DIR")
    if exaggerate != 1 and not plot:
        raise KdcliError("--exaggerate changes only the picture; add --plot FILE")
    if isinstance(place, Path):
        check_shape_path(place, "a mesh or the exact mean", [f".{each}" for each in _FILE_TYPES])
        suffix = place.suffix.lower()
    with_meshes = bool(plot or (place and suffix != ".npz"))
    if template and not with_meshes:
        raise KdcliError("--template is for the mean's mesh; add -o FILE.ply, or --plot")
    averaging = Averaging.of(run.paths, template, column, run.settings, run.resources)
    files, write = [place] if isinstance(place, Path) else [], write_bytes
    if place and not isinstance(place, Path):
        names = numbered_apart([safe_name(f"{name}{suffix}") for name in averaging.groups])
        files, write = place.reserve(names, averaging.marks()), place.write  # type: ignore[assignment]
    means = averaging.means(with_meshes, run.resources, exact=suffix == ".npz")
    for file, mean in zip(files, means.values(), strict=False):
        write(file, mean_bytes(file, mean))
        form = f"{mean.shape.count} atoms"
        if mean.mesh and suffix != ".npz":
            form = describe_kind(mean.mesh.kind)
            form += f", at D = {mean.mesh_distance:.3g} from the exact one"
        note(f"{file} holds the mean of {len(mean.labels)} shapes as {form}")
    if plot:
        from kdcli.output.plots.fit import plot_means

        plot_means(plot, means, sides, exaggerate)
    write_distances(run.destination, means)
