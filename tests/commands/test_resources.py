"""Memory budgets, worker processes, Dask and signals."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import figures
import numpy as np
import pytest
from support import SAMPLES, run_process

import kdcli
from kdcli.runtime import memory, workers

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it looks at /proc, or forks")
LATTICE = {"sigma": 0.12, "engine": "expansion", "quadrature": "centroid"}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("settings", [LATTICE, {"engine": "direct", "quadrature": "centroid"}, {}])
def test_spilling_to_disk_changes_nothing(monkeypatch, tmp_path, settings):
    expected = kdcli.distance_matrix(SAMPLES / "solids", **settings)
    create, spilled = memory.SpillStore.__init__, []
    monkeypatch.setattr(
        memory.SpillStore,
        "__init__",
        lambda store, _, *rest: (create(store, 0, *rest), spilled.append(store))[0],
    )
    assert (
        kdcli.distance_matrix(SAMPLES / "solids", scratch=tmp_path, **settings) == expected
    ).all()
    assert spilled[0]._file is not None and not list(tmp_path.iterdir())


def test_work_that_cannot_fit_on_the_disk_is_refused(tmp_path):
    with pytest.raises(kdcli.KdcliError, match="with scratch"):
        memory.SpillStore(0, str(tmp_path)).expect(1e18)


@on_linux
def test_a_worker_process_that_dies_is_an_error():
    script = (
        "import os, functools; from kdcli.runtime import workers\n"
        "with workers.threads(2) as crew, workers.processes(crew) as pool:\n"
        "    list(pool.stream([functools.partial(os._exit, 1)] * 4))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert "KdcliError: a worker died" in done.stderr


def test_results_come_in_order_and_few_are_started_early():
    started = []
    with workers.threads(3) as crew:
        results = crew.stream((partial(lambda n: started.append(n) or n, n) for n in range(50)), 2)
        assert next(results) == 0 and len(started) <= 3
        assert list(results) == list(range(1, 50))


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as local:
        yield local


@pytest.mark.parametrize("settings", [{}, LATTICE, {"engine": "direct", "quadrature": "centroid"}])
def test_dask_gives_the_local_matrix(cluster, tmp_path, settings):
    remote = {"scheduler": cluster.scheduler_address, "scratch": tmp_path}
    found = kdcli.distance_matrix(SAMPLES / "solids", **remote, **settings)
    assert (found == kdcli.distance_matrix(SAMPLES / "solids", **settings)).all()
    assert not list(tmp_path.iterdir())


def test_dask_survives_a_killed_worker(cluster, tmp_path, monkeypatch):
    victim, stream = next(iter(cluster.workers.values())).pid, workers.Workers.stream
    finished = []

    def stream_and_kill(self, *arguments):
        for result in stream(self, *arguments):
            finished.append(None)
            if len(finished) == 8:
                os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
            yield result

    expected = kdcli.distance_matrix(SAMPLES / "solids", **LATTICE)
    monkeypatch.setattr(workers.Workers, "stream", stream_and_kill)
    remote = {"scheduler": cluster.scheduler_address, "scratch": tmp_path}
    assert (kdcli.distance_matrix(SAMPLES / "solids", **remote, **LATTICE) == expected).all()
    assert len(finished) > 8


def test_an_unreachable_dask_scheduler_is_one_line():
    import socket

    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        done = run_process("matrix", SAMPLES / "clouds", "--scheduler", address)
    assert done.returncode == 2 and "cannot reach" in done.stderr and done.stderr.count("\n") == 1


def children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@on_linux
@pytest.mark.parametrize(("stop", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_a_stopped_run_leaves_no_worker_and_the_earlier_output(tmp_path, stop, status):
    mesh, output = figures.save(tmp_path / "m.obj", figures.blob(20_000, 0)), tmp_path / "d.csv"
    output.write_text("earlier")
    line = [
        sys.executable,
        "-m",
        "kdcli",
        "matrix",
        *[mesh] * 500,
        "-q",
        "-s",
        "1",
        "-j2",
        "-o",
        output,
    ]
    with subprocess.Popen(
        line,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: len(children(process.pid)) == 2)
        crew = children(process.pid)
        process.send_signal(signal.Signals[stop])
        assert process.wait(60) == status and not process.stderr.read()
    wait_until(lambda: not any(map(is_running, crew)))
    assert output.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_parallel_first_runs_agree(tmp_path):
    np.savetxt(tmp_path / "a.xyz", np.zeros((1, 3)))
    np.savetxt(tmp_path / "b.xyz", np.eye(3)[:1])
    environment = os.environ | {"KDCLI_CACHE_DIR": str(tmp_path / "cache")}
    kernels = {"gaussian": np.exp(-1 / 4), "cauchy": 0.8, "laplacian": np.exp(-1 / 2)}
    line = [
        sys.executable,
        "-m",
        "kdcli",
        "compare",
        "a.xyz",
        "b.xyz",
        "-s",
        "2",
        "--squared",
        "-k",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    runs = [
        subprocess.Popen([*line, name], cwd=tmp_path, env=environment, **pipes) for name in kernels
    ]
    outputs, notes = zip(*(run.communicate() for run in runs), strict=True)
    assert [float(text) for text in outputs] == pytest.approx([2 - 2 * k for k in kernels.values()])
    assert "compiling" in "".join(notes)
    assert not run_process(*line[3:], "gaussian", cwd=tmp_path, env=environment).stderr
