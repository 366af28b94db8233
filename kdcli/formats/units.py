"""The one rule for units: a file that names its unit of length is read in millimetres.

A shape's `unit` is the one that its file named, or PIXELS or UNNAMED. It is None for a file with
no place for one, such as a mesh. prepare/frames.py stops a run whose units may not agree.
"""

from collections.abc import Sequence

PIXELS = "pixels"  # The file could have given a scale, and gave none.
UNNAMED = "unnamed"  # It gave a scale, such as a voxel's size, with no unit.
MILLIMETRES = {"m": 1e3, "inch": 25.4, "cm": 10.0, "mm": 1.0, "µm": 1e-3, "nm": 1e-6, "Å": 1e-7}
# ImageJ writes the letter µ as an escape, and the micro sign is not the Greek letter.
_SPELLINGS = {
    "m": ("meter", "metre"),
    "inch": ("in", "inche"),
    "cm": ("centimeter", "centimetre"),
    "mm": ("millimeter", "millimetre"),
    "µm": ("um", "\u03bcm", "\\u00b5m", "micron", "micrometer", "micrometre"),
    "nm": ("nanometer", "nanometre"),
    "Å": ("\\u00c5", "angstrom"),
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in (unit.lower(), *words)}


def to_millimetres(words: Sequence[str]) -> tuple[list[float], str | None]:
    """The factor for each axis, and the first axis's unit. All are 1 unless all are lengths."""
    units = [_UNITS.get(word.strip().lower().removesuffix("s"), "") for word in words]
    if not (units and all(units)):
        return [1.0] * len(units), None
    return [MILLIMETRES[unit] for unit in units], units[0]
