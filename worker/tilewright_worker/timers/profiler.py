"""The time that a JAX call keeps its device busy, from the profiler. Dispatch is left out."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax

from tilewright_core.trial import Status
from tilewright_worker.sandbox.faults import Fault
from tilewright_worker.timers import Call
from tilewright_worker.timers.wall_awaited import AwaitedWallTimer

Span = tuple[float, float]

_LINES = {"gpu": ("/device:GPU:", "Stream #"), "tpu": ("/device:TPU:", "XLA Modules")}
"""How the names of the planes and lines begin. A device's other lines repeat the same work."""


class ProfilerTimer(AwaitedWallTimer):
    """A trace is dear to start and stop, so one holds all of a sample's calls."""

    plain, most_repeats = False, 32

    def time_ns(self, call: Call, repeats: int, reset: Call | None) -> float:
        self.vet(call, reset)
        if repeats > 1:
            jax.block_until_ready(call())  # The config before this one has had the caches.
        if reset:  # It runs on the device too, so it must stay out of the trace.
            reset()
            repeats = 1
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level, options.host_tracer_level = 0, 1
        options.enable_hlo_proto, options.raise_error_on_start_failure = False, True
        with tempfile.TemporaryDirectory() as folder:
            with jax.profiler.trace(folder, profiler_options=options):
                for _ in range(repeats):
                    jax.block_until_ready(call())
            [path] = Path(folder).rglob("*.xplane.pb")
            trace = jax.profiler.ProfileData.from_file(str(path))
        if reset:
            reset()
        if not (total_ns := busy_ns(trace, jax.default_backend())):
            raise Fault(
                Status.INVALID,
                "JAX's profiler saw no work on the device. Either the call runs none there, or "
                "the profiler cannot trace it (a GPU needs CUPTI). --timing warm needs neither.",
                harmless=True,
            )
        return total_ns / repeats


def busy_ns(trace: Any, platform: str) -> float:
    if platform == "cpu":
        return _covered(_runs(trace))
    planes, lines = _LINES[platform]
    return _covered(
        (event.start_ns, event.end_ns)
        for plane in trace.planes
        if plane.name.startswith(planes)
        for line in plane.lines
        if line.name.startswith(lines)
        for event in line.events
    )


def _runs(trace: Any) -> list[Span]:
    """A CPU has no plane of its own. Its threads' operations say which run they belong to."""
    runs: dict[int, list[float]] = defaultdict(list)
    for line in (line for plane in trace.planes for line in plane.lines):
        for event in line.events:
            if (run := dict(event.stats).get("run_id")) is not None:
                runs[run] += event.start_ns, event.end_ns
    return [(min(times), max(times)) for times in runs.values()]


def _covered(spans: Iterable[Span]) -> float:
    """Work that overlaps counts once."""
    total, reached = 0.0, float("-inf")
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
