"""Writes down each step, and decides whose failure an exception is."""

import json
import os
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from tilewright_core.codec import to_data
from tilewright_core.errors import InputError
from tilewright_core.values import storable
from tilewright_worker.child.blame import MissingShapeKey, explain
from tilewright_worker.dry_run import tracebacks
from tilewright_worker.dry_run.messages import (
    Begun,
    CheckStep,
    Declared,
    DryRunEvent,
    DryRunRequest,
    StepStatus,
)
from tilewright_worker.sandbox.faults import Fault, HostError

STAND_IN_SHARE = 1 / 3
"""Of the timeout, for a step in which the host does the device's work."""
_INTERPRETER = "triton.runtime.interpreter"
_NEED_THE_DEVICE = (
    *("torch.cuda", _INTERPRETER, "triton.backends", "cuda", "cupy"),
    *("jax._src.cudnn", "jax._src.pallas.mosaic.interpret"),
)
"""With no device, what is raised in these modules may be their own shortcoming."""


class OutOfReach(Exception):
    """This host cannot tell whether the step works."""


class StepRecorder:
    def __init__(self, events: Path, request: DryRunRequest) -> None:
        self._events, self._request = os.open(events, os.O_WRONLY | os.O_APPEND), request
        self._begun = Begun("", None)
        self.passed: set[str] = set()
        self.remark = ""
        """The message of the step in progress, if it passes."""

    def _write(self, **field: Any) -> None:
        event = DryRunEvent(0 if self._request.profile else os.fstat(1).st_size, **field)
        os.write(self._events, json.dumps(to_data(event)).encode() + b"\n")

    def declare(self, declared: Declared) -> None:
        self._write(declared=declared)

    def refuse(self, error: BaseException) -> NoReturn:
        """Ends the command, whose input is wrong."""
        self._write(error=str(error))
        os._exit(0)

    def doubt(self, why: str) -> None:
        """From here on, no failure of the step in progress is the kernel's."""
        if not self._begun.doubt:
            self._begun = replace(self._begun, doubt=why)
            self._write(begun=self._begun)

    def end(self, name: str, status: StepStatus, message: str = "", **rest: Any) -> None:
        self._write(ended=CheckStep(name, status, storable(message), **rest))
        if status is StepStatus.OK:
            self.passed.add(name)

    @contextmanager
    def step(self, name: str, stands_in: bool = False) -> Iterator[None]:
        """Any exception ends the step, and goes no further."""
        limit_s, started = self._request.timeout_s, time.perf_counter()
        if limit_s and stands_in:
            limit_s *= STAND_IN_SHARE
        self._begun, self.remark = Begun(name, limit_s, stands_in), ""
        self._write(begun=self._begun)
        status, trace = StepStatus.OK, ""
        try:
            yield
            message = self.remark
        except BaseException as error:
            status, message, trace = self._judged(error)
        elapsed_s = time.perf_counter() - started
        self.end(name, status, message, traceback=storable(trace), elapsed_s=elapsed_s)

    def _judged(self, error: BaseException) -> tuple[StepStatus, str, str]:
        cause, trace = tracebacks.original(error), tracebacks.of_error(error)
        message = str(error) if isinstance(error, Fault | InputError) else explain(error)
        optional = not self._request.present and self._begun.name != "declaration"
        for link in (cause, cause.__cause__):  # Triton's interpreter wraps what it meets.
            if isinstance(link, OutOfReach):
                return StepStatus.UNCHECKED, str(link), ""
        if isinstance(cause, MissingShapeKey) or (isinstance(cause, HostError) and not optional):
            self.refuse(cause)
        if optional and isinstance(cause, HostError):
            return StepStatus.UNCHECKED, str(cause), ""
        if self._begun.doubt:
            return StepStatus.UNCHECKED, f"{self._begun.doubt} {message}", trace
        if optional and (
            isinstance(cause, ImportError) or (self._begun.stands_in and _needs_the_device(cause))
        ):
            who = "Triton's interpreter" if _passed_through(cause, _INTERPRETER) else "This host"
            why = explain(cause.__cause__ or cause)
            return StepStatus.UNCHECKED, f"{who} cannot run it. {why}", trace
        if isinstance(cause, FileNotFoundError) and os.getcwd() in str(cause):
            message = "A file beside the kernel's is sent to workers only if sources= lists it."
        return StepStatus.FAILED, message, trace


def _needs_the_device(error: BaseException) -> bool:
    """torch raises `NotImplementedError` for an operator or a dtype that only a GPU has."""
    lacking = isinstance(error, NotImplementedError | MemoryError)
    return lacking or _passed_through(error, *_NEED_THE_DEVICE)


def _passed_through(error: BaseException, *packages: str) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    modules = [f"{frame.f_globals.get('__name__')}." for frame, _ in frames]
    return any(module.startswith(f"{name}.") for module in modules for name in packages)
