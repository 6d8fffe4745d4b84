"""What all commands do alike: choosing the store, errors, and naming the files written."""

import ast
import inspect
import json
import os
import subprocess
import sys
from unittest import mock

import pytest

import tilewright as tw
from tilewright._cli import display, output
from tilewright._workflows.connect import chosen_server
from tilewright._workflows.session import retry
from tilewright_core.errors import InputError
from tilewright_proto.remote import split_address


@pytest.mark.system
def test_public_names_load_on_first_use():
    program = """
import sys, tilewright as tw
assert not [name for name in sys.modules if name.startswith(("tilewright_", "tilewright."))]
assert set(tw.__all__) <= set(dir(tw)) and not hasattr(tw, "tuen")
from tilewright import *
assert all(callable(globals()[name]) for name in tw.__all__)
assert not sys.modules.keys() & {"ray", "torch", "grpc", "matplotlib"}
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_type_checkers_see_each_public_name_where_it_loads_from():
    nodes = ast.walk(ast.parse(inspect.getsource(tw)))
    imports = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.module != "typing"]
    assert {alias.name: n.module for n in imports for alias in n.names} == tw._HOMES
    assert sorted(tw._HOMES) == sorted(tw.__all__)


def test_a_retry_warns_once_and_ends_only_by_its_check(caplog):
    call = mock.Mock(side_effect=[tw.UnreachableError("Away."), tw.UnreachableError("Still."), 7])
    assert retry(call) == 7 and caplog.messages == ["Away. Waiting for it."]
    with pytest.raises(tw.UnreachableError, match="Given up"):
        call = mock.Mock(side_effect=tw.UnreachableError("Away."))
        retry(call, mock.Mock(side_effect=tw.UnreachableError("Given up.")))
    with pytest.raises(tw.InputError):
        retry(mock.Mock(side_effect=[tw.InputError("No such job."), 7]))


def test_an_option_overrides_both_variables_and_two_variables_are_refused(monkeypatch):
    monkeypatch.delenv("TILEWRIGHT_DB", raising=False)
    assert chosen_server(None, None) is None
    monkeypatch.setenv("TILEWRIGHT_SERVER", "team:1")
    assert chosen_server(None, None) == "team:1"
    monkeypatch.setenv("TILEWRIGHT_DB", "mine.db")
    assert (chosen_server("a.db", None), chosen_server(None, "other:2")) == (None, "other:2")
    with pytest.raises(tw.InputError, match="Both TILEWRIGHT_DB and TILEWRIGHT_SERVER"):
        tw.best("smm")


def test_the_variable_takes_every_command_to_the_server(inline, cluster):
    del inline.env["TILEWRIGHT_DB"]
    inline.env |= {"TILEWRIGHT_SERVER": cluster.address, "XDG_DATA_HOME": str(inline.folder)}
    said = inline("tune", "smm", "--shape", "4x4x4", "--trials", "1").stderr
    assert "job 1: 1 config of 1 shape, 0 failed" in said
    assert said.endswith("See why: tilewright report --job 1 --out report.html\n")
    assert len(inline.json("workers", "--list")) == 1
    done = inline("export", "smm", "--format", "csv", "--out", "a.csv", "--json")
    assert (json.loads(done.stdout), done.stderr) == ({"files": ["a.csv"]}, "Wrote a.csv.\n")
    done = inline("db", "dump", "a.gz", "--db", cluster.db, "--json")
    assert json.loads(done.stdout)["files"] == ["a.gz"] and done.stderr.startswith("Wrote a.gz")
    assert sorted(os.listdir(inline.folder)) == ["a.csv", "a.gz"]
    tab = {"_TILEWRIGHT_COMPLETE": "complete_bash", "COMP_WORDS": "tilewright best"}
    assert inline.finish(inline.start(env=tab | {"COMP_CWORD": "2"})).stdout.split() == ["smm"]


def test_a_suggested_command_names_the_store_but_no_password():
    assert display.place("my results.db", None) == " --db 'my results.db'"
    assert display.place("postgresql://me:secret@host/name", None) == " --db URL"


def test_bad_usage_reads_like_any_other_error(inline):
    done = inline("jobs", "list", "--limit", "x", "--json", status=2)
    error, advice = done.stderr.splitlines()
    assert error.startswith("Error: ") and "--limit" in error and not done.stdout
    assert advice == "See `tilewright jobs list --help`."


def test_a_server_that_cannot_start_says_so_in_its_log_format(cli):
    done = cli("serve", "--log-format", "json", "--drain", "soon", status=2)
    entry = json.loads(done.stderr)
    assert entry["level"] == "error" and "'soon'" in entry["message"]


def test_a_narrow_terminal_gets_the_last_column_under_each_row(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")
    output.show_rows(["job", "message"], [["1", "word " * 30], ["2", ""]])
    lines = [line.rstrip() for line in capsys.readouterr().out.splitlines()]
    assert (lines[0], lines[2], lines[-1]) == ("job", "1", "2")
    assert " ".join(lines).count("word") == 30
    output.show_rows(["shape", "time", "config"], [["key=1," * 30, "12.5 us", "tile=2"]])
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert lines[2:] == ["key=1," * 30, "12.5 us", "tile=2"]


@pytest.mark.parametrize("address", ["7421", "7421:7421", ":7421", "http://127.0.0.1:7421"])
def test_what_names_no_host_is_not_an_address(address):
    with pytest.raises(InputError, match="write HOST:PORT"):
        split_address(address)
