"""kdcli embed"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import numpy as np

from kdcli.cli import options
from kdcli.cli.base import COUNT, FOLDER, INPUT, option
from kdcli.cli.running import Run, subcommand
from kdcli.errors import KdcliError
from kdcli.output.shapes import encoded, suffix_for
from kdcli.runtime.progress import note


def _ranges(text: str) -> list[list[float]]:
    ranges = [part.split(":") for part in text.split(",")]
    if any(len(ends) != 2 for ends in ranges):
        raise click.BadParameter("write LOW:HIGH for all axes, or one for each, as in -1:1,0:2,0:5")
    return [options.numbers(ends) for ends in ranges]


@subcommand(
    "embed",
    options.PATHS,
    "Embedding",
    option(
        "--method mercer|fourier|pca",
        "pca gives the collection's principal axes, and is the default with --dim, --axes or "
        "--adjust. Otherwise: mercer for the Gaussian up to 3-D, fourier for other kernels with a "
        "spectrum.",
    ),
    option(
        "--dim N", "The length of each vector. Default: what tol needs, or 4096 for fourier.", COUNT
    ),
    option(
        "--like FILE.npz", "Use this embedding's settings, alignment, and basis or axes.", INPUT
    ),
    option(
        "--box LOW:HIGH[,...]",
        "Where the mercer basis holds: one range, or one for each axis. "
        "Default: the shapes' box, grown by σ.",
        _ranges,
    ),
    options.seed("the fourier features", None),
    "Morphospace",
    option(
        "--axes DIR",
        "Write the shapes at two standard deviations either way along the first two axes, "
        "or as many as --dim, up to six.",
        FOLDER,
    ),
    *options.labels("Its groups colour the plot."),
    options.ADJUST,
    *options.COLLECTION,
    "Output",
    options.plot("the morphospace"),
    options.VIEW,
    options.EXAGGERATE,
    *options.output(("csv", "tsv", "npz", "npy", "json")),
)
def command(
    run: Run,
    like: Path | None,
    labels: Path | None,
    by: str | None,
    adjust: str | None,
    **asked: Any,
) -> None:
    """Give each shape a vector, or its place in a morphospace.

    The distance between two vectors is D. Only .npz keeps the basis or axes and the settings, for
    --like, matrix, nearest, cluster and groups. Stored embeddings among the inputs are joined.

    Examples:
      kdcli embed sample_data/solids -o solids.npz
      # A new shape in that basis
      kdcli embed sample_data/solids/ring_1.obj --like solids.npz -o new.npz
      # A morphospace
      kdcli embed sample_data/outlines --dim 2 -o scores.csv --plot map.png \
        --labels sample_data/labels/outlines.csv
    """
    from kdcli.analysis.covariates import read_terms
    from kdcli.analysis.morphospace import axis_mark, embed_adjusted, shapes_along_axes
    from kdcli.analysis.sheets import NoSuchColumn, read_labels
    from kdcli.embedding.request import Request
    from kdcli.output.embeddings import summary, write_embedding

    destination, plot, axes = run.destination, run.plot, run.folder
    terms, column = read_terms(labels, adjust), None
    if terms and by is None:
        with suppress(NoSuchColumn):  # The table may be there for its covariates alone.
            column = read_labels(labels, "label") if plot else None
    else:
        column = read_labels(labels, by)
    if destination.is_terminal and not (plot or axes):
        raise KdcliError("name a file for the vectors, as in -o shapes.npz")
    if column and not plot:
        raise KdcliError("--labels colours the picture; add --plot FILE")
    if axes or terms:
        asked["method"] = asked["method"] or "pca"
    request = Request(**asked, keeps_axes=destination.format == "npz")
    embedding, collection = embed_adjusted(
        run.paths, run.settings, run.resources, request, like, terms
    )
    groups = column.of(embedding.labels, unknown="not in the sheet") if column else None
    ends = {}
    if axes:
        if not (collection and request.wants_axes):
            raise KdcliError("--axes goes with --method pca, on shape files and without --like")
        ends = shapes_along_axes(collection, embedding.features, request.dim, run.resources)
        names = [name + suffix_for(end.shape) for name, end in ends.items()]
        files = axes.reserve(names, [axis_mark(collection)])
        for file, end in zip(files, ends.values(), strict=True):
            arrays = {"difference": np.asarray(end.difference)}
            axes.write(file, encoded(file, end.shape, arrays=arrays))
    if plot:
        from kdcli.output.plots.morphospace import plot_embedding

        plot_embedding(
            plot, embedding, groups, collection, [*ends.values()], run.sides, run.exaggerate
        )
    if not destination.is_terminal:
        write_embedding(destination, embedding)
    note(summary(embedding))
