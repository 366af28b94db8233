"""The one way in. Every command takes its shapes through these three stages.

read:   files and arrays become members, with a summary of each.
decide: the representation, the dimension, the frame and σ are chosen.
place:  the members are turned to a reference, and anything that would mislead is named.
"""

import logging
import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.prepare import checks, means
from kdcli.prepare.advice import units_hint, warn_if_apart, warn_of_totals
from kdcli.prepare.collection import Collection
from kdcli.prepare.directions import check_directions, check_inside_out
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.frames import (
    CoordinateSystem,
    check_study,
    check_units,
    choose_frame,
    home_of,
    note_strays,
    one_set,
    placed,
    poses_of,
    reference_id,
)
from kdcli.prepare.inputs import Input, as_input, expand
from kdcli.prepare.members import Member, read_members
from kdcli.prepare.resources import Resources
from kdcli.prepare.sigma import with_default_sigma
from kdcli.prepare.summary import UNEXAMINED, summarise
from kdcli.runtime.progress import note, say_some, warn
from kdcli.settings import Settings
from kdcli.shapes.marks import digest

Sides = Sequence[Sequence[Member]]

# Coordinates are taken about a new origin where they exceed σ, or the shapes, this many times.
_FAR_FROM_ZERO = 16


def gather(
    sides: Sequence[Sequence[Input]],
    settings: Settings,
    resources: Resources,
    stored: CoordinateSystem | None = None,
) -> Collection:
    """All three stages. `sides` are one collection, or a matrix's rows and then its columns."""
    return place(decide(read(sides, settings, resources), settings, resources, stored), resources)


def read(sides: Sequence[Sequence[Input]], settings: Settings, resources: Resources) -> Sides:
    found = read_members(sides, settings, resources)
    remarks = [
        (level, f"{member.file}: {text}")
        for member in chain(*found)
        for level, texts in (
            (logging.WARNING, member.summary.warnings),
            (logging.INFO, member.summary.notes),
        )
        for text in texts
    ]
    say_some(remarks, ", which `kdcli info` lists")
    return found


def decide(
    sides: Sides, settings: Settings, resources: Resources, stored: CoordinateSystem | None = None
) -> Collection:
    """The members in one frame, and centred and scaled if that is asked, but not yet turned."""
    members = [*chain(*sides)]
    count = len(members)
    if settings.reference is not None:
        if stored and stored.reference:
            raise KdcliError("the stored embedding has its own reference; drop `--reference`")
        members.extend(_given_reference(members, settings, resources))
    settings = replace(with_representation(members, settings), reference=None)
    dimension = checks.choose_dimension(members, settings, stored.dimension if stored else None)
    checks.check_weights(members, settings)
    check_units(members, settings)
    poses = one_set(poses_of(members, stored.poses if stored else None), settings)
    if settings.minds_directions:
        members = [_examined(member, settings) for member in members]
        check_directions(members, mended=settings.orient == "outward")
    # The search for a rotation finds the half turn between two frames by itself.
    frame = None if settings.turns else choose_frame(members, stored)
    members = [placed(member, settings, dimension, frame) for member in members]
    members, given = members[:count], members[count:]
    if settings.align != "none":
        poses = f"{settings.align}-{digest(poses or '')}"
        note_strays(members)
    discretizer = _discretizer(members, settings, dimension, stored, resources)
    if hint := units_hint(members, discretizer):
        resources.hints.append(hint)
    reference, study = (given[0], []) if len(given) == 1 else (None, given)
    counts = [*map(len, sides)]
    return Collection(discretizer, members, counts, reference, frame, poses, stored, study)


def place(collection: Collection, resources: Resources, cuts: bool = True) -> Collection:
    """Unless it `cuts`, --partial only steers the poses."""
    settings, discretizer = collection.settings, collection.discretizer
    if settings.turns:
        collection = _turned(collection, resources)
    if settings.partial:
        collection = _shared_parts(collection, resources, cuts)
    members = collection.members
    if discretizer.kernel.conditional:
        mass = max(discretizer.mass(m) * discretizer.weight_scale(m) for m in members)
        checks.check_equal_totals([(m.name, discretizer.total(m)) for m in members], mass)
    collection = replace(collection, discretizer=discretizer.for_members(members))
    if (lost := collection.stored_errors).max() > collection.settings.tol:
        warn(
            f"{members[lost.argmax()].name} is a mean that was stored to within {lost.max():.1g} "
            "of its norm, so its distances are no finer than that"
        )
    if len(members) > 1 and discretizer.kernel.has_sigma:
        warn_if_apart(collection.labels, collection.boxes, discretizer.kernel, discretizer.sigma)
        warn_of_totals(members, discretizer)
    return collection


def with_representation(members: Sequence[Member], settings: Settings) -> Settings:
    """With what any stored means fix, and with the representation chosen."""
    for member in members:
        if member.summary.provenance:
            settings = means.inherit_from(member, settings)
    for name in ("reference", "mirror", "partial"):
        if getattr(settings, name) not in (None, False) and not settings.turns:
            raise KdcliError(f"`--{name}` goes with `--align rigid` or `--align similarity`")
    return replace(settings, representation=checks.choose_representation(members, settings).name)


