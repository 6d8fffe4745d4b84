"""Makes fresh processes cheaply: they are forks of one that has run no kernel and no device."""

import gc
import importlib
import os
import signal
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from tilewright_core.garbage import collected_rarely
from tilewright_worker.child.placement import shift_mappings
from tilewright_worker.devices import monitor

SLOW_IMPORTS = ("tilewright", "torch", "triton", "jax")
"""Importing these starts no thread and opens no device, so a fork may inherit them."""


def fork_in_turn(preload: Iterable[str]) -> int:
    """Returns in a fork, with a descriptor to write to before exiting if another is to follow.

    When a fork ends without that, this process ends in the same way, for the supervisor to see.
    """
    with collected_rarely():
        for name in ("numpy.random", *preload):
            importlib.import_module(name)
    gc.freeze()  # A fork that scanned these objects would have to copy their pages.
    monitor.share_with_forks()
    while True:
        reading, writing = os.pipe()
        if not (pid := os.fork()):
            os.close(reading)
            np.random.seed()
            shift_mappings()
            return writing
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        os.set_blocking(reading, False)
        try:
            os.read(reading, 1)
        except BlockingIOError:
            if code < 0:
                with suppress(OSError):  # SIGKILL has no handler to reset.
                    signal.signal(-code, signal.SIG_DFL)
                os.kill(os.getpid(), -code)
            os._exit(code)
        os.close(reading)
        os.close(writing)
