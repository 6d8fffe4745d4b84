"""Holds a child in mid-trial, so that a fault finds its mark however slow the machine is."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tilewright_core.trial import Lease


@dataclass(frozen=True)
class Victim:
    child: psutil.Process
    worker: psutil.Process
    lease: Lease
    file: Path

    def release(self):
        self.file.unlink(missing_ok=True)


class Trap:
    def __init__(self, folder, ledger):
        self._folder, self._ledger = folder / "trap", ledger
        self._folder.mkdir(exist_ok=True)

    def set(self, stage):
        """`stage` is `build` or `run`."""
        (self._folder / stage).touch()

    def sprung(self):
        return next(self._folder.glob("caught.*"), None)

    def victim(self, file):
        """None if the child has gone, or has no lease that the ledger knows of."""
        child, worker, shape, x = map(int, file.name.split(".")[1:])
        for lease in reversed(self._ledger.leases):
            if lease.shapes[0]["id"] == shape and {"x": x} in lease.configs:
                with suppress(psutil.NoSuchProcess):
                    return Victim(psutil.Process(child), psutil.Process(worker), lease, file)
        return None

    def clear(self):
        for pattern in ("build", "run", "caught.*"):
            for file in self._folder.glob(pattern):
                file.unlink(missing_ok=True)
