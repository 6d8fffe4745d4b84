"""The host's trouble is never a config's fault."""

import errno
import json
import pickle
import shutil
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

import tilewright as tw
from support import kernel, query, wait_for
from support.cores import own_slot
from support.serving import serving
from tilewright_core.errors import CompileError
from tilewright_core.trial import Status, Trouble
from tilewright_worker.agent import loop, trials
from tilewright_worker.sandbox import health
from tilewright_worker.sandbox.faults import Fault

EXHAUSTIVE = {"strategy": "exhaustive"}


def failures(db):
    return query(db, "SELECT config, status FROM results WHERE status != 'ok'")


def test_what_the_host_lacks_is_named_and_not_held_against_the_config(cluster):
    named = {
        "library": "libabsent.so",
        "program": "absent-program",
        "header": "absent.h",
        "linked": "absent",
        "compiler": "absent-cc",
        "room": "No space left",
    }
    answers = cluster.tune(kernel("troubled:needs"), [{"what": what, "n": 3} for what in named])
    assert [answer.confirmed for answer in answers] == [True] * len(named)
    for what, words in named.items():
        [failed] = [row for row in cluster.failed if json.loads(row["shape"])["what"] == what]
        assert (failed["config"], failed["status"]) == ({"x": 3}, "lost"), what
        assert words in failed["message"]


def test_a_config_that_lacked_a_module_is_tried_again_and_wins(cluster, tmp_path):
    shape = {"what": "module", "fixed": str(tmp_path / "fixed")}
    cluster.tune(kernel("troubled:needs"), shape)
    [failed] = cluster.failed
    assert failed["status"] == "lost" and "absent_module" in failed["message"]
    (tmp_path / "fixed").touch()
    [answer] = cluster.tune(kernel("troubled:needs"), shape)
    assert answer.config == {"x": 3} and not cluster.failed


def test_a_trial_that_ran_short_is_repeated(cluster, tmp_path):
    (tmp_path / "left").write_text("1\n2")
    [answer] = cluster.tune(kernel("troubled:runs_short"), {"left": str(tmp_path / "left")})
    assert answer.config == {"x": 3} and not cluster.failed
    assert not (tmp_path / "left").read_text()


@pytest.mark.system
def test_a_trial_goes_to_the_worker_that_has_the_library(tmp_path):
    db, slots = tmp_path / "a.db", [own_slot()] * 3
    with serving(db, slots, [{}, {}, {"HAS_IT": "1"}]) as server:
        shape = {"what": "module", "n": 3}
        [answer] = tw.tune(kernel("troubled:needs"), shape, server=server.address, **EXHAUSTIVE)
        assert not any(worker.trouble for worker in server.coordinator.workers())
    assert answer.config == {"x": 3} and answer.confirmed and not failures(db)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(trials, "_PATIENCE_S", 0.0)
    monkeypatch.setattr(loop, "_PROBE_S", 0.5)
    monkeypatch.setattr(loop, "_WAIT_S", 0.1)


@pytest.mark.system
def test_a_sick_worker_leaves_service_and_comes_back(tmp_path, monkeypatch, impatient):
    db, gate, scratch = tmp_path / "a.db", tmp_path / "gate", tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with ThreadPoolExecutor() as pool, serving(db, [own_slot()], [{}]) as server:
        options = {"server": server.address, **EXHAUSTIVE}
        job = pool.submit(tw.tune, kernel("troubled:waits"), {"gate": str(gate)}, **options)
        wait_for(gate.with_suffix(".reached").exists)
        scratch.rename(tmp_path / "elsewhere")
        gate.touch()
        assert "cannot write to" in wait_for(lambda: server.coordinator.workers()[0].trouble)
        wait_for(lambda: "out of service" in server.coordinator.store.job(1).message)
        scratch.mkdir()
        [answer] = job.result(60)
    assert answer.config == {"x": 3} and not failures(db)


