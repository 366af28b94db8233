import json
import os
import re
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform

from kdcli import __version__
from kdcli.errors import KdcliError
from kdcli.output.destination import Destination
from kdcli.output.matrices import Matrix, check_matrix_destination, format_rows, write_matrix
from kdcli.output.matrix_table import show_matrix
from kdcli.output.records import write_facts, write_records

NAMES = ["=1+1.obj", "scan[left].obj", "$x$.ply", 'a,b".ply', "dir[/x] \udcff\x1b\n.obj"]
SHOWN = [*NAMES[:4], r"dir[/x] \xff\x1b\n.obj"]
IN_CSV = ["./=1+1.obj", *SHOWN[1:]]
POINTS = np.random.default_rng(0).normal(size=(5, 3))
MATRIX = squareform(pdist(POINTS))


def write(path, format_name, values=MATRIX, rows=NAMES, columns=None, **changes):
    options = {"quantity": "distance", "settings": {"sigma": 1.0}, "resolution": 1e-6, **changes}
    strips = (values[start : start + 2] for start in range(0, len(values), 2))
    destination = Destination(path, format_name)
    writer = show_matrix if format_name == "table" else write_matrix
    writer(destination, Matrix(rows, columns or rows, strips, square=not columns, **options))
    return path


@pytest.fixture
def screen(capsys, monkeypatch):
    """What a function prints on a terminal of some width, without its colours."""

    def look(width, draw):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("COLUMNS", str(width))
        monkeypatch.setenv("NO_COLOR", "1")
        draw()
        text = capsys.readouterr().out
        assert "\x1b" not in text and max(map(len, text.splitlines())) <= width
        return text

    return look


def test_every_kind_of_float_reads_back_exactly():
    random = np.random.default_rng(1)
    round_numbers = np.concatenate([10.0 ** np.arange(-110, 110), 2.0 ** np.arange(-400, 400)])
    values = np.concatenate(
        [
            random.integers(0, 2**64, 100_000, np.uint64).view(np.float64),
            *(np.nextafter(round_numbers, side) for side in (0, round_numbers, np.inf)),
        ]
    ).reshape(-1, 10)
    values[~np.isfinite(values)] = 0
    read = [[float(text) for text in row.split(b",")] for row in format_rows(values, ",")]
    np.testing.assert_array_equal(read, values)


@pytest.mark.parametrize(("name", "separator"), [("csv", ","), ("tsv", "\t")])
def test_pandas_reads_the_same_numbers_and_names(tmp_path, name, separator):
    path = write(tmp_path / "d", name)
    frame = pd.read_csv(path, sep=separator, index_col=0)
    assert list(frame.index) == list(frame.columns) == IN_CSV
    np.testing.assert_allclose(frame, MATRIX, rtol=1e-14)


@pytest.mark.parametrize("name", ["csv", "tsv", "phylip"])
def test_scikit_bio_recognises_the_file(tmp_path, name):
    from skbio import DistanceMatrix

    rows = [f"long_name_{index}.obj" for index in range(5)]
    matrix = DistanceMatrix.read(str(write(tmp_path / "d", name, rows=rows)))
    np.testing.assert_array_equal(matrix.data, MATRIX)
    assert list(matrix.ids) == rows


def test_scikit_bio_and_r_read_odd_names_in_tsv(tmp_path):
    from skbio import DistanceMatrix

    rows = ["#12.csv", '5" bolt.csv', "it's.obj", *NAMES[:2]]
    path = write(tmp_path / "d.tsv", "tsv", rows=rows)
    np.testing.assert_array_equal(DistanceMatrix.read(str(path), format="lsmat").data, MATRIX)
    names = ["./#12.csv", *rows[1:3], *IN_CSV[:2]]
    assert list(pd.read_csv(path, sep="\t", index_col=0).index) == names
    if shutil.which("Rscript"):
        script = "writeLines(rownames(read.delim('d.tsv', row.names = 1)))"
        read = subprocess.check_output(["Rscript", "-e", script], cwd=tmp_path, text=True)
        assert read.splitlines() == names


def test_a_name_too_long_for_phylip_itself_gets_a_warning(tmp_path, caplog):
    write(tmp_path / "d", "phylip", rows=[f"shape{n}.obj" for n in range(5)])
    assert not caplog.text
    write(tmp_path / "d", "phylip", rows=[f"shape_{n}.obj" for n in range(5)])
    assert "shape_0.obj" in caplog.text and "PHYLIP" in caplog.text


def test_scipy_links_the_condensed_form(tmp_path):
    condensed = np.load(write(tmp_path / "d.npy", "condensed"))
    np.testing.assert_array_equal(linkage(condensed), linkage(POINTS))
    assert (tmp_path / "d.labels.txt").read_text().splitlines() == SHOWN


