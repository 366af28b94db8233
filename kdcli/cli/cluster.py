"""kdcli cluster"""

from pathlib import Path

import click

from kdcli.cli.base import Command, option, output_options
from kdcli.cli.options import (
    RECORD_FORMATS,
    collection_options,
    paths_argument,
    plot_option,
    seed_option,
)
from kdcli.cli.running import Run, running
from kdcli.output.text import caption, records_of


@click.command(
    "cluster",
    cls=Command,
    examples=[
        "kdcli cluster sample_data/solids --clusters 3",
        (
            "With a map",
            "kdcli cluster sample_data/outlines --clusters 3 -o groups.csv --plot groups.png",
        ),
    ],
)
@paths_argument
@option(
    "--clusters",
    type=click.IntRange(1),
    required=True,
    metavar="N",
    group="Clusters",
    help="How many to find.",
)
@seed_option("Clusters", "the starts")
@collection_options
@plot_option("a labelled map")
@output_options(*RECORD_FORMATS)
@running()
def command(run: Run, clusters: int, seed: int, plot: Path | None) -> None:
    """Find clusters of like shapes, and a central member of each."""
    from kdcli.analysis.clusters import find_clusters
    from kdcli.output.records import write_records

    found = find_clusters(run.paths, run.settings, run.resources, clusters, seed, bool(plot))
    central = found.central.tolist()
    if plot and found.scores:
        from kdcli.output.plots.scatter import shape_map

        names = [f"cluster {number}" for number in found.assignments]
        shape_map(plot, found.scores, found.labels, names, caption(found.settings), central)
    records = records_of(
        file=found.labels,
        cluster=found.assignments,
        distance=found.distances,
        central=[n in central for n in range(len(found.labels))],
    )
    if run.destination.format == "table":
        records.sort(key=lambda record: (record["cluster"], record["distance"]))
    document = {"members": records, "central": [found.labels[n] for n in central]}
    write_records(run.destination, records, found.settings, document)
