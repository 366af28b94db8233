"""Stored means among the members: the settings that they fix, and the pose that they are in."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.estimates import rough_kappas
from kdcli.prepare.members import Member
from kdcli.runtime.progress import note
from kdcli.runtime.workers import Workers
from kdcli.settings import Settings
from kdcli.shapes.motion import Motion

# What a stored mean fixes. Reading options and tol stay free.
MEAN_SETTINGS = ("kernel", "sigma", "representation", "normalize", "align", "quadrature", "partial")
# Between two means in one pose, a search leaves more than this share of D.
_SAME_POSE = 0.7


def inherit_from(mean: Member, settings: Settings) -> Settings:
    provenance = mean.summary.provenance
    assert provenance
    theirs = provenance.settings
    stored = {name: theirs[name] for name in MEAN_SETTINGS if name in theirs}
    stored["representation"] = provenance.representation
    sigma = stored.get("sigma")
    # Atoms that serve one σ serve every wider one.
    if isinstance(sigma, float) and (settings.sigma or 0) > sigma:
        del stored["sigma"]
    if theirs.get("mirror") == "auto" and settings.mirror is None:
        stored["mirror"] = "auto"
    return settings.inheriting(stored, mean.name)


def freed(member: Member, identity: str | None) -> Member:
    """A mean gets a motion, and so is turned, unless its reference had this identity."""
    provenance = member.summary.provenance
    if not provenance or (identity and provenance.settings.get("reference_id") == identity):
        return member
    centre = member.summary.extent.centroid
    return replace(member, motion=Motion(centre, 1.0, None, np.zeros(len(centre))))


def settled(
    members: Sequence[Member],
    reference: Member,
    identity: str | None,
    discretizer: Discretizer,
    workers: Workers,
) -> list[Member]:
    """The aligned members, with each mean put back if it was in the reference's pose after all.

    A mean from version 0.1.0 records only its reference's name, and files in two folders may share
    a name. So the name is believed unless turning the mean brings it much nearer.
    """

    def settle(member: Member) -> Member:
        provenance = member.summary.provenance
        if not (provenance and member.motion):
            return member
        unproven = not (identity and provenance.settings.get("reference_id"))
        if unproven and _reference_name(member) == _reference_name(reference):
            stored = replace(member, motion=None)
            before, after = (
                rough_kappas((reference, mean), discretizer, workers) for mean in (stored, member)
            )
            rounding = 1e-3 * before.aa
            if after.squared_distance + rounding > _SAME_POSE**2 * before.squared_distance:
                return stored
        note(f"turned {member.label} to {reference.label}, as it was made with another reference")
        return member

    return [settle(member) for member in members]


def _reference_name(member: Member) -> str:
    provenance = member.summary.provenance
    name = provenance.settings.get("reference", member.label) if provenance else member.label
    return PurePosixPath(str(name)).name
