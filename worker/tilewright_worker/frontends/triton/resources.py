"""Rejects a compiled kernel that the device could not launch, or that lives in spilled memory."""

import re
import tempfile
from collections.abc import Mapping
from typing import Any

import triton

from tilewright_core.errors import InvalidConfig
from tilewright_core.limits import Limits
from tilewright_worker.devices.toolchain import output_of
from tilewright_worker.frontends.gpu import resource_use

_TENSOR_MEMORY_COLUMNS = 512


def check_block(metadata: Mapping[str, Any], limits: Limits) -> None:
    """Checks what is known so far: threads at the start, and memory once it is laid out."""
    resource_use.note(shared_bytes=metadata.get("shared"))
    needs = [
        (metadata["num_warps"] * limits.warp_size, limits.threads, "threads in a block"),
        (metadata.get("shared"), limits.shared_bytes, "bytes of shared memory"),
        (metadata.get("tmem_size"), _TENSOR_MEMORY_COLUMNS, "columns of tensor memory"),
    ]
    for need, limit, what in needs:
        if need and need > limit:
            raise InvalidConfig(f"Needs {need:,} {what}; the device allows {limit:,}.")


def check_registers(compiled: Any, limits: Limits, max_spill_bytes: int | None) -> None:
    registers, spilled = _usage(compiled)
    resource_use.note(registers=registers, spill_bytes=spilled)
    threads = compiled.metadata.num_warps * limits.warp_size
    if registers and registers * threads > limits.registers_per_unit:
        raise InvalidConfig(
            f"Needs {registers} registers for each of {threads} threads; "
            f"the device allows {limits.registers_per_unit:,} in a block."
        )
    if max_spill_bytes is not None and spilled and spilled > max_spill_bytes:
        raise InvalidConfig(
            f"Runs out of registers, and spills {spilled:,} bytes a thread; "
            f"max_spill_bytes is {max_spill_bytes:,}."
        )


def _usage(compiled: Any) -> tuple[int | None, int | None]:
    """One thread's registers and bytes of stack, each None where the tools do not say."""
    if "amdgcn" in compiled.asm:
        text, labels = compiled.asm["amdgcn"], (r"\.vgpr_count", r"\.private_segment_fixed_size")
    else:
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(compiled.kernel)
            file.flush()
            text = output_of([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name])
        labels = ("REG", "STACK")
    registers, stack = (
        max(map(int, re.findall(rf"{label}:\s*(\d+)", text)), default=None) for label in labels
    )
    return registers, stack
