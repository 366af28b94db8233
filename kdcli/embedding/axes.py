"""Principal axes that are kept, so that new shapes can be given scores on them.

An axis is a weighted sum of the members. It is kept as the members themselves, which works for
every kernel and is usually far smaller than their vectors, or else as a vector in a lifting map.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from kdcli.arrays import Floats
from kdcli.embedding.stored import Embedding, Projector
from kdcli.engines.features import squared_distances
from kdcli.errors import KdcliError
from kdcli.measure.matrix import measure_matrix
from kdcli.measure.principal import scores_of_distances, scores_of_vectors, squared_matrix
from kdcli.measure.refinement import Unreachable
from kdcli.measure.rows import Rows
from kdcli.prepare.advice import POSE_ADVICE
from kdcli.prepare.collection import Collection
from kdcli.prepare.frames import CoordinateSystem
from kdcli.prepare.intake import decide, read
from kdcli.prepare.resources import Resources
from kdcli.runtime.memory import show_size
from kdcli.runtime.progress import warn
from kdcli.settings import Settings

# The share of the memory budget that the copies of the members may take.
_MEMBERS_SHARE = 0.25
# A new shape's score is an error in D² over the axis's length, so an axis whose share of the
# variance is below this many tol would give it only noise. It gets 0 there.
_FAINTEST_AXIS = 1e-4
# A new shape's mean D² to the members, over the most that any member has.
_FAR_OUTSIDE = 1.25
_ROUNDING = 1e-14
_ROWS_CHECKED = 256


def of_members(collection: Collection, resources: Resources, dim: int | None) -> dict[str, Any]:
    """The fields of a `pca` embedding, from the matrix of distances."""
    matrix, settings = measure_matrix(collection, resources), collection.settings
    squared = squared_matrix(matrix)
    points, shares = scores_of_distances(squared, dim, settings.kernel)
    axes = None
    if _members_size(collection) < _MEMBERS_SHARE * resources.memory:
        shapes = map(collection.shape, collection.members)
        members = [shape.replace(frame=None, notes=(), mark=None) for shape in shapes]
        # Gower's formula: the inner product with a centred member is -D²/2, less constants.
        weights = _axis_weights(points, shares > _FAINTEST_AXIS * settings.tol)
        axes = Projector("members", squared.mean(axis=0), -weights / 2, members)
    norms = matrix.space.error_terms.norms
    error = _largest_error(points, points, squared, np.maximum.outer(norms, norms))
    if error > settings.tol and points.shape[1] >= len(points) - 1:
        raise Unreachable(
            f"principal axes cannot keep `--tol {settings.tol:g}` for these shapes, because of "
            f"rounding; `--tol {2 * error:.0e}` can be kept"
        )
    return {
        "rows": Rows([points]),
        "kappas": matrix.space.error_terms.self_kappa,
        "error": error,
        "variance_shares": shares,
        "axes": axes,
    }


def project_by_members(
    collection: Collection, like: Embedding, resources: Resources
) -> dict[str, Any]:
    """The fields of an embedding of new shapes, from their distances to the stored members."""
    assert like.axes
    # The stored members are already read, oriented and aligned.
    measured = ("kernel", "sigma", "representation", "normalize", "tol", "quadrature")
    settings = Settings.of(**{name: like.settings[name] for name in measured}, orient="keep")
    system = CoordinateSystem(like.system.dimension)
    stored = decide(
        read([like.axes.members], settings, resources), settings, resources, system
    ).members
    count, members = len(collection.members), collection.members + stored
    both = Collection(collection.discretizer.for_members(members), members, [count, len(stored)])
    matrix = measure_matrix(both, resources)
    squared, norms = squared_matrix(matrix), matrix.space.error_terms.norms
    for number in np.flatnonzero(squared.mean(axis=1) > _FAR_OUTSIDE * like.axes.centre.max())[:5]:
        warn(
            f"{members[number].label} is far outside the shapes of {like.name}, so its scores say "
            f"little; {POSE_ADVICE}"
        )
    points = (squared - like.axes.centre) @ like.axes.directions.T
    # The directions are the members' scores over their sums of squares, times -1/2.
    lengths = np.einsum("ij,ij->i", like.axes.directions, like.axes.directions)
    member_points = -like.axes.directions.T / (2 * np.where(lengths, lengths, 1))
    larger_norms = np.maximum.outer(norms[:count], norms[count:])
    return {
        "rows": Rows([points]),
        "kappas": matrix.space.error_terms.self_kappa[:count],
        "error": _largest_error(points, member_points, squared, larger_norms),
        "variance_shares": like.variance_shares,
        "axes": like.axes,
    }


def of_vectors(source: Embedding, dim: int | None, resources: Resources) -> Embedding:
    """The principal axes of an embedding's rows. One that has them already keeps the first."""
    if source.method == "pca":
        return _first_axes(source, dim)
    rows, count = source.rows, min(dim or len(source), len(source), source.shape[1])
    needed = 8 * count * (source.shape[1] + 40 * len(source))
    if needed > resources.memory / 2:
        raise KdcliError(
            f"{count} axes of {source.name} would take {show_size(needed)}, which is past the "
            "memory budget; give a smaller `--dim`"
        )
    points, shares = scores_of_vectors(rows, dim)
    weights = _axis_weights(points, shares > _ROUNDING)
    centre, directions = np.empty(source.shape[1]), np.empty((len(weights), source.shape[1]))
    for columns in rows.column_slices():
        piece = rows[:, columns]
        centre[columns] = piece.mean(axis=0)
        directions[:, columns] = weights @ (piece - centre[columns])
    axes = Projector(source.method, centre, directions)
    error = source.error + _lost(source, points)
    return replace(
        source, rows=Rows([points]), method="pca", error=error, variance_shares=shares, axes=axes
    )


