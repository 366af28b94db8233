"""Timing, and Markdown tables."""

import compileall
import logging
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("KDCLI_DATA", ROOT.parent / "shared" / "data"))
KDCLI = [sys.executable, "-m", "kdcli"]

# The generators of shapes and the slow references are the tests' own.
sys.path.append(str(ROOT / "tests"))
# pip compiles what it installs. A checkout with no bytecode would be compiled on every run.
compileall.compile_dir(ROOT / "kdcli", quiet=1)
logging.getLogger("kdcli").setLevel(logging.ERROR)


def best_time(work, budget=1.5, most=25):
    """The least seconds over the repeats that fit the budget, and the result."""
    times = []
    while len(times) < 2 or (sum(times[1:]) < budget and len(times) < most):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        if times[0] > 20:
            break
    return min(times), result


def run(*command):
    """Seconds and peak resident megabytes of a whole process."""
    # A child's peak starts from its parent's, so a small process stands between.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = subprocess.run(
        [sys.executable, "-c", measure, *map(str, command)], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, kilobytes = map(float, done.stdout.split())
    return seconds, kilobytes / 1024


def show(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def header(*columns):
    print()
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def diagonal(*shapes):
    import numpy as np

    return float(np.linalg.norm(np.ptp(np.vstack([shape.vertices for shape in shapes]), axis=0)))


def main(**parts):
    """Run the parts that the command line names, or all of them."""
    for name in sys.argv[1:] or parts:
        parts[name]()
