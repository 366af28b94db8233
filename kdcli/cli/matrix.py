"""kdcli matrix"""

from pathlib import Path

from kdcli.cli import options
from kdcli.cli.base import SHAPES, option
from kdcli.cli.running import Run, subcommand
from kdcli.runtime.progress import warn


@subcommand(
    "matrix",
    options.PATHS,
    *options.COLLECTION,
    "Files",
    option(
        "--against PATH",
        "Compare with these, as columns, not with each other. May be repeated.",
        SHAPES,
        multiple=True,
    ),
    "Output",
    option("--squared", "Write D²."),
    option("--gram", "Write the inner products κ."),
    option("--cosine", "Write κ over both norms."),
    options.plot("a clustered heat map"),
    *options.output(("csv", "tsv", "npy", "condensed", "long", "phylip", "json", "table")),
)
def command(run: Run, against: tuple[Path, ...], squared: bool, gram: bool, cosine: bool) -> None:
    """All the distances among many shapes.

    Each PATH is a shape file, a directory of them, or a stored embedding.

    Examples:
      kdcli matrix sample_data/solids
      # To a file, with a picture
      kdcli matrix sample_data/outlines -s 0.3 -o d.csv --plot d.png
      # For SciPy's linkage
      kdcli matrix sample_data/clouds --format condensed -o d.npy
    """
    from kdcli.analysis.sources import matrix_of, open_sides
    from kdcli.measure.matrix import quantity_of
    from kdcli.output.matrices import Matrix, check_matrix_destination, write_matrix

    destination, quantity = run.destination, quantity_of(squared, gram, cosine)
    check_matrix_destination(destination, 0, 0, not against, quantity)
    sides = [run.paths, against] if against else [run.paths]
    opened = open_sides(sides, run.settings, run.resources)
    check_matrix_destination(destination, opened.sides[0], opened.sides[-1], not against, quantity)
    found = matrix_of(opened, run.resources)
    if len(found.labels) == 1:
        warn("there is only one shape; if its file holds several, add --split or --split-by")
    labels = found.labels[found.rows], found.labels[found.columns]
    strips = [found.whole(quantity, copies=4)] if run.plot else found.strips(quantity)
    matrix = Matrix(
        *labels, strips, found.error_in(quantity), found.settings, quantity, found.square
    )
    if run.plot:
        from kdcli.output.plots.heat import heat_map

        heat_map(run.plot, matrix)
    if destination.format == "table":
        from kdcli.output.matrix_table import show_matrix

        show_matrix(destination, matrix)
    else:
        write_matrix(destination, matrix)
