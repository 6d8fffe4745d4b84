"""NVML's side of the GPU double: a stand-in for the library, under NVIDIA's real bindings.

`environment` makes the GPUs. The other functions change them, also for processes that already run.
"""

import ctypes
import os
import subprocess
from pathlib import Path

import pynvml

from tilewright_worker.devices import monitor

NAME = "Tilewright Test GPU"
DRIVER = "0.1"
_SLICE = 256


def uuid(gpu=0, mig=None):
    if mig is None:
        return f"GPU-{gpu:08x}-0000-0000-0000-000000000000"
    return f"MIG-{gpu:08x}-0000-0000-0000-{mig:012x}"


def environment(folder, gpus=1, arch="90", mig=None):
    """The variables that show a new process these GPUs. `mig` is like `{0: ["1g.10gb"]}`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    _build(folder)
    _write(folder, 0, driver=DRIVER, count=gpus)
    for gpu in range(gpus):
        _write(folder, gpu + 1, name=NAME, uuid=uuid(gpu), arch=arch, clock=2000)
    for gpu, profiles in (mig or {}).items():
        _write(folder, gpu + 1, mig=1)
        for index, profile in enumerate(profiles):
            name = f"{NAME} MIG {profile}"
            _write(folder, _handle(gpu, index), name=name, uuid=uuid(gpu, index))
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
    return {"LD_LIBRARY_PATH": path, "NVML_DOUBLE": str(folder)}


def install(monkeypatch, folder, **options):
    """Shows the GPUs to this process too, and to those that it starts, until the test ends."""
    for name, value in environment(folder, **options).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(pynvml, "nvmlLib", ctypes.CDLL(str(Path(folder, "libnvidia-ml.so.1"))))
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monitor._watch.cache_clear()


def throttle(folder, reasons, gpu=0, clock_mhz=None):
    """`reasons` is a mask of `pynvml.nvmlClocksEventReason...`. The full clock is 2000 MHz."""
    _write(folder, gpu + 1, clock=clock_mhz or (1000 if reasons else 2000), reasons=reasons)


def processes(folder, loads, gpu=0, mig=None):
    """Who has a context, as `{pid: percent of the time that it runs kernels}`."""
    listing = " ".join(f"{pid} {load}" for pid, load in loads.items())
    _write(folder, _handle(gpu, mig), processes=listing)


def fail(folder, code, function="all", gpu=None):
    """Makes a C function return `code`, or all that concern `gpu`. The code 0 mends it."""
    _write(folder, 0 if gpu is None else gpu + 1, **{function: code})


def _handle(gpu, mig):
    return gpu + 1 + (0 if mig is None else _SLICE * (mig + 1))


def _write(folder, handle, **fields):
    for field, value in fields.items():
        (new := Path(folder, "new")).write_text(str(value))
        new.replace(Path(folder, f"{handle}.{field}"))


_built = []


def _build(folder):
    """With no soname, or the loader would go on finding it in this process after the test."""
    library = folder / "libnvidia-ml.so.1"
    if not _built:
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
        _built.append(library.read_bytes())
    if not library.exists():
        library.write_bytes(_built[0])
