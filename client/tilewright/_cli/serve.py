"""`tilewright serve`."""

import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from tilewright._cli import options
from tilewright._cli.output import logging_as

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
    from tilewright._workflows import serve as workflow

    terminated = threading.Event()

    def ready(address: str, metrics_address: str) -> None:
        signal.signal(signal.SIGTERM, lambda *_: terminated.set())
        print(f"Listening on {address}", flush=True)
        if metrics_address:
            print(f"Metrics on http://{metrics_address}/metrics", flush=True)

    with logging_as(log_format):
        workflow.serve(
            listen,
            db,
            tokens=tokens,
            tls_cert=tls_cert,
            tls_key=tls_key,
            plaintext=plaintext,
            installed_only=installed_only,
            metrics=metrics,
            drain=drain,
            ready=ready,
            stop=terminated,
        )
