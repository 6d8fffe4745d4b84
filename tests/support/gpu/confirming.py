"""Confirms configs on the double, with the worker's own code, all in this process."""

import os
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest import mock

import torch

import tilewright as tw
from support import gpu
from tilewright_core import stats
from tilewright_core.trial import Lease, TrialKind
from tilewright_core.values import canonical
from tilewright_worker.agent.confirmation import Confirmation
from tilewright_worker.backends import open_backend
from tilewright_worker.child import candidate, comparison
from tilewright_worker.child.placement import MovableWorkload
from tilewright_worker.timers import open_timer, timing_mode

TARGET = tw.Target("cuda", gpu.NAME, arch="90")


class OneProcess:
    """Stands in for a `ChildManager`, its state and its child."""

    has_baseline, has_rivals, set_up_s = False, False, 0.0

    def __init__(self, kernel, timing, marker, seed):
        self.child, self.resident, self._kernel = self, {}, kernel
        workload = MovableWorkload(kernel, {}, open_backend(kernel, TARGET))
        timer = open_timer(timing_mode(kernel, TARGET, timing))
        self._comparison = comparison.Comparison(kernel, {}, TARGET, workload, timer, marker, False)
        self._comparison._order.seed(seed)

    def prepared(self, lease):
        return self

    loaded = restart = prepared

    def call(self, operation, timeout_s, doing, **arguments):
        return getattr(self._comparison, operation)(**arguments)

    def build_and_check(self, state, lease, config):
        if (key := canonical(config)) not in self.resident:
            self._comparison.add(config, partial(self._kernel.build, {}, config), set())
            self.resident[key] = self._comparison.check(config) | {"make_s": 0.0}
        return self.resident[key]


@contextmanager
def modelled_host(device):
    """Budgets then follow the model too, and not how busy this machine is."""
    clock = SimpleNamespace(perf_counter=lambda: device.host_us / 1e6)
    with mock.patch.object(candidate, "time", clock), mock.patch.object(comparison, "time", clock):
        yield


def race(timing, default_us, rival_us, seed):
    """The verdict on two kernels that take these times, whatever is in the cache."""

    @tw.kernel(
        space={"rival": [False, True]},
        default={"rival": False},
        device="gpu",
        inputs=lambda shape, rng: (rng.standard_normal(256, "float32"), torch.empty(256)),
        outputs=[1],
        reference=lambda x: x,
    )
    def pair(shape, config):
        return _Copying(rival_us if config["rival"] else default_us)

    lease = Lease(1, 1, TrialKind.CONFIRM, "", "", ({},), 60, 1, configs=_CONFIGS)
    with (
        gpu.installed(seed=seed) as device,
        modelled_host(device),
        open(os.devnull, "w") as marker,
    ):
        taken = Confirmation(OneProcess(pair, timing, marker.fileno(), seed), lease).run()
    return stats.decide([one.samples_ns for one in taken], 0)


_CONFIGS = ({"rival": False}, {"rival": True})


class _Copying:
    """Bound once, since a race launches it tens of thousands of times."""

    def __init__(self, us):
        self._us = us

    def bind(self, x, out):
        source, target = gpu.memory(x), gpu.memory(out)
        launch = gpu.model.Launch(self._us, run=partial(target.__setitem__, ..., source))
        return partial(gpu.current().launch, launch)

    def __call__(self, x, out):
        self.bind(x, out)()
