"""The compiler's options, and the decorators that compiled loops are written with."""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from importlib import import_module
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from kdcli.errors import KdcliError
from kdcli.runtime import compile_cache
from kdcli.runtime.progress import track

if numba.config.DISABLE_JIT:
    raise KdcliError("kdcli's loops run only when compiled; unset NUMBA_DISABLE_JIT")

Function = TypeVar("Function", bound=Callable[..., Any])
# A record's other fields are arrays, whose annotations say what numba calls them.
_SCALARS = {int: "i8", float: "f8", bool: "b1"}

# Division vectorises only under numpy's error model. No fastmath: sums keep their order.
# Loops never allocate, and without reference counts there is a sixth less to compile.
OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

_building = threading.RLock()
_builders: list[Callable[[], Any]] = []
_engines: list[Any] = []  # Each owns the memory of its machine code.


def jit(signature: str, real: str = "f8") -> Callable[[Function], Function]:
    """Compile a loop on first use, for one signature, and keep it on disk.

    Beside numba's own types, the signature may name a NamedTuple of the loop's module, and `real`.
    """

    def decorate(function: Function) -> Function:
        compiled: Callable[..., Any] | None = None

        def build() -> Callable[..., Any]:
            nonlocal compiled
            with _building:
                compiled = compiled or _build(function, signature, real)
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


def jit_for_both(signature: str) -> Callable[[Function], dict[int, Function]]:
    """A loop with `real` as float64 and one with it as float32, by the bytes in a number."""
    return lambda function: {size: jit(signature, f"f{size}")(function) for size in (8, 4)}


def inner(function: Function) -> Function:
    """A step of a compiled loop, which only compiled code can call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A step that is merged into each caller, so that its vectors stay in registers."""
    compile_step = numba.njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)
    return cast(Function, compile_step(function))


def pasted(function: Function) -> Function:
    """A large step, which compiles sooner as part of its one caller than alone and then again."""
    return cast(Function, numba.njit(inline="always")(function))


def precompile() -> int:
    """Compile every loop of the package now, and say how many there are."""
    for module in compile_cache.modules_with_loops():
        import_module(module)
    with track("compiling", len(_builders)) as advance:
        for build in _builders:
            build()
            advance(1)
    return len(_builders)


def machine_code(function: Any) -> int:
    """The address of a function in LLVM's language, compiled as it stands for this processor."""
    with global_compiler_lock:
        triple, processor, features = cpu_target.target_context.codegen().magic_tuple()
        machine = binding.Target.from_triple(triple).create_target_machine(
            processor, features, jit=True
        )
        engine = binding.create_mcjit_compiler(
            binding.parse_assembly(str(function.module)), machine
        )
        engine.finalize_object()
        _engines.append(engine)
        return int(engine.get_function_address(function.name))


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


def _typed(signature: str, function: Callable[..., Any], real: str) -> Any:
    """The signature in numba's types. numba reads its own from text in the same way."""
    names = {**vars(numba.types), "real": getattr(numba.types, real)}
    for name in re.findall(r"\w+", signature):
        if hasattr(record := function.__globals__.get(name), "_fields"):
            kinds = record.__annotations__.values()
            fields = [eval(_SCALARS.get(kind) or kind.__metadata__[0], names) for kind in kinds]
            names[name] = numba.types.BaseTuple.from_types(fields, record)
    return eval(signature, names)


def _build(function: Callable[..., Any], text: str, real: str) -> Callable[..., Any]:
    signature = _typed(text, function, real)
    dispatcher = numba.njit(**OPTIONS)(function)
    processor = numba.config.CPU_NAME or binding.get_host_cpu_name()
    compiler = f"{numba.__version__} {processor} {processor_features()} {real}"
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
