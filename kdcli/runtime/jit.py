"""Compiler options, and a disk cache that parallel first runs can share."""

import hashlib
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding

from kdcli.runtime.progress import log

Function = TypeVar("Function", bound=Callable[..., Any])

# Division vectorises only under numpy's error model. No fastmath: sums keep their order.
# Loops never allocate, and without reference counts there is a sixth less to compile.
OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

_building = threading.RLock()


def jit(signature: str) -> Callable[[Function], Function]:
    """Compile a loop on first use, for one signature, and keep it on disk."""

    def decorate(function: Function) -> Function:
        compiled: Callable[..., Any] | None = None

        @wraps(function)
        def call(*arguments: Any) -> Any:
            nonlocal compiled
            if compiled is None:
                with _building:
                    compiled = compiled or _build(function, signature)
            return compiled(*arguments)

        return cast(Function, call)

    return decorate


def inner(function: Function) -> Function:
    """A step of a compiled loop, which only compiled code can call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A step that is merged into each caller, so that its vectors stay in registers."""
    compile_step = numba.njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)
    return cast(Function, compile_step(function))


def _build(function: Callable[..., Any], signature: str) -> Callable[..., Any]:
    dispatcher = numba.njit(**OPTIONS)(function)
    folder = _cache_folder()
    if folder is None:
        _announce()
        dispatcher.compile(signature)
    else:
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = theirs
        marker = folder / f"{function.__module__}.{function.__name__}"
        # numba saves after it compiles, so a full disk costs only the copy for the next run.
        with suppress(OSError), _first_compilation(marker):
            dispatcher.compile(signature)
        if not dispatcher.signatures:
            dispatcher = numba.njit(signature, **OPTIONS)(function)
    dispatcher.disable_compile()
    return cast(Callable[..., Any], dispatcher)


@contextmanager
def _first_compilation(marker: Path) -> Iterator[None]:
    """Let one process compile while the others wait for its result. numba takes no lock."""
    if marker.exists():
        yield
        return
    _announce()
    with open(f"{marker}.lock", "w") as lock:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
        marker.touch()


@cache
def _announce() -> None:
    log.info("compiling for this processor; later runs reuse the result")


@cache
def _cache_folder() -> Path | None:
    """The first writable place. The cache holds code, so it must be this user's own."""
    user = os.getuid() if sys.platform != "win32" else 0
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for temporary in (False, True):
        with suppress(OSError):
            root = Path(os.environ.get("KDCLI_CACHE_DIR") or Path(home, "kdcli"))
            if temporary:
                root = Path(tempfile.gettempdir(), f"kdcli-{user}")
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if root.stat().st_uid == user:
                folder = root / _fingerprint()
                folder.mkdir(exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
                return folder
    return None


def processor_features() -> str:
    """The instructions that numba compiles for, such as "+avx2,-avx512f"."""
    chosen = numba.config.CPU_FEATURES
    return str(binding.get_host_cpu_features().flatten() if chosen is None else chosen)


def _fingerprint() -> str:
    """Everything that compiled code depends on, so that a folder holds one variant of each loop.

    numba itself misses edits to a callee in another file.
    """
    package = Path(__file__).parent.parent
    processor = numba.config.CPU_NAME or binding.get_host_cpu_name()
    digest = hashlib.sha256(
        repr((package, sys.version, numba.__version__, processor, processor_features())).encode()
    )
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if b"import numba" in source or b"from numba" in source or b"runtime.jit " in source:
            digest.update(source)
    return digest.hexdigest()[:16]
