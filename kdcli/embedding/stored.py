"""An embedding, the arrays that store it, and the rules for using two together."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError
from kdcli.files.names import labels_for
from kdcli.kernels.catalogue import find_kernel
from kdcli.measure.rows import Rows
from kdcli.prepare import checks, directions
from kdcli.prepare.frames import CoordinateSystem, one_set
from kdcli.prepare.inputs import Embedded
from kdcli.settings import DEFINING, Settings
from kdcli.shapes.representations import REPRESENTATIONS
from kdcli.shapes.shape import Shape, kind_name, shape_arrays

FORMAT_VERSION = 2
METHODS = ("mercer", "fourier", "pca")
# These say where the shapes lie in the files, so new files may be laid out otherwise. Each set
# is inherited unless one of its options is given.
LAYOUT_SETTINGS = (("columns",), ("region", "split", "split_by"))


@dataclass(frozen=True, eq=False)
class Projector:
    """Principal axes, as the map that gives any shape its scores: (x - centre) @ directions.T."""

    # What x is: the shape's "mercer" or "fourier" vector, or its D² to each of the "members".
    coordinates: str
    centre: Floats
    directions: Floats  # (axes, length of x)
    members: Sequence[Shape] = ()  # as they were aligned


@dataclass(frozen=True, eq=False, repr=False)
class Embedding(Embedded):
    """One vector for each shape, such that the distance between two vectors is D.

    Attributes
    ----------
    features : ndarray of shape (shapes, dim)
        The vectors. NumPy takes the embedding itself as this array.
    labels : list of str
    method : "mercer", "fourier" or "pca"
    settings : dict
    error : float
        The largest error in D that was measured, as a share of the norm.
    variance_shares : ndarray or None
        For "pca", each axis's share of the variance of the shapes that it was made from.
    """

    rows: Rows
    labels: list[str]
    method: str
    settings: dict[str, Any]
    error: float
    kappas: Floats  # κ(P, P), which `pca` rows do not hold
    windings: Ints
    paths: list[str]  # empty for a shape that came from no file
    order: int  # of the shapes' cells, or of the first one's among measures
    total: float  # the first shape's total weight, which `energy` needs all others to have
    basis: dict[str, np.ndarray]  # of the lifting map
    system: CoordinateSystem
    variance_shares: Floats | None = None
    axes: Projector | None = None
    name: str = "the embedding"

    @cached_property
    def features(self) -> Floats:
        return self.rows.whole()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.features, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Embedding of {len(self)} shapes in {self.shape[1]} dimensions ({self.method})>"

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    @property
    def error_bound(self) -> float:
        """On D between any two rows; where tol is not promised, the error that was measured."""
        return float(max(self.settings["tol"], self.error) * np.abs(self.kappas).max() ** 0.5)

    def last(self, count: int) -> "Embedding":
        """The last shapes of a joined embedding, which make up whole parts of it."""
        names = ("labels", "kappas", "windings", "paths")
        fields: dict[str, Any] = {name: getattr(self, name)[-count:] for name in names}
        return replace(self, rows=self.rows.last(count), **fields)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for embeddings whose rows can be compared."""
        parts = [self.basis[key] for key in sorted(self.basis)]
        parts += shape_arrays(self.system.reference).values()
        if "frequencies" in self.basis:  # the phases of random features start at the origin
            parts.append(np.asarray(self.system.origin))
        if self.method == "pca":
            parts += [self.axes.centre, self.axes.directions] if self.axes else [self.features]
        digest = hashlib.sha256(f"{self.method} {self.shape[1]}".encode())
        for part in parts:
            digest.update(np.asarray(part).tobytes())
        return digest.hexdigest()

    def arrays(self) -> dict[str, Any]:
        """What `numpy.savez` stores."""
        facts = {name: getattr(self, name) for name in ("order", "total", "error")}
        arrays = {
            "format_version": FORMAT_VERSION,
            "features": self.features,
            "labels": np.array(self.labels),
            "method": self.method,
            "settings": json.dumps(self.settings),
            "facts": json.dumps(facts | {"size": self.system.size}),
            "kappas": self.kappas,
            "windings": self.windings,
            "paths": np.array(self.paths),
            "origin": self.system.origin,
        }
        groups = {"basis": self.basis, "reference": shape_arrays(self.system.reference)}
        if self.variance_shares is not None:
            arrays["variance_shares"] = self.variance_shares
        if self.axes:
            names = ("coordinates", "centre", "directions")
            groups["axes"] = {name: getattr(self.axes, name) for name in names}
            for number, member in enumerate(self.axes.members, 1):
                groups[f"member{number}"] = stored = shape_arrays(member)
                if "cells" in stored:
                    stored["cells"] = stored["cells"].astype(
                        np.min_scalar_type(len(member.vertices))
                    )
        return arrays | {
            f"{prefix}_{key}": value for prefix in groups for key, value in groups[prefix].items()
        }


