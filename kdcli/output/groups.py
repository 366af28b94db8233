"""The results of `groups`: a report that reads as a paper's would, or records for programs."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from kdcli.analysis.covariates import SIZE
from kdcli.analysis.group_map import GroupMap
from kdcli.analysis.groups import GroupPair, GroupTest
from kdcli.analysis.permanova import SIGNIFICANT, Dispersion
from kdcli.errors import listed
from kdcli.output.colours import diverging_colours
from kdcli.output.destination import Destination
from kdcli.output.records import write_records
from kdcli.output.shapes import write_shape
from kdcli.output.tables import literal, records_table, show
from kdcli.output.text import fields_of
from kdcli.runtime.progress import note, warn

_COLUMNS = (
    *("test", "a", "b", "sigma", "r_squared", "f", "p_value", "adjusted_p_value"),
    *("accuracy", "distance", "count", "disparity", "interval_low", "interval_high"),
    "r_squared_after",
)
_MOST_PAIRS_SHOWN = 28
_MOST_CONFUSIONS_NAMED = 4
# Size matters if it is tied to what is tested, or if less than this share of R² is left after it.
_LEFT_AFTER_SIZE = 2 / 3


def write_groups(destination: Destination, test: GroupTest) -> None:
    if destination.format == "table":
        _show_report(destination, test)
        return
    write_records(destination, [*_records(test)], _document(test), test.settings, _COLUMNS)
    note(_finding(test))
    for caution in _cautions(test):
        warn(caution)


def write_map(path: Path, found: GroupMap) -> None:
    arrays = fields_of(found, "difference", "p_value", "witness", "witness_p_value")
    colours = diverging_colours(found.difference, found.limit)
    write_shape(path, found.shape, arrays=arrays, colours=colours)


def _document(test: GroupTest) -> dict[str, Any]:
    def at_one_sigma(test: GroupTest) -> dict[str, Any]:
        found = fields_of(test, "sigma", "r_squared", "pseudo_f", "p_value")
        if test.dispersion:
            found |= {
                **fields_of(test, "accuracy", "confusion"),
                "dispersion": test.dispersion._asdict(),
                "groups": [group._asdict() for group in test.groups],
                "pairs": [pair._asdict() for pair in test.pairs],
            }
        return found | ({"size": test.size._asdict()} if test.size else {})

    document = at_one_sigma(test)
    if test.scales:
        scales = [at_one_sigma(each) for each in test.scales]
        document = {"p_value": test.p_value, "clearest_sigma": test.sigma, "scales": scales}
        document |= {"size": test.size._asdict()} if test.size else {}
    if found := test.witness:
        document["witness"] = {
            **fields_of(found, "a", "b"),
            "p_value": found.p_value.min(),
            "significant_share": found.significant_share,
            "witness_p_value": found.witness_p_value.min(),
        }
    design = test.design
    document |= {} if test.groups else {"along": design.names[0]}
    document |= {"adjust": design.covariates.kinds} if design.covariates.kinds else {}
    return document | {"permutations": design.permutations}


def _records(test: GroupTest) -> Iterator[dict[str, Any]]:
    if test.scales:
        yield {"test": "scales", "p_value": test.p_value}
    for each in test.scales or [test]:
        whole = fields_of(each, "r_squared", "p_value", "accuracy")
        records = [{"test": "permanova", "f": each.pseudo_f, **whole}]
        records += [{"test": "dispersion", **each.dispersion._asdict()}] if each.dispersion else []
        records += ({"test": "group", "a": group.name, **group._asdict()} for group in each.groups)
        for pair in each.pairs:
            ends = dict(zip(("interval_low", "interval_high"), pair.interval or (), strict=False))
            records.append({"test": "pair", "f": pair.pseudo_f, **pair._asdict(), **ends})
        records += [{"test": "size", **each.size._asdict()}] if each.size else []
        yield from (record | {"sigma": each.sigma} for record in records)


def _finding(test: GroupTest) -> str:
    count, design = len(test.labels), test.design
    where = f" at σ = {test.sigma:g}, where the evidence is strongest" if test.scales else ""
    allowing = f" allowing for the {len(test.scales)} values of σ" if test.scales else ""
    subjects = design.subjects.max() + 1
    way = {0: "between", subjects: "within"}.get(len(design.mixed), "within and between")
    how = f" {way} {subjects} subjects" if design.stratified else ""
    what = (
        f"the {len(test.groups)} groups account" if test.groups else f"{design.names[0]} accounts"
    )
    if kinds := design.covariates.kinds:
        what = f"after allowing for {' and '.join(', '.join(kinds).rsplit(', ', 1))}, {what}"
    return (
        f"{what[0].upper()}{what[1:]} for {test.r_squared:.1%} of the variation among "
        f"the {count} shapes{where} (PERMANOVA: R² = {test.r_squared:.3f}, pseudo-F = "
        f"{test.pseudo_f:.3g}, p = {test.p_value:.3g}{allowing}; {design.permutations} "
        f"permutations{how})."
        + ("" if test.p_value <= SIGNIFICANT else " Chance alone could give that much.")
    )


def _dispersion(found: Dispersion) -> str:
    return f"PERMDISP: F = {found.f:.3g}, p = {found.p_value:.3g}"


def _size_caution(test: GroupTest) -> Iterator[str]:
    size = test.size
    if not size or test.p_value > SIGNIFICANT or SIZE in test.design.covariates.kinds:
        return
    if size.p_value <= SIGNIFICANT or size.r_squared_after < _LEFT_AFTER_SIZE * test.r_squared:
        tie = "the groups differ in" if test.groups else f"{test.design.names[0]} goes with"
        reason = f", since {tie} size (p = {size.p_value:.3g})" * (size.p_value <= SIGNIFICANT)
        yield (
            f"Caution: size could explain some or all of this{reason}. Size accounts for "
            f"{size.r_squared:.1%} of the variation in shape, and after it R² is "
            f"{size.r_squared_after:.3f}. Add --adjust size to test what is left."
        )


def _cautions(test: GroupTest) -> Iterator[str]:
    yield from _size_caution(test)
    if test.dispersion and test.dispersion.p_value <= SIGNIFICANT:
        by_spread = sorted(test.groups, key=lambda group: group.disparity)
        caution = (
            f"Caution: the groups differ in dispersion ({_dispersion(test.dispersion)}); "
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
    elif test.least_pair_p_value > SIGNIFICANT:
        yield (
            f"Caution: the groups are so small that no pair's adjusted p-value can reach "
            f"{SIGNIFICANT}, however much they differ; the least is about "
            f"{test.least_pair_p_value:.2g}."
        )


def _classification(test: GroupTest) -> str:
    assert test.confusion is not None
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
        count = int((found.p_value <= SIGNIFICANT).sum())
        place = f"at {count} of the mean shape's {len(found.p_value)} vertices"
    what = f"{found.a} and {found.b} differ"
    if not test.groups:
        what = f"From {test.design.names[0]} {found.b:.4g} to {found.a:.4g}, the shape changes"
    lengths = abs(found.difference)
    return (
        f"{what} {place} (family-wise p ≤ {SIGNIFICANT}; the smallest is "
        f"{found.p_value.min():.3g}). The difference is {np.median(lengths):.2g} at the median "
        f"vertex and at most {lengths.max():.2g}, in the scans' units."
    )


def _show_report(destination: Destination, test: GroupTest) -> None:
    parts: list[Any] = [literal(_finding(test), "bold")]
    if test.dispersion and test.dispersion.p_value > SIGNIFICANT:
        parts.append(
            literal(f"Their dispersions do not clearly differ ({_dispersion(test.dispersion)}).")
        )
    parts += [literal(caution, "yellow") for caution in _cautions(test)]
    parts += [literal(_classification(test))] if test.groups else []
    if test.witness:
        parts.append(literal(_where(test)))

    def add_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        texts = [
            [str(name), *(f"{x:.3g}" if isinstance(x, float) else x for x in rest)]
            for name, *rest in rows
        ]
        parts.append(records_table(header, texts, 3))
        for column in parts[-1].columns[1:]:
            column.justify, column.no_wrap = "right", True

    if test.scales:
        header = ("σ", "R²", "pseudo-F", "p", "accuracy")[: 5 if test.groups else 4]
        rows = (
            (f"{s.sigma:g}", f"{s.r_squared:.3f}", s.pseudo_f, s.p_value, f"{s.accuracy or 0:.1%}")
            for s in test.scales
        )
        add_table(header, (row[: len(header)] for row in rows))
    if test.confusion is not None:
        if test.scales:
            parts.append(literal(f"At σ = {test.sigma:g}, not allowing for that choice:"))
        right = test.confusion.diagonal().tolist()
        add_table(
            ("group", "shapes", "disparity", "recognised"),
            ((*group, count) for group, count in zip(test.groups, right, strict=True)),
        )
    if len(test.pairs) > _MOST_PAIRS_SHOWN:
        parts.append(literal(f"CSV and JSON hold the tests of all {len(test.pairs)} pairs."))
    elif test.pairs:
        header = ("pair", "D of means", "95% interval", "R²", "p", "p (Holm)")
        add_table(header, map(_pair_row, test.pairs))
    page = Table.grid(padding=(1, 0))
    for part in parts:
        page.add_row(part)
    show(destination, page)


def _pair_row(pair: GroupPair) -> tuple[Any, ...]:
    interval = " to ".join(f"{end:.3g}" for end in pair.interval or ())
    tests = f"{pair.r_squared:.3f}", pair.p_value, pair.adjusted_p_value
    return f"{pair.a} – {pair.b}", pair.distance, interval, *tests
