"""`compare` over folders, tables and the parts of files."""

import csv
import gzip
import io
import json
import math
from pathlib import Path

import numpy as np
import pandas
import pytest
import trimesh
from formats.imaging_files import freesurfer, nifti, nrrd_lps, png
from formats.writers import PYRAMID, TRIANGLES
from support import SHARED, needs_shared

import kdcli
from kdcli import compare_pairs

COLUMNS = ["a", "b", "distance", "cosine", "norm_a", "norm_b", "sigma"]


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def labels(*values, shift=0):
    voxels = np.zeros((24, 8, 8), np.uint8)
    for value in values:
        voxels[6 * value - 5 : 6 * value - 1, 1 + shift : 5 + shift, 1:6] = value
    return voxels


def rows(outcome):
    return list(csv.DictReader(io.StringIO(outcome.out)))


@pytest.fixture
def cases(kd):
    """Case 1 is shifted, case 2 has the wrong regions, and case 10 has none."""
    for case, guess in {1: labels(1, 2, shift=1), 2: labels(2, 3), 10: labels()}.items():
        save(f"truth/c{case}.nii.gz", gzip.compress(nifti(labels(1, 2))))
        save(f"guess/c{case}.nrrd", nrrd_lps(guess, np.eye(4)))


def test_regions_pair_by_value_and_an_absent_one_is_empty(kd, cases):
    found = rows(kd("compare", "truth", "guess", "--split", "-s", 2))
    names = ["1:1", "1:2", "2:1", "2:2", "2:3", "10:1", "10:2"]
    assert list(found[0])[:7] == COLUMNS
    assert [row["a"] for row in found] == [f"truth/c{n.replace(':', '.nii.gz:')}" for n in names]
    assert [row["b"] for row in found] == [f"guess/c{n.replace(':', '.nrrd:')}" for n in names]
    alone = kdcli.compare("truth/c1.nii.gz", "guess/c1.nrrd", region=1, sigma=2)
    norm, shifted = alone.norm, [alone.distance, alone.cosine, alone.norm, alone.norm, 2]
    missed, same, invented = [norm, 0, norm, 0, 2], [0, 1, norm, norm, 2], [norm, 0, 0, norm, 2]
    values = np.array([[float(row[name]) for name in COLUMNS[2:]] for row in found])
    expected = [shifted, shifted, missed, same, invented, missed, missed]
    assert values == pytest.approx(np.array(expected), abs=1e-5 * norm)


def test_one_region_of_each_case(kd, cases):
    found = rows(kd("compare", "truth", "guess", "--region", 3, "-s", 2))
    assert [(row["cosine"], float(row["distance"]) > 0) for row in found] == [
        ("", False),
        ("0.0", True),
        ("", False),
    ]
    assert "no file holds" in kd("compare", "truth", "guess", "--region", 9, status=2).err
    assert "--region" in kd("compare", "truth", "guess", status=2).err


def test_fail_above_covers_every_row_and_still_writes_them(kd, cases):
    arguments = "compare", "truth", "guess", "--split", "-s", 2, "-o", "s.csv", "--fail-above"
    kd(*arguments, 1e4)
    worst = pandas.read_csv("s.csv").distance.max()
    Path("s.csv").unlink()
    assert "4 of 7" in kd(*arguments, 0.99 * worst, status=1).err
    assert len(pandas.read_csv("s.csv")) == 7


def test_one_sigma_serves_all_the_pairs_on_any_number_of_threads(kd):
    for number in range(40):
        save(f"a/{number}.xyz", f"0 0\n{number + 1} 0\n")
        save(f"b/{number}.csv", f"x,y\n0,0\n{number + 1},1\n")
    kd("compare", "a", "b")  # The first run may say that it compiles.
    outcomes = [kd("compare", "a", "b", "-j", threads) for threads in (1, 3)]
    found = rows(outcomes[0])
    [sigma] = {float(row["sigma"]) for row in found}
    assert outcomes[0] == outcomes[1] and outcomes[0].err.count("σ =") == 1 and 4 < sigma < 6
    assert [row["b"] for row in found] == [f"b/{number}.csv" for number in range(40)]
    expected = math.sqrt(2 - 2 * math.exp(-1 / sigma**2))
    assert [float(row["distance"]) for row in found] == pytest.approx([expected] * 40, abs=1e-5)
    save("a/0.xyz", "")
    save("b/38.csv", "")
    errors = kd("compare", "a", "b", "-s", 1, status=2).err
    assert "0.xyz" in errors and "38.csv" in errors


def test_files_pair_by_their_paths_and_one_without_a_partner_stops_the_run(kd):
    for side, scale in (("a", 1), ("b", 1.5)):
        for name in ("s1/lh.white", "s1/lh.pial", "s2/lh.white"):
            save(f"{side}/{name}", freesurfer(PYRAMID * scale ** ("pial" in name), TRIANGLES))
    found = rows(kd("compare", "a", "b", "-r", "-s", 1))
    assert {row["a"]: float(row["distance"]) > 0 for row in found} == {
        "a/s1/lh.pial": True,
        "a/s1/lh.white": False,
        "a/s2/lh.white": False,
    }
    Path("b/s2/lh.white").unlink()
    assert f"no partner for {Path('a/s2/lh.white')}" in kd("compare", "a", "b", "-r", status=2).err
    assert "two directories" in kd("compare", "a", "b/s1/lh.pial", status=2).err


