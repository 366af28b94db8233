"""`kdcli check-kernel`, as it is typed."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from support import SAMPLES

from kdcli.cli.main import run

SIMILAR = np.array([[2, 1, 0.5], [1, 2, 0.25], [0.5, 0.25, 3]])


@pytest.fixture
def kdcli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line):
        status = run(shlex.split(line))
        return status, *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("kernel", "dim", "sigma"),
    [
        ("box", 1, 2),
        ("box", 7, 0.003),
        ("max(0,1-r)", 2, 1),
        ("max(0,1-r**2)", 3, 1e4),
        ("exp(-r**3)", 3, 1),
        ("exp(-r**2.1)", 3, 0.7),
        ("exp(-r)+0.001*(r<3)", 3, 0.1),
        ("1-r", 2, 1),
        ("-1", 2, 1),
    ],
)
def test_the_printed_command_reproduces_the_counterexample(kdcli, kernel, dim, sigma):
    options = f"--dim {dim} -s {sigma} --counterexample 'new/the proof' --format json"
    status, out, _ = kdcli(f"check-kernel {options} -- '{kernel}'")
    example = json.loads(out)["counterexample"]
    assert status == 1
    status, out, _ = kdcli(example["command"].removeprefix("kdcli "))
    assert status == 0
    assert float(out) == pytest.approx(example["squared_distance"], rel=1e-6)
    assert float(out) < 0


@pytest.mark.parametrize(
    ("arguments", "status", "phrases"),
    [
        ("gaussian", 0, ["definite in every dimension", "Bochner"]),
        ("energy", 0, ["conditionally definite", "equal total weight"]),
        ("exp(-r**2)", 0, ["no violation found in 3-D", "Searched"]),
        ("box --dim 1 -s 2", 1, ["not definite in 1-D", "D²(A, B) = -2\n"]),
        ("max(0,1-r)**2 --dim 4", 1, ["the spectrum alone", "6.3e-05"]),
    ],
)
def test_the_verdicts_are_kept_apart(kdcli, arguments, status, phrases):
    result = kdcli(f"check-kernel {arguments}")
    assert result[0] == status
    assert all(phrase in result[1] for phrase in phrases)


def test_a_kernel_that_passes_writes_no_counterexample(kdcli, tmp_path):
    status, _, err = kdcli("check-kernel cauchy --counterexample proof")
    assert (status, list(tmp_path.iterdir())) == (0, [])
    assert "nothing was written" in err


def test_a_shape_sets_the_dimension(kdcli):
    shape = shlex.quote(str(SAMPLES / "box_example" / "b.csv"))
    report = json.loads(kdcli(f"check-kernel box -s 2 --on {shape} --format json")[1])
    assert report["dimension"] == 1
    assert report["on"]["least_eigenvalue"] == pytest.approx(1 - np.sqrt(2))


@pytest.mark.parametrize("kernel", ["box", "cauchy", "indicator", "0", "max(0,1-r)**1.9"])
def test_plots(kdcli, tmp_path, kernel):
    kdcli(f"check-kernel '{kernel}' --dim 4 --plot kernel.svg")
    assert "Profile" in (tmp_path / "kernel.svg").read_text()


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", lambda path: np.save(path, SIMILAR)),
        ("a.txt", lambda path: np.savetxt(path, SIMILAR)),
        ("a.csv", lambda path: pd.DataFrame(SIMILAR).to_csv(path)),
        ("a.csv", lambda path: pd.DataFrame(SIMILAR).to_csv(path, index=False)),
        ("a.csv", lambda path: pd.DataFrame(SIMILAR, [*"abc"]).to_csv(path, header=False)),
        ("a.csv", lambda path: pd.DataFrame(SIMILAR).to_csv(path, sep=";", decimal=",")),
        ("a.tsv", lambda path: pd.DataFrame(SIMILAR, [*"abc"], [*"abc"]).to_csv(path, sep="\t")),
        (
            "a.csv",
            lambda path: pd.DataFrame(SIMILAR, [*"abc"], [*"abc"]).to_csv(path, index_label="id"),
        ),
    ],
)
def test_matrix_files_are_read_and_lifted(kdcli, tmp_path, name, save):
    save(tmp_path / name)
    assert kdcli(f"check-kernel --matrix {name} --lift b.csv")[0] == 0
    lift = pd.read_csv(tmp_path / "b.csv", index_col=0).to_numpy()
    np.testing.assert_allclose(lift.T @ lift, SIMILAR, atol=1e-13)


@pytest.mark.parametrize("name", ["gram.csv", "gram.npy"])
def test_our_own_gram_matrices_pass_when_nearly_singular(kdcli, name):
    solids = shlex.quote(str(SAMPLES / "solids"))
    assert kdcli(f"matrix {solids} --gram -s 50 -o {name}")[0] == 0
    assert kdcli(f"check-kernel --matrix {name}")[0] == 0


def test_a_matrix_that_fails_is_not_lifted(kdcli, tmp_path):
    (tmp_path / "a.csv").write_text(",cat,dog\ncat,1,2\ndog,2,1\n")
    status, out, _ = kdcli("check-kernel --matrix a.csv --lift b.npy")
    assert (status, (tmp_path / "b.npy").exists()) == (1, False)
    assert "wᵀAw = -1 " in out
    assert "dog" in out


@pytest.mark.parametrize(
    ("arguments", "contents", "fault"),
    [
        ("", "", "either a KERNEL or --matrix"),
        ("box --matrix a.csv", "", "either a KERNEL or --matrix"),
        ("box --lift b.csv", "", "only with --matrix"),
        ("--matrix a.csv --dim 2", "1", "only with a KERNEL"),
        ("1/r", "", "infinite at r = 0"),
        ("box --dim 0", "", "dim must be"),
        ("box -s inf", "", "sigma must be"),
        ("box --counterexample a.csv", "", "name a folder"),
        ("box --on missing.obj", "", "no such file"),
        ("--matrix a.csv --tol -1", "1", "tol must be"),
        ("--matrix a.csv", "", "empty"),
        ("--matrix a.csv", "a,b\n", "no numbers"),
        ("--matrix a.csv", "1,2,3\n4,5,6\n", "must be square"),
        ("--matrix a.csv", "1\n2,1\n", "line 1 has 1 field"),
        ("--matrix a.csv", "1,2\n2,one\n", "line 2: 'one'"),
        ("--matrix a.csv", "1,nan\n2,1\n", "row 1, column 2"),
        ("--matrix a.csv", ",a,b\nb,0,1\na,1,0\n", "different orders"),
    ],
)
def test_bad_input_gets_one_line(kdcli, tmp_path, arguments, contents, fault):
    (tmp_path / "a.csv").write_text(contents)
    status, out, err = kdcli(f"check-kernel {arguments}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert fault in err
