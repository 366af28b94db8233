"""Where tasks run: threads, reader processes or a Dask cluster, behind one ordered `map`.

Tasks never depend on the number of workers, and their results are used in order, so neither do
the results.
"""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from kdcli.errors import KdcliError
from kdcli.runtime import platforms
from kdcli.runtime.blas import limit_this_thread, serial_blas
from kdcli.runtime.progress import Listener, listener, track

Result = TypeVar("Result")
Submit = Callable[[Callable[[], Any]], Future[Any]]

_SECONDS_IN_A_WAIT = 0.1
_SECONDS_TO_REPAY_SPAWNING = 4.0
_MOST_PROCESSES = 61  # Windows cannot wait on more
# A spawned process runs the caller's script again, so only kdcli's own command sets this.
may_spawn = False


class Workers:
    def __init__(
        self, submit: Submit | None = None, count: int = 1, local: "Workers | None" = None
    ) -> None:
        """Without `submit`, tasks run in the caller's thread. A cluster has a `local` pool."""
        self._submit = submit
        self.count = count
        self.remote = local is not None
        # For tasks that share large arrays, or addresses.
        self.local: Workers = local or self

    def map(
        self, tasks: Sequence[Callable[[], Result]], label: str, ahead: int | None = None
    ) -> Iterator[Result]:
        """The tasks' results in order, with at most `ahead` of them running or waiting."""
        with track(label, len(tasks)) as advance:
            inline = len(tasks) == 1 and not self.remote
            for result in (SERIAL if inline else self).stream(tasks, ahead):
                advance(1)
                yield result

    def run(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """All of the results, with no progress shown. A lone task stays in the caller's thread."""
        return list((self if len(tasks) > 1 else SERIAL).stream(tasks))

    def stream(
        self, tasks: Iterable[Callable[[], Result]], ahead: int | None = None, each: int = 4
    ) -> Iterator[Result]:
        """As `map`. `each` limits the tasks ahead for each worker."""
        if self._submit is None:
            yield from (task() for task in tasks)
            return
        window = max(1, min(each * self.count, sys.maxsize if ahead is None else ahead))
        pending: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                if len(pending) == window:
                    yield _result(pending.popleft())
                pending.append(self._submit(task))
            while pending:
                yield _result(pending.popleft())
        except BrokenExecutor as error:
            raise KdcliError(
                "a worker died, perhaps for lack of memory; try fewer `--threads`"
            ) from error
        finally:
            for future in pending:
                future.cancel()


SERIAL = Workers()


def _result(future: Future[Result]) -> Result:
    """On Windows, Ctrl-C cannot break into a wait, so each is short."""
    while not future.done():
        with suppress(TimeoutError):
            return future.result(_SECONDS_IN_A_WAIT)
    return future.result()


def _start_thread(without_progress: Listener) -> None:
    listener.set(without_progress)
    limit_this_thread()


@contextmanager
def threads(count: int) -> Iterator[Workers]:
    with serial_blas():
        if count == 1:
            yield SERIAL
            return
        pool = ThreadPoolExecutor(count, "kdcli", _start_thread, (Listener(listener.get().say),))
        try:
            yield Workers(pool.submit, count)
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            raise
        pool.shutdown()


@contextmanager
def processes(workers: Workers, seconds: float = 0.0) -> Iterator[Workers]:
    """As many processes, for tasks that hold the GIL; or `workers`, where none can or should start.

    `seconds` is a guess at the work, which must repay a spawned process's imports.
    """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # A fork copies the locks that other threads hold, and a Pool's worker may have no children.
    forks = platforms.CAN_FORK and threading.active_count() == 1
    possible = forks or (may_spawn and seconds > _SECONDS_TO_REPAY_SPAWNING)
    is_daemon = multiprocessing.current_process().daemon
    if not possible or is_daemon or workers.remote or workers.count == 1:
        yield workers
        return
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("fork" if forks else "spawn")
    count = min(workers.count, _MOST_PROCESSES)
    pool = ProcessPoolExecutor(count, context, _follow_parent)
    try:
        yield Workers(pool.submit, count)
    except BaseException:
        for child in set(multiprocessing.active_children()) - others:
            child.kill()
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown()


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even by SIGKILL."""
    from multiprocessing import parent_process

    def wait() -> None:
        if parent := parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=wait, daemon=True).start()
