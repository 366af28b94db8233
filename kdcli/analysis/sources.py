"""What a question about a collection is asked of: shapes, stored embeddings, or both."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from kdcli.formats.npz import is_embedding
from kdcli.measure.matrix import DistanceMatrix, measure_matrix, study_matrix
from kdcli.prepare.collection import Collection
from kdcli.prepare.inputs import Embedded, Input, expand_with_embeddings
from kdcli.prepare.intake import gather
from kdcli.prepare.resources import Resources
from kdcli.settings import Settings

if TYPE_CHECKING:
    from kdcli.embedding.sources import EmbeddedSides

Opened: TypeAlias = "Collection | EmbeddedSides"


def open_sides(sides: Sequence[Any], settings: Settings, resources: Resources) -> Opened:
    """One collection, or a matrix's rows and then its columns."""
    found = [expand_with_embeddings(side, settings) for side in sides]
    if any(
        isinstance(s, Embedded) or (isinstance(s, Path) and is_embedding(s)) for s in chain(*found)
    ):
        from kdcli.embedding.sources import EmbeddedSides

        return EmbeddedSides.of(found, settings, resources)
    return gather(cast(list[list[Input]], found), settings, resources)


def matrix_of(opened: Opened, resources: Resources, for_statistics: bool = False) -> DistanceMatrix:
    if isinstance(opened, Collection):
        return (study_matrix if for_statistics else measure_matrix)(opened, resources)
    return opened.matrix(resources)
