"""Each instruction's time, from a trace of JAX's profiler or from an HloExecutionProfileData."""

import gzip
import math
import statistics
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from tilewright_core.errors import InputError
from tilewright_model.graph import traces
from tilewright_model.graph.estimating.schedule import Schedule
from tilewright_model.graph.program import Graph
from tilewright_proto import hlo_pb2, xplane_pb2

MAX_BYTES = 512 * 2**20
"""After decompression."""
_MIN_MATCH = 0.9
"""The share of a profile's instructions that the module must have, to be the one profiled."""


def attach(graph: Graph, path: Path, clock_ghz: float | None = None) -> Graph:
    """The graph with `node_times_ns`. `path` is a file, or the folder that a trace was saved in."""
    check_clock(clock_ghz)
    try:
        times_ns = _times_ns(graph, _contents(path), clock_ghz)
    except InputError as error:
        raise InputError(f"The profile {path} cannot be used. {error}") from None
    found = [times_ns.get(instruction.name, math.nan) for instruction in graph.instructions]
    return replace(graph, node_times_ns=np.array(found))


def check_clock(clock_ghz: float | None) -> None:
    if clock_ghz is not None and not 1e-3 <= clock_ghz <= 100:
        raise InputError(f"--clock-ghz is in GHz, such as 2.4; {clock_ghz:g} is no clock rate.")


def _contents(path: Path) -> bytes:
    try:
        if path.is_dir():
            found = sorted(path.rglob("*.xplane.pb")) or sorted(path.rglob("*.trace.json*"))
            if len(found) != 1:
                raise InputError(f"The folder holds {len(found)} traces; name the file of one.")
            path = found[0]
        if path.exists() and not path.is_file():
            raise InputError("It is not a file or a folder.")
        with path.open("rb") as file:
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            too_large = path.stat().st_size > MAX_BYTES
            data = b"" if too_large else (gzip.open(file) if zipped else file).read(MAX_BYTES + 1)  # noqa: SIM115
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("It is a gzip file that is cut off or damaged.") from None
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None
    if too_large or len(data) > MAX_BYTES:
        raise InputError(f"It is over the limit of {MAX_BYTES >> 20} MiB; trace fewer steps.")
    return data


def _times_ns(graph: Graph, data: bytes, clock_ghz: float | None) -> dict[str, float]:
    # A proto that starts with a field of 91 or 123 bytes also starts with a line end and a bracket.
    if (
        data.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] in (b"{", b"[")
        and b"\x12" not in data[:999]
    ):
        return _from_events(graph, traces.from_json(data))
    # Both messages begin with a nested one, but only the counters have a field 2 of numbers.
    try:
        profile = hlo_pb2.HloExecutionProfileData.FromString(data)
        if profile.profile_counters and profile.printer_data.computation_infos:
            return _from_counters(graph, profile, clock_ghz)
    except DecodeError:
        pass
    try:
        space = xplane_pb2.Space.FromString(data)
    except DecodeError:
        raise InputError("It is cut off, or is no trace and no HloExecutionProfileData.") from None
    return _from_events(graph, traces.from_xspace(space))


def _from_counters(
    graph: Graph, profile: hlo_pb2.HloExecutionProfileData, clock_ghz: float | None
) -> dict[str, float]:
    if clock_ghz is None:
        raise InputError("It counts clock cycles; give the device's clock rate with --clock-ghz.")
    times_ns, counters = {}, profile.profile_counters
    for computation in profile.printer_data.computation_infos:
        for info in computation.instruction_infos:
            name = traces.instruction_name(info.short_name or info.long_name)
            if not 0 <= info.profile_index < len(counters) or counters[info.profile_index] < 0:
                raise InputError(f"It has no usable counter for {name!r:.60}.")
            if cycles := counters[info.profile_index]:
                times_ns[name] = cycles / clock_ghz
    _check_match(graph, times_ns)
    return times_ns


def _from_events(graph: Graph, events: Sequence[traces.Event]) -> dict[str, float]:
    events = _of_module(graph, events)
    runs: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for event in events:
        runs[event.instruction][event.run] += event.duration_ns
    _check_match(graph, runs)
    if all(event.run for event in events):
        # The median passes over the first run's cold caches, and a run that the trace cut short.
        return {name: statistics.median(times.values()) for name, times in runs.items()}
    # With no mark of the run, most instructions' events tell how many runs there were.
    counts, executions = Counter(event.instruction for event in events), Schedule(graph).executions
    repeats = [
        counts[instruction.name] / count
        for instruction, count in zip(graph.instructions, executions, strict=True)
        if instruction.name in counts and count == 1
    ]
    steps = min(statistics.multimode(repeats), default=1)
    return {name: sum(times.values()) / steps for name, times in runs.items()}


def _of_module(graph: Graph, events: Sequence[traces.Event]) -> Sequence[traces.Event]:
    programs: defaultdict[tuple[str, str], list[traces.Event]] = defaultdict(list)
    for event in events:
        if event.module in ("", graph.name):
            programs[event.module, event.program].append(event)
    if events and not programs:
        modules = ", ".join(sorted({event.module[:60] for event in events})[:10])
        raise InputError(f"It has no run of {graph.name}, only of: {modules}.")
    names = {instruction.name for instruction in graph.instructions}
    fitting = [own for own in programs.values() if all(e.instruction in names for e in own)]
    if len(fitting) > 1:
        raise InputError(
            f"It has runs of {len(fitting)} programs that could each be {graph.name}; "
            "trace one at a time."
        )
    return fitting[0] if fitting else [event for own in programs.values() for event in own]


def _check_match(graph: Graph, timed: Mapping[str, object]) -> None:
    if not timed:
        raise InputError("It holds no instruction's time.")
    strangers = sorted(set(timed) - {instruction.name for instruction in graph.instructions})
    if len(strangers) > (1 - _MIN_MATCH) * len(timed):
        raise InputError(
            f"It times instructions that {graph.name} lacks, such as {strangers[0]!r:.60}. "
            "A profile goes with the compiled module, not the one that JAX lowers."
        )
