"""A job's progress and its end: a live panel on a terminal, and plain lines anywhere else."""

import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from tilewright._cli.output import conclude, errors, fits, literal, say, table
from tilewright._io.figures import clock, nanoseconds, shared_keys, without_hashes
from tilewright_core.answer import Found
from tilewright_core.errors import InputError
from tilewright_core.job import JobState, JobStatus, TaskState, TaskStatus
from tilewright_core.mode_choice import mode_word
from tilewright_core.values import Shape, format_values
from tilewright_core.wording import count

if TYPE_CHECKING:
    from tilewright._workflows.session import EndedJob

_LINE_EVERY_S = 5.0
_NAME_WIDTH = 48
FEW_SHAPES = 20
"""Up to this many shapes with nothing to show still get a line each."""


class Display:
    """A `JobWatcher`. It shows nothing until the first status comes."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._live = None
        if errors.is_terminal and not errors.is_dumb_terminal:
            self._live = Live(console=errors, auto_refresh=False, transient=True)
        self._printed_at = 0.0
        self._said: object = None
        self._tried: dict[str, int] = {}
        """Each shape's trials when the last line was printed."""
        self._last: JobStatus | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def _close(self) -> None:
        last, self._last = self._last, None
        if last and self._live:
            self._live.stop()
        if last and (last.tried or last.failures):
            say(summary(last))
            for line in (*stop_lines(last), *steering_lines(last)):
                say(line)
            for line in failure_lines(last):
                say(line, "yellow")

    def ended(self, job: "EndedJob") -> None:
        if job.cores:
            say(f"job {job.status.id}: timed on {count(job.cores, 'core')}; --cores changes that")

    def interrupted(self, best_so_far: Found) -> None:
        self._close()
        conclude(best_so_far, self._as_json)
        say("Interrupted. Every result is kept, and the same command goes on from here.", "yellow")

    def update(self, status: JobStatus, trouble: str) -> None:
        if self._last and self._last.id != status.id:
            self._close()
        self._last = status
        message = trouble or status.message
        if self._live:
            self._live.start()
            self._live.update(_panel(status, message), refresh=True)
        elif status.state.is_open:
            news = (status.state, message)
            due = status.state is JobState.RUNNING and not message
            if news != self._said or (due and time.monotonic() - self._printed_at > _LINE_EVERY_S):
                say(f"job {status.id}: {message or _line(status, self._tried)}")
                self._tried = {task_name(status, task): task.tried for task in status.tasks}
                self._said, self._printed_at = news, time.monotonic()


def place(db: str | None, server: str | None) -> str:
    """The option that takes a suggested command to the same store. A URL may hold a password."""
    if server:
        return f" --server {shlex.quote(server)}"
    return f" --db {'URL' if '://' in db else shlex.quote(db)}" if db else ""


def conclude_job(ended: "EndedJob", as_json: bool, where: str) -> None:
    """Prints a finished job's answers, and exits with its status."""
    status, found = ended.status, ended.found
    if status.state is JobState.FAILED:
        if answers := tuple(answer for answer in found.answers if answer.config):
            conclude(Found(answers), as_json)
        raise InputError(status.message)
    if status.state is not JobState.DONE:
        found = Found(found.answers, (*found.notes, ended.ending), False)
    summary = [str(status.savings)] if status.savings else []
    if status.state is JobState.DONE and status.message:  # It names the shapes that were left out.
        summary.append(status.message)
        reached = tuple(answer for answer in found.answers if answer.config or answer.trials)
        if not as_json and len(found.answers) - len(reached) > FEW_SHAPES:
            found = replace(found, answers=reached)
    conclude(found, as_json, summary)
    if not as_json:
        say(f"See why: tilewright report --job {status.id} --out report.html{where}", "dim")


def heading(status: JobStatus) -> str:
    where = f" on {status.device}" if status.device else ""
    shared = (
        format_values(shared_keys([task.shape for task in status.tasks])) if status.tasks else ""
    )
    if status.kernels:
        shared = f"({count(status.kernels, 'kernel')})"
    mode = f", {mode_word(status.timing)} timing" if status.timing else ""
    return f"job {status.id}: {status.kernel} {shared}".rstrip() + where + mode


