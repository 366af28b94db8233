"""kdcli nearest"""

from pathlib import Path
from typing import Any

import click

from kdcli.cli import options
from kdcli.cli.base import COUNT, SHAPES, option
from kdcli.cli.running import Run, subcommand


@subcommand(
    "nearest",
    click.Argument(["queries"], nargs=-1, type=SHAPES, metavar="[QUERY]..."),
    "Neighbours",
    option(
        "--in PATH",
        "The collection to search; --from-file adds to it. May be repeated.",
        SHAPES,
        "paths",
        multiple=True,
    ),
    option("--top K", "How many neighbours to list. Default: 5.", COUNT, default=5),
    *options.labels("Gives each query a class, and says how reliable that is."),
    options.STRATA,
    options.seed("the permutation test"),
    *options.COLLECTION,
    *options.output(),
    if_no_paths="name the collection to search with --in PATH",
)
def command(run: Run, queries: tuple[Path, ...], top: int, **design: Any) -> None:
    """Find the nearest shapes to each query, or to each other.

    Examples:
      kdcli nearest sample_data/solids/ring_1.obj --in sample_data/solids --top 3
      # How often is the nearest shape of the same class?
      kdcli nearest --in sample_data/solids --top 1 --labels sample_data/labels/solids.csv
    """
    from kdcli.analysis.design import read_sheet
    from kdcli.analysis.neighbours import find_neighbours
    from kdcli.output.neighbours import write_neighbours

    sheet, sides = read_sheet(**design), [queries] * bool(queries)
    found = find_neighbours([*sides, run.paths], run.settings, run.resources, top, sheet)
    write_neighbours(run.destination, found, bool(queries))
