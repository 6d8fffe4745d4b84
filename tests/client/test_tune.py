"""The main job, as a user runs it."""

import json
import os
import pty
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from itertools import pairwise

import grpc
import psutil
import pytest

from support import ROOT, kernel, query, wait_for

ANSWER_KEYS = [
    *["kernel", "kernel_version", "device", "toolchain", "timing", "shape", "config"],
    *["is_default", "confirmed", "median_ns", "default_ns", "speedup", "speedup_low"],
    *["speedup_high", "trials", "source", "measured_at", "baseline_ns", "checked_against"],
]
SLEEPY = ("tune", kernel("sleepy"), "--shape", "n=20", "--strategy", "exhaustive")
ALONE = ("--no-ray", "--workers", 1)


def assert_ray_wants_its_token(processes):
    [head] = [one for one, line in processes.items() if "/gcs_server " in line]
    [port] = {c.laddr.port for c in head.net_connections() if c.status == "LISTEN"}
    token = head.environ()["RAY_AUTH_TOKEN"]
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        list_nodes = channel.unary_unary("/ray.rpc.NodeInfoGcsService/GetAllNodeInfo")
        assert list_nodes(b"", metadata=[("authorization", f"Bearer {token}")])
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            list_nodes(b"")
    for one, line in processes.items():
        assert token not in line
        if "tilewright_worker.child" in line:
            with suppress(psutil.NoSuchProcess):
                assert token not in one.environ().values()


def test_smm_through_ray_stays_on_loopback_and_leaves_nothing(cli):
    cli.env["RAY_AUTH_MODE"] = "disabled"  # As in older releases of Ray, by default.
    process = cli.start("tune", "smm", "--shape", "5x6x7", "--trials", 20, "--json")
    wait_for(cli.results, 120)
    running = cli.processes()
    assert any("/raylet/raylet " in line for line in running.values())
    assert_ray_wants_its_token(running)
    hosts = set()
    for one in running:
        with suppress(psutil.NoSuchProcess):
            hosts |= {end.ip for c in one.net_connections() for end in (c.laddr, c.raddr) if end}
    assert hosts and hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}

    [answer] = json.loads(cli.finish(process).stdout)
    assert not cli.processes()
    assert list(answer) == ANSWER_KEYS
    assert answer["shape"] == {"m": 5, "n": 6, "k": 7, "dtype": "float64"}
    assert answer["confirmed"] and answer["trials"] == 20
    assert query(cli.db, "SELECT 1 FROM trials WHERE origin = 'model'")
    assert {row["status"] for row in cli.results()} == {"ok"}
    assert cli.json("best", "smm", "--shape", "m=5,n=6,k=7") == [answer]

    [row] = query(cli.db, "SELECT * FROM best_configs")
    assert row["shape"] == json.dumps(answer["shape"], sort_keys=True)
    row |= {"shape": json.loads(row["shape"]), "config": json.loads(row["config"])}
    assert row.pop("measured_at")[:18] == answer.pop("measured_at")[:18]
    assert row == answer


@pytest.mark.parametrize(
    ("example", "shape"),
    [("blocked", "m=64,n=32,k=16"), ("transpose", "rows=100,columns=37")],
)
@pytest.mark.system
def test_the_examples_run(inline, example, shape):
    source = f"{ROOT}/examples/{example}.py:{example}"
    [answer] = inline.json("tune", source, "--shape", shape, "--trials", 6, *ALONE)
    assert answer["confirmed"] and {row["status"] for row in inline.results()} == {"ok"}
    assert inline.json("best", example) == inline.json("best", source) == [answer]


@pytest.mark.system
def test_a_rerun_measures_nothing_and_a_larger_number_extends(inline, store):
    first = inline.json(*SLEEPY, "--trials", 5, *ALONE)
    stored = inline.results("true")
    assert inline.json(*SLEEPY, "--trials", 5, *ALONE) == first
    assert inline.results("true") == stored
    done = inline(*SLEEPY, "--trials", 15, "--no-ray")
    assert "\x1b" not in done.stdout + done.stderr, "a pipe gets plain lines"
    assert "15 configs of 1 shape (5 from the store), 0 failed" in done.stderr
    assert "x=13" in done.stdout
    [answer] = inline.json("best", "sleepy")
    assert answer["config"] == {"x": 13} and answer["trials"] == len(inline.results()) == 15