def summary(status: JobStatus) -> str:
    reused = f" ({status.reused:,} from the store)" if status.reused else ""
    failed = sum(failure.count for failure in status.failures)
    shapes = count(status.shapes, "shape")
    shapes += f" in {count(status.kernels, 'kernel')}" * bool(status.kernels)
    if status.tried and not any(task.verdict for task in status.tasks):
        work = f"{count(status.tried, 'config')} of {shapes}{reused}, {failed:,} failed"
    else:
        # A recheck re-times configs, and tries no new ones.
        work = f"{shapes}, {count(failed, 'config')} failed"
    return f"job {status.id}: {work}, in {clock(status.elapsed_s)}"


def stop_lines(status: JobStatus) -> list[str]:
    lines = [
        f"  {count(one.shapes, 'shape')} stopped: {one.stopped.reason}" for one in status.stops
    ]
    if status.identical_builds:
        lines.append(f"  {status.identical_builds:,} more cost no trial, as identical builds")
    return lines


def steering_lines(status: JobStatus) -> list[str]:
    if not status.steered:
        return []
    line = f"  {status.steered:,} chosen with the trained model"
    if shares := [task.pruned_share for task in status.tasks]:
        low, high = _pruned(min(shares)), _pruned(max(shares))
        span = low if low == high else f"{low} to {high}"
        line += f"; {span} of the last round's candidates were pruned"
    return [line]


def failure_lines(status: JobStatus) -> list[str]:
    return [
        f"  {failure.count} {failure.status}{', for example' * (failure.count > 1)}: "
        f"{' '.join(failure.example.split()):.300}"
        for failure in status.failures
    ]


def task_table(status: JobStatus, console: Console | None = None) -> Table:
    """Given a console, leaves out whole columns until the table fits it."""
    headers = ["shape", ">trials", ">space", ">pruned", ">best", ">GFlop/s", ">GB/s"]
    headers += [">vs default", "state"]
    shared = shared_keys([task.shape for task in status.tasks])
    rows = [dict(zip(headers, _task_row(task, shared), strict=True)) for task in status.tasks]
    for row, name in zip(rows, _short_names(status), strict=True) if status.kernels else ():
        row["shape"] = name
    if not any(task.bytes for task in status.tasks):
        headers.remove(">GB/s")
    if not any(task.flops for task in status.tasks):
        headers.remove(">GFlop/s")
    spares = [
        name for name in (">GB/s", ">GFlop/s", ">space", ">trials", "state") if name in headers
    ]
    for spare in (*spares, ""):
        grid = table(headers, [[row[header] for header in headers] for row in rows])
        if console is None or not spare or fits(grid, console):
            break
        headers.remove(spare)
    return grid


def without_left_out(status: JobStatus) -> JobStatus:
    """For a table. Thousands of shapes that a budget did not reach are told of in a note."""
    reached = tuple(
        task
        for task in status.tasks
        if task.tried or task.verdict or task.state is not TaskState.DONE or not task.message
    )
    return (
        replace(status, tasks=reached) if len(status.tasks) - len(reached) > FEW_SHAPES else status
    )


def task_name(status: JobStatus, task: TaskStatus) -> str:
    return f"{task.kernel} " * bool(status.kernels) + format_values(task.shape)


def _short_names(status: JobStatus) -> list[str]:
    """For a capture. A name that is too long keeps what tells it from its kernel's other shapes."""
    shapes: dict[str, list[Shape]] = {}
    for task in status.tasks:
        shapes.setdefault(task.kernel, []).append(task.shape)
    names = {kernel: _names_in(kernel, without_hashes(own)) for kernel, own in shapes.items()}
    return [next(names[task.kernel]) for task in status.tasks]


