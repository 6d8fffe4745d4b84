"""The ways in which a step of a trial ends badly."""

import signal
from functools import partial
from typing import Any

from tilewright_core.errors import InputError
from tilewright_core.libraries import Libraries
from tilewright_core.trial import Lease, Measurement, Phase, Report, Status, Trouble
from tilewright_core.values import Config, storable

MAX_MESSAGE_LENGTH = 2000
WAITS_LOGGER = "tilewright_worker.waits"
"""Where a worker says that it waits for its device, which `tune` passes on."""
EXCUSE_S = 0.01
"""Each space that a child sends ahead of its reply is this long spent on a disturbed GPU."""


class Fault(Exception):
    """A config's failure. One with `trouble` is the host's doing, and has the status `lost`."""

    def __init__(
        self,
        status: Status,
        message: str,
        *,
        harmless: bool = False,
        trouble: Trouble = Trouble.NONE,
        killed_by: int = 0,
    ) -> None:
        """A `harmless` fault surely came of running this config, and did the child no damage."""
        self.status = Status.LOST if trouble else status
        self.harmless, self.trouble, self.killed_by = harmless, trouble, killed_by
        self.message = storable(message[:MAX_MESSAGE_LENGTH])
        self.libraries: Libraries = {}
        """Those of the builder that it happened in, if it did."""
        super().__init__(self.message)

    def __reduce__(self) -> tuple[Any, ...]:
        """For the way back from a Ray task."""
        return partial(Fault, self.status, self.message), (), vars(self)

    @classmethod
    def of_one_config(cls, error: Exception) -> "Fault":
        """Once another config works, the declaration is sound, whatever was raised."""
        if isinstance(error, Fault):
            return error
        return cls(Status.COMPILE_ERROR, str(error), trouble=trouble_of(error))

    @property
    def is_timeout(self) -> bool:
        return self.status is Status.TIMEOUT

    @property
    def from_outside(self) -> bool:
        """Whether a person, a scheduler or the system short of memory may have killed the child."""
        return self.killed_by in (signal.SIGKILL, signal.SIGTERM)

    def of_the_reference(self) -> "Fault":
        """This fault struck a sound config. The result is that of the config that caused it."""
        if self.trouble:
            return self
        return Fault(
            Status.CRASH, f"Broke its process: a sound config then failed ({self.message})"
        )

    def measurement(
        self, config: Config, phase: Phase, timeout_s: float, spent_s: float = 0.0
    ) -> Measurement:
        message = self.message
        if self.status is Status.TIMEOUT:
            message += f" The limit is {timeout_s:g} s (--timeout)."
        building = self.status in (Status.INVALID, Status.COMPILE_ERROR)
        build_s, check_s = (spent_s, 0.0) if building else (0.0, spent_s)
        return Measurement(dict(config), phase, self.status, message, (), build_s, check_s)


class HostError(InputError):
    """The kernel cannot be set up or compiled on this host as it is now."""

    def __init__(self, message: str, trouble: Trouble = Trouble.MISSING) -> None:
        super().__init__(message)
        self.trouble = trouble


class NeedsCores(InputError):
    """The kernel uses threads, and nobody has said on how many cores to time it."""


class Unrunnable(InputError):
    """A shape was refused before anything ran, so its child is sound and a new one would agree."""


def trouble_of(error: BaseException) -> Trouble:
    return error.trouble if isinstance(error, Fault | HostError) else Trouble.NONE


def failed(lease: Lease, error: InputError) -> Report:
    """The report of a trial that failed through no config's fault."""
    message = storable(str(error)[:MAX_MESSAGE_LENGTH])
    return Report(lease.trial, lease.attempt, error=message, trouble=trouble_of(error))


class Abandoned(Exception):
    """The lease has ended, so nobody wants the result."""


class DeviceFault(Exception):
    """The device has failed a kernel that is known to be right, or its driver has lost it."""


class Disturbed(DeviceFault):
    """The GPU is throttled, or shared with another process. No config or trial is to blame."""
