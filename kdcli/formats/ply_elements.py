"""The container of a PLY file: a header, then elements whose rows hold numbers and lists."""

import re
import struct
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdcli.arrays import Ints
from kdcli.errors import KdcliError
from kdcli.formats.cells import Runs, spans, whole
from kdcli.formats.number_types import TYPES
from kdcli.formats.opening import DAMAGED, cut_short, declared, excerpt
from kdcli.formats.words import Words

BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_MAGIC = re.compile(rb"(?:\xef\xbb\xbf)?\s*ply[ \t]*(\r\n|\r|\n)", re.IGNORECASE)
_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\r|\n|\Z)")
_PLURALS = {"vertex": "vertices", "face": "faces", "edge": "edges"}

Columns = dict[str, NDArray[Any] | Runs]


class Property(NamedTuple):
    name: str
    type: str
    length_type: str | None = None  # set for a list


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def plural(self) -> str:
        return _PLURALS.get(self.name, f"{excerpt(self.name)} rows")


class Header(NamedTuple):
    encoding: str
    elements: list[Element]
    size: int  # in bytes


def read_header(data: bytes) -> Header:
    magic, end = _MAGIC.match(data), _END.search(data)
    if not magic:
        raise KdcliError("it does not start with `ply`; check the extension, and that it is UTF-8")
    if not end:
        raise KdcliError(f"the file ends before `end_header`; {DAMAGED}")
    encoding = ""
    elements: list[Element] = []
    for line in data[: end.start()].splitlines():
        text = line.decode(errors="replace")
        match text.lower().split():
            case ["format", name, *_] if name in BYTE_ORDERS:
                encoding = name
            case ["element", name, count]:
                elements.append(Element(name, 0))
                elements[-1].count = declared(count, elements[-1].plural)
            case ["property", "list", length, item, name] if (
                elements and length in TYPES and item in TYPES
            ):
                elements[-1].properties.append(Property(name, item, length))
            case ["property", item, *names] if elements and item in TYPES and names:
                elements[-1].properties.append(Property(" ".join(names), item))
            case ["format" | "element" | "property", *_]:
                raise KdcliError(f"the header line {excerpt(text)} is not valid PLY; {DAMAGED}")
    if not encoding:
        raise KdcliError(f"the header has no `format` line; {DAMAGED}")
    # Where lines end in CR alone, an LF after the last one is the first byte of the data.
    size = end.end() - (magic[1] == b"\r" and end[1] == b"\r\n")
    return Header(encoding, [element for element in elements if element.count], size)


def read_body(data: bytes, header: Header) -> memoryview:
    """Rows of text may be broken across lines, so text is taken as a binary file of doubles."""
    if header.encoding != "ascii":
        return memoryview(data)[header.size :]
    words = Words(data, header.size)
    if len(header.elements) == 1:
        # Blender, with no faces to write, has put their list among the vertices' properties.
        vertex = header.elements[0]
        scalars = [entry for entry in vertex.properties if entry.length_type is None]
        if len(words) == vertex.count and (words.widths == len(scalars)).all():
            vertex.properties = scalars
    return words.numbers().view(np.uint8).data


def read_elements(body: memoryview, header: Header, lists: set[str]) -> dict[str, Columns]:
    """The numbers of every element, and those of its lists that are named in `lists`."""
    is_text = header.encoding == "ascii"
    found: dict[str, Columns] = {}
    position = 0
    for element in header.elements:
        rows = _Rows(body, position, element, BYTE_ORDERS[header.encoding], is_text)
        columns, position = rows.alike(lists) or rows.one_by_one(lists)
        if found.setdefault(element.name, columns) is not columns:
            raise KdcliError(f"the header declares {element.plural} twice; {DAMAGED}")
    surplus = bytes(body[position:])
    if surplus if is_text else surplus.strip(b"\0\x1a \t\r\n"):
        raise KdcliError(f"it holds more data than the header declares; {DAMAGED}")
    return found


class _Rows:
    """The rows of one element, which start at `start` in the body."""

    def __init__(
        self, body: memoryview, start: int, element: Element, order: str, text: bool
    ) -> None:
        def code(name: str) -> struct.Struct:
            return struct.Struct(order + ("d" if text else TYPES[name]))

        self.body, self.start, self.element = body, start, element
        self.layout = [
            (name, code(item), code(length) if length else None)
            for name, item, length in element.properties
        ]

    def alike(self, lists: set[str]) -> tuple[Columns, int] | None:
        """All rows at once, if each list is as long in every row as in the first."""
        count = self.element.count
        offsets, lengths, end = self._walk(1)
        stride = end - self.start
        present = (len(self.body) - self.start) // stride if stride else count
        if present < count:
            if any(length for _, _, length in self.layout):
                return None
            raise cut_short(count, self.element.plural, present)

        def strided(code: struct.Struct, offset: int, width: int) -> NDArray[Any]:
            return np.ndarray((count, width), code.format, self.body, offset, (stride, code.size))

        places = list(zip(self.layout, offsets[0].tolist(), lengths[0].tolist(), strict=True))
        for (_, _, length), offset, width in places:
            if length and (strided(length, offset - length.size, 1) != width).any():
                return None
        columns: Columns = {}
        for (name, item, length), offset, width in places:
            if not length:
                columns[name] = strided(item, offset, 1)[:, 0]
            elif name in lists:
                empty = np.empty((count, 0))
                columns[name] = Runs.of_rows(strided(item, offset, width) if width else empty)
        return columns, self.start + count * stride

    def one_by_one(self, lists: set[str]) -> tuple[Columns, int]:
        offsets, lengths, end = self._walk(self.element.count)
        columns: Columns = {}
        for (name, item, length), at, sizes in zip(self.layout, offsets.T, lengths.T, strict=True):
            # An item at every byte, since the rows are not aligned.
            places = max(len(self.body) - item.size + 1, 0)
            items: NDArray[Any] = np.ndarray(places, item.format, self.body, 0, (1,))
            if not length:
                columns[name] = items[at]
            elif name in lists:
                steps = spans(np.zeros_like(sizes), sizes)
                columns[name] = Runs(whole(items[np.repeat(at, sizes) + steps * item.size]), sizes)
        return columns, end

    def _walk(self, count: int) -> tuple[Ints, Ints, int]:
        """Where each value or list starts, and its length, as (row, property); and the end."""
        body, position = self.body, self.start
        offsets, lengths = [], []
        for row in range(count):
            for _, item, length in self.layout:
                size = 1
                if length:
                    position += length.size
                    if position > len(body):
                        break
                    (stored,) = length.unpack_from(body, position - length.size)
                    if not (stored >= 0 and stored % 1 == 0):
                        raise KdcliError(
                            f"row {row + 1} of the {self.element.plural} has a list of "
                            f"length {stored:g}; {DAMAGED}"
                        )
                    size = int(stored)
                offsets.append(position)
                lengths.append(size)
                position += size * item.size
            if position > len(body):
                raise cut_short(self.element.count, self.element.plural, row)
        shape = (count, len(self.layout))
        return np.reshape(offsets, shape), np.reshape(lengths, shape), position
