"""LZF, the compression of PCD files."""

import numpy as np
from numpy.typing import NDArray

from kdcli.runtime.jit import jit

BEST_RATIO = 88  # Three bytes can stand for 264.


@jit("i8(u1[::1], u1[::1])")
def decompress(packed: NDArray[np.uint8], out: NDArray[np.uint8]) -> int:
    """The number of bytes written, or -1 if the stream is damaged or `out` is too small."""
    read = written = 0
    while read < len(packed):
        control = np.int64(packed[read])
        read += 1
        if control < 32:  # a run of literal bytes
            length = int(control) + 1
            if read + length > len(packed) or written + length > len(out):
                return -1
            for step in range(length):
                out[written + step] = packed[read + step]
            read += length
        else:  # a copy of earlier output, which it may overlap
            length = int(control >> 5) + 2
            if length == 9 and read < len(packed):
                length += int(packed[read])
                read += 1
            if read == len(packed):
                return -1
            origin = written - (int(control & 31) << 8) - int(packed[read]) - 1
            read += 1
            if origin < 0 or written + length > len(out):
                return -1
            for step in range(length):
                out[written + step] = out[origin + step]
        written += length
    return written
