"""The arrays whose layout can be chosen, and how a config spells a choice."""

import itertools
from dataclasses import dataclass

DEFAULT = "default"
"""The value that leaves a layout or an option to the compiler."""
OPTION = "option_"
"""Starts the name of a parameter that is a compiler option."""
# Four dimensions have 24 orders, and eight have 40,320.
_MAX_PERMUTED = 4

Order = tuple[int, ...]
"""Dimension numbers from major to minor, as JAX writes them. HLO text has them the other way."""


class LayoutError(ValueError):
    """A layout does not suit the program, or the compiler did not keep it."""


@dataclass(frozen=True)
class Site:
    name: str
    dims: tuple[int, ...]
    operation: str = ""
    """The operation that takes it, such as `dot3`; empty for an input or an output."""
    position: int = 0
    """Its place among the operation's operands, the inputs or the outputs."""

    def orders(self) -> list[Order]:
        """Every order that stores the elements differently, row-major first; none if only one does.

        With many dimensions, only the two most minor ones are chosen.
        """
        units = tuple(i for i, size in enumerate(self.dims) if size == 1)
        free = [i for i, size in enumerate(self.dims) if size != 1]
        if len(free) < 2 or 0 in self.dims:
            return []
        minors = itertools.permutations(free, len(free) if len(free) <= _MAX_PERMUTED else 2)
        return sorted((*units, *(i for i in free if i not in minor), *minor) for minor in minors)

    def read(self, text: object) -> Order:
        parts = str(text).split("-")
        if sorted(parts) != sorted(map(str, range(len(self.dims)))):
            raise LayoutError(f"{self.name}={text} is no order for an array of shape {self.dims}.")
        return tuple(map(int, parts))


def spell_order(order: Order) -> str:
    return "-".join(map(str, order))


def squeezed(dims: tuple[int, ...], order: Order) -> tuple[tuple[int, ...], Order]:
    """Both without the dimensions of size 1, whose place changes nothing in memory."""
    kept = [i for i, size in enumerate(dims) if size != 1]
    return tuple(dims[i] for i in kept), tuple(kept.index(i) for i in order if i in kept)
