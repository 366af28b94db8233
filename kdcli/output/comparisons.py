"""What `compare` prints: a row for each pair at each σ."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kdcli.measure.pair import Comparison
from kdcli.output.atomic import write_bytes
from kdcli.output.destination import Destination
from kdcli.output.records import Facts, write_facts, write_records
from kdcli.output.text import caption
from kdcli.runtime.progress import note

Row = tuple[Comparison, Mapping[str, float]]  # with the results of --permutations, if any

_TEST_NAMES = {"p_value": "p-value", "unbiased_squared_distance": "unbiased D², normalised"}
_METRICS = ("hausdorff", "hd95", "mean_distance", "surface_dice")
_SCORES = ("dice", "false_parts", "missed_parts", *_METRICS)
_KAPPAS = ("kappa_aa", "kappa_bb", "kappa_ab")
# Every row has the same fields. These come first, and are all that a terminal shows.
_OF_ONE = ("distance", "squared_distance", *_KAPPAS, "cosine", "error_bound")
_OF_SCALES = ("sigma", "distance", "cosine")
_OF_MANY = ("a", "b", "distance", "cosine", "norm_a", "norm_b", "sigma")


def write_comparisons(
    destination: Destination, rows: Sequence[Row], squared: bool, many: bool
) -> None:
    """`many` says that the rows are of several pairs, or could have been."""
    records = [{**result._asdict(), **test} for result, test in rows]
    # A score that no row has gets no column.
    scores = [name for name in _SCORES if any(record[name] is not None for record in records)]
    unused = {*_SCORES} - {*scores} | (set() if many else {"case", "region"})
    records = [{name: row[name] for name in row if name not in unused} for row in records]
    (first, test), alone = rows[0], len(rows) == 1 and not many
    if alone and first.transform is not None and destination.format not in ("table", "json"):
        text = "; ".join(" ".join(f"{x:.9g}" for x in row) for row in first.transform[:-1])
        note(f"the rows [R t] that take B to A{', mirrored' * first.mirrored}: {text}")
    # One bare number would leave a test or the metrics out.
    if alone and destination.format == "text" and not (test or set(_METRICS) & set(scores)):
        write_bytes(destination.path, f"{first.value(squared)!r}\n".encode())
        return
    if alone and destination.format == "table":
        numbers = {name: records[0][name] for name in (*test, *scores)}
        write_facts(destination, _facts(first, numbers, squared), {})
        return
    leading = [*(_OF_ONE if alone else _OF_MANY if many else _OF_SCALES), *test]
    if squared and not alone:
        leading[leading.index("distance")] = "squared_distance"
    rest = [name for name in ("mirrored", *records[0]) if name not in ("transform", "settings")]
    summaries = _summaries(records, ["cosine", *scores]) if many else {}
    if scores and many and destination.format == "table":
        scale = ["sigma"] if first.sigma != rows[-1][0].sigma else []
        leading = ["case", "region", *scale, "cosine", *scores]
    columns = leading if destination.format == "table" else [*dict.fromkeys(leading + rest)]
    if many:
        records = [row | {"summary": summaries[row["region"], row["sigma"]]} for row in records]
    notes = [_sentence(each) for each in summaries.values() if each["count"] > 1]
    document = records[0] if alone else records
    write_records(destination, records, document, first.settings, columns, notes)


def _summaries(records: list[dict[str, Any]], names: list[str]) -> dict[Any, dict[str, Any]]:
    """For each region at each σ: how many were missed, and the quartiles of each score."""
    summaries: dict[Any, dict[str, Any]] = {}
    for key in dict.fromkeys((row["region"], row["sigma"]) for row in records):
        own = [row for row in records if (row["region"], row["sigma"]) == key]
        missed = sum(row["norm_b"] == 0 < row["norm_a"] for row in own)
        summaries[key] = {"region": key[0], "count": len(own), "missed": missed}
        for name in names:
            if values := [row[name] for row in own if row[name] is not None]:
                # A missed region is infinitely far, and no arithmetic can be done on infinity.
                ends = np.quantile(np.minimum(values, 1e300), [0.25, 0.5, 0.75])
                low, median, high = np.where(ends > 1e200, np.inf, ends).tolist()
                summaries[key][name] = {"median": median, "quartiles": [low, high]}
    return summaries


def _sentence(summary: Mapping[str, Any]) -> str:
    medians = ", ".join(
        "{} {:.3g} ({:.3g} to {:.3g})".format(name, own["median"], *own["quartiles"])
        for name, own in summary.items()
        if name in ("cosine", "dice", "hd95", "surface_dice")
    )
    region = f"Region {summary['region']}" if summary["region"] else "All pairs"
    return f"{region}: {summary['missed']} of {summary['count']} missed. Medians: {medians}."


def _facts(result: Comparison, test: Mapping[str, float], squared: bool) -> Facts:
    facts = [
        ("D²" if squared else "D", f"{result.value(squared):.{_sound_digits(result, squared)}g}"),
        ("error in D", f"at most {result.error_bound:.1g}"),
        ("norm of A", f"{result.norm_a:.4g}"),
        ("norm of B", f"{result.norm_b:.4g}"),
        *([("cosine", f"{result.cosine:.4f}")] if result.cosine is not None else []),
        *((_TEST_NAMES.get(name, name), f"{number:.4g}") for name, number in test.items()),
        ("measured as", caption(result.settings)),
        *[("mirrored", "yes")] * result.mirrored,
    ]
    for at, row in enumerate(() if result.transform is None else result.transform[:-1]):
        facts.append(("" if at else "B to A", " ".join(f"{x:10.6g}" for x in row.round(9) + 0.0)))
    return facts


def _sound_digits(result: Comparison, squared: bool) -> int:
    """How many digits of the value its error leaves."""
    error = max(result.error_bound, result.settings["tol"] * result.norm)
    if squared:
        error *= 2 * math.sqrt(abs(result.squared_distance)) + error
    value = abs(result.value(squared))
    return min(max(round(math.log10(value / error) + 0.5), 1), 15) if value and error else 1
