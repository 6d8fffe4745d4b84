"""Keeps samples only from a GPU that runs at its usual speed, and for us alone.

A list of processes cannot settle the second: it has idle ones too, and in a container it has the
host's pids, or nobody. It only raises suspicion. The test is to stand still while we hold the
device's lock, for whatever then keeps the GPU busy is not Tilewright.
"""

import math
import mmap
import os
import time
from collections.abc import Callable, Mapping
from functools import cache
from typing import Protocol, TypeVar

from tilewright_core.target import Target
from tilewright_worker.sandbox.faults import Disturbed

T = TypeVar("T")

_PATIENCE_S = 4.0
"""Longer than our own work takes to fade from the driver's figures."""
_WINDOW_S = 1.0
"""The driver works its figures out every 1/6 to 1 s."""
_LOOK_S = 0.1
_STAND_STILL_S = 20.0
"""How often we look for users of the GPU that no list shows."""
_POLL_S = 0.05
_QUIET_PERCENT = 5
_DESKTOP_PERCENT = 50
"""A lower load that no compute process accounts for is put down to a display."""


class Sensors(Protocol):
    def throttling(self) -> str:
        """Why the GPU is abnormally slow; empty if it is not."""

    def load_percent(self) -> int: ...

    def processes(self) -> set[int]:
        """Those with a compute context."""

    def busy(self, within_s: float) -> set[int]:
        """Those that have lately run anything, graphics too."""


def _no_deadline(seconds: float) -> None:
    pass


excuse: Callable[[float], None] = _no_deadline
"""Hears of the time that a disturbance costs, so that no config's timeout is charged with it."""


_forks_quiet_at: "memoryview[float] | None" = None


def share_with_forks() -> None:
    """They take turns under one lock, so each need not stand still before its first sample."""
    global _forks_quiet_at
    _forks_quiet_at = _moment()


def _moment() -> "memoryview[float]":
    """A time in memory that forks share."""
    cell = memoryview(mmap.mmap(-1, 8)).cast("d")
    cell[0] = -math.inf
    return cell


def undisturbed(target: Target, take: Callable[[], T]) -> T:
    """`take()`, again while the GPU is disturbed. Raises `Disturbed` if that lasts.

    The caller holds the device's lock, and `take` leaves no work running.
    """
    watch = _watch_of(target, os.environ)
    return watch.sample(take) if watch else take()


def disturbance(target: Target, environment: Mapping[str, str]) -> str:
    """What lastingly disturbs a slot's GPU, for a caller that holds it and runs nothing on it."""
    try:
        if watch := _watch_of(target, environment):
            watch.wait_until_well(time.monotonic() + _PATIENCE_S)
    except Disturbed as fault:
        return str(fault)
    return ""


def _watch_of(target: Target, environment: Mapping[str, str]) -> "GpuWatch | None":
    if target.kind == "cuda":
        name = environment.get("CUDA_VISIBLE_DEVICES", "")
        return _watch("cuda", name) if name.startswith(("GPU-", "MIG-")) else None
    if target.kind == "hip":
        from tilewright_worker.devices.amd import VARIABLE

        return _watch("hip", environment[VARIABLE]) if VARIABLE in environment else None
    return None


@cache
def _watch(kind: str, name: str) -> "GpuWatch":
    from tilewright_worker.devices import amd, nvidia

    return GpuWatch(nvidia.NvmlSensors(name) if kind == "cuda" else amd.AmdSensors(name))


class GpuWatch:
    def __init__(self, sensors: Sensors) -> None:
        self._sensors = sensors
        self._own_pid = os.getpid()
        self._looked_at, self._quiet_at = -math.inf, _forks_quiet_at or _moment()
        self._rested = False

    def sample(self, take: Callable[[], T]) -> T:
        if (now := time.monotonic()) - self._quiet_at[0] > _STAND_STILL_S:
            self.wait_until_well(now + _PATIENCE_S)
        lost_s = 0.0
        while True:
            started = time.monotonic()
            cause = self._throttling()
            if not cause:
                if self._rested:  # An idle GPU has let its clocks fall.
                    take()
                    excuse(time.monotonic() - started)
                    self._rested, started = False, time.monotonic()
                sample = take()
                if not (cause := self._throttling() or self._suspicion()):
                    return sample
            excuse(took_s := time.monotonic() - started)
            if lost_s > _PATIENCE_S:
                raise Disturbed(cause)
            waiting = time.monotonic()
            self.wait_until_well(waiting + _PATIENCE_S)
            # One slow sample is no lasting disturbance.
            lost_s += min(took_s, _WINDOW_S) + time.monotonic() - waiting

    def wait_until_well(self, deadline: float) -> None:
        while True:
            started = time.monotonic()
            if not (cause := self._throttling() or self._sharing()):
                self._quiet_at[0] = self._looked_at = time.monotonic()
                return
            if started > deadline:
                raise Disturbed(cause)
            time.sleep(_POLL_S)
            self._rested = True
            excuse(time.monotonic() - started)

    def _throttling(self) -> str:
        cause = self._sensors.throttling()
        return cause and f"The GPU is throttled: {cause}."

    def _sharing(self) -> str:
        """Our own work counts too, until we have stood still for long enough."""
        if (load := self._sensors.load_percent()) < _QUIET_PERCENT:
            return ""
        pids = sorted(self._sensors.processes() & self._sensors.busy(_WINDOW_S))
        if not pids and load < _DESKTOP_PERCENT:
            return ""
        who = f" (pid {', '.join(map(str, pids))})" if pids else ""
        return f"Another process{who} is using the GPU, which is {load}% busy."

    def _suspicion(self) -> str:
        now = time.monotonic()
        if now - self._looked_at < _LOOK_S:
            return ""
        self._looked_at = now
        if len(listed := self._sensors.processes()) < 2:
            return ""
        busy = listed & self._sensors.busy(min(_WINDOW_S, now - self._quiet_at[0]))
        if not busy - {self._own_pid}:
            return ""
        if len(busy) == 1 and os.getpid() not in listed:
            # Our pid on the host, unless it goes on when we stand still.
            [self._own_pid] = busy
        return "Another process keeps using the GPU."
