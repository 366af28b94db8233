"""The mean shape: the average of the members' vectors, as atoms and as a mesh."""

import json
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kdcli.analysis.sheets import Column
from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.fitting.pairs import Fitted, fit_pairs, member_of, nearest_with_cells, sums_to_fit
from kdcli.fitting.study import split_template
from kdcli.formats.npz import MEAN_VERSION, mark_array
from kdcli.formats.opening import naming
from kdcli.kernels.smoothness import smoothness
from kdcli.measure.compression import mean_atoms
from kdcli.measure.matrix import measure_matrix, study_matrix
from kdcli.measure.pair import measure_pair
from kdcli.prepare.collection import Collection
from kdcli.prepare.inputs import as_input, expand
from kdcli.prepare.intake import gather
from kdcli.prepare.members import Member
from kdcli.prepare.resources import Resources
from kdcli.runtime.progress import note
from kdcli.settings import Settings
from kdcli.shapes.marks import Mark, digest
from kdcli.shapes.orientation import OUTWARD
from kdcli.shapes.shape import AtomShape, Provenance, Shape, shape_arrays

# A D² to the mean that is negative by this share of their average is more than rounding.
_ROUNDING = 1e-9
_SHARED_LOSS = 1.5  # how many times as far from its mean the worst mesh may then be


@dataclass(frozen=True)
class Mean:
    shape: AtomShape
    labels: list[str]
    distances: Floats  # from each member to the mean
    settings: dict[str, Any]
    mesh: Shape | None = None  # a template fitted to the mean
    mesh_distance: float | None = None  # from that to the mean

    @property
    def medoid(self) -> str:
        """The member nearest to the mean, which has the least sum of D² to the others."""
        return self.labels[int(self.distances.argmin())]

    def arrays(self) -> dict[str, Any]:
        """What `numpy.savez` stores."""
        described = {"settings": json.dumps(self.settings), "format_version": MEAN_VERSION}
        return shape_arrays(self.shape) | described | mark_array(self.shape)

    def __repr__(self) -> str:
        mesh = f", and a {self.mesh.kind} within {self.mesh_distance:.3g}" if self.mesh else ""
        return f"<Mean of {len(self.labels)} shapes, with the medoid {self.medoid!r}{mesh}>"


