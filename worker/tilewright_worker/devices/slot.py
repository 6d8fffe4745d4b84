"""A place where one worker times, or one builder compiles."""

import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from tilewright_core.target import Target

NO_DEVICE = {
    "CUDA_VISIBLE_DEVICES": "",
    "HIP_VISIBLE_DEVICES": "",
    "ROCR_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
"""What a child sees, unless its slot shows it a device."""


@dataclass(frozen=True)
class Slot:
    name: str
    target: Target
    cores: tuple[int, ...] = ()
    """The cores that the child is pinned to; empty for any."""
    lock: str = ""
    """An accelerator's host-wide name."""
    environment: dict[str, str] = field(default_factory=dict)
    builder_cores: tuple[int, ...] = ()
    """One entry for each builder that compiles ahead of this slot: the core that it runs on."""
    refuses_threads: bool = False
    """It has one of the host's several cores, and only because nobody said how many to use."""
    host_file: str = ""
    """A file of the host's that containers with this accelerator are likely to have in common."""

    @property
    def locks(self) -> list[str]:
        return [self.lock] if self.lock else [f"cpu{first_sibling(core)}" for core in self.cores]

    def builder(self, core: int) -> "Slot":
        """A slot that compiles for this one's target, and cannot see its device."""
        return Slot(f"builder{core}", self.target, (core,))


@cache
def first_sibling(core: int) -> int:
    siblings = read(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
    return int(siblings.replace("-", ",").partition(",")[0] or core)


def read(path: str | os.PathLike[str]) -> str:
    """A system file's text; empty where there is no such file."""
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
