"""Compare point clouds, curves and meshes by the kernel (currents) distance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# Names resolve on first use, so that `kdcli --help` loads neither numba nor trimesh.
_NAMES = {
    "analysis.aligning": ["Alignment"],
    "api.embeddings": ["embed", "load_embedding", "save"],
    "api.fitting": ["fit"],
    "api.gradients": ["Target", "gradient"],
    "api.kernels": ["check_kernel", "check_matrix"],
    "api.means": ["mean", "witness"],
    "api.pairs": ["compare", "compare_pairs", "distance", "two_sample_test"],
    "api.studies": ["align", "cluster", "distance_matrix", "groups", "nearest"],
    "embedding.stored": ["Embedding"],
    "errors": ["KdcliError"],
    "files.discovery": ["find_files"],
    "formats": ["load"],
    "shapes.shape": ["Shape"],
}
_HOMES = {name: f"kdcli.{module}" for module, names in _NAMES.items() for name in names}

if TYPE_CHECKING:
    from kdcli.analysis.aligning import Alignment as Alignment
    from kdcli.api.embeddings import embed as embed
    from kdcli.api.embeddings import load_embedding as load_embedding
    from kdcli.api.embeddings import save as save
    from kdcli.api.fitting import fit as fit
    from kdcli.api.gradients import Target as Target
    from kdcli.api.gradients import gradient as gradient
    from kdcli.api.kernels import check_kernel as check_kernel
    from kdcli.api.kernels import check_matrix as check_matrix
    from kdcli.api.means import mean as mean
    from kdcli.api.means import witness as witness
    from kdcli.api.pairs import compare as compare
    from kdcli.api.pairs import compare_pairs as compare_pairs
    from kdcli.api.pairs import distance as distance
    from kdcli.api.pairs import two_sample_test as two_sample_test
    from kdcli.api.studies import align as align
    from kdcli.api.studies import cluster as cluster
    from kdcli.api.studies import distance_matrix as distance_matrix
    from kdcli.api.studies import groups as groups
    from kdcli.api.studies import nearest as nearest
    from kdcli.embedding.stored import Embedding as Embedding
    from kdcli.errors import KdcliError as KdcliError
    from kdcli.files.discovery import find_files as find_files
    from kdcli.formats import load as load
    from kdcli.shapes.shape import Shape as Shape
else:
    __all__ = sorted(_HOMES)

    # A type checker that saw this would accept any misspelt name.
    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'kdcli' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
