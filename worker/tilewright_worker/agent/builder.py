"""Compiles configs in a child that sees no device."""

import threading
from collections.abc import Callable, Mapping
from typing import Protocol

from tilewright_core.bundle import Bundle
from tilewright_core.codec import from_data
from tilewright_core.errors import InputError
from tilewright_core.trial import Description, Lease
from tilewright_core.values import Config
from tilewright_worker.devices.lock import holding
from tilewright_worker.devices.slot import Slot
from tilewright_worker.sandbox.binaries import Binary
from tilewright_worker.sandbox.faults import Abandoned
from tilewright_worker.sandbox.manager import ChildManager


class Builder(Protocol):
    def compile(self, lease: Lease, config: Config) -> Binary:
        """Raises `Fault` for the config's failure, and `InputError` for the kernel's."""

    def warm(self, lease: Lease) -> None:
        """Imports the lease's kernel ahead of need. A failure is left for `compile` to meet."""

    def close(self) -> None: ...


MakeBuilder = Callable[[Slot, Mapping[str, str], Callable[[str], Bundle], threading.Event], Builder]


class LocalBuilder:
    def __init__(
        self,
        slot: Slot,
        environment: Mapping[str, str],
        fetch: Callable[[str], Bundle],
        abandoned: threading.Event,
    ) -> None:
        self._slot = slot
        self._manager = ChildManager(slot, environment, fetch)
        self._manager.abandoned = abandoned

    def close(self) -> None:
        self._manager.close()

    def warm(self, lease: Lease) -> None:
        try:
            with holding(self._slot.locks, shared=True, abandoned=self._manager.abandoned):
                self._manager.begin(lease)
                self._manager.loaded(lease)
        except (InputError, Abandoned):
            self.close()

    def compile(self, lease: Lease, config: Config) -> Binary:
        # Builders may share a core with one another, but never with a worker that is timing.
        with holding(self._slot.locks, shared=True, abandoned=self._manager.abandoned):
            return self._manager.compile_alone(lease, config)

    def describe(self, lease: Lease) -> Description:
        """Reads the kernel for the lease's shapes, in the child that will compile it."""
        self._manager.begin(lease)
        try:
            data = self._manager.set_up(
                lease,
                "describe",
                "reading the kernel",
                shapes=lease.shapes,
                programs=False,
                libraries=[],
            )
        except InputError:
            self.close()
            raise
        return from_data(Description, data)

    def resources(self) -> dict[str, int]:
        """Those of the last config that it compiled or refused, by `resource_use`'s names."""
        return self._manager.resources()
