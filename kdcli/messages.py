"""The wording that messages share, on the command line and in Python.

A message marks each option with backticks, as in "add `--as varifold`". The command line shows it
without them, and Python shows the keyword: representation="varifold".
"""

import re
from collections.abc import Iterable

_OPTION = re.compile(r"`(-[rs]|--[a-z][a-z-]*)(?:[ =]([^`]*))?`")
_KEYWORDS = {"--as": "representation", "-s": "sigma", "-r": "recursive"}
SWITCHES = {
    "normalize",
    "partial",
    "closed",
    "split",
    "recursive",
    "skip_bad",
    "squared",
    "gram",
    "cosine",
}


def for_shell(message: str) -> str:
    return _OPTION.sub(lambda option: option[0].strip("`"), message)


def for_python(message: str) -> str:
    def keyword(option: re.Match[str]) -> str:
        flag, value = option.groups()
        name = _KEYWORDS.get(flag, flag[2:].replace("-", "_"))
        if value is None:
            return f"{name}=True" if name in SWITCHES else name
        is_number = re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", value)
        return f"{name}={value}" if is_number else f'{name}="{value.strip(chr(34))}"'

    return _OPTION.sub(keyword, message)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[object], most: int = 5) -> str:
    """As in "a, b and 3 more"."""
    every = list(map(str, names))
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if every[most:] else "")
