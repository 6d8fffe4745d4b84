"""`serve` with no options lets in only its own user, whose token goes nowhere else."""

import os
import secrets
import shutil
from contextlib import closing
from pathlib import Path

import pytest

import tilewright as tw
from support.ports import free_address
from tilewright_core.errors import InputError, UnreachableError
from tilewright_db.engine.database import Database
from tilewright_proto import own_token
from tilewright_proto.credentials import Credentials
from tilewright_proto.remote import RefusedError, Remote
from tilewright_server.coordinator import Coordinator
from tilewright_server.rpc.access import Tokens
from tilewright_server.rpc.service import Security, Server


class Recording(Tokens):
    """Another user's server, which lets everyone in and notes what it is shown."""

    def __init__(self):
        super().__init__()
        self.shown = []

    def roles(self, token):
        self.shown.append(token)
        return super().roles(token)


@pytest.fixture
def serving(tmp_path, monkeypatch):
    monkeypatch.delenv("TILEWRIGHT_TOKEN", raising=False)

    def start(address="127.0.0.1:0", tokens=None):
        token = secrets.token_hex(24)
        security = Security(tokens) if tokens else Security(Tokens(master=token), own_token=token)
        return closing(Server(Coordinator(Database(tmp_path / "a.db")), address, security))

    return start


def jobs(address, credentials=None):
    with closing(Remote(address, credentials)) as remote:
        return remote.jobs(1)


def test_serve_with_no_options_lets_in_only_its_own_user(cli, monkeypatch, tmp_path):
    monkeypatch.delenv("TILEWRIGHT_TOKEN", raising=False)
    server = cli.start("serve", "--listen", "localhost:0")
    address = server.stdout.readline().split()[-1]
    file = own_token.path_for(own_token.default_folder(), address)
    token = file.read_text().strip()
    assert [path.stat().st_mode & 0o777 for path in (file, file.parent)] == [0o600, 0o700]
    assert jobs(address) == jobs(address.replace("127.0.0.1", "localhost")) == []
    assert tw.best("smm", server=address) == []

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another user"))
    with pytest.raises(RefusedError, match="needs a token"):
        jobs(address)
    assert jobs(address, Credentials(token)) == []
    server.terminate()
    done = cli.finish(server)
    assert str(file) in done.stderr and token not in done.stdout + done.stderr
    assert not file.exists()


def test_the_token_goes_to_no_other_port_or_address(serving):
    theirs = Recording()
    with serving() as ours:
        port = ours.address.rpartition(":")[2]
        for address in ("127.0.0.1:0", f"127.0.0.2:{port}"):
            with serving(address, theirs) as other:
                jobs(other.address)
    assert theirs.shown == ["", ""]


def test_a_server_that_takes_over_the_port_gets_neither_the_token_nor_our_workers(serving):
    theirs = Recording()
    with serving(free_address()) as ours:
        remote = Remote(ours.address)
        assert remote.jobs(1) == []
        file = own_token.path_for(own_token.default_folder(), ours.address)
        shutil.copy(file, f"{file}.left")
    os.rename(f"{file}.left", file)  # As after kill -9.
    with closing(remote):
        with serving(ours.address, theirs):
            with pytest.raises(UnreachableError):
                remote.jobs(1)
            jobs(ours.address)
        assert theirs.shown == [""]
        with serving(ours.address):
            assert remote.jobs(1) == []


def test_a_second_server_on_a_taken_port_leaves_the_first_its_token(serving):
    with serving() as ours:
        with pytest.raises(InputError, match="port is taken"):
            serving(ours.address)
        assert jobs(ours.address) == []


def test_a_data_folder_that_cannot_be_used_is_named(serving, monkeypatch, tmp_path):
    Path(tmp_path, "file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "file"))
    with pytest.raises(InputError, match=r"token cannot be kept in .*file.*Give --tokens"):
        serving()


def test_a_user_with_no_home_can_still_call_a_server(serving, monkeypatch):
    with serving(tokens=Recording()) as server:
        for name in ("HOME", "XDG_DATA_HOME"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
        assert jobs(server.address) == []
        with pytest.raises(InputError, match="Set HOME"):
            serving()