def _given_reference(
    members: Sequence[Member], settings: Settings, resources: Resources
) -> list[Member]:
    """What --reference names: a file, a part of one as FILE:PART, or a folder's aligned shapes."""
    wanted = as_input(settings.reference, settings)
    name, part = str(wanted), None
    if isinstance(wanted, Path) and wanted.is_dir():
        # The options for reading describe the scans, and not the files that kdcli wrote.
        plain = Settings.of(align=settings.align, orient=settings.orient, recursive=True)
        [study] = read_members([expand(wanted, plain)], plain, resources)
        check_study(wanted, study, settings.align)
        return study
    if isinstance(wanted, Path) and not wanted.exists():
        for member in members:
            if name in (member.name, str(Path(member.label))):
                return [replace(member)]
        if ":" in wanted.name:
            file, part = wanted.name.split(":", 1)
            wanted = wanted.with_name(file)
    [found] = read_members([[wanted]], replace(settings, skip_bad=False), resources)
    if part is not None and not (found := [member for member in found if member.part == part]):
        raise KdcliError(f"{wanted} has no part {part}; `kdcli info --split` lists its parts")
    if len(found) > 1:
        raise KdcliError(f"{wanted} holds {len(found)} shapes; name one, as in {found[0].name}")
    return found


def _examined(member: Member, settings: Settings) -> Member:
    """A stored mean can make currents of shapes that were read for another representation."""
    if member.summary.directions is not UNEXAMINED:
        return member
    shape = member.shape(settings, member.summary.dimension)
    return replace(member, summary=summarise(shape, settings))


def _discretizer(
    members: Sequence[Member],
    settings: Settings,
    dimension: int,
    stored: CoordinateSystem | None,
    resources: Resources,
) -> Discretizer:
    kernel = settings.kernel_function
    if not kernel.has_sigma and settings.sigma is not None:
        note(f"the {kernel.name} kernel has no σ, so `--sigma` is ignored")
        settings = replace(settings, sigma=None)
    if stored and stored.origin is not None and stored.size:
        origin, size = stored.origin, stored.size
    else:
        origin, size = _origin_and_size(members, settings, dimension)
    discretizer = Discretizer(settings, dimension, origin, size, resources.memory)
    if settings.needs_sigma:
        return with_default_sigma(members, discretizer, resources.workers)
    return discretizer


def _origin_and_size(
    members: Sequence[Member], settings: Settings, dimension: int
) -> tuple[Floats, float]:
    """A point near the shapes, and their median radius or else the spread of single points."""
    kernel, radii = settings.kernel_function, [member.radius for member in members]
    centroids = vertices = np.zeros((1, dimension))
    if settings.align == "none":
        centroids = np.array([m.locate(m.summary.bulk.centroid[:dimension]) for m in members])
        vertices = np.array([m.locate(m.summary.vertex[:dimension]) for m in members])
    spread = math.sqrt(centroids.var(axis=0).sum() + np.square(radii).mean())
    size = statistics.median(radii) or spread or 1.0
    if kernel.conditional:
        return centroids.mean(axis=0), size
    # Differences of stored points are exact as they are, which a kernel with a jump needs.
    if not (kernel.made_of_gaussians or any(member.summary.order for member in members)):
        return np.zeros(dimension), size
    # Lidar coordinates are in the millions, and lose digits unless they are moved near to 0.
    origin = np.sort(vertices, axis=0)[len(vertices) // 2]
    return origin * (np.abs(origin) > _FAR_FROM_ZERO * min(size, settings.sigma or size)), size


def _shared_parts(collection: Collection, resources: Resources, cuts: bool) -> Collection:
    from kdcli.prepare.partial import cut_alike, registered

    reference = collection.reference
    assert reference
    are_means = [bool(member.summary.provenance) for member in (reference, *collection.members)]
    if all(are_means):
        return collection
    if any(are_means) or (collection.stored and collection.stored.reference):
        raise KdcliError(
            "`--partial` cuts all the shapes of a run together, so none can be held against a "
            "stored mean or embedding; give the shape files that it was made from"
        )
    collection = registered(collection, resources.workers)
    return cut_alike(collection, resources) if cuts else collection


def _turned(collection: Collection, resources: Resources) -> Collection:
    """To the stored or the given reference, or else to a mean, or to a central member."""
    from kdcli.prepare.turning import align_rigidly, central

    centred, discretizer, stored = collection.members, collection.discretizer, collection.stored
    settings = collection.settings
    if discretizer.dimension > 3:
        raise KdcliError(
            f"`--align {settings.align}` works up to 3-D, "
            f"not in {discretizer.dimension}-D; use `--align center` or scale"
        )
    fixed = stored.reference if stored else None
    chosen, settled = collection.reference, []
    if collection.study:
        chosen = central(collection.study, discretizer, resources.workers)
        settled = [replace(m, motion=chosen.motion) for m in collection.study if m is not chosen]
    chosen = chosen or next((m for m in centred if m.summary.provenance), None)
    identity = reference_id(chosen) if chosen else None
    if stored and fixed:
        chosen, *settled = (
            Member(shape.name, shape.name, summarise(shape, settings), shape)
            for shape in (fixed, *stored.members)
        )
        identity = stored.reference_id
    members = [m if m is chosen else means.freed(m, identity) for m in centred]
    # Queries are turned to the collection that they are held against.
    sides = members[: -collection.sides[-1]], members[-collection.sides[-1] :]
    members, reference = align_rigidly(
        sides, [chosen] if chosen else sides[-1], discretizer, resources, settled
    )
    members = means.settled(members, reference, identity, discretizer, resources.workers)
    if collection.settings.minds_directions:
        check_inside_out(centred, members, reference, discretizer, resources)
    frame = stored.frame if stored and fixed else reference.summary.frame
    poses, _ = home_of(reference, collection.settings.align)
    return replace(collection, members=members, reference=reference, frame=frame, poses=poses)
