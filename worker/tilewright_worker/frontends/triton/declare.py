"""Makes an ordinary `Kernel` of a Triton kernel and the function that launches it."""

import builtins
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tilewright_core import kernel as core
from tilewright_core.errors import InputError
from tilewright_core.target import Target
from tilewright_core.values import Config, Shape
from tilewright_worker.extras import require
from tilewright_worker.frontends.triton import listed

_Parameters = Mapping[str, Iterable[Any]]
_Constraints = Sequence[str] | Callable[[Shape, Target], Sequence[str]]


def kernel(
    jitted: Any,
    /,
    *,
    inputs: Callable[[Shape, Any], Any],
    reference: Callable[..., Any] | None = None,
    space: _Parameters | Callable[[Shape, Target], _Parameters] | None = None,
    default: Config | Callable[[Shape, Target], Config] | None = None,
    constraints: _Constraints = (),
    active: core.Active = None,
    shape_defaults: Shape | None = None,
    outputs: Sequence[int] = (),
    inplace: Sequence[int] = (),
    tolerance: core.Tolerance = None,
    flops: Callable[[Shape], float] | None = None,
    bytes: Callable[[Shape], float] | None = None,
    baseline: Callable[..., Any] | None = None,
    timing: str = "",
    max_spill_bytes: int | None = 1024,
    name: str | None = None,
    sources: Sequence[str] = (),
) -> Callable[[Callable[..., Any]], core.Kernel]:
    """Declares a Triton kernel. The function takes `(kernel, *inputs)`, launches it, and is timed.

    There `kernel[grid](...)` is the usual launch, less the tuned arguments, and `kernel.config` is
    the config. The function also runs once for each config with no GPU, to compile it.

    A function that takes only the inputs calls a library instead. The config goes into each launch
    of `jitted` that the library makes, those launches alone are timed, and the function's result is
    checked. With a keyword-only parameter `config`, it can hand the library a value itself.

    Args:
        jitted: A function under `@triton.jit`, and perhaps `@triton.autotune` or `heuristics`.
        space: Values of its arguments, and of options such as `num_warps` and `num_stages`. By
            default, exactly the configs of its `@triton.autotune`.
        default: The config to beat. Without a `space`, by default the autotuner's first.
        max_spill_bytes: A config whose threads each spill more is `invalid`. The default is about
            what a thread's registers hold. None admits any.

    The other arguments are those of `tilewright.kernel`.
    """
    require("triton", "triton")
    from tilewright_worker.frontends.triton.layers import Layers
    from tilewright_worker.frontends.triton.stages import Stages

    if max_spill_bytes is not None and (type(max_spill_bytes) is not int or max_spill_bytes < 0):
        raise InputError(f"max_spill_bytes={max_spill_bytes!r} must be a count of bytes, or None.")
    if space is None and active is not None:
        raise InputError("With active=, give space= too: an autotuner's list is tried as it is.")
    layers = Layers(jitted, own_configs=space is None)
    if space is None:
        space = listed.parameters(layers.rows)
        constraints = _joined(listed.constraints(layers.rows), constraints)
        default = layers.rows[0] if default is None else default
    if default is None:
        raise InputError("With space=, give default= too: the config to beat.")

    def declare(launch: Callable[..., Any]) -> core.Kernel:
        stages = Stages(layers, launch, inputs, max_spill_bytes)

        # The wrapped function is how a declared kernel's file is found.
        @functools.wraps(launch)
        def build(shape: Shape, config: Config, binary: builtins.bytes = b"") -> Callable[..., Any]:
            return stages.build(shape, config, binary)

        return core.kernel(
            space=space,
            default=default,
            inputs=inputs,
            reference=reference,
            constraints=constraints,
            active=active,
            compile=stages.compile,
            shape_defaults=shape_defaults,
            outputs=outputs,
            inplace=inplace,
            tolerance=tolerance,
            flops=flops,
            bytes=bytes,
            baseline=baseline,
            timing=timing,
            device="gpu",
            name=name,
            sources=sources,
        )(build)

    return declare


def _joined(ours: list[str], theirs: _Constraints) -> _Constraints:
    if callable(theirs):
        return lambda shape, target: [*ours, *_texts(theirs(shape, target))]
    return [*ours, *_texts(theirs)]


def _texts(constraints: Sequence[str]) -> Sequence[str]:
    return [constraints] if isinstance(constraints, str) else constraints
