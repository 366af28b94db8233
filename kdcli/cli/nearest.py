"""kdcli nearest"""

from pathlib import Path
from typing import Any

import click
import numpy as np

from kdcli.cli import options
from kdcli.cli.base import COUNT, SHAPES, option
from kdcli.cli.running import Run, subcommand
from kdcli.errors import listed
from kdcli.output.records import write_records
from kdcli.output.text import fields_of
from kdcli.runtime.progress import warn

_OF_THE_COLLECTION = ("accuracy", "pseudo_f", "p_value")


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
    from kdcli.prepare.advice import POSE_ADVICE

    sheet, sides = read_sheet(**design), [queries] * bool(queries)
    found = find_neighbours([*sides, run.paths], run.settings, run.resources, top, sheet)
    test, classes, predicted, novel = found.separation, found.classes, found.predicted, found.novel
    chances = found.novelty_p
    records: list[dict[str, Any]] = []
    for (n, rank), index in np.ndenumerate(found.indices):
        record = {"query": found.queries[n], "rank": rank + 1, "neighbor": found.labels[index]}
        record["distance"] = float(found.distances[n, rank])
        record |= {"label": classes[int(index)]} if classes else {}
        if queries and predicted and novel is not None and chances is not None:
            record |= {"class": predicted[n], "novel": bool(novel[n]), "novelty_p": chances[n]}
        records.append(record)
    verdicts = [record for record in records if "class" in record and record["rank"] == 1]
    overall = fields_of(test, *_OF_THE_COLLECTION, "permutations", "largest_gap") if test else {}
    notes = []
    document = {"neighbors": records} | ({"queries": verdicts} if verdicts else {}) | overall
    if test and run.destination.format == "table":
        count = len(found.labels)
        notes = [
            f"Leave-one-out accuracy: {test.accuracy:.1%} ({round(test.accuracy * count)} of "
            f"{count}).",
            f"Do the classes differ? pseudo-F = {test.pseudo_f:.4g}, p = {test.p_value:.3g} "
            f"({test.permutations} permutations); `kdcli groups` says more.",
        ]
    elif test:
        shared = fields_of(test, *_OF_THE_COLLECTION)
        records = [record | shared for record in records]
    # Scripts count on the places of the older columns, so `novelty_p` stays the last.
    columns = sorted(records[0], key=lambda name: name == "novelty_p")
    write_records(run.destination, records, document, found.settings, columns, notes)
    if strangers := [record["query"] for record in verdicts if record["novel"]]:
        warn(
            f"{listed(strangers)}: farther from everything than nearly any member is from its "
            f"neighbour, so perhaps of none of the classes; {POSE_ADVICE}"
        )
