"""The second process of a dry run: the inputs, the reference, the config and the baseline."""

import base64
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib.util import find_spec
from typing import Any

from tilewright_core.errors import InputError
from tilewright_core.kernel import as_listed
from tilewright_core.target import Target
from tilewright_core.trial import Status
from tilewright_core.values import Config
from tilewright_core.wording import count
from tilewright_worker.backends import open_backend
from tilewright_worker.child.baseline import Baseline
from tilewright_worker.child.blame import CheckedConfig, CheckedShape, on_the_config, on_the_kernel
from tilewright_worker.child.checking import arrays, cases
from tilewright_worker.child.checking.arguments import each_leaf, leaves_of
from tilewright_worker.child.checking.workload import TIMED, Workload
from tilewright_worker.child.parts import NotRunnable, Parts, workload_for
from tilewright_worker.dry_run import profiling
from tilewright_worker.dry_run.compiling import imported
from tilewright_worker.dry_run.interpreters import TritonWatch, jax_on_the_host
from tilewright_worker.dry_run.messages import Declared, DryRunRequest, StepStatus
from tilewright_worker.dry_run.recorder import STAND_IN_SHARE, OutOfReach, StepRecorder
from tilewright_worker.frontends import c
from tilewright_worker.frontends.gpu import impersonate
from tilewright_worker.sandbox.faults import Fault

_LISTED_INPUTS = 8
_WARM_UP_CALLS = 3


