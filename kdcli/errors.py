"""The one exception that users see, and the wording that messages share.

A message marks each option with backticks, as in "add `--as varifold`". The command line shows it
without them, and Python shows the keyword: representation="varifold".
"""

import json
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

_importing = threading.RLock()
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


class KdcliError(ValueError):
    """Bad usage or input. The message names the file, the cause and the way out."""

    @property
    def marked(self) -> str:
        """The message with its options still marked, to be quoted in another."""
        return str(self.args[0])

    def __str__(self) -> str:
        return for_python(self.marked)


@contextmanager
def prefixed(subject: str) -> Iterator[None]:
    """Say what any fault inside is about, such as a file or a part of one."""
    try:
        yield
    except KdcliError as error:
        raise type(error)(f"{subject}: {error.marked}") from error


def imported(module: str) -> ModuleType:
    """Import from any thread. Two threads that enter one package by different doors deadlock."""
    with _importing:
        # The command line hides SciPy from the imports that do not need it.
        if module.startswith(("scipy", "skimage")) and sys.modules.get("scipy", sys) is None:
            del sys.modules["scipy"]
        return import_module(module)


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module of an optional extra, or give the command that installs it."""
    try:
        return imported(module)
    except ImportError as error:
        command = f'pip install "{_requirement(extra)}"'  # Every shell takes these quotes.
        raise KdcliError(f"{purpose} needs the {extra} extra: {command}") from error


def _requirement(extra: str) -> str:
    """kdcli is not on PyPI, so name the place that this copy was installed from."""
    from importlib.metadata import distributions

    for installed in distributions(name="kdcli"):
        if record := installed.read_text("direct_url.json"):
            origin = json.loads(record)
            scheme = f"{origin['vcs_info']['vcs']}+" if "vcs_info" in origin else ""
            return f"kdcli[{extra}] @ {scheme}{origin['url']}"
    checkout = Path(__file__).parent.parent
    return f"{checkout if (checkout / 'pyproject.toml').exists() else 'path/to/kdcli'}[{extra}]"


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
