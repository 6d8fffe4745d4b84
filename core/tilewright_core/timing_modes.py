"""The ways in which a call is timed. Each has a timer in the worker, under the same name."""

from dataclasses import dataclass

from tilewright_core.errors import InputError, suggestion


@dataclass(frozen=True)
class TimingMode:
    name: str
    """Part of a result's identity: a way of timing that changes needs a new one."""
    backend: str
    """The one whose calls it times."""
    choice: str
    """What `--timing` and `timing=` call it. Other backends may have a mode under the same word."""
    host_clock: bool
    """Whether it reads the host's clock, which drifts with the host's load, or the device's."""


MODES = {
    mode.name: mode
    for mode in (
        TimingMode("wall", "cpu", "warm", host_clock=True),
        TimingMode("wall-cold", "cpu", "cold", host_clock=True),
        TimingMode("events-cold-l2", "gpu", "cold", host_clock=False),
        TimingMode("events-warm", "gpu", "warm", host_clock=False),
        TimingMode("graph-warm", "gpu", "graph", host_clock=False),
        TimingMode("graph-cold", "gpu", "graph-cold", host_clock=False),
        TimingMode("wall-awaited", "jax", "warm", host_clock=True),
        TimingMode("profiler", "jax", "device", host_clock=False),
    )
}
"""A backend's first is its default. A store may name others: that of imported results, and those
of a newer Tilewright."""
CHOICES = tuple(dict.fromkeys(mode.choice for mode in MODES.values()))
_KERNELS = {"cpu": "a kernel on a CPU", "gpu": "a kernel on a GPU", "jax": "a JAX kernel"}


def modes_named(wanted: str) -> list[TimingMode]:
    """Those of any backend that a choice, or a stored name, stands for."""
    found = [mode for mode in MODES.values() if wanted in (mode.choice, mode.name)]
    if not found:
        raise InputError(
            f"{wanted!r:.60} is not a timing mode.{suggestion(str(wanted), CHOICES)} "
            f"The modes are {', '.join(CHOICES)}."
        )
    return found


def chosen_mode(backend: str, wanted: str = "") -> TimingMode:
    offered = [mode for mode in MODES.values() if mode.backend == backend]
    named = modes_named(wanted) if wanted else offered
    if mode := next((mode for mode in offered if mode in named), None):
        return mode
    raise InputError(
        f"The timing mode {wanted} cannot time {_KERNELS.get(backend, 'this kernel')}. "
        f"Choose {' or '.join(mode.choice for mode in offered)}."
    )
