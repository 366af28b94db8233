"""The progress bar, and the lines that share stderr with it."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from kdcli.errors import for_shell
from kdcli.output.text import printable
from kdcli.runtime.progress import Advance, Listener

SECONDS_BEFORE_BAR = 0.5
_SECONDS_BETWEEN_FRAMES = 0.1
_ERASE_LINE = "\r\x1b[K"


class _StatusLine:
    """One line of the terminal, redrawn by whichever stage advances.

    rich's live display would hide the cursor, and leave it hidden if the process is killed.
    Nothing here runs in the background, because a thread would make forking unsafe.
    """

    def __init__(self) -> None:
        self._owner = os.getpid()
        self._lock = threading.Lock()
        self._visible = False
        self._next_frame = 0.0

    @contextmanager
    def track(self, label: str, total: int) -> Iterator[Advance]:
        started = monotonic()
        done = 0

        def advance(steps: int) -> None:
            nonlocal done
            if os.getpid() != self._owner:
                return
            with self._lock:
                done += steps
                now = monotonic()
                if now >= max(started + SECONDS_BEFORE_BAR, self._next_frame) and 0 < done < total:
                    self._next_frame = now + _SECONDS_BETWEEN_FRAMES
                    self._visible = True
                    _write(f"{_ERASE_LINE}{_bar(label, done / total, now - started)}\r")

        try:
            yield advance
        finally:
            if monotonic() >= started + SECONDS_BEFORE_BAR:
                self.erase()

    def erase(self) -> None:
        if self._visible:
            self._visible = False
            _write(_ERASE_LINE)


_status_line = _StatusLine()


def say(message: str) -> None:
    """Print each line of a message on stderr, behind the program's name."""
    _status_line.erase()
    lines = for_shell(message).rstrip("\n").split("\n")
    _write("".join(f"kdcli: {printable(line)}\n" for line in lines))


def with_progress_bar(plain: Listener) -> Listener:
    return plain._replace(track=_status_line.track)


def on_stderr(quiet: bool = False) -> Listener:
    """Shows warnings and, unless `quiet`, notes too, with progress on a terminal."""
    plain = Listener(lambda level, text: None if quiet and level < logging.WARNING else say(text))
    drawable = sys.stderr and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    return with_progress_bar(plain) if drawable and not quiet else plain


def _bar(label: str, share: float, elapsed: float) -> str:
    from rich.console import Console
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    minutes, seconds = divmod(round(elapsed * (1 - share) / share), 60)
    console = Console(stderr=True)
    line = Table.grid(padding=(0, 1))
    line.add_row(
        Text(printable(label), no_wrap=True, overflow="ellipsis"),
        ProgressBar(total=1, completed=share, width=console.width // 3),
        Text(f"{int(100 * share):2d}%  {minutes}:{seconds:02d} left", style="dim", no_wrap=True),
    )
    with console.capture() as capture:
        console.print(line, width=console.width - 1)
    return capture.get().rstrip("\n")


def _write(text: str) -> None:
    # A result is still worth having when nobody is listening to the notes.
    with suppress(OSError):
        if sys.stderr:
            sys.stderr.write(text)
            sys.stderr.flush()
