"""Arguments for a builder, which Triton specialises exactly as it will the real ones."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tilewright_core.target import Target
from tilewright_core.values import Shape
from tilewright_worker.backends.torch_gpu import Gpu
from tilewright_worker.child.blame import CheckedShape, on_the_kernel
from tilewright_worker.child.checking import aliases
from tilewright_worker.child.checking.arguments import Arguments, each_leaf, leaves_of
from tilewright_worker.child.checking.cases import seeded
from tilewright_worker.frontends.gpu.drawing import outlined

_Inputs = Callable[[Shape, Any], Any]


def stand_ins(inputs: _Inputs, shape: Shape, target: Target) -> list[Any]:
    """Made by the code that makes the timed ones, while the target is impersonated.

    They are fresh for each call, since a launch function may write to them.
    """
    return Arguments(_placed(inputs, tuple(shape.items()), target), ()).given


@lru_cache(maxsize=4)
def _placed(inputs: _Inputs, shape: tuple[tuple[str, Any], ...], target: Target) -> Any:
    with on_the_kernel("The kernel's inputs()"):
        made = seeded(lambda shape, rng: outlined(inputs, shape), CheckedShape(shape), 0)
        placed = iter(aliases.placed(leaves_of(made), Gpu(target).place))
        return each_leaf(lambda _: next(placed), made)