@pytest.mark.system
def test_a_worker_that_keeps_running_short_leaves_service(tmp_path, monkeypatch, impatient):
    db, left = tmp_path / "a.db", tmp_path / "left"
    left.write_text("again\n" * 100)
    monkeypatch.setattr(trials, "_TRIES", 1)
    monkeypatch.setattr(trials, "_MAX_SHORTAGES", 2)
    with ThreadPoolExecutor() as pool, serving(db, [own_slot()], [{}]) as server:
        options = {"server": server.address, **EXHAUSTIVE}
        job = pool.submit(tw.tune, kernel("troubled:runs_short"), {"left": str(left)}, **options)
        assert "Too many open files" in wait_for(lambda: server.coordinator.workers()[0].trouble)
        left.write_text("")
        [answer] = job.result(60)
    assert answer.config == {"x": 3} and failures(db) == [{"config": '{"x": 2}', "status": "lost"}]


def tune_waiting(cli, *options, **how):
    """Returns once x=3 is being built."""
    gate = cli.folder / "gate"
    (cli.folder / "s.json").write_text(f'{{"gate": "{gate}"}}')
    arguments = ("tune", kernel("troubled:waits"), "--shapes", "s.json", *options)
    command = cli.start(*arguments, "--strategy", "exhaustive", "--no-ray", "--workers", 1, **how)
    wait_for(gate.with_suffix(".reached").exists)
    return command, gate


def test_tune_ends_with_the_cause_when_its_disk_fills(cli, tmp_path):
    small, private = tmp_path / "small", ["unshare", "--map-root-user", "--mount"]
    small.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "none", str(small)]
    if not shutil.which("unshare") or subprocess.run([*private, *mount]).returncode:
        pytest.skip("this user cannot mount a small file system")
    prefix = [*private, "sh", "-c", f'{" ".join(mount)} && exec "$@"', "sh"]
    command, gate = tune_waiting(cli, prefix=prefix, env={"TMPDIR": str(small)})
    with suppress(OSError), open(f"/proc/{command.pid}/root{small}/fill", "wb") as file:
        file.write(bytes(17 * 2**20))
    gate.touch()
    said = cli.finish(command, status=2).stderr
    assert "out of service" in said and "No space left on device" in said
    assert len(cli.results()) == 2 and not failures(cli.db)


def test_a_paused_tune_goes_on_past_its_timeout(cli):
    command, gate = tune_waiting(cli, "--timeout", 2)
    tune = psutil.Process(command.pid)
    paused = [tune, *tune.children(recursive=True)]
    for process in paused:
        process.suspend()
    time.sleep(2.5)
    gate.touch()
    for process in paused:
        process.resume()
    said = cli.finish(command)
    assert "x=3" in said.stdout and "timed on 1 core" in said.stderr
    assert len(cli.results()) == 4 and not failures(cli.db)


def raised_from(cause):
    error = ValueError("the build failed")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "trouble"),
    [
        (OSError(errno.EDQUOT, "over quota"), Trouble.SHORTAGE),
        (OSError(errno.ENOMEM, "no fork"), Trouble.SHORTAGE),
        (CompileError("ld: final link failed: No space left on device"), Trouble.SHORTAGE),
        (CompileError("cc: fatal error: Killed signal terminated program cc1"), Trouble.SHORTAGE),
        (RuntimeError("asked for 1 TB: Cannot allocate memory"), Trouble.NONE),
        (CompileError("cc: fatal error: cannot execute 'cc1'"), Trouble.MISSING),
        (raised_from(ImportError("no acme")), Trouble.MISSING),
        (CompileError("error: expected ';'"), Trouble.NONE),
        (raised_from(MemoryError()), Trouble.NONE),
    ],
)
def test_exceptions_that_tell_of_the_host(error, trouble):
    assert health.trouble_behind(error) is trouble


def test_a_fault_keeps_its_fields_on_the_way_from_a_builder():
    fault = Fault(Status.CRASH, "gone", trouble=Trouble.SHORTAGE, killed_by=signal.SIGKILL)
    copy = pickle.loads(pickle.dumps(fault))
    assert vars(copy) == vars(fault) and copy.status is Status.LOST and copy.from_outside
    assert not Fault(Status.CRASH, "Killed by SIGKILL, said the kernel").from_outside
