"""Carries out the request in its folder, and writes down each step there."""

import faulthandler
import json
import os
import resource
import signal
import sys
import warnings
from pathlib import Path


def main() -> None:
    folder, cores = Path(sys.argv[1]), sys.argv[2:]
    if cores and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, map(int, cores))  # Before NumPy sizes its thread pool.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Triton 3.9 says this of every kernel, and under a step it would read as a fault of this one.
    warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION is unset")

    from tilewright_core.codec import from_data
    from tilewright_worker.dry_run import messages
    from tilewright_worker.dry_run.compiling import read_and_compile
    from tilewright_worker.dry_run.recorder import StepRecorder
    from tilewright_worker.dry_run.running import Execution

    stack = os.open(folder / messages.STACK, os.O_WRONLY)
    faulthandler.enable(stack, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stack, all_threads=False)
    request = from_data(messages.DryRunRequest, json.loads((folder / messages.REQUEST).read_text()))
    recorder = StepRecorder(folder / messages.EVENTS, request)
    if request.declared:
        Execution(request, request.declared, recorder).run()
    else:
        read_and_compile(request, recorder)
    if not (request.profile and request.declared):  # Profilers write their data at a normal exit.
        os._exit(0)  # Whatever threads the kernel has left.


main()
