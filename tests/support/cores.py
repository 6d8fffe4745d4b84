"""Keeps test processes that run side by side from all pinning their workers to one core."""

import os

from tilewright_worker.devices import discovery


def own_slot(cores_each=None):
    slots = discovery.cpu_slots(cores_each)
    return slots[int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % len(slots)]
