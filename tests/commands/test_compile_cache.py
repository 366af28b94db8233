"""The cache of compiled loops, tried on one small loop in a process of its own."""

import os
import subprocess
import sys

import pytest
from support import SAMPLES, run_process

SCRIPT = """
import logging, os, sys, tempfile
import numba
from kdcli.shapes.cells import cell_sizes
from kdcli.shapes.shape import Shape

logging.basicConfig(level=logging.INFO)
if "read-only" in sys.argv:  # root can write anywhere, so the refusal is staged
    create = tempfile.TemporaryFile
    def refusing(dir):
        if str(dir) == os.environ["KDCLI_CACHE_DIR"]:
            raise PermissionError
        return create(dir=dir)
    tempfile.TemporaryFile = refusing
with numba.core.event.install_recorder("numba:compile") as compiled:
    [area] = cell_sizes(Shape([[0, 0, 0], [2, 0, 0], [0, 5, 0]], [[0, 1, 2]]))
print(area, bool(compiled.buffer))
"""


@pytest.fixture
def compiles(tmp_path):
    """Runs the loop, checks its answer, and says whether it had to be compiled."""
    (tmp_path / "tmp").mkdir()
    folders = {"KDCLI_CACHE_DIR": str(tmp_path / "cache"), "TMPDIR": str(tmp_path / "tmp")}

    def run(*arguments):
        command, environment = [sys.executable, "-c", SCRIPT, *arguments], os.environ | folders
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        answer, compiled = done.stdout.split() or pytest.fail(done.stderr)
        assert answer == "5.0" and ("compiling" in done.stderr) == (compiled == "True")
        return compiled == "True"

    return run


def test_a_damaged_cache_mends_itself(compiles, tmp_path):
    assert compiles()
    damages = [
        ("*.nbi", lambda data: data[:20]),
        ("*.nbc", lambda data: data[:900] + bytes(500) + data[1400:]),
    ]
    for pattern, damage in damages:
        [file] = (tmp_path / "cache").rglob(pattern)
        file.write_bytes(damage(file.read_bytes()))
        assert compiles()
    assert not compiles()


def test_a_read_only_cache_is_used(compiles, tmp_path):
    assert compiles()
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").rglob("*")}
    assert not compiles("read-only")
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").rglob("*")} == before


def test_after_precompile_a_run_compiles_nothing():
    assert "compiled loops are in" in run_process("--precompile").stderr
    done = run_process("matrix", SAMPLES / "outlines", "-k", "cauchy", "--align", "rigid")
    assert done.returncode == 0 and "compiling" not in done.stderr


def test_a_disabled_compiler_is_one_line():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = run_process("matrix", SAMPLES / "solids", env=environment)
    assert done.returncode == 2
    assert done.stderr == "kdcli: kdcli's loops run only when compiled; unset NUMBA_DISABLE_JIT\n"
