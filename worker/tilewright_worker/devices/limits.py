"""What a container or a batch job allows this process, where that is less than its host has."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from tilewright_worker.devices.slot import read


def memory_bytes(root: Path = Path("/")) -> int:
    names = ("memory.max", "memory.limit_in_bytes")
    limits = [_number(read(group / name)) for group in _groups(root, "memory") for name in names]
    job_mib = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE")
    return min(filter(None, [int(psutil.virtual_memory().total), *limits, job_mib * 2**20]))


def cores(root: Path = Path("/")) -> int | None:
    """How many may be kept busy without being throttled; None for all."""
    limits = [_slurm("CPUS_ON_NODE")]
    for group in _groups(root, "cpu"):
        quota, _, period = read(group / "cpu.max").partition(" ")
        if not quota:
            quota, period = read(group / "cpu.cfs_quota_us"), read(group / "cpu.cfs_period_us")
        if _number(quota) and _number(period):
            limits.append(max(1, int(quota) // int(period)))
    return min(filter(None, limits), default=None)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """Our cgroup and those above it, in v2 and v1. A container may see only the top one."""
    for line in read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controllers and controller)
            own = Path(path.lstrip("/"))
            yield from (mount / part for part in (own, *own.parents))


def _slurm(name: str) -> int:
    """Slurm may be set up to enforce nothing, or to kill the job that takes more."""
    return _number(os.environ.get(f"SLURM_{name}", ""))


def _number(text: str) -> int:
    return int(text) if text.isdecimal() else 0
