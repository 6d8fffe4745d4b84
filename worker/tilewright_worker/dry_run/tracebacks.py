"""Tracebacks of a user's code, without the frames that only led to it."""

import contextlib
import re
import traceback
from collections.abc import Iterable
from pathlib import Path

from tilewright_core import errors
from tilewright_core.errors import InputError
from tilewright_worker.sandbox.faults import Fault

_WORKER, _CORE = Path(__file__).parents[1], Path(errors.__file__).parent
_NOISE = (f"{_WORKER}/", f"{_CORE}/", contextlib.__file__, "<frozen ")
_BUILT_IN_KERNELS = f"{_WORKER}/kernels/"
_DUMPED = re.compile(r'  File "(.*)", line (\d+) in (.*)')
_HEADING = "Traceback (most recent call last):\n"


def original(error: BaseException) -> BaseException:
    """The exception that was turned into this one-line failure, if one was."""
    while isinstance(error, Fault | InputError) and error.__context__:
        error = error.__context__
    return error


def of_error(error: BaseException) -> str:
    """Empty for a failure that Tilewright found, in none of the user's code."""
    error = original(error)
    whole = traceback.TracebackException.from_exception(error)
    chain = [whole]
    for link in chain:
        link.stack = _trimmed(link.stack)
        chain += filter(None, [link.__cause__, link.__context__, *(link.exceptions or ())])
    if isinstance(error, Fault | InputError) and not whole.stack:
        return ""
    return "".join(whole.format())


def of_dump(dump: str) -> str:
    """From the stack that `faulthandler` wrote for a process that crashed or hung."""
    frames = _trimmed(
        traceback.FrameSummary(file, int(line), name)
        for file, line, name in reversed(_DUMPED.findall(dump))
    )
    return _HEADING + "".join(frames.format()) if frames else ""


def _trimmed(frames: Iterable[traceback.FrameSummary]) -> traceback.StackSummary:
    return traceback.StackSummary.from_list([one for one in frames if not _is_noise(one.filename)])


def _is_noise(file: str) -> bool:
    return file.startswith(_NOISE) and not file.startswith(_BUILT_IN_KERNELS)