def test_folders_of_png_masks(kd):
    for name, value in (("a/x.png", 255), ("b/x.png", 1), ("a/y.png", 255), ("b/y.png", 0)):
        save(name, png(labels(1)[..., 1] * np.uint8(value)))
    found = rows(kd("compare", "a", "b", "--kind", "mask", "-s", 1))
    assert [float(row["cosine"]) for row in found] == [1, 0]


def test_a_table_of_pairs(kd):
    for name, x in (("p", 0), ("q", 1), ("r", 2)):
        save(f"study/{name}.xyz", f"{x} 0 0\n")
    save("here.csv", "a,b\nstudy/p.xyz,study\\q.xyz\nstudy/p.xyz,study/r.xyz\n")
    save(
        "study/beside.csv",
        "\ufeffMy pairs;;\r\nnote;B;A\r\nx;q.xyz;p.xyz\r\n;r.xyz;p.xyz\r\n;;\r\n",
    )
    for table in ("here.csv", "study/beside.csv"):
        found = json.loads(kd("compare", "--pairs", table, "-s", "1,2", "--format", "json").out)
        assert [row["cosine"] for row in found] == pytest.approx(np.exp([-1, -1 / 4, -4, -1]))
    kd("compare", "--pairs", "here.csv", "-o", "study/p.xyz", "--format", "csv", status=2)
    assert Path("study/p.xyz").read_text() == "0 0 0\n"
    save("bad.csv", "a,b\nstudy/p.xyz,\n")
    assert "line 2" in kd("compare", "--pairs", "bad.csv", status=2).err
    kd("compare", "study/p.xyz", "--pairs", "here.csv", status=2)


def test_specimens_pair_by_name_and_each_needs_a_partner(kd):
    save("a.tps", "LM=1\n0 0\nID=x\nLM=1\n5 0\nID=y\n")
    save("b.tps", "LM=1\n5 0\nID=y\nLM=1\n1 0\nID=x\n")
    found = rows(kd("compare", "a.tps", "b.tps", "-s", 1))
    assert {row["b"]: float(row["cosine"]) for row in found} == pytest.approx(
        {"b.tps:x": math.exp(-1), "b.tps:y": 1}
    )
    save("b.tps", "LM=1\n5 0\nID=y\nLM=1\n1 0\nID=z\n")
    assert "no partner for the part x" in kd("compare", "a.tps", "b.tps", status=2).err
    with pytest.raises(kdcli.KdcliError, match="no partner"):
        kdcli.compare("a.tps", "b.tps")


@pytest.mark.parametrize("representation", ["current", "varifold"])
def test_arrays_of_labels(representation):
    options = {"kind": "mask", "split": True, "representation": representation}
    scores = compare_pairs([labels(1, 2)] * 2, [labels(2), labels()], **options)
    assert {row.b: row.cosine for row in scores} == {
        "b[0]:1": 0,
        "b[0]:2": 1,
        "b[1]:1": 0,
        "b[1]:2": 0,
    }
    assert len(compare_pairs(labels(1, 2), labels(3), **options)) == 3


def test_each_pair_is_aligned_by_itself():
    rng = np.random.default_rng(0)
    clouds = [rng.normal(size=(30, 3)) * [3, 2, 1] for _ in range(3)]
    moved = [
        x @ trimesh.transformations.random_rotation_matrix(rng.random(3))[:3, :3] for x in clouds
    ]
    table = pandas.DataFrame(compare_pairs(clouds, moved, align="rigid", sigma=1))
    assert list(table)[:7] == COLUMNS and list(table.b) == ["b[0]", "b[1]", "b[2]"]
    assert table.cosine.min() > 0.9999


def test_one_region_as_nifti_as_nrrd_and_as_a_mesh(kd):
    affine = np.array([[0, -1.5, 0, 9], [1, 0, 0, -4], [0, 0, 2, 7], [0, 0, 0, 1]])
    save("a.nii", nifti(labels(1), affine))
    save("a.nrrd", nrrd_lps(labels(1), affine))
    shape = kdcli.load("a.nii")
    trimesh.Trimesh(shape.vertices, shape.cells).export("a.ply")
    for other in ("a.nrrd", "a.ply"):
        assert float(kd("compare", "a.nii", other, "-s", 2).out) < 1e-9


@needs_shared
def test_published_atlases_agree_on_their_large_structures():
    folder = SHARED / "studies" / "brain_labels"
    a, b = folder / "colin27_t1_tal_lin.nii.gz", folder / "mni_icbm152_t1_tal_nlin_asym_09c.nii.gz"
    scores = compare_pairs(a, b, split=True, sigma=4, tol=1e-3)
    assert len(scores) == 26 and scores[0].cosine > 0.5
