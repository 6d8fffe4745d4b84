"""`tilewright workers`."""

import time
from contextlib import closing, suppress
from dataclasses import replace
from typing import Annotated

import typer

from tilewright._cli import options
from tilewright._cli.output import print_json, say, show, table
from tilewright_core.errors import InputError
from tilewright_core.fleet import WorkerStatus


def workers(
    server: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The coordinator, as the workers can reach it.")
    ] = options.DEFAULT_ADDRESS,
    ray_address: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            help="Run on every node of this Ray cluster, not on a Ray started here.",
        ),
    ] = "",
    list_only: Annotated[
        bool, typer.Option("--list", help="Start none: show the server's workers and their state.")
    ] = False,
    as_json: options.Json = False,
    log_format: options.LogFormat = "text",
    no_ray: options.NoRay = False,
    workers: options.Workers = None,
    cores: options.Cores = 1,
    builders: options.Builders = None,
) -> None:
    """Run one worker for each accelerator and core until stopped."""
    from tilewright._session import LocalFleet
    from tilewright_core.logs import log_to_stderr
    from tilewright_proto.credentials import Credentials
    from tilewright_proto.remote import split_address
    from tilewright_worker.fleet.handle import Fleet

    if list_only:
        _list_workers(server, as_json)
        return
    if ray_address and no_ray:
        raise InputError("Give --ray-address or --no-ray, not both.")
    split_address(server)
    log_to_stderr(log_format)
    credentials = Credentials.from_environment()
    spec = LocalFleet(not no_ray, workers, cores, builders).spec(server, credentials, ray_address)
    spec = replace(spec, log_format=log_format)
    for slot in () if ray_address else spec.slots:
        say(f"{slot.name}: {slot.target.device}, {slot.target.toolchain}")
    with closing(Fleet(spec, quiet=False)) as fleet, suppress(KeyboardInterrupt):
        while True:
            time.sleep(0.2)
            fleet.check()


def _list_workers(server: str, as_json: bool) -> None:
    from tilewright_proto.remote import Remote

    with closing(Remote(server)) as remote:
        found = remote.workers()
    if as_json:
        print_json(list(map(_as_data, found)))
    elif not found:
        say("No worker is connected.")
    else:
        headers = ["worker", "device", "toolchain", ">trials", ">busy", ">last seen", "state"]
        show(table(headers, list(map(_row, found))))


def _as_data(worker: WorkerStatus) -> dict[str, object]:
    data = {"name": worker.name, **vars(worker.target), **vars(worker)}
    del data["target"]
    return data | {"trouble": worker.trouble or None}


def _row(worker: WorkerStatus) -> list[str]:
    state = f"job {worker.job}" if worker.job else "idle"
    return [
        worker.name,
        worker.target.device,
        worker.target.toolchain,
        str(worker.trials),
        f"{worker.busy_share:.0%}",
        f"{worker.silent_s:.0f} s",
        f"out of service: {worker.trouble}" if worker.trouble else state,
    ]
