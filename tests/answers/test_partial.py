"""Broken shapes are noticed, and --partial compares what they share."""

from pathlib import Path

import figures
import numpy as np
import pytest
from support import SAMPLES, SHARED, needs_shared

import kdcli
from kdcli import KdcliError

TEETH = [kdcli.load(next((SAMPLES / "specimens").glob(f"tooth_{n:02}.*"))) for n in (1, 3, 4, 6, 7)]


def cut(shape, share, end=1):
    """Without this share of its length, at one end of its longest axis."""
    centres = shape.vertices[shape.cells].mean(axis=1)
    along = end * centres @ np.linalg.eigh(np.cov(centres.T))[1][:, -1]
    return shape.replace(cells=shape.cells[along < along.max() - share * np.ptp(along)], name="cut")


def scale_and_angle(matrix):
    scale = np.linalg.det(matrix) ** (1 / 3)
    return scale, np.degrees(np.arccos(min((np.trace(matrix / scale) - 1) / 2, 1)))


@pytest.mark.parametrize("align", ["rigid", "similarity"])
def test_only_the_broken_shapes_are_flagged(align):
    found = kdcli.align([*TEETH, cut(TEETH[0], 0.3), cut(TEETH[1], 0.2, -1)], align=align)
    assert ["incomplete" in flag for flag in found.flags] == [False] * 5 + [True] * 2
    assert found.coverage[:5].min() > 0.99 and found.coverage[5:].max() < 0.99


def test_a_large_study_still_notices_one():
    random, tooth = np.random.default_rng(0), TEETH[0]
    stretches = (np.eye(3) + random.normal(0, 0.005, (3, 3)) for _ in range(101))
    shapes = [tooth.replace(vertices=tooth.vertices @ each) for each in stretches]
    flags = kdcli.align([*shapes, cut(tooth, 0.2)], tol=0.01).flags
    assert [n for n, flag in enumerate(flags) if "incomplete" in flag] == [101]


@pytest.mark.parametrize("align", ["rigid", "similarity"])
def test_a_broken_shape_gets_the_pose_and_scale_of_its_whole_self(align):
    turn = figures.rotation(np.random.default_rng(0), 3)
    broken = figures.moved(cut(TEETH[2], 0.3), turn, 5.0)
    found = kdcli.align([*TEETH, broken], align=align, partial=True, reference=TEETH[0])
    own, whole = (found.transforms[n][:3, :3] for n in (5, 2))
    scale, angle = scale_and_angle(own @ turn @ np.linalg.inv(whole))
    assert scale == pytest.approx(1, abs=0.01) and angle < 1
    assert "incomplete" in found.flags[5]
    assert kdcli.distance_matrix(found.shapes)[5, :5].argmin() == 2


def test_an_open_outline_is_matched_to_the_closed_one():
    whole = figures.outline(200, 3)
    part = figures.moved(whole.replace(cells=whole.cells[:150]), shift=3.0, scale=2)
    found = kdcli.compare(whole, part, align="similarity", partial=True)
    np.testing.assert_allclose(found.transform[:2, :2], np.eye(2) / 2, atol=1e-3)
    assert found.distance < 1e-3 * found.norm


def test_the_gaps_between_a_clouds_points_are_no_loss():
    whole, other = figures.surface_cloud(2000, 1), figures.surface_cloud(1500, 1)
    part = kdcli.Shape(whole.vertices[whole.vertices[:, 0] < 0.4])
    found = kdcli.align([whole, part, other], partial=True, normalize=True)
    assert ["incomplete" in flag for flag in found.flags] == [False, True, False]
    assert found.shapes[0].count == pytest.approx(part.count, rel=0.05)


def test_a_cropped_shape_that_is_closed_by_a_cap_is_flagged():
    along = TEETH[0].vertices[:, 0]
    capped = TEETH[0].vertices.copy()
    capped[:, 0] = along.clip(max=along.max() - 0.35 * np.ptp(along))
    flags = kdcli.align([*TEETH, TEETH[0].replace(vertices=capped)]).flags
    assert ["incomplete" in flag for flag in flags] == [False] * 5 + [True]


def test_partial_needs_turning_and_the_shapes_themselves(kd):
    files = [
        figures.save(Path(f"{n}.obj"), s) for n, s in enumerate([TEETH[0], cut(TEETH[0], 0.3)])
    ]
    assert "--align rigid" in kd("matrix", *files, "--partial", status=2).err
    kd("embed", *files, "--align", "rigid", "--partial", "-o", "stored.npz")
    assert "shape files" in kd("nearest", files[0], "--in", "stored.npz", status=2).err
    with pytest.raises(KdcliError, match="stored mean"):
        kdcli.distance(kdcli.mean(files[:1], align="rigid").shape, files[1], partial=True)


@needs_shared
def test_the_shared_part_stays_where_it_is():
    whole, part = (kdcli.load(SHARED / "cases/partial" / n) for n in ("whole.obj", "inplace70.obj"))
    for pair in ((whole, part), (part, whole)):
        found = kdcli.compare(*pair, align="rigid", partial=True)
        np.testing.assert_allclose(found.transform, np.eye(4), atol=1e-6)
        assert found.distance < 1e-3 * found.norm


def test_in_a_fit_what_the_target_lacks_follows_its_neighbours():
    template = TEETH[0]
    radius = np.sqrt(template.vertices.var(axis=0).sum())
    truth = template.replace(vertices=template.vertices * 1.03 + 0.02 * radius)
    [fitted] = kdcli.fit(template, cut(truth, 0.3), partial=True).shapes
    assert fitted.count == template.count and fitted.weights is None
    before, after = (
        np.linalg.norm(s.vertices - truth.vertices, axis=1) for s in (template, fitted)
    )
    assert np.median(after) < 0.02 * radius and (after < before / 2).all()


@needs_shared
def test_a_skull_without_its_snout_or_its_occiput():
    skulls = [kdcli.load(path) for path in sorted((SHARED / "studies/skulls").iterdir())[:3]]
    options = {"align": "similarity", "orient": "keep", "mirror": "never", "tol": 0.01}
    flags = kdcli.align([*skulls, cut(skulls[0], 0.2), cut(skulls[1], 0.2, -1)], **options).flags
    assert ["incomplete" in flag for flag in flags] == [False] * 3 + [True] * 2
    scales = kdcli.align([skulls[0], cut(skulls[0], 0.2)], partial=True, **options).scales
    assert scales[1] == pytest.approx(scales[0], rel=0.01)


def test_no_whole_tooth_of_the_tutorial_is_flagged():
    assert not any(kdcli.align(SAMPLES / "specimens", align="similarity", mirror="auto").flags)
