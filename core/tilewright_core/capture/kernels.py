"""A capture as it is read: kernels, their keys, and what a job needs of each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tilewright_core.capture.launch import Function, Integers, JitOrigin, Launch, Tensor, leaves
from tilewright_core.values import Value


@dataclass(frozen=True)
class KeySpace:
    """A key's space, in stored values. Every launch of the key has an effect for each config."""

    parameters: dict[str, tuple[Value, ...]]
    constraints: tuple[str, ...]
    default: dict[str, Value]
    """What the program ran: a plain launch's own values, or its autotuner's choice."""
    rivals: tuple[dict[str, Value], ...] = ()
    """The autotuner's list, less what it prunes. Empty for a plain kernel."""
    timed: bool = False
    """Whether the autotuner chose `default` by timing on a real device."""
    held: dict[str, str] = field(default_factory=dict)
    """Why a parameter is left alone, by its name."""


@dataclass(frozen=True)
class Key:
    """What one winner serves: the launches that look the same when it is looked up."""

    lookup: dict[str, Value]
    """What `run` finds a winner by."""
    shape: dict[str, Value]
    """As it is stored. Its entry `launches` is a digest of the launches' ids."""
    choices: KeySpace
    launches: tuple[Launch, ...]
    """The most frequent first. Those with unknown integers are left out if others have none."""
    calls: int = 0

    @property
    def runnable(self) -> bool:
        return not any(launch.unknown for launch in self.launches)

    @property
    def mean_bytes(self) -> float:
        """Of a launch's buffers."""
        sizes = [sum(b.size for b in one.buffers) * max(one.calls, 1) for one in self.launches]
        return sum(sizes) / sum(max(one.calls, 1) for one in self.launches)

    def contents(self) -> set[str]:
        """The names of the kept integers."""
        return {
            leaf.values.contents
            for leaf in self._leaves()
            if isinstance(leaf, Tensor) and isinstance(leaf.values, Integers)
        } - {""}

    def functions(self) -> list[JitOrigin]:
        found = {f.origin.identity: f.origin for f in self._leaves() if isinstance(f, Function)}
        return list(found.values())

    def _leaves(self) -> Iterator[object]:
        for launch in self.launches:
            yield from leaves(launch.original.arguments.values())


@dataclass(frozen=True)
class TritonKernel:
    name: str
    """The function's own, with its module or more where two would share it."""
    origin: JitOrigin
    autotuned: bool
    keys: tuple[Key, ...]
    """The most frequent first. Empty if none of its launches can be replayed."""
    calls: int = 0
    """All of its launches, with those that no key covers."""
    distinct: int = 0
    """How many different launches were kept."""
    notes: tuple[str, ...] = ()
    """Why some launches cannot be replayed."""
    unknown_calls: int = 0
    """Its launches with index values that are not known."""

    def kept_integers(self) -> list[str]:
        """The arguments whose contents the capture has."""
        launches = (launch for key in self.keys for launch in key.launches)
        return sorted(
            {
                name
                for launch in launches
                for name, argument in launch.original.arguments.items()
                for leaf in leaves([argument])
                if isinstance(leaf, Tensor)
                and isinstance(leaf.values, Integers)
                and leaf.values.contents
            }
        )

    @property
    def shapes(self) -> list[tuple[dict[str, Value], int]]:
        """Each stored shape with its calls."""
        return [(key.shape, key.calls) for key in self.keys]


@dataclass(frozen=True)
class DeclaredKernel:
    """One that the program asked `tw.tuned` for."""

    name: str
    reference: str
    """As a command takes it: an absolute `file.py:function`, or a built-in name."""
    shapes: tuple[tuple[dict[str, Value], int], ...]
    """Each with its calls, the most frequent first."""
    calls: int = 0
    notes: tuple[str, ...] = ()

    @property
    def distinct(self) -> int:
        return len(self.shapes)


@dataclass(frozen=True)
class Capture:
    folder: Path
    kernels: tuple[TritonKernel | DeclaredKernel, ...]
    """The most launched first."""
    target: str = ""
    """The GPU that the program saw, real or not, such as `cuda:90`. Of several, the last."""
    compiler: str = ""
    """Such as `triton 3.7.1`."""
    notes: tuple[str, ...] = ()
    """What could not be seen."""
