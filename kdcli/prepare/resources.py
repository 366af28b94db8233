"""The workers, the memory and the scratch space that a run may use."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace

from kdcli.errors import KdcliError
from kdcli.runtime.limits import default_budget, usable_cpus
from kdcli.runtime.memory import OWN_FOOTPRINT, SpillStore, parse_size, show_size, tune_allocator
from kdcli.runtime.workers import SERIAL, Workers, threads
from kdcli.settings import MOST_THREADS, Settings, whole_number

_LEAST_MEMORY = 400 << 20


@dataclass(frozen=True)
class Resources:
    workers: Workers
    store: SpillStore
    memory: float  # the bytes that data may take
    # What may lie behind a later complaint about σ, such as a slip in its units.
    hints: list[str] = field(default_factory=list)
    readers: int = 1  # how many sets of files are held at once

    def for_one_worker(self) -> "Resources":
        return replace(self, workers=SERIAL, memory=self.memory / self.workers.count)


@contextmanager
def open_resources(settings: Settings, owns_process: bool = False) -> Iterator[Resources]:
    budget = default_budget() if settings.max_memory is None else parse_size(settings.max_memory)
    if settings.max_memory is not None and budget < _LEAST_MEMORY:
        raise KdcliError(
            f"`--max-memory` must be at least {show_size(_LEAST_MEMORY)}; write it like 2G"
        )
    memory = max(budget, _LEAST_MEMORY) - OWN_FOOTPRINT
    count: object = settings.threads
    if count is None:
        text = os.environ.get("KDCLI_THREADS", "").strip() or str(usable_cpus())
        count = int(text) if text.isdecimal() else text
    count = whole_number("`--threads` (or KDCLI_THREADS)", count, 1, MOST_THREADS)
    # The default budget is half of the memory, which leaves room for what the allocator keeps.
    tune_allocator(math.inf if settings.max_memory is None else memory / count, owns_process)
    with ExitStack() as stack:
        workers = stack.enter_context(threads(count))
        if settings.scheduler:
            from kdcli.runtime.dask import dask_workers

            workers = stack.enter_context(dask_workers(settings.scheduler, workers))
        folder = settings.scratch and os.fspath(settings.scratch)
        if folder and not os.path.isdir(folder):
            raise KdcliError(f"{folder}: `--scratch` must name a directory")
        store = stack.enter_context(
            closing(SpillStore(memory // 4, folder or None, workers.remote))
        )
        resources = Resources(workers, store, memory)
        try:
            yield resources
        except KdcliError as error:
            if resources.hints and "σ" in str(error):
                error.args = (f"{error.marked}; {resources.hints[-1]}",)
            raise
