import io
import logging
import os
from pathlib import Path

import pytest
from formats.writers import PYRAMID, npy, npz, ply

from kdcli import KdcliError
from kdcli.files.discovery import find_files, read_path_list
from kdcli.files.names import labels_for
from kdcli.files.run_files import recording

EARLIER_OUTPUTS = {
    "matrix.csv": b",a.obj,b.obj\na.obj,0,1\nb.obj,1,0\n",
    "wide.tsv": b"\tsome shape.obj" * 1000 + b"\n",
    "long.csv": b"a,b,squared_distance\na.obj,b.obj,1\n",
    "nearest.csv": b"query,rank,neighbor,distance\na.obj,1,b.obj,1\n",
    "clusters.csv": b'file,cluster,distance,central\n"a,1.obj:7",1,0,true\n',
    "features.csv": b",f1,f2\na.obj,0.5,1\n",
    "phylip.txt": b"2\na.obj      0.0 1.0\nb.obj      1.0 0.0\n",
    "compare.txt": b"0.22734185679766936\n",
    "compare.csv": b"distance,squared_distance,kappa_aa,kappa_bb,kappa_ab\n1,1,1,0,0\n",
    "d.dat.labels.txt": b"a.obj\n",
    "members.csv": b"file,distance,medoid\na.obj,0.5,true\n",
    "d.v2.npy": npy(PYRAMID[:1]),
    "d.v2.labels.txt": b"a.obj\n",
    "d.v2.columns.txt": b"b.obj\n",
    "embedding.npz": npz(format_version=1, features=0, labels=0),
    "mean.npz": npz(positions=0, weights=0, representation=0, order=0, settings=0),
    "witness.ply": ply(PYRAMID).replace(b"1.0\n", b"1.0\ncomment kdcli witness\n", 1),
}
LOOKALIKES = {
    "pandas.csv": b",0,1\n0,0.5,1\n",
    "named.csv": b",f1,f2\n0,0.5,1\n",
    "pairs.csv": b"a,b,distance\n1,2,3\n",
    "labels.csv": b"file,label\na.obj,cat\n",
    "sheet.csv": b"file,cluster\na.obj,1\n",
    "classed.npy": npy(PYRAMID),
    "classed.labels.txt": b"enamel\n" * len(PYRAMID),
    "merged.npy": npy(PYRAMID),
    "merged.labels.txt": b"scan.ply\n" * len(PYRAMID),
    "other.npz": npz(format_version=1, vertices=PYRAMID),
    "point.txt": b"0.5\n",
    "points.npy": npy(PYRAMID),
    "points.npz": npz(vertices=PYRAMID),
    "points.ply": ply(PYRAMID),
}


def make(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(names[name] if isinstance(names, dict) else b"1 2 3\n")


def found(folder, **options):
    return [path.relative_to(folder).as_posix() for path in find_files([folder], **options)]


def test_a_directory_gives_its_shapes_in_natural_order(tmp_path):
    shapes = ["a.obj", "a2.OBJ", "A10.obj", "b c.xyz", "形.ply"]
    make(tmp_path, [*shapes, "._a.obj", ".b.obj", "a.mtl", "a.PNG", "notes.md", "sub/c.obj"])
    assert found(tmp_path) == shapes


def test_recursion_and_globs(tmp_path):
    make(tmp_path, ["s10/a.obj", "s2/a.OBJ", "s2/a.csv", ".git/a.obj", "__MACOSX/a.obj"])
    if os.name == "posix":
        (tmp_path / "s2/up").symlink_to(tmp_path)
    assert found(tmp_path, recursive=True, glob=["*.obj"]) == ["s2/a.OBJ", "s10/a.obj"]
    assert found(tmp_path, recursive=True, glob=["s1*/*", "*.csv"]) == ["s2/a.csv", "s10/a.obj"]
    with pytest.raises(KdcliError, match="recursive=True looks"):
        found(tmp_path)
    with pytest.raises(KdcliError, match="check glob"):
        found(tmp_path, recursive=True, glob=["*.ply"])


def test_an_empty_directory_is_an_error(tmp_path):
    with pytest.raises(KdcliError, match="no shape files"):
        found(tmp_path)


def test_arguments_keep_their_order(tmp_path):
    make(tmp_path, ["b.obj", "b.mtl", "d/a.obj"])
    given = [tmp_path / name for name in ("z.obj", "d", "b.obj", "b.mtl", "b.obj")]
    assert labels_for(find_files(given)) == ["z.obj", "d/a.obj", "b.obj", "b.obj"]
    assert labels_for(["x/ab/1.obj", "./x/ac/../ac/1.obj"]) == ["ab/1.obj", "ac/1.obj"]
    assert labels_for(["x/a.obj"]) == ["a.obj"]


def test_earlier_outputs_are_skipped_with_a_note(tmp_path, caplog):
    make(tmp_path, EARLIER_OUTPUTS | LOOKALIKES)
    logger = logging.getLogger("kdcli")
    logger.addHandler(caplog.handler)
    try:
        with caplog.at_level(logging.INFO, "kdcli"):
            assert sorted(found(tmp_path)) == sorted(LOOKALIKES)
    finally:
        logger.removeHandler(caplog.handler)
    assert all(name in caplog.text for name in EARLIER_OUTPUTS)


def test_the_runs_own_output_is_never_an_input(tmp_path):
    make(tmp_path, {"a.csv": b"1,2\n", "b.csv": b"", "d.csv": EARLIER_OUTPUTS["matrix.csv"]})
    a, d = tmp_path / "a.csv", tmp_path / "d.csv"
    with recording() as files:
        files.will_write([tmp_path / "b.csv", d])
        assert found(tmp_path) == ["a.csv"]
        assert find_files([a, d]) == [a]
        with pytest.raises(KdcliError, match="both an input and an output"):
            files.will_write([a])


def test_a_list_of_paths(tmp_path, monkeypatch):
    text = '\ufeffa b.obj \r\n\r\n# later\r\n"形.obj"\r\n'.encode()
    (tmp_path / "list").write_bytes(text)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    expected = [Path("a b.obj"), Path("形.obj")]
    assert read_path_list(tmp_path / "list") == read_path_list("-") == expected
    with pytest.raises(KdcliError, match="no such file"):
        read_path_list(tmp_path / "absent")
