"""The compiled scanner gives, to the last bit, what Python's `float` gives."""

import math
import random
import re
import tracemalloc
from decimal import Decimal, getcontext

import numpy as np
import pytest
from formats import writers

from kdcli import KdcliError, load
from kdcli.formats import words
from kdcli.formats.words import Words


@pytest.mark.parametrize("form", ["%r", "%.18e", "%.6f", "%.9g", "%+.3E", "%.30f", "%.0f"])
def test_numbers_as_programs_print_them(form):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=20_000) * 10.0 ** rng.integers(-30, 12, 20_000)
    texts = [form % number for number in numbers.tolist()]
    found = Words(" ".join(texts).encode())
    assert np.isnan(found.values).mean() < 1e-3, "Python should seldom have to look again"
    assert found.numbers().tobytes() == np.array(list(map(float, texts))).tobytes()


def test_numbers_at_and_beside_the_middle_of_two_doubles():
    getcontext().prec = 120
    rng = random.Random(0)
    texts = ["9007199254740993", "1e23", "4.9e-324", "1e400", "-0", "0e999", ".5", "5.", "1e-00003"]
    for _ in range(2000):
        low = rng.uniform(1, 10) * 10.0 ** rng.randint(-8, 25)
        middle = (Decimal(low) + Decimal(math.nextafter(low, math.inf))) / 2
        nudge = middle * Decimal(10) ** -rng.randint(17, 45)
        texts += [str(middle + step * nudge) for step in (-1, 0, 1)]
    found = Words("\n".join(texts).encode()).numbers()
    assert found.tobytes() == np.array(list(map(float, texts))).tobytes()


@pytest.mark.parametrize("word", ["-", ".", "1e", "1e+", "e5", "1.2.3", "1-2", "0x1", "1_0", "1/2"])
def test_what_is_not_a_number_is_named(word):
    with pytest.raises(KdcliError, match="line 3: "):
        Words(f"1 2\r\n\r\n3 {word}".encode()).numbers()


def test_python_and_the_scanner_agree_on_any_text():
    rng = random.Random(0)
    pieces = [*"0123456789.-+e/#fl \t\r\n", "  ", "\n", "12", "é", "\x0c", "\x1a", "\x01"]
    for _ in range(3000):
        text = "".join(rng.choices(pieces, k=rng.randint(0, 25))).encode()
        if b"\x01" in words.without_comments(text):
            with pytest.raises(KdcliError, match="control characters"):
                Words(text)
            continue
        lines = [each for each in re.finditer(rb"[^\0- ][^\r\n]*", text) if each[0][:1] != b"#"]
        rows, found = [words._split(line[0]) for line in lines], Words(text)
        assert found.starts.tolist() == [line.start() for line in lines], text
        assert found.widths.tolist() == list(map(len, rows)), text
        try:
            expected = [float(word) for row in rows for word in row]
        except ValueError:
            with pytest.raises(KdcliError, match="is not a number"):
                found.numbers()
        else:
            assert repr(found.numbers().tolist()) == repr(expected), text


@pytest.mark.parametrize(
    "name", ["binary.ply", "binary.stl", "binary.vtk", "binary.trk", "binary.tck", "text.off"]
)
def test_a_file_is_read_in_little_more_than_its_own_size_and_its_shape(name, save):
    points = np.random.default_rng(0).normal(size=(100_000, 3)).round(5)
    faces = np.arange(150_000).reshape(-1, 3) % len(points)
    content = {
        "ply": lambda: writers.ply(points, faces.tolist(), encoding="binary_little_endian"),
        "stl": lambda: writers.stl(points, faces, binary=True),
        "vtk": lambda: writers.vtk(points, faces.tolist(), binary=True),
        "off": lambda: writers.off(points, faces.tolist()),
    }.get(name[-3:], lambda: writers.streamlines(points, faces.reshape(-1, 100), name[-4:]))()
    path = save(name, content)
    load(path)  # Imports the reader.
    tracemalloc.start()
    try:
        shape = load(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    allowed = 3 if name.startswith("text") else 1.6
    assert peak < allowed * (len(content) + shape.vertices.nbytes + shape.cells.nbytes)
