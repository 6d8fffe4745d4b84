"""Builders on this host's cores for one target. Each child serves any number of kernels."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, repeat

from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.errors import InputError
from tilewright_core.job import JobRequest
from tilewright_core.target import Target
from tilewright_core.trial import Description, Lease, Phase, Status, TrialKind
from tilewright_core.values import Value, format_values
from tilewright_model import policy
from tilewright_model.problem import Problem
from tilewright_worker.agent.builder import LocalBuilder
from tilewright_worker.devices import discovery
from tilewright_worker.sandbox.faults import Fault

_Shapes = tuple[dict[str, Value], ...]


@dataclass(frozen=True)
class CompileOutcome:
    kernel: str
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


class Compilers:
    """`options` gives the trials, the timeout and the seed."""

    def __init__(
        self, target: str, sources: Sequence[KernelSource], options: JobRequest, count: int | None
    ) -> None:
        where, cores = Target.parse(target), discovery.cpu_slots()
        if where.kind == "cpu" and not where.arch:
            where = cores[0].target
        held = {source.bundle.address: source.bundle for source in sources if source.bundle}
        self._options, self._stopping = options, threading.Event()
        slots = (replace(cores[i % len(cores)], target=where) for i in range(count or len(cores)))
        self._all = [LocalBuilder(s, os.environ, held.__getitem__, self._stopping) for s in slots]
        # The one used last has a child already, so others start only when there is work for them.
        self._idle: queue.LifoQueue[LocalBuilder] = queue.LifoQueue()
        for builder in self._all:
            self._idle.put(builder)
        self._pool = ThreadPoolExecutor(len(self._all))

    def close(self) -> None:
        self._stopping.set()
        self._pool.shutdown(cancel_futures=True)
        for builder in self._all:
            builder.close()

    @contextmanager
    def _builder(self) -> Iterator[LocalBuilder]:
        builder = self._idle.get()
        try:
            yield builder
        finally:
            self._idle.put(builder)

    def _lease(self, source: KernelSource, shapes: _Shapes) -> Lease:
        bundle = source.bundle.address if source.bundle else ""
        timeout_s = self._options.timeout_s
        return Lease(0, 0, TrialKind.SEARCH, source.entry, bundle, shapes, timeout_s, 0.0)

    def describe(
        self, asked: Sequence[tuple[KernelSource, _Shapes]]
    ) -> list[Description | InputError]:
        def read(item: tuple[KernelSource, _Shapes]) -> Description | InputError:
            with self._builder() as builder:
                try:
                    return builder.describe(self._lease(*item))
                except InputError as error:
                    return error

        return list(self._pool.map(read, asked))

    def compile(
        self,
        kernels: Sequence[tuple[KernelSource, Description]],
        progress: Callable[[int, int], None],
        strict: bool,
    ) -> tuple[list[CompileOutcome], list[str]]:
        """Also gives a note on each shape that has no config.

        If `strict`, an error in the declaration that the first config meets is raised.
        """
        work: list[tuple[str, Lease]] = []
        notes = []
        for source, description in kernels:
            for described in description.shapes:
                space, default = described.space, described.default
                configs = [default] if space.allows(default) else []
                if more := (self._options.trials or 1) - len(configs):
                    problem = Problem(space, pending=tuple(configs), seed=self._options.seed)
                    configs += [one.config for one in policy.propose(problem, more, "random").picks]
                lease = self._lease(source, (space.shape,))
                work += [(description.name, replace(lease, configs=(one,))) for one in configs]
                if not configs:
                    name = f"{description.name} " * (not strict) + format_values(space.shape)
                    notes.append(f"{name}: no config meets the constraints.")
        outcomes: list[CompileOutcome] = []
        names, leases = [name for name, _ in work], [lease for _, lease in work]
        for outcome in self._pool.map(self._one, names, leases, chain([strict], repeat(False))):
            outcomes.append(outcome)
            progress(len(outcomes), len(work))
        return outcomes, notes

    def _one(self, name: str, lease: Lease, strict: bool) -> CompileOutcome:
        [shape], [config] = lease.shapes, lease.configs
        with self._builder() as builder:
            started, status, message = time.monotonic(), Status.OK, ""
            try:
                spent_s = builder.compile(lease, config).build_s
            except (Fault, InputError) as error:
                if strict and isinstance(error, InputError):
                    raise
                fault, spent_s = Fault.of_one_config(error), time.monotonic() - started
                status = fault.status
                message = fault.measurement(config, Phase.SEARCH, lease.timeout_s).message
            used = builder.resources()
        return CompileOutcome(name, shape, config, status, message, spent_s, **used)
