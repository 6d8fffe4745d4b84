"""Makes a process that has no GPU look, to torch and Triton, as if it had one."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Literal

from tilewright_core.errors import InputError
from tilewright_core.target import Target
from tilewright_worker.frontends.gpu import stopwatch
from tilewright_worker.frontends.gpu.properties import GpuProperties, typical

_shown: list[tuple[str, str]] = []


def impersonate(
    target: Target,
    memory: bool | Literal["host"] = False,
    properties: GpuProperties | None = None,
    program: stopwatch.Stopwatch | None = None,
) -> ExitStack:
    """From now on, this thread and those that start later see one GPU: the target.

    It imports neither torch nor Triton, and changes each as it is imported. Closing the result, or
    leaving a `with` on it, undoes all. Inside a call for the same GPU, another does nothing.

    A tensor that is made on "cuda" or moved there says so, and lies on the host. Triton's launches
    are skipped, except under TRITON_INTERPRET=1, and its autotuner takes the first config.
    `torch.compile` leaves functions as they are.

    Args:
        memory: Whether every tensor has real values. If not, large ones hold no memory, and reading
            an integer that depends on one raises `UnknownValues`. With "host", only those on the
            GPU lack memory, they read as zeros, and `operators.mark_stale` is followed through
            every operator.
        properties: Those of a real device. By default, of the target's best-known model.
        program: For a whole program, what its events and `do_bench` read. It gets CUDA graphs too.
            A kernel's own code is refused when it times something.
    """
    if target.kind not in ("cuda", "hip"):
        raise InputError(f"Only a cuda or hip target is a GPU, and {target.kind} is not.")
    undo = ExitStack()
    if _shown[-1:] == [(target.kind, target.arch)]:
        return undo
    _shown.append((target.kind, target.arch))
    undo.callback(_shown.pop)
    shown = properties or typical(target)

    def change_torch() -> None:
        from tilewright_worker.frontends.gpu import graphs, tensors, torch_cuda

        torch_cuda.install(undo, target, shown, program or stopwatch.refusing)
        tensors.install(undo, memory)
        if program:
            graphs.install(undo, follows_staleness=memory == "host")

    def change_triton() -> None:
        from tilewright_worker.frontends.gpu import triton_driver

        triton_driver.install(undo, target, shown, program or stopwatch.refusing)

    for name, change in (("torch", change_torch), ("triton", change_triton)):
        if name in sys.modules:
            change()
        else:
            sys.meta_path.insert(0, finder := _AfterImport(name, change))
            undo.callback(sys.meta_path.remove, finder)
    return undo


class _AfterImport:
    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name, self._then, self._finding = name, then, False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or self._finding:
            return None
        self._finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_change(module: ModuleType) -> None:
                execute(module)
                self._then()

            vars(spec.loader)["exec_module"] = execute_and_change
        return spec
