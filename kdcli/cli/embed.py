"""kdcli embed"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from kdcli.cli.base import FOLDER, INPUT, Command, option, output_options
from kdcli.cli.options import (
    adjust_option,
    collection_options,
    exaggerate_option,
    labels_options,
    numbers,
    paths_argument,
    plot_option,
    seed_option,
    view_option,
)
from kdcli.cli.running import Run, running
from kdcli.errors import KdcliError
from kdcli.runtime.progress import note

if TYPE_CHECKING:
    from kdcli.output.folders import OutputFolder

FORMATS = ("csv", "tsv", "npz", "npy", "json")


def _ranges(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    ranges = [part.split(":") for part in text.split(",")]
    if any(len(ends) != 2 for ends in ranges):
        raise click.BadParameter("write LOW:HIGH for all axes, or one for each, as in -1:1,0:2,0:5")
    return [numbers(ends) for ends in ranges]


@click.command(
    "embed",
    cls=Command,
    examples=[
        "kdcli embed sample_data/solids -o solids.npz",
        (
            "A new shape in that basis",
            "kdcli embed sample_data/solids/ring_1.obj --like solids.npz -o new.npz",
        ),
        (
            "A morphospace",
            "kdcli embed sample_data/outlines --dim 2 -o scores.csv --plot map.png "
            "--labels sample_data/labels/outlines.csv",
        ),
    ],
)
@paths_argument
@option(
    "--method",
    type=click.Choice(["mercer", "fourier", "pca"]),
    group="Embedding",
    help="pca gives the collection's principal axes, and is the default with --dim, --axes or "
    "--adjust. Otherwise: mercer for the Gaussian up to 3-D, fourier for other kernels with a "
    "spectrum.",
)
@option(
    "--dim",
    type=click.IntRange(1),
    metavar="N",
    group="Embedding",
    help="The length of each vector. Default: what tol needs, or 4096 for fourier.",
)
@option(
    "--like",
    type=INPUT,
    metavar="FILE.npz",
    group="Embedding",
    help="Use this embedding's settings, alignment, and basis or axes.",
)
@option(
    "--box",
    callback=_ranges,
    metavar="LOW:HIGH[,...]",
    group="Embedding",
    help="Where the mercer basis holds: one range, or one for each axis. "
    "Default: the shapes' box, grown by σ.",
)
@seed_option("Embedding", "the fourier features", None)
@option(
    "--axes",
    type=FOLDER,
    metavar="DIR",
    group="Morphospace",
    help="Write the shapes at two standard deviations either way along the first two axes, "
    "or as many as --dim, up to six.",
)
@labels_options("Morphospace", "Its groups colour the plot.")
@adjust_option("Morphospace")
@collection_options
@plot_option("the morphospace")
@view_option
@exaggerate_option
@output_options(*FORMATS)
@running()
def command(
    run: Run,
    method: str | None,
    dim: int | None,
    like: Path | None,
    box: Any,
    seed: int | None,
    axes: "OutputFolder | None",
    labels: Path | None,
    by: str | None,
    adjust: str | None,
    plot: Path | None,
    sides: list[str],
    exaggerate: float,
) -> None:
    """Give each shape a vector, or its place in a morphospace.

    The distance between two vectors is D. Only .npz keeps the basis or axes and the settings, for
    --like, matrix, nearest, cluster and groups. Stored embeddings among the inputs are joined.
    """
    from kdcli.analysis.covariates import read_terms
    from kdcli.analysis.morphospace import axis_mark, embed_adjusted, shapes_along_axes
    from kdcli.analysis.sheets import NoSuchColumn, read_labels
    from kdcli.embedding.request import Request
    from kdcli.output.embeddings import plot_embedding, summary, write_embedding
    from kdcli.output.shapes import encoded, suffix_for

    destination, terms, column = run.destination, read_terms(labels, adjust), None
    if terms and by is None:
        with suppress(NoSuchColumn):  # The table may be there for its covariates alone.
            column = read_labels(labels, "label") if plot else None
    else:
        column = read_labels(labels, by)
    if destination.is_terminal and not (plot or axes):
        raise KdcliError("name a file for the vectors, as in -o shapes.npz")
    if (column or exaggerate != 1) and not plot:
        what = "--labels colours" if column else "--exaggerate changes only"
        raise KdcliError(f"{what} the picture; add --plot FILE")
    request = Request(
        method or ("pca" if axes or terms else None), dim, seed, box, destination.format == "npz"
    )
    embedding, collection = embed_adjusted(
        run.paths, run.settings, run.resources, request, like, terms
    )
    groups = column.of(embedding.labels, unknown="not in the sheet") if column else None
    ends = {}
    if axes:
        if not (collection and request.wants_axes):
            raise KdcliError("--axes goes with --method pca, on shape files and without --like")
        ends = shapes_along_axes(collection, embedding.features, dim, run.resources)
        names = [name + suffix_for(end.shape) for name, end in ends.items()]
        for file, end in zip(
            axes.reserve(names, [axis_mark(collection)]), ends.values(), strict=True
        ):
            axes.write(
                file, encoded(file, end.shape, arrays={"difference": np.asarray(end.difference)})
            )
    if plot:
        plot_embedding(plot, embedding, groups, collection, [*ends.values()], sides, exaggerate)
    if not destination.is_terminal:
        write_embedding(destination, embedding)
    note(summary(embedding))
