"""The ways in which a call is timed. Each has a timer in the worker, under the same name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TimingMode:
    name: str
    """Part of a result's identity: a way of timing that changes needs a new one."""
    backend: str
    """The one whose calls it times."""
    host_clock: bool
    """Whether it reads the host's clock, which drifts with the host's load, or the device's."""


MODES = {
    mode.name: mode
    for mode in (
        TimingMode("wall", backend="cpu", host_clock=True),
        TimingMode("events-cold-l2", backend="gpu", host_clock=False),
        TimingMode("wall-awaited", backend="jax", host_clock=True),
    )
}
"""A store may name others: that of imported results, and those of a newer Tilewright."""


def default_mode(backend: str) -> TimingMode:
    """The first that is listed for it."""
    return next(mode for mode in MODES.values() if mode.backend == backend)
