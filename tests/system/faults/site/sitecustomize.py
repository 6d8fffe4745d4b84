"""Gives each Ray worker of a fault run its own device locks, as if it had a host to itself.

A worker that is frozen then keeps nobody else from timing, in this run or outside it.
"""

import os
import sys
from pathlib import Path

if any(word.endswith("default_worker.py") for word in sys.orig_argv[:3]):
    from tilewright_worker.devices import lock

    lock._FOLDER = Path(os.environ["FAULTS_FOLDER"], "locks", str(os.getpid()))
