"""kdcli groups"""

from pathlib import Path
from typing import Any

from kdcli.cli import options
from kdcli.cli.base import COUNT, OUTPUT, option
from kdcli.cli.running import Run, subcommand
from kdcli.errors import KdcliError


@subcommand(
    "groups",
    options.PATHS,
    "Groups",
    *options.labels("It gives each shape's group."),
    option(
        "--along COLUMN",
        "In place of --by, a column of numbers: does shape change with it? Every table has the "
        "column `size`, the logarithm of the radius as scanned.",
    ),
    options.ADJUST,
    options.STRATA,
    option(
        "--permutations N",
        "How many times the labels are shuffled. Default: 999.",
        COUNT,
        default=999,
    ),
    options.seed("the shuffles"),
    option(
        "--witness FILE",
        "Write the mean shape as PLY or VTK, with the difference between two groups, or over "
        "the range of --along, and its p-value at each vertex.",
        OUTPUT,
    ),
    option("--pair A B", "The two groups that --witness compares, if there are more.", nargs=2),
    *options.settings(*options.MEASURING, sigma=options.MANY_SIGMAS),
    *options.MANY_FILES,
    "Output",
    options.plot("the morphospace, with any list of σ and any witness,"),
    options.VIEW,
    *options.output(),
)
def command(run: Run, witness: Path | None, pair: tuple[str, str] | None, **design: Any) -> None:
    """Test whether groups differ, by how much, and where.

    Examples:
      kdcli groups sample_data/solids --labels sample_data/labels/solids.csv
      # Do they still differ, once sex and size are allowed for?
      kdcli groups sample_data/specimens --labels sample_data/specimens.csv --by species \
        --align similarity --mirror auto -s 0.2 --adjust sex,size
      # From raw scans: at which σ do two species differ, and where?
      kdcli groups sample_data/specimens --labels sample_data/specimens.csv --by species \
        --align similarity --mirror auto -s 0.2,0.4 --witness where.ply --plot groups.png
    """
    from kdcli.analysis.design import read_sheet
    from kdcli.analysis.groups import compare_groups
    from kdcli.output.groups import write_groups, write_map
    from kdcli.output.shapes import WITNESS_SUFFIXES, check_shape_path

    if witness:
        check_shape_path(witness, "the map", WITNESS_SUFFIXES)
    elif pair:
        raise KdcliError("--pair A B chooses the groups for --witness; all pairs are tested anyway")
    sheet = read_sheet(**design)
    if sheet is None:
        raise KdcliError("name the table of specimens with --labels, or test --along size")
    mapped = pair or bool(witness)
    test = compare_groups(run.paths, run.scales, run.resources, sheet, mapped, bool(run.plot))
    if witness and test.witness:
        write_map(witness, test.witness)
    if run.plot:
        from kdcli.output.plots.groups import groups_plot

        groups_plot(run.plot, test, run.sides)
    write_groups(run.destination, test)
