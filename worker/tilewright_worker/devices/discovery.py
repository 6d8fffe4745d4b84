"""Finds this host's cores, and shares them out between timing and compiling."""

import itertools
import os
import platform
from collections.abc import Sequence
from dataclasses import replace

from tilewright_core.errors import InputError
from tilewright_core.target import Target
from tilewright_worker.devices import accelerators, limits
from tilewright_worker.devices.slot import Slot, first_sibling, read
from tilewright_worker.devices.toolchain import cpu_toolchain, output_of

_MAX_BUILDERS = 12
"""For each device by default. More would keep too many trials in flight for the model to steer."""


def discover(
    limit: int | None = None, cores_each: int | None = None, builders: int | None = None
) -> list[Slot]:
    """A slot for each accelerator and physical core, with at most `limit` of either.

    Accelerators share the host's cores for compiling. A CPU worker compiles on its own core, unless
    `builders` is given: then one core times, or `limit` of them, and the others compile.
    """
    if any(n is not None and n < 1 for n in (limit, cores_each)) or (builders or 0) < 0:
        raise InputError("The numbers of workers and of cores must be 1 or more.")
    cpus, found = cpu_slots(cores_each), accelerators.slots()[:limit]
    timing = cpus[: limit or (1 if builders else None)]
    if builders:
        spare = [slot.cores[0] for slot in cpus[len(timing) :] or cpus]
        timing = _with_builders(timing, spare, builders)
    return with_own_builders(found, builders) + timing


def spare_cores(slots: Sequence[Slot]) -> set[int]:
    """The cores that this process may use and on which nothing is timed."""
    timing = {first_sibling(core) for slot in slots for core in slot.cores}
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    return {core for core in allowed if first_sibling(core) not in timing}


def with_own_builders(
    found: list[Slot], builders: int | None, share: int = 0, shares: int = 1
) -> list[Slot]:
    """Gives accelerators builders on this host's cores, less one for each to launch its kernels.

    Where the host has `shares` sets of accelerators like `found`, each set gets other cores.
    """
    cores, sharing = [slot.cores[0] for slot in cpu_slots()], max(1, len(found) * shares)
    spare = cores[sharing:] or cores
    usual = min(_MAX_BUILDERS, len(spare) // sharing)
    own = spare[share::shares] or [spare[share % len(spare)]]
    return _with_builders(found, own, max(1, builders or usual))


def _with_builders(slots: list[Slot], cores: list[int], each: int) -> list[Slot]:
    turns = itertools.cycle(cores)
    return [replace(slot, builder_cores=tuple(itertools.islice(turns, each))) for slot in slots]


def cpu_slots(cores_each: int | None = None) -> list[Slot]:
    allowed = range(os.cpu_count() or 1)
    if hasattr(os, "sched_getaffinity"):
        allowed = sorted(os.sched_getaffinity(0))  # type: ignore[assignment]
    # Two threads of one core slow each other, so only one of them is used.
    cores = sorted({first_sibling(core): core for core in reversed(allowed)}.values())
    cores = cores[: limits.cores()]
    refuses_threads, cores_each = cores_each is None and len(cores) > 1, cores_each or 1
    if cores_each > len(cores):
        raise InputError(f"A worker cannot have {cores_each} cores: this host gives {len(cores)}.")
    name, arch = _cpu_model()
    name += f", {cores_each} cores" if cores_each > 1 else ""
    target = Target("cpu", name, cpu_toolchain(), arch)
    groups = zip(*[iter(cores)] * cores_each, strict=False)
    return [
        Slot(f"cpu{group[0]}", target, group, refuses_threads=refuses_threads) for group in groups
    ]


def _cpu_model() -> tuple[str, str]:
    lines = read("/proc/cpuinfo").partition("\n\n")[0].splitlines()
    info = {key.strip(): value.strip() for key, _, value in (s.partition(":") for s in lines)}
    flags = set(info.get("flags", "").split())
    if {"avx512f", "avx512vl", "avx512dq", "avx512bw"} <= flags:
        arch = "avx512"
    elif {"avx2", "fma"} <= flags:
        arch = "avx2"
    else:
        arch = "neon" if platform.machine() in ("aarch64", "arm64") else "generic"
    name = info.get("model name") or output_of(["sysctl", "-n", "machdep.cpu.brand_string"])
    # Virtual machines often give one name to several generations, so the numbers go in too.
    keys = ("cpu family", "model", "CPU implementer", "CPU part")
    numbers = "/".join(info[key] for key in keys if key in info)
    details = " ".join(filter(None, [numbers, arch]))
    return f"{' '.join((name or platform.machine()).split())} ({details})", arch
