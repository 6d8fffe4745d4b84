"""What earlier searches of a kernel found, and which of them a new one learns from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from tilewright_core.imported import TIMING
from tilewright_core.space import Space
from tilewright_core.target import Target
from tilewright_core.values import Shape, Value, digest

FAR = 1.0
"""A shape is far from another when some size differs by more than this many doublings."""
SAME_SHAPE_SOURCES = 8
OTHER_SHAPE_SOURCES = 64


@dataclass(frozen=True)
class Observation:
    config: dict[str, Value]
    time_ns: float | None
    """None when the config failed."""
    cost_s: float | None = None
    """What the trial took in all, compiling included."""
    build: str = ""
    """Equal for configs that are the same kernel, launched alike. Empty where that is not known."""


@dataclass(frozen=True, eq=False)
class Source:
    """Results for another shape, device, toolchain or version, whose space may have differed."""

    key: str
    """Changes whenever the observations do, so it can key a cache."""
    observations: tuple[Observation, ...]
    shape: dict[str, Value] = field(default_factory=dict)
    default: dict[str, Value] = field(default_factory=dict)
    device: str = ""

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self.key == other.key


@dataclass(frozen=True)
class Precedent:
    """What is known of a kernel on one device, near a shape that has not been tuned."""

    kernel: str
    kernel_version: str
    target: Target
    timing: str
    shape: dict[str, Value]
    """The shape asked for, with the kernel's defaults filled in."""
    space: Space
    """That of the nearest tuned shape, as is the default."""
    default: dict[str, Value]
    fixed_space: bool
    """Whether every shape has the same parameters, constraint texts and default."""
    sources: tuple[Source, ...]
    """Nearest first."""


def gaps(one: Shape, other: Shape) -> list[float]:
    """For each key, the doublings between two sizes. Any other difference counts as two."""
    found = []
    for key in sorted({*one, *other}):
        a, b = one.get(key), other.get(key)
        if type(a) in (int, float) and type(b) in (int, float) and a and b and (a > 0) == (b > 0):
            found.append(abs(math.log2(a / b)))
        else:
            found.append(0.0 if a == b else 2.0)
    return found


def distance(one: Shape, other: Shape) -> float:
    return math.hypot(*gaps(one, other))


class PastSearch(Protocol):
    id: int
    shape: dict[str, Value]
    shape_key: str
    device: str
    kind: str
    timing: str
    trials: int


Past = TypeVar("Past", bound=PastSearch)


def most_telling(
    searches: Sequence[Past], shape: Shape, device: str, kind: str
) -> tuple[list[Past], list[Past]]:
    """From searches listed newest first: those of this shape, and those of the nearest others."""
    ordered, key = sorted(searches, key=lambda one: one.device != device), digest(shape)
    same = [one for one in ordered if one.shape_key == key or _is_import_of(one, shape)]
    # Other shapes are learnt as one, which would mix up kinds of device. Imported rows that bear
    # the kernel's name were meant for it, whatever they ran on.
    chosen = {one.id for one in same}
    alike = [s for s in ordered if s.id not in chosen and (s.kind == kind or s.timing == TIMING)]
    return same[:SAME_SHAPE_SOURCES], nearest_shapes(alike, shape)


def nearest_shapes(searches: Sequence[Past], shape: Shape) -> list[Past]:
    """The first search for each shape, nearest first. A lone default teaches nothing."""
    first = {one.shape_key: one for one in reversed(searches)}
    # The first may be a recheck's few configs, so a far larger search of the shape counts too.
    largest = {one.shape_key: one for one in sorted(searches, key=lambda one: one.trials)}
    kept = [*first.values(), *(s for k, s in largest.items() if s.trials > 2 * first[k].trials)]
    ranked = sorted(kept, key=lambda one: (one.trials < 2, distance(one.shape, shape), one.id))
    return ranked[:OTHER_SHAPE_SOURCES]


def thinned(seen: list[Observation], limit: int) -> list[Observation]:
    """From results listed fastest first: half of `limit` from the top, and an even spread."""
    if len(seen) <= limit:
        return seen
    rest = seen[limit // 2 :]
    return seen[: limit // 2] + rest[:: -(-2 * len(rest) // limit)]


def folded(shape: Shape) -> dict[str, Value]:
    return {key.casefold(): value for key, value in shape.items()}


def _is_import_of(search: PastSearch, shape: Shape) -> bool:
    """Whether an imported shape is this one, but for the keys that its file did not record."""
    return search.timing == TIMING and folded(search.shape).items() <= folded(shape).items()
