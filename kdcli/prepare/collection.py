"""The members of a run, with all that was decided about them."""

import hashlib
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kdcli.arrays import Floats, Ints
from kdcli.engines.accuracy import Precision
from kdcli.engines.workload import Sample, Workload
from kdcli.files.names import labels_for
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.frames import CoordinateSystem, home_of, reference_id
from kdcli.prepare.members import Member
from kdcli.prepare.sigma import wall_share
from kdcli.runtime.progress import holding
from kdcli.settings import Settings
from kdcli.shapes.marks import Mark, digest
from kdcli.shapes.shape import Shape

_SAMPLED_MEMBERS = 7
# First guesses at how far a closed current cancels, for each radius of σ. They steer only speed.
_FADING, _MOST_FADING = 1.3, 1e4
_WALL_CANCELLATION, _THIN = 1.2, 0.2


@dataclass(frozen=True, eq=False)
class Collection:
    discretizer: Discretizer
    members: list[Member]
    sides: list[int]  # how many members there are, or how many rows and then columns
    reference: Member | None = None
    frame: str | None = None  # "LPS" or "RAS": the one that the members were brought to
    poses: str | None = None  # as in a shape's mark; None if that is not known
    stored: CoordinateSystem | None = None  # that of an embedding which the members are to join
    study: Sequence[Member] = ()  # aligned shapes that they are to join, from `--reference DIR`
    uncut: Sequence[Member] = ()  # the members as they were before `--partial` moved and cut them

    @property
    def settings(self) -> Settings:
        return self.discretizer.settings

    @property
    def labels(self) -> list[str]:
        return [member.label for member in self.members]

    @property
    def reference_id(self) -> str | None:
        if self.stored and self.stored.reference:
            return self.stored.reference_id
        return reference_id(self.reference) if self.reference else None

    @property
    def home(self) -> Member | None:
        """The member in whose stored coordinates results are given, if not in the run's."""
        return home_of(self.reference, self.settings.align)[1] if self.reference else None

    def shape(self, member: Member) -> Shape:
        return member.shape(self.settings, self.discretizer.dimension)

    def mark(self, role: str, members: Sequence[Member], template: str = "") -> Mark:
        """For a shape that is made of these members."""
        size = statistics.geometric_mean(member.scanned_size or 1.0 for member in members)
        return Mark(role, self.poses or "", size, template)

    def as_result(self, shape: Shape, name: str, mark: Mark) -> Shape:
        """A shape in the run's coordinates, as it is written or handed out."""
        shape = home.put_back(shape) if (home := self.home) else shape
        return shape.as_new(name, self.frame, mark)

    @property
    def study_id(self) -> str:
        """Equal for runs that measure the same shapes in the same way."""
        return digest(self.settings.defining(), *map(reference_id, self.members))

    def report(self) -> dict[str, Any]:
        """The settings as results show and store them."""
        shown = self.settings.defining() | {"frame": self.frame}
        shown |= {"partial": True} if self.settings.partial else {}
        if self.reference:
            shown |= {"reference": self.reference.label, "reference_id": self.reference_id}
        return shown

    def coordinate_system(self) -> CoordinateSystem:
        """What later shapes need, if they are to be placed as these were."""
        own = self.discretizer
        reference = self.shape(self.reference) if self.reference else None
        return CoordinateSystem(
            own.dimension,
            own.origin,
            own.size,
            reference,
            self.frame,
            self.reference_id,
            self.poses,
        )

    @cached_property
    def boxes(self) -> Floats:
        """(members, 2, d)."""
        return np.array([self.discretizer.bounds(member) for member in self.members])

    @cached_property
    def identical(self) -> Ints:
        """For each member, the first one that is the same shape to the last bit."""

        def outline(number: int) -> Hashable:
            summary = self.members[number].summary
            centroid = summary.extent.centroid[:2].tobytes()
            return summary.order, summary.count, summary.extent.mass, centroid

        def content(number: int) -> Hashable:
            shape = self.shape(self.members[number])
            arrays = (getattr(shape, name) for name in shape.ARRAYS)
            return tuple(None if a is None else hashlib.sha256(a.data).digest() for a in arrays)

        first = np.arange(len(self.members))
        for alike in _repeated(range(len(self.members)), outline):
            for same in _repeated(alike, content):
                first[same] = same[0]
        return first

    def only(self, *numbers: int) -> "Collection":
        return self.with_members(*(self.members[n] for n in numbers))

    def with_members(self, *members: Member) -> "Collection":
        return replace(self, members=list(members), sides=[len(members)])

    def sampled(self) -> "Collection":
        """For sums over the members' own atoms, in which a rough kernel cannot be folded."""
        with holding([]):
            return replace(self, discretizer=self.discretizer.for_members(self.members, False))

    @property
    def stored_errors(self) -> Floats:
        """What each member has lost before the run, as a share of its norm."""
        return np.array([self.discretizer.stored_error(member) for member in self.members])

    def last_side(self) -> "Collection":
        """Alone, so the other side's folder no longer shows in its labels."""
        members = self.members[-self.sides[-1] :]
        labels = iter(labels_for([member.file for member in members if member.stamp]))
        return self.with_members(
            *(
                replace(m, label=next(labels) + m.name.removeprefix(m.file)) if m.stamp else m
                for m in members
            )
        )

    def first_precision(self, separation: float) -> Precision:
        settings, summaries = self.settings, [member.summary for member in self.members]
        cancellation = settings.representation_row.usual_cancellation
        if settings.representation_row.signed:
            # A closed current fades as σ grows past its size.
            fading = _FADING * self.discretizer.scale / self.discretizer.size
            # So do the two sides of a thin wall.
            walls = [
                _WALL_CANCELLATION / (wall_share(m, self.discretizer.scale) or math.inf)
                for m in self.members[:: -(-len(self.members) // _SAMPLED_MEMBERS)]
                if m.summary.directions.thickness < _THIN * m.summary.extent.radius
            ]
            cancellation = max(cancellation, min(max([fading, *walls]), _MOST_FADING))
        elif any(s.total < 0.999 * s.extent.mass for s in summaries):
            cancellation *= 2  # Some weights are negative.
        cancellation *= self.discretizer.kernel.cancellation
        integrates = any(map(self.discretizer.integrates, self.members))
        return Precision(settings.tol, cancellation, separation, integrates)

    def workload(self, samples: Sequence[Sample], atoms: float, pairs: float) -> Workload:
        low, high = self.boxes[:, 0].min(axis=0), self.boxes[:, 1].max(axis=0)
        if self.discretizer.kernel.conditional:
            low, high = np.minimum(low, 0), np.maximum(high, 0)
        order, count = self.members[0].summary.order, len(self.members)
        channels = self.settings.representation_row.channels(len(low), order)
        return Workload(samples, channels, low, high, count, pairs, atoms, self.discretizer.memory)

    def sampled_workload(self, quadrature_error: float, pairs: float) -> Workload:
        """Judged from a few members, from small to large."""
        counts = np.array([member.summary.count for member in self.members])
        strata = min(len(counts), _SAMPLED_MEMBERS)
        ranks = (2 * np.arange(strata) + 1) * len(counts) // (2 * strata)
        chosen = counts.argsort(kind="stable")[ranks]
        samples = [self.discretizer.sample(self.members[n], quadrature_error) for n in chosen]
        atoms = sum(sample.atoms for sample in samples) * counts.mean() / counts[chosen].sum()
        return self.workload(samples, atoms, pairs)


def _repeated(numbers: Sequence[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    """The sets of two or more numbers that share a key."""
    sets = defaultdict(list)
    for number in numbers:
        sets[key(number)].append(number)
    return [same for same in sets.values() if len(same) > 1]
