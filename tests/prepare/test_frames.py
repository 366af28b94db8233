"""Files in two anatomical frames, and means that were made with different references."""

import json

import figures
import numpy as np
import pytest
import trimesh

import kdcli
from kdcli import KdcliError
from kdcli.prepare.summary import summarise
from kdcli.settings import Settings
from kdcli.shapes.shape import Shape

HALF_TURN = np.diag([-1.0, -1.0, 1.0])


def blob(seed, frame=None):
    shape = figures.moved(figures.blob(180, seed), shift=[1.0, 0.5, 0])
    return (figures.moved(shape, HALF_TURN) if frame == "RAS" else shape).replace(frame=frame)


@pytest.mark.parametrize("align", ["none", "center", "scale", "rigid"])
@pytest.mark.parametrize("representation", ["current", "varifold", "measure"])
def test_one_shape_in_two_frames_is_at_distance_zero(align, representation):
    settings = {"sigma": 0.5, "align": align, "representation": representation}
    found = kdcli.compare(blob(0, "RAS"), blob(0, "LPS"), **settings)
    assert found.distance < 1e-4 * found.norm
    assert found.settings["frame"] == "RAS"


def test_a_file_with_no_frame_stops_only_a_run_of_two_frames():
    assert kdcli.distance(blob(0), blob(0, "LPS"), sigma=0.5) == 0
    with pytest.raises(KdcliError, match=r"shape 1 is in the frame LPS .* shape 3 declares none"):
        kdcli.distance_matrix([blob(0, "LPS"), blob(1, "RAS"), blob(2)], sigma=0.5)


@pytest.mark.parametrize("store", [kdcli.mean, kdcli.embed])
def test_stored_results_keep_their_frame(store, tmp_path):
    def query(stored, frame):
        path = tmp_path / f"{stored}.npz"
        kdcli.save(path, store([blob(0, stored), blob(1, stored), blob(2, stored)], sigma=0.5))
        return kdcli.distance_matrix([blob(1, frame)], [path])

    assert query("RAS", "LPS") == pytest.approx(query("LPS", "LPS"), abs=1e-4)


def turned_group(seeds, turn):
    rotation = figures.rotation(np.random.default_rng(turn), 3)
    return [figures.moved(blob(seed), rotation) for seed in seeds]


def save_mean(path, shapes, released, **settings):
    """`released` drops what version 0.1.0 did not record."""
    arrays = kdcli.mean(
        shapes, sigma=0.6, align="rigid", quadrature="centroid", **settings
    ).arrays()
    stored = json.loads(arrays["settings"])
    if released:
        stored = {key: stored[key] for key in stored.keys() - {"reference_id", "frame", "mirror"}}
    np.savez(path, **arrays | {"settings": json.dumps(stored)})
    return path


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("representation", ["current", "varifold"])
def test_means_in_different_poses_are_aligned(released, representation, tmp_path):
    # Both references are called "shape 1", so their names prove nothing.
    a, b = (
        save_mean(
            tmp_path / f"{n}.npz", turned_group([0, 1], n), released, representation=representation
        )
        for n in (1, 2)
    )
    found = kdcli.compare(a, b)
    assert found.distance < 0.01 * found.norm


@pytest.mark.parametrize("released", [False, True])
def test_means_with_one_reference_stay_where_they_are(released, tmp_path):
    paths = [
        save_mean(tmp_path / f"{n}.npz", turned_group([n], n), released, reference=blob(0))
        for n in (1, 2)
    ]
    (x, a), (y, b) = ((mean.vertices, mean.vectors) for mean in map(kdcli.load, paths))
    points, weights = np.vstack([x, y]), np.vstack([a, -b])
    squares = (points**2).sum(axis=1)
    kernel = np.exp((2 * points @ points.T - squares - squares[:, None]) / 0.6**2)
    expected = np.vdot(weights, kernel @ weights) ** 0.5
    assert kdcli.distance(*paths) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("shape", [figures.outline(60, 0), blob(0)])
def test_a_mirrored_mean_keeps_its_outside_out(shape, tmp_path):
    image = figures.moved(shape, np.diag([-1.0, 1, 1][: shape.dimension]))
    mean = save_mean(tmp_path / "mean.npz", [figures.reversed_cells(image)], released=False)
    assert kdcli.compare(shape, mean, reference=shape, mirror="auto").cosine > 0.9999


def test_specks_are_the_same_when_each_face_has_its_own_vertices():
    speck = trimesh.creation.icosphere(1, 0.08).apply_translation([1.4, 0, 0])
    fine_knob = trimesh.creation.icosphere(3, 0.3).apply_translation([0.8, 0, 0])
    for mesh, strays in (
        (trimesh.creation.icosphere(3) + speck, len(speck.faces)),
        (trimesh.creation.box() + fine_knob, 0),
    ):
        corners = mesh.triangles.reshape(-1, 3)
        as_in_stl = Shape(corners, np.arange(len(corners)).reshape(-1, 3))
        for shape in (Shape(mesh.vertices, mesh.faces), as_in_stl):
            assert summarise(shape, Settings.of(align="center")).strays == strays
