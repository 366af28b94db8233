"""The nearest part of a shape, against closed forms."""

import figures
import numpy as np
import pytest

from kdcli import Shape
from kdcli.shapes.nearest import Nearest, sites_on, unit_directions


@pytest.mark.parametrize("subdivisions", [0, 3])
def test_distances_to_a_box(subdivisions):
    half = np.array([2, 0.5, 0.5])
    points = np.random.default_rng(0).normal(size=(2000, 3)) * 2
    beyond = np.abs(points) - half
    exact = np.abs(np.linalg.norm(beyond.clip(0), axis=1) + beyond.max(axis=1).clip(max=0))
    found = Nearest(figures.cube(subdivisions, 2 * half)).find(points).distances
    assert (found > exact - 1e-12).all() and np.abs(found - exact).max() < 0.02
    assert np.median(found - exact) < 1e-12


def test_distances_to_a_segment_and_to_points():
    points = np.array([[-3.0, 4], [0.5, 2], [1, 0]])
    assert Nearest(Shape([[0, 0], [1, 0]], [[0, 1]])).find(points).distances == pytest.approx(
        [5, 2, 0]
    )
    assert Nearest(Shape([[0, 0], [1, 0]])).find(points[::2]).cells.tolist() == [0, 1]


def test_a_thin_wall_that_moved_by_more_than_its_thickness():
    plate = figures.cube(4, (1, 1, 0.02))
    sites = sites_on(plate)
    normals = unit_directions(plate)[sites.cells]
    flat = (np.abs(normals[:, 2]) > 0.9) & (np.abs(sites.points[:, :2]).max(axis=1) < 0.4)
    moved = Nearest(figures.moved(plate, shift=np.array([0, 0, 0.03])), facing=0.05)
    offsets = moved.find(sites.points[flat], normals[flat]).offsets
    assert offsets[:, 2] == pytest.approx(0.03)


def test_sites_keep_the_area_and_its_centre():
    sites = sites_on(figures.cube(0, (1, 2, 3)))
    assert sites.masses.sum() == pytest.approx(22)
    assert sites.masses @ sites.points == pytest.approx(0, abs=1e-9)
