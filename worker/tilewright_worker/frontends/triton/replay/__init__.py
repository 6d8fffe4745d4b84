"""Makes an ordinary `Kernel` of a Triton kernel whose launches were captured.

A shape is one key of the capture. Only the bare jitted function is used: what its decorators and
its launcher make of each config was worked out in the running program.
"""

from tilewright_core.bundle import private_folder
from tilewright_core.capture.source import JitSource
from tilewright_core.kernel import Kernel
from tilewright_worker.extras import require


def kernel(name: str, source: JitSource, file: str) -> Kernel:
    require("triton", "triton")
    from tilewright_worker.frontends.triton.replay.declare import Replayer

    return Replayer(source, private_folder(file)).declared(name)
