"""Writes the winners of a capture's kernels, as `tilewright run` looks them up."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from tilewright._formats import winners as winners_format
from tilewright._runtime.apply.winners import AUTOTUNED, PLAIN, WinnerEntry
from tilewright._workflows import overwriting
from tilewright._workflows.connect import Db, connect
from tilewright._workflows.kernel_source import KernelSource
from tilewright._workflows.notes import told_on_error
from tilewright._workflows.writing import write
from tilewright_core.answer import Answer, Query, unreferenced
from tilewright_core.capture import reading, source
from tilewright_core.capture.kernels import DeclaredKernel, Key, TritonKernel
from tilewright_core.capture.launch import Scalar
from tilewright_core.errors import InputError
from tilewright_core.mode_choice import check_one_mode
from tilewright_core.store import Store
from tilewright_core.values import Value, canonical


def export_capture(
    folder: Path, out: Path, device: str, timing: str, db: Db, server: str | None
) -> tuple[list[Path], list[str], bool]:
    """Returns the file, notes, and whether every kernel could be looked up.

    A campaign spends its time where that pays, so a shape with no winner is no failure.
    """
    capture = reading.read(folder)
    overwriting.check(out.expanduser())
    found: list[WinnerEntry] = []
    notes: list[str] = []
    wanted, served, complete = 0, 0, True
    with closing(connect(db, server)) as store:
        for kernel in (kernel for kernel in capture.kernels if kernel.shapes):
            shapes = {canonical(shape) for shape, _ in kernel.shapes}
            wanted += len(shapes)
            try:
                query = _source_of(kernel).query((), device, timing)
            except InputError as error:
                notes.append(f"Left out {kernel.name}: {error}")
                complete = False
                continue
            if isinstance(kernel, TritonKernel):
                query = Query(kernel.name, query.version, device=device, timing=timing)
            answers = [one for one in store.find(query).answers if canonical(one.shape) in shapes]
            check_one_mode(answers := list(filter(winners_format.is_confirmed, answers)))
            served += len({canonical(answer.shape) for answer in answers})
            if isinstance(kernel, TritonKernel):
                found += _of_triton(kernel, answers, store, query)
            else:
                found += map(winners_format.of_declared, answers)
                notes += unreferenced(answers)
    if served < wanted:
        notes.append(
            f"{wanted - served:,} of the {wanted:,} captured shapes have no confirmed winner, and "
            f"will run as they did. `tilewright tune {folder}` goes on with them."
        )
    changes: list[str] = []
    with told_on_error(notes):
        files = write(out, winners_format.added_to(out, found, changes))
    return files, notes + changes, complete


def _source_of(kernel: TritonKernel | DeclaredKernel) -> KernelSource:
    if isinstance(kernel, DeclaredKernel):
        return KernelSource.of(kernel.reference)
    return KernelSource(*source.bundle(kernel))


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
    asked = Query(query.kernel, query.version, None, (answer.shape,), answer.device)
    for sweep in store.sweeps(asked).sweeps:
        if (sweep.answer.device, sweep.answer.timing) == (answer.device, answer.timing):
            timed = (one.config for one in sweep.results if one.time_ns and one.config in rivals)
            return next(timed, {})
    return {}
