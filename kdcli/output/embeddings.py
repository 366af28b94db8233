"""The results of `embed`: the vectors, and a picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kdcli.analysis.morphospace import End, members_at_ends
from kdcli.embedding.stored import Embedding
from kdcli.errors import KdcliError
from kdcli.measure.principal import Scores, scores_of_vectors
from kdcli.messages import counted, listed
from kdcli.output.archives import write_archive
from kdcli.output.destination import Destination
from kdcli.output.matrices import Matrix, write_matrix
from kdcli.output.text import caption
from kdcli.prepare.collection import Collection
from kdcli.shapes.shape import AtomShape

_AXES_IN_NOTE = 4


def write_embedding(destination: Destination, embedding: Embedding) -> None:
    if destination.format == "npz":
        write_archive(destination.path, embedding.arrays())
        return
    shares = embedding.variance_shares
    written = Matrix(
        embedding.labels,
        [f"{'PC' if embedding.method == 'pca' else 'f'}{n + 1}" for n in range(embedding.shape[1])],
        [embedding.features],
        quantity="features",
        square=False,
        settings=embedding.settings | {"method": embedding.method},
        resolution=embedding.error_bound,
        extra={} if shares is None else {"variance_shares": shares},
    )
    write_matrix(destination, written)


def summary(embedding: Embedding) -> str:
    count, dim = embedding.shape
    text = (
        f"{counted(count, 'shape')} in {counted(dim, 'dimension')} "
        f"({embedding.method}); the largest error measured in D is {embedding.error:.1g} of the "
        "norm"
    )
    if (shares := embedding.variance_shares) is None:
        return text
    first = [f"PC{n} {share:.1%}" for n, share in enumerate(shares[:_AXES_IN_NOTE], 1)]
    return f"{text}\nshares of the variance: {', '.join(first)}; {shares.sum():.1%} in all"


def plot_embedding(
    path: Path,
    embedding: Embedding,
    groups: Sequence[Any] | None,
    collection: Collection | None,
    ends: Sequence[End],
    sides: Sequence[str] = (),
    exaggeration: float = 1.0,
) -> None:
    """Without fitted `ends`, the members that lie at the axes' ends are drawn."""
    from kdcli.output.plots.drawing import exaggerated
    from kdcli.output.plots.morphospace import morphospace_plot
    from kdcli.output.plots.scatter import shape_map

    if embedding.variance_shares is None:
        scores = scores_of_vectors(embedding.rows, 2)
    else:
        scores = Scores(embedding.features[:, :2], embedding.variance_shares[:2])
    title = caption(embedding.settings)
    if exaggeration != 1:
        if not ends:
            raise KdcliError("`--exaggerate` is for the ends of the axes; add `--axes DIR`")
        drawn = exaggerated([end.shape for end in ends], exaggeration)
        ends = [end._replace(shape=shape) for end, shape in zip(ends, drawn, strict=True)]
        title += f", ends drawn {exaggeration:g} times as far"
    if not ends and collection and len(embedding) > 2:
        ends = members_at_ends(collection, scores.points)
    if adjusted := embedding.settings.get("adjust"):
        title += f", after {listed(adjusted, 3)}"
    if ends and all(s.dimension in (2, 3) and not isinstance(s, AtomShape) for _, s, _ in ends):
        morphospace_plot(path, scores, embedding.labels, groups, title, ends, sides)
    else:
        shape_map(path, scores, embedding.labels, groups, title)
