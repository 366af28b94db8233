"""What every Python function shares: its settings, its resources, and their documentation."""

import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from kdcli.errors import for_python
from kdcli.prepare.resources import Resources, open_resources
from kdcli.runtime.progress import listener, listening
from kdcli.settings import DECLARATIONS, Keywords, Settings

Documented = TypeVar("Documented", bound=Callable[..., Any])


def takes_settings(function: Documented) -> Documented:
    """List the settings in a docstring, in place of `{settings}`."""
    function.__doc__ = re.sub(
        r"( *)\{settings\}", lambda at: textwrap.indent(_SETTINGS, at[1]), function.__doc__ or ""
    )
    return function


@contextmanager
def session(keywords: Keywords) -> Iterator[tuple[Settings, Resources]]:
    """The checked settings of a call, and the workers and memory that it may use."""
    settings = Settings.of(**{name: keywords[name] for name in keywords if name != "progress"})  # type: ignore[literal-required]
    with ExitStack() as stack:
        if keywords.get("progress"):
            from kdcli.output.status import with_progress_bar

            stack.enter_context(listening(with_progress_bar(listener.get())))
        yield settings, stack.enter_context(open_resources(settings))


def _entry(name: str) -> str:
    declared = DECLARATIONS[name]
    choices = f" One of {', '.join(declared.choices)}." if declared.choices else ""
    text = f"{name} : {for_python(declared.help)}{choices}"
    return textwrap.fill(text, width=88, initial_indent=" " * 4, subsequent_indent=" " * 8)


_SETTINGS = "\n".join(
    ["**settings", *map(_entry, DECLARATIONS), "    progress : Show a progress bar on stderr."]
)
