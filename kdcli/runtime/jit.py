"""The compiler's options, and the decorators that compiled loops are written with."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from importlib import import_module
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding

from kdcli.errors import KdcliError
from kdcli.runtime import compile_cache
from kdcli.runtime.progress import track

if numba.config.DISABLE_JIT:
    raise KdcliError("kdcli's loops run only when compiled; unset NUMBA_DISABLE_JIT")

Function = TypeVar("Function", bound=Callable[..., Any])
# As text, or as a tuple of numba's types, which can name the fields of an argument.
Signature = str | tuple[Any, ...]

# Division vectorises only under numpy's error model. No fastmath: sums keep their order.
# Loops never allocate, and without reference counts there is a sixth less to compile.
OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

_building = threading.RLock()
_builders: list[Callable[[], Any]] = []


def jit(signature: Signature) -> Callable[[Function], Function]:
    """Compile a loop on first use, for one signature, and keep it on disk."""

    def decorate(function: Function) -> Function:
        compiled: Callable[..., Any] | None = None

        def build() -> Callable[..., Any]:
            nonlocal compiled
            with _building:
                compiled = compiled or _build(function, signature)
            return compiled

        @wraps(function)
        def call(*arguments: Any) -> Any:
            usable = [
                _writable(each) if type(each) is np.ndarray and not each.flags.writeable else each
                for each in arguments
            ]
            return (compiled or build())(*usable)

        _builders.append(build)
        return cast(Function, call)

    return decorate


def jit_for_both(
    function: Function, signature: Callable[[Any], Signature]
) -> tuple[Function, Function]:
    """A loop for float64 and for float32, each under a name of its own in the compile cache."""

    def compiled_for(real: Any) -> Function:
        copy = FunctionType(function.__code__, function.__globals__, f"{function.__name__}_{real}")
        return cast(Function, jit(signature(real))(copy))

    return compiled_for(numba.float64), compiled_for(numba.float32)


def inner(function: Function) -> Function:
    """A step of a compiled loop, which only compiled code can call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A step that is merged into each caller, so that its vectors stay in registers."""
    compile_step = numba.njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)
    return cast(Function, compile_step(function))


def precompile() -> int:
    """Compile every loop of the package now, and say how many there are."""
    for module in compile_cache.modules_with_loops():
        import_module(module)
    with track("compiling", len(_builders)) as advance:
        for build in _builders:
            build()
            advance(1)
    return len(_builders)


def processor_features() -> str:
    """The instructions that numba compiles for, such as "+avx2,-avx512f"."""
    chosen = numba.config.CPU_FEATURES
    return str(binding.get_host_cpu_features().flatten() if chosen is None else chosen)


def _writable(array: np.ndarray) -> np.ndarray:
    """Signatures name writable arrays. A Shape's are read-only views, which loops only read."""
    view = array.view()
    view.flags.writeable = True
    return view


def _keep_on_disk(dispatcher: Any) -> None:
    """numba sets up its whole compiler before it loads a loop, which is a fifth of a short run.

    Only private calls skip that, so the public one serves if they are gone.
    """
    dispatcher.enable_caching()
    with suppress(AttributeError):
        cache = dispatcher._cache
        load, guard = cache._load_overload, cache._guard_against_spurious_io_errors

        def load_quickly(signature: Any, context: Any) -> Any:
            with guard():
                return load(signature, context)

        cache.load_overload = load_quickly


def _build(function: Callable[..., Any], signature: Signature) -> Callable[..., Any]:
    dispatcher = numba.njit(**OPTIONS)(function)
    processor = numba.config.CPU_NAME or binding.get_host_cpu_name()
    compiler = f"{numba.__version__} {processor} {processor_features()}"
    with compile_cache.entry(function, compiler) as folder:
        if folder:
            theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
            try:
                _keep_on_disk(dispatcher)
            finally:
                numba.config.CACHE_DIR = theirs
        dispatcher.compile(signature)
    if not dispatcher.signatures:  # the cache could not be read
        dispatcher = numba.njit(signature, **OPTIONS)(function)
    dispatcher.disable_compile()
    return cast(Callable[..., Any], dispatcher)
