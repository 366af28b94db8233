"""Means, and where two shapes differ."""

from typing import Any, Unpack, overload

from kdcli.analysis.comparing import ask_of_two
from kdcli.analysis.mean import Averaging, Mean
from kdcli.analysis.scoring import Pair
from kdcli.analysis.sheets import Labels, read_labels
from kdcli.analysis.witness import Witness, witness_of
from kdcli.api.calling import session, takes_settings
from kdcli.measure.pair import measure_pair
from kdcli.settings import Keywords


@overload
def mean(
    shapes: Any, *, mesh: bool = False, template: Any = None, **settings: Unpack[Keywords]
) -> Mean: ...


@overload
def mean(
    shapes: Any,
    *,
    labels: Labels,
    by: str | None = None,
    mesh: bool = False,
    template: Any = None,
    **settings: Unpack[Keywords],
) -> dict[Any, Mean]: ...


@takes_settings
def mean(
    shapes: Any,
    *,
    labels: Labels | None = None,
    by: str | None = None,
    mesh: bool = False,
    template: Any = None,
    **settings: Unpack[Keywords],
) -> Mean | dict[Any, Mean]:
    """The mean shape, and each member's distance to it.

    Parameters
    ----------
    shapes : a directory, or a list of paths, Shapes, arrays or meshes
    labels : path of a table, mapping from file to group, or a group for each shape, optional
        Gives one mean for each group, all in one frame.
    by : str, optional
        The table's column that holds the groups.
    mesh : bool
        Also fit the medoid to the mean, which gives a real surface, curve or cloud.
    template : path, Shape or mesh, optional
        Fit this in place of the medoid. It implies `mesh`.
    {settings}

    Returns
    -------
    Mean, or with `labels` a dict from group to Mean
        With `shape` (the exact mean, as weighted atoms), `labels`, `distances`, `medoid` and
        `settings`; and if asked for, `mesh` and its `mesh_distance` from the exact mean.

    Examples
    --------
    >>> moons = kdcli.mean("sample_data/outlines", glob="moon*", sigma=0.4, mesh=True)
    >>> moons.mesh.kind, bool(moons.mesh_distance < moons.distances.min())
    ('curve', True)
    """
    with session(settings) as (options, resources):
        groups = Averaging.of(shapes, template, read_labels(labels, by), options, resources)
        means = groups.means(mesh or template is not None, resources)
    return means[None] if labels is None else means


@takes_settings
def witness(a: Any, b: Any, **settings: Unpack[Keywords]) -> Witness:
    """Where two shapes differ: the witness function at the vertices of each.

    Parameters
    ----------
    a, b : path, Shape, (n, d) array of points, or mesh
        One may be a stored mean, which is then shown as the other shape fitted to it.
    {settings}

    Returns
    -------
    Witness
        With the two `shapes` as they were compared, and `values` at the vertices of each, which
        are positive where `a` has more.

    Examples
    --------
    >>> values = kdcli.witness([[0, 0]], [[1, 0]], sigma=1).values
    >>> np.concatenate(values).round(3)
    array([ 0.562, -0.562])
    """
    with session(settings) as (options, resources):
        pair = ask_of_two(a, b, options, resources, Pair.collection)
        return witness_of(pair, measure_pair(pair, resources.workers), resources)
