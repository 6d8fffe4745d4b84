"""Merges the files of all of a program's processes into one `Capture`."""

import json
import os
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tilewright_core.capture import folder as layout
from tilewright_core.capture import records
from tilewright_core.capture.encoding import decode
from tilewright_core.capture.kernels import Capture, DeclaredKernel, TritonKernel
from tilewright_core.capture.keying import key_of
from tilewright_core.errors import InputError, InvalidConfig
from tilewright_core.files import read_past
from tilewright_core.values import Value, canonical

_MAX_KEYS = 8192
"""Of one kernel, the most frequent."""


def read(path: str | os.PathLike[str]) -> Capture:
    """A program may still be writing it. Raises `InputError` if it is damaged or too new."""
    folder = Path(path).expanduser().absolute()
    layout.check(folder)
    merged = _Merged(folder)
    try:
        return merged.capture()
    except (KeyError, ValueError, IndexError, TypeError, InvalidConfig) as error:
        raise InputError(
            f"{folder} is damaged: its records do not fit together ({error!s:.80}). Capture again."
        ) from None


class _Merged:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._notes: defaultdict[str, list[str]] = defaultdict(list)
        self._calls: Counter[str] = Counter()
        # Counts come first: each is written after its record, which is then sure to be read.
        for path in sorted(folder.glob("*.counts")):
            self._count(path)
        self._kernels: dict[str, records.KernelRecord | records.DeclaredRecord] = {}
        self._spaces: dict[str, records.SpaceRecord] = {}
        self._launches: defaultdict[str, dict[str, records.LaunchRecord]] = defaultdict(dict)
        self._shapes: defaultdict[str, dict[str, dict[str, Value]]] = defaultdict(dict)
        self._choices: dict[tuple[str, str], dict[str, Value]] = {}
        self._shared: set[str] = set()
        self._machine = records.MachineRecord("", "")
        for path in sorted(folder.glob("*.log")):
            for record in self._records(path):
                self._add(record)

    def _count(self, path: Path) -> None:
        data = read_past(path, layout.MAX_LOG_BYTES)
        if len(data) % layout.PAGE_BYTES:
            self._notes[""].append(f"{path.name} is cut short, so counts may be too low.")
        for id, calls in struct.iter_unpack("=QQ", data[: len(data) // 16 * 16]):
            if calls:
                self._calls[f"{id:016x}"] += calls

    def _records(self, path: Path) -> Iterator[Any]:
        *lines, rest = read_past(path, 2 * layout.MAX_LOG_BYTES).split(b"\n")
        if rest:
            self._notes[""].append(f"{path.name} is cut short. Its last record is left out.")
        kinds: Any = records.LogRecord
        for number, line in enumerate(lines, 1):
            try:
                yield decode(kinds, json.loads(line, parse_constant=int))
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{path}, line {number}, is damaged ({error!s:.120}). Capture again."
                ) from None

    def _add(self, record: Any) -> None:
        match record:
            case records.KernelRecord() | records.DeclaredRecord():
                self._kernels.setdefault(record.id, record)
            case records.SpaceRecord():
                self._spaces[record.id] = record
            case records.LaunchRecord(launch=launch):
                old = self._launches[record.kernel].get(launch.id)
                if old is None or launch.blind_spots() <= old.launch.blind_spots():
                    self._launches[record.kernel][launch.id] = record
            case records.ShapeRecord():
                self._shapes[record.kernel][record.id] = record.shape
            case records.ChoiceRecord():
                self._choices[record.kernel, canonical(record.lookup)] = record.config
            case records.SharedRecord():
                self._shared.add(record.kernel)
            case records.MachineRecord():
                self._machine = record
            case records.NoteRecord():
                self._notes[record.kernel].append(record.text)

    def capture(self) -> Capture:
        known = set(self._kernels).union(*self._launches.values(), *self._shapes.values())
        if lost := len(self._calls.keys() - known):
            self._notes[""].append(
                f"The capture is damaged: {lost:,} counted kernels or launches have no record."
            )
        names = self._names()
        kernels = [
            self._triton(record, names[id])
            if isinstance(record, records.KernelRecord)
            else self._declared(record, names[id])
            for id, record in self._kernels.items()
        ]
        kernels.sort(key=lambda kernel: (-kernel.calls, kernel.name))
        target, compiler = self._machine.target, self._machine.compiler
        return Capture(self._folder, tuple(kernels), target, compiler, self._said(""))

    def _said(self, kernel: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._notes[kernel]))

    def _names(self) -> dict[str, str]:
        """The shortest of each kernel's names that no other has."""
        forms = {}
        for id, record in self._kernels.items():
            if isinstance(record, records.DeclaredRecord):
                forms[id] = [record.reference.rpartition(":")[2]] * 3
                continue
            name = record.origin.qualname.rpartition(".")[2]
            forms[id] = [name, f"{record.origin.module}.{name}", f"{name}.{id[:6]}"]
        taken = [Counter(one[level] for one in forms.values()) for level in range(2)]
        return {
            id: next((one[level] for level in range(2) if taken[level][one[level]] == 1), one[2])
            for id, one in forms.items()
        }

    def _declared(self, record: records.DeclaredRecord, name: str) -> DeclaredKernel:
        shapes = [(shape, self._calls[id]) for id, shape in self._shapes[record.id].items()]
        shapes.sort(key=lambda entry: -entry[1])
        return DeclaredKernel(name, record.reference, tuple(shapes), self._calls[record.id])

    def _triton(self, kernel: records.KernelRecord, name: str) -> TritonKernel:
        grouped: defaultdict[str, list[records.LaunchRecord]] = defaultdict(list)
        for id, record in self._launches[kernel.id].items():
            counted = replace(record, launch=replace(record.launch, calls=self._calls[id]))
            grouped[canonical(record.lookup)].append(counted)
        keys = []
        for lookup, group in grouped.items():
            # The list may have changed between two runs. The later one's is the program's now.
            space = self._spaces[group[-1].space]
            group = [record for record in group if record.space == space.id]
            choice = self._choices.get((kernel.id, lookup))
            if key := key_of(group, space, choice, kernel.id in self._shared):
                keys.append(key)
            else:
                self._notes[kernel.id].append("no config suits all the launches of one key")
        keys.sort(key=lambda key: (-key.calls, str(key.shape["launches"])))
        del keys[_MAX_KEYS:]
        launches = [record.launch for record in self._launches[kernel.id].values()]
        if unknown := sorted({name for launch in launches for name in launch.unknown}):
            self._notes[kernel.id].append(
                f"the index values of {', '.join(unknown)} are unknown or too many to keep"
            )
        source = kernel.origin.source
        if source.get("problem") and not source.get("installed"):
            self._notes[kernel.id].append(str(source["problem"]))
            keys = []
        calls, notes = self._calls[kernel.id], self._said(kernel.id)
        blind = sum(self._calls[launch.id] for launch in launches if launch.unknown)
        return TritonKernel(
            name, kernel.origin, kernel.autotuned, tuple(keys), calls, len(launches), notes, blind
        )
