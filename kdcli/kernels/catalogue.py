"""The built-in kernels, and users' expressions in the same form. r is distance / σ."""

import difflib
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.kernels.expression import ALLOWED, parse

if TYPE_CHECKING:
    from kdcli.kernels.program import Program

_BY_MIXTURE = "Schoenberg's theorem: it is a mixture of Gaussians with positive weights"


@dataclass(frozen=True)
class Mixing:
    """K(r) is the mean of exp(-t r²) over t = scale · g^power, for g ~ Gamma(shape).

    A conditional kernel has no such mean. Its density lacks the Gamma's factor exp(-g), and it
    averages exp(-t r²) - 1.
    """

    shape: float
    power: Literal[1, -1]
    scale: float


@dataclass(frozen=True)
class Kernel:
    """A row of the table. A user's expression is a row with only a name and a formula."""

    name: str
    formula: str
    derivative: str | None = None  # dK/d(r²), if the kernel has a gradient
    mixing: Mixing | None = None
    theorem: str | None = None  # why it is positive definite
    largest_dimension: float = math.inf  # that the theorem covers
    metric_reason: str = "the spectrum is positive at every frequency"
    has_sigma: bool = True
    is_gaussian: bool = False
    conditional: bool = False  # definite only between measures of equal total weight
    points_only: bool = False  # its integral over any curve or surface is 0
    cancellation: float = 1.3  # a first guess of how much more weights cancel than for a Gaussian

    @property
    def definite(self) -> bool:
        """Whether a theorem covers every dimension."""
        return self.definite_in(math.inf)

    def definite_in(self, dimension: float) -> bool:
        return self.theorem is not None and dimension <= self.largest_dimension

    @property
    def made_of_gaussians(self) -> bool:
        """Whether the expansion engine and random features apply."""
        return self.is_gaussian or self.mixing is not None

    def program(self, sigma: float) -> "Program":
        """From squared distances to K."""
        return _program(self.formula, sigma)

    def derivative_program(self, sigma: float) -> "Program":
        """From squared distances s = |x - y|² to dK/ds, so that ∇K = 2 (x - y) dK/ds."""
        if self.derivative is None:
            names = ", ".join(name for name, row in BUILT_IN.items() if row.derivative)
            raise KdcliError(f"the kernel {self.name!r} has no gradient; use one of {names}")
        return _program(self.derivative, sigma, is_derivative=True)

    def profile(self, r: ArrayLike) -> Floats:
        """K(r), by the code that the direct engine runs."""
        return self.program(1.0)(np.square(np.asarray(r, dtype=np.float64)))


GAUSSIAN = Kernel(
    "gaussian",
    "exp(-r**2)",
    "-exp(-r**2)",
    theorem="Bochner's theorem: its Fourier transform is a Gaussian, so it is positive",
    is_gaussian=True,
    cancellation=1.0,
)

# At the tip of a cusp the derivative is kept finite, so coincident points pull with no force.
_ROWS = (
    GAUSSIAN,
    Kernel("laplacian", "exp(-r)", "-exp(-r)/max(2*r, 1e-100)", Mixing(0.5, -1, 0.25), _BY_MIXTURE),
    Kernel("cauchy", "1/(1+r**2)", "-1/(1+r**2)**2", Mixing(1, 1, 1), _BY_MIXTURE),
    Kernel(
        "rational_quadratic",
        "1/(1+r**2/2)**2",
        "-1/(1+r**2/2)**3",
        Mixing(2, 1, 0.5),
        _BY_MIXTURE,
    ),
    Kernel(
        "matern32",
        "(1+sqrt(3)*r)*exp(-sqrt(3)*r)",
        "-3/2*exp(-sqrt(3)*r)",
        Mixing(1.5, -1, 0.75),
        _BY_MIXTURE,
    ),
    Kernel(
        "matern52",
        "(1+sqrt(5)*r+5*r**2/3)*exp(-sqrt(5)*r)",
        "-5/6*(1+sqrt(5)*r)*exp(-sqrt(5)*r)",
        Mixing(2.5, -1, 1.25),
        _BY_MIXTURE,
    ),
    Kernel("box", "r <= 1"),
    Kernel(
        "indicator",
        "r <= 0",
        theorem="Gram's criterion: on distinct points its matrix is the identity",
        metric_reason="on point sets, where D² is the symmetric difference",
        has_sigma=False,
        points_only=True,
    ),
    Kernel(
        "energy",
        "-r",
        "-1/max(2*r, 1e-100)",
        Mixing(0.5, -1, 0.25),
        theorem="Schoenberg's theorem: Euclidean distance is of negative type",
        metric_reason="on measures of equal total weight",
        has_sigma=False,
        conditional=True,
        cancellation=2.5,
    ),
)
BUILT_IN = {kernel.name: kernel for kernel in _ROWS}


