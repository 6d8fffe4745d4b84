"""What a worker writes to its log."""

import logging
import threading
from collections.abc import MutableMapping
from typing import Any

from tilewright_core.trial import Lease


def about(lease: Lease) -> dict[str, int]:
    """The keys of a record that concerns a trial."""
    return {"job": lease.job, "trial": lease.trial}


class WorkerLog(logging.LoggerAdapter[logging.Logger]):
    """Adds the key `worker` to those that a call gives."""

    def __init__(self, worker: str) -> None:
        super().__init__(logging.getLogger("tilewright_worker.loop"))
        self._worker = worker

    def process(
        self, msg: Any, kwargs: MutableMapping[str, Any]
    ) -> tuple[Any, MutableMapping[str, Any]]:
        return msg, {**kwargs, "extra": {"worker": self._worker, **kwargs.get("extra", {})}}


class Absence:
    """Says once that the coordinator is away and once that it is back, however many notice."""

    def __init__(self, worker: str) -> None:
        self._worker, self._log = worker, WorkerLog(worker)
        self._lock, self._away = threading.Lock(), False

    def begin(self, error: BaseException | None) -> None:
        with self._lock:
            if not self._away:
                self._log.warning("%s: %s Waiting for it.", self._worker, error)
            self._away = True

    def end(self) -> None:
        with self._lock:
            if self._away:
                self._log.info("%s: the coordinator is back.", self._worker)
            self._away = False