@pytest.mark.parametrize(
    ("how", "flags"),
    [(signal.SIGINT, ["--no-ray"]), (signal.SIGKILL, ["--no-ray"]), (signal.SIGKILL, [])],
)
def test_the_same_command_goes_on_after_a_signal(cli, inline, tmp_path, how, flags):
    env = {"SLEEPY_GATE": str(tmp_path / "gate")}
    process = cli.start(*SLEEPY, *flags, "--workers", 1, "--json", env=env)
    wait_for((tmp_path / "gate.reached").exists, 120)
    process.send_signal(how)
    done = cli.finish(process, 130 if how == signal.SIGINT else -9)
    wait_for(lambda: not cli.processes())
    kept = cli.results()
    assert len(kept) == 5
    if how == signal.SIGINT:
        [so_far] = json.loads(done.stdout)
        assert so_far["config"] and not so_far["confirmed"] and so_far["speedup"] is None
    assert inline.json("jobs", "list")[0]["state"] == "interrupted"

    (tmp_path / "gate").touch()
    [answer] = inline.json(*SLEEPY, *ALONE, env=env)
    assert answer["config"] == {"x": 13}
    assert cli.results()[:5] == kept and len(cli.results()) == 20


@pytest.mark.parametrize(("victim", "flags"), [(0, ["--no-ray"]), (1, ["--no-ray"]), (1, [])])
def test_a_killed_child_or_worker_costs_no_config(cli, tmp_path, victim, flags):
    env = {"SLEEPY_GATE": str(tmp_path / "gate"), "SLEEPY_LOG": str(tmp_path / "log")}
    process = cli.start(*SLEEPY, *flags, env=env)
    reached = tmp_path / "gate.reached"
    pids = wait_for(lambda: reached.exists() and reached.read_text().split(), 120)
    os.kill(int(pids[victim]), signal.SIGKILL)
    wait_for(lambda: len(reached.read_text().splitlines()) > 1)
    (tmp_path / "gate").touch()
    cli.finish(process)
    assert [row["status"] for row in cli.results()] == ["ok"] * 20
    homes = {line.split(maxsplit=3)[3] for line in (tmp_path / "log").read_text().splitlines()}
    assert homes == {os.environ["HOME"]}


def test_two_commands_on_one_core_never_time_together(cli, tmp_path):
    env = {"SLEEPY_LOG": str(tmp_path / "log"), "SLEEPY_BUILD_S": "0.05"}
    both = [cli.start(*SLEEPY[:3], f"n={n}", *SLEEPY[4:], *ALONE, env=env) for n in (20, 21)]
    for process in both:
        cli.finish(process)
    lines = (tmp_path / "log").read_text().splitlines()
    calls = sorted(tuple(map(float, line.split()[:3])) for line in lines)
    assert sum(one[2] != other[2] for one, other in pairwise(calls)) > 1, "they never met"
    assert all(one[1] <= other[0] for one, other in pairwise(calls))


def test_two_identical_commands_share_their_trials(cli, store):
    env = {"SLEEPY_BUILD_S": "0.05"}
    both = [cli.start(*SLEEPY, "--no-ray", "--json", env=env) for _ in range(2)]
    first, second = (json.loads(cli.finish(process).stdout) for process in both)
    assert first == second and len(cli.results()) == 20


@pytest.mark.system
def test_two_compilers_with_one_version_share_no_result(inline, tmp_path):
    compiler = tmp_path / "cc"
    for flag in ("-O1", "-O2"):
        compiler.write_text(f'#!/bin/sh\nexec {shutil.which("cc")} "$@" {flag}\n')
        compiler.chmod(0o755)
        inline("tune", "smm", "--shape", "4x4x4", "--trials", 1, *ALONE, env={"CC": "./cc"})
    first, second = inline.results()
    assert first["config"] == second["config"] and first["toolchain"] != second["toolchain"]
    assert first["toolchain"].split("[")[0] == second["toolchain"].split("[")[0]
    assert [answer["toolchain"] for answer in inline.json("best", "smm")] == [second["toolchain"]]


