"""Loads a compiled kernel through the driver API, and launches it on torch's current stream."""

from collections.abc import Callable
from functools import cache
from typing import Any

from tilewright_core.errors import InputError, InvalidConfig
from tilewright_worker.extras import require
from tilewright_worker.frontends import pointers
from tilewright_worker.frontends.cuda.binary import CudaBinary, Extent, dimensions
from tilewright_worker.frontends.cuda.signature import LaunchArguments

_MAX_GRID = (2**31 - 1, 65_535, 65_535)


class CudaFunction:
    """A kernel with its grid. A call queues one launch, and does not wait for it."""

    def __init__(self, binary: CudaBinary, grid: Extent | Callable[..., Extent]) -> None:
        self._binary, self._grid = binary, grid

    def __call__(self, *args: Any) -> None:
        self.bind(*args)()

    def bind(self, *args: Any) -> Callable[[], None]:
        """Converts the arguments once, so that the conversion is not timed."""
        import torch

        if not torch.cuda.is_available():
            raise InputError("Launching a CUDA kernel needs a GPU, and a CUDA build of torch.")
        binary, device = self._binary, torch.cuda.current_device()
        arguments = LaunchArguments(binary.parameters, args, device)
        grid = _checked(self._grid(*args) if callable(self._grid) else self._grid)
        if 0 in grid:
            return lambda: None
        # torch makes its context current only on a thread that has already used the GPU.
        _call("cuCtxSetCurrent", _context(device))
        fixed = (_function(binary, device), *grid, *binary.block, binary.dynamic_shared_bytes)
        as_stream = _driver().CUstream

        def launch() -> None:
            stream = as_stream(torch.cuda.current_stream(device).cuda_stream)
            _call("cuLaunchKernel", *fixed, stream, arguments.address, 0)

        return launch


def load_cuda(binary: bytes, grid: Extent | Callable[..., Extent]) -> CudaFunction:
    """Returns a callable that launches the kernel from `compile` with the arguments it is given.

    Each call queues one launch on torch's current stream, so a CUDA graph can capture it. Its
    `bind(*args)` converts the arguments once, and returns a callable that takes none. They are
    converted to the types that the kernel declares:

    - A pointer takes a torch tensor on the current GPU, whatever its strides, or None. For `float`,
      `double` and integers of 2 bytes or more, the dtype must match, signs aside.
    - An integer or an enum takes an int that fits, a `float` or `double` any number, and a `bool` a
      bool, 0 or 1.
    - Anything else, such as a struct or `__half`, takes a NumPy scalar, a `ctypes.Structure` or
      `bytes` of the same size.

    Args:
        binary: What `compile` returned.
        grid: The blocks to launch, in up to three dimensions, or a function of the call's arguments
            that returns them. An empty grid launches nothing.
    """
    pointers.note()
    return CudaFunction(CudaBinary.from_bytes(binary), grid if callable(grid) else _checked(grid))


def _checked(extent: Extent) -> tuple[int, int, int]:
    grid = dimensions(extent, "grid")
    if any(size > most for size, most in zip(grid, _MAX_GRID, strict=True)):
        raise InvalidConfig(f"The grid is {grid} blocks, and the limit is {_MAX_GRID}.")
    return grid


@cache
def _driver() -> Any:
    require("cuda.bindings", "cuda")
    from cuda.bindings import driver

    return driver


def _call(function: str, *args: Any) -> Any:
    status, *results = getattr(_driver(), function)(*args)
    if not int(status):
        return results[0] if results else None
    if status.name == "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES":
        raise InvalidConfig("The driver refused the launch: a block needs too many registers.")
    raise RuntimeError(f"{function} failed: {status.name}")


@cache
def _context(device: int) -> Any:
    """The primary context, which is the one that holds torch's tensors and streams."""
    _call("cuInit", 0)
    return _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", device))


@cache
def _function(binary: CudaBinary, device: int) -> Any:
    """Loads into the current context, once. Launches may be queued, so nothing is unloaded."""
    module = _call("cuModuleLoadData", binary.cubin)
    function = _call("cuModuleGetFunction", module, binary.symbol.encode())
    if binary.dynamic_shared_bytes:
        # Without this, static and dynamic shared memory together stop at 48 KiB.
        opt_in = _driver().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        _call("cuFuncSetAttribute", function, opt_in, binary.dynamic_shared_bytes)
    return function
