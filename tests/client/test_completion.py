"""Tab in real shells, with the scripts that `--install-completion` writes."""

import os
import shlex
import shutil
import socket
import sys
from contextlib import closing
from types import SimpleNamespace

import pexpect
import pytest
from typer.completion import get_completion_script

from support import ROOT, InlineCli, need
from tilewright._cli import completion
from tilewright._workflows import stored_names

TWO_KERNELS = """
import tilewright as tw
open("was-run", "w")
@tw.kernel(space={})
def first(shape, config): ...
@tw.kernel(space={})
def second(shape, config): ...
@functools.lru_cache()
def helper(): ...
"""
SHELLS = {
    "bash": (["--norc", "--noprofile"], "source {}"),
    "zsh": (["-f"], "autoload -U compinit; compinit -u -D; source {}"),
    "fish": (["--no-config"], "set fish_autosuggestion_enabled 0; source {}"),
}
LINES = {
    "heur": "heuristic",
    "tune smm --strategy ex": "tune smm --strategy exhaustive",
    "best --db results.db imp": "best --db results.db imported_one",
    "tune two.py:s": "tune two.py:second",
    "import tab": "import table.csv",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("completion")
    (folder / "two.py").write_text(TWO_KERNELS)
    (folder / "small").mkdir()
    (folder / "table.csv").write_text("m,tile,time\n1,2,3\n")
    columns = "--shape-columns m --config-columns tile --time-column time --unit us --device x"
    with closing(InlineCli(folder)) as cli:
        for name in ("imported_one", "imp$(touch was-run)"):
            cli("import", "table.csv", *columns.split(), "--kernel", name)
    return folder


@pytest.mark.system
@pytest.mark.parametrize("shell", SHELLS)
def test_tab_finishes_the_line(shell, folder, tmp_path):
    need(program := shutil.which(shell), shell)
    script, typed = tmp_path / "script", tmp_path / "typed"
    variable = "_TILEWRIGHT_COMPLETE"
    script.write_text(
        get_completion_script(prog_name="tilewright", complete_var=variable, shell=shell)
    )
    # The real command completes; a finished line is only written down.
    (tmp_path / "tilewright").write_text(
        f'#!/bin/sh\n[ "${variable}" ] && exec {shlex.quote(sys.executable)} -m tilewright\n'
        f'echo "$*" >> {typed}; echo noted\n'
    )
    (tmp_path / "tilewright").chmod(0o755)
    home = {name: str(tmp_path) for name in ("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME")}
    env = os.environ | home | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TERM": "dumb"}
    flags, setup = SHELLS[shell]
    with closing(pexpect.spawn(program, flags, cwd=folder, env=env, timeout=60)) as terminal:
        terminal.sendline(setup.format(script))
        for line in LINES:
            terminal.sendline(f"tilewright {line}\t")
            terminal.expect("noted")
            assert b"Traceback" not in terminal.before
    assert typed.read_text().splitlines() == list(LINES.values())
    assert not (folder / "was-run").exists()


def stored(start, **params):
    return completion.stored_kernels(SimpleNamespace(params=params), start)


def test_kernels_are_offered_beside_folders_and_never_instead_of_files(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert completion.runnable_kernels("sm") == ["smm", "small/"]
    assert completion.runnable_kernels("tw") == ["two.py:first", "two.py:second"]
    assert completion.runnable_kernels("sma") == completion.runnable_kernels("no/such") == []
    assert f"{ROOT}/examples/xla_layouts.py:layer" in completion.runnable_kernels(
        f"{ROOT}/examples/"
    )
    before = sorted(os.listdir())
    assert stored("i", db="results.db") == ["imported_one"]
    assert sorted(os.listdir()) == before


def test_a_missing_damaged_or_silent_store_gives_the_built_in_names(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stored_names, "_PATIENCE_S", 0.3)
    (tmp_path / "junk.db").write_text("not a database" * 100)
    for db in ("new.db", "folder/new.db", "junk.db", "mysql://x"):
        assert stored("s", db=db) == ["smm", "sglang-moe"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert stored("s", server=f"127.0.0.1:{silent.getsockname()[1]}") == ["smm", "sglang-moe"]
    assert os.listdir() == ["junk.db"] and capfd.readouterr() == ("", "")


def test_a_query_with_no_kernel_lists_the_stored_ones(folder):
    with closing(InlineCli(folder)) as cli:
        assert "imported_one" in cli("best", status=2).stderr
        assert "two.py:first or two.py:second" in cli("tune", "two.py", status=2).stderr
