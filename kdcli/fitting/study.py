"""One template fitted to many targets, each where its own file has it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.fitting.pairs import Fitted, fit_pairs, member_of, require_fittable
from kdcli.fitting.splines import least_width
from kdcli.formats.landmarks.sets import Landmarks, read_landmarks
from kdcli.measure.gradient import require_vertices
from kdcli.prepare.collection import Collection
from kdcli.prepare.frames import reference_id
from kdcli.prepare.inputs import as_input, expand
from kdcli.prepare.intake import decide, place, read
from kdcli.prepare.members import Member
from kdcli.prepare.partial import shared_cells
from kdcli.prepare.resources import Resources
from kdcli.settings import NARROWEST_SIGMA, WIDEST_SIGMA, Settings
from kdcli.shapes.marks import Mark
from kdcli.shapes.shape import Shape


def split_template(everyone: Collection) -> tuple[Member, Collection]:
    """The first side, which must be one shape that can bend, and the rest."""
    member, parts = everyone.members[0], everyone.sides[0]
    if parts > 1:
        raise KdcliError(f"{member.file}: a template is one shape, and this file holds {parts}")
    require_vertices(member)
    return member, everyone.last_side()


@dataclass(frozen=True)
class Study:
    """A template and its targets, checked and ready."""

    template: Member
    targets: Collection
    stiffness: float | None
    points: Floats | None  # those that were placed, in the targets' common frame
    partial: bool = False  # whether targets may lack parts of the template

    landmarks: Landmarks | None = None

    @classmethod
    def of(
        cls,
        template: Any,
        targets: Any,
        stiffness: float | None,
        carry: Any,
        settings: Settings,
        resources: Resources,
    ) -> "Study":
        if stiffness is not None and not (
            isinstance(stiffness, Real) and NARROWEST_SIGMA <= stiffness <= WIDEST_SIGMA
        ):
            raise KdcliError(f"`--stiffness` must be a positive length, not {stiffness}")
        landmarks = None if carry is None else _read_points(carry)
        sides = read(
            [[as_input(template, settings)], expand(targets, settings)], settings, resources
        )
        # No bending can make up for a cloud's having more points than its target.
        if not any(member.summary.order for member in sides[0]):
            settings = settings.with_defaults(normalize=True)
        # Targets may be broken even where they need no alignment.
        everyone = decide(
            sides, replace(settings, partial=settings.partial and settings.turns), resources
        )
        if not everyone.study:
            everyone = replace(everyone, reference=everyone.reference or everyone.members[0])
        member, collection = split_template(place(everyone, resources, cuts=False))
        require_fittable(collection)
        study = cls(member, collection, stiffness, None, settings.partial)
        if stiffness and stiffness < (least := least_width(study.start.vertices)):
            raise KdcliError(
                f"`--stiffness {stiffness:g}` is too short for a template of this size; "
                f"use {1.06 * least:.2g} or more"
            )
        return (
            replace(study, points=study._placed(landmarks), landmarks=landmarks)
            if landmarks
            else study
        )

    @property
    def start(self) -> Shape:
        """The template in the targets' common frame."""
        return self.targets.shape(self.template)

    def _placed(self, landmarks: Landmarks) -> Floats:
        summary, dimension = self.template.summary, self.targets.discretizer.dimension
        points = landmarks.beside(self.template.name, summary.frame, summary.extent, dimension)
        points = points[~np.isnan(points).any(axis=1), :dimension]
        return np.ascontiguousarray(self.template.locate(points))

    def mark(self, target: Member) -> Mark:
        """A fit lies where its target does, so it has the target's poses."""
        poses = target.summary.mark.poses if target.summary.mark else ""
        poses = poses if target.motion else poses or self.targets.poses or ""
        template = reference_id(replace(self.template, motion=None))
        return Mark("fit", poses, target.scanned_size, template or "")

    def fits(self, resources: Resources) -> Iterator[Fitted]:
        """In the targets' order and their common frame."""
        pairs = [self.targets.with_members(self.template, each) for each in self.targets.members]
        if not self.partial:
            return fit_pairs(pairs, resources, self.stiffness, self.points)
        fits = fit_pairs([*map(_shared_only, pairs)], resources, self.stiffness, self.points)
        weights = self.start.weights
        return (replace(fit, shape=fit.shape.replace(weights=weights)) for fit in fits)

    def where_stored(self, fitted: Fitted, target: Member) -> Fitted:
        """The fit in its target's own coordinates, with any alignment undone."""
        points = fitted.points
        if self.landmarks:
            placed = target.put_back(Shape(points)).vertices
            points = np.full((len(self.landmarks.points), placed.shape[1]), np.nan)
            points[~np.isnan(self.landmarks.points).any(axis=1)] = placed
        # Unaligned, a target that declares no frame was taken to share the template's.
        frame = target.summary.frame or (None if target.motion else fitted.shape.frame)
        shape = target.put_back(fitted.shape).as_new(target.label, frame, self.mark(target))
        return replace(fitted, shape=shape, points=points)


def _shared_only(pair: Collection) -> Collection:
    """What either lacks weighs nothing in the other, and so goes wherever its neighbours go."""
    members = []
    for shape, kept in zip(map(pair.shape, pair.members), shared_cells(pair), strict=True):
        weights = kept * (1.0 if shape.weights is None else shape.weights)
        members.append(member_of(shape.replace(weights=weights), pair.settings))
    return pair.with_members(*members)


def _read_points(value: Any) -> Landmarks:
    """The reading options describe the shapes, so they do not apply here."""
    if isinstance(value, str | os.PathLike):
        return read_landmarks(Path(value))
    points = as_input(value)
    assert isinstance(points, Shape)
    return Landmarks.numbered(points.vertices)._replace(frame=points.frame)
