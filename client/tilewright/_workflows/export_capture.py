"""Writes the winners of a capture's kernels, as `tilewright run` looks them up."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from tilewright._formats import winners as winners_format
from tilewright._runtime.apply.winners import AUTOTUNED, PLAIN, WinnerEntry
from tilewright._workflows import captured, overwriting
from tilewright._workflows.capture_source import CaptureSource
from tilewright._workflows.connect import Db, connect
from tilewright._workflows.notes import told_on_error
from tilewright._workflows.writing import write
from tilewright_core.answer import Answer, Query, unreferenced
from tilewright_core.capture.kernels import Key, TritonKernel
from tilewright_core.capture.launch import Scalar
from tilewright_core.mode_choice import check_one_mode
from tilewright_core.store import Store
from tilewright_core.values import Value, canonical
from tilewright_core.wording import count


def export_capture(
    source: CaptureSource, out: Path, device: str, timing: str, db: Db, server: str | None
) -> tuple[list[Path], list[str], bool]:
    """Returns the file, notes, and whether every declared kernel's file could be read.

    A campaign spends its time where that pays, so a shape with no winner is no failure.
    """
    overwriting.check(out.expanduser(), "winners")
    found: list[WinnerEntry] = []
    with closing(connect(db, server)) as store:
        begun = captured.answers_of(source, store, device, timing)
        answers = [one for one in begun if winners_format.is_confirmed(one.answer)]
        check_one_mode(one.answer for one in answers)
        for kernel in source.kernels:
            own = [one.answer for one in answers if one.kernel is kernel]
            if kernel.triton:
                found += _of_triton(kernel.triton, own, store, kernel.source.query((), ""))
            else:
                found += map(winners_format.of_declared, own)
    notes = source.errors() + unreferenced(one.answer for one in answers if not one.kernel.triton)
    if missing := source.shapes - len({id(one.called) for one in answers}):
        advice = "Run the same `tilewright tune` again to go on."
        if not begun:
            chosen = " for that --device and --timing" * bool(device or timing)
            advice = f"This store has no answer for it{chosen}: run `tilewright tune` on it first."
        notes.append(
            f"{missing:,} of the capture's {count(source.shapes, 'shape')} will run as before, for "
            f"want of a confirmed winner. {advice}"
        )
    changes: list[str] = []
    with told_on_error(notes):
        files = write(out, winners_format.added_to(out, found, changes), "winners")
    return files, notes + changes, not any(k.error and k.reference for k in source.kernels)


def _of_triton(
    kernel: TritonKernel, answers: Sequence[Answer], store: Store, query: Query
) -> Iterator[WinnerEntry]:
    keys = {canonical(key.shape): key for key in kernel.keys}
    for answer in answers:
        key = keys[canonical(answer.shape)]
        # Only Triton makes the binary, so a new torch or driver keeps a winner.
        compiler = re.search(r"\btriton [^\s,]+", answer.toolchain)
        launches = key.launches if kernel.autotuned else ()
        calls = [launch.original for launch in launches]
        given = [one for call in calls for one in (call.arguments | call.options).values()]
        yield WinnerEntry(
            kernel.origin.qualname.rpartition(".")[2],
            AUTOTUNED if kernel.autotuned else PLAIN,
            kernel.origin.identity,
            answer.device,
            compiler[0] if compiler else answer.toolchain,
            key.lookup,
            answer.config or {},
            sorted({digest for launch in launches for digest in launch.digests}),
            sorted({a.value for a in given if isinstance(a, Scalar) and type(a.value) is int}),
            _fastest_listed(key, answer, store, query),
            winners_format.speedup_of(answer),
        )


def _fastest_listed(key: Key, answer: Answer, store: Store, query: Query) -> dict[str, Value]:
    """Empty where the winner is itself one of the library's configs."""
    rivals = key.choices.rivals
    if not rivals or answer.config in rivals:
        return {}
    asked = replace(query, shapes=(answer.shape,), device=answer.device)
    for sweep in store.sweeps(asked).sweeps:
        if (sweep.answer.device, sweep.answer.timing) == (answer.device, answer.timing):
            timed = (one.config for one in sweep.results if one.time_ns and one.config in rivals)
            return next(timed, {})
    return {}
