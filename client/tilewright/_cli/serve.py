"""`tilewright serve`."""

import logging
import os
import secrets
import signal
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from tilewright._cli import options
from tilewright._cli.output import logging_as
from tilewright._io.durations import seconds

log = logging.getLogger(__name__)

_ACCESS = "Access"


def _file(text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        metavar="PATH", help=text, readable=False, rich_help_panel=_ACCESS
    )
    return option


def serve(
    listen: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            help="HOST:PORT; port 0 picks a free one. Off loopback it needs tokens and TLS.",
        ),
    ] = options.DEFAULT_ADDRESS,
    tokens: Annotated[
        Path | None,
        _file(
            "Lines of ROLE TOKEN, or a folder with a file a role: read, submit, worker. "
            "By default only your own commands are let in."
        ),
    ] = None,
    tls_cert: Annotated[Path | None, _file("The server's certificate chain, in PEM.")] = None,
    tls_key: Annotated[Path | None, _file("Its private key.")] = None,
    plaintext: Annotated[
        bool,
        typer.Option("--plaintext", help="Do without TLS off loopback.", rich_help_panel=_ACCESS),
    ] = False,
    installed_only: Annotated[
        bool,
        typer.Option(
            "--installed-only",
            help="Refuse kernel files: run only what is installed on the workers.",
            rich_help_panel=_ACCESS,
        ),
    ] = False,
    metrics: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Serve /metrics, /healthz and /readyz here.")
    ] = "",
    drain: Annotated[
        str,
        typer.Option(
            metavar="DURATION", help="On SIGTERM, wait this long for trials that are out."
        ),
    ] = "20s",
    log_format: options.LogFormat = "text",
    db: options.Db = None,
) -> None:
    """Run a coordinator until it is stopped. Its jobs go on when it is started again."""
    from tilewright_db.engine.database import Database
    from tilewright_proto import own_token
    from tilewright_proto.credentials import TOKEN_VARIABLE, checked_token
    from tilewright_proto.remote import is_loopback, loopback_address, split_address
    from tilewright_server.coordinator import Coordinator
    from tilewright_server.http.metrics import MetricsServer
    from tilewright_server.rpc.access import Tokens
    from tilewright_server.rpc.service import Security, Server

    with logging_as(log_format), ExitStack() as stack:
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
        exporter = metrics and stack.enter_context(closing(MetricsServer(coordinator, metrics)))
        terminated = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: terminated.set())
        print(f"Listening on {server.address}", flush=True)
        if exporter:
            print(f"Metrics on http://{exporter.address}/metrics", flush=True)
        log.info(
            "Results go to %s. Add workers with: tilewright workers --server %s",
            database.name,
            server.address,
        )
        if own:
            path = own_token.path_for(own_token.default_folder(), server.address)
            log.info("Only your own commands are let in: they find the token in %s.", path)
        with suppress(KeyboardInterrupt):
            while not terminated.wait(0.2):
                pass
            log.info("Draining: waiting up to %g s for the trials that are out.", drain_s)
            coordinator.drain(drain_s)
        log.info("Stopping.")
