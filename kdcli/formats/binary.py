"""Numbers as binary files store them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kdcli.formats.opening import cut_short, declared

# From the names in PLY, VTK and MetaImage to the codes that NumPy and struct share.
# Legacy VTK writes its ids as 32 bits.
TYPES = {
    name: code
    for code, names in {
        "b": "char int8 signed_char vtktypeint8",
        "B": "uchar uint8 unsigned_char vtktypeuint8",
        "h": "short int16 vtktypeint16",
        "H": "ushort uint16 unsigned_short vtktypeuint16",
        "i": "int int32 vtkidtype vtktypeint32",
        "I": "uint uint32 unsigned_int vtktypeuint32",
        "q": "int64 long_long vtktypeint64",
        "Q": "uint64 ulong_long vtktypeuint64",
        "e": "float16",
        "f": "float float32 vtktypefloat32",
        "d": "double float64 vtktypefloat64",
    }.items()
    for name in names.split()
}


def records(
    data: bytes | memoryview, start: int, row: DTypeLike, count: int, noun: str
) -> NDArray[Any]:
    """A view of the `count` rows from byte `start` on, which a header declares."""
    size, room = np.dtype(row).itemsize, len(data) - start
    if declared(count, noun) * size > room:
        raise cut_short(count, noun, room // size)
    return np.ndarray(count, row, data, start)