@lru_cache(maxsize=64)
def find_kernel(text: str) -> Kernel:
    """A built-in by its name, or an expression in r that is finite everywhere."""
    name = text.strip()
    if name.lower() in BUILT_IN:
        return BUILT_IN[name.lower()]
    if name.isidentifier() and name != "r" and len(name) < 80:
        guesses = difflib.get_close_matches(name.lower(), BUILT_IN, n=1)
        hint = f" (did you mean {guesses[0]}?)" if guesses else ""
        raise KdcliError(f"unknown kernel {name!r}{hint}; use {', '.join(BUILT_IN)}; or {ALLOWED}")
    kernel = Kernel(name, name)
    _require_finite(kernel)
    return kernel


@lru_cache(maxsize=64)
def _program(formula: str, sigma: float, is_derivative: bool = False) -> "Program":
    # The help lists the kernels, and needs no numba.
    from kdcli.kernels.program import PER_SIGMA_SQUARED, Program

    tree = parse(formula)
    return Program.of(("*", tree, PER_SIGMA_SQUARED) if is_derivative else tree, float(sigma))


def scan_radii() -> Floats:
    """Where a profile is inspected: 0, then steps of a thousandth of r or less up to 1e6."""
    near = np.geomspace(1e-12, 1 / 1024, 200, endpoint=False)
    return np.concatenate([[0], near, np.arange(1, 4096) / 1024, np.geomspace(4, 1e6, 12500)])


def _require_finite(kernel: Kernel) -> None:
    def refuse(r: float, fault: str) -> KdcliError:
        hint = "; to step round it, write max(r, 1e-9) for r" if r == 0 and fault == "NaN" else ""
        return KdcliError(
            f"kernel {kernel.name!r} is {fault} at r = {r:.6g}, "
            f"but a kernel must be finite at every distance{hint}"
        )

    def finite(r: Floats) -> Floats:
        values = kernel.profile(r)
        for i in np.flatnonzero(~(np.abs(values) < 1e150))[:1]:
            raise refuse(r.flat[i], "NaN" if np.isnan(values.flat[i]) else "infinite")
        return values

    radii = scan_radii()
    # A pole between two radii shows as a spike, which keeps growing as we close in on it.
    spikes = np.abs(np.diff(finite(radii), 2))
    peaks = np.flatnonzero((spikes[1:-1] > spikes[:-2]) & (spikes[1:-1] >= spikes[2:])) + 1
    peaks = peaks[np.argsort(-spikes[peaks])[:64]]
    low, high = radii[peaks - 1], radii[peaks + 3]
    rows = np.arange(len(peaks))
    heights = []
    for _ in range(13):
        grid = np.linspace(low, high, 33, axis=1)
        values = finite(grid)
        trend = np.linspace(values[:, 0], values[:, -1], 33, axis=1)
        best = np.clip(np.abs(values - trend).argmax(axis=1), 1, 31)
        low, high = grid[rows, best - 1], grid[rows, best + 1]
        heights.append(np.abs(values).max(axis=1))
    for i in np.flatnonzero(heights[-1] > 1.2 * heights[5] + 1e-3)[:1]:
        raise refuse(low[i], "infinite")
