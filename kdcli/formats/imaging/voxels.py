"""Reading as many voxels as a header declares, once that number is known to be reasonable."""

import gzip
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kdcli.errors import KdcliError
from kdcli.formats.imaging.label_map import Voxels
from kdcli.formats.opening import DAMAGED, check_room, cut_short

MOST_VOXELS = 2**30
GZIP_MAGIC = b"\x1f\x8b"


def opened(data: bytes) -> io.BufferedIOBase:
    """A stream that unpacks only as much as is read from it."""
    stream = io.BytesIO(data)
    return gzip.GzipFile(fileobj=stream) if data.startswith(GZIP_MAGIC) else stream


def count_voxels(shape: Sequence[int], voxel_bytes: float = 1) -> int:
    sizes = " by ".join(map(str, shape))
    if min(shape, default=0) < 1:
        raise KdcliError(f"the header declares {sizes or 'no'} voxels; {DAMAGED}")
    if (count := math.prod(map(int, shape))) > MOST_VOXELS:
        raise KdcliError(
            f"the header declares {sizes} voxels, past the limit of {MOST_VOXELS:,}; "
            "crop it, or resample it to larger voxels"
        )
    # The voxels are held about twice, and a flag for each once.
    check_room(count * (2 * voxel_bytes + 1))
    return count


def read_voxels(
    stream: io.BufferedIOBase, shape: Sequence[int], dtype: np.dtype[Any], exactly: bool = False
) -> Voxels:
    """The first axis runs fastest. `exactly` is for a format in which nothing follows them."""
    count = count_voxels(shape, dtype.itemsize)
    data = stream.read(count * dtype.itemsize)
    if len(data) < count * dtype.itemsize:
        raise cut_short(count, "voxels", len(data) // dtype.itemsize)
    # A packed stream tests its checksum on reaching its end.
    if stream.read(1 << 24) not in (b"", b"\n", b"\r\n") and exactly:
        raise KdcliError(f"it holds more than the {count} voxels that it declares; {DAMAGED}")
    return np.frombuffer(data, dtype).reshape(shape, order="F")
