"""Compare point clouds, curves and meshes by the kernel (currents) distance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# Names resolve on first use, so that `kdcli --help` loads neither numba nor trimesh.
_NAMES = {
    "analysis.aligning": ["Alignment"],
    "api.aligning": ["align"],
    "api.embeddings": ["embed", "load_embedding"],
    "api.fitting": ["fit"],
    "api.gradients": ["Target", "gradient"],
    "api.kernels": ["check_kernel", "check_matrix"],
    "api.matrices": ["distance_matrix"],
    "api.means": ["mean", "witness"],
    "api.pairs": ["compare", "compare_pairs", "distance", "two_sample_test"],
    "api.storing": ["save"],
    "api.studies": ["cluster", "groups", "nearest"],
    "embedding.stored": ["Embedding"],
    "errors": ["KdcliError"],
    "files.discovery": ["find_files"],
    "formats": ["load"],
    "shapes.shape": ["Shape"],
}
_HOMES = {name: f"kdcli.{module}" for module, names in _NAMES.items() for name in names}
__all__ = [
    "Alignment",
    "Embedding",
    "KdcliError",
    "Shape",
    "Target",
    "align",
    "check_kernel",
    "check_matrix",
    "cluster",
    "compare",
    "compare_pairs",
    "distance",
    "distance_matrix",
    "embed",
    "find_files",
    "fit",
    "gradient",
    "groups",
    "load",
    "load_embedding",
    "mean",
    "nearest",
    "save",
    "two_sample_test",
    "witness",
]

if TYPE_CHECKING:
    from kdcli.analysis.aligning import Alignment
    from kdcli.api.aligning import align
    from kdcli.api.embeddings import embed, load_embedding
    from kdcli.api.fitting import fit
    from kdcli.api.gradients import Target, gradient
    from kdcli.api.kernels import check_kernel, check_matrix
    from kdcli.api.matrices import distance_matrix
    from kdcli.api.means import mean, witness
    from kdcli.api.pairs import compare, compare_pairs, distance, two_sample_test
    from kdcli.api.storing import save
    from kdcli.api.studies import cluster, groups, nearest
    from kdcli.embedding.stored import Embedding
    from kdcli.errors import KdcliError
    from kdcli.files.discovery import find_files
    from kdcli.formats import load
    from kdcli.shapes.shape import Shape
else:
    # A type checker that saw this would accept any misspelt name.
    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'kdcli' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
