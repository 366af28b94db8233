"""Many shapes: all their distances."""

from typing import Any, Unpack

from kdcli.analysis.sources import matrix_of, open_sides
from kdcli.api.calling import session, takes_settings
from kdcli.arrays import Floats
from kdcli.measure.matrix import quantity_of
from kdcli.settings import Keywords


@takes_settings
def distance_matrix(
    shapes: Any,
    against: Any = None,
    *,
    squared: bool = False,
    gram: bool = False,
    cosine: bool = False,
    **settings: Unpack[Keywords],
) -> Floats:
    """The distances among many shapes, or between two collections.

    Parameters
    ----------
    shapes : list of shapes, directory, (N, n, d) array, or Embedding
        The rows. `kdcli.find_files` gives a directory's files in the rows' order.
    against : the same, optional
        The columns. Without it, they are the rows.
    squared, gram, cosine : bool
        Give D², the inner products or the cosines in place of D.
    {settings}

    Returns
    -------
    ndarray of shape (rows, columns)

    Examples
    --------
    >>> kdcli.distance_matrix("sample_data/solids", sigma=0.4).shape
    (12, 12)
    """
    quantity = quantity_of(squared, gram, cosine)
    with session(settings) as (options, resources):
        given = [shapes] if against is None else [shapes, against]
        return matrix_of(open_sides(given, options, resources), resources).whole(quantity)
