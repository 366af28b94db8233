"""Scores of segmentations, against counts, closed forms and a slow reference."""

import io
import json
import math
from pathlib import Path

import figures
import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy import spatial
from support import SAMPLES, SHARED, needs_shared

import kdcli
from kdcli.analysis import scoring
from kdcli.formats.imaging.boundary import boundary_cubes
from kdcli.output.witness import FULL_COLOUR, shades_of

CASES = SHARED / "cases"


def ball(centre, radius, shape=(40, 30, 20)):
    return radius**2 > ((np.indices(shape).T - centre) ** 2).sum(axis=-1).T


def image(voxels, sizes=(1, 1, 1), origin=(5, 0, 0)):
    affine = np.diag([*sizes, 1.0])
    affine[:3, 3] = origin
    return nibabel.Nifti1Image(voxels.astype(np.uint8), affine)


def table(kd, *line):
    return pd.read_csv(io.StringIO(kd("compare", *line, "--format", "csv").out))


@pytest.mark.parametrize("seed", range(4))
def test_dice_parts_and_the_farthest_gap(seed):
    random, sizes = np.random.default_rng(seed), np.array([0.8, 1.1, 2.5])
    truth = ball((12, 14, 10), 7) | ball((33, 4, 4), 2)
    guess = ball(random.normal((12, 14, 10)), 6.5)
    guess[30:40:3, 26, 17] = True
    found = kdcli.compare(truth, guess, spacing=sizes, sigma=2, metrics=True)
    assert found.dice == pytest.approx(
        2 * (truth & guess).sum() / (truth.sum() + guess.sum()), 1e-14
    )
    assert (found.false_parts, found.missed_parts) == (4, 1)
    gaps = spatial.distance.cdist(*(boundary_cubes(each)[0] * sizes for each in (truth, guess)))
    assert found.hausdorff == pytest.approx(max(gaps.min(axis=0).max(), gaps.min(axis=1).max()))
    as_images = kdcli.compare(image(truth, sizes), image(guess, sizes), sigma=2, metrics=True)
    assert as_images[-7:] == pytest.approx(found[-7:], 1e-6)


def test_masks_on_different_grids():
    coarse = ball((20, 15, 10), 8)
    fine = np.kron(coarse, np.ones((2, 2, 2)))
    pair = image(coarse), image(fine, (0.5,) * 3, (4.75, -0.25, -0.25))
    found = kdcli.compare(*pair, sigma=2, metrics=True)
    assert found.dice == pytest.approx(1) and found.hausdorff < 0.5 and found.surface_dice == 1


def test_two_spheres():
    """A shift t leaves gaps of about t |cos|, which are spread evenly over 0 to t."""
    sphere = figures.sphere(4)
    larger = kdcli.compare(sphere, figures.moved(sphere, scale=1.1), sigma=0.05, metrics=True)
    assert larger[-4:] == pytest.approx((0.1, 0.1, 0.1, 0), rel=0.005)
    moved = figures.moved(sphere, shift=np.array([0.05, 0, 0]))
    shifted = kdcli.compare(sphere, moved, sigma=0.3, metrics=True, within=0.02)
    assert shifted[-4:] == pytest.approx((0.05, 0.0475, 0.025, 0.4), rel=0.02)
    assert shifted.dice is None


def test_two_segments():
    a, b = (figures.polyline(np.array([[0, 0], [1, rise]])) for rise in (0, 0.01))
    found = kdcli.compare(a, b, sigma=0.005, metrics=True)
    assert found[-4:] == pytest.approx((0.01, 0.0095, 0.005, 0.5), rel=0.04)


@pytest.fixture
def cases(kd):
    truth = ball((10, 15, 10), 6) + 2 * ball((28, 15, 10), 5)
    for side, maps in (("truth", [truth] * 3), ("pred", [truth, truth == 1, 0 * truth])):
        Path(side).mkdir()
        for n, voxels in enumerate(maps):
            image(voxels).to_filename(f"{side}/c{n}.nii.gz")
    return kd


def test_missed_and_blank_regions_have_stated_values_and_are_counted(cases):
    line = "truth", "pred", "--split", "-s", 2, "--metrics"
    rows = table(cases, *line)
    assert rows.case.tolist() == [f"c{n // 2}" for n in range(6)] and not rows.isna().any().any()
    missed = rows.loc[3:, ["cosine", "dice", "missed_parts", "hd95", "surface_dice"]]
    assert missed.to_numpy().tolist() == [[0, 0, 1, math.inf, 0]] * 3
    summary = json.loads(cases("compare", *line, "--format", "json").out)[1]["summary"]
    assert summary["missed"] == 2 and summary["dice"] == {"median": 0, "quartiles": [0, 0.5]}
    assert "Region 2: 2 of 3 missed" in cases("compare", *line, "--format", "table").out
    assert table(cases, "truth/c2.nii.gz", "pred/c2.nii.gz", "--region", 1, "-s", 2).cosine[0] == 0


