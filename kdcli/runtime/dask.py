"""Workers on a Dask cluster that shares this machine's file system."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from kdcli import __version__
from kdcli.errors import KdcliError, require
from kdcli.runtime.blas import serial_blas
from kdcli.runtime.workers import Workers

PATIENCE_SECONDS = 5


@contextmanager
def dask_workers(address: str, local: Workers) -> Iterator[Workers]:
    distributed = require("distributed", "dask", "`--scheduler`")
    with ExitStack() as stack:
        # Dask logs tracebacks for faults that we report in one line.
        logger, drop = logging.getLogger("distributed.client"), logging.Filter("no such logger")
        logger.addFilter(drop)
        stack.callback(logger.removeFilter, drop)
        try:
            client = distributed.Client(address, timeout=PATIENCE_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise KdcliError(f"cannot reach a Dask scheduler at {address}: {error}") from error
        stack.enter_context(client)
        try:
            client.wait_for_workers(1, timeout=4 * PATIENCE_SECONDS)
            versions = set(client.run(_version).values())
        except TimeoutError as error:
            raise KdcliError(f"the Dask scheduler at {address} has no workers") from error
        except (ImportError, RuntimeError) as error:
            raise KdcliError(f"the workers at {address} cannot import kdcli: {error}") from error
        if versions - {__version__}:
            raise KdcliError(f"the workers at {address} must run kdcli {__version__}")
        try:
            count = sum(client.nthreads().values())
            yield Workers(lambda task: client.submit(_run, task, pure=False), count, local)
        except (distributed.KilledWorker, CancelledError) as error:
            raise KdcliError(f"the Dask cluster at {address} lost the work: {error}") from error


def _version() -> str:
    return __version__


def _run(task: Callable[[], Any]) -> Any:
    with serial_blas():
        return task()
