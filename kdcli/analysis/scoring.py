"""One pair of shapes, either of which may be a region of a label map, or an absent one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from kdcli.analysis.metrics import (
    Gaps,
    gaps_of_masks,
    gaps_of_shapes,
    overlap_scores,
    surface_scores,
)
from kdcli.analysis.pairing import Item, Match, Part, Side
from kdcli.engines.voxels import compare_masks
from kdcli.errors import KdcliError
from kdcli.formats.geometry import to_shape
from kdcli.formats.imaging.masks import Mask, read_masks
from kdcli.formats.opening import EmptyFile, Reading, naming
from kdcli.measure.gradient import require_vertices
from kdcli.measure.pair import Comparison, measure_pair
from kdcli.prepare.advice import warn_if_apart
from kdcli.prepare.collection import Collection
from kdcli.prepare.inputs import is_label_map
from kdcli.prepare.intake import decide, place, read
from kdcli.prepare.members import Member, read_members
from kdcli.prepare.resources import Resources
from kdcli.runtime.progress import holding, note, warn
from kdcli.settings import Settings
from kdcli.shapes.marks import Mark
from kdcli.shapes.shape import Shape

Case = tuple[tuple[Item, str], tuple[Item, str]]  # two inputs, each with its label

_WITHOUT_TURNING = {"rigid": "center", "similarity": "scale"}


def read_case(case: Case, settings: Settings, resources: Resources) -> list[Side]:
    """The regions of a label map stay masks, whose meshes may never be needed."""
    others = [
        [item if isinstance(item, Path) else cast(Shape, item).replace(name=label)]
        for item, label in case
        if not is_label_map(item, settings)
    ]
    members = iter(read(others, settings, resources) if others else ())
    return [
        _regions(item, label, settings)
        if is_label_map(item, settings)
        else Side(label, {member.part: member for member in next(members)}, is_label_map=False)
        for item, label in case
    ]


def _regions(item: Any, label: str, settings: Settings) -> Side:
    masks = []
    with suppress(EmptyFile), naming(item if isinstance(item, Path) else label):
        masks = read_masks(item, Reading.of(settings))
        for text in masks[0].notes:
            note(f"{label}: {text}")
        for text in masks[0].warnings:
            warn(f"{label}: {text}")
    return Side(label, {mask.part: mask for mask in masks}, is_label_map=True)


def as_member(label: str, part: Part, settings: Settings, resources: Resources) -> Member:
    if isinstance(part, Member):
        return replace(part, label=label)
    with naming(label):
        shape = to_shape(part.geometry(), Reading(settings.kind))
    shape = shape.replace(name=label, frame=part.frame, part=None, mark=Mark(version=0))
    return read_members([[shape]], settings, resources)[0][0]


class Pair:
    """Two shapes at one σ, and the questions that can be asked of them."""

    def __init__(self, match: Match, settings: Settings, resources: Resources) -> None:
        self.match, self.settings, self.resources = match, settings, resources

    def collection(self) -> Collection:
        if len(present := self.match.present) < 2:
            raise KdcliError(f"{' or '.join(self.match.labels)} holds no region; check `--region`")
        return self._placed(present, self.settings)

    def _placed(self, parts: Sequence[tuple[str, Part]], settings: Settings) -> Collection:
        members = [as_member(*each, settings, self.resources) for each in parts]
        return place(decide([members], settings, self.resources), self.resources)

    def scores(
        self, metrics: bool = False, within: float | None = None, found: Comparison | None = None
    ) -> Comparison:
        """The comparison, with Dice for label maps, and with `metrics` the surface distances."""
        found, match = found or self.comparison(), self.match
        facts: dict[str, Any] = {"case": match.case, "region": match.region}
        masks = [part if isinstance(part, Mask) else None for part in match.parts]
        # Voxels overlap only where they lie, and in one frame.
        frames = {mask.frame for mask in masks if mask}
        as_voxels = masks == [*match.parts] and self.settings.align == "none"
        if as_voxels and frames != {"LPS", None} and len({len(m.origin) for m in masks if m}) < 2:
            facts |= overlap_scores(*masks)
        if metrics:
            if not (within := found.sigma if within is None else within) or within < 0:
                raise KdcliError("`--metrics` needs a positive length for `--within`")
            facts |= surface_scores(self._gaps(masks if "dice" in facts else []), within)
        return found._replace(**facts)

    def _gaps(self, masks: Sequence[Mask | None]) -> list[Gaps]:
        if len(present := self.match.present) < 2:
            return [(np.empty(0), np.empty(0))] * len(present)
        if masks and masks[0] and masks[1] and (gaps := gaps_of_masks(masks[0], masks[1])):
            return gaps
        with holding([]):  # The comparison has made its remarks.
            pair = self.collection()
        for member in pair.members:
            require_vertices(member)
        return gaps_of_shapes(*map(pair.shape, pair.members))

    def comparison(self) -> Comparison:
        settings, present = self.settings, self.match.present
        if len(present) == 2:
            return self._compared(present, settings)
        own, bound = 0.0, 0.0
        if present and settings.kernel_function.conditional:
            raise KdcliError(
                f"{present[0][0]} has no partner, and the kernel {settings.kernel} cannot "
                "compare a shape with an empty one; use another kernel"
            )
        if present:
            # A shape's norm does not change as it turns.
            align = _WITHOUT_TURNING.get(settings.align, settings.align)
            unturned = replace(settings, align=align, mirror=None, reference=None)
            own = self._compared(present * 2, unturned).kappa_aa
            bound = settings.tol * abs(own) ** 0.5
        aa, bb = (own if part else 0.0 for part in self.match.parts)
        return Comparison.of(self.match.labels, (aa, bb, 0.0, own), bound, settings.defining())

    def _compared(self, parts: Sequence[tuple[str, Part]], settings: Settings) -> Comparison:
        labels, (a, b) = zip(*parts, strict=True)
        both_masks = isinstance(a, Mask) and isinstance(b, Mask) and _suits_masks(settings)
        # A mask with a frame is held in RAS. Beside one with none, it counts as its file has it.
        if both_masks and settings.sigma and {a.frame, b.frame} != {"LPS", None}:
            sigma, tol = settings.sigma, settings.tol
            if sums := compare_masks(a, b, sigma, tol, self.resources.memory):
                warn_if_apart(labels, np.array([a.box, b.box]), settings.kernel_function, sigma)
                shown = settings.defining() | {"frame": a.frame or b.frame, "engine": "expansion"}
                return Comparison.of(labels, sums, tol * max(sums[:2]) ** 0.5, shown)
        return measure_pair(self._placed(parts, settings), self.resources.workers)


def _suits_masks(settings: Settings) -> bool:
    """Whether the boundaries are to be taken as they are, as currents under a Gaussian."""
    return (
        settings.kernel_function.is_gaussian
        and settings.representation_row.signed
        and (settings.align, settings.quadrature, settings.engine) == ("none", "auto", "auto")
        and settings.kind in (None, "mask")
        and not (settings.normalize or settings.reference or settings.mirror)
    )
