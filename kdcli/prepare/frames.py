"""Putting the members of a run in one coordinate system, before any search for a rotation.

Shapes that one alignment wrote are a set of poses, and can be compared with each other alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError, counted, listed
from kdcli.formats.units import MILLIMETRES, PIXELS, UNNAMED
from kdcli.prepare.members import Member
from kdcli.prepare.summary import describe_strays
from kdcli.runtime.progress import note
from kdcli.settings import Settings
from kdcli.shapes.marks import digest
from kdcli.shapes.motion import Motion
from kdcli.shapes.shape import TO_OTHER_FRAME, Shape


@dataclass(frozen=True)
class CoordinateSystem:
    """What a stored embedding fixes beyond its settings."""

    dimension: int
    origin: Floats | None = None
    size: float | None = None
    reference: Shape | None = None  # as aligned
    frame: str | None = None  # "LPS" or "RAS"
    reference_id: str | None = None
    poses: str | None = None  # as in a shape's mark; None if that is not known
    members: Sequence[Shape] = ()  # as aligned, if they were kept


def choose_frame(members: Sequence[Member], stored: CoordinateSystem | None) -> str | None:
    """A stored result's frame, or else the first that a file declares."""
    means_first = sorted(members, key=lambda member: member.summary.provenance is None)
    frames = [(member.name, member.summary.frame) for member in means_first]
    if stored and stored.origin is not None:
        frames.insert(0, ("the stored embedding", stored.frame))
    examples = {frame: name for name, frame in reversed(frames)}
    declared = next((frame for _, frame in frames if frame), None)
    if len(examples.keys() - {None}) < 2:
        return declared
    if None in examples:
        raise KdcliError(
            f"{examples['LPS']} is in the frame LPS and {examples['RAS']} in RAS, but "
            f"{examples[None]} declares none, so it may be either; save it with its frame, "
            "compare it with the files of one frame only, or use `--align rigid`"
        )
    other = "RAS" if declared == "LPS" else "LPS"
    turned = listed((name for name, frame in frames if frame == other), most=1)
    note(f"brought {turned} from {other} to {declared}")
    return declared


def check_units(members: Sequence[Member], settings: Settings) -> None:
    """Stop if size counts, and one file's unit is unknown beside one that is known."""
    # What kdcli wrote, or the user made in Python, is in the unit that kdcli read.
    files = [m for m in members if m.summary.unit or (m.summary.mark and not m.summary.mark.role)]
    examples = {member.summary.unit: member.label for member in reversed(files)}
    if settings.rescales:
        return
    scaled = [name for unit, name in examples.items() if unit not in (None, PIXELS)]
    if scaled and PIXELS in examples:
        unscaled = listed(m.label for m in files if m.summary.unit == PIXELS)
        raise KdcliError(
            f"{unscaled}: no scale is given, so pixels would be compared with the lengths of "
            f"{scaled[0]}; give a SCALE in TPS or `--spacing` for an image, or remove size with "
            "`--align scale` or `--align similarity`"
        )
    # A file that names no unit is usually in millimetres, but seldom beside a microscope's.
    converted = [unit for unit in examples if unit in MILLIMETRES and unit != "mm"]
    if converted and (silent := examples.get(UNNAMED) or examples.get(None)):
        raise KdcliError(
            f"{silent} names no unit, while {examples[converted[0]]} was converted from "
            f"{converted[0]} to mm; give the voxel sizes in one unit with `--spacing`, or remove "
            "size with `--align scale` or `--align similarity`"
        )


def note_strays(members: Sequence[Member]) -> None:
    """For a run that centres its members."""
    if found := [member for member in members if member.summary.strays]:
        others = f", and likewise {counted(len(found) - 1, 'other shape')}" * (len(found) > 1)
        strays = describe_strays(found[0].summary)
        note(f"placed {found[0].label} without regard to its {strays}{others}")


def placed(member: Member, settings: Settings, dimension: int, frame: str | None) -> Member:
    """With the motion that brings it to `frame`, and centres and scales it as --align asks."""
    summary, zeros, rotation = member.summary, np.zeros(dimension), None
    if frame and summary.frame not in (None, frame):
        rotation = np.diag(TO_OTHER_FRAME[:dimension])
    if settings.align == "none" or summary.provenance:  # A mean's shapes were centred already.
        motion = None if rotation is None else Motion(zeros, 1.0, rotation, zeros)
    else:
        scale = 1 / summary.bulk.radius if settings.rescales else 1.0
        motion = Motion(summary.bulk.centroid[:dimension], scale, rotation, zeros)
    return member if motion is member.motion else replace(member, motion=motion)


def reference_id(reference: Member) -> str | None:
    """Equal for results that were turned to one shape, whatever its file was called.

    A mean hands on that of its own reference. None is for a mean that did not record it.
    """
    summary = reference.summary
    if summary.provenance:
        stored = summary.provenance.settings.get("reference_id")
        return stored if isinstance(stored, str) else None
    extent, turn = summary.extent, reference.motion and reference.motion.rotation
    sizes = [summary.count, extent.mass, extent.radius]
    facts = np.concatenate([sizes, extent.low, extent.high, summary.vertex])
    numbers = np.append(facts, [] if turn is None else turn)
    return digest(*(f"{x:.9g}" for x in numbers))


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
