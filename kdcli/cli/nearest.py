"""kdcli nearest"""

from pathlib import Path

import click

from kdcli.cli.base import SHAPES, Command, option, output_options
from kdcli.cli.options import (
    RECORD_FORMATS,
    collection_options,
    labels_options,
    seed_option,
    strata_option,
)
from kdcli.cli.running import Run, running


@click.command(
    "nearest",
    cls=Command,
    examples=[
        "kdcli nearest sample_data/solids/ring_1.obj --in sample_data/solids --top 3",
        (
            "How often is the nearest shape of the same class?",
            "kdcli nearest --in sample_data/solids --top 1 --labels sample_data/labels/solids.csv",
        ),
    ],
)
@click.argument("queries", nargs=-1, type=SHAPES, metavar="[QUERY]...")
@option(
    "--in",
    "paths",
    type=SHAPES,
    multiple=True,
    metavar="PATH",
    group="Neighbours",
    help="The collection to search; --from-file adds to it. May be repeated.",
)
@option(
    "--top",
    type=click.IntRange(1),
    default=5,
    metavar="K",
    group="Neighbours",
    help="How many neighbours to list. Default: 5.",
)
@labels_options("Neighbours", "Gives each query a class, and says how reliable that is.")
@strata_option("Neighbours")
@seed_option("Neighbours", "the permutation test")
@collection_options
@output_options(*RECORD_FORMATS)
@running("name the collection to search with --in PATH")
def command(
    run: Run,
    queries: tuple[Path, ...],
    top: int,
    labels: Path | None,
    by: str | None,
    strata: str | None,
    seed: int,
) -> None:
    """Find the nearest shapes to each query, or to each other."""
    from kdcli.analysis.design import read_sheet
    from kdcli.analysis.neighbours import find_neighbours
    from kdcli.output.neighbours import write_neighbours

    sheet, sides = read_sheet(labels, by, strata, seed=seed), [queries] * bool(queries)
    found = find_neighbours([*sides, run.paths], run.settings, run.resources, top, sheet)
    write_neighbours(run.destination, found, bool(queries))
