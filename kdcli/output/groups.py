"""The results of `groups`: a report that reads as a paper's would, or records for programs."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kdcli.analysis.groups import GroupTest
from kdcli.analysis.permanova import SIGNIFICANT
from kdcli.messages import listed
from kdcli.output.destination import Destination
from kdcli.output.records import write_rows
from kdcli.runtime.progress import note, warn

if TYPE_CHECKING:
    from kdcli.analysis.group_map import GroupMap

_COLUMNS = (
    *("test", "a", "b", "sigma", "r_squared", "f", "p_value", "adjusted_p_value"),
    *("accuracy", "distance", "count", "disparity"),
)
_MOST_PAIRS_SHOWN = 28
_MOST_CONFUSIONS_NAMED = 4


def write_groups(destination: Destination, test: GroupTest) -> None:
    if destination.format == "table":
        _show_report(destination, test)
        return
    rows = [[record.get(column) for column in _COLUMNS] for record in _records(test)]
    write_rows(destination, _COLUMNS, rows, document=_document(test))
    note(_finding(test))
    for caution in _cautions(test):
        warn(caution)


def write_map(path: Path, found: "GroupMap") -> None:
    from kdcli.output.colours import diverging_colours
    from kdcli.output.shapes import write_shape

    arrays = {name: getattr(found, name) for name in ("difference", "p_value", "witness")}
    colours = diverging_colours(found.difference, found.limit)
    write_shape(path, found.shape, arrays=arrays, colours=colours)


def _document(test: GroupTest) -> dict[str, Any]:
    def at_one_sigma(test: GroupTest) -> dict[str, Any]:
        names = ("sigma", "r_squared", "pseudo_f", "p_value", "accuracy", "confusion")
        return {name: getattr(test, name) for name in names} | {
            "dispersion": test.dispersion._asdict(),
            "groups": [group._asdict() for group in test.groups],
            "pairs": [pair._asdict() for pair in test.pairs],
        }

    document = at_one_sigma(test)
    if test.scales:
        scales = [at_one_sigma(each) for each in test.scales]
        document = {"p_value": test.p_value, "clearest_sigma": test.sigma, "scales": scales}
    if found := test.witness:
        document["witness"] = {
            "a": found.a,
            "b": found.b,
            "p_value": found.p_value.min(),
            "significant_share": found.significant_share,
        }
    design = test.design
    return document | {"permutations": design.permutations, "settings": test.settings}


def _records(test: GroupTest) -> Iterator[dict[str, Any]]:
    if test.scales:
        yield {"test": "scales", "p_value": test.p_value}
    for each in test.scales or [test]:
        whole = {name: getattr(each, name) for name in ("r_squared", "p_value", "accuracy")}
        records = [
            {"test": "permanova", "f": each.pseudo_f, **whole},
            {"test": "dispersion", **each.dispersion._asdict()},
            *({"test": "group", "a": group.name, **group._asdict()} for group in each.groups),
            *({"test": "pair", "f": pair.pseudo_f, **pair._asdict()} for pair in each.pairs),
        ]
        yield from (record | {"sigma": each.sigma} for record in records)


def _finding(test: GroupTest) -> str:
    count, design = len(test.labels), test.design
    where = f" at σ = {test.sigma:g}, where the evidence is strongest" if test.scales else ""
    allowing = f" allowing for the {len(test.scales)} values of σ" if test.scales else ""
    subjects = design.subjects.max() + 1
    way = {0: "between", subjects: "within"}.get(len(design.mixed), "within and between")
    how = f" {way} {subjects} subjects" if design.stratified else ""
    return (
        f"The {len(test.groups)} groups account for {test.r_squared:.1%} of the variation among "
        f"the {count} shapes{where} (PERMANOVA: R² = {test.r_squared:.3f}, pseudo-F = "
        f"{test.pseudo_f:.3g}, p = {test.p_value:.3g}{allowing}; {design.permutations} "
        f"permutations{how})."
        + ("" if test.p_value <= SIGNIFICANT else " Chance alone could give that much.")
    )


def _dispersion(test: GroupTest) -> str:
    return f"PERMDISP: F = {test.dispersion.f:.3g}, p = {test.dispersion.p_value:.3g}"


def _cautions(test: GroupTest) -> Iterator[str]:
    if test.dispersion.p_value <= SIGNIFICANT:
        by_spread = sorted(test.groups, key=lambda group: group.disparity)
        caution = (
            f"Caution: the groups differ in dispersion ({_dispersion(test)}); "
            f"{by_spread[-1].name} varies most and {by_spread[0].name} least."
        )
        if test.p_value <= SIGNIFICANT:
            caution += " The small p-value may reflect that, and not only a difference in means."
        yield caution
    if (least := test.design.least_p_value) > SIGNIFICANT:
        yield (
            f"Caution: these labels can be shuffled in so few ways that p cannot fall below about "
            f"{least:.2g}, however much the groups differ."
        )
    elif len(test.pairs) > SIGNIFICANT * (1 + test.design.permutations):
        yield (
            f"Caution: with {len(test.pairs)} pairs, no adjusted p-value can reach {SIGNIFICANT}; "
            "raise --permutations."
        )


def _classification(test: GroupTest) -> str:
    counts, right = test.confusion, test.confusion.trace()
    neighbour = "nearest neighbour" + " from another subject" * test.design.stratified
    guess = counts.sum(axis=1).max() / counts.sum()
    text = (
        f"The {neighbour} is in the same group for {right} of the {counts.sum()} shapes "
        f"({test.accuracy:.1%}; always guessing the largest group gives {guess:.1%})."
    )
    mixed = [
        (counts[a, b] + counts[b, a], test.groups[a].name, test.groups[b].name)
        for a, b in combinations(range(len(counts)), 2)
    ]
    mixed = sorted((each for each in mixed if each[0]), key=lambda each: -each[0])
    named = listed((f"{a} with {b} ({count})" for count, a, b in mixed), _MOST_CONFUSIONS_NAMED)
    return text + (f" Confused: {named}." if named else " No groups are confused.")


def _where(test: GroupTest) -> str:
    found = test.witness
    assert found
    place = "at no single place"
    if found.significant_share:
        place = f"at {found.significant_share:.1%} of the mean shape's vertices"
    return (
        f"{found.a} and {found.b} differ {place} (family-wise p ≤ {SIGNIFICANT}; the smallest is "
        f"{found.p_value.min():.3g})."
    )


def _show_report(destination: Destination, test: GroupTest) -> None:
    from rich.table import Table

    from kdcli.output.tables import literal, records_table, show

    parts: list[Any] = [literal(_finding(test), "bold")]
    if test.dispersion.p_value > SIGNIFICANT:
        parts.append(literal(f"Their dispersions do not clearly differ ({_dispersion(test)})."))
    parts += [literal(caution, "yellow") for caution in _cautions(test)]
    parts.append(literal(_classification(test)))
    if test.witness:
        parts.append(literal(_where(test)))

    def add_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        texts = [
            [str(name), *(f"{x:.3g}" if isinstance(x, float) else x for x in rest)]
            for name, *rest in rows
        ]
        parts.append(records_table(header, texts, None))
        for column in parts[-1].columns[1:]:
            column.justify, column.no_wrap = "right", True

    if test.scales:
        add_table(
            ("σ", "R²", "pseudo-F", "p", "accuracy"),
            (
                (f"{s.sigma:g}", f"{s.r_squared:.3f}", s.pseudo_f, s.p_value, f"{s.accuracy:.1%}")
                for s in test.scales
            ),
        )
        parts.append(literal(f"At σ = {test.sigma:g}, not allowing for that choice:"))
    right = test.confusion.diagonal().tolist()
    add_table(
        ("group", "shapes", "disparity", "recognised"),
        ((*group, count) for group, count in zip(test.groups, right, strict=True)),
    )
    if len(test.pairs) > _MOST_PAIRS_SHOWN:
        parts.append(literal(f"CSV and JSON hold the tests of all {len(test.pairs)} pairs."))
    else:
        add_table(
            ("pair", "D of means", "R²", "p", "p (Holm)"),
            (
                (f"{p.a} – {p.b}", p.distance, f"{p.r_squared:.3f}", p.p_value, p.adjusted_p_value)
                for p in test.pairs
            ),
        )
    page = Table.grid(padding=(1, 0))
    for part in parts:
        page.add_row(part)
    show(destination, page)
