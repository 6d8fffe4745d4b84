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


class MissingShapeKey(InputError, KeyError):
    def __init__(self, key: str, shape: "CheckedShape") -> None:
        given = f"the shape {format_values(shape)}" if shape else "the empty shape"
        super().__init__(
            f"The kernel needs the shape key {key!r}, which {given} lacks. "
            f"Add {key}=VALUE to --shape."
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
    text = "".join(traceback.format_exception_only(error)[-1:])
    text = " ".join(_DEVICE_ADVICE.sub("", text).split())
    if isinstance(error, FileNotFoundError) and not os.path.isabs(str(error.filename or "/")):
        text += "; a file beside the kernel's is sent to workers if sources= lists it"
    folder = os.getcwd() + os.sep
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename.startswith(folder):
            text = f"{text:.1500} ({frame.filename.removeprefix(folder)}, line {frame.lineno})"
            break
    return f"{text}. {install}" if (install := remedy(error)) else text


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
        triton = {c.__name__ for c in type(error).__mro__ if c.__module__.startswith("triton.")}
        if "OutOfResources" in triton:
            raise Fault(Status.INVALID, explain(error), harmless=True) from None
        if triton & {"CompilationError", "PTXASError"}:
            raise Fault(Status.COMPILE_ERROR, explain(error), harmless=True) from None
        raise Fault(status, explain(error)) from None
