"""Workers as ordinary processes, for batch schedulers and hosts without Ray."""

import logging
import subprocess
import sys
import time

from tilewright_worker.fleet.spec import FleetSpec

log = logging.getLogger(__name__)


def run(spec: FleetSpec, line: bytes) -> None:
    """Restarts a worker that is killed. One that gives up by itself would only do so again."""

    def start(index: int) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", "tilewright_worker.fleet", str(index)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE)
        assert process.stdin
        with process.stdin:
            process.stdin.write(line)
        return process

    workers = [start(index) for index in range(len(spec.slots))]
    while True:
        time.sleep(0.2)
        for index, worker in enumerate(workers):
            if (status := worker.poll()) is None:
                continue
            if status >= 0:
                sys.exit(status)
            log.warning("worker %s was killed; starting it again", spec.slots[index].name)
            workers[index] = start(index)


def work(spec: FleetSpec, index: int) -> None:
    from tilewright_worker.loop import Worker

    slot = spec.slots[index]
    Worker(spec.address, spec.credentials, slot, f"{spec.name}/{slot.name}").run()
