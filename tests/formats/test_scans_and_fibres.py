"""PCD, SWC, TRK and TCK."""

import struct

import numpy as np
import pytest
from formats import writers
from formats.writers import PYRAMID, vectors


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pixels_with_no_reading_are_not_points(encoding, read):
    shape = read("a.pcd", writers.pcd(np.insert(PYRAMID, [1, 3], np.nan, axis=0), encoding))
    assert np.array_equal(shape.vertices, PYRAMID) and "2 NaN rows" in shape.notes[0]


def test_pcd_fields_of_any_order_size_and_count(read):
    header = (
        "FIELDS histogram z _ x y normal_x normal_y normal_z\nSIZE 2 8 1 4 4 4 4 4\n"
        "TYPE U F U F I F F F\nCOUNT 2 1 3 1 1 1 1 1\nWIDTH 1\nHEIGHT 2\nDATA "
    )
    binary = struct.pack("<2Hd3xfi3f", 7, 7, 3, 1, 2, 0, 0, 1) * 2 + bytes(4000)
    for body in (b"ascii\n" + b"7 7 3 1 2 0 0 1\n" * 2, b"binary\n" + binary):
        shape = read("a.pcd", header.encode() + body)
        assert shape.vertices.tolist() == [[1, 2, 3]] * 2
        assert shape.normals.tolist() == [[0, 0, 1]] * 2


def test_an_lzf_copy_may_overlap_what_it_writes(read, refusal):
    header = b"FIELDS x y z\nPOINTS 2\nDATA binary_compressed\n" + struct.pack("<II", 8, 24)
    # Four literal bytes, then 9 + 11 more from four bytes back.
    stream = b"\x03" + struct.pack("<f", 1.5) + b"\xe0\x0b\x03"
    assert read("a.pcd", header + stream).vertices.tolist() == [[1.5] * 3] * 2
    assert "damaged" in refusal("a.pcd", header + stream[:-1] + b"\x04")


@pytest.mark.parametrize("between", [" ", "\t", ", "])
def test_swc_runs_from_parent_to_child_in_any_order_of_nodes(between, read):
    nodes = [[30, 3, 1, 2, 0, "NA", 7], [5, 1, 0, 0, 0, 1, -1], [7, 3, 1, 0, 0, 1, 5]]
    text = "# neuron\n" + writers.rows([["id", "type", *"xyzr", "parent"], *nodes], "", between)
    assert vectors(read("a.swc", text)).tolist() == [[0, 2, 0], [1, 0, 0]]


def test_swc_faults(refusal):
    assert "parent 9" in refusal("a.swc", "1 1 0 0 0 1 -1\n2 1 1 0 0 1 9\n")
    assert "id 1" in refusal("a.swc", "1 1 0 0 0 1 -1\n1 1 1 0 0 1 1\n")
    assert "node 2" in refusal("a.swc", "1 1 0 0 0 1 -1\n2 1 1 0\n")


def test_a_trk_cut_between_streamlines_is_refused(refusal):
    data = writers.streamlines(PYRAMID, [[0, 1, 2], [3, 4]], ".trk")
    assert "2 streamlines but the file ends after 1" in refusal("a.trk", data[: -4 - 2 * 12])