@pytest.mark.system
def test_a_time_budget_ends_the_search_with_confirmed_answers(inline):
    env = {"SLEEPY_BUILD_S": "0.2"}
    shapes = ("--shape", "n=39/40", "--strategy", "random")
    answers = inline.json(*SLEEPY[:2], *shapes, "--time", "3s", *ALONE, env=env)
    assert all(answer["confirmed"] and answer["trials"] < 39 for answer in answers)


def test_a_terminal_gets_a_live_display(cli):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "tilewright", *SLEEPY, "--no-ray"]
    env = cli.env | {"TERM": "xterm", "COLUMNS": "120", "SLEEPY_BUILD_S": "0.1"}
    process = subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    screen = b""
    with suppress(OSError):
        while chunk := os.read(ours, 65536):
            screen += chunk
    os.close(ours)
    assert process.wait() == 0
    for words in (b"\x1b[", b"pruned", b" left", b"searching", b"x=13"):
        assert words in screen


@pytest.mark.parametrize(
    ("args", "env", "words"),
    [
        (["smm", "--shape", "4x4x4"], {"CC": "no-such-cc"}, "'no-such-cc', named by CC"),
        (["smm", "--shape", "4x4x4"], {"PATH": "/nowhere", "CC": ""}, "No C compiler"),
        (["smm", "--shape", "m=4,n=4"], {}, "k"),
        (["smm"], {}, "at least one shape"),
        (["smn", "--shape", "4x4x4"], {}, "Did you mean 'smm'"),
        (["none.py:f", "--shape", "m=1"], {}, "does not exist"),
        (["smm", "--shape", "4x4x4", "--trials", "0"], {}, "trials must be"),
        (["smm", "--shape", "4x4x4", "--time", "soon"], {}, "not a length of time"),
        (["smm", "--shape", "4x4x4", "--detach"], {}, "needs --server"),
        (["smm", "--shape", "4x4x4", "--device", "Z80"], {}, "no worker has one"),
        (
            ["triton-matmul", "--shape", "4x4x4"],
            {"CUDA_VISIBLE_DEVICES": ""},
            "needs a cuda or hip device",
        ),
    ],
)
@pytest.mark.system
def test_bad_input_gets_one_line(inline, args, env, words):
    done = inline("tune", *args, *ALONE, "--json", env=env, status=2)
    [message] = [line for line in done.stderr.splitlines() if not line.startswith("job ")]
    assert message.startswith("Error: ") and words in message
    assert not done.stdout and not inline.results()


@pytest.mark.system
def test_no_valid_config_is_exit_status_1(inline):
    args = ("--shape", "fault=invalid,guilty=all", "--trials", 3, *ALONE)
    [answer] = inline.json("tune", kernel("faulty"), *args, status=1)
    assert answer["config"] is None
    assert inline.json("best", "faulty", status=1) == [answer]


@pytest.mark.system
def test_a_locked_database_is_exit_status_3(inline):
    inline("db", "upgrade")
    with closing(sqlite3.connect(inline.db)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert "locked by another program" in inline(*SLEEPY, "--no-ray", status=3).stderr


@pytest.mark.parametrize("args", [["--help"], ["tune", "--help"], ["best", "smm"]])
def test_quick_commands_import_nothing_heavy(cli, inline, args):
    inline("db", "upgrade")
    done = cli(*args, env={"PYTHONPROFILEIMPORTTIME": "1"}, status=int(args[0] == "best"))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"ray", "torch", "numpy", "grpc", "alembic"}


@pytest.mark.system
def test_an_hlo_file_needs_no_shape_and_its_winner_exports(inline, tmp_path):
    pytest.importorskip("jax")
    (tmp_path / "product.hlo").write_text(
        "HloModule product\nENTRY main {\n"
        "  a = f32[8,4] parameter(0)\n  b = f32[4,6] parameter(1)\n"
        "  ROOT c = f32[8,6] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n}\n"
    )
    [answer] = inline.json("tune", "product.hlo", "--trials", 2, *ALONE, "--strategy", "random")
    assert answer["confirmed"] and answer["shape"] == {}
    inline("export", "product.hlo", "--format", "jax", "--out", "layouts.py")
    assert "WINNERS" in (tmp_path / "layouts.py").read_text()
    assert (
        "choose from"
        in inline("export", "product.hlo", "--format", "x", "--out", "a", status=2).stderr
    )
    assert (
        "cannot be written"
        in inline("export", "product.hlo", "--format", "jax", "--out", "no/a.py", status=2).stderr
    )
