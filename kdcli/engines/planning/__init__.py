"""The choice between the engines, and of their parameters."""

import math
from dataclasses import replace

from kdcli.engines import tuning
from kdcli.engines.accuracy import ROUNDING, Loss, Part, Precision
from kdcli.engines.direct.summation import DirectSum
from kdcli.engines.planning import costs
from kdcli.engines.planning.gaussians import choose_gaussian
from kdcli.engines.planning.mixtures import choose_folded, choose_mixture
from kdcli.engines.planning.plans import Choices, Plan
from kdcli.engines.planning.resolution import COARSEST_STAGE_TOL, ENGINE_SHARE, Resolution
from kdcli.engines.workload import Workload
from kdcli.errors import KdcliError
from kdcli.kernels import smoothness
from kdcli.kernels.catalogue import BUILT_IN, Kernel

# The part of the error in D² that the direct sum gives to skipped pairs.
_SKIPPED_SHARE = 0.1

TOO_NARROW = (
    "σ is too narrow here for the expansion engine to fit in memory; "
    "use `--engine auto`, or raise `--max-memory`"
)


def can_expand(kernel: Kernel, workload: Workload) -> bool:
    return kernel.made_of_gaussians and len(workload.low) <= 3


def plan(
    kernel: Kernel,
    sigma: float,
    precision: Precision,
    workload: Workload,
    engine: str,
    resolution: Resolution | None = None,
) -> Plan:
    """The quickest way that `engine` allows. `resolution` is for a rough kernel on cells."""
    if engine == "expansion" and not can_expand(kernel, workload):
        names = ", ".join(name for name, row in BUILT_IN.items() if row.made_of_gaussians)
        raise KdcliError(
            f"the expansion engine cannot sum {kernel.name!r} in {len(workload.low)}-D: "
            f"it takes {names} up to 3-D; use `--engine auto`"
        )
    if resolution:
        precision = replace(precision, tol=ENGINE_SHARE * min(precision.tol, COARSEST_STAGE_TOL))
    if resolution and resolution.folded:
        folded = choose_folded(kernel, sigma, precision, workload, resolution)
        if folded.seconds == math.inf:
            raise KdcliError(
                f"the integral of the {kernel.name} kernel over these shapes does not fit in "
                "memory; raise `--max-memory`, or use a larger `--tol` or `--quadrature centroid`"
            )
        return folded.plan(workload)
    direct = _direct(kernel, sigma, precision, workload)
    quick = tuning.QUICK_SECONDS if kernel.is_gaussian else tuning.QUICK_MIXTURE_SECONDS
    is_quick = engine == "auto" and direct.cost.seconds < quick
    if engine == "direct" or is_quick or not can_expand(kernel, workload):
        return direct
    if kernel.is_gaussian:
        only = choose_gaussian(workload, Part(sigma, 1.0, precision.feature, precision.squared))
        expansion = Choices([only], only.cost.seconds + costs.spilling(workload, only.cost.size))
    else:
        rival = direct.cost.seconds if engine == "auto" else math.inf
        expansion = choose_mixture(kernel, sigma, precision, workload, rival)
    if engine == "auto" and direct.cost.seconds <= expansion.seconds:
        return direct
    if expansion.seconds == math.inf:
        raise KdcliError(TOO_NARROW)
    return expansion.plan(workload)


def _direct(kernel: Kernel, sigma: float, precision: Precision, workload: Workload) -> Plan:
    diameter = workload.diameter / sigma
    peak = smoothness.peak(kernel, diameter)
    # Past a Gaussian's reach lie at most ten times the pairs that make up the norm, each below the
    # level. Under a long tail, every skipped pair can count.
    skipped = 10 if kernel.is_gaussian else max(workload.atoms / 10, 10)
    level = peak * _SKIPPED_SHARE * precision.twins / skipped
    reach = sigma * smoothness.reach(kernel, level)
    skips = reach < workload.diameter
    program, squared = kernel.program(sigma), ROUNDING + skips * _SKIPPED_SHARE * precision.twins
    term = DirectSum(program, reach if skips else math.inf, len(workload.low))
    # The gross norm is measured as for the Gaussian that falls to 1/e at the same distance.
    width = max(min(smoothness.reach(kernel, peak / math.e), 4 * diameter), 1e-12) * sigma
    loss = Loss(width, peak, 0.0, squared)
    cost = costs.direct(workload, reach, program.nanoseconds())
    positive = smoothness.is_positive(kernel)
    return Plan(workload, "direct", [term], [loss], cost, cost.size, positive)
