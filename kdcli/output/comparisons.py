"""What `compare` prints: a row for each pair at each σ."""

import math
from collections.abc import Mapping, Sequence

from kdcli.measure.pair import Comparison
from kdcli.output.destination import Destination
from kdcli.output.records import write_facts, write_rows
from kdcli.output.text import caption, digits_of
from kdcli.runtime.progress import note

Row = tuple[Comparison, Mapping[str, float]]  # with the results of --permutations, if any

_TEST_NAMES = {"p_value": "p-value", "unbiased_squared_distance": "unbiased D², normalised"}
# Every row has the same fields. These come first, and are all that a terminal shows.
_OF_ONE = (
    "distance",
    "squared_distance",
    "kappa_aa",
    "kappa_bb",
    "kappa_ab",
    "cosine",
    "error_bound",
)
_OF_SCALES = ("sigma", "distance", "cosine")
_OF_MANY = ("a", "b", "distance", "cosine", "norm_a", "norm_b", "sigma")


def write_comparisons(
    destination: Destination, rows: Sequence[Row], squared: bool, many: bool
) -> None:
    """`many` says that the rows are of several pairs, or could have been."""
    records = [{**result._asdict(), **test} for result, test in rows]
    (first, test), alone = rows[0], len(rows) == 1 and not many
    if alone and first.transform is not None and destination.format not in ("table", "json"):
        text = "; ".join(" ".join(f"{x:.9g}" for x in row) for row in first.transform[:-1])
        note(f"the rows [R t] that take B to A{', mirrored' * first.mirrored}: {text}")
    # One bare number would leave a test out.
    if alone and (destination.format == "table" or (destination.format == "text" and not test)):
        plain = repr(first.value(squared))
        write_facts(destination, _facts(first, test, squared), document={}, plain=plain)
        return
    leading = [*(_OF_ONE if alone else _OF_MANY if many else _OF_SCALES), *test]
    if squared and not alone:
        leading[leading.index("distance")] = "squared_distance"
    rest = [name for name in ("mirrored", *records[0]) if name not in ("transform", "settings")]
    columns = leading if destination.format == "table" else [*dict.fromkeys(leading + rest)]
    write_rows(
        destination,
        columns,
        ([record[name] for name in columns] for record in records),
        document=records[0] if alone else records,
        digits=digits_of(first.settings),
    )


def _facts(result: Comparison, test: Mapping[str, float], squared: bool) -> list[tuple[str, str]]:
    facts = [
        ("D²" if squared else "D", f"{result.value(squared):.{_sound_digits(result, squared)}g}"),
        ("error in D", f"at most {result.error_bound:.1g}"),
        ("norm of A", f"{result.norm_a:.4g}"),
        ("norm of B", f"{result.norm_b:.4g}"),
        *([("cosine", f"{result.cosine:.4f}")] if result.cosine is not None else []),
        *((_TEST_NAMES[name], f"{number:.4g}") for name, number in test.items()),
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
