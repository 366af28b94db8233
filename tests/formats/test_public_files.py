"""Files as other programs write them, against readings made with other tools."""

import csv

import numpy as np
import pytest
from formats.writers import corners, mass, vectors, volume
from support import SHARED, needs_shared

from kdcli import KdcliError, load
from kdcli.files.discovery import find_files

pytestmark = needs_shared
FORMATS, DATA = SHARED / "formats", SHARED / "data"
EXPECTED = []
if SHARED.is_dir():
    EXPECTED = list(csv.DictReader((FORMATS / "expected.csv").read_text().splitlines()))


@pytest.mark.parametrize("row", EXPECTED, ids=lambda row: row["file"])
def test_each_file_has_its_kind_count_and_mass(row):
    shape = load(FORMATS / row["file"])
    assert (shape.kind, shape.count) == (row["kind"], int(row["count"]))
    if row["mass"]:
        allowed = 0.05 if "non-planar" in row["note"] else 1e-5
        assert mass(shape) == pytest.approx(float(row["mass"]), rel=allowed, abs=0)
    if "tangents sum" in row["note"]:
        assert vectors(shape).sum(axis=0).tolist() == [-3, -4, -12]
    if "signed volume" in row["note"]:
        assert volume(shape) == pytest.approx(8)
    if "also holds" in row["note"]:
        assert f"left out {row['note'].split()[2]} line segment" in " ".join(shape.notes)


@pytest.mark.parametrize("path", sorted(FORMATS.glob("broken/*")), ids=lambda path: path.name)
def test_each_broken_file_is_refused_by_name(path):
    with pytest.raises(KdcliError, match=path.name):
        load(path)


@pytest.mark.parametrize(
    "folder",
    [folder for folder in sorted(DATA.glob("*/")) if folder.is_dir() and folder.name != "labels"],
    ids=lambda folder: folder.name,
)
def test_each_collection_holds_one_kind(folder):
    assert len({load(path).kind for path in find_files([folder])[:15]}) == 1


def test_streamlines_agree_across_formats():
    pairs = [(DATA / "fornix/tracks300.trk", DATA / "fornix/tracks300.tck")]
    pairs += [(trk, DATA / f"bundles_obj/{trk.stem}.obj") for trk in DATA.glob("bundles_trk/*")]
    for first, second in pairs:
        np.testing.assert_allclose(corners(load(first)), corners(load(second)), atol=1e-5)


def test_strips_close_up_into_a_surface_that_winds_one_way():
    shape = load(next(DATA.glob("meshes/*.ply")))
    assert shape.count > 260_000
    assert np.linalg.norm(vectors(shape).sum(axis=0)) < 1e-6 * mass(shape)
