"""Floats as decimal text that reads back exactly, a whole array at a time.

The text is `repr`'s, which takes most of a microsecond a number: longer than a distance between
small shapes. Here |x| = n·10^(e-16) with n of 17 digits, found in double-double arithmetic. The
digits of n are added to a template for that e and that count of significant digits. A template
has "0" wherever a digit shows and NUL wherever none does, and the NULs are squeezed out at the end.
"""

from fractions import Fraction
from functools import cache

import numpy as np
from numpy.typing import NDArray

from kdcli.arrays import Floats, Ints

_DIGITS = 17
_LARGEST_EXPONENT = 99
_EXPONENTS = range(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1)
_POSITIONAL = range(-4, 16)  # the exponents that repr writes without "e"
# A cell is a sign and "0." (4 bytes), the digits (20), the exponent (4) and what follows (4).
_CELL_BYTES = 32
_CHUNK = 8192  # numbers whose temporaries stay in cache
_ZERO_COUNTS = 21  # twenty digits end in 0 to 20 zeros


def format_rows(values: Floats, separator: str) -> list[bytes]:
    """Each row of (m, n) values as text, with `separator` between its numbers."""
    flat = np.ravel(values)
    width = values.shape[1]
    pieces = []
    for start in range(0, flat.size, _CHUNK):
        cells = _cells(flat[start : start + _CHUNK])
        cells[:, -1] = ord(separator)
        cells[(-start - 1) % width :: width, -1] = ord("\n")
        pieces.append(cells.tobytes().translate(None, b"\0"))
    return b"".join(pieces).split(b"\n")[:-1]


def _cells(values: Floats) -> NDArray[np.uint8]:
    """(n,) -> (n, 32): each number's characters, with NULs among them."""
    size = np.abs(values)
    ordinary = (size > 10.0**-_LARGEST_EXPONENT) & (size < 10.0**_LARGEST_EXPONENT)
    size[~ordinary] = 1.0
    slot = np.floor(np.log10(size)).astype(np.int64) + _LARGEST_EXPONENT
    digits = _shortest_digits(size, slot)
    # Next to a power of ten, the logarithm may be one off.
    ordinary &= (digits >= 10 ** (_DIGITS - 1)) & (digits < 10**_DIGITS)
    digits[~ordinary] = 0

    # A zero is let in where the decimal point goes.
    templates, after_point = _templates()
    unit = after_point.take(slot)
    digits += digits // unit * (9 * unit)

    quartets, trailing_zeros = _quartets()
    groups = []
    for _ in range(5):
        rest = digits // 10_000
        groups.append(digits - rest * 10_000)
        digits = rest
    zeros = trailing_zeros.take(groups[0])
    for place, group in enumerate(groups[1:], 1):
        run = np.flatnonzero(zeros == 4 * place)
        zeros[run] += trailing_zeros.take(group[run])

    words = templates.take(slot * _ZERO_COUNTS + zeros, axis=0)
    for place, group in enumerate(groups):
        words[:, 5 - place] += quartets.take(group)
    cells = words.view(np.uint8)
    cells[:, 0] = np.signbit(values) * np.uint8(ord("-"))
    rare = np.flatnonzero(~ordinary & (values != 0))
    spelled = np.array([repr(value) for value in values[rare].tolist()], f"S{_CELL_BYTES}")
    cells[rare] = spelled.view(np.uint8).reshape(-1, _CELL_BYTES)
    return cells


def _shortest_digits(size: Floats, slot: Ints) -> Ints:
    """size·10^(16-e) as a whole number, ending in zeros if that still names the same float."""
    power, power_rest = (table.take(slot) for table in _powers())
    product = size * power
    (a, a_rest), (b, b_rest) = _halves(size), _halves(power)
    error = ((a * b - product) + a * b_rest + a_rest * b) + a_rest * b_rest + size * power_rest
    whole = product.astype(np.int64)
    hundreds = whole // 100 * 100
    tail = (whole - hundreds) + error

    # The gap below is the narrower one at a power of two; the margin covers our own rounding.
    below = (size.view(np.int64) - 1).view(np.float64)
    slack = (size - below) * power * (0.5 - 1e-9)
    best = np.rint(tail)
    for step in (10, 100):
        rounded = np.rint(tail / step) * step
        best += (np.abs(rounded - tail) < slack) * (rounded - best)
    digits: Ints = hundreds + best.astype(np.int64)
    return digits


def _halves(values: Floats) -> tuple[Floats, Floats]:
    """Dekker's split into two 26-bit parts, whose products are exact."""
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return high, values - high


@cache
def _powers() -> tuple[Floats, Floats]:
    """10^(16-e) for each exponent e, and what its rounding left out."""
    exact = [Fraction(10) ** (_DIGITS - 1 - exponent) for exponent in _EXPONENTS]
    rests = [power - Fraction(float(power)) for power in exact]
    return np.array(exact, np.float64), np.array(rests, np.float64)


@cache
def _quartets() -> tuple[NDArray[np.uint32], Ints]:
    """For 0 to 9999: its four digits as the bytes of a word, and how many zeros end it."""
    digits = (np.arange(10_000)[:, None] // [1000, 100, 10, 1] % 10).astype(np.uint8)
    zeros = np.cumprod(digits[:, ::-1] == 0, axis=1).sum(axis=1, dtype=np.int64)
    return digits.view(np.uint32).ravel(), zeros


@cache
def _templates() -> tuple[NDArray[np.uint32], Ints]:
    """A cell for each exponent and count of trailing zeros; and 10^(digits after the point)."""
    cells, after_point = [], []
    for exponent in _EXPONENTS:
        lead, suffix = "", ""
        if exponent not in _POSITIONAL:
            whole, suffix = 1, f"e{exponent:+03d}"
            field, least = "0.".ljust(_DIGITS + 1, "0"), 1
        elif exponent < 0:
            whole, lead = 0, "0."
            field, least = "0" * (_DIGITS - exponent - 1), 0
        else:
            whole = exponent + 1
            field, least = ("0" * whole + ".").ljust(_DIGITS + 1, "0"), whole + 2
        after_point.append(10 ** (_DIGITS - whole))
        for zeros in range(_ZERO_COUNTS):
            shown = field[: max(least, len(field) - zeros)].ljust(len(field), "\0")
            cells.append(lead.rjust(4, "\0") + shown.rjust(20, "\0") + suffix.ljust(8, "\0"))
    words = np.frombuffer("".join(cells).encode(), np.uint32)
    return words.reshape(-1, _CELL_BYTES // 4), np.array(after_point, np.int64)
