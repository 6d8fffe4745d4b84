"""Where a kernel that `tw.tuned` is given comes from, and the device that it runs on here."""

import inspect
import os
import sys
import threading
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from tilewright._runtime import hooks
from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.errors import InputError
from tilewright_core.kernel import Kernel
from tilewright_core.target import Target
from tilewright_worker.devices import accelerators, discovery
from tilewright_worker.devices.slot import Slot
from tilewright_worker.kernels import KERNELS, version_of

_declared: dict[object, "Declaration"] = {}
_locks: dict[int, threading.RLock] = {}


@dataclass(eq=False)
class Declaration:
    kernel: Kernel
    given: Kernel | str
    installed_version: str = ""

    @cached_property
    def _source(self) -> KernelSource | InputError:
        try:
            return KernelSource.of(self.given)
        except InputError as error:
            return error

    def version(self) -> str:
        """As its answers have it. Empty for a kernel that no worker could have been sent."""
        if isinstance(source := self._source, InputError):
            return ""
        if source.bundle:
            return source.bundle.version(source.entry)
        return self.installed_version or version_of(source.entry, self.target().kind)

    @cached_property
    def reference(self) -> str:
        """As a command takes it. If it cannot be tuned so, this says what to do."""
        if isinstance(source := self._source, InputError):
            hooks.say(f"{self.kernel.name} is not captured. {source}")
            return ""
        if not source.bundle:
            return source.entry
        build = inspect.unwrap(self.kernel.build)
        scope = getattr(build, "declared_in", getattr(build, "__globals__", {}))
        file = self.given.rpartition(":")[0] if isinstance(self.given, str) else scope["__file__"]
        if (
            scope.get("__name__") == "__main__"
            and b"__name__" not in source.bundle.files[0].content
        ):
            hooks.say(
                f"workers will import {Path(file).name} to tune {self.kernel.name}, and so run all "
                'of it. Put the program under `if __name__ == "__main__":`, and capture again.'
            )
        return f"{os.path.abspath(file)}:{source.entry}"

    def target(self) -> Target:
        """The device here that the kernel prefers. Of several GPUs, it is torch's current one."""
        for kind in self.kernel.devices:
            if target := _cpus()[0].target if kind == "cpu" else _accelerator(kind):
                return target
        kinds = " or ".join(self.kernel.devices)
        raise InputError(f"{self.kernel.name} runs on {kinds}, and no such device is here.")

    def device_names(self, target: Target) -> list[str]:
        """A winner of `--cores N` serves a program that has just as many."""
        cores = len(_cpus()) if target.kind == "cpu" else 1
        return [f"{target.device}, {cores} cores"] * (cores > 1) + [target.device]


def declaration_of(given: Kernel | str) -> Declaration:
    if not isinstance(given, Kernel | str):
        raise InputError(
            f"tw.tuned takes a kernel under @tw.kernel, or its name, not {given!r:.60}."
        )
    if isinstance(given, str) and ":" in given:
        file, _, function = given.rpartition(":")
        given = f"{os.path.abspath(os.path.expanduser(file))}:{function}"
    if given not in _declared:
        with _locks.setdefault(os.getpid(), threading.RLock()):
            if given not in _declared:
                _declared[given] = _loaded(given)
    return _declared[given]


def _loaded(given: Kernel | str) -> Declaration:
    if isinstance(given, Kernel):
        return Declaration(given, given)
    from tilewright_worker.child import loading

    source = KernelSource.of(given)
    if source.bundle and ":" in given:
        return Declaration(loading.load_file(Path(given.rpartition(":")[0]), source.entry), given)
    kernel, version = loading.load_built_in(source.runnable_entry())
    return Declaration(kernel, given, "" if given in KERNELS.built_in else version)


def current_gpu() -> int | None:
    """None until the program has opened one through torch."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda.current_device() if cuda and cuda.is_initialized() else None


def _accelerator(kind: str) -> Target | None:
    targets = [slot.target for slot in _accelerators() if slot.target.kind == kind]
    torch = sys.modules.get("torch")
    if not (
        torch and kind == ("hip" if torch.version.hip else "cuda") and torch.cuda.is_available()
    ):
        return targets[0] if targets else None
    shown = torch.cuda.get_device_properties(torch.cuda.current_device())
    arch = shown.gcnArchName.partition(":")[0] if kind == "hip" else f"{shown.major}{shown.minor}"
    # Under `capture --target` only torch sees the GPU.
    return next((t for t in targets if t.device == shown.name), Target(kind, shown.name, "", arch))


@cache
def _cpus() -> list[Slot]:
    return discovery.cpu_slots()


@cache
def _accelerators() -> list[Slot]:
    return accelerators.slots()
