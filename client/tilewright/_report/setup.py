"""Measurements arranged for plotting: by version, device, toolchain and mode, then by shape."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tilewright._formats.base.reading import UNKNOWN_DEVICE
from tilewright._formats.dbcsr import kernels as dbcsr
from tilewright._io.figures import config_text, shared_keys, without_hashes
from tilewright_core import conditions, imported, libraries
from tilewright_core.answer import Answer
from tilewright_core.mode_choice import is_usual, mode_word, mode_words
from tilewright_core.record import Record
from tilewright_core.times import by_config
from tilewright_core.trial import Phase, Status
from tilewright_core.values import Shape, Value, canonical, format_values, shape_order

# Text with more values than this, nearly one for each config, is a label and no parameter.
_MAX_CATEGORIES = 12
_SHORT_SHAPE = 4


@dataclass(frozen=True, eq=False)
class ParameterColumn:
    name: str
    values: list[Value]
    """Numbers first, in order."""
    codes: NDArray[np.intp]
    """For each line, the place of its value; -1 where it has none."""
    inactive: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, dtype=np.intp))
    """The lines in which its value plays no part."""

    @property
    def is_numeric(self) -> bool:
        return not any(isinstance(value, str) for value in self.values)


@dataclass(frozen=True, eq=False)
class Setup:
    """Records that differ only in shape. Times compare only within one record."""

    records: tuple[Record, ...]
    variant: str = ""
    """What sets it apart from others of its kernel and device."""

    @property
    def subject(self) -> str:
        answer = self.records[0].answer
        device = f"on {answer.device}" * (answer.device != UNKNOWN_DEVICE)
        variant = self.variant and f"({self.variant})"
        return " ".join(filter(None, [answer.kernel, format_values(self.shared), device, variant]))

    @property
    def detail(self) -> str:
        answer = self.records[0].answer
        if self.is_imported:
            return f"imported from {answer.toolchain}"
        return f"version {answer.kernel_version[:8]}, {answer.timing} timing, {answer.toolchain}"

    @property
    def is_imported(self) -> bool:
        return self.records[0].answer.timing == imported.TIMING

    @cached_property
    def newest(self) -> str:
        return max(record.answer.measured_at or "" for record in self.records)

    @cached_property
    def _shown_shapes(self) -> list[Shape]:
        return without_hashes([record.answer.shape for record in self.records])

    @cached_property
    def shared(self) -> dict[str, str]:
        return shared_keys(self._shown_shapes)

    @cached_property
    def implied(self) -> dict[str, str]:
        """The keys of long shapes that tell nothing, with their one value or the key they equal."""
        shapes = self._shown_shapes
        keys = [key for key, _, _ in shape_order(shapes[0]) if key not in self.shared]
        found: dict[str, str] = {}
        seen: dict[tuple[Value | None, ...], str] = {}
        for key in keys if len(keys) > _SHORT_SHAPE and len(shapes) > _SHORT_SHAPE else ():
            values = tuple(shape.get(key) for shape in shapes)
            if len(set(values)) == 1:
                found[key] = str(values[0])
            elif seen.setdefault(values, key) != key and key not in ("m", "n", "k"):
                found[key] = seen[values]
        return found

    @cached_property
    def labels(self) -> list[str]:
        left_out = self.shared.keys() | self.implied.keys()
        shapes = self._shown_shapes
        return [_label({k: v for k, v in shape.items() if k not in left_out}) for shape in shapes]

    @cached_property
    def times(self) -> list[dict[str, float]]:
        """For each shape, one time in nanoseconds for each config that ran, by its JSON."""
        return [_times(record) for record in self.records]

    @cached_property
    def groups(self) -> NDArray[np.intp]:
        """The arrays here have a line for each entry of `times`. This is each line's shape."""
        return np.repeat(np.arange(len(self.records)), [len(times) for times in self.times])

    @cached_property
    def times_ns(self) -> NDArray[np.float64]:
        return np.array([time_ns for times in self.times for time_ns in times.values()])

    @cached_property
    def least_ns(self) -> NDArray[np.float64]:
        """For each shape; NaN where nothing ran."""
        return np.array([min(times.values(), default=math.nan) for times in self.times])

    @cached_property
    def configs(self) -> dict[str, dict[str, Value]]:
        texts = dict.fromkeys(text for times in self.times for text in times)
        return {text: json.loads(text) for text in texts}

    @cached_property
    def parameters(self) -> list[ParameterColumn]:
        """Those that take more than one value."""
        places = {text: place for place, text in enumerate(self.configs)}
        lines = np.array([places[text] for times in self.times for text in times], dtype=np.intp)
        varied = columns(list(self.configs.values()))
        kept = [
            parameter
            for parameter in varied
            if parameter.is_numeric
            or len(parameter.values) <= max(_MAX_CATEGORIES, len(places) / 2)
        ]
        idle: dict[str, list[int]] = {p.name: [] for p in varied}
        if any(record.conditions for record in self.records):
            texts = (text for times in self.times for text in times)
            for line, (shape, text) in enumerate(zip(self.groups, texts, strict=True)):
                for name in inactive(self.records[shape], self.configs[text]) & idle.keys():
                    idle[name].append(line)
        return [
            ParameterColumn(p.name, p.values, p.codes[lines], np.array(idle[p.name], dtype=np.intp))
            for p in kept or varied
            if len(idle[p.name]) < len(lines)
        ]

    def time_of(self, shape: int, config: dict[str, Value] | None) -> float | None:
        times = self.times[shape]
        if text := self._texts.get(canonical(config)):
            return times.get(text)
        return next((time for text, time in times.items() if self.configs[text] == config), None)

    def is_config(self, configs: Iterable[dict[str, Value] | None]) -> NDArray[np.bool_]:
        """Marks the line of one config for each shape."""
        wanted = (self._texts.get(canonical(config)) for config in configs)
        marks = [
            text == one for times, one in zip(self.times, wanted, strict=True) for text in times
        ]
        return np.array(marks, dtype=bool)

    @cached_property
    def _texts(self) -> dict[str, str]:
        """PostgreSQL spells JSON its own way, so the text of each config that is named is found."""
        named = [c for r in self.records for c in (r.answer.config, r.default) if c is not None]
        wanted = {frozenset(config.items()) for config in named}
        return {
            canonical(config): text
            for text, config in self.configs.items()
            if frozenset(config.items()) in wanted
        }


