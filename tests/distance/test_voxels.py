"""Masks that are compared on their grid give what their meshes give."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import kdcli
from kdcli.engines import tuning, voxels
from kdcli.formats.imaging.boundary import boundary
from kdcli.formats.imaging.masks import Mask, Piece


@pytest.fixture(autouse=True)
def _whatever_the_cost(monkeypatch):
    monkeypatch.setattr(tuning, "PRODUCT_SECONDS", 0)


def mask(inside, axes, start=(0, 0, 0)):
    return Mask(
        [Piece(np.zeros(inside.ndim, int), inside)],
        axes,
        np.array(start) @ axes + 100,
        None,
        (),
        None,
    )


def ball(radius, centre=8.2):
    return radius > np.linalg.norm(np.indices((17, 18, 19)).T - centre, axis=-1).T


def pairs(axes):
    rng = np.random.default_rng(0)
    nicked = ball(7)
    nicked[8, 8, 14:] = False
    return {
        "balls": (mask(ball(7), axes), mask(ball(6, 8.6), axes, (1, -2, 0))),
        "twins": (mask(ball(7), axes), mask(nicked, axes)),
        "noise": tuple(mask(rng.random((7, 8, 9)) < 0.5, axes) for _ in "ab"),
        "apart": (mask(ball(5), axes), mask(np.ones((6, 6, 1), bool), axes, (0, 25, 0))),
    }


@pytest.mark.parametrize(
    ("sizes", "sigma", "tol"),
    [
        ((1, 1, 1), 2, 1e-6),
        ((0.7, 0.8, 2.5), 2.2, 1e-8),
        ((2, 1, 1), 4, 1e-3),
        ((1, 1, 1), 6, 1e-6),
    ],
)
def test_the_sums_are_those_of_the_meshes_within_tol(sizes, sigma, tol):
    axes = np.diag(sizes) @ Rotation.from_rotvec([0.1, 0.2, 0.3]).as_matrix()
    answered = 0
    for name, (a, b) in pairs(axes).items():
        if sums := voxels.compare_masks(a, b, sigma, tol, 1e9):
            meshes = (kdcli.Shape(*boundary(m.pieces[0].inside, m.axes, m.origin)) for m in (a, b))
            exact = kdcli.compare(*meshes, sigma=sigma, tol=tol / 20, orient="keep")
            expected = [exact.kappa_aa**0.5, exact.kappa_bb**0.5, exact.distance]
            assert np.sqrt([*sums[:2], sums[3]]) == pytest.approx(
                expected, rel=0, abs=tol * exact.norm
            ), name
            answered += 1
    assert answered >= 3


def test_masks_on_different_or_skew_grids_are_left_to_the_meshes():
    square, skew = np.eye(3), np.array([[1, 0.1, 0], [0, 1, 0], [0, 0, 1]])
    a = mask(ball(7), square)
    assert voxels.compare_masks(a, a, 2, 1e-6, 1e9)[3] == 0
    assert not voxels.compare_masks(a, mask(ball(7), square, (0.5, 0, 0)), 2, 1e-6, 1e9)
    assert not voxels.compare_masks(a, mask(ball(7), 1.1 * square), 2, 1e-6, 1e9)
    assert not voxels.compare_masks(mask(ball(7), skew), mask(ball(7), skew), 2, 1e-6, 1e9)
    assert not voxels.compare_masks(a, a, 2, 1e-6, 1e5)
