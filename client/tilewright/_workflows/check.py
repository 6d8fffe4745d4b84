"""Trying a kernel step by step, with or without its device, and running one for a profiler."""

import dataclasses
import inspect
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tilewright._io.config_text import configs_from
from tilewright._io.shapes import ShapeLike
from tilewright._workflows.bench import DEFAULT, BenchPlan, ConfigLike, lease_for
from tilewright._workflows.capture_source import KernelLike, Names, source_of
from tilewright._workflows.kernel_source import KernelSource
from tilewright._workflows.local_device import local_slots, locked
from tilewright_core.errors import InputError
from tilewright_core.job import DEFAULT_TIMEOUT_S
from tilewright_core.kernel import Kernel
from tilewright_core.target import Target
from tilewright_core.values import Value
from tilewright_core.wording import count
from tilewright_worker.devices.slot import Slot
from tilewright_worker.dry_run.messages import (
    CheckStep,
    Declared,
    DryRunRequest,
    StepStatus,
    preferred_kind,
)
from tilewright_worker.dry_run.process import DryRun

_USUAL_TARGETS = {"cuda": "cuda:90", "hip": "hip:gfx942", "tpu": "tpu:v5e"}
_ALL_OTHERS = "all other steps: The step 'declaration' failed."
_UNSEEN = {
    "cuda": "races, the GPU's own rounding, speed",
    "hip": "races, the GPU's own rounding, speed",
    "tpu": "the TPU's own rounding, speed",
}


@dataclass(frozen=True)
class CheckResult:
    """What became of one config's steps for one shape."""

    kernel: str
    shape: dict[str, Value]
    config: dict[str, Value] | None
    """None if the declaration could not be read."""
    target: str
    """As `--target` takes it."""
    device: str | None
    """The model that it ran on. None where the host stood in for the target."""
    ok: bool
    """Whether no step failed. Some may be `unchecked`."""
    steps: list[CheckStep]
    not_checked: list[str]
    """What this says nothing about, and why."""

    def to_dict(self) -> dict[str, Any]:
        """The result as `--json` prints it."""
        return dataclasses.asdict(self)


def check(
    kernel: KernelLike,
    shapes: ShapeLike | Iterable[ShapeLike] | None = None,
    *,
    config: ConfigLike | None = None,
    target: str = "",
    timeout: float | str = DEFAULT_TIMEOUT_S,
    kernels: Names = (),
) -> list[CheckResult]:
    """Tries a kernel's declaration, inputs, reference, default config and baseline.

    It needs no device, store or Ray. Returns a result for each shape, whose attributes and
    `to_dict()` have the keys of `tilewright check --json`. A broken kernel is a result that is not
    `ok`, whose failed step has the traceback.

    Args:
        kernel: A declared kernel, `"file.py:function"`, a built-in name such as `"smm"`, or a
            capture's path, of whose kernels each is tried on its most called shape.
        shapes: As `tune` takes them.
        config: A dict, or text as `--config` takes it, to try in place of the default.
        target: `cuda:90`, `hip:gfx942`, `tpu:v5e` or `cpu`. By default a device of this host that
            the kernel runs on, and failing that one of those.
        timeout: The limit for each step; a third of it where the host stands in for the device.
        kernels: Of a capture, only the kernels with these names, which may have wildcards.
    """
    return list(check_each(kernel, shapes, config, target, timeout, kernels))


def check_each(
    kernel: KernelLike,
    shapes: ShapeLike | Iterable[ShapeLike] | None,
    config: ConfigLike | None,
    target: str,
    timeout: float | str,
    kernels: Names = (),
) -> Iterator[CheckResult]:
    if isinstance(source := source_of(kernel, kernels, shapes), KernelSource):
        home = _home(kernel if isinstance(kernel, Kernel) else os.fspath(kernel), source)
        yield from _each_shape(source, home, shapes, config, target, timeout)
        return
    if config and len(source.kernels) > 1:
        raise InputError("--config is for one kernel; choose it with --kernel.")
    for one in source.with_launches().kernels:
        # Each shape takes two processes, and a capture may have thousands.
        listed = [called.shape for called in (one.shapes if shapes else one.shapes[:1])]
        # A program's kernels for the CPU are no less its own for a --target that names its GPU.
        where = (target or source.capture.target) * bool(one.triton)
        if one.error:
            step = CheckStep("declaration", StepStatus.FAILED, one.error)
            yield CheckResult(one.name, {}, None, where, None, False, [step], [_ALL_OTHERS])
            continue
        home = _home(one.reference, one.source) if one.reference else None
        rest = len(one.shapes) - len(listed)
        more = [f"{count(rest, 'other shape')}: Choose them with --shape."] * bool(rest)
        for result in _each_shape(one.source, home, listed, config, where, timeout):
            name = result.kernel if result.config else one.name
            yield replace(result, kernel=name, not_checked=[*result.not_checked, *more])


