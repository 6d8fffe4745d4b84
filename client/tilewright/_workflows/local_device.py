"""One of this host's devices, used with no coordinator and no store."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.errors import InputError
from tilewright_core.target import matching
from tilewright_core.trial import Description, Lease, Report, TrialKind
from tilewright_worker.agent.device_queue import DeviceQueue
from tilewright_worker.agent.disturbances import past_disturbances
from tilewright_worker.agent.runner import Runner
from tilewright_worker.devices import discovery
from tilewright_worker.devices.slot import Slot
from tilewright_worker.sandbox.faults import DeviceFault


def local_slots(device: str, cores: int | None) -> list[Slot]:
    """The first slot of each kind among those that `--device` names, accelerators first."""
    slots = discovery.discover(cores_each=cores)
    models = matching(((slot.target.kind, slot.target.device) for slot in slots), device)
    if not models:
        here = ", ".join(dict.fromkeys(slot.target.device for slot in slots))
        raise InputError(f"No device matches {device!r}; this host has: {here}.")
    first: dict[str, Slot] = {}
    for slot in slots:
        if slot.target.device in models:
            first.setdefault(slot.target.kind, slot)
    return list(first.values())


class LocalDevice:
    """The device here that a kernel prefers, and the kernel's description for it."""

    def __init__(self, source: KernelSource, lease: Lease, slots: Sequence[Slot]) -> None:
        self._source, self.slot = source, slots[0]
        self.description = self._describe(lease)
        kinds = self.description.device_kinds
        suited = [slot for kind in kinds for slot in slots if slot.target.kind == kind]
        if not suited:
            raise InputError(
                f"{self.description.name} runs on {' or '.join(kinds)}, not on "
                f"{' or '.join(slot.target.device for slot in slots)}. "
                "`tilewright check` tries a kernel without its device."
            )
        if suited[0] is not self.slot:
            self.slot = suited[0]
            self.description = self._describe(lease)
        self.lease = replace(lease, compiles=self.description.compiles)

    def _describe(self, lease: Lease) -> Description:
        with self.runner() as runner:
            report = self.run(runner, replace(lease, kind=TrialKind.DESCRIBE))
        assert report.description
        return report.description

    def run(self, runner: Runner, lease: Lease) -> Report:
        """Raises the error that no config is to blame for, if there is one."""
        run = partial(runner.run, lease)
        report = past_disturbances(self.slot.name, runner, lease, run, threading.Event())
        assert report
        if report.error:
            raise InputError(report.error)
        return report

    @contextmanager
    def runner(self) -> Iterator[Runner]:
        """Holds the device's lock until the runner's child has ended."""
        runner = Runner(self.slot, os.environ, self._source.fetch)
        try:
            with locked(self.slot), closing(runner):
                yield runner
        except DeviceFault as fault:
            raise InputError(f"{self.slot.target.device} cannot be used. {fault}") from None


@contextmanager
def locked(slot: Slot) -> Iterator[None]:
    """Takes the device as a worker does."""
    queue = DeviceQueue(slot, close_child=lambda: None)
    try:
        with queue.turn(""):
            yield
    finally:
        queue.rest(0)
