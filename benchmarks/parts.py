"""The time to read and prepare thousands of tiny shapes from one file, and to embed them."""

import tempfile
import time
from pathlib import Path

import numpy as np

import kdcli
from kdcli.prepare.intake import gather
from kdcli.prepare.resources import open_resources
from kdcli.settings import Settings


def outlines(count, random):
    angles = np.linspace(0, 2 * np.pi, 50, endpoint=False)
    radii = 1 + 0.2 * np.cos(3 * angles + random.uniform(0, 6, (count, 1)))
    return np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=2)


def streamlines(count, random):
    steps = random.normal([1, 0, 0], 0.3, (count, 50, 3))
    return steps.cumsum(axis=1) + random.normal(0, 3, (count, 1, 3))


def prepare(path, **options):
    settings = Settings.of(**options)
    with open_resources(settings) as resources:
        gather([[path]], settings, resources)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    jobs = {
        "20,000 outlines": (outlines(20_000, random), {"closed": True}, kdcli.embed),
        "3,000 streamlines": (streamlines(3000, random), {}, kdcli.distance_matrix),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (array, options, function) in jobs.items():
            path, options = Path(folder, "parts.npy"), options | {"kind": "curve", "split": True}
            for step in (prepare, function):
                for count in (200, len(array)):  # The first run loads the compiled loops.
                    np.save(path, array[:count])
                    start = time.perf_counter()
                    step(path, **options)
                print(f"{name}: {step.__name__} {time.perf_counter() - start:.2f} s", flush=True)
