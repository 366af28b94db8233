"""Compare point clouds, curves and meshes by the kernel (currents) distance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Names resolve on first use, so that `kdcli --help` loads neither numba nor trimesh.
_HOMES = {
    "KdcliError": "kdcli.errors",
    "Shape": "kdcli.shapes.shape",
    "Embedding": "kdcli.embedding.stored",
    "load": "kdcli.formats",
    "find_files": "kdcli.files.discovery",
    "load_embedding": "kdcli.api.embeddings",
    "save": "kdcli.api.storing",
    "check_kernel": "kdcli.api.kernels",
    "check_matrix": "kdcli.api.kernels",
    "distance": "kdcli.api.pairs",
    "compare": "kdcli.api.pairs",
    "distance_matrix": "kdcli.api.matrices",
    "embed": "kdcli.api.embeddings",
    "nearest": "kdcli.api.studies",
    "cluster": "kdcli.api.studies",
    "mean": "kdcli.api.means",
    "witness": "kdcli.api.means",
    "compare_pairs": "kdcli.api.pairs",
    "two_sample_test": "kdcli.api.pairs",
    "align": "kdcli.api.aligning",
    "Alignment": "kdcli.analysis.aligning",
    "gradient": "kdcli.api.gradients",
    "Target": "kdcli.api.gradients",
    "fit": "kdcli.api.fitting",
    "groups": "kdcli.api.studies",
}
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
