"""One vector for each shape, and the files that store results."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

from kdcli.analysis.covariates import read_terms
from kdcli.analysis.mean import Mean
from kdcli.analysis.morphospace import embed_adjusted
from kdcli.analysis.sheets import Labels
from kdcli.api.calling import session, takes_settings
from kdcli.embedding.loading import open_embedding
from kdcli.embedding.request import Request
from kdcli.embedding.stored import Embedding
from kdcli.errors import KdcliError
from kdcli.files.own_outputs import SHAPE_SUFFIXES
from kdcli.output.shapes import write_archive, write_shape
from kdcli.settings import Keywords
from kdcli.shapes.shape import Shape


@takes_settings
def embed(
    shapes: Any,
    *,
    method: Literal["mercer", "fourier", "pca"] | None = None,
    dim: int | None = None,
    seed: int | None = None,
    like: Embedding | str | os.PathLike[str] | None = None,
    box: Any = None,
    labels: Labels | None = None,
    adjust: str | Sequence[str] | Mapping[str, Labels] | None = None,
    **settings: Unpack[Keywords],
) -> Embedding:
    """One vector for each shape, such that the distance between two vectors is D.

    Parameters
    ----------
    shapes : list of shapes, directory, (N, n, d) array, or Embedding
        Embeddings in one basis are joined.
    method : "mercer", "fourier" or "pca", optional
        Default: "pca" if `dim` is given; else "mercer" for the Gaussian up to 3-D, "fourier" for
        other kernels with a spectrum, and "pca" for the rest.
    dim : int, optional
        The length of each vector. Default: what `tol` needs, or 4096 for "fourier".
    seed : int, optional
        Seeds the "fourier" features.
    like : Embedding or path, optional
        Use this embedding's settings, alignment and basis or axes.
    box : (low, high), or one such pair for each axis, optional
        Where the "mercer" basis holds. Default: the shapes' box, grown by σ.
    labels, adjust
        A table, and its columns to allow for first, as in `kdcli.groups`. They imply "pca".
    {settings}

    Returns
    -------
    Embedding
        With `features`, `labels`, `method`, `settings`, `error`, and for "pca" `variance_shares`.

    Examples
    --------
    >>> space = kdcli.embed("sample_data/outlines", dim=2, sigma=0.4)
    >>> space
    <Embedding of 12 shapes in 2 dimensions (pca)>
    >>> new = kdcli.embed("sample_data/outlines/flower_1.obj", like=space)
    >>> np.allclose(new.features[0], space.features[0], atol=1e-5)
    True
    """
    request, terms = Request(method, dim, seed, box), read_terms(labels, adjust)
    with session(settings) as (options, resources):
        return embed_adjusted(shapes, options, resources, request, like, terms)[0]


def load_embedding(path: str | os.PathLike[str]) -> Embedding:
    """Read the whole of an embedding that `kdcli embed` or `kdcli.save` stored.

    Every array is checked, and a damaged file raises KdcliError. To search a file that is too
    large for memory, give its path to `nearest` or `distance_matrix`, which read it in pieces.

    Parameters
    ----------
    path : path to an .npz file, of this or any earlier release

    Returns
    -------
    Embedding

    Examples
    --------
    >>> kdcli.save("outlines.npz", kdcli.embed("sample_data/outlines", dim=3, sigma=0.4))
    >>> kdcli.load_embedding("outlines.npz").shape
    (12, 3)
    """
    return open_embedding(path)


def save(path: str | os.PathLike[str], result: Embedding | Mean | Shape) -> None:
    """Store an embedding, a mean or a shape as the command line does: whole, or not at all.

    Parameters
    ----------
    path : path
        A name that ends in .npz; or in .ply, .obj or .vtk for a shape, or for the mesh of a mean.
    result : Embedding, Mean or Shape
        `load_embedding` opens an embedding again, and `load` the others.

    Examples
    --------
    >>> kdcli.save("outlines.npz", kdcli.embed("sample_data/outlines", sigma=0.4))
    >>> len(kdcli.load_embedding("outlines.npz"))
    12
    """
    file = Path(path)
    if isinstance(result, Mean) and file.suffix.lower() in SHAPE_SUFFIXES:
        if result.mesh is None:
            raise KdcliError(f"{file}: this mean has no mesh; make it with mesh=True, or use .npz")
        write_shape(file, result.mesh)
    elif isinstance(result, Mean | Embedding):
        write_archive(file, result.arrays())
    elif type(result) is Shape:
        write_shape(file, result)
    else:
        raise KdcliError(f"give an embedding, a mean or a Shape, not a {type(result).__name__}")
