"""The one exception that users see."""

import json
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from kdcli.messages import for_python

_importing = threading.RLock()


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
