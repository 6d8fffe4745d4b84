"""A real pgbouncer on loopback, in transaction mode."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress

from support import wait_for
from support.ports import free_port


def program():
    return shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


class Pooler:
    """Its sessions take turns, so whatever a transaction leaves in one shows."""

    def __init__(self, server):
        self._server, self.port = server, free_port()
        users, settings = (server.folder / f"pooler-{self.port}.{end}" for end in ("txt", "ini"))
        users.write_text('"tester" ""\n')
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = {users}\npool_mode = transaction\n"
            "server_round_robin = 1\nserver_idle_timeout = 5\n"
        )
        for file in (users, settings):
            file.chmod(0o644)
        user = {"user": "postgres"} if os.geteuid() == 0 else {}  # It refuses to be root.
        self.process = subprocess.Popen([program(), "-q", settings], **user)
        wait_for(self._listens)

    def _listens(self):
        assert self.process.poll() is None, "pgbouncer did not start"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def before(self, url):
        return url.replace(f":{self._server.port}/", f":{self.port}/")

    def close(self):
        self.process.kill()
        self.process.wait()
