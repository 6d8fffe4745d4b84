"""What a person reads of a job's progress, of captured shapes, and in the help."""

import re
import sys
from dataclasses import replace

import pytest
import typer
from rich.text import Text

from tilewright._cli import compile, display, output
from tilewright._cli.main import app
from tilewright._io.figures import without_hashes
from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.errors import InputError
from tilewright_core.job import Failures, JobState, JobStatus, TaskState, TaskStatus


def running(*tried):
    task = TaskStatus({}, TaskState.SEARCHING, 0, None, None, 0.0, {}, 50.0, 100.0, None, "")
    tasks = tuple(replace(task, shape={"n": n}, tried=trials) for n, trials in enumerate(tried))
    return JobStatus(
        1, "k", JobState.RUNNING, "", "", "", "", "", 1.0, None, 2, 0, 0, None, 0, 0.0, tasks=tasks
    )


def test_a_progress_line_names_the_shape_that_is_being_tuned(monkeypatch):
    said = []
    monkeypatch.setattr(display, "say", said.append)
    monkeypatch.setattr(display, "_LINE_EVERY_S", -1)
    watcher = display.Display(as_json=False)
    for tried in ((20, 1), (20, 9), (28, 10)):
        watcher.update(running(*tried), "")
    assert [line.partition("; ")[2] for line in said] == [
        f"n={n} best 50 ns (2.00x, not confirmed)" for n in (0, 1, 0)
    ]


def test_a_progress_line_leaves_out_a_hash_that_tells_nothing_apart():
    status = running(9, 1)
    tasks = [replace(t, kernel="k", shape=t.shape | {"launches": "a"}) for t in status.tasks]
    assert "; k n=0 best " in display._line(replace(status, kernels=1, tasks=tuple(tasks)), {})


def test_a_hash_is_shown_only_where_two_shapes_would_look_alike():
    alike = [{"n": 1, "launches": "a"}, {"n": 1, "launches": "b"}]
    kept = [*alike, {"launches": "c"}, {"n": 3, "launches": 4}]
    twice = [{"n": 2, "launches": "d"}] * 2
    assert without_hashes([*kept, *twice]) == [*kept, {"n": 2}, {"n": 2}]


@pytest.mark.parametrize("kernel", ["k", "k" * 60])
def test_a_jobs_table_tells_long_shapes_apart(kernel):
    long = {f"stride_{number}": 1024 for number in range(6)}
    shapes = [long | {"n": n, "launches": c * 16} for n, c in ((1, "a"), (1, "b"), (2, "c"))]
    status = running(1, 1, 1)
    tasks = [replace(t, kernel=kernel, shape=s) for t, s in zip(status.tasks, shapes, strict=True)]
    names = display._short_names(replace(status, kernels=1, tasks=tuple(tasks)))
    assert [name.partition("launches=")[2] for name in names] == ["a" * 8, "b" * 8, ""]
    assert max(map(len, names)) <= 48


def commands(group, words=()):
    for name, command in getattr(group, "commands", {}).items():
        yield (*words, name)
        yield from commands(command, (*words, name))


@pytest.mark.parametrize("words", list(commands(typer.main.get_command(app))), ids=" ".join)
def test_help_names_no_python_type(inline, words):
    text = inline(*words, "--help").stdout
    assert "Usage" in text and not re.findall(r"<(?:str|int|float|bool|Path|path|list)\S*>", text)
    assert not re.findall(r"x[<>]=\d", text)


def test_a_recheck_does_not_count_old_trials_as_its_work():
    status = replace(running(12, 12), tried=24, reused=24)
    assert "24 configs of 2 shapes (24 from the store)" in display.summary(status)
    judged = tuple(replace(task, verdict="good") for task in status.tasks)
    assert "job 1: 2 shapes, 0 configs failed" in display.summary(replace(status, tasks=judged))


def test_a_long_shape_leaves_room_for_what_compile_found(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shape = ",".join(f"size_{n}=1024" for n in range(9))
    rows = [[Text(cell) for cell in ("k", shape, "invalid", f"warps={n}")] for n in (4, 8)]
    compile._show(["kernel", "shape", "status", "config"], rows)
    shown = re.sub(r"\x1b\[\d*m|\s", "", capsys.readouterr().out)
    assert shown.count(shape) == 1 and "invalidwarps=4invalidwarps=8" in shown


def test_a_note_follows_its_table_in_a_log_of_both_streams(monkeypatch, tmp_path):
    log = tmp_path / "log"
    with log.open("a") as out, log.open("a", buffering=1) as err, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", out)
        patch.setattr(sys, "stderr", err)
        output.show(Text("table"))
        output.say("note")
    assert log.read_text().split() == ["table", "note"]


def test_an_unknown_name_may_be_a_missing_capture_or_a_file(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("import tilewright\n@tilewright.kernel()\ndef mine(): ...\n")
    for name, words in (("work", "no capture of that name"), ("mine", "as in mine.py:mine")):
        with pytest.raises(InputError, match=words):
            KernelSource.of(name).runnable_entry()


def test_long_captured_shapes_are_told_apart_in_a_jobs_table():
    status, same = running(1, 1), {"BLOCK_SIZE": 1024, "elementwise_affine": True}
    tasks = tuple(
        replace(task, kernel="norm_backward", shape=same | {"launches": f"h{n}", "rows": n})
        for task, n in zip(status.tasks, (8, 32), strict=True)
    )
    grid = display.task_table(replace(status, kernels=1, tasks=tasks))
    assert [*map(str, grid.columns[0].cells)] == ["norm_backward rows=8", "norm_backward rows=32"]


def test_one_message_for_several_failures_is_called_an_example():
    status = replace(running(4), failures=(Failures("crash", 3, "A"), Failures("timeout", 1, "B")))
    assert display.failure_lines(status) == ["  3 crash, for example: A", "  1 timeout: B"]
