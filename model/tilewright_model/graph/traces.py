"""The instructions' events in a trace of JAX's profiler, read without JAX."""

import json
import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tilewright_core.errors import InputError
from tilewright_proto import xplane_pb2

_TPU_LINE = "XLA Ops"
_END = "end: "
_NAME = re.compile(r"\s*(?:ROOT\s+)?%?([^\s=]*)")


@dataclass(frozen=True)
class Event:
    instruction: str
    start_ns: float
    duration_ns: float
    module: str = ""
    program: str = ""
    """Tells apart modules of one name, such as a function compiled for two shapes."""
    run: str = ""
    on_device: bool = False


def instruction_name(text: str) -> str:
    """From a bare name, or from the instruction's whole line."""
    found = _NAME.match(text)
    return found[1] if found else ""


def from_xspace(space: xplane_pb2.Space) -> list[Event]:
    return _finished(event for plane in space.planes for event in _plane_events(plane))


def from_json(data: bytes) -> list[Event]:
    try:
        document = json.loads(data)
        return _finished(
            _json_events(document["traceEvents"] if isinstance(document, dict) else document)
        )
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError):
        raise InputError("It is cut off, or is not a trace in Chrome's JSON format.") from None


def _plane_events(plane: xplane_pb2.Plane) -> Iterator[Event]:
    names = {key: kind.name for key, kind in plane.stat_kinds.items()}

    def read(stats: Iterable[xplane_pb2.Stat]) -> dict[str, object]:
        found: dict[str, object] = {}
        for stat in stats:
            if which := stat.WhichOneof("value"):
                value = getattr(stat, which)
                found[names.get(stat.kind, "")] = (
                    names.get(value) if which == "reference" else value
                )
        return found

    kinds = {key: (kind.name, read(kind.stats)) for key, kind in plane.event_kinds.items()}
    for line in plane.lines:
        for event in line.events:
            name, shared = kinds.get(event.kind, ("", {}))
            times_ns = line.start_ns + event.offset_ps / 1e3, event.duration_ps / 1e3
            yield from _event(name, shared | read(event.stats), plane.name, line.name, *times_ns)


def _json_events(entries: list[dict[str, Any]]) -> Iterator[Event]:
    titles = {
        (entry.get("pid"), entry.get("tid") if entry["name"] == "thread_name" else None): entry
        for entry in entries
        if entry.get("ph") == "M" and entry.get("name") in ("process_name", "thread_name")
    }
    for entry in entries:
        if entry.get("ph") == "X":
            places = ((entry.get("pid"), thread) for thread in (None, entry.get("tid")))
            plane, line = (titles[at]["args"]["name"] if at in titles else "" for at in places)
            times_ns = 1e3 * float(entry["ts"]), 1e3 * float(entry.get("dur", 0))
            yield from _event(entry["name"], entry.get("args", {}), plane, line, *times_ns)


def _event(
    name: str, stats: Mapping[str, object], plane: str, line: str, start_ns: float, time_ns: float
) -> Iterator[Event]:
    if not (0 <= time_ns < math.inf and math.isfinite(start_ns)):
        raise InputError(f"The event {name!r:.60} has no usable time.")
    if name.startswith(_END):
        yield Event(name, start_ns, time_ns)
    elif "hlo_op" in stats or line == _TPU_LINE:
        module, program = (str(stats.get(key, "")) for key in ("hlo_module", "program_id"))
        run = (
            f"{plane} {stats.get('device_ordinal')} {stats['run_id']}" if "run_id" in stats else ""
        )
        instruction = instruction_name(str(stats.get("hlo_op", name)))
        yield Event(instruction, start_ns, time_ns, module, program, run, "/device:" in plane)


def _finished(events: Iterable[Event]) -> list[Event]:
    """Where the CPU hands an instruction to a pool of threads, its event covers only the handing
    over, and a second event marks the end of the work."""
    ends: defaultdict[str, list[float]] = defaultdict(list)
    found = []
    for event in events:
        if event.instruction.startswith(_END):
            ends[event.instruction.removeprefix(_END)].append(event.start_ns)
        else:
            found.append(event)
    if on_device := [event for event in found if event.on_device]:
        return on_device
    for times in ends.values():
        times.sort()
    for i, event in enumerate(found):
        times = ends[event.instruction]
        if (place := bisect_left(times, event.start_ns)) < len(times):
            lasted_ns = times[place] - event.start_ns
            found[i] = replace(event, duration_ns=max(event.duration_ns, lasted_ns))
    return found
