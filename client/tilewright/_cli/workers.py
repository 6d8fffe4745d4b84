"""`tilewright workers`."""

import logging
import math
import os
import signal
import time
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from tilewright._cli import options
from tilewright._cli.output import logging_as, print_json, say, show_rows
from tilewright._io.durations import seconds
from tilewright._workflows.connect import SERVER_VARIABLE
from tilewright_core.errors import InputError, UnreachableError
from tilewright_core.fleet import WorkerStatus
from tilewright_worker.sandbox.scrub_env import hide_this_process

if TYPE_CHECKING:
    from tilewright_worker.fleet.handle import Fleet
    from tilewright_worker.fleet.spec import FleetSpec

log = logging.getLogger(__name__)

_RAY_PORT = 6379


def workers(
    server: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            help=f"The coordinator, as the workers can reach it. By default ${SERVER_VARIABLE}, or "
            f"{options.DEFAULT_ADDRESS}.",
            show_default=False,
        ),
    ] = "",
    ray_address: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            help="Run on every node of this Ray cluster, not on a Ray started here.",
        ),
    ] = "",
    autoscale: Annotated[
        bool,
        typer.Option("--autoscale", help="Have that cluster grow and shrink with the jobs."),
    ] = False,
    idle: Annotated[
        str,
        typer.Option(
            metavar="DURATION",
            help="With --autoscale, end workers of a kind that no job has wanted for this long.",
        ),
    ] = "60s",
    drain: Annotated[
        str,
        typer.Option(
            metavar="DURATION",
            help="On SIGTERM, let trials run on for this long, then give them back.",
        ),
    ] = "20s",
    list_only: Annotated[
        bool, typer.Option("--list", help="Start none: show the server's workers and their state.")
    ] = False,
    as_json: options.Json = False,
    log_format: options.LogFormat = "text",
    no_ray: options.NoRay = False,
    workers: options.Workers = None,
    cores: options.Cores = None,
    builders: options.Builders = None,
) -> None:
    """Run one worker for each accelerator and core until stopped."""
    server = server or os.environ.get(SERVER_VARIABLE, "").strip() or options.DEFAULT_ADDRESS
    if list_only:
        _list_workers(server, as_json)
        return
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    hide_this_process()
    logging.captureWarnings(True)

    from tilewright._workflows.session import LocalFleet
    from tilewright_proto.credentials import Credentials
    from tilewright_proto.remote import split_address

    with logging_as(log_format):
        if ray_address and no_ray:
            raise InputError("Give --ray-address or --no-ray, not both.")
        if autoscale and not ray_address:
            raise InputError("--autoscale needs a cluster to scale: give --ray-address too.")
        split_address(server)
        if ray_address not in ("", "auto"):
            ray_address = "{}:{}".format(*split_address(ray_address, _RAY_PORT))
        drain_s, idle_s = seconds(drain), seconds(idle)
        local = LocalFleet(not no_ray, workers, cores, builders)
        spec = local.spec(server, Credentials.from_environment(), ray_address)
        spec = replace(
            spec, log_format=log_format, drain_s=drain_s, autoscale=autoscale, idle_s=idle_s
        )
        _run(spec, signals)


def _run(spec: "FleetSpec", signals: list[int]) -> None:
    from tilewright_worker.fleet.handle import Fleet
    from tilewright_worker.fleet.shutdown import GRACE_S

    for slot in spec.slots:
        about = {"worker": f"{spec.name}/{slot.name}"}
        log.info("%s: %s, %s", slot.name, slot.target.device, slot.target.toolchain, extra=about)
    deadline, interrupted = math.inf, False
    with closing(Fleet(spec, quiet=False)) as fleet:
        while time.monotonic() < deadline and not _is_over(fleet, signals):
            time.sleep(0.05)
            if interrupted and signals.count(signal.SIGINT) > 1:
                return
            if not interrupted and (signal.SIGINT in signals or (signals and deadline == math.inf)):
                interrupted = signal.SIGINT in signals
                within_s = 0.0 if interrupted else spec.drain_s
                log.info("Stopping: trials still unfinished in %g s are given back.", within_s)
                fleet.drain(within_s)
                deadline = min(deadline, time.monotonic() + within_s + GRACE_S + 1)


def _is_over(fleet: "Fleet", signals: list[int]) -> bool:
    try:
        return fleet.has_drained()
    except UnreachableError as error:
        if not signals:
            raise
        # A scheduler that signals every process takes Ray down too.
        log.warning("%s", error)
        return True


def _list_workers(server: str, as_json: bool) -> None:
    from tilewright_proto.remote import Remote

    with closing(Remote(server)) as remote:
        found = remote.workers()
    if as_json:
        print_json(list(map(_as_data, found)))
    elif not found:
        say("No worker is connected.")
    else:
        headers = ["worker", ">trials", ">busy", ">last seen", "state", "device and toolchain"]
        show_rows(headers, list(map(_row, found)))


def _as_data(worker: WorkerStatus) -> dict[str, object]:
    data = {"name": worker.name, **vars(worker.target), **vars(worker)}
    del data["target"]
    return data | {"trouble": worker.trouble or None}


def _row(worker: WorkerStatus) -> list[str]:
    state = f"job {worker.job}" if worker.job else "idle"
    trouble = f"; {worker.trouble}" if worker.trouble else ""
    return [
        worker.name,
        str(worker.trials),
        f"{worker.busy_share:.0%}",
        f"{worker.silent_s:.0f} s",
        "out of service" if worker.trouble else state,
        f"{worker.target.device}, {worker.target.toolchain}{trouble}",
    ]