def test_repeated_regions_overlap_and_keep_their_names(cases):
    regions = "--region", "whole=1,2", "--region", "2", "--region", "none=7"
    rows = table(cases, "truth", "pred", *regions, "-s", 2)
    assert rows.region.tolist() == ["whole", "2", "none"] * 3
    small, large = ball((28, 15, 10), 5).sum(), ball((10, 15, 10), 6).sum()
    assert rows.dice[3:6].tolist() == pytest.approx([2 * large / (2 * large + small), 0, 1])
    named = kdcli.compare_pairs("truth", "pred", region={"whole": [1, 2]}, sigma=2)
    assert [row.dice for row in named] == pytest.approx(rows.dice[::3].tolist())


def test_a_threshold_on_the_cosine_and_a_bad_file(cases):
    line = "compare", "truth", "pred", "--region", 1, "-s", 2
    assert "1 of 3 cosines" in cases(*line, "--fail-below-cosine", 0.9, status=1).err
    Path("pred/c2.nii.gz").write_text("cut")
    assert "c2.nii.gz" in cases(*line, status=2).err
    Path("truth/c1.nii.gz").unlink()
    skipping = cases(*line, "--skip-bad", "--fail-below-cosine", 0.9, "--format", "csv")
    assert skipping.out.count("\n") == 2 and "c1.nii" in skipping.err and "c2.nii" in skipping.err


def test_a_lost_affine_stops_the_run_and_saved_probabilities_do_not(cases):
    np.savez("pred/c0.npz", probabilities=np.zeros((2, 3, 4, 5)))
    assert len(table(cases, "truth", "pred", "--split", "-s", 2)) == 6
    image(nibabel.load("pred/c0.nii.gz").get_fdata(), origin=0).to_filename("pred/c0.nii.gz")
    assert "--spacing" in cases("compare", "truth", "pred", "--split", status=2).err
    rows = table(cases, "truth", "pred", "--split", "-s", 2, "--spacing", "1,1,1")
    assert rows.cosine[0] == 1


def test_a_speck_is_painted_as_a_difference():
    truth = ball((10, 15, 10), 6)
    guess = truth | ball((35, 5, 5), 1)
    found = kdcli.witness(truth, guess, spacing=(1, 1, 1), sigma=2)
    shades = shades_of(found, kdcli.compare(truth, guess, spacing=(1, 1, 1), sigma=2))[1]
    on_speck = found.shapes[1].vertices[:, 0] > 30
    assert (shades[on_speck] == -FULL_COLOUR).all() and np.abs(shades[~on_speck]).max() < 0.01


@needs_shared
def test_the_shared_cases(kd):
    specks, shift = (
        kdcli.compare(
            CASES / "islands/truth.nii.gz", CASES / f"islands/{name}.nii.gz", sigma=2, metrics=True
        )
        for name in ("specks1000", "shift1")
    )
    assert specks.false_parts > 500 and shift.false_parts == 0
    assert (specks.hd95, shift.hd95) == pytest.approx((28.5, 1), abs=0.5)
    for other in ("rater2", "rater3"):
        rows = table(kd, CASES / "segment_names/rater1", CASES / "segment_names" / other, "--split")
        assert rows.region.tolist() == ["liver", "spleen"] and rows.cosine.tolist() == [1, 1]
    for ending in ("", "0"):
        sides = (CASES / "lost_affine" / f"{side}{ending}" for side in ("truth", "pred"))
        assert "--spacing" in kd("compare", *sides, "--split", status=2).err
    sides = (CASES / "tiff_spacing" / side for side in ("truth", "pred"))
    rows = table(kd, *sides, "-s", 3, "--spacing", "2.5,0.8,0.8")
    assert rows.cosine[0] == pytest.approx(0.9105, abs=1e-4)
    assert len(table(kd, CASES / "nnunet_folder/labelsTs", CASES / "nnunet_folder/pred", "--split"))


def test_stray_voxels_are_summed_apart_within_tol(monkeypatch):
    random, maps = np.random.default_rng(0), [ball((30, 30, 30 + n), 6, (90,) * 3) for n in (0, 1)]
    for voxels in maps:
        voxels[tuple(random.integers(0, 90, (3, 12)))] = voxels[80, 80:82, 5] = True
    meshes = kdcli.compare(*maps, spacing=(1, 1, 1.5), sigma=2, engine="expansion", tol=1e-8)
    monkeypatch.delattr(scoring, "measure_pair")
    found = kdcli.compare(*maps, spacing=(1, 1, 1.5), sigma=2)
    assert abs(found.distance - meshes.distance) <= 1e-6 * meshes.norm
    assert found.norm_a == pytest.approx(meshes.norm_a, rel=1e-6)


@pytest.mark.parametrize(("options", "length"), [([], "0.5"), (["--within", 0.1], "0.1")])
def test_a_table_says_which_tolerance_surface_dice_used(kd, options, length):
    pair = SAMPLES / "solids/ring_1.obj", SAMPLES / "solids/ring_2.ply"
    shown = kd("compare", *pair, "-s", 0.5, "--metrics", *options, "--format", "table")
    assert f"surface Dice has a tolerance of {length};" in shown.err
