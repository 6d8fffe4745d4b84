"""The first process of a dry run: reads the declaration and compiles, as a builder would."""

import base64
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tilewright_core.errors import InputError
from tilewright_core.kernel import Kernel, as_listed, program_of
from tilewright_core.space import completed, ignored
from tilewright_core.trial import ShapeDescription, Status
from tilewright_core.unreferenced import unfit_default
from tilewright_core.values import Config, Shape
from tilewright_core.wording import count
from tilewright_worker.child import loading
from tilewright_worker.child.blame import (
    CheckedConfig,
    CheckedShape,
    MissingShapeKey,
    on_the_config,
)
from tilewright_worker.dry_run import tracebacks
from tilewright_worker.dry_run.messages import Declared, DryRunRequest, preferred_kind
from tilewright_worker.dry_run.recorder import StepRecorder
from tilewright_worker.frontends.gpu import impersonate, resource_use
from tilewright_worker.frontends.gpu.properties import GpuProperties
from tilewright_worker.sandbox import gpu_records
from tilewright_worker.sandbox.faults import HostError
from tilewright_worker.timers import timing_mode

_RESOURCES = {
    "registers": "registers",
    "spill_bytes": "bytes spilled",
    "shared_bytes": "bytes of shared memory",
}


def imported(request: DryRunRequest, recorder: StepRecorder) -> Kernel:
    try:
        if request.path:
            return loading.load_file(Path(request.path), request.entry)
        return loading.load_built_in(request.entry, request.target.kind)[0]
    except InputError as error:
        if not tracebacks.of_error(error):  # The file is sound, and has no such kernel.
            recorder.refuse(error)
        raise


def read_and_compile(request: DryRunRequest, recorder: StepRecorder) -> None:
    with recorder.step("declaration"):
        if request.target.kind in ("cuda", "hip"):
            real = gpu_records.load(request.target) if request.present else None
            impersonate(request.target, properties=GpuProperties(**real) if real else None)
        kernel, kind = imported(request, recorder), request.target.kind
        recorder.declare(declared := Declared(kernel.name, kernel.devices))
        if request.choices and preferred_kind(kernel.devices, request.choices) != kind:
            return
        if kind not in kernel.devices:
            runs_on = " or ".join(kernel.devices)
            recorder.refuse(InputError(f"{kernel.name} runs on {runs_on}, not on {kind}."))
        timing_mode(kernel, request.target)
        declared = _declare(replace(kernel, inputs=lambda *_: None), request, recorder)
    if not (recorder.passed and declared.steps):
        return
    with recorder.step("inputs", stands_in=not request.present):
        declared = _declare(replace(kernel, inputs=partial(_read_keys, kernel)), request, recorder)
    if "inputs" in recorder.passed and kernel.compile and not declared.obstacle:
        with recorder.step("compile"):
            _compile(kernel, declared, request, recorder)


def _read_keys(kernel: Kernel, shape: Shape, rng: Any) -> None:
    """Only how it spells the shape's keys matters yet. The other process judges `inputs`."""
    try:
        kernel.inputs(shape, rng)
    except MissingShapeKey:
        raise
    except Exception:
        pass


def _declare(kernel: Kernel, request: DryRunRequest, recorder: StepRecorder) -> Declared:
    try:
        [described] = loading.describe_shapes(kernel, [request.shape], request.target)
    except InputError as error:
        if not request.path:  # A built-in kernel's declaration is sound, so the shape is not.
            recorder.refuse(error)
        raise
    if not kernel.reference and (reason := unfit_default([described])):
        raise InputError(reason)
    recorder.declare(declared := _with_config(kernel, described, request, recorder))
    note = ignored(described.space, described.default, request.config)
    recorder.remark = _size(described) + (note and f". {note}")
    return declared


def _compile(
    kernel: Kernel, declared: Declared, request: DryRunRequest, recorder: StepRecorder
) -> None:
    assert declared.shape is not None and declared.config and declared.default
    used: dict[str, int] = {}
    try:
        with resource_use.noting(used):
            binary = default = _binary(kernel, declared.shape, declared.config, request)
    except HostError:
        if kernel.backend == "jax" and not program_of(kernel):
            recorder.declare(replace(declared, needs_binary=False))
        raise
    recorder.remark = ", ".join(
        f"{used[name]:,} {words}" for name, words in _RESOURCES.items() if name in used
    )
    if not kernel.reference and declared.config != declared.default:
        default = _binary(kernel, declared.shape, declared.default, request)
    recorder.declare(
        replace(
            declared,
            binary=binary,
            default_binary=None if kernel.reference else default,
            is_triton="triton" in sys.modules and not kernel.backend,
        )
    )


def _with_config(
    kernel: Kernel,
    described: ShapeDescription,
    request: DryRunRequest,
    recorder: StepRecorder,
) -> Declared:
    space, obstacle = described.space, ""
    try:
        config = completed(space, described.default, request.config)
    except InputError as error:
        recorder.refuse(error)
    if broken := space.broken_by(config):
        if request.config:
            recorder.refuse(InputError(f"The config breaks the constraint {broken!r}."))
        obstacle = (
            f"For this shape the default breaks the constraint {broken!r}. "
            "Name another config with --config."
        )
    steps = {
        "declaration": True,
        "inputs": True,
        "reference": kernel.reference,
        "compile": kernel.compile,
        "build": True,
        "run": True,
        "compare": True,
        "baseline": kernel.baseline and not request.profile,
        "profile": request.profile,
    }
    return Declared(
        kernel.name,
        kernel.devices,
        steps=tuple(name for name, applies in steps.items() if applies),
        shape=space.shape,
        config=config,
        default=described.default,
        obstacle=obstacle,
        needs_binary=kernel.compile is not None,
        is_captured=timing_mode(kernel, request.target).startswith("graph"),
    )


def _size(described: ShapeDescription) -> str:
    space = described.space
    size = space.combinations
    configs = count(size, "config") if size < 10**12 else "Over 10^12 configs"
    return configs + " before constraints" * bool(space.rules)


def _binary(kernel: Kernel, shape: Shape, config: Config, request: DryRunRequest) -> str:
    assert kernel.compile
    listed = as_listed(kernel, shape, config, request.target)
    with on_the_config(Status.COMPILE_ERROR):
        binary = kernel.compile(CheckedShape(shape), CheckedConfig(listed), request.target)
    if not isinstance(binary, bytes):
        raise InputError(f"compile= must return bytes, not {type(binary).__name__}.")
    return base64.b64encode(binary).decode()
