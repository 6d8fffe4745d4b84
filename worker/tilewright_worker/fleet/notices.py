"""Takes what workers say of a wait to the owner of a fleet whose log nobody reads."""

import logging
from pathlib import Path

from tilewright_worker.sandbox.faults import WAITS_LOGGER

log = logging.getLogger(__name__)


def write_to(path: str) -> None:
    """For each process that runs a worker."""
    if path:
        logging.getLogger(WAITS_LOGGER).addHandler(logging.FileHandler(path, delay=True))


class Notices:
    def __init__(self, folder: Path) -> None:
        self.path, self._read_bytes = folder / "notices", 0

    def log_new(self) -> None:
        try:
            lines = self.path.read_bytes()[self._read_bytes :].split(b"\n")[:-1]
        except OSError:
            return
        for line in lines:
            self._read_bytes += len(line) + 1
            log.warning("%s", line.decode(errors="replace"))
