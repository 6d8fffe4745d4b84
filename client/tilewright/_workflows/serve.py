"""Running a coordinator."""

import logging
import os
import secrets
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tilewright._io.durations import seconds
from tilewright._workflows.connect import Db
from tilewright_db.engine.database import Database
from tilewright_proto import own_token
from tilewright_proto.credentials import TOKEN_VARIABLE, checked_token
from tilewright_proto.remote import is_loopback, loopback_address, split_address
from tilewright_server.coordinator import Coordinator
from tilewright_server.http.listener import HttpListener
from tilewright_server.http.routes import routes_of
from tilewright_server.rpc.access import Tokens
from tilewright_server.rpc.service import Security, Server

log = logging.getLogger("tilewright._cli.serve")  # Operators' log filters know it by this name.


def serve(
    listen: str,
    db: Db,
    *,
    tokens: Path | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    plaintext: bool,
    installed_only: bool,
    metrics: str,
    drain: float | str,
    ready: Callable[[str, str], None],
    stop: threading.Event,
) -> None:
    """Serves until `stop` is set, and then drains. Ctrl-C ends it at once.

    `ready` gets the server's address and that of its metrics, if any, once both are listening.
    """
    with ExitStack() as stack:
        drain_s = seconds(drain)
        # With --tokens, a client's token in the operator's shell must not gain every role.
        master = "" if tokens else os.environ.get(TOKEN_VARIABLE, "").strip()
        own, (host, port) = "", split_address(listen)
        if not (tokens or master) and is_loopback(host):
            own, listen = secrets.token_hex(24), loopback_address(host, port)
        known = Tokens(tokens, own or checked_token(master, TOKEN_VARIABLE))
        security = Security(known, tls_cert, tls_key, plaintext, own)
        security.check(listen)
        database = Database(db)
        coordinator = Coordinator(database, installed_only=installed_only)
        server = stack.enter_context(closing(Server(coordinator, listen, security, True)))
        exporter = metrics and stack.enter_context(
            closing(HttpListener(routes_of(coordinator), metrics))
        )
        ready(server.address, exporter.address if exporter else "")
        log.info(
            "Results go to %s. Add workers with: tilewright workers --server %s",
            database.name,
            server.address,
        )
        if own:
            path = own_token.path_for(own_token.default_folder(), server.address)
            log.info("Only your own commands are let in: they find the token in %s.", path)
        with suppress(KeyboardInterrupt):
            while not stop.wait(0.2):
                pass
            log.info("Draining: waiting up to %g s for the trials that are out.", drain_s)
            coordinator.drain(drain_s)
        log.info("Stopping.")
