"""The compile stage by itself, on this host's cores."""

import os
import queue
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from tilewright._io.durations import seconds
from tilewright._io.shapes import ShapeLike, shapes_from
from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.errors import InputError
from tilewright_core.job import JobRequest
from tilewright_core.kernel import Kernel
from tilewright_core.target import Target
from tilewright_core.trial import Lease, Phase, Status, TrialKind
from tilewright_core.values import Value, canonical, format_values
from tilewright_model import policy
from tilewright_model.problem import Problem
from tilewright_worker.agent.builder import LocalBuilder
from tilewright_worker.agent.runner import describe_here
from tilewright_worker.devices import discovery
from tilewright_worker.sandbox.faults import Fault


@dataclass(frozen=True)
class CompileOutcome:
    shape: dict[str, Value]
    config: dict[str, Value]
    status: Status
    message: str
    build_s: float
    registers: int | None = None
    """A thread's. Like the next two, the largest of the config's kernels, and None if unknown."""
    spill_bytes: int | None = None
    """A thread's."""
    shared_bytes: int | None = None
    """A block's, static and dynamic together."""


@dataclass(frozen=True)
class Compilation:
    outcomes: list[CompileOutcome]
    notes: list[str]
    """One on each shape that has no config."""

    @property
    def complete(self) -> bool:
        """Whether some config compiled for every shape."""
        fitted = {canonical(one.shape) for one in self.outcomes if one.status == Status.OK}
        return not self.notes and all(canonical(one.shape) in fitted for one in self.outcomes)


def compile_configs(
    kernel: str | Kernel,
    shapes: ShapeLike | Iterable[ShapeLike],
    target: str,
    *,
    trials: int = 10,
    timeout: float | str = 120,
    seed: int = 0,
    builders: int | None = None,
) -> list[CompileOutcome]:
    """Compiles configs for a device that need not be here, as `tilewright compile` does.

    Args:
        kernel: A declared kernel, `"file.py:function"`, or a built-in name.
        shapes: As `tune` takes them.
        target: Such as `"cuda:90"`, `"hip:gfx942"`, `"tpu:v5e"` or `"cpu"`.
        trials: Configs per shape: the default, then random ones.
        timeout: The limit for one config.
        seed: Seeds the choice of configs.
        builders: How many are compiled at once. By default one per core.
    """
    compiled = compile_all(
        KernelSource.of(kernel),
        shapes,
        target,
        trials=trials,
        timeout=timeout,
        seed=seed,
        builders=builders,
        progress=lambda done, total: None,
    )
    for note in compiled.notes:
        warnings.warn(note, stacklevel=2)
    return compiled.outcomes


def compile_all(
    source: KernelSource,
    shapes: ShapeLike | Iterable[ShapeLike],
    target_text: str,
    *,
    trials: int,
    timeout: float | str,
    seed: int,
    builders: int | None,
    progress: Callable[[int, int], None],
) -> Compilation:
    """For each shape, the default and then random configs. `progress` takes done and total."""
    request = JobRequest(
        entry=source.runnable_entry(),
        shapes=tuple(shapes_from(shapes)),
        trials=trials,
        timeout_s=seconds(timeout),
        seed=seed,
    )
    request.validate()
    target = Target.parse(target_text)
    cores = discovery.cpu_slots()
    if target.kind == "cpu" and not target.arch:
        target = cores[0].target
    description = describe_here(target, source.entry, source.bundle, request.shapes)
    if not description.compiles:
        raise InputError(
            f"{description.name} declares no compile=, so it has no such stage to run."
        )
    work, notes = [], []
    for described in description.shapes:
        space, default = described.space, described.default
        first = [default] if space.allows(default) else []
        problem = Problem(space, pending=tuple(first), seed=request.seed)
        picks = policy.propose(problem, trials - len(first), "random").picks
        work += [(space.shape, config) for config in first + [pick.config for pick in picks]]
        if not first and not picks:
            notes.append(f"{format_values(space.shape)}: no config meets the constraints.")

    key = source.bundle.address if source.bundle else ""
    lease = Lease(0, 0, TrialKind.SEARCH, source.entry, key, (), request.timeout_s, 0.0)
    idle: queue.SimpleQueue[LocalBuilder] = queue.SimpleQueue()
    stopping = threading.Event()

    def build(item: tuple[dict[str, Value], dict[str, Value]]) -> CompileOutcome:
        (shape, config), builder, started = item, idle.get(), time.monotonic()
        try:
            binary = builder.compile(replace(lease, shapes=(shape,)), config)
            return CompileOutcome(
                shape, config, Status.OK, "", binary.build_s, **builder.resources()
            )
        except (Fault, InputError) as error:
            if isinstance(error, InputError) and item is work[0]:
                raise
            fault = Fault.of_one_config(error)
            message = fault.measurement(config, Phase.SEARCH, request.timeout_s).message
            spent_s, used = time.monotonic() - started, builder.resources()
            return CompileOutcome(shape, config, fault.status, message, spent_s, **used)
        finally:
            idle.put(builder)

    outcomes: list[CompileOutcome] = []
    count = max(1, min(builders or len(cores), len(work)))
    with ExitStack() as stack:
        for i in range(count):
            slot = replace(cores[i % len(cores)], target=target)
            builder = LocalBuilder(slot, os.environ, source.fetch, stopping)
            idle.put(stack.enter_context(closing(builder)))
        pool = ThreadPoolExecutor(count)
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(stopping.set)
        for outcome in pool.map(build, work):
            outcomes.append(outcome)
            progress(len(outcomes), len(work))
    return Compilation(outcomes, notes)
