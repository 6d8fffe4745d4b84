"""What the supervisor can ask of a child."""

import base64
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tilewright_core.codec import from_data, to_data
from tilewright_core.errors import InputError
from tilewright_core.kernel import Kernel, as_listed, has_rivals, parts_of, with_parts
from tilewright_core.target import Target
from tilewright_core.trial import Description, Status
from tilewright_core.values import Config, Shape
from tilewright_worker.backends import Backend, open_backend
from tilewright_worker.child import loading, usage
from tilewright_worker.child.baseline import Baseline
from tilewright_worker.child.blame import CheckedConfig, CheckedShape, on_the_config, on_the_kernel
from tilewright_worker.child.comparison import Comparison
from tilewright_worker.child.forking import SLOW_IMPORTS
from tilewright_worker.child.imports import ImportLog
from tilewright_worker.child.kernel_files import KernelFiles
from tilewright_worker.child.parts import workload_for
from tilewright_worker.child.watched_config import WatchedConfig
from tilewright_worker.frontends.gpu import impersonate, properties, resource_use
from tilewright_worker.sandbox.agreement import Declared
from tilewright_worker.sandbox.faults import Fault, Unrunnable, trouble_of
from tilewright_worker.sandbox.gpu_records import Record
from tilewright_worker.timers import open_timer, timing_mode

_MAX_BINARY_BYTES = 64 * 2**20


