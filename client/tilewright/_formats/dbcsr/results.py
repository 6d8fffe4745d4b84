"""The stored results that an export may pass off as DBCSR's: its own kernels', on one GPU."""

import re
from collections.abc import Sequence
from functools import cached_property

from tilewright._formats.base.writing import Export, NothingToExport
from tilewright._formats.dbcsr import gpus, kernels
from tilewright._formats.dbcsr.kernels import TOOL, Sizes, Unreadable
from tilewright_core.errors import InputError
from tilewright_core.imported import TIMING
from tilewright_core.sweep import Sweep
from tilewright_core.values import Config, Value, format_values
from tilewright_core.wording import count

Timings = dict[Sizes, list[tuple[Config, float]]]
"""Each shape's configs with the time of one product, fastest first."""


class DbcsrResults:
    def __init__(self, job: Export) -> None:
        self._job, self.device = job, _device(job)
        self._sweeps: dict[Sizes, Sweep] = {}
        for sweep in job.sweeps:
            if sweep.answer.device != self.device:
                continue
            sizes = _own_sizes(sweep)
            if (other := self._sweeps.setdefault(sizes, sweep)) is not sweep:
                raise InputError(
                    f"DBCSR has one row for {format_values(other.answer.shape)} and "
                    f"{format_values(sweep.answer.shape)}. Choose with --shape."
                )

    @property
    def gpu_name(self) -> str:
        """As it stands in a file's name."""
        given = self._job.gpu or self.device
        return gpus.named_in(given) or re.sub(r"[^\w-]+", "_", given)

    @cached_property
    def gpu(self) -> gpus.GpuLimits:
        given = self._job.gpu or self.device
        if not (name := gpus.named_in(given)):
            raise InputError(
                f"This export needs the GPU's limits, and those of {given!r} are not known. "
                f"Give --gpu one of {', '.join(gpus.GPUS)}."
            )
        return gpus.GPUS[name]

    @cached_property
    def timings(self) -> Timings:
        timed: Timings = {
            sizes: [(one.config, one.time_ns) for one in sweep.results if one.time_ns]
            for sizes, sweep in sorted(self._sweeps.items())
        }
        return {sizes: results for sizes, results in timed.items() if results}

    def with_winners(self) -> dict[Sizes, Sweep]:
        kept = {sizes: one for sizes, one in self._sweeps.items() if one.answer.config}
        if not kept:
            raise NothingToExport(f"Every config that was tried on {self.device} failed.")
        filled = {tuple(map(shape.get, "mnk")) for shape in self._job.fill}
        self._left_out(sorted(self._sweeps.keys() - kept.keys() - filled), "every config failed")
        return kept

    def predicted(self, wanted: Sequence[Sizes]) -> dict[Sizes, dict[str, Value]]:
        from tilewright._formats.dbcsr import fill

        taught: Timings = {
            sizes: self.timings.get(sizes) or [(sweep.answer.config, 1.0)]
            for sizes, sweep in self._sweeps.items()
            if sweep.answer.config and sweep.answer.source != "predicted"
        }
        if not taught:
            raise NothingToExport(f"--fill learns from tuned shapes, and {self.device} has none.")
        guesses = fill.predict(taught, wanted, self.gpu, self._job.progress)
        for sizes in self._sweeps.keys() & guesses.keys():
            if any(one.config == guesses[sizes] for one in self._sweeps[sizes].results):
                del guesses[sizes]  # It was tried there, and the shape has no winner: it failed.
        self._job.notes.append(
            f"Predicted {count(len(guesses), 'shape')} from {len(taught):,} tuned."
        )
        unfilled = [sizes for sizes in wanted if sizes not in guesses]
        self._left_out(unfilled, "no config was found that is legal and has not failed")
        return guesses

    def _left_out(self, shapes: Sequence[Sizes], why: str) -> None:
        if shapes:
            first = "x".join(map(str, shapes[0]))
            self._job.notes.append(
                f"Left out {count(len(shapes), 'shape')} where {why} (first: {first})."
            )
            self._job.complete = False


def _device(job: Export) -> str:
    answers = job.found.answers
    devices = sorted({answer.device for answer in answers})
    if not any(answer.toolchain == TOOL for answer in answers):
        return devices[0]  # To be refused for what it holds, which matters more.
    named = [d for d in devices if job.gpu and gpus.named_in(d) == (gpus.named_in(job.gpu) or None)]
    if len(chosen := named or devices) > 1:
        raise InputError(
            f"DBCSR's files are for one GPU each. Choose with --device: {', '.join(chosen)}."
        )
    if job.gpu and not named and (stored := gpus.named_in(chosen[0])):
        raise InputError(f"These results are from a {stored}, so --gpu cannot be {job.gpu!r}.")
    return chosen[0]


def _own_sizes(sweep: Sweep) -> Sizes:
    answer = sweep.answer
    configs = [answer.config, *(one.config for one in sweep.results)]
    try:
        if answer.timing != TIMING:
            raise Unreadable(
                "it was tuned here, and DBCSR would run other code with those parameters, "
                "however alike their names are"
            )
        if answer.toolchain != TOOL:
            raise Unreadable(f"it was imported from {answer.toolchain}, not from DBCSR's files")
        if odd := next((one for one in configs if one and not kernels.is_config(one)), None):
            raise Unreadable(f"DBCSR has no kernel with the parameters {format_values(odd)}")
        return kernels.sizes_of(answer.shape)
    except Unreadable as cause:
        raise InputError(
            f"The result of {answer.kernel} for {format_values(answer.shape)} "
            f"on {answer.device} is not "
            f"of DBCSR's own kernels: {cause}."
        ) from None
