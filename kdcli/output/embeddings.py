"""The results of `embed`: the vectors, and a summary of them."""

from kdcli.embedding.stored import Embedding
from kdcli.errors import counted
from kdcli.output.destination import Destination
from kdcli.output.matrices import Matrix, write_matrix
from kdcli.output.shapes import write_archive

_AXES_IN_NOTE = 4


def write_embedding(destination: Destination, embedding: Embedding) -> None:
    if destination.format == "npz":
        write_archive(destination.path, embedding.arrays())
        return
    shares = embedding.variance_shares
    letters = "PC" if embedding.method == "pca" else "f"
    columns = [f"{letters}{n + 1}" for n in range(embedding.shape[1])]
    settings = embedding.settings | {"method": embedding.method}
    extra = {} if shares is None else {"variance_shares": shares}
    rows, error = embedding.labels, embedding.error_bound
    write_matrix(
        destination, Matrix(rows, columns, [embedding.features], error, settings, extra=extra)
    )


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
