"""Compare point clouds, curves and meshes by the kernel (currents) distance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names resolve on first use, so that `kdcli --help` loads neither numba nor trimesh.
_HOMES = {
    "KdcliError": "kdcli.errors",
    "Shape": "kdcli.shapes.shape",
    "load": "kdcli.formats",
}
__all__ = ["KdcliError", "Shape", "load"]

if TYPE_CHECKING:
    from kdcli.errors import KdcliError
    from kdcli.formats import load
    from kdcli.shapes.shape import Shape


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kdcli' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
