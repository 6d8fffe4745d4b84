"""Runs Triton's real compiler for a device that is not here."""

import re
from typing import Any

import triton
from triton.compiler import make_backend
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime import driver
from triton.runtime.errors import PTXASError

from tilewright_core.errors import InputError, InvalidConfig
from tilewright_core.limits import Limits
from tilewright_worker.frontends.triton import cache, resources


def check_options(given: dict[str, Any]) -> None:
    """Raises `InvalidConfig` for options that the current target does not take."""
    target = driver.active.get_current_target()
    if foreign := given.keys() - vars(make_backend(target).parse_options({})).keys():
        raise InvalidConfig(f"Triton has no option {min(foreign)} on {target.backend}.")
    warps = given.get("num_warps", 1)
    if type(warps) is not int or warps < 1 or warps.bit_count() != 1:
        raise InvalidConfig(f"num_warps must be a power of 2, not {warps!r}.")


def compile_within(
    source: Any, target: Any, options: dict[str, Any], room: Limits, max_spill_bytes: int | None
) -> Any:
    """`triton.compile`, which raises `InvalidConfig` for a kernel that does not fit."""
    resources.check_block(options, room)
    knobs = triton.knobs
    with cache.private(keep=False), knobs.compilation.scope(), knobs.runtime.scope():
        # Line tables hold the source's path, which differs from one builder to the next.
        knobs.compilation.disable_line_info = True
        knobs.runtime.add_stages_inspection_hook = lambda *args: _stop_early(room, *args)
        try:
            compiled = triton.compile(source, target=target, options=options)
        except CompilationError as error:
            # Each jitted function in the call wraps the error once more.
            cause = error
            while isinstance(cause.__cause__, CompilationError):
                cause = cause.__cause__
            if not isinstance(cause, CompileTimeAssertionFailure):
                raise
            raise InvalidConfig(f"Fails a tl.static_assert. {cause.error_message or ''}") from None
        except PTXASError as error:
            # It carries no code, only what ptxas printed.
            if short := re.search(r"(Insufficient registers|Register allocation).*", str(error)):
                raise InvalidConfig(short[0]) from None
            if "is not defined for option 'gpu-name'" in str(error):
                raise InputError(
                    f"Triton {triton.__version__} cannot compile for cuda:{target.arch}."
                ) from None
            raise
    resources.check_block(compiled.metadata._asdict(), room)
    resources.check_registers(compiled, room, max_spill_bytes)
    return compiled


def _stop_early(room: Limits, *args: Any) -> tuple[str, str]:
    """Checks memory before machine code is made, which is slowest for the configs that fail.

    Triton also calls this with no arguments, for text to add to its cache keys.
    """
    if args:
        stages = args[1]
        lower = stages["llir"]

        def checked(module: Any, metadata: dict[str, Any]) -> Any:
            lowered = lower(module, metadata)
            resources.check_block(metadata, room)
            return lowered

        stages["llir"] = checked
    return "", ""
