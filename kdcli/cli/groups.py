"""kdcli groups"""

from pathlib import Path
from typing import Any

import click

from kdcli.cli.base import OUTPUT, Command, option, output_options
from kdcli.cli.options import (
    MANY_SIGMAS,
    RECORD_FORMATS,
    caption,
    cluster_options,
    directory_options,
    listed,
    measuring_options,
    paths_argument,
    plot_option,
    seed_option,
)
from kdcli.cli.sheets import labels_options, strata_option
from kdcli.errors import KdcliError


@click.command(
    "groups",
    cls=Command,
    examples=[
        "kdcli groups sample_data/solids --labels sample_data/labels/solids.csv",
        (
            "From raw scans: at which σ do two species differ, and where?",
            "kdcli groups sample_data/specimens --labels sample_data/specimens.csv --by species "
            "--align similarity --mirror auto -s 0.2,0.4 --witness where.ply --plot groups.png",
        ),
    ],
)
@paths_argument
@labels_options("Groups", "It gives each shape's group.", required=True)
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
    help="Write the mean shape as PLY or VTK, with the difference between two groups and its "
    "p-value at each vertex.",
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
@output_options(*RECORD_FORMATS)
def command(
    paths: tuple[Path, ...],
    from_file: Path | None,
    labels: Path,
    by: str | None,
    strata: str | None,
    permutations: int,
    seed: int,
    witness: Path | None,
    pair: tuple[str, str] | None,
    sigmas: list[float] | None,
    plot: Path | None,
    output: Path | None,
    format_name: str | None,
    **options: Any,
) -> None:
    """Test whether groups differ, by how much, and where."""
    from kdcli.analysis.groups import compare_groups
    from kdcli.analysis.permanova import read_sheet
    from kdcli.embedding.sources import find_sources
    from kdcli.output.atomic import check_writable
    from kdcli.output.destination import Destination
    from kdcli.output.groups import write_groups, write_map
    from kdcli.prepare.resources import open_resources
    from kdcli.settings import Settings

    scales = [Settings.of(**options, sigma=sigma) for sigma in sigmas or ()]
    scales = scales or [Settings.of(**options)]
    destination = Destination.choose(output, format_name, RECORD_FORMATS)
    if witness:
        if witness.suffix.lower() not in (".ply", ".vtk"):
            raise KdcliError(f"{witness}: the map is PLY or VTK; end the name in .ply or .vtk")
        check_writable(witness)
    elif pair:
        raise KdcliError("--pair chooses the groups for --witness; every pair is tested anyway")
    sheet = read_sheet(labels, by, strata, permutations, seed)
    assert sheet
    with open_resources(scales[0]) as resources:
        sources = find_sources(listed(paths, from_file), scales[0], resources)
        if len(sources) == 1 and isinstance(only := sources[0], Path):
            _refuse_a_matrix(only)
        test = compare_groups(sources, scales, resources, sheet, pair or bool(witness), bool(plot))
    if witness and test.witness:
        write_map(witness, test.witness)
    if plot:
        from kdcli.output.plots.groups import groups_plot

        groups_plot(plot, test, caption(test.settings))
    write_groups(destination, test)


def _refuse_a_matrix(path: Path) -> None:
    from kdcli.formats.own_outputs import earlier_output

    if earlier_output(path) in ("a matrix", "a table of pairs"):
        raise KdcliError(
            f"{path}: this holds distances, and groups needs the shapes; give it their folder, "
            "or an .npz from `kdcli embed --method pca`"
        )