def layout_of(settings: Settings) -> dict[str, Any]:
    """The layout settings that were used, in JSON's types."""
    names = [name for names in LAYOUT_SETTINGS for name in names]
    used = {name: value for name in names if (value := getattr(settings, name)) is not None}
    return {
        name: value if isinstance(value, str | bool) else ",".join(map(str, np.ravel(value)))
        for name, value in used.items()
        if value is not False
    }


def inherit(settings: Settings, stored: Embedding) -> Settings:
    """The settings under which new shapes can join a stored embedding."""
    free = [name for names in LAYOUT_SETTINGS if settings.given.isdisjoint(names) for name in names]
    names = [*DEFINING, *(name for name in (*free, "partial") if name in stored.settings)]
    theirs = {name: stored.settings[name] for name in names}
    if settings.mirror == "never" and theirs["mirror"] is None:
        del theirs["mirror"]
    return settings.inheriting(theirs, stored.name)


def check_alike(first: Embedding, other: Embedding) -> None:
    """Refuse rows that cannot be compared with the first embedding's."""
    way_out = f"embed the shapes together, or with `--like` {first.name}"
    for name in DEFINING:
        # Mirrored or not, a shape has been brought to the reference, and that is compared below.
        if name != "mirror" and first.settings[name] != other.settings[name]:
            raise KdcliError(
                f"{first.name} was made with {name} {first.settings[name]} and {other.name} "
                f"with {other.settings[name]}; {way_out}"
            )
    if first.system.reference_id != other.system.reference_id:
        raise KdcliError(
            f"{first.name} and {other.name} were aligned to different references; {way_out}"
        )
    if other is not first and first.fingerprint != other.fingerprint:
        if first.method == "pca" and not first.axes:
            way_out = "embed the shapes together"
        raise KdcliError(f"{first.name} and {other.name} are in different bases; {way_out}")
    if first.order != other.order and REPRESENTATIONS[first.settings["representation"]].directed:
        kinds = [checks.describe_kind(kind_name(each.order)) for each in (first, other)]
        raise KdcliError(
            f"{first.name} holds {kinds[0]} and {other.name} {kinds[1]}; use `--as measure`"
        )
    if find_kernel(first.settings["kernel"]).conditional:
        checks.check_equal_totals([(e.name, e.total) for e in (first, other)], abs(first.total))


def check_windings(parts: Sequence[Embedding]) -> None:
    windings = [pair for e in parts for pair in zip(e.labels, e.windings.tolist(), strict=True)]
    # A stored embedding's own --orient cannot be changed.
    way_out = (
        "embed all the shapes again with `--orient outward`, or first turn the new ones with "
        "`kdcli align NEW --orient outward --reference FILE -o DIR`"
    )
    directions.check_windings(windings, parts[0].order, way_out)


def join(parts: Sequence[Embedding], settings: Settings) -> Embedding:
    """Embeddings in one basis, as one."""
    first = parts[0]
    if len(parts) == 1:
        return first
    for other in parts[1:]:
        check_alike(first, other)
    check_windings(parts)
    frames = {part.system.frame: part.name for part in parts if part.system.frame}
    if len(frames) > 1:
        raise KdcliError(
            f"{frames['LPS']} is in the frame LPS and {frames['RAS']} in RAS; embed the shapes "
            "together, or with `--like` one of these"
        )
    frame = next(iter(frames), None)
    known = {part.system.poses: part.name for part in parts if part.system.poses is not None}
    poses = one_set(known, replace(settings, align=first.settings["align"]))
    paths = [path for part in parts for path in part.paths]
    labels = [label for part in parts for label in part.labels]
    # Jobs of one file each know only its name, which files in other folders may share.
    if all(paths) and len(set(labels)) < len(set(paths)):
        labels = labels_for(paths)
    return replace(
        first,
        rows=Rows([piece for part in parts for piece in part.rows.pieces]),
        labels=labels,
        error=max(part.error for part in parts),
        kappas=np.concatenate([part.kappas for part in parts]),
        windings=np.concatenate([part.windings for part in parts]),
        paths=paths,
        settings=first.settings | {"frame": frame, "poses": poses},
        system=replace(first.system, frame=frame, poses=poses),
    )