@dataclass(frozen=True)
class Averaging:
    """The members of each mean, all in one frame. Without labels the one group is None."""

    groups: dict[Any, Collection]
    template: Member | None

    @classmethod
    def of(
        cls,
        shapes: Any,
        template: Any,
        column: Column | None,
        settings: Settings,
        resources: Resources,
    ) -> "Averaging":
        given = [] if template is None else [[as_input(template, settings)]]
        everyone = gather([*given, expand(shapes, settings)], settings, resources)
        start, everyone = split_template(everyone) if given else (None, everyone)
        numbers: dict[Any, list[int]] = {}
        names = column.of(everyone.labels) if column else [None] * len(everyone.members)
        for number, name in enumerate(names):
            numbers.setdefault(name, []).append(number)
        return cls({name: everyone.only(*some) for name, some in numbers.items()}, start)

    def marks(self) -> list[Mark]:
        study = digest(*self.groups, *(group.study_id for group in self.groups.values()))
        return [group.mark("mean", group.members, study) for group in self.groups.values()]

    def means(self, with_meshes: bool, resources: Resources, exact: bool = True) -> dict[Any, Mean]:
        """Unless `exact`, a mean's atoms are only as fine as its mesh needs."""
        groups, marks = list(self.groups.values()), self.marks()
        with naming("this mean can be stored as NPZ, but not as a mesh"):
            sums = [_sum_to_fit(group, resources) for group in groups if with_meshes]
        # A mesh is fitted under another kernel than a rough one, so its distance needs those atoms.
        exact = exact or not with_meshes or smoothness(groups[0].discretizer.kernel).rough
        means = [
            _mean_of(group, marks[n], resources, None if exact else sums[n].members[0].source)
            for n, group in enumerate(groups)
        ]
        fits = self._fits(sums, means, resources) if with_meshes else []
        for n, fitted in enumerate(fits):
            group, after = groups[n], fitted.after
            if exact:
                both = (member_of(each, group.settings) for each in (fitted.shape, means[n].shape))
                pair = group.with_members(*both).sampled()
                after = measure_pair(pair, resources.workers).value()
            mesh = group.as_result(fitted.shape, "the mean", marks[n])
            means[n] = replace(means[n], mesh=mesh, mesh_distance=after)
        return dict(zip(self.groups, means, strict=True))

    def _fits(
        self, sums: list[Collection], means: list[Mean], resources: Resources
    ) -> list[Fitted]:
        """One mesh for all lets the means be compared vertex by vertex, if it fits them as well."""

        def fitted(starts: dict[int, Member]) -> list[Fitted]:
            pairs = [sums[n].with_members(start, *sums[n].members) for n, start in starts.items()]
            return [*fit_pairs(pairs, resources)]

        groups = list(self.groups.values())
        starts = {
            n: self.template or nearest_with_cells(group.members, means[n].distances)
            for n, group in enumerate(groups)
        }
        if self.template or len(groups) == 1:
            return fitted(starts)
        largest = max(starts, key=lambda n: len(groups[n].members))
        [first] = fitted({largest: starts.pop(largest)})
        fits = fitted(dict.fromkeys(starts, member_of(first.shape, groups[largest].settings)))
        # Separate meshes must all beat this, so they are fitted only if the first one does.
        to_beat = max(fit.after for fit in fits) / _SHARED_LOSS
        if first.after < to_beat:
            own = fitted(starts)
            if max(fit.after for fit in own) < to_beat:
                note("the groups are too unlike to share one mesh, so each has its own")
                fits = own
        return [*fits[:largest], first, *fits[largest:]]


def _sum_to_fit(group: Collection, resources: Resources) -> Collection:
    return sums_to_fit(group, [[1 / len(group.members)] * len(group.members)], resources)


def _mean_of(collection: Collection, mark: Mark, resources: Resources, atoms: Any = None) -> Mean:
    discretizer = collection.discretizer
    matrix = (study_matrix if atoms else measure_matrix)(collection, resources)
    # A member's D² to the mean is its average D² to all, less half of the average over all pairs.
    averages = np.concatenate([(strip**2).mean(axis=1) for strip in matrix.strips()])
    spread, error_terms = averages.mean() / 2, matrix.space.error_terms
    if not discretizer.kernel.definite and (averages - spread).min() < -_ROUNDING * spread:
        raise KdcliError(
            f"D² from a member to the mean is negative: the kernel {discretizer.kernel.name!r} "
            "is not positive definite; see `kdcli check-kernel`"
        )
    distances = np.sqrt(np.maximum(averages - spread, 0))
    if atoms:
        return Mean(atoms, matrix.labels, distances, matrix.settings)
    # The mean can be far shorter than its members, and it is held to tol of its own norm.
    norm = math.sqrt(abs(error_terms.self_kappa.mean() - spread))
    (positions, weights), error = mean_atoms(collection, norm, error_terms.gross.mean(), resources)
    shown, order = collection.report(), collection.members[0].summary.order
    shown["error"] = error
    if collection.settings.representation_row.signed:
        # Shapes that are held against the mean must wind as its members did.
        windings = sum(member.summary.directions.winding for member in collection.members)
        shown["winding"] = OUTWARD if shown["orient"] == "outward" else int(np.sign(windings))
    provenance = Provenance(shown["representation"], order, shown)
    shape = AtomShape(positions + discretizer.origin, weights, provenance, name="the mean")
    return Mean(shape.replace(mark=mark), matrix.labels, distances, shown)
