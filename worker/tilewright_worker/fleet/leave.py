"""Drains the workers of a Ray node that is being taken away. Made for a pod's preStop hook."""

import argparse
import logging
import multiprocessing
import os
import sys
import time
from contextlib import suppress
from typing import Any

from tilewright_core.errors import InputError, TilewrightError, UnreachableError
from tilewright_worker.fleet import ray_settings
from tilewright_worker.fleet.shutdown import GRACE_S

_LIMIT_S = 23.5
"""With the interpreter's start, under the 25 s that are promised."""


def _drain(node: str, deadline: float) -> int:
    os.environ.update(ray_settings.QUIET)
    import ray

    from tilewright_worker.fleet.ray_worker import NAMESPACE, mark_leaving

    address = os.environ.get("RAY_ADDRESS") or "auto"
    ray.init(address, namespace=NAMESPACE, logging_level=logging.ERROR, log_to_driver=False)
    node = node or ray.get_runtime_context().get_node_id()
    if node not in [known["NodeID"] for known in ray.nodes()]:  # type: ignore[no-untyped-call]
        raise InputError(f"The cluster has no node {node!r}; `ray.nodes()` lists their ids.")
    # First, so that a worker that starts from now on takes no trial.
    mark_leaving(node)
    calls: list[Any] = []
    for name in map(str, ray.util.list_named_actors()):
        if name.startswith(f"{node}/"):
            with suppress(ValueError):  # It has just ended.
                within_s = max(0.0, deadline - time.monotonic() - GRACE_S)
                calls.append(ray.get_actor(name).drain.remote(within_s))
    ray.wait(calls, num_returns=len(calls))
    return len(calls)


def _attempt(node: str, deadline: float) -> None:
    status = 0
    try:
        print(f"Workers drained: {_drain(node, deadline)}.", flush=True)
    except Exception as error:
        status = (error if isinstance(error, TilewrightError) else UnreachableError).exit_status
        cause = " ".join(str(error).split())
        print(f"Error: No worker was drained. {cause:.300}", file=sys.stderr, flush=True)
    os._exit(status)  # Ray's own farewell can hang on a head that is gone.


def main() -> None:
    deadline = time.monotonic() + _LIMIT_S
    parser = argparse.ArgumentParser("python -m tilewright_worker.fleet.leave", description=__doc__)
    parser.add_argument("--node", default="", metavar="ID", help="by default, the local node")
    # In a process of its own, since nothing else interrupts Ray's native calls.
    attempt = multiprocessing.get_context("fork").Process(
        target=_attempt, args=(parser.parse_args().node, deadline), daemon=True
    )
    attempt.start()
    attempt.join(deadline - time.monotonic())
    if attempt.exitcode is None:
        attempt.kill()
        print(f"Error: Ray or a worker gave no answer in {_LIMIT_S:g} s.", file=sys.stderr)
    sys.exit(attempt.exitcode if attempt.exitcode in (0, 2) else UnreachableError.exit_status)


if __name__ == "__main__":
    main()
