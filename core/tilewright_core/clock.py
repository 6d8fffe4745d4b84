"""A clock that stands still while this process is stopped or its host is asleep."""

import threading
import time

_TICK_S = 0.2
_PAUSE_S = 1.0
"""A thread that wakes five times a second and then misses this long was not merely slow."""


class Clock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ticker: threading.Thread | None = None
        self._seen = time.monotonic(), time.time()
        self._awake_s = self._paused_s = 0.0

    def awake_s(self) -> float:
        """For deadlines, in place of `time.monotonic`."""
        return self._read()[0]

    def paused_s(self) -> float:
        """How long the pauses have lasted, in all."""
        return self._read()[1]

    def _read(self) -> tuple[float, float]:
        with self._lock:
            now = time.monotonic(), time.time()
            if not (self._ticker and self._ticker.is_alive()):
                self._seen = now
                self._ticker = threading.Thread(target=self._tick, name="clock", daemon=True)
                self._ticker.start()
            # The monotonic clock runs through a stop. Only the wall clock runs through a suspend.
            steady_s, wall_s = now[0] - self._seen[0], now[1] - self._seen[1]
            self._seen = now
            if (gap_s := max(steady_s, wall_s)) > _PAUSE_S:
                steady_s = min(steady_s, _TICK_S)
                self._paused_s += gap_s - steady_s
            self._awake_s += steady_s
            return self._awake_s, self._paused_s

    def _tick(self) -> None:
        while True:
            time.sleep(_TICK_S)
            self._read()


_clock = Clock()
awake_s, paused_s = _clock.awake_s, _clock.paused_s