def test_label_files_follow_the_array(tmp_path):
    path = write(tmp_path / "d.npy", "npy", MATRIX[:, :2], columns=["p", "q"])
    np.testing.assert_array_equal(np.load(path), MATRIX[:, :2])
    before = {file: file.read_bytes() for file in (path, *Destination(path, "npy").label_files)}
    assert before[tmp_path / "d.columns.txt"] == b"p\nq\n"
    with pytest.raises(ValueError, match="3 rows of 5"):
        write(path, "npy", MATRIX[:3], rows=list("abcde"))
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    write(path, "npy")
    assert (tmp_path / "d.columns.txt").read_text().splitlines() == SHOWN


def test_long_has_each_pair_once(tmp_path):
    frame = pd.read_csv(write(tmp_path / "d", "long"))
    np.testing.assert_allclose(frame["distance"], pdist(POINTS), rtol=1e-14)
    assert list(frame.loc[2, ["a", "b"]]) == [IN_CSV[0], IN_CSV[3]]
    assert len(pd.read_csv(write(tmp_path / "d", "long", quantity="gram"))) == 15
    assert len(pd.read_csv(write(tmp_path / "d", "long", columns=list("abcde")))) == 25


def test_phylip_names_hold_no_spaces(tmp_path):
    count, *rows = map(str.split, write(tmp_path / "d", "phylip").read_text().splitlines())
    assert count == ["5"]
    np.testing.assert_array_equal(np.array([row[1:] for row in rows], float), MATRIX)


def test_json_is_strict_and_keeps_names(tmp_path):
    path = write(tmp_path / "d", "json", np.where(MATRIX, MATRIX, np.nan))
    document = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert document["rows"] == NAMES and document["settings"] == {"sigma": 1.0}
    assert document["values"][0] == [None, *MATRIX[0, 1:]]


@pytest.mark.parametrize("name", ["condensed", "phylip"])
@pytest.mark.parametrize(("square", "quantity"), [(False, "distance"), (True, "gram")])
def test_triangular_formats_refuse_other_matrices(name, square, quantity):
    with pytest.raises(KdcliError, match=name):
        check_matrix_destination(Destination(None, name), 3, 3, square, quantity)


@pytest.mark.parametrize("name", ["csv", "npy", "condensed"])
def test_a_matrix_is_never_held(name):
    values = np.broadcast_to(np.linspace(0, 1, 1500), (1500, 1500))
    tracemalloc.start()
    write(Path(os.devnull), name, values, rows=["x"] * 1500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4


def test_a_wide_terminal_gets_names_and_the_supported_digits(screen):
    text = screen(150, lambda: write(None, "table", resolution=1e-4))
    assert all(text.count(name) == 2 for name in SHOWN)
    assert f" {MATRIX[0, 1]:.4f} " in text


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize(("count", "width", "whole"), [(12, 80, True), (300, 60, False)])
def test_a_narrow_terminal_gets_what_fits(screen, scale, count, width, whole):
    values = scale * squareform(np.linspace(1, 9, count * (count - 1) // 2))
    rows = [f"knot_{index}.obj" for index in range(count)]
    text = screen(width, lambda: write(None, "table", values, rows, resolution=1e-6 * scale))
    assert ("-o FILE" not in text) == whole and "…" not in text
    assert not whole or len(re.findall(r"\d\.\d\d\b", text)) == count**2


def test_records_in_csv_and_json(tmp_path):
    rows = [{"a": name, "b": np.int64(-1), "c": np.float64(-1 / 3), "d": np.nan} for name in NAMES]
    for name in ("csv", "json"):
        write_records(Destination(tmp_path / name, name), rows, rows)
    frame = pd.read_csv(tmp_path / "csv")
    assert list(frame["a"]) == IN_CSV and set(frame["c"]) == {-1 / 3} and frame["d"].isna().all()
    first = json.loads((tmp_path / "json").read_text())[0]
    assert first == {"kdcli_version": __version__, "a": NAMES[0], "b": -1, "c": -1 / 3, "d": None}


@pytest.mark.parametrize("numbers", [1, 12])
def test_a_table_of_records_crops_nothing(screen, numbers):
    columns, rows = ["file", *"x" * numbers], [{"file": name, "x": 1 / 3} for name in NAMES]
    text = screen(60, lambda: write_records(Destination(None, "table"), rows, {}, columns=columns))
    assert all(name in text for name in SHOWN)
    assert text.split().count("0.3333") == 5 * numbers


@pytest.mark.parametrize(
    ("name", "expected"),
    [("text", "[b]D: one half\n"), ("table", "[b]D  one half\n")],
)
def test_facts(capsys, name, expected):
    document = {"distance": 0.5, "settings": {}}
    write_facts(Destination(None, name), [("[b]D", "one half")], document)
    assert capsys.readouterr().out == expected