def _each_shape(
    source: KernelSource,
    home: Path | None,
    shapes: ShapeLike | Iterable[ShapeLike] | None,
    config: ConfigLike | None,
    target: str,
    timeout: float | str,
) -> Iterator[CheckResult]:
    lease = lease_for(source, shapes, timeout)
    [given] = configs_from([config]) if config else [{}]
    slots = {slot.target.kind: slot for slot in local_slots("", None)}
    # A library may ask about the GPU as it is imported, before its kernel can say what it runs on.
    guess = next(kind for kind in (*slots, "cuda") if kind != "cpu")
    slot = _slot_for(Target.parse(target), slots) if target else _usual_slot(guess, slots)
    choices = () if target else tuple(slots)
    for shape in lease.shapes:
        request = DryRunRequest(source.entry, shape, given, lease.timeout_s, slot.target, False)
        first = _read(replace(request, choices=choices), slot, source, home)
        if choices and first.declared:
            kind, choices = preferred_kind(first.declared.devices, choices), ()
            if kind != slot.target.kind:
                slot = _usual_slot(kind, slots)
                first = _read(request, slot, source, home)
        yield _result(request, first, slot, source, home)


def profile(kernel: str | Kernel, plan: BenchPlan, calls: int | None) -> CheckResult:
    """Checks and warms up the plan's first config, and then calls it for a profiler to watch."""
    (shape, entrants), *others = plan.fields
    if others or any("config 2" in entrant.labels for entrant in entrants):
        raise InputError("--profile runs one config for one shape.")
    slot, home = plan.device.slot, _home(kernel, plan.source)
    config = {} if DEFAULT in entrants[0].labels else entrants[0].config
    request = DryRunRequest(
        plan.source.entry, shape.space.shape, config, None, slot.target, True, (), None, True, calls
    )
    return _result(request, _read(request, slot, plan.source, home), slot, plan.source, home)


def _usual_slot(kind: str, slots: dict[str, Slot]) -> Slot:
    target = slots[kind].target if kind in slots else Target.parse(_USUAL_TARGETS[kind])
    return _slot_for(target, slots)


def _slot_for(target: Target, slots: dict[str, Slot]) -> Slot:
    """A target that is not here has no model's name. Nothing is timed, so no core is pinned."""
    here = slots.get(target.kind)
    if here and target.arch in ("", here.target.arch):
        return replace(here, cores=())
    return Slot("host", target)


def _home(kernel: str | Kernel, source: KernelSource) -> Path | None:
    """The folder of the kernel's own file."""
    if not source.bundle:
        return None
    if isinstance(kernel, str):
        file = kernel.removesuffix(f":{source.entry}")
    else:
        build = inspect.unwrap(kernel.build)
        file = getattr(build, "declared_in", getattr(build, "__globals__", {}))["__file__"]
    return Path(file).expanduser().absolute().parent


def _read(request: DryRunRequest, slot: Slot, source: KernelSource, home: Path | None) -> DryRun:
    """The process that reads and compiles never sees the device."""
    request = replace(request, target=slot.target, present=bool(slot.target.device))
    return DryRun(request, Slot("builder", slot.target, slot.cores), source.bundle, home)


def _result(
    request: DryRunRequest, first: DryRun, slot: Slot, source: KernelSource, home: Path | None
) -> CheckResult:
    target, declared = slot.target, first.declared or Declared(source.entry, ())
    found = {step.name: step for step in first.steps}
    if "inputs" in found and found["inputs"].status is StepStatus.OK:
        del found["inputs"]  # That process only watched it read the shape.
        request = replace(request, target=target, present=bool(target.device), declared=declared)
        with locked(slot):
            second = DryRun(request, slot, source.bundle, home)
        for step in second.steps:
            if step.name != "declaration" or step.status is not StepStatus.OK:
                found[step.name] = step
        if all(_has_failed(found.get(name)) for name in ("inputs", "compile")):
            del found["compile"]  # It calls inputs() too, and has met the same error.
    steps = _in_order(declared, found)
    return CheckResult(
        declared.name,
        request.shape if declared.shape is None else declared.shape,
        declared.config,
        f"{target.kind}:{target.arch}",
        target.device or None,
        not any(map(_has_failed, steps)),
        steps,
        _not_checked(steps, target, declared),
    )


def _has_failed(step: CheckStep | None) -> bool:
    return step is not None and step.status is StepStatus.FAILED


def _in_order(declared: Declared, found: dict[str, CheckStep]) -> list[CheckStep]:
    """A step that was never reached is put down to the last one before it that did not pass."""
    steps, why = [], ""
    for name in declared.steps or found:
        if name not in found and name in ("compile", "build"):
            why = declared.obstacle or why
        steps.append(step := found.get(name) or CheckStep(name, StepStatus.UNCHECKED, why))
        if name in found and step.status is not StepStatus.OK:
            why = f"The step {name!r} failed." if _has_failed(step) else step.message
    return steps


def _not_checked(steps: list[CheckStep], target: Target, declared: Declared) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for step in steps:
        if step.status is StepStatus.UNCHECKED:
            by_reason.setdefault(step.message, []).append(step.name)
    lines = [f"{', '.join(names)}: {reason}" for reason, names in by_reason.items()]
    if not declared.steps:
        return [_ALL_OTHERS]
    if not target.device and target.kind in _UNSEEN:
        if "compile" not in declared.steps:
            lines.append("compiling for the device: The kernel declares no compile=.")
        lines.append(f"{_UNSEEN[target.kind]}: No {target.kind}:{target.arch} device is here.")
    if declared.is_captured:
        lines.append("capture in a CUDA graph: `bench` and `tune` try that, on the GPU.")
    return [*lines, "other configs: `tune` checks each one that it tries."]
