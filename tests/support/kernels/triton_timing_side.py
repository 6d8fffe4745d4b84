"""Does what a timing process would with some configs, for the tests to run as a second process.

Reads a list of jobs on stdin, and prints what became of each. A job with a target launches its
binary on the GPU's double, through a driver that only takes notes. One without runs in Triton's
interpreter.
"""

import base64
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import interpreter

from support import gpu
from tilewright_core.errors import InvalidConfig
from tilewright_core.target import Target
from tilewright_worker.backends.torch_gpu import Gpu
from tilewright_worker.child import loading
from tilewright_worker.child.checking.workload import Workload
from tilewright_worker.child.watched_config import WatchedConfig
from tilewright_worker.frontends.gpu import impersonate
from tilewright_worker.kernels.triton_matmul import passes
from tilewright_worker.sandbox.faults import Fault

TARGETS = {"cuda:90": GPUTarget("cuda", 90, 32), "hip:gfx942": GPUTarget("hip", "gfx942", 64)}


def mend_the_interpreter():
    """Triton 3.6 takes int() of a one-element array for a loop's bound, which new NumPy refuses."""
    patch_tensor = interpreter._patch_lang_tensor

    def mended(tensor, scope):
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    interpreter._patch_lang_tensor = mended


def launch(kernel, workload, job):
    notes = {"hits": [], "grids": [], "loaded": []}

    def load_binary(name, binary, shared, device):
        notes["loaded"].append(base64.b64encode(binary).decode())
        return object(), object(), 0, 0, 1024

    driver = SimpleNamespace(
        get_current_target=lambda: TARGETS[job["target"]],
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        launcher_cls=lambda *_: lambda *args: notes["grids"].append(args[:3]),
        utils=SimpleNamespace(
            load_binary=load_binary,
            unload_module=lambda module: None,
            get_device_properties=lambda device: {"max_shared_mem": 2**20},
        ),
    )
    triton.runtime.driver.set_active(driver)
    triton.knobs.compilation.listener = lambda cache_hit, **_: notes["hits"].append(cache_hit)
    config = WatchedConfig(job["config"], reads := set())
    try:
        for case in (0, 1):
            workload.bind(kernel.build(job["shape"], config, job["binary"].encode()), case)()
    except InvalidConfig as error:
        notes["invalid"] = str(error)
    return notes | {"reads": sorted(reads)}


def check(kernel, workload, job):
    try:
        for case in (0, 1):
            workload.check(workload.bind(kernel(job["shape"], job["config"]), case), case)
    except Fault as fault:
        return fault.status
    return "ok"


def run(job):
    path, _, name = job["kernel"].rpartition(":")
    kernel = loading.load_file(Path(path), name) if path else loading.load_built_in(name)[0]
    h100 = Target.parse("cuda:90")
    with gpu.installed() if "target" in job else impersonate(h100, memory=True):
        workload = Workload(kernel, job["shape"], Gpu(h100))
        # Shapes that are really worth padding would take the interpreter too long.
        with patch.object(passes, "worth_padding", lambda *sizes: "padded" in job):
            return (launch if "target" in job else check)(kernel, workload, job)


if __name__ == "__main__":
    if triton.__version__.startswith("3.6."):
        mend_the_interpreter()
    print(json.dumps([run(job) for job in json.load(sys.stdin)]))
