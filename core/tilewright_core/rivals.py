"""An autotuner's list of configs, whose fastest right one is what the program would run."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from tilewright_core.values import Value, canonical


@dataclass(frozen=True)
class Rivals:
    """All are timed first, and the fastest right one is the config to beat."""

    configs: tuple[dict[str, Value], ...]
    """In a shape's description, the kernel's declared default comes first."""
    picked: bool = False
    """Whether that default is the one that the autotuner was seen to pick."""

    @cached_property
    def by_key(self) -> dict[str, dict[str, Value]]:
        return {canonical(config): config for config in self.configs}

    def ranked(self, times_ns: Mapping[str, float | None]) -> list[dict[str, Value]]:
        """Those that have a time, fastest first. `times_ns` is by the configs' canonical forms."""
        timed = sorted((ns, key) for key in self.by_key if (ns := times_ns.get(key)))
        return [self.by_key[key] for _, key in timed]
