"""kdcli cluster"""

from kdcli.cli import options
from kdcli.cli.base import COUNT, option
from kdcli.cli.running import Run, subcommand
from kdcli.output.text import caption, records_of


@subcommand(
    "cluster",
    options.PATHS,
    "Clusters",
    option("--clusters N", "How many to find.", COUNT, required=True),
    options.seed("the starts"),
    *options.COLLECTION,
    "Output",
    options.plot("a labelled map"),
    *options.output(),
)
def command(run: Run, clusters: int, seed: int) -> None:
    """Find clusters of like shapes, and a central member of each.

    Examples:
      kdcli cluster sample_data/solids --clusters 3
      # With a map
      kdcli cluster sample_data/outlines --clusters 3 -o groups.csv --plot groups.png
    """
    from kdcli.analysis.clusters import find_clusters
    from kdcli.output.records import write_records

    found = find_clusters(run.paths, run.settings, run.resources, clusters, seed, bool(run.plot))
    central = found.central.tolist()
    if run.plot and found.scores:
        from kdcli.output.plots.scatter import shape_map

        names = [f"cluster {number}" for number in found.assignments]
        shape_map(run.plot, found.scores, found.labels, names, caption(found.settings), central)
    records = records_of(
        file=found.labels,
        cluster=found.assignments,
        distance=found.distances,
        central=[n in central for n in range(len(found.labels))],
    )
    if run.destination.format == "table":
        records.sort(key=lambda record: (record["cluster"], record["distance"]))
    document = {"members": records, "central": [found.labels[n] for n in central]}
    write_records(run.destination, records, document, found.settings)
