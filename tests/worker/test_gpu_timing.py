"""The GPU timer, over a made-up stream that keeps the host's and the device's clocks."""

import sys
from types import SimpleNamespace

import pytest

from tilewright_worker.timers.events_cold_l2 import ColdEventTimer

FLUSH_US = 90


class Stream:
    def __init__(self):
        self.host_us = self.device_us = self.flushes = 0

    def queue(self, host_us, device_us):
        self.host_us += host_us
        self.device_us = max(self.device_us, self.host_us) + device_us
        return self.device_us

    def flush(self):
        self.flushes += 1
        self.queue(5, FLUSH_US)

    def synchronize(self):
        self.host_us = max(self.host_us, self.device_us)

    def event(self, enable_timing):
        event = SimpleNamespace()
        event.record = lambda: setattr(event, "us", self.queue(5, 0))
        event.query = lambda: event.us <= self.host_us
        event.elapsed_time = lambda end: (end.us - event.us) / 1e3
        return event


@pytest.fixture
def timer(monkeypatch):
    stream = Stream()
    torch = SimpleNamespace(
        int32=None,
        empty=lambda *args, **kwargs: SimpleNamespace(zero_=stream.flush),
        cuda=SimpleNamespace(Event=stream.event, synchronize=stream.synchronize),
    )
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "torch", torch)
        return ColdEventTimer(), stream


@pytest.mark.parametrize("launch_us", [20, 200, 400])
def test_a_slow_launch_is_not_taken_for_the_kernels_time(timer, launch_us):
    gpu, stream = timer
    times = [gpu.time_ns(lambda: stream.queue(launch_us, 30), 5, None) for _ in range(40)]
    assert times[1:] == pytest.approx([30_000] * 39)


def test_the_lead_is_bounded_and_is_given_back(timer):
    gpu, stream = timer
    gpu.time_ns(stream.synchronize, 100, None)
    assert stream.flushes <= 1 + 8 * 100
    gpu.time_ns(lambda: stream.queue(20, 30), 500, None)
    stream.flushes = 0
    gpu.time_ns(lambda: stream.queue(20, 30), 10, None)
    assert stream.flushes == 11
