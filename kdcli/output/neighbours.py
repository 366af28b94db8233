"""The results of `nearest`."""

from typing import Any

import numpy as np

from kdcli.analysis.neighbours import Neighbours
from kdcli.messages import listed
from kdcli.output.destination import Destination
from kdcli.output.records import write_records
from kdcli.output.text import fields_of
from kdcli.prepare.advice import POSE_ADVICE
from kdcli.runtime.progress import warn

_OF_THE_COLLECTION = ("accuracy", "pseudo_f", "p_value")
_ONLY_IN_JSON = ("permutations", "largest_gap")


def write_neighbours(destination: Destination, found: Neighbours, queried: bool) -> None:
    """`queried` is false if the queries are the collection's own members."""
    test, classes, predicted, novel = found.separation, found.classes, found.predicted, found.novel
    chances = found.novelty_p
    records: list[dict[str, Any]] = []
    for (n, rank), index in np.ndenumerate(found.indices):
        record = {"query": found.queries[n], "rank": rank + 1, "neighbor": found.labels[index]}
        record["distance"] = float(found.distances[n, rank])
        record |= {"label": classes[int(index)]} if classes else {}
        if queried and predicted and novel is not None and chances is not None:
            record |= {"class": predicted[n], "novel": bool(novel[n]), "novelty_p": chances[n]}
        records.append(record)
    verdicts = [record for record in records if "class" in record and record["rank"] == 1]
    overall = fields_of(test, *_OF_THE_COLLECTION, *_ONLY_IN_JSON) if test else {}
    notes = []
    document = {"neighbors": records} | ({"queries": verdicts} if verdicts else {}) | overall
    if test and destination.format == "table":
        count = len(found.labels)
        notes = [
            f"Leave-one-out accuracy: {test.accuracy:.1%} ({round(test.accuracy * count)} of "
            f"{count}).",
            f"Do the classes differ? pseudo-F = {test.pseudo_f:.4g}, p = {test.p_value:.3g} "
            f"({test.permutations} permutations); `kdcli groups` says more.",
        ]
    elif test:
        shared = fields_of(test, *_OF_THE_COLLECTION)
        # Scripts count on the places of the older columns, so `novelty_p` stays the last.
        records = [
            dict(sorted((record | shared).items(), key=lambda column: column[0] == "novelty_p"))
            for record in records
        ]
    write_records(destination, records, document, found.settings, notes=notes)
    if strangers := [record["query"] for record in verdicts if record["novel"]]:
        warn(
            f"{listed(strangers)}: farther from everything than nearly any member is from its "
            f"neighbour, so perhaps of none of the classes; {POSE_ADVICE}"
        )
