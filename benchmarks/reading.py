"""Reading speed for each format, beside trimesh and NumPy. Prints a Markdown table."""

import gc
import io
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import trimesh

import kdcli

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from formats import writers

ROUNDS = 3
TRIMESH_READS = (".obj", ".ply", ".off", ".stl", ".glb")


def trimesh_load(path):
    scene = trimesh.load_scene(path, process=False, skip_materials=True)
    # Only a GLB has transforms, and trimesh does not apply them until it is asked to.
    return scene.to_mesh() if path.suffix == ".glb" else scene


TRIMESH = ("trimesh", trimesh_load)


def best_seconds(readers, path):
    """The readers take turns, so that a busy moment costs them alike."""
    calls = max(1, 2_000_000 // max(path.stat().st_size, 10_000))
    best = [np.inf] * len(readers)
    for _ in range(ROUNDS):
        for at, reader in enumerate(readers):
            gc.collect()
            start = time.process_time()
            for _ in range(calls):
                reader(path)
            best[at] = min(best[at], (time.process_time() - start) / calls)
    return best


def sphere(subdivisions):
    mesh = trimesh.creation.icosphere(subdivisions)
    return np.round(mesh.vertices, 6), mesh.faces.tolist()


def cases():
    """(what the file holds, its name, its bytes, the peer or None)"""
    for name, data in writers.surface_files(*sphere(6)).items():
        yield "81,920 triangles", name, data, TRIMESH if name.endswith(TRIMESH_READS) else None
    small = writers.ply(*sphere(4), encoding="binary_little_endian")
    yield "5,120 triangles", "binary.ply", small, TRIMESH

    points = np.random.default_rng(0).normal(size=(1_000_000, 3)).round(6)
    fibres = np.arange(100_000).reshape(-1, 100).tolist()
    for name, data in writers.curve_files(points[:100_000], fibres).items():
        if name.endswith((".obj", ".swc", ".polyline", ".trk", ".tck")):
            yield "1,000 polylines of 100 points", name, data, None
    yield "1 polyline of 100 points", "text.obj", writers.obj(points[:100], lines=fibres[:1]), None

    np.savetxt(table := io.BytesIO(), points, "%.6f")
    yield "1,000,000 points", "text.xyz", table.getvalue(), ("numpy.loadtxt", np.loadtxt)
    commas = b"x,y,z\n" + table.getvalue().replace(b" ", b",")
    read_csv = partial(np.loadtxt, delimiter=",", skiprows=1)
    yield "1,000,000 points", "text.csv", commas, ("numpy.loadtxt", read_csv)
    european = commas.replace(b",", b";").replace(b".", b",").replace(b"\n", b"\r\n")
    yield "1,000,000 points", "decimal commas.csv", european, None
    yield "1,000,000 points", "binary.npy", writers.npy(points), None
    for name, encoding in (("text", "ascii"), ("binary", "binary"), ("lzf", "binary_compressed")):
        yield "100,000 points", f"{name}.pcd", writers.pcd(points[:100_000], encoding), None


def main():
    # Once it has freed a large block, glibc reuses memory. Until then page faults swamp the
    # binary formats, and fall on either reader by chance.
    np.ones(30_000_000, np.uint8)
    print("| Holds | Format | MB | kdcli, ms | MB/s | Peer | Peer, ms | kdcli / peer |")
    print("|---|---|--:|--:|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for holds, name, data, peer in cases():
            path = Path(folder, name)
            path.write_bytes(data)
            ours, *theirs = best_seconds([kdcli.load, *([peer[1]] if peer else [])], path)
            cells = [holds, f"{path.suffix[1:].upper()}, {path.stem}", f"{len(data) / 1e6:.3g}"]
            cells += [f"{ours * 1e3:.2f}", f"{len(data) / 1e6 / ours:.0f}"]
            if peer:
                cells += [peer[0], f"{theirs[0] * 1e3:.2f}", f"{ours / theirs[0]:.2f}"]
            print(f"| {' | '.join((cells + [''] * 3)[:8])} |", flush=True)


if __name__ == "__main__":
    main()
