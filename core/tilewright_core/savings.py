"""What share of a program's kernel time its answers cover, and what share they save."""

import bisect
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

_LAUNCH_NS = 2000.0
"""No launch takes much less, however few bytes it moves."""


class ShapeCost(NamedTuple):
    kernel: object
    calls: float
    size: float | None
    """Bytes or operations, in the same unit for all of a kernel's shapes."""
    default_ns: float | None
    speedup: float | None = None
    """None unless it has a confirmed answer."""


@dataclass(frozen=True)
class Savings:
    """Shares are from 0 to 1."""

    shapes: int
    shapes_confirmed: int
    calls_covered: float
    time_covered: float
    time_saved: float
    time_estimated: float
    """That of the shapes never timed, as their kernel's other shapes suggest it."""
    kernels_untimed: int
    """Nothing is known of their time, so it is no part of the whole."""
    time_ns: float
    """The whole: all calls, with the configs that the program ran."""

    def __str__(self) -> str:
        about = "about " * bool(self.time_estimated)
        text = (
            f"The winners save {about}{self.time_saved:.1%} of the kernels' time. They cover "
            f"{about}{self.time_covered:.1%} of it: {self.shapes_confirmed:,} of {self.shapes:,} "
            f"shapes, with {self.calls_covered:.1%} of the calls."
        )
        if self.time_estimated:
            text += f" Shapes never timed are estimated at {self.time_estimated:.1%} of the time."
        if self.kernels_untimed:
            text += f" Kernels never timed, and so left out of that time: {self.kernels_untimed:,}."
        return text


def estimated_ns(shapes: Sequence[ShapeCost]) -> list[float | None]:
    """Each shape's own time, or else that of its kernel's timed shape nearest in size, scaled."""
    timed: dict[object, list[tuple[float, float]]] = {}
    for shape in shapes:
        if shape.default_ns:
            timed.setdefault(shape.kernel, []).append((shape.size or 0.0, shape.default_ns))
    typical = {kernel: statistics.median(ns for _, ns in own) for kernel, own in timed.items()}
    sized = {kernel: sorted(one for one in own if one[0]) for kernel, own in timed.items()}

    def estimate(shape: ShapeCost) -> float | None:
        if not ((size := shape.size) and (known := sized.get(shape.kernel))):
            return typical.get(shape.kernel)
        at = bisect.bisect(known, (size, 0.0))
        near = known[max(0, at - 1) : at + 1]
        other, time_ns = min(near, key=lambda one: max(one[0] / size, size / one[0]))
        return max(time_ns * size / other, min(time_ns, _LAUNCH_NS))

    return [shape.default_ns or estimate(shape) for shape in shapes]


def savings(shapes: Sequence[ShapeCost], totals: Mapping[Any, tuple[int, float]]) -> Savings | None:
    """`totals` has each kernel's shapes and calls, listed or not. None if nothing was timed."""
    others = {kernel: calls for kernel, (_, calls) in totals.items()}
    for shape in shapes:
        others[shape.kernel] -= shape.calls
    every = [*shapes, *(ShapeCost(kernel, n, None, None) for kernel, n in others.items() if n > 0)]
    pairs = list(zip(every, estimated_ns(every), strict=True))
    if not (total_ns := sum(shape.calls * ns for shape, ns in pairs if ns)):
        return None
    won = [(one.calls, ns, one.speedup) for one, ns in pairs if ns and one.speedup]
    return Savings(
        shapes=sum(count for count, _ in totals.values()),
        shapes_confirmed=len(won),
        calls_covered=sum(calls for calls, _, _ in won) / sum(one.calls for one in every),
        time_covered=sum(calls * ns for calls, ns, _ in won) / total_ns,
        time_saved=sum(calls * ns * (1 - 1 / speedup) for calls, ns, speedup in won) / total_ns,
        time_estimated=sum(s.calls * ns for s, ns in pairs if ns and not s.default_ns) / total_ns,
        kernels_untimed=len({shape.kernel for shape, ns in pairs if not ns}),
        time_ns=total_ns,
    )