def _first_axes(source: Embedding, count: int | None) -> Embedding:
    points, shares = np.ascontiguousarray(source.features[:, :count]), source.variance_shares
    return replace(
        source,
        rows=Rows([points]),
        error=source.error + _lost(source, points),
        variance_shares=None if shares is None else shares[:count],
        axes=source.axes and replace(source.axes, directions=source.axes.directions[:count]),
    )


def lifting_of(like: Embedding) -> Embedding:
    """A stand-in for the embedding whose vectors `like` took its axes from."""
    assert like.axes
    rows = Rows([like.axes.centre[None]])
    return replace(like, rows=rows, method=like.axes.coordinates, variance_shares=None, axes=None)


def project_vectors(source: Embedding, like: Embedding) -> Embedding:
    axes = like.axes
    assert axes
    points = np.zeros((len(source), len(axes.directions)))
    for columns in source.rows.column_slices():
        points += (source.rows[:, columns] - axes.centre[columns]) @ axes.directions[:, columns].T
    return replace(
        source,
        rows=Rows([points]),
        method="pca",
        error=max(like.error, source.error + _lost(source, points, axes.centre)),
        variance_shares=like.variance_shares,
        axes=axes,
    )


def _axis_weights(points: Floats, kept: np.ndarray) -> Floats:
    """(axes, members): each unit axis as a sum of the members, with weights that sum to 0."""
    centred = (points - points.mean(axis=0)).T
    squares = np.einsum("ij,ij->i", centred, centred)
    return np.asarray(centred / np.where(kept, squares, np.inf)[:, None])


def _members_size(collection: Collection) -> float:
    """In bytes. A mean's atoms are tied to its settings, so it cannot be kept as a member."""
    summaries = [member.summary for member in collection.members]
    if any(summary.provenance for summary in summaries):
        return np.inf
    return sum(8 * each.count * (each.dimension + each.order + 1) for each in summaries)


def _largest_error(a: Floats, b: Floats, squared: Floats, norms: Floats) -> float:
    """Between the rows of a and of b, whose shapes are √squared apart, as a share of the norm."""
    distances = np.sqrt(squared)
    a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
    gaps = np.abs(np.sqrt(squared_distances(a, b)) - distances)
    return float((gaps / np.maximum(norms, distances / 2 + 1e-300)).max())


def _lost(source: Embedding, points: Floats, centre: Floats | None = None) -> float:
    """The error of `points` in the distances among some of the rows, and from them to `centre`."""
    some = slice(0, _ROWS_CHECKED)
    points, norms = points[some], np.sqrt(np.abs(source.kappas[some]))
    if centre is not None:
        points, norms = np.vstack([points, 0 * points[0]]), np.append(norms, 0)
    squared = np.zeros((len(points), len(points)))
    for columns in source.rows.column_slices():
        piece = source.rows[some, columns]
        piece = piece if centre is None else np.vstack([piece, centre[columns]])
        squared += squared_distances(piece, piece)
    return _largest_error(points, points, squared, np.maximum.outer(norms, norms))
