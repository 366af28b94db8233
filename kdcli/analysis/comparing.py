"""Shapes in pairs, with one σ and one representation for all. Two files are a list of one pair.

A worker reads two files, compares them and lets them go, so memory does not grow with the study.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from kdcli.analysis.pairing import InputPair, Item, Match, match_parts
from kdcli.analysis.scoring import Case, Pair, as_member, read_case
from kdcli.errors import KdcliError
from kdcli.files.names import labels_for, stem_of
from kdcli.files.own_outputs import head_of
from kdcli.formats.catalogue import format_of
from kdcli.formats.opening import Reading
from kdcli.prepare.inputs import as_input, as_label_map
from kdcli.prepare.intake import decide, with_representation
from kdcli.prepare.members import Member
from kdcli.prepare.resources import Resources
from kdcli.runtime.progress import Remark, holding, listener, say_some, warn
from kdcli.runtime.workers import SERIAL
from kdcli.settings import Settings
from kdcli.shapes.representations import usual_representation

Answer = TypeVar("Answer")

SAMPLED_CASES = 8  # The default σ is that of so many pairs of files, evenly spread.
_MOST_FAULTS = 20


def ask_of_pairs(
    inputs: Sequence[InputPair],
    scales: Sequence[Settings],
    resources: Resources,
    ask: Callable[[Pair], Answer],
    only_for_two: str = "",
) -> list[Answer]:
    """An answer for each pair of shapes at each of the `scales`, which differ in σ alone.

    `only_for_two` names a question that takes one pair of shapes, and no more.
    """
    skips = scales[0].skip_bad and len(inputs) > 1
    scales = [replace(settings, skip_bad=False) for settings in scales]
    resources = replace(resources, workers=resources.workers.local)
    cases, remarks = _labelled(inputs, bool(only_for_two)), list[Remark]()
    names = [stem_of(name) for name in labels_for([label for (_, label), _ in cases])]

    def matches_of(number: int, resources: Resources) -> list[Match]:
        first, second = read_case(cases[number], scales[0], resources)
        return match_parts(first, second, names[number], scales[0])

    in_hand = _sample(cases, matches_of, scales[0], resources, remarks, skips)
    matches = [*chain(*in_hand.values())]
    if only_for_two and max(len(cases), len(matches)) > 1:
        raise KdcliError(
            f"{only_for_two} is for two shapes, and these are many; "
            "name two files of one shape each, or choose one with `--region`"
        )
    if len(cases) == len(matches) == len(scales) == 1 and not matches[0].has_masks:
        say_some(remarks)
        return [ask(Pair(matches[0], scales[0], resources))]
    scales = [_settled(matches, settings, resources, remarks) for settings in scales]
    del matches

    def answer(number: int, resources: Resources) -> list[Answer]:
        own = in_hand.pop(number, None) or matches_of(number, resources)
        pairs = [(match, settings) for match in own for settings in scales]
        tasks = [partial(lambda m, s, own: ask(Pair(m, s, own)), *pair) for pair in pairs]
        return [*_results(tasks, resources, listener.get().say).values()]

    tasks = [partial(answer, number) for number in range(len(cases))]
    answers = _results(tasks, resources, lambda *remark: remarks.append(remark), skips)
    say_some(remarks)
    return [*chain(*answers.values())]


def ask_of_two(
    a: Any, b: Any, settings: Settings, resources: Resources, ask: Callable[[Pair], Answer]
) -> Answer:
    x, y = (as_label_map(each, Reading.of(settings)) or as_input(each, settings) for each in (a, b))
    return ask_of_pairs([(x, y)], [settings], resources, ask, "this function")[0]


def _labelled(inputs: Sequence[InputPair], alone: bool) -> list[Case]:
    items = [*chain(*inputs)]
    files = iter(labels_for([item for item in items if isinstance(item, Path)]))
    labels = [
        next(files)
        if isinstance(item, Path)
        else getattr(item, "name", "")
        or (f"shape {at + 1}" if alone else f"{'ab'[at % 2]}[{at // 2}]")
        for at, item in enumerate(items)
    ]
    named = list(zip(items, labels, strict=True))
    return list(zip(named[::2], named[1::2], strict=True))


def _sample(
    cases: Sequence[Case],
    read: Callable[[int, Resources], list[Match]],
    settings: Settings,
    resources: Resources,
    remarks: list[Remark],
    skips: bool,
) -> dict[int, list[Match]]:
    """The few cases that the run's settings are chosen from, by their numbers."""
    step = math.ceil(len(cases) / (SAMPLED_CASES if settings.needs_sigma else 1))
    # One tract or skeleton makes varifolds of all.
    tracts = (n for n, case in enumerate(cases) if any(_is_tract(item) for item, _ in case))
    first_tract = [] if settings.representation or len(cases) == 1 else list(islice(tracts, 1))
    for first in range(step // 2, step // 2 + step):  # The next sample serves if one is all empty.
        numbers = sorted({*first_tract, *range(first % step, len(cases), step)})
        tasks = [partial(read, number) for number in numbers]
        shared = replace(resources, readers=len(numbers))
        sample = _results(tasks, shared, lambda *remark: remarks.append(remark), skips)
        if any(match.present for match in chain(*sample.values())):
            return {numbers[place]: matches for place, matches in sample.items()}
    raise KdcliError("no file holds a region to compare; check `--region`")


def _is_tract(item: Item) -> bool:
    if not isinstance(item, Path):
        return getattr(item, "arbitrary_direction", False)
    row = format_of(item)
    return bool(row and row.has_arbitrary_directions(head_of(item)))


def _settled(
    sample: Sequence[Match], settings: Settings, resources: Resources, remarks: list[Remark]
) -> Settings:
    """With σ and the representation fixed, so that no pair chooses its own."""
    parts = [(label, part) for match in sample for label, part in match.present]
    if settings.needs_sigma:
        members = [as_member(*each, settings, resources) for each in parts]
        # Each pair's poses are its own affair.
        with holding(remarks):
            chosen = decide([members], replace(settings, any_poses=True), resources).settings
    elif members := [part for _, part in parts if isinstance(part, Member)]:
        chosen = with_representation(members, settings)
    else:
        usual = usual_representation(settings.kind != "points", arbitrary_direction=False)
        chosen = settings.with_defaults(representation=usual.name)
    return settings.fixing(sigma=chosen.sigma, representation=chosen.representation)


def _results(
    tasks: Sequence[Callable[[Resources], Answer]],
    resources: Resources,
    say: Callable[[int, str], None],
    skips: bool = False,
) -> dict[int, Answer]:
    """By each task's number. A fault stops the run once the others are known too."""

    def run(task: Callable[[Resources], Answer]) -> tuple[Answer | KdcliError, list[Remark]]:
        remarks: list[Remark] = []
        with holding(remarks, shows_progress=len(tasks) == 1):
            try:
                return task(each), remarks
            except KdcliError as fault:
                return fault, []

    # Each worker takes whole tasks. If there are too few to go round, each task has them all.
    workers, each = SERIAL, resources
    if len(tasks) >= resources.workers.count:
        workers, each = resources.workers, resources.for_one_worker()
    answers, faults = {}, dict[str, None]()
    results = workers.map([partial(run, task) for task in tasks], "comparing")
    for number, (result, remarks) in enumerate(results):
        for remark in remarks:
            say(*remark)
        if not isinstance(result, KdcliError):
            answers[number] = result
        elif skips:
            warn(f"skipped {result.marked}")
        elif len(faults := faults | {result.marked: None}) == _MOST_FAULTS:
            break
    if faults:
        raise KdcliError("\n".join(faults))
    return answers
