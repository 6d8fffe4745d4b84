"""What a coordinator knows of its workers, and how many more it could use."""

from dataclasses import dataclass

from tilewright_core.target import Target


@dataclass(frozen=True)
class WorkerStatus:
    name: str
    target: Target
    trouble: str = ""
    """Why it is out of service; empty while it works."""
    job: int | None = None
    """The job of a trial that it holds."""
    builders: int = 0
    trials: int = 0
    """How many it has reported to this coordinator."""
    busy_share: float = 0.0
    """Of the last minute, or of its time here if that is less."""
    silent_s: float = 0.0
    cores: int = 0
    """How many it times on; 0 for an accelerator."""


@dataclass(frozen=True)
class Demand:
    """How many workers one open job could keep busy."""

    job: int
    device_kinds: tuple[str, ...]
    """The most wanted first; empty until a worker, of any kind, has read the kernel."""
    device: str
    """The model that the job is tied to, or else what its request named; empty for any."""
    workers: int
