"""A kernel's `baseline=`, called as the kernel's own callable is."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tilewright_core.kernel import Kernel
from tilewright_worker.child.checking.cases import read_by


class Baseline:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def bind(self, *args: Any) -> Callable[[], Any]:
        assert self._kernel.baseline
        return partial(self._kernel.baseline, *read_by(self._kernel, args))

    def __call__(self, *args: Any) -> Any:
        return self.bind(*args)()
