"""Shapes and stored embeddings, in any mix, as one embedding or one matrix of distances."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any, cast

import numpy as np

from kdcli.embedding import axes
from kdcli.embedding.loading import open_embedding
from kdcli.embedding.methods import embed_collection, embed_like
from kdcli.embedding.request import Request
from kdcli.embedding.stored import Embedding, check_alike, check_windings, inherit, join
from kdcli.engines.features import squared_distances
from kdcli.engines.space import Space
from kdcli.errors import KdcliError
from kdcli.formats.npz import is_embedding
from kdcli.measure.matrix import DistanceMatrix
from kdcli.prepare.collection import Collection
from kdcli.prepare.frames import CoordinateSystem
from kdcli.prepare.inputs import Embedded, Input, expand_with_embeddings
from kdcli.prepare.intake import gather
from kdcli.prepare.resources import Resources
from kdcli.runtime.memory import show_size
from kdcli.runtime.progress import warn
from kdcli.settings import Settings

ShapeOrEmbedding = Input | Embedding

# The share of the memory budget for stored vectors. The rest of them are read in pieces.
_HELD_SHARE = 0.1
_OWN_ROW = 0.01  # of the norm


@dataclass(frozen=True)
class EmbeddedSides:
    """What takes the place of a Collection when any of the sources is an embedding."""

    embedding: Embedding
    sides: list[int]

    @classmethod
    def of(
        cls, sides: Sequence[Sequence[Input | Embedded]], settings: Settings, resources: Resources
    ) -> "EmbeddedSides":
        """Any shapes among the sources are put in the basis of the first embedding."""
        opened = [_opened(side, resources) for side in sides]
        first, *others = (source for source in chain(*opened) if isinstance(source, Embedding))
        if first.method == "pca" and 1 + len(others) < sum(map(len, sides)):
            raise KdcliError(
                f"{first.name} was made with `--method pca`, whose axes miss what is new in other "
                "shapes; use the shape files, or embed them again with `--method mercer` or fourier"
            )
        inherit(settings, first)
        parts = [_in_basis(side, first, settings, resources) for side in opened]
        return cls(join([*chain(*parts)], settings), [sum(map(len, side)) for side in parts])

    @property
    def labels(self) -> list[str]:
        return self.embedding.labels

    def last_side(self) -> "EmbeddedSides":
        return EmbeddedSides(self.embedding.last(self.sides[-1]), self.sides[-1:])

    def matrix(self, resources: Resources) -> DistanceMatrix:
        embedding, sides = self.embedding, self.sides
        space = Space.of_vectors(embedding.rows, sides, resources.store)
        space = replace(space, error_terms=space.error_terms._replace(self_kappa=embedding.kappas))
        if embedding.error > embedding.settings["tol"]:
            warn(
                f"the stored vectors give D only to about {embedding.error:.1g} of a shape's norm; "
                "for more digits, use the shape files"
            )
        shown = embedding.settings | {"method": embedding.method}
        return DistanceMatrix(space, [*self.labels], sides, shown, embedding.error_bound, resources)


def _opened(sources: Sequence[Any], resources: Resources) -> list[ShapeOrEmbedding]:
    """With each stored embedding in place of its path."""
    opened, room, firsts = list(sources), _HELD_SHARE * resources.memory, dict[str, Embedding]()
    for number, path in enumerate(sources):
        if isinstance(path, Path) and is_embedding(path):
            stored = open_embedding(path, room)
            room -= 8 * len(stored) * stored.shape[1]
            # The parts that separate jobs wrote each hold the basis, and one copy is enough.
            first = firsts.setdefault(stored.fingerprint, stored)
            opened[number] = replace(stored, basis=first.basis, axes=first.axes)
    return opened


def embed_sources(
    shapes: Any,
    settings: Settings,
    resources: Resources,
    request: Request,
    like: Any = None,
) -> tuple[Embedding, Collection | None]:
    """The embedding and, if its basis was made from shapes, their collection.

    Stored embeddings among the sources are joined, and lend their basis to the shapes.
    """
    request = request.checked()
    sources = _opened(expand_with_embeddings(shapes, settings), resources)
    if like is not None and not isinstance(like, Embedding):
        like = open_embedding(like, _HELD_SHARE * resources.memory)
    stored = [source for source in sources if isinstance(source, Embedding)]
    if like is None and not stored:
        # A range for each axis says how many axes there are.
        ranges = 0 if request.box is None else len(request.box)
        system = CoordinateSystem(ranges) if ranges > 1 else None
        settings = replace(settings, one_reference=not request.wants_axes)
        collection = gather([cast(list[Input], sources)], settings, resources, system)
        return embed_collection(collection, resources, request), collection
    basis = stored[0] if like is None else like
    reduces = like is None and request.wants_axes
    (replace(request, method=None, dim=None) if reduces else request).check_against(basis)
    inherit(settings, basis)
    embedding = join(_in_basis(sources, basis, settings, resources), settings)
    if like is not None:
        check_windings([like, embedding])
    if reduces:
        embedding = axes.of_vectors(embedding, request.dim, resources)
    if (size := 8 * len(embedding) * embedding.shape[1]) > resources.memory / 2:
        raise KdcliError(
            f"the joined embedding would take {show_size(size)}, which is past the memory budget; "
            "raise `--max-memory`, or give the parts themselves to matrix, nearest or cluster"
        )
    return embedding, None


def _in_likest_poses(collection: Collection, resources: Resources, like: Embedding) -> Collection:
    """Of the poses that fit the reference equally, each shape takes the nearest to a stored row."""
    low, high = like.basis.get("box", np.array([[-np.inf, np.inf]])).T
    tried = []
    for number, member in enumerate(collection.members):
        if member.motion and member.motion.rivals:
            for motion in (member.motion, *member.motion.rivals):
                least, most = collection.discretizer.bounds(posed := replace(member, motion=motion))
                if (low <= least).all() and (most <= high).all():
                    tried.append((number, posed, motion.tied))
    if not tried:
        return collection
    found = embed_like(collection.with_members(*(each for _, each, _ in tried)), resources, like)
    squared = np.zeros((len(found), len(like)))
    for columns in like.rows.column_slices():
        squared += squared_distances(found.rows[:, columns], like.rows[:, columns])
    gaps, members = squared.min(axis=1), [*collection.members]
    for place in np.argsort(-gaps):
        number, posed, tied = tried[place]
        # An earlier version's search may have left a member in a pose that is not quite the best.
        if tied or gaps[place] < _OWN_ROW**2 * found.kappas[place]:
            members[number] = posed
    return replace(collection, members=members)


def _in_basis(
    sources: Sequence[ShapeOrEmbedding], like: Embedding, settings: Settings, resources: Resources
) -> list[Embedding]:
    """The stored embeddings, and an embedding for each run of shapes between them."""
    parts: list[Embedding] = []
    for is_stored, run in groupby(sources, lambda source: isinstance(source, Embedding)):
        found: list[Any] = list(run)
        if is_stored:
            parts += found
        elif like.method == "pca" and like.axes is None:
            raise KdcliError(
                f"{like.name} holds scores but not their axes, so new shapes cannot be placed on "
                "them; embed its shapes again, with `--method pca` or `--method mercer`"
            )
        else:
            kept = like.axes.members if like.axes else ()
            own = replace(inherit(settings, like), one_reference=not kept)
            collection = gather([found], own, resources, replace(like.system, members=kept))
            if not kept:
                collection = _in_likest_poses(collection, resources, like)
            parts.append(embed_like(collection, resources, like))
    for number, part in enumerate(parts):
        if like.axes and like.axes.coordinates == part.method:
            check_alike(axes.lifting_of(like), part)
            parts[number] = axes.project_vectors(part, like)
        check_alike(like, parts[number])
    return parts
