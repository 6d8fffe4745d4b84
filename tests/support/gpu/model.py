"""The double's clocks, cache and streams. Its figures are plausible, and are no device's.

The host has a clock of its own, which only calls to the device advance. Work starts when it has
been launched and its stream is free, so a slow launch leaves the device idle.
"""

import math
import random
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

NAME = "Tilewright Test GPU"
L2_BYTES = 4 * 2**20
MEMORY_BYTES = 8 * 2**30
TICK_US = 1.024
CLOCK_MHZ = 1500
LAUNCH_US = 6.0
"""What a launch takes the host."""
RECORD_US = 2.5
LATENCY_US = 3.0
"""From a launch to the earliest that the device can start on it."""
GAP_US = 1.3
"""Before each kernel that was queued in time."""
GRAPH_GAP_US = 0.6
GRAPH_START_US = 2.0
EVENT_US = 0.9
GAP_JITTER_US = 0.01
"""So little that a loop of fixed work meets the event clock at much the same phase each time."""
DRAM_BYTES_PER_US = 250e3
L2_BYTES_PER_US = 1e6
QUEUE_DEPTH = 1024
"""A launch waits while this many are outstanding."""
THROTTLED = 1.6

installed = []


class Launch(NamedTuple):
    us: float
    extents: tuple = ()
    """The address and size of each buffer that it touches."""
    cold_us: float | None = None
    run: Callable | None = None


class Queue:
    """One stream's side of the device."""

    def __init__(self):
        self.free_us = 0.0


class Capture:
    def __init__(self, queue):
        self.queues, self.launches, self.spoilt = {queue}, [], False


class Device:
    def __init__(self, seed=0, l2_bytes=L2_BYTES, memory_bytes=MEMORY_BYTES, noise=0.02):
        self.random = random.Random(seed)
        self.l2_bytes, self.memory_bytes, self.noise = l2_bytes, memory_bytes, noise
        self.host_us = self.random.uniform(0, 1e6)
        self.to_host_bytes = self.allocated_bytes = self.peak_bytes = self.launches = 0
        self.busy_us = 0.0
        self.slowed = lambda: False
        """Asked whenever the host waits. While it says yes, kernels take `THROTTLED` as long."""
        self.queues = [Queue()]
        self.queue = self.queues[0]
        """The current stream's."""
        self.capture = None
        self.workspaces = {}
        """cuBLAS's, by queue: each is the capture that it was made in, or else a token."""
        self._outstanding = deque(maxlen=QUEUE_DEPTH)
        self._fetched, self._touched = 0, {}
        self._slowdown, self._drift, self._drift_us = 1.0, 0.0, self.host_us

    def throttle(self, on=True):
        self.slowed = lambda: on
        self._slowdown = THROTTLED if on else 1.0

    @property
    def capturing(self):
        return self.capture is not None and self.queue in self.capture.queues

    def launch(self, kernel, launch_us=LAUNCH_US, stream=None):
        queue = stream.queue if stream else self.queue
        if self.capture and queue in self.capture.queues:
            if self.capture.spoilt:
                raise RuntimeError(
                    "CUDA error: operation failed due to a previous error during capture"
                )
            self.capture.launches.append(kernel)
        else:
            self._submit(queue, launch_us)
            self._execute(queue, kernel, GAP_US)

    def replay(self, launches):
        self._submit(self.queue, LAUNCH_US + 0.02 * len(launches))
        self.queue.free_us += GRAPH_START_US
        for kernel in launches:
            self._execute(self.queue, kernel, GRAPH_GAP_US)

    def sleep(self, cycles):
        self._submit(self.queue, LAUNCH_US)
        self.queue.free_us += GAP_US + cycles / CLOCK_MHZ * self._slowdown

    def record(self, queue):
        """When an event that is recorded now comes to pass."""
        self._submit(queue, RECORD_US)
        queue.free_us += EVENT_US + self.random.gauss(0, GAP_JITTER_US)
        return queue.free_us

    def wait(self, until_us):
        self.refuse_in_capture()
        self.host_us = max(self.host_us, until_us) + self.random.uniform(4, 6)
        self._slowdown = THROTTLED if self.slowed() else 1.0

    def synchronize(self):
        self.wait(max(queue.free_us for queue in self.queues))

    def refuse_in_capture(self):
        if self.capture:
            self.capture.spoilt = True
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")

    def _submit(self, queue, host_us):
        self.host_us += host_us * (0.9 + 0.2 * self.random.random())
        if self.random.random() < 0.001:  # The host's thread loses its core for a moment.
            self.host_us += self.random.expovariate(1 / 100)
        if len(self._outstanding) == QUEUE_DEPTH:
            self.host_us = max(self.host_us, self._outstanding[0])
        queue.free_us = max(queue.free_us, self.host_us + LATENCY_US)
        self._outstanding.append(queue.free_us)

    def _execute(self, queue, kernel, gap_us):
        us, size = kernel.us, sum(size for _, size in kernel.extents)
        if size:
            missed = sum(self._touch(*extent) for extent in kernel.extents)
            extra = size / DRAM_BYTES_PER_US if kernel.cold_us is None else kernel.cold_us - us
            us += extra * missed / size
        us *= self._speed(queue.free_us) * (1 + self.random.gauss(0, self.noise))
        queue.free_us += us + gap_us + self.random.gauss(0, GAP_JITTER_US)
        self.busy_us += us
        self.launches += 1
        if kernel.run:
            kernel.run()

    def _touch(self, address, size):
        """The bytes that miss. Eviction is not in strict order, so it sets in by degrees."""
        since = self._fetched - self._touched.get(address, -math.inf)
        missed = size * min(1, max(0, ((since + size) / self.l2_bytes - 0.75) / 0.75))
        self._fetched += missed
        self._touched[address] = self._fetched
        return missed

    def _speed(self, now_us):
        """Clocks wander by 2%, and forget where they were in about 0.2 s."""
        if now_us - self._drift_us > 500:
            kept = math.exp((self._drift_us - now_us) / 2e5)
            self._drift = kept * self._drift + self.random.gauss(0, 0.02 * math.sqrt(1 - kept**2))
            self._drift_us = now_us
        return self._slowdown * (1 + self._drift)
