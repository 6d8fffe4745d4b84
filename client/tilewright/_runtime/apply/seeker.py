"""What plain and autotuned kernels share: who a kernel is, and getting between it and Triton."""

import functools
import gc
from collections.abc import Callable, Mapping
from typing import Any

from tilewright._runtime import keys, machine
from tilewright._runtime.apply.table import Sought, WinnerTable
from tilewright._runtime.apply.tally import MISS
from tilewright_core.values import Value


class Seeker:
    """Made at a kernel's first launch, when all that its source names is defined."""

    def __init__(self, kernel: Any, kind: str, table: WinnerTable) -> None:
        self._jit, self._kind, self._table = keys.jit_of(kernel), kind, table
        self._name, self._compiler = self._jit.fn.__name__, machine.triton_compiler()
        self._source, self._devices = keys.source_of(kernel), dict[int | None, str]()
        self.names, self.constexprs = self._jit.arg_names, keys.constexprs_of(kernel)
        self._device = machine.current_device(self._jit)
        ours = (self._source, self._compiler)
        self.winners = [w for w in table.named(self._name, kind) if (w.source, w.compiler) == ours]
        self.device = self._device if self.winners and not machine.has_one_model() else None
        """Asked at each launch, where the answer can make a difference."""

    def sought(self, key: Mapping[str, Value]) -> Sought:
        if (index := self._device()) not in self._devices:
            self._devices[index] = machine.device_of(self._jit)
        device = self._devices[index]
        return Sought(self._name, self._kind, self._source, device, self._compiler, key)


def note_trouble(table: WinnerTable, kernel: Any, error: Exception) -> None:
    """For a launch that could not even be looked up, which then runs as it is."""
    name = getattr(getattr(kernel, "base_fn", kernel), "__name__", "a kernel")
    table.tally.note(MISS, name, "", f"looking it up failed with {type(error).__name__}")


def on_each_instance(kind: Any, change: Callable[[Any], None], existing: bool) -> None:
    """Changes the instances that are made from now on, and perhaps those that there are."""
    initialise = kind.__init__

    @functools.wraps(initialise)
    def initialise_and_change(self: Any, /, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        change(self)

    kind.__init__ = initialise_and_change
    for thing in gc.get_objects() if existing else ():
        if issubclass(type(thing), kind):
            change(thing)


@functools.cache
def with_layer(kind: Any, layer: Any) -> Any:
    """A class like `kind`, where `layer` comes after a library's subclasses and before Triton's.

    One kernel can be given it, so that no other kernel pays for the layer.
    """
    bases = (layer,) if issubclass(layer, kind) else (kind, layer)
    return type(kind)(kind.__name__, bases, {"__module__": kind.__module__, "_library_class": kind})


def remove_layer(kernel: Any) -> None:
    kernel.__class__ = getattr(kernel, "_library_class", kernel.__class__)
