"""A kernel's `baseline=`, called as the kernel's own callable is."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tilewright_core.kernel import Kernel
from tilewright_worker.child.checking.cases import read_by


class Baseline:
    def __init__(self, kernel: Kernel) -> None:
        assert kernel.baseline
        self._kernel, self._function = kernel, kernel.baseline
        # A bound call gets JAX's lasting arrays, which a baseline that donates would use up.
        self.bind = None if kernel.backend == "jax" else self._bound

    def _bound(self, *args: Any) -> Callable[[], Any]:
        return partial(self._function, *read_by(self._kernel, args))

    def __call__(self, *args: Any) -> Any:
        return self._function(*read_by(self._kernel, args))
