"""`tw.tuned`: a declared kernel, built for a running program with its winner or its default."""

import itertools
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tilewright._io.shapes import shapes_from
from tilewright._runtime import hooks
from tilewright._runtime.apply import process
from tilewright._runtime.apply.table import Sought, failure
from tilewright._runtime.apply.tally import FAILED, HIT, MISS
from tilewright._runtime.apply.winners import DECLARED
from tilewright._workflows.tuned_origin import Declaration, current_gpu, declaration_of
from tilewright_core.errors import InputError, InvalidConfig
from tilewright_core.kernel import Kernel, as_listed, default_for, space_for
from tilewright_core.space import Space
from tilewright_core.spelling import MODULES, Dotted, stored, symbolic
from tilewright_core.target import Target
from tilewright_core.values import Config, Shape, Value, canonical, format_values
from tilewright_worker.child.blame import CheckedConfig, CheckedShape
from tilewright_worker.frontends import pointers
from tilewright_worker.frontends.c import CFunction

_MAX_TRIED = 100_000


@dataclass
class _Built:
    declaration: Declaration
    shape: dict[str, Value]
    function: Callable[..., Any] | None = None
    is_winner: bool = False
    locks: dict[int, Any] = field(default_factory=dict)
    """By process, since a fork may come while another thread builds."""


_asked: dict[tuple[Any, ...], _Built] = {}
"""By the arguments as they were given."""
_built: dict[tuple[Any, ...], _Built] = {}


def tuned(kernel: Kernel | str, shape: Mapping[str, Any] | str) -> Callable[..., Any]:
    """The kernel's callable for this shape, with its winner or else its default config.

    It is built at the first call, and later calls only look it up. Winners come from
    `tilewright run` or `$TILEWRIGHT_WINNERS`, and `tilewright capture` counts the calls, so ask
    each time that the kernel is needed.

    C and CUDA C++ see only pointers, so such a kernel's callable raises `InputError` for an array
    whose element type or layout is not what `inputs` gives. To learn those, its first call runs
    `inputs`. In a program with one thread, the global random states are then put back.

    Args:
        kernel: A declared kernel, a built-in one's name, or `"file.py:function"`.
        shape: One shape, as a dict or as `--shape` takes it. `dtype` may be an array's own.

    Raises:
        InputError: The kernel, the shape or this machine does not suit the others.
    """
    try:
        asked = (kernel, current_gpu(), *(shape.items() if isinstance(shape, dict) else [shape]))
        built = _asked.get(asked)
    except TypeError:
        asked, built = (), None
    if built is None:
        built = _find_or_build(kernel, shape)
        if asked:
            _asked[asked] = built
    if hooks.on_tuned and not built.is_winner:
        _record(built)
    return built.function  # type: ignore[return-value]


def _find_or_build(kernel: Kernel | str, given: Mapping[str, Any] | str) -> _Built:
    declaration = declaration_of(kernel)
    if isinstance(given, Mapping):
        given = {key: _dtype_by_name(value) for key, value in given.items()}
    if len(shapes := shapes_from(given)) != 1:
        raise InputError(f"tw.tuned takes one shape, and {given!r:.80} names {len(shapes)}.")
    shape, target = {**declaration.kernel.shape_defaults, **shapes[0]}, declaration.target()
    place = (declaration.kernel, canonical(shape), target.kind != "cpu" and (current_gpu() or 0))
    built = _built.setdefault(place, _Built(declaration, shape))
    with built.locks.setdefault(os.getpid(), threading.RLock()):
        if built.function is None:
            space = space_for(declaration.kernel, CheckedShape(shape), target)
            winner = _with_winner(declaration, shape, space, target)
            built.is_winner = winner is not None
            built.function = winner or _with_default(declaration.kernel, shape, space, target)
    return built


def _dtype_by_name(value: Any) -> Any:
    """A program has an array's dtype at hand, and a shape spells it as NumPy does."""
    with suppress(InputError):
        if (
            isinstance(name := symbolic(stored(value)), Dotted)
            and name.partition(".")[0] in MODULES
        ):
            return name.partition(".")[2]
    return value


def _with_winner(
    declaration: Declaration, shape: Shape, space: Space, target: Target
) -> Callable[..., Any] | None:
    process.start_with_children()
    if not (table := process.table()):
        return None
    name, version = declaration.kernel.name, declaration.version()
    sought = [
        Sought(name, DECLARED, version, device, target.toolchain, shape)
        for device in declaration.device_names(target)
    ]
    for one in sought:
        for winner in table.find(one):
            try:
                if not space.allows(winner.config):
                    raise InvalidConfig("It is not in the space.")
                function = _build(declaration.kernel, shape, winner.config, target)
            except Exception as error:
                table.note(FAILED, one, failure(error))
                return None
            table.note(HIT, one)
            return function
    table.note(MISS, sought[-1], table.why_not(sought[-1]) if version else "not in a .py file")
    return None


def _with_default(kernel: Kernel, shape: Shape, space: Space, target: Target) -> Callable[..., Any]:
    """A default that breaks a constraint may be wrong, so the nearest valid config stands in."""
    default = default_for(kernel, CheckedShape(shape), target, space)
    if not (broken := space.broken_by(default)):
        return _build(kernel, shape, default, target)
    changes = (
        default | {parameter.name: value for parameter, value in zip(some, values, strict=True)}
        for count in range(1, len(space.parameters) + 1)
        for some in itertools.combinations(space.parameters, count)
        for values in itertools.product(*(parameter.values for parameter in some))
    )
    for config in itertools.islice(changes, _MAX_TRIED):
        if not space.broken_by(config):
            return _build(kernel, shape, config, target)
    raise InputError(
        f"{kernel.name}'s default breaks the constraint {broken!r} for the shape "
        f"{format_values(shape)}, and no valid config was found near it."
    )


def _build(kernel: Kernel, shape: Shape, config: Config, target: Target) -> Callable[..., Any]:
    with pointers.watching() as seen:
        function = _unguarded(kernel, shape, config, target)
    if not (seen.is_set() or isinstance(function, CFunction)):
        return function
    from tilewright._workflows.tuned_arguments import Guarded

    return Guarded(function, kernel, shape, is_c=target.kind == "cpu")


def _unguarded(kernel: Kernel, shape: Shape, config: Config, target: Target) -> Callable[..., Any]:
    given = CheckedShape(shape), CheckedConfig(as_listed(kernel, shape, config, target))
    # Triton compiles at the first launch. Our step for it would hide the GPU from other threads.
    home = str(getattr(kernel.compile, "__module__", ""))
    if kernel.compile is None or home.startswith("tilewright_worker.frontends.triton"):
        return kernel.build(*given)
    return kernel.build(*given, kernel.compile(*given, target))


def _record(built: _Built) -> None:
    try:
        reference = built.declaration.reference
        for record in hooks.on_tuned if reference else ():
            record(reference, built.shape)
    except Exception as error:
        hooks.say(f"a call of tw.tuned was not recorded: {type(error).__name__}: {error}")