class Operations:
    """Called in the order load, then describe or prepare, then the rest. All results are JSON."""

    def __init__(self, marker: int, imports: ImportLog) -> None:
        self._marker, self._imports = marker, imports
        self._backend: Backend | None = None
        self._files, self._exported = KernelFiles(), dict[str, str]()
        self._openmp = usage.OpenMp()
        self._shown: dict[str, properties.WatchedProperties] = {}
        self._resources: dict[str, int] = {}

    def named(self, operation: str) -> Callable[..., Any]:
        """Those that run configs are the methods of the prepared shape's `Comparison`."""
        owner = self._comparison if hasattr(Comparison, operation) else self
        method: Callable[..., Any] = getattr(owner, operation)
        return method

    def impersonate(self, target: dict[str, str], record: Record | None) -> None:
        """Comes before `load`, in a child whose target is a GPU that it cannot see."""
        where = from_data(Target, target)
        found = record or vars(properties.typical(where))
        self._shown = {side: properties.WatchedProperties(found[side]) for side in found}
        impersonate(where, properties=properties.GpuProperties(**self._shown))

    def gpu_record(self) -> Record | None:
        """The real device's properties, if the kernel's builders could ask for them."""
        if self._kernel.compile and not self._kernel.backend and self._timing:
            with suppress(Exception):  # The self-test says what is wrong with a device.
                return vars(properties.real(self._target))
        return None

    def declared(self, shape: Shape) -> Declared | None:
        return loading.declared(self._kernel, shape, self._target)

    def resources(self) -> dict[str, int]:
        """Those of the last config to be compiled, even if it was refused."""
        return self._resources

    def load(
        self,
        path: str,
        entry: str,
        version: str,
        target: dict[str, str],
        refuses_threads: bool,
        timing: str,
    ) -> dict[str, Any]:
        self._target, self._refuses_threads = from_data(Target, target), refuses_threads
        vars(self).pop("_comparison", None)
        before, earlier = set(os.environ.items()), vars(self).get("_kernel")
        if path:
            self._kernel, self._version = self._files.load(Path(path), entry), version
        else:
            self._kernel, self._version = loading.load_built_in(entry, self._target.kind)
        if earlier and earlier.backend != self._kernel.backend:
            raise InputError("Two backends cannot share a device, so this needs a new process.")
        self._exported |= dict(set(os.environ.items()) - before)
        self._backend = None
        # A worker that the kernel is not for only says so, whatever modes it has.
        here = self._target.kind in self._kernel.devices
        self._timing = timing_mode(self._kernel, self._target, timing) if here else ""
        return {
            "version": self._version,
            "has_reference": self._kernel.reference is not None,
            "has_baseline": self._kernel.baseline is not None,
            "has_rivals": has_rivals(self._kernel),
        }

    def slow_imports(self) -> dict[str, Any]:
        """What forks could inherit, and the variables that the kernel may have set for it."""
        modules = [name for name in SLOW_IMPORTS if name in sys.modules]
        exported = self._exported if set(modules) - {"tilewright"} else {}
        return {"modules": modules, "environment": exported}

    def describe(self, shapes: list[Shape], programs: bool, libraries: list[str]) -> Any:
        kernel, here = self._kernel, self._target.kind in self._kernel.devices
        described = loading.describe_shapes(kernel, shapes, self._target, programs) if here else ()
        return to_data(
            Description(
                name=kernel.name,
                version=self._version,
                device_kinds=kernel.devices,
                compiles=kernel.compile is not None,
                target=self._target,
                timing=self._timing,
                checked_against="reference" if kernel.reference else "default",
                shape_defaults=dict(kernel.shape_defaults),
                shapes=described,
                installed=self._imports.look_up(libraries),
                fixed_space=not any(
                    map(callable, (kernel.space, kernel.constraints, kernel.active, kernel.default))
                ),
            )
        )

    def ping(self) -> None:
        pass

    def self_test(self) -> None:
        with on_the_config(Status.CRASH):
            self._open_device().self_test()

    def _open_device(self) -> Backend:
        backend = open_backend(self._kernel, self._target)
        self._backend, self._timer = backend, open_timer(self._timing)
        return backend

    def defaults(self, shape: Shape) -> list[Config]:
        return loading.defaults_of(self._kernel, shape, self._target)

    def prepare(self, shape: Shape, binary: str | None, default: Config | None = None) -> int:
        """Returns the size of the arguments. With no reference, `binary` is the default's."""
        vars(self).pop("_comparison", None)
        backend = self._backend or self._open_device()
        self._shape = shape
        make = None
        if not self._kernel.reference:
            make = self._maker(default or self.defaults(shape)[0], set(), binary)
        with on_the_kernel("Preparing the inputs"):
            workload = workload_for(
                _with_parts_read(self._kernel, shape), CheckedShape(shape), backend, make
            )
        self._comparison = Comparison(
            self._kernel,
            shape,
            self._target,
            workload,
            self._timer,
            self._marker,
            self._refuses_threads,
        )
        return workload.nbytes

    def compile(self, shape: Shape, config: Config) -> dict[str, Any]:
        assert self._kernel.compile
        self._resources = {}
        config = as_listed(self._kernel, shape, config, self._target)
        with on_the_config(Status.COMPILE_ERROR), resource_use.noting(self._resources):
            binary = self._kernel.compile(CheckedShape(shape), CheckedConfig(config), self._target)
        if not isinstance(binary, bytes):
            raise InputError(f"compile= must return bytes, not {type(binary).__name__}.")
        if len(binary) > _MAX_BINARY_BYTES:
            raise Fault(Status.INVALID, f"Its binary is over {_MAX_BINARY_BYTES >> 20} MiB.")
        return {
            "binary": base64.b64encode(binary).decode(),
            "declared": self.declared(shape) if self._shown else None,
            "assumed": {side: shown.asked for side, shown in self._shown.items()},
        }

    def build(self, config: Config, binary: str | None) -> dict[str, float]:
        """The empty config is the kernel's baseline."""
        reads: set[str] = set()
        make = self._maker(config, reads, binary) if config else partial(Baseline, self._kernel)
        started = time.perf_counter()
        self._comparison.add(config, make, reads)
        return {"build_s": time.perf_counter() - started}

    def _maker(self, config: Config, reads: set[str], binary: str | None) -> Callable[[], Any]:
        listed = as_listed(self._kernel, self._shape, config, self._target)
        content = [] if binary is None else [base64.b64decode(binary)]
        return partial(self._make, self._shape, listed, reads, *content)

    def _make(self, shape: Shape, config: Config, reads: set[str], *binary: bytes) -> Any:
        function = self._kernel.build(CheckedShape(shape), WatchedConfig(config, reads), *binary)
        if self._refuses_threads:
            self._openmp.reveal()
        return function


def _with_parts_read(kernel: Kernel, shape: Shape) -> Kernel:
    """Listing a captured shape's launches runs none, and is where most refusals come."""
    if not (parts := parts_of(kernel)):
        return kernel
    try:
        listed = parts(CheckedShape(shape))
    except InputError as error:
        raise error if trouble_of(error) else Unrunnable(str(error)) from None
    return with_parts(kernel, lambda _: listed)
