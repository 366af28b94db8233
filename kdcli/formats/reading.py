"""What a reader is given: a file's bytes, and how the user asked to take them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

KINDS = ("points", "curve", "surface", "mask")


class Reading(NamedTuple):
    """The settings that decide which shapes a file gives. `kdcli.load` describes them."""

    kind: str | None = None
    closed: bool = False
    columns: str | Sequence[int | str] | None = None
    region: Any = None
    split: bool = False
    split_by: str | None = None
    max_memory: str | int | None = None
    spacing: Sequence[float] | None = None

    @classmethod
    def of(cls, settings: Any) -> "Reading":
        return cls(*(getattr(settings, name) for name in cls._fields))


class ShapeFile(NamedTuple):
    data: bytes  # unpacked from any gzip, except for a label map
    suffix: str  # the ending that chose the format, in lower case and without ".gz"
    reading: Reading = Reading()
    name: str = ""
