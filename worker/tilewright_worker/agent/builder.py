"""Compiles configs in a child that sees no device."""

import threading
from collections.abc import Callable, Mapping
from typing import Protocol

from tilewright_core.bundle import Bundle
from tilewright_core.errors import InputError
from tilewright_core.trial import Lease
from tilewright_core.values import Config
from tilewright_worker.devices.lock import holding
from tilewright_worker.devices.slot import Slot
from tilewright_worker.sandbox.binaries import Binary
from tilewright_worker.sandbox.faults import Abandoned, Fault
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
        self._host = ChildManager(slot, environment, fetch)
        self._host.abandoned = abandoned

    def close(self) -> None:
        self._host.close()

    def warm(self, lease: Lease) -> None:
        try:
            with holding(self._slot.locks, shared=True, abandoned=self._host.abandoned):
                self._host.begin(lease)
                self._host.loaded(lease)
        except (InputError, Abandoned):
            self.close()

    def compile(self, lease: Lease, config: Config) -> Binary:
        # Builders may share a core with one another, but never with a worker that is timing.
        with holding(self._slot.locks, shared=True, abandoned=self._host.abandoned):
            self._host.begin(lease)
            while True:
                try:
                    session = self._host.loaded(lease)
                    used = session.builds > 0
                    session.builds += 1
                    return self._host.compile(session, lease, config)
                except Fault as fault:
                    fault.libraries = self._host.libraries
                    if fault.harmless:
                        raise
                    self.close()
                    if not used or fault.is_timeout or fault.trouble:
                        raise
                except BaseException:
                    self.close()
                    raise
