"""What a dry run's process is asked, and what it writes down as it goes."""

import enum
from dataclasses import dataclass

from tilewright_core.target import Target
from tilewright_core.values import Value

REQUEST, EVENTS, OUTPUT, STACK = "request", "events", "output", "stack"
"""Files in the process's folder."""


class StepStatus(enum.StrEnum):
    OK = "ok"
    FAILED = "failed"
    UNCHECKED = "unchecked"
    """It says nothing of the kernel, either way."""


@dataclass(frozen=True)
class CheckStep:
    name: str
    status: StepStatus
    message: str = ""
    traceback: str = ""
    output: str = ""
    """What the kernel printed meanwhile."""
    elapsed_s: float = 0.0


@dataclass(frozen=True)
class Declared:
    """What the first process found out, for the second."""

    name: str
    devices: tuple[str, ...]
    steps: tuple[str, ...] = ()
    """Those that apply to the kernel, in order."""
    shape: dict[str, Value] | None = None
    config: dict[str, Value] | None = None
    default: dict[str, Value] | None = None
    binary: str | None = None
    default_binary: str | None = None
    """For a kernel with no reference. Both are in base64."""
    obstacle: str = ""
    """Why the config cannot be run."""
    is_triton: bool = False
    needs_binary: bool = False
    """JAX can do without, on a host that lacks its device's compiler."""
    is_captured: bool = False
    """Whether its own timing mode replays it from a graph."""


@dataclass(frozen=True)
class DryRunRequest:
    entry: str
    shape: dict[str, Value]
    config: dict[str, Value]
    """The values that differ from the default's."""
    timeout_s: float | None
    target: Target
    present: bool
    """Whether the target is a device of this host."""
    choices: tuple[str, ...] = ()
    """The kinds of device here, if the kernel's preference among them is to decide the target."""
    declared: Declared | None = None
    """None in the process that reads the declaration and compiles; set in the one that runs."""
    profile: bool = False
    calls: int | None = None
    path: str = ""


@dataclass(frozen=True)
class Begun:
    """The step in progress, and what to make of it if it never ends."""

    name: str
    limit_s: float | None
    stands_in: bool = False
    """The host does the device's work, so running out of time or memory is no fault."""
    doubt: str = ""
    """Why even a crash would be none."""


@dataclass(frozen=True)
class DryRunEvent:
    """One line of the events file. It has one of its optional fields."""

    printed: int
    """The size of the output so far."""
    begun: Begun | None = None
    ended: CheckStep | None = None
    declared: Declared | None = None
    error: str | None = None
    """The command's input is wrong, and not the kernel."""


def preferred_kind(devices: tuple[str, ...], here: tuple[str, ...]) -> str:
    return next((kind for kind in devices if kind in here), devices[0])
