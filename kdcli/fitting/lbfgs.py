"""L-BFGS: a step downhill, from the way that the gradient changed over the last few steps."""

from collections import deque

import numpy as np

from kdcli.arrays import Floats

_REMEMBERED_STEPS = 12


class Curvature:
    """An estimate of the inverse Hessian, applied by the two-loop recursion."""

    def __init__(self) -> None:
        self._history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_REMEMBERED_STEPS)

    @property
    def is_known(self) -> bool:
        return bool(self._history)

    def learn(self, step: Floats, change: Floats) -> None:
        """`change` is that of the gradient. A step that did not curve upwards teaches nothing."""
        product = float(np.vdot(step, change))
        if product > 1e-6 * np.linalg.norm(step) * np.linalg.norm(change):
            self._history.append((step, change, product))

    def step(self, gradient: Floats) -> Floats:
        """Towards the estimated minimum. With no history it is minus the gradient."""
        step, shares = -gradient, []
        for old_step, change, product in reversed(self._history):
            shares.append(np.vdot(old_step, step) / product)
            step -= shares[-1] * change
        if self._history:
            _, change, product = self._history[-1]
            step *= product / np.vdot(change, change)
        for (old_step, change, product), share in zip(self._history, shares[::-1], strict=True):
            step += (share - np.vdot(change, step) / product) * old_step
        return step
