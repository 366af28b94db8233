"""Compiled loops on disk. Each has a folder, named after everything that its code depends on.

numba writes and reads the files. It takes no lock, misses edits to a callee in another file, and
trusts what it finds, so those three things are done here.
"""

import hashlib
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from kdcli.runtime import platforms
from kdcli.runtime.progress import note

_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(r"(?m)^from (kdcli[\w.]*) import (\([^)]*|.*)")
_USES_THE_COMPILER = re.compile(r"(?m)^(import numba|from numba|from kdcli.runtime.(jit|simd) )")
_HAS_A_LOOP = re.compile(r"(?m)^@jit(_for_both)?\(")
_CHECKSUM = "checksum"


@contextmanager
def entry(function: Callable[..., Any], compiler: str) -> Iterator[Path | None]:
    """A folder that holds the compiled loop, or an empty one to compile it into.

    None if nothing is writable. A full disk costs only the copy for the next run.
    """
    root = own_folder()
    if root is None:
        _announce()
        yield None
        return
    name = f"{function.__name__}-{_fingerprint(function.__module__, compiler)}"
    folder = root / name
    with suppress(OSError), ExitStack() as stack:
        if not (whole := _is_whole(folder)):
            from filelock import FileLock

            shared = _shared_copy(name)
            if not shared:
                _announce()
            # One process compiles while the others wait for its result.
            with suppress(OSError, NotImplementedError):  # some file systems have no locks
                stack.enter_context(FileLock(f"{folder}.lock"))
            if not (whole := _is_whole(folder)):
                shutil.rmtree(folder, ignore_errors=True)
                if shared:
                    with suppress(OSError):
                        shutil.copytree(shared, folder, copy_function=shutil.copyfile)
        yield folder
        if not whole:
            (folder / _CHECKSUM).write_text(_checksum(folder))


@cache
def own_folder() -> Path | None:
    """The first writable place. The cache holds code, so it must be this user's own."""
    user = platforms.user_id()
    for temporary in (False, True):
        with suppress(OSError, RuntimeError):
            root = Path(tempfile.gettempdir(), f"kdcli-{user}") if temporary else _chosen_folder()
            root.mkdir(mode=0o700 if temporary else 0o755, parents=True, exist_ok=True)
            if root.stat().st_uid == user:
                tempfile.TemporaryFile(dir=root).close()
                return root
    return None


def modules_with_loops() -> list[str]:
    paths = sorted(_PACKAGE.rglob("*.py"))
    names = (".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts) for path in paths)
    return [name for name in names if _HAS_A_LOOP.search(_source(name))]


def _chosen_folder() -> Path:
    return Path(os.environ.get("KDCLI_CACHE_DIR") or platforms.cache_home() / "kdcli")


def _shared_copy(name: str) -> Path | None:
    """The loop in a read-only cache, as in a container. numba uses only folders it can write in."""
    with suppress(OSError, RuntimeError):
        root = _chosen_folder()
        trusted = root.stat().st_uid in (0, platforms.user_id())
        if root != own_folder() and trusted and _is_whole(root / name):
            return root / name
    return None


def _is_whole(folder: Path) -> bool:
    with suppress(OSError):
        return (folder / _CHECKSUM).read_bytes() == _checksum(folder).encode()
    return False


def _checksum(folder: Path) -> str:
    """Of numba's index and code files. Damaged code could crash, or compute something else."""
    return " ".join(str(zlib.crc32(path.read_bytes())) for path in sorted(folder.glob("*/*.nb?")))


@cache
def _announce() -> None:
    note("compiling for this processor; later runs reuse the result")


@cache
def _fingerprint(module: str, compiler: str) -> str:
    # numba itself compiles again when the file's time has changed.
    changed = os.stat(sys.modules[module].__file__ or "").st_mtime_ns
    sources = [_source(name) for name in sorted(_compiled_imports(module))]
    facts = (str(_PACKAGE), module, changed, sys.version, compiler, sources)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


@cache
def _compiled_imports(module: str) -> frozenset[str]:
    """The module, and those it imports whose steps and constants can end up in its loops."""
    found = {module}
    for package, names in _IMPORT.findall(_source(module)):
        inside = [] if _source(package) else re.findall(r"\w+", names)
        for name in (package, *(f"{package}.{name}" for name in inside)):
            if _USES_THE_COMPILER.search(_source(name)):
                found |= _compiled_imports(name)
    return frozenset(found)


@cache
def _source(module: str) -> str:
    """Empty for a name that is not a module's."""
    with suppress(OSError):
        return Path(_PACKAGE.parent, *module.split(".")).with_suffix(".py").read_text("utf-8")
    return ""