def _names_in(kernel: str, shapes: Sequence[Shape]) -> Iterator[str]:
    same = set.intersection(*(set(shape.items()) for shape in shapes))
    for shape in shapes:
        if len(name := f"{kernel} {format_values(shape)}") <= _NAME_WIDTH:
            yield name
            continue
        own = {k: v for k, v in shape.items() if (k, v) not in same} or dict(shape)
        # A hash that is still here is all that tells two shapes apart, so it is never cut off.
        end = f" launches={own.pop('launches')!s:.8}" if "launches" in own else ""
        yield f"{kernel} {format_values(own)}".rstrip()[: _NAME_WIDTH - len(end)] + end


def _task_row(task: TaskStatus, shared: dict[str, str]) -> list[str]:
    size = task.space_size
    return [
        format_values({key: value for key, value in task.shape.items() if key not in shared}),
        str(task.tried),
        "-" if size is None else f"{size:,.0f}" if size < 1e6 else f"{size:.0e}",
        _pruned(task.pruned_share) if task.pruned_share else "-",
        nanoseconds(task.best_ns),
        *(
            f"{amount / task.best_ns:,.1f}" if amount and task.best_ns else "-"
            for amount in (task.flops, task.bytes)
        ),
        f"{task.default_ns / task.best_ns:.2f}x" if task.default_ns and task.best_ns else "-",
        (task.state is TaskState.DONE and (task.verdict or task.stopped)) or task.state,
    ]


def _pruned(share: float) -> str:
    return f"{int(share * 100)}%"


def _counts(status: JobStatus) -> str:
    planned = "" if status.planned is None else f"/{status.planned:,}"
    left = "" if status.left_s is None else f", {clock(status.left_s)} left"
    return (
        f"{status.tried:,}{planned} trials, {status.shapes_done:,}/{status.shapes:,} shapes, "
        f"{clock(status.elapsed_s)} gone{left}"
    )


def _failures(status: JobStatus) -> str:
    return ", ".join(f"{failure.count} {failure.status}" for failure in status.failures)


def _line(status: JobStatus, before: Mapping[str, int]) -> str:
    """It has room for one shape: the open one with the most trials since the line before."""
    if status.state is JobState.QUEUED:
        what = "the capture " * bool(status.kernels) + status.kernel
        return f"waiting for a worker to read {what}"
    parts = [_counts(status)]
    if open_ := [
        task for task in status.tasks if task.best_ns and task.state is not TaskState.DONE
    ]:
        task = max(open_, key=lambda task: task.tried - before.get(task_name(status, task), 0))
        gain = ""
        if task.default_ns and task.best_ns:
            gain = f" ({task.default_ns / task.best_ns:.2f}x, not confirmed)"
        pruned = f", {_pruned(task.pruned_share)} pruned" if task.pruned_share else ""
        best = f"best {nanoseconds(task.best_ns)}{gain}{pruned}"
        kin = [other.shape for other in status.tasks if other.kernel == task.kernel]
        shown = replace(task, shape=dict(without_hashes(kin)[kin.index(task.shape)]))
        parts.append(f"{task_name(status, shown)} {best}".lstrip())
    if status.failures:
        parts.append(f"failed: {_failures(status)}")
    return "; ".join(parts)


def _panel(status: JobStatus, message: str) -> RenderableType:
    parts: list[RenderableType] = [literal(heading(status), "bold")]
    if status.shapes:
        done, total = float(status.tried), float(status.planned or 0)
        if not total and status.left_s is not None:
            done, total = status.elapsed_s, status.elapsed_s + status.left_s
        bar = Table.grid(padding=(0, 2))
        bar.add_row(ProgressBar(total or None, done, width=24), literal(_counts(status)))
        parts += [bar, task_table(status, errors)]
    elif not message:
        parts.append(literal("Starting the workers and reading the kernel..."))
    if status.failures:
        parts.append(literal(f"failed: {_failures(status)}", "yellow"))
    waits = (task.message for task in status.tasks if task.state is TaskState.WAITING)
    if note := message or next(filter(None, waits), ""):
        parts.append(literal(note, "yellow"))
    return Group(*parts)
