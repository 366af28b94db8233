"""What every public function has in common: typed keywords, docstrings, and its own words."""

import ast
import doctest
import inspect
import logging
import re
import shutil
import typing

import numpy as np
import pytest
from support import ROOT, SAMPLES

import kdcli
from kdcli.errors import SWITCHES, for_python, for_shell
from kdcli.output import status
from kdcli.settings import DECLARATIONS, Keywords

FUNCTIONS = [name for name in kdcli.__all__ if inspect.isfunction(getattr(kdcli, name))]


def test_the_typed_keywords_are_the_settings():
    hints = typing.get_type_hints(Keywords)
    assert list(hints) == [*DECLARATIONS, "progress"]
    for name, declared in DECLARATIONS.items():
        first = typing.get_args(hints[name])[0] if hints[name] is not typing.Any else None
        if typing.get_origin(first) is typing.Literal:
            assert typing.get_args(first) == declared.choices


def test_mypy_takes_sigma_and_rejects_sigm(monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    monkeypatch.chdir(ROOT)
    calls = "kdcli.distance([0], [1], sigma=1.0)\nkdcli.distance([0], [1], sigm=1.0)"
    report = mypy.run(
        ["--config-file", "", "--follow-imports", "silent", "-c", f"import kdcli\n{calls}"]
    )[0]
    [error] = [line for line in report.splitlines() if "error:" in line]
    assert ":3:" in error and '"sigm"' in error


@pytest.mark.parametrize("name", [*FUNCTIONS, "Shape"])
def test_a_docstring_names_every_parameter_and_its_example_runs(name, tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "sample_data", copy_function=shutil.copyfile)
    monkeypatch.chdir(tmp_path)
    function = getattr(kdcli, name)
    text = inspect.getdoc(function)
    assert all(parameter in text for parameter in inspect.signature(function).parameters)
    assert "Parameters\n" in text and "{settings}" not in text
    example = doctest.DocTestParser().get_doctest(text, {"kdcli": kdcli, "np": np}, name, None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert tried and not failed


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("use `--as measure` `--normalize`", 'use representation="measure" normalize=True'),
        ("`--tol 2e-05` can be kept.", "tol=2e-05 can be kept."),
        ("raise `--max-memory`, or pass `-s 0.5` to", "raise max_memory, or pass sigma=0.5 to"),
        ("try `--columns 1-3`, or `--align` to", 'try columns="1-3", or align to'),
        ("a -r --b.obj: see `kdcli matrix --plot`", "a -r --b.obj: see `kdcli matrix --plot`"),
    ],
)
def test_marked_options_become_keywords(message, expected):
    assert for_python(message) == expected
    assert for_shell(message).replace("`", "") == message.replace("`", "")
    assert "`-" not in for_shell(message)


def test_every_option_in_a_message_of_the_library_is_marked():
    assert {name for name, each in DECLARATIONS.items() if each.is_switch} <= SWITCHES
    for path in (ROOT / "kdcli").rglob("*.py"):
        if {"cli", "output"} & set(path.relative_to(ROOT).parts) or path.name == "errors.py":
            continue
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings and " " in str(node.value):
                # A piece of an f-string may start or end inside a mark.
                unmarked = re.sub(r"`(-|kdcli)[^`]*(`|$)", "", str(node.value))
                is_usage = re.fullmatch(r"(-\w )?--[\w-]+( \S+)?", unmarked)
                assert is_usage or not re.search(r"(^|\s)--[a-z]", unmarked), (path, node.value)


def test_errors_and_notes_name_keywords(caplog):
    with pytest.raises(kdcli.KdcliError, match='representation="measure"'):
        kdcli.distance(SAMPLES / "solids/ring_1.obj", np.eye(3))
    with caplog.at_level(logging.INFO, "kdcli"):
        kdcli.distance(np.eye(3), -np.eye(3))
    assert "sigma=" in caplog.text and " -s " not in caplog.text


@pytest.mark.parametrize("progress", [True, False])
def test_progress_draws_a_bar(progress, capsys, monkeypatch):
    monkeypatch.setattr(status, "SECONDS_BEFORE_BAR", 0)
    monkeypatch.setattr(status, "_status_line", status._StatusLine())
    kdcli.distance_matrix(SAMPLES / "solids", sigma=0.5, progress=progress)
    assert ("% " in capsys.readouterr().err) == progress
