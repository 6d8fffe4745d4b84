"""Holds a builder, which only pretends to have the GPU, to what the timing side declared."""

from typing import Any

from tilewright_core.errors import InputError
from tilewright_core.values import Shape, canonical, format_values

Declared = dict[str, list[Any]]
"""The values of each parameter, the constraints and the default, under the names to show."""
_SHOWN = 4


def check(shape: Shape, timer: Declared | None, builder: Declared | None) -> None:
    """None is for a space that cannot be read again, or only through a real device."""
    if timer is None or builder is None:
        return
    differences = []
    for what in timer | builder:
        on, off = ({canonical(value) for value in side.get(what, ())} for side in (timer, builder))
        sides = [(on - off, "on the device"), (off - on, "in a builder")]
        if found := [f"{_listed(only)} only {where}" for only, where in sides if only]:
            differences.append(f"{what}: {', and '.join(found)}")
    if differences:
        more = f"; and {len(differences) - _SHOWN} more" if differences[_SHOWN:] else ""
        raise InputError(
            f"For {format_values(shape)}, the kernel declares another space where it is compiled "
            f"than where it is timed. {'; '.join(differences[:_SHOWN])}{more}. A builder has no "
            "GPU, and answers for one only through torch.cuda's and Triton's device properties: "
            "let the space depend on those, or on the target."
        )


def _listed(texts: set[str]) -> str:
    first = [f"{text:.80}" for text in sorted(texts, key=lambda text: (len(text), text))[:_SHOWN]]
    return ", ".join([*first, "..."] if len(texts) > _SHOWN else first)
