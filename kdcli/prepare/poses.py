"""Sets of poses. Shapes that one alignment wrote can be compared with each other, and no others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kdcli.errors import KdcliError
from kdcli.prepare.frames import reference_id
from kdcli.prepare.members import Member
from kdcli.settings import Settings
from kdcli.shapes.marks import digest


def poses_about(reference: Member, align: str) -> str:
    """The name of the poses that this kind of alignment gives, about this reference."""
    return f"{align}-{digest(reference_id(reference), bool(reference.summary.provenance))}"


def poses_of(members: Sequence[Member], stored: str | None) -> dict[str, str]:
    """Each set of poses among the members and any stored embedding, with the name of an example."""
    marked = [(member, member.summary.mark.poses) for member in members if member.summary.mark]
    examples = {} if stored is None else {stored: "the stored embedding"}
    found = {poses for _, poses in marked} | examples.keys()
    for member, poses in marked:
        # A rigid alignment leaves its reference where it is, so that file belongs to the set.
        if len(found) > 1 and (own := poses_about(member, "rigid")) in found:
            poses = own
        examples.setdefault(poses, member.name)
    return examples


def one_set(examples: Mapping[str, str], settings: Settings) -> str | None:
    """The poses that the examples share. None if nothing is known of them."""
    if len(examples) < 2:
        return next(iter(examples), None)
    if settings.any_poses or settings.align != "none":
        return ""
    aligned, other, *_ = sorted(examples, reverse=True)
    raise KdcliError(
        f"{examples[aligned]} was aligned by kdcli, but {examples[other]} was "
        f"{'aligned in another way' if other else 'not'}, so their poses differ; align them with "
        "one `--reference`, or pass `--align none` to compare them where they lie"
    )


def check_study(folder: Path, members: Sequence[Member], align: str) -> None:
    """A folder that is given as the reference must hold the results of one alignment."""
    found = {m.summary.mark.poses if m.summary.mark else "": m.name for m in members}
    kind = max(found).partition("-")[0]
    if len(found) > 1 or kind not in ("rigid", "similarity"):
        raise KdcliError(
            f"{folder}: {found[min(found)]} was not aligned with the others by kdcli; "
            "give `--reference` a folder that kdcli align wrote, or one file"
        )
    if kind != align:
        raise KdcliError(f"{folder}: its shapes were aligned with `--align {kind}`; use that too")


def home_of(reference: Member, align: str) -> tuple[str, Member | None]:
    """The poses of shapes that were turned to a reference, and whose coordinates they are given in.

    A run works about the origin. Rigid results go back to where their reference lies, and so do
    any whose reference was itself aligned in that way, since they then join its set.
    """
    mark, motion = reference.summary.mark, reference.motion
    joins = mark and mark.poses.startswith(align) and not (motion and motion.mirrored)
    poses = mark.poses if mark and joins else poses_about(reference, align)
    if not (motion and (joins or align == "rigid")):
        return poses, None
    return poses, replace(reference, motion=motion._replace(rotation=None))
