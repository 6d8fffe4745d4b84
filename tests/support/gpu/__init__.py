"""The one test double of a GPU: the CPU build of torch, made to look like a CUDA one.

Tensors with `device="cuda"` hold real numbers in host memory. They report their device, and refuse
`.numpy()` and mixing with host tensors. `torch.cuda` has events, streams, graphs, properties and
memory queries. Time is modelled (`model.py`), so nothing here says how fast a real device is.

In a test's own process, take the fixture `device`, or:

    with gpu.installed(seed=1) as device:
        x = torch.ones(8, device="cuda")
        assert device.to_host_bytes == 0

For commands, take the fixture `gpu` beside `cli` or `inline`, and run `tune ... --no-ray`. NVML
then lists the GPU (`nvml.py`), and each process that is shown it gets the double when it imports
torch. The fixture gives the folder that `nvml.throttle` and `nvml.processes` take; both also slow
the modelled clock. The fixture `gpu_cluster` is a `cluster` whose worker has the GPU.

A test kernel imports this with `from support import gpu`. Ordinary torch operations cost by their
bytes. To choose a cost, make the callable one launch:

    lambda x, out: gpu.spend(5, x, out, cold_us=9, run=lambda: torch.mul(x, 2, out=out))

Not modelled: other threads than the one that installed it (and autograd's), kernels that compete
for the device, and memory that is freed while a graph still uses it.
"""

import os
from contextlib import contextmanager, suppress
from pathlib import Path

from support.gpu import model
from support.gpu.model import L2_BYTES, NAME

__all__ = ["L2_BYTES", "NAME", "current", "environment", "installed", "memory", "spend"]

_HERE = Path(__file__).parent


def environment(base=os.environ):
    paths = [str(_HERE / "site"), str(_HERE.parents[1]), base.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


@contextmanager
def installed(**settings):
    """Yields the `model.Device`, which takes the settings."""
    from support.gpu import cuda, tensors, triton_side

    device = model.Device(**settings)
    with cuda.patched(device), tensors.intercepted(device), triton_side.patched(device):
        model.installed.append(device)
        try:
            yield device
        finally:
            model.installed.pop()


def is_disturbed():
    """Whether NVML's side has the first GPU's clock lowered, or a busy process on it."""
    folder, words = Path(os.environ.get("NVML_DOUBLE", os.devnull)), []
    with suppress(OSError):
        if int((folder / "1.clock").read_text()) < 2000:
            return True
        words = list(map(int, (folder / "1.processes").read_text().split()))
    return any(
        load and pid != os.getpid() for pid, load in zip(words[::2], words[1::2], strict=True)
    )


def current():
    return model.installed[-1]


def memory(tensor):
    """A NumPy view of a device tensor, as a kernel sees it. Using it costs and counts nothing."""
    from support.gpu.tensors import unobserved

    return unobserved(lambda: tensor.detach().numpy())()


def spend(us, *tensors, cold_us=None, run=None, launch_us=model.LAUNCH_US, stream=None):
    """Launches one kernel, which takes `us` when its tensors are in the L2 cache.

    When none is, it takes `cold_us`, by default longer by the time to fetch them. `run` computes
    its results in place, at no further cost. The launch takes the host `launch_us`.
    """
    from support.gpu.tensors import touch, unobserved

    kernel = model.Launch(us, touch(tensors), cold_us, run and unobserved(run))
    current().launch(kernel, launch_us, stream)
