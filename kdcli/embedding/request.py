"""The options that only `embed` takes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kdcli.embedding.stored import METHODS, Embedding
from kdcli.errors import KdcliError
from kdcli.settings import whole_number


@dataclass(frozen=True)
class Request:
    method: str | None = None
    dim: int | None = None
    seed: int | None = None
    box: Any = None  # (low, high) for every axis, or a row of them for each
    keeps_axes: bool = True  # false if only the scores will be written

    def checked(self) -> "Request":
        if self.method is not None and self.method not in METHODS:
            raise KdcliError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        box = None if self.box is None else np.atleast_2d(np.asarray(self.box, np.float64))
        if box is not None and not (
            box.shape[1:] == (2,) and (np.abs(box) < 1e50).all() and (box[:, 0] <= box[:, 1]).all()
        ):
            raise KdcliError("`--box` takes a finite LOW:HIGH for each axis, with LOW at most HIGH")
        dim = None if self.dim is None else whole_number("`--dim`", self.dim, 1)
        seed = None if self.seed is None else whole_number("`--seed`", self.seed, 0)
        return replace(self, dim=dim, seed=seed, box=box)

    @property
    def wants_axes(self) -> bool:
        """A few dimensions are of use only if they are the collection's own leading ones."""
        return self.method == "pca" or (self.method is None and self.dim is not None)

    @classmethod
    def of(cls, like: Embedding) -> "Request":
        """What a stored embedding was asked for."""
        return cls(like.method, like.shape[1], like.settings.get("seed"), like.basis.get("box"))

    def check_against(self, like: Embedding) -> None:
        """Refuse options that would change the basis of a stored embedding."""
        for name in ("method", "dim", "seed", "box"):
            asked, stored = getattr(self, name), getattr(Request.of(like), name)
            if asked is not None and not np.array_equal(asked, stored):
                raise KdcliError(
                    f"`--{name}` conflicts with the basis of {like.name}; drop the option"
                )
