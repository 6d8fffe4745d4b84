"""The fleet's own process. With a number as its argument, it is that one plain worker.

Standard input brings the spec on its first line, and orders to stop on any others.
"""

import json
import sys
import threading
import time
from typing import BinaryIO

from tilewright_core.codec import from_data
from tilewright_core.errors import TilewrightError
from tilewright_core.logs import log_to_stderr
from tilewright_worker.fleet import notices, outcome, plain
from tilewright_worker.fleet.shutdown import Shutdown
from tilewright_worker.fleet.spec import FleetSpec

_RAY_LOG_DELAY_S = 0.3


def main(orders: BinaryIO) -> None:
    line = orders.readline()
    spec, order = from_data(FleetSpec, json.loads(line)), Shutdown()
    log_to_stderr(spec.log_format)
    notices.write_to(spec.notices)
    sys.stdout = sys.stderr  # Ray prints to both, and only this one is flushed at each line.
    order.take_from(orders)
    order.take_from_sigterm(spec.drain_s)
    try:
        if sys.argv[1:]:
            plain.work(spec, order, int(sys.argv[1]))
            return
        if spec.use_ray:
            from tilewright_worker.fleet import on_cluster, on_ray

            (on_cluster if spec.ray_address else on_ray).run(spec, order)
            time.sleep(_RAY_LOG_DELAY_S)  # The workers' last lines are still on their way.
        else:
            plain.run(spec, order, line)
        outcome.declare()
    except TilewrightError as error:
        outcome.declare(error)
    threading.Event().wait()


# Not `sys.stdin`, which Python cannot close at exit while a thread is reading it.
main(open(0, "rb", closefd=False))  # noqa: SIM115