class Execution:
    def __init__(self, request: DryRunRequest, declared: Declared, recorder: StepRecorder) -> None:
        self._request, self._declared, self._recorder = request, declared, recorder
        self._shape, self._target = CheckedShape(declared.shape or {}), request.target
        self._absent = not request.present
        self._step = partial(recorder.step, stands_in=self._absent)
        self._triton: TritonWatch | None = None
        self._workload: Workload | None = None
        self._mismatch = ""

    def run(self) -> None:
        passed = self._recorder.passed
        with self._recorder.step("declaration"):
            self._open()
        if not passed:
            return
        with self._step("inputs"):
            self._recorder.remark = _outline(self._inputs())
        if "inputs" not in passed:
            return
        if self._kernel.reference:
            with self._step("reference"):
                self._workload = Workload(self._kernel, self._shape, self._backend)
        lacks_binary = self._declared.needs_binary and self._declared.binary is None
        if not (self._declared.obstacle or lacks_binary):
            self._try_config()
        if "baseline" in self._declared.steps:
            with self._step("baseline"), on_the_config(Status.CRASH):
                self._backend.finish(Baseline(self._kernel)(*self._inputs()))
                self._recorder.remark = "It runs; its results are not judged."
        if self._request.profile and "run" in passed and not self._mismatch:
            with self._step("profile"), on_the_config(Status.CRASH):
                self._profile()

    def _open(self) -> None:
        c.keeps_files = self._request.profile
        fakes_gpu = self._absent and self._target.kind != "tpu"
        if fakes_gpu:
            os.environ["TRITON_INTERPRET"] = "1"
            impersonate(self._target, memory=True)
        self._kernel = kernel = imported(self._request, self._recorder)
        on_host = self._absent and kernel.backend
        self._backend = open_backend(kernel, Target("cpu") if on_host else self._target)
        if fakes_gpu and not kernel.backend and find_spec("triton"):
            limit_s = (self._request.timeout_s or 0) * STAND_IN_SHARE
            self._triton = TritonWatch(limit_s, self._recorder.doubt)

    def _inputs(self) -> tuple[Any, ...]:
        with on_the_kernel("The kernel's inputs()"):
            made = cases.seeded(self._kernel.inputs, self._shape, 0)
            return tuple(each_leaf(self._backend.place, made))

    def _built(self, config: Config | None, binary: str | None) -> Callable[..., Any]:
        listed = CheckedConfig(as_listed(self._kernel, self._shape, config or {}, self._target))
        content = [base64.b64decode(binary or "")] if self._kernel.compile else []
        function = self._kernel.build(self._shape, listed, *content)
        if not callable(function):
            raise InputError(
                f"The kernel function must return the callable to time, not {function!r:.60}."
            )
        return function

    def _try_config(self) -> None:
        declared, recorder = self._declared, self._recorder
        with self._step("build"), on_the_config(Status.COMPILE_ERROR), self._standing_in():
            self._function = self._built(declared.config, declared.binary)
        if "build" not in recorder.passed:
            return
        if self._kernel.reference and not self._workload:
            return
        with self._step("run"), on_the_config(Status.CRASH), self._standing_in():
            self._run_config()
        if "run" in recorder.passed:
            recorder.end("compare", *self._verdict())

    def _standing_in(self) -> AbstractContextManager[None]:
        if not (self._absent and self._kernel.backend):
            return nullcontext()
        if self._declared.binary is not None:
            self._recorder.doubt("It does not run on a CPU, which may be for want of its device.")
        return jax_on_the_host(self._target)

    def _run_config(self) -> None:
        declared, kernel = self._declared, self._kernel
        if self._absent and kernel.compile and not (kernel.backend or declared.is_triton):
            raise OutOfReach("Only a GPU can run its binary, so it was compiled and no more.")
        if self._triton and self._triton.doubt:
            self._recorder.doubt(self._triton.doubt)
        parts = None
        if not kernel.reference:
            default = partial(self._built, declared.default, declared.default_binary)
            try:
                made = workload_for(kernel, self._shape, self._backend, default)
            except NotRunnable as error:
                raise OutOfReach(str(error)) from None
            parts = made if isinstance(made, Parts) else None
            self._workload = made.timed[0][1] if isinstance(made, Parts) else made
        assert self._workload
        self._changes: set[int] = set()
        try:
            # The second case finds results that are left over from the first.
            for case in (0,) if self._absent else (0, 1):
                _, changed = self._workload.check(self._workload.bind(self._function, case), case)
                self._changes |= changed
            if parts:
                parts.check(self._function, 0)
        except Fault as fault:
            if fault.status is not Status.WRONG_RESULT:
                raise
            self._mismatch = fault.message
        if self._absent:
            where = "On the CPU" + ", with any Pallas call interpreted" * bool(kernel.backend)
            interpreted = self._triton and self._triton.launched
            self._recorder.remark = "In Triton's interpreter." if interpreted else f"{where}."

    def _verdict(self) -> tuple[StepStatus, str]:
        kernel, triton = self._kernel, self._triton
        # Garbage cannot match a reference by chance, but it does match the default's garbage.
        if triton and triton.doubt and (self._mismatch or not kernel.reference):
            return StepStatus.UNCHECKED, triton.doubt
        if self._mismatch:
            return StepStatus.FAILED, self._mismatch
        if not kernel.reference and self._declared.config == self._declared.default:
            return StepStatus.UNCHECKED, (
                "There is no reference. The default gives the same results each time, and other "
                "configs will be held to those."
            )
        agrees = f"It agrees with the {'reference' if kernel.reference else 'default config'}"
        if triton and triton.used_tf32 and self._target.kind == "cuda" and not kernel.tolerance:
            return StepStatus.UNCHECKED, (
                f"{agrees} here, but a GPU rounds this tl.dot's float32 factors to TF32, which the "
                'interpreter does not. Give it input_precision="ieee", or declare a tolerance.'
            )
        return StepStatus.OK, f"{agrees}."

    def _profile(self) -> None:
        assert self._workload
        call = self._workload.bind(self._function, TIMED)
        repeat = partial(
            profiling.repeat, call, self._workload.for_timing(self._changes), self._backend
        )
        repeat(_WARM_UP_CALLS)
        calls = self._request.calls or profiling.usual_calls(self._target.kind == "cpu", repeat)
        marked = self._target.kind == "cuda" and not self._kernel.backend
        repeat(calls, marked=marked)
        self._recorder.remark = count(calls, "call") + (
            f", between cudaProfilerStart and Stop, each in an NVTX range {profiling.RANGE!r}."
            if marked
            else ", at the end of the process."
        )


def _outline(inputs: tuple[Any, ...]) -> str:
    def outline(value: Any) -> str:
        if not arrays.is_array(value):
            return f"{value!r:.20}"
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}".replace(" ", "")

    leaves = leaves_of(inputs)
    more = [f"and {len(leaves) - _LISTED_INPUTS:,} more"] * (len(leaves) > _LISTED_INPUTS)
    return ", ".join([*map(outline, leaves[:_LISTED_INPUTS]), *more])
