"""The direct engine's field and slope, against plain sums."""

import numpy as np
import pytest
import reference

from kdcli import KdcliError
from kdcli.engines.direct import tiles
from kdcli.engines.direct.field import field_at, without_weights
from kdcli.kernels.catalogue import BUILT_IN, find_kernel
from kdcli.runtime.workers import SERIAL
from kdcli.shapes.atoms import Atoms

DIFFERENTIABLE = [name for name, kernel in BUILT_IN.items() if kernel.derivative]


def plain_field(name, sigma, atoms, points):
    r = np.linalg.norm(points[:, None] - atoms.positions, axis=2) / sigma
    return reference.KERNELS[name](r) @ atoms.weights


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize(
    ("dimension", "channels", "sigma"), [(1, 1, 0.3), (2, 2, 0.04), (3, 6, 0.5), (7, 1, 2.0)]
)
def test_the_field_and_its_slope(name, dimension, channels, sigma):
    random = np.random.default_rng(dimension)
    atoms = Atoms(random.random((601, dimension)), random.normal(size=(601, channels)))
    # Some points lie on atoms. Central differences give a cusp no slope at its tip either.
    points = np.vstack([random.random((140, dimension)), atoms.positions[:5]])
    probes = Atoms(points, random.uniform(-1, 1, (len(points), channels)) / channels)
    values, slopes = field_at(BUILT_IN[name], sigma, atoms, probes, SERIAL, 1e-12)
    assert values == pytest.approx(plain_field(name, sigma, atoms, points), abs=1e-10)
    alone, _ = field_at(BUILT_IN[name], sigma, atoms, without_weights(points), SERIAL, 1e-12)
    assert (alone == values).all()
    for axis, step in enumerate(1e-7 * np.eye(dimension)):
        ahead, behind = (plain_field(name, sigma, atoms, points + s) for s in (step, -step))
        expected = np.vecdot(ahead - behind, probes.weights) / 2e-7
        assert slopes[:, axis] == pytest.approx(expected, abs=1e-5)


def test_a_kernel_with_no_gradient_has_a_field_but_no_slope():
    atoms, points = Atoms(np.array([[0.0], [1.5]]), np.array([[1.0], [2.0]])), np.array([[0.7]])
    assert (
        field_at(find_kernel("box"), 1.0, atoms, without_weights(points), SERIAL, 1e-12)[0].item()
        == 3
    )
    with pytest.raises(KdcliError, match="'box' has no gradient; use one of gaussian"):
        field_at(find_kernel("box"), 1.0, atoms, atoms, SERIAL, 1e-12)


@pytest.mark.parametrize("count", [1024, 5000, 33_333])
def test_tiles_of_points_on_a_line_do_not_overlap_even_beside_a_stray_point(count):
    points = np.zeros((count, 3))
    points[:, 1] = np.random.default_rng(0).permutation(count)
    points[points[:, 1].argmax(), 1] = 1e15
    order = tiles.spatial_order(points, reach=1.0)
    packed = tiles.pack(Atoms(points, np.ones((count, 1))), order)
    assert sorted(order) == list(range(count))
    assert (packed.boxes[:-1, tiles.BOXED + 1] < packed.boxes[1:, 1]).all()
    assert packed.sizes.sum() == packed.data[:, 3].sum() == count
