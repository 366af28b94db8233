"""Results in files."""

import os
from pathlib import Path

from kdcli.analysis.mean import Mean
from kdcli.embedding.stored import Embedding
from kdcli.errors import KdcliError
from kdcli.files.own_outputs import SHAPE_SUFFIXES
from kdcli.output.archives import write_archive
from kdcli.output.shapes import write_shape
from kdcli.shapes.shape import Shape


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
