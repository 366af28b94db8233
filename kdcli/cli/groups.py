"""kdcli groups"""

from pathlib import Path

import click

from kdcli.cli.base import OUTPUT, Command, option, output_options
from kdcli.cli.options import (
    MANY_SIGMAS,
    RECORD_FORMATS,
    adjust_option,
    cluster_options,
    directory_options,
    labels_options,
    measuring_options,
    paths_argument,
    plot_option,
    seed_option,
    strata_option,
    view_option,
)
from kdcli.cli.running import Run, running
from kdcli.errors import KdcliError
from kdcli.output.text import caption


@click.command(
    "groups",
    cls=Command,
    examples=[
        "kdcli groups sample_data/solids --labels sample_data/labels/solids.csv",
        (
            "Do they still differ, once sex and size are allowed for?",
            "kdcli groups sample_data/specimens --labels sample_data/specimens.csv --by species "
            "--align similarity --mirror auto -s 0.2 --adjust sex,size",
        ),
        (
            "From raw scans: at which σ do two species differ, and where?",
            "kdcli groups sample_data/specimens --labels sample_data/specimens.csv --by species "
            "--align similarity --mirror auto -s 0.2,0.4 --witness where.ply --plot groups.png",
        ),
    ],
)
@paths_argument
@labels_options("Groups", "It gives each shape's group.")
@option(
    "--along",
    metavar="COLUMN",
    group="Groups",
    help="In place of --by, a column of numbers: does shape change with it? Every table has the "
    "column `size`, the logarithm of the radius as scanned.",
)
@adjust_option("Groups")
@strata_option("Groups")
@option(
    "--permutations",
    type=click.IntRange(1),
    default=999,
    metavar="N",
    group="Groups",
    help="How many times the labels are shuffled. Default: 999.",
)
@seed_option("Groups", "the shuffles")
@option(
    "--witness",
    type=OUTPUT,
    metavar="FILE",
    group="Groups",
    help="Write the mean shape as PLY or VTK, with the difference between two groups, or over "
    "the range of --along, and its p-value at each vertex.",
)
@option(
    "--pair",
    nargs=2,
    metavar="A B",
    group="Groups",
    help="The two groups that --witness compares, if there are more.",
)
@measuring_options(sigma=MANY_SIGMAS)
@directory_options
@cluster_options
@plot_option("the morphospace, with any list of σ and any witness,")
@view_option
@output_options(*RECORD_FORMATS)
@running()
def command(
    run: Run,
    labels: Path | None,
    by: str | None,
    along: str | None,
    adjust: str | None,
    strata: str | None,
    permutations: int,
    seed: int,
    witness: Path | None,
    pair: tuple[str, str] | None,
    plot: Path | None,
    sides: list[str],
) -> None:
    """Test whether groups differ, by how much, and where."""
    from kdcli.analysis.design import read_sheet
    from kdcli.analysis.groups import compare_groups
    from kdcli.output.groups import write_groups, write_map
    from kdcli.output.shapes import WITNESS_SUFFIXES, check_shape_path

    if witness:
        check_shape_path(witness, "the map", WITNESS_SUFFIXES)
    elif pair:
        raise KdcliError("--pair A B chooses the groups for --witness; all pairs are tested anyway")
    sheet = read_sheet(labels, by, strata, permutations, seed, along, adjust)
    if sheet is None:
        raise KdcliError("name the table of specimens with --labels, or test --along size")
    mapped = pair or bool(witness)
    test = compare_groups(run.paths, run.scales, run.resources, sheet, mapped, bool(plot))
    if witness and test.witness:
        write_map(witness, test.witness)
    if plot:
        from kdcli.output.plots.groups import groups_plot

        groups_plot(plot, test, caption(test.settings), sides)
    write_groups(run.destination, test)
