"""How the library tells a front end what it is doing: notes, warnings and progress.

Unless a front end listens, notes go to the `kdcli` logger as INFO, and warnings as WARNING.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import NamedTuple

from kdcli.errors import for_python

Advance = Callable[[int], None]
Remark = tuple[int, str]  # its level, and its text

_MOST_REMARKS = 5


class Listener(NamedTuple):
    say: Callable[[int, str], None] = lambda level, text: logging.getLogger("kdcli").log(
        level, "%s", for_python(text)
    )
    track: Callable[[str, int], AbstractContextManager[Advance]] = lambda label, total: nullcontext(
        lambda steps: None
    )


listener: ContextVar[Listener] = ContextVar("listener", default=Listener())  # noqa: B039


def note(text: str) -> None:
    listener.get().say(logging.INFO, text)


def warn(text: str) -> None:
    """For what must be seen even under -q."""
    listener.get().say(logging.WARNING, text)


def track(label: str, total: int) -> AbstractContextManager[Advance]:
    """A stage of `total` steps; call what it yields as they finish."""
    return listener.get().track(label, total)


@contextmanager
def listening(new: Listener) -> Iterator[None]:
    token = listener.set(new)
    try:
        yield
    finally:
        listener.reset(token)


def holding(remarks: list[Remark], shows_progress: bool = False) -> AbstractContextManager[None]:
    """For one task among many, whose remarks go into the list."""
    usual = listener.get() if shows_progress else Listener()
    return listening(usual._replace(say=lambda level, text: remarks.append((level, text))))


def say_some(remarks: Iterable[Remark], where_to_find_more: str = "") -> None:
    """Each remark once, and only the first few of each level."""
    distinct = dict.fromkeys(remarks)
    for level, noun in ((logging.WARNING, "warnings"), (logging.INFO, "notes")):
        texts = [text for own, text in distinct if own == level]
        if rest := len(texts[_MOST_REMARKS:]):
            texts[_MOST_REMARKS:] = [f"and {rest} more such {noun}{where_to_find_more}"]
        for text in texts:
            listener.get().say(level, text)
