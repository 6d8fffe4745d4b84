"""Kernels that run on the calling core."""

from typing import Any

import numpy as np

from tilewright_core.target import Target


class Cpu:
    def __init__(self, target: Target) -> None:
        pass

    def self_test(self) -> None:
        if not (np.ones((16, 16)) @ np.ones((16, 16)) == 16).all():
            raise RuntimeError("a small matrix product came out wrong")

    def place(self, value: Any) -> Any:
        return value

    def finish(self, result: Any) -> None:
        pass
