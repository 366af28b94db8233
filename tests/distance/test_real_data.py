import csv

import numpy as np
import pytest
from support import SHARED, needs_shared

import kdcli

pytestmark = needs_shared
DATA = SHARED / "data"
ROWS = (
    list(csv.DictReader((DATA / "reference.csv").read_text().splitlines())) if DATA.is_dir() else []
)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['a']} {row['as']}")
@pytest.mark.parametrize(
    ("column", "quadrature", "engine"),
    [
        ("centroid", "centroid", "direct"),
        ("centroid", "centroid", "expansion"),
        ("integral", "auto", "auto"),
    ],
)
def test_reference_distances(row, column, quadrature, engine):
    found = kdcli.distance(
        DATA / row["a"],
        DATA / row["b"],
        sigma=float(row["sigma"]),
        representation=row["as"],
        orient="keep",
        quadrature=quadrature,
        engine=engine,
    )
    assert abs(found - float(row[f"distance_{column}"])) <= 1e-6 * float(row["larger_norm"])


def test_mixed_directions_stop_the_run(kd):
    assert "30 of 55 shapes wind inward" in kd("matrix", DATA / "molars", status=2).err
    assert "fibres run both ways" in kd("matrix", DATA / "bundles_obj", status=2).err


@pytest.mark.parametrize(
    "line",
    [
        "molars --orient outward",
        "bundles_obj --as varifold",
        "hearts",
        "bottles",
        "mpeg7",
        "clouds_animals",
    ],
)
def test_collections_run(kd, line):
    folder, *options = line.split()
    kd("matrix", DATA / folder, *options, "-o", "d.npy")
    matrix = np.load("d.npy")
    assert len(matrix) == len(list((DATA / folder).iterdir())) and (matrix == matrix.T).all()
