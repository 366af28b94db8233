"""Users' text and our results, made safe for terminals, spreadsheets and JSON parsers."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, cast

# Controls, line separators, direction overrides, and the stand-ins for bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# A spreadsheet runs what starts with one of these, unless it is a number or only signs, as +/- is.
_FORMULA = re.compile(r"\s*(?![-+/ ]+$|[-+]?\d*[.,]?\d+$)[=+@-]")

SEPARATORS = {"csv": ",", "tsv": "\t"}
QUANTITY_NAMES = {
    "distance": "Kernel distance",
    "squared_distance": "Squared kernel distance",
    "gram": "Inner product",
    "cosine": "Cosine similarity",
}


def printable(text: str) -> str:
    """One line of valid UTF-8 that cannot steer a terminal: the rest is backslash-escaped."""
    return _UNPRINTABLE.sub(_escape, text)


def shortened(label: str, length: int) -> str:
    """A printable label without its middle, since names in a series differ at the ends."""
    text = printable(label)
    head = (length - 1) // 3
    return text if len(text) <= length else f"{text[:head]}…{text[head + 1 - length :]}"


def spreadsheet_label(label: str) -> str:
    """A label as CSV and TSV hold it. `./` names the same file, and is not a formula."""
    text = printable(label)
    return f"./{text}" if _FORMULA.match(text) else text


def delimited(rows: Iterable[Iterable[object]], separator: str = ",") -> bytes:
    """As CSV or TSV; numbers keep their full precision."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerows(map(_field, row) for row in rows)
    return text.getvalue().encode()


def to_json(document: object, indent: int | None = None) -> str:
    """Strict JSON, in which NaN and the infinities are null."""
    return json.dumps(plain_data(document), indent=indent, allow_nan=False)


def plain_data(value: object) -> object:
    """The same data in JSON's own types, without numpy's."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    return str(value)


def _field(value: object) -> str:
    if isinstance(value, float) and value == math.inf:
        return "inf"  # as R and pandas read it
    value = plain_data(value)
    if isinstance(value, str):
        return spreadsheet_label(value)
    return "" if value is None else json.dumps(value)


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    if 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code - 0xDC00:02x}"
    return match[0].encode("unicode_escape").decode()


def caption(settings: Mapping[str, Any]) -> str:
    sigma = f", σ = {settings['sigma']:g}" if settings["sigma"] else ""
    return f"{settings['representation']}, {settings['kernel']} kernel{sigma}"


def fields_of(result: object, *names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names}


def records_of(**columns: object) -> list[dict[str, Any]]:
    """From columns of equal length to a record for each row."""
    values = cast(dict[str, list[Any]], plain_data(columns)).values()
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]
