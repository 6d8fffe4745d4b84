"""The host's clock, from a JAX call until every one of its outputs is ready."""

import sys
from contextlib import suppress
from weakref import WeakSet

import jax

from tilewright_worker.frontends.jax.interpreter import refuse_interpreted
from tilewright_worker.timers import Call, Timer
from tilewright_worker.timers.wall import WallTimer


class AwaitedWallTimer(Timer):
    def __init__(self) -> None:
        self._clock = WallTimer()
        self._vetted: WeakSet[Call] = WeakSet()

    def time_ns(self, call: Call, repeats: int, reset: Call | None) -> float:
        self.vet(call, reset)
        # Each call is awaited by itself: calls in flight together may overlap on the device.
        wait = jax.block_until_ready
        return self._clock.time_ns(lambda: wait(call()), repeats, reset)

    def vet(self, call: Call, reset: Call | None) -> None:
        if "jax.experimental.pallas" not in sys.modules:
            return
        program = ""
        # A callable that cannot be traced is given the benefit of the doubt.
        with suppress(Exception):
            if call in self._vetted:
                return
            self._vetted.add(call)
            program = str(jax.make_jaxpr(lambda: call())())
        if reset:
            reset()
        refuse_interpreted(program)
