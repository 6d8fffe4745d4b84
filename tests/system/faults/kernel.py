"""The kernel that a fault run tunes. Its answers are known, and it can be stopped in mid-trial."""

import os
import subprocess
import time
from contextlib import suppress

import psutil

import tilewright as tw

CONFIGS = 12
WRONG = CONFIGS - 1
"""As fast as the winner, and gives a wrong result."""


def winner(shape):
    return 1 + shape["id"] % (WRONG - 1)


def _pass_trap(stage, shape, x):
    """If the trap is set, takes it, says who it has caught, and stays until it is let go."""
    folder = os.path.join(os.environ["FAULTS_FOLDER"], "trap")
    worker = psutil.Process(os.getsid(0)).ppid()  # A confirmation runs in forks of the child.
    caught = os.path.join(folder, f"caught.{os.getpid()}.{worker}.{shape['id']}.{x}")
    if not os.path.exists(trap := os.path.join(folder, stage)):
        return
    # It stands for a compiler, which must not outlive the child either.
    with subprocess.Popen(["tilewright-faults-compiler", "3600"], executable="sleep") as compiler:
        with suppress(FileNotFoundError):
            os.rename(trap, caught)
        while os.path.exists(caught):
            time.sleep(0.01)
        compiler.kill()


@tw.kernel(
    space={"x": range(CONFIGS)},
    default={"x": 0},
    inputs=lambda shape, rng: rng.standard_normal(4),
    reference=lambda a: a + 1,
)
def known(shape, config):
    x = config["x"]
    # The default runs beside every trial of its shape, so it would not tell which one was caught.
    if x:
        _pass_trap("build", shape, x)

    def run(a):
        if x:
            _pass_trap("run", shape, x)
        time.sleep(0.0005 if x in (winner(shape), WRONG) else 0.004)
        return a + (2 if x == WRONG else 1)

    return run
