"""Counts what the fleet has done since the coordinator started."""

import threading
import time
from collections import Counter, deque

from tilewright_core.trial import Phase, Report

WINDOW_S = 60.0


class Activity:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._spells: dict[str, deque[tuple[float, float]]] = {}
        self._trials: Counter[str] = Counter()
        self._totals: dict[tuple[str, str], float] = {}

    def add(self, name: str, label: str = "", amount: float = 1.0) -> None:
        with self._lock:
            self._totals[name, label] = self._totals.get((name, label), 0.0) + amount

    def totals(self, name: str) -> dict[str, float]:
        with self._lock:
            return {label: total for (of, label), total in self._totals.items() if of == name}

    def reported(self, report: Report) -> None:
        for one in report.measurements:
            if one.phase is Phase.SEARCH:
                self.add("trials", one.status)
            for stage in ("build", "check", "timing"):
                self.add("stage_s", stage, getattr(one, f"{stage}_s"))

    def worked(self, worker: str, busy_s: float) -> None:
        """Notes a trial that has just ended."""
        now = time.monotonic()
        with self._lock:
            self._trials[worker] += 1
            spells = self._spells.setdefault(worker, deque())
            spells.append((now - busy_s, now))
            while spells[0][1] < now - WINDOW_S:
                spells.popleft()

    def of(self, worker: str, here_s: float, busy_since: float | None) -> tuple[int, float]:
        """A worker's trials, and the share of its recent time that it was busy."""
        now = time.monotonic()
        start = now - max(1e-3, min(WINDOW_S, here_s))
        with self._lock:
            spells = [*self._spells.get(worker, ()), (busy_since or now, now)]
            trials = self._trials[worker]
        busy_s = sum(max(0.0, end - max(begin, start)) for begin, end in spells)
        return trials, min(1.0, busy_s / (now - start))

    def keep(self, workers: set[str]) -> None:
        with self._lock:
            for name in self._spells.keys() - workers:
                del self._spells[name], self._trials[name]
