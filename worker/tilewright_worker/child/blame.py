"""Turns an exception from a user's code into one line that says what went wrong, and where."""

import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from tilewright_core.errors import CompileError, InputError, InvalidConfig, suggestion
from tilewright_core.trial import Status, Trouble
from tilewright_core.values import format_values
from tilewright_worker.extras import remedy
from tilewright_worker.sandbox.faults import DeviceFault, Fault, HostError
from tilewright_worker.sandbox.health import trouble_behind

_DEVICE_ADVICE = re.compile(
    r"\n(Search for `\w+' in http|\w+ kernel errors might be async).*", re.S
)
"""torch ends every error from a GPU with the same four lines on debugging."""
_OUR_DICTS = re.compile(r"\bChecked(Shape|Config)\b")


class MissingShapeKey(InputError, KeyError):
    def __init__(self, key: str, shape: "CheckedShape") -> None:
        given = f"the shape {format_values(shape)}" if shape else "the empty shape"
        super().__init__(
            f"The kernel needs the shape key {key!r}, which {given} lacks. "
            f"Add {key}=VALUE to the shape."
        )
        self.key = key

    def __str__(self) -> str:
        return str(self.args[0])


class CheckedShape(dict[str, Any]):
    """A shape whose missing keys are the user's mistake, not a config's."""

    def __missing__(self, key: str) -> NoReturn:
        raise MissingShapeKey(key, self)


class CheckedConfig(dict[str, Any]):
    def __missing__(self, key: str) -> NoReturn:
        raise InputError(
            f"The kernel reads config[{key!r}], which is not a parameter of its space."
            + suggestion(str(key), self)
        )


def explain(error: BaseException) -> str:
    """The exception, with the last line of the kernel's own files that it passed through."""
    text = _from_triton(error) or "".join(traceback.format_exception_only(error)[-1:])
    text = " ".join(_DEVICE_ADVICE.sub("", text).split())
    if isinstance(error, FileNotFoundError) and not os.path.isabs(str(error.filename or "/")):
        text += "; a file beside the kernel's is sent to workers if sources= lists it"
    if _OUR_DICTS.search(text):
        text = _OUR_DICTS.sub("dict", text) + (
            "; shape and config are dicts: a kernel's function takes (shape, config), and returns "
            "the callable that takes the arrays"
        )
    folder = os.getcwd() + os.sep
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename.startswith(folder):
            text = f"{text:.1500} ({frame.filename.removeprefix(folder)}, line {frame.lineno})"
            break
    return f"{text}. {install}" if (install := remedy(error)) else text


def _triton_types(error: BaseException) -> set[str]:
    return {c.__name__ for c in type(error).__mro__ if c.__module__.startswith("triton.")}


def _from_triton(error: Any) -> str:
    """A compile error's reason, and then its place, since long messages are cut short.

    Triton begins with a dozen lines of source, and has one error for each jitted function in the
    call, of which only the innermost knows why.
    """
    name, reason, places = type(error).__name__, "", []
    while error and "CompilationError" in _triton_types(error):
        reason, lines = error.error_message or reason, (error.src or "").split("\n")
        function = re.search(r"def (\w+)", error.src or "")
        if function and 0 < (number := getattr(error.node, "lineno", 0)) <= len(lines):
            places.append(f"{function[1]} at `{lines[number - 1].strip()}`")
        error = error.__cause__
    if not places:
        return ""
    reason = reason or (repr(error) if error else "No reason given")
    return f"{name}: {reason.rstrip('. ')}, in {', called from '.join(reversed(places))}"


@contextmanager
def on_the_kernel(doing: str) -> Iterator[None]:
    """For steps that run no config: an exception means that the declaration is wrong."""
    try:
        yield
    except (InputError, DeviceFault):
        raise
    except (Exception, SystemExit) as error:
        message, trouble = f"{doing} failed: {explain(error)}", trouble_behind(error)
        raise (HostError(message, trouble) if trouble else InputError(message)) from None


@contextmanager
def on_the_config(status: Status) -> Iterator[None]:
    """For steps that run a config: an exception is that config's, with `status` by default."""
    try:
        yield
    except (InputError, Fault, DeviceFault):
        raise
    except InvalidConfig as error:
        message, trouble = str(error) or "Refused by the kernel.", trouble_behind(error)
        raise Fault(Status.INVALID, message, harmless=True, trouble=trouble) from None
    except CompileError as error:
        trouble = trouble_behind(error)
        raise Fault(Status.COMPILE_ERROR, str(error), harmless=True, trouble=trouble) from None
    except SystemExit as error:
        raise Fault(Status.CRASH, f"Exited: {explain(error)}") from None
    except BaseException as error:
        if trouble := trouble_behind(error):
            harmless = trouble is Trouble.MISSING
            raise Fault(status, explain(error), harmless=harmless, trouble=trouble) from None
        # Triton compiles at the first call, so its errors are known by their type.
        triton = _triton_types(error)
        if "OutOfResources" in triton:
            raise Fault(Status.INVALID, explain(error), harmless=True) from None
        if triton & {"CompilationError", "PTXASError"}:
            raise Fault(Status.COMPILE_ERROR, explain(error), harmless=True) from None
        raise Fault(status, explain(error)) from None
