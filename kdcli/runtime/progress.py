"""How the library tells a front end what it is doing.

Notes go to the `kdcli` logger: INFO for remarks, and WARNING for what must be seen even under -q.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

log = logging.getLogger("kdcli")

Advance = Callable[[int], None]
Tracker = Callable[[str, int], AbstractContextManager[Advance]]


@contextmanager
def _silent(label: str, total: int) -> Iterator[Advance]:
    yield lambda steps: None


tracker: ContextVar[Tracker] = ContextVar("tracker", default=_silent)


def track(label: str, total: int) -> AbstractContextManager[Advance]:
    """A stage of `total` steps; call what it yields as they finish."""
    return tracker.get()(label, total)