def arrange(records: Iterable[Record]) -> list[Setup]:
    """Newest first."""
    groups: dict[tuple[str, ...], list[Record]] = {}
    for record in records:
        a = record.answer
        if a.config is not None or record.results:
            key: tuple[str, ...] = a.kernel, a.kernel_version, a.device, a.toolchain, a.timing
            groups.setdefault(key, []).append(record)
    peers: dict[tuple[str, str], list[tuple[str, ...]]] = {}
    for key in groups:
        peers.setdefault((key[0], key[2]), []).append(key)
    setups = [
        Setup(
            tuple(sorted(group, key=lambda record: shape_order(record.answer.shape))),
            _variant(key, peers[key[0], key[2]]),
        )
        for key, group in groups.items()
    ]
    return sorted(setups, key=lambda setup: setup.newest)[::-1]


def _variant(key: tuple[str, ...], peers: list[tuple[str, ...]]) -> str:
    if key[4] == imported.TIMING:
        return f"from {key[3]}" * (len(peers) > 1)
    tuned = [peer for peer in peers if peer[4] != imported.TIMING]
    parts = [f"version {key[1][:8]}"] * any(peer[1] != key[1] for peer in tuned)
    tools = [re.split(r", | (?=\[)", peer[3]) for peer in (key, *tuned)]
    parts += [tool for tool in tools[0] if not all(tool in others for others in tools)]
    modes = {peer[4] for peer in tuned}
    if len(modes) > 1 or not is_usual(key[4]):
        word = mode_word(key[4])
        parts.append(f"{word if word in mode_words(modes) else key[4]} timing")
    return ", ".join(filter(None, parts))


def columns(mappings: list[dict[str, Value]]) -> list[ParameterColumn]:
    """The keys that vary among shapes or configs, with a line for each of those."""
    found = []
    for name in sorted({name for mapping in mappings for name in mapping}):
        cells = [mapping.get(name) for mapping in mappings]
        if len(distinct := set(cells)) > 1:
            present = (value for value in distinct if value is not None)
            values = sorted(present, key=lambda value: (isinstance(value, str), value))
            places: dict[Value | None, int] = {value: code for code, value in enumerate(values)}
            found.append(
                ParameterColumn(name, values, np.array([places.get(c, -1) for c in cells]))
            )
    return found


def config_label(config: dict[str, Value] | None) -> str:
    """An AutoHeuristic `choice` with tile sizes beside it only says them again."""
    shown = dict(config or {})
    if len(shown) > 1 and str(shown.get("choice")).startswith("type="):
        del shown["choice"]
    return config_text(shown)


def inactive(record: Record, config: dict[str, Value]) -> set[str]:
    found = conditions.inactive(record.conditions, record.answer.shape, config)
    return {one.parameter for one in found}


def changes(before: dict[str, Value], record: Record) -> str:
    """What leads to the record's winner. A parameter that is inactive in that is no change."""
    after = record.answer.config or {}
    return " ".join(
        f"{key}={before.get(key, 'none')}→{after.get(key, 'none')}"
        for key in sorted((before.keys() | after.keys()) - inactive(record, after))
        if before.get(key) != after.get(key)
    )


def speed_up(answer: Answer) -> float | None:
    """Only a confirmed one: the best so far of a search may be luck."""
    if not answer.confirmed:
        return None
    return 1.0 if answer.is_default else answer.speedup


def gflops(record: Record) -> float | None:
    answer, flops = record.answer, record.flops
    if answer.toolchain == dbcsr.TOOL and answer.median_ns:
        m, n, k = (int(answer.shape[key]) for key in "mnk")
        return dbcsr.gflops_of((m, n, k), answer.median_ns)
    return flops / answer.median_ns if flops and answer.median_ns else None


def gigabytes_per_s(record: Record) -> float | None:
    time_ns = record.answer.median_ns
    return record.bytes / time_ns if record.bytes and time_ns else None


def _label(shape: dict[str, Value]) -> str:
    if shape.keys() == set("mnk"):
        return "\N{MULTIPLICATION SIGN}".join(str(shape[key]) for key in "mnk")
    return ", ".join(f"{key}={value}" for key, _, value in shape_order(shape)) or "the program"


def _times(record: Record) -> dict[str, float]:
    """As in an export, what ran with other libraries than the last confirmation is left out."""
    rows = [row for row in record.results if row.status != Status.LOST]
    last = next((row for row in reversed(rows) if row.phase == Phase.CONFIRM), None)
    used = (last and json.loads(last.libraries_json)) or {}
    texts = {row.libraries_json for row in rows}
    stale = {text for text in texts if libraries.changed(json.loads(text) or {}, used)}
    found = by_config((row.config_json, row) for row in rows if row.libraries_json not in stale)
    return {text: one.time_ns for text, one in found.items() if one.time_ns}
