"""All that is stored about one shape on one device, for those who export it or learn from it."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tilewright_core.answer import Answer
from tilewright_core.space import Space
from tilewright_core.trial import Status
from tilewright_core.values import Value


@dataclass(frozen=True)
class Timed:
    config: dict[str, Value]
    status: Status
    time_ns: float | None = None
    """Comparable within its sweep: drift is taken out, and repeats give their median."""
    runs_ns: tuple[float, ...] = ()
    """The repeats, or the samples of a single measurement, for judging how stable it is."""
    build_s: float = 0.0
    message: str = ""


@dataclass(frozen=True)
class Sweep:
    answer: Answer
    kind: str = ""
    arch: str = ""
    default: dict[str, Value] | None = None
    space: Space | None = None
    """None for imported results."""
    fixed_space: bool = False
    flops: float | None = None
    details_json: str = "{}"
    results: tuple[Timed, ...] = ()
    """One for each config: fastest first, failures last."""
    bytes: float | None = None

    @cached_property
    def details(self) -> dict[str, Any]:
        """What the imported file said beside its rows."""
        return dict(json.loads(self.details_json))


@dataclass(frozen=True)
class Sweeps:
    sweeps: tuple[Sweep, ...] = ()
    notes: tuple[str, ...] = ()
    next_offset: int | None = None
