"""What a person reads of a job's progress, of captured shapes, and in the help."""

import re
from dataclasses import replace

import pytest
import typer

from tilewright._cli import display
from tilewright._cli.main import app
from tilewright._io.figures import without_hashes
from tilewright_core.job import JobState, JobStatus, TaskState, TaskStatus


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


def test_a_hash_is_shown_only_where_two_shapes_would_look_alike():
    alike = [{"n": 1, "launches": "a"}, {"n": 1, "launches": "b"}]
    kept = [*alike, {"launches": "c"}, {"n": 3, "launches": 4}]
    twice = [{"n": 2, "launches": "d"}] * 2
    assert without_hashes([*kept, *twice]) == [*kept, {"n": 2}, {"n": 2}]


def commands(group, words=()):
    for name, command in getattr(group, "commands", {}).items():
        yield (*words, name)
        yield from commands(command, (*words, name))


@pytest.mark.parametrize("words", list(commands(typer.main.get_command(app))), ids=" ".join)
def test_help_names_no_python_type(inline, words):
    text = inline(*words, "--help").stdout
    assert "Usage" in text and not re.findall(r"<(?:str|int|float|bool|Path|path|list)\S*>", text)
