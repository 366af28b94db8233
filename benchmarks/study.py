"""A whole study as the tutorial runs it, from posed scans to its figures."""

import os
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, KDCLI, header, main, row, run, show

# isort: split
import figures

import kdcli
from kdcli.shapes.orientation import turned_outward

STEPS = (
    "align scans --align similarity --mirror auto -o aligned --plot poses.png",
    "groups aligned --labels sheet.csv -s 0.1,0.2,0.4 --pair {} {} --witness map.ply --plot g.png",
    "embed aligned -s 0.2 --axes ends -o space.npz --labels sheet.csv --plot space.png",
    "mean aligned -s 0.2 --labels sheet.csv -o means --plot means.png",
)


def write_molars(folder, count):
    """Each is bent a little and posed at random, and three in ten are mirrored."""
    random, files = np.random.default_rng(0), sorted(DATA.glob("molars/*.off"))
    shapes, rows = [turned_outward(kdcli.load(file)) for file in files], ["file,label"]
    (folder / "scans").mkdir()
    for number in range(count):
        shape, genus = shapes[number % len(files)], files[number % len(files)].name.split("_")[0]
        points = shape.vertices - shape.vertices.mean(axis=0)
        radius = points.var(axis=0).sum() ** 0.5
        waves = np.sin(points @ random.normal(size=(3, 3)) / radius + random.uniform(0, 7, 3))
        shape = shape.replace(vertices=points + 0.03 * radius * waves)
        if random.random() < 0.3:
            shape = figures.reversed_cells(figures.moved(shape, np.diag([-1, 1, 1])))
        shape = figures.moved(shape, figures.rotation(random, 3), random.normal(size=3) * radius)
        figures.save(folder / "scans" / f"{number:04}.ply", shape)
        rows.append(f"{number:04},{genus}")
    (folder / "sheet.csv").write_text("\n".join(rows) + "\n")


def timed(title, folder, steps=STEPS):
    os.chdir(folder)
    names = sorted({line.split(",")[1] for line in Path("sheet.csv").read_text().split()[1:]})
    header(title, "Time", "Peak memory")
    total = 0
    for step in steps:
        seconds, memory = run(*KDCLI, *step.format(*names).split())
        total += seconds
        row(f"`{step.split()[0]}`", show(seconds), f"{memory:.0f} MB")
    row("Together", show(total), "")
    seconds, memory = run(*KDCLI, "matrix", "aligned", "-s", 0.2, "-o", "d.npy")
    row("The plain `matrix -s 0.2`", show(seconds), f"{memory:.0f} MB")


def molars():
    with tempfile.TemporaryDirectory() as scratch:
        write_molars(Path(scratch), 1000)
        timed("1,000 molars", scratch)


def skulls():
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "scans").symlink_to(DATA.parent / "studies" / "skulls")
        files = sorted(Path(scratch, "scans").iterdir())
        rows = "".join(f"{file.stem},{'ab'[n % 2]}\n" for n, file in enumerate(files))
        Path(scratch, "sheet.csv").write_text(f"file,label\n{rows}")
        timed("10 skulls", scratch)


def small():
    for count in (1000, 10_000):
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "scans").mkdir()
            for n in range(count):
                figures.save(Path(scratch, "scans", f"{n}.ply"), figures.blob(320, n))
            rows = "".join(f"{n},{'ab'[n % 2]}\n" for n in range(count))
            Path(scratch, "sheet.csv").write_text(f"file,label\n{rows}")
            timed(f"{count:,} meshes of 320 faces", scratch)


if __name__ == "__main__":
    main(molars=molars, skulls=skulls, small=small)
