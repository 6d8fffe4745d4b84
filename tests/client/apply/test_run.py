"""`tilewright run` and `import tilewright.apply`, on real programs."""

import signal
import subprocess
import sys
import venv

import pytest

from tilewright._runtime.apply import winners

pytestmark = pytest.mark.system

HEAVY = ["ray", "grpc", "sqlalchemy", "torch", "numpy", "triton"]
LOADED = f"import sys; print([name for name in {HEAVY} if name in sys.modules])"
WORKERS = """
import multiprocessing, os, subprocess, sys
if os.environ.get("BY_IMPORT"):
    import tilewright.apply
import tilewright as tw

@tw.kernel(space={"v": [1, 2]}, default={"v": 1}, inputs=lambda shape, rng: ())
def value(shape, config):
    return lambda: config["v"]

def show(n):
    print(n, tw.tuned(value, {"n": n})(), flush=True)

if __name__ == "__main__":
    for method, n in (("fork", 1), ("spawn", 2), ("fork", 3), ("fork", 1)):
        worker = multiprocessing.get_context(method).Process(target=show, args=(n,))
        worker.start()
        worker.join()
    killed = "import os, program; program.show(4); os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", killed], env=os.environ | {"BY_IMPORT": ""})
    sys.exit(7)
"""


@pytest.fixture
def empty(tmp_path):
    (path := tmp_path / "empty.json").write_text(winners.text_of([]))
    return path


def python(cli, *words, **variables):
    command, env = [sys.executable, *words], cli.env | variables
    return subprocess.run(command, cwd=cli.folder, env=env, capture_output=True, text=True)


def test_workers_of_every_kind_get_winners_and_one_line_counts_them(cli):
    from tilewright._workflows.kernel_source import KernelSource
    from tilewright_worker.devices.discovery import cpu_slots

    (program := cli.folder / "program.py").write_text(WORKERS)
    version, target = (
        KernelSource.of(f"{program}:value").query((), "").version,
        cpu_slots()[0].target,
    )
    identity = "value", "declared", version, target.device, target.toolchain
    found = [winners.WinnerEntry(*identity, {"n": n}, {"v": 2}) for n in (1, 2, 4)]
    (cli.folder / "w.json").write_text(winners.text_of(found))
    (scratch := cli.folder / "tmp").mkdir()
    cli.env["TMPDIR"] = str(scratch)
    for done in (
        cli("run", "--winners", "w.json", "--", sys.executable, program, status=7),
        python(cli, program, BY_IMPORT="1", TILEWRIGHT_WINNERS="w.json"),
    ):
        assert (done.returncode, done.stdout) == (7, "1 2\n2 2\n3 1\n1 2\n4 2\n")
        assert done.stderr == "tilewright: 3 hits, 1 miss (value: tuned for other shapes)\n"
    assert not list(scratch.glob("tilewright-tally-*"))


def test_neither_way_imports_anything_heavy(cli, empty):
    outer = f"import sys; from tilewright._cli.main import run; run(sys.argv[1:]); {LOADED}"
    ran = python(cli, "-c", outer, "run", "--winners", empty, "--", sys.executable, "-c", LOADED)
    code = f"import tilewright.apply; from tilewright import tuned; {LOADED}"
    imported = python(cli, "-c", code, TILEWRIGHT_WINNERS=str(empty))
    assert (ran.stdout, imported.stdout) == ("[]\n[]\n", "[]\n")
    assert ran.stderr == imported.stderr
    assert ran.stderr.startswith("tilewright: 0 hits, 0 misses: no Triton launch")


def test_a_bad_file_stops_run_before_the_program_and_never_a_program(cli, inline):
    (cli.folder / "new.json").write_text('{"format": "tilewright-winners", "version": 9}')
    for name, cause in (("new.json", "version 9"), ("missing.json", "No such file")):
        assert cause in inline("run", "--winners", name, "touch", "ran", status=2).stderr
        done = python(cli, "-c", "import tilewright.apply; print('ran')", TILEWRIGHT_WINNERS=name)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (0, "ran\n", 1)
        assert cause in done.stderr
    assert not (cli.folder / "ran").exists()


def test_another_environments_python_keeps_its_own_start_up_input_and_signals(cli, empty):
    venv.create(other := cli.folder / "other")
    packages = next(other.glob("lib/*/site-packages"))
    (packages / "sitecustomize.py").write_text("MINE = 'mine'")
    code = (
        "import sitecustomize, sys; import tilewright.apply; "
        "print(sitecustomize.MINE, input(), flush=True); input()"
    )
    words = ["-m", "tilewright", "run", "--winners", empty, other / "bin/python", "-c", code]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, *words], env=cli.env, text=True, **pipes) as running:
        print("typed", file=running.stdin, flush=True)
        assert running.stdout.readline() == "mine typed\n"
        running.terminate()
        assert running.wait() == -signal.SIGTERM
        assert running.stderr.read().startswith("tilewright: 0 hits")
    assert not cli.processes()
