"""When a kernel's default config may stand in for the reference that it lacks."""

from collections.abc import Iterable

from tilewright_core.trial import ShapeDescription
from tilewright_core.values import format_values


def unfit_default(shapes: Iterable[ShapeDescription]) -> str:
    """Why it may not, or else empty. A default that a shape rules out may compute anything."""
    for shape in shapes:
        if not shape.space.allows(shape.default):
            broken = shape.space.broken_by(shape.default)
            why = f"breaks the constraint {broken!r}" if broken else "is outside the space"
            return (
                "With no reference=, results are checked against the default config, which "
                f"{why} for {format_values(shape.space.shape)}. Give the kernel a reference=, or a "
                "default=fn(shape, target) that suits every shape."
            )
    return ""
