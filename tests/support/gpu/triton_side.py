"""Triton's side of the GPU double: kernels are compiled and loaded for real, then interpreted.

A launch goes to the current stream, can be captured in a graph, and takes `modelled_us`. Triton's
interpreter works out its results, in place, and one that meets the same bytes again is not run
again. So keep tensors small. The interpreter's `tl.dot` is wrong for bfloat16, and a kernel may
reach only its arguments' memory, not addresses that it loads.
"""

import ctypes
import importlib.util
import itertools
import math
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from types import MethodType, SimpleNamespace
from unittest import mock

import torch

from support.gpu import model, tensors
from tilewright_worker.frontends.triton.interpreter import mend_interpreter

LAUNCH_US = 12.0
_REMEMBERED = 64


def modelled_us(programs, num_warps, num_stages, steps=0):
    """Least for few programs, 8 warps and 3 stages. `steps` is the argument of that name."""
    options = (1 + 0.1 * abs(math.log2(num_warps) - 3)) * (1 + 0.05 * abs(num_stages - 3))
    return (2 + 0.5 * programs) * options + 0.02 * steps


class Launcher:
    def __init__(self, source, metadata):
        self._jit, self._metadata, self._results = source.fn, metadata, {}

    def __call__(self, x, y, z, stream, function, packed, about, on_enter, on_exit, *args):
        device, leaves = model.installed[-1], list(_leaves(args))
        given = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        extents = tensors.touch(given)
        with torch._C.DisableTorchFunction():
            spans = [(t.untyped_storage().data_ptr(), t.untyped_storage().nbytes()) for t in given]
            places = tuple(
                (spans.index(s), t.storage_offset()) for s, t in zip(spans, given, strict=True)
            )
        key = (x, y, z, places, *(v for v in leaves if not isinstance(v, torch.Tensor)))
        run = partial(self._run, key, list(dict.fromkeys(spans)), (x, y, z), args)
        steps = dict(zip(self._jit.arg_names, args, strict=True)).get("steps", 0)
        us = modelled_us(x * y * z, self._metadata.num_warps, self._metadata.num_stages, steps)
        if on_enter:
            on_enter(about)
        if x * y * z:
            on = SimpleNamespace(queue=device.queues[stream])
            device.launch(model.Launch(us, extents, None, run), LAUNCH_US, on)
        if on_exit:
            on_exit(about)

    def _run(self, key, spans, grid, args):
        before = tuple(ctypes.string_at(*span) for span in spans)
        if (after := self._results.get((key, before))) is None:
            tensors.unobserved(partial(_interpret, self._jit, grid, args))()
            if len(self._results) == _REMEMBERED:
                del self._results[next(iter(self._results))]
            self._results[key, before] = [ctypes.string_at(*span) for span in spans]
        else:
            for (address, size), content in zip(spans, after, strict=True):
                ctypes.memmove(address, content, size)


def _leaves(args):
    for arg in args:
        if isinstance(arg, tuple | list):
            yield from _leaves(arg)
        elif not isinstance(arg, torch.Tensor) and hasattr(arg, "base"):  # A descriptor or a cast.
            yield from _leaves(list(vars(arg).values()))
        else:
            yield arg


def _interpret(jit, grid, args):
    """Triton's own loop leaves the language patched after a nested call, so nothing compiles."""
    from triton import language
    from triton.runtime import JITFunction, interpreter

    mend_interpreter()
    modules, builder = set(), interpreter.interpreter_builder
    with ExitStack() as undo:

        def interpreted(function):
            if id(function.fn.__globals__) not in modules:
                modules.add(id(function.fn.__globals__))
                undo.callback(interpreter._patch_lang(function.fn).restore)
            return interpreter.InterpretedFunction(function.fn).rewrite()

        as_functions = mock.patch.multiple(
            JITFunction,
            __call__=lambda self, *args, **named: interpreted(self)(*args, **named),
            __get__=lambda self, owner, kind: self if owner is None else MethodType(self, owner),
            create=True,
        )
        undo.enter_context(as_functions)
        in_order = {"gdc_wait": _unheard, "gdc_launch_dependents": _unheard}
        # Triton loads this module twice, so the attribute is not what its name imports.
        for module in (language.extra.cuda, "triton.language.extra.cuda"):
            undo.enter_context(mock.patch.multiple(module, **in_order))
        body = interpreted(jit)
        named = {
            one.name: arg if one.is_constexpr else interpreter._implicit_cvt(arg)
            for one, arg in zip(jit.params, args, strict=True)
        }
        builder.set_grid_dim(*grid)
        for program in itertools.product(*map(range, grid)):
            builder.set_grid_idx(*program)
            body(**named)


def _driver(device):
    from triton.backends.driver import GPUDriver
    from triton.backends.nvidia.driver import CudaDriver

    shown = torch.cuda.get_device_properties(0)
    properties = {
        "max_shared_mem": shown.shared_memory_per_block_optin,
        "max_num_regs": shown.regs_per_multiprocessor,
        "multiprocessor_count": shown.multi_processor_count,
        "warpSize": shown.warp_size,
        "sm_clock_rate": shown.clock_rate,
        "mem_clock_rate": 1_000_000,
        "mem_bus_width": 1024,
    }

    def load_binary(name, binary, shared, index):
        if not binary.startswith(b"\x7fELF"):
            raise RuntimeError("Triton Error [CUDA]: device kernel image is invalid")
        return object(), object(), 32, 0, shown.max_threads_per_block

    driver = CudaDriver.__new__(CudaDriver)
    GPUDriver.__init__(driver)
    driver.launcher_cls = Launcher
    driver.utils = SimpleNamespace(
        get_device_properties=lambda index: properties, load_binary=load_binary
    )
    driver.get_empty_cache_for_benchmark = lambda: torch.empty(
        device.l2_bytes // 2, dtype=torch.int32, device="cuda"
    )
    return driver


class _AfterTriton:
    def __init__(self, then):
        self._then, self._finding = then, False

    def find_spec(self, name, path=None, target=None):
        if name != "triton" or self._finding:
            return None
        with mock.patch.object(self, "_finding", True):
            spec = importlib.util.find_spec(name)
        if spec:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), self._then())
        return spec


def _unheard(*args):
    pass


@contextmanager
def patched(device):
    """Triton is slow to import, so that is left to whoever wants it."""
    with ExitStack() as undo:
        # What marks launches for a profiler.
        undo.enter_context(mock.patch.multiple(torch.cuda.profiler, start=_unheard, stop=_unheard))
        marks = {"range_push": _unheard, "range_pop": _unheard}
        undo.enter_context(mock.patch.multiple(torch.cuda.nvtx, **marks))

        def install():
            from triton.runtime import driver

            made = _driver(device)
            undo.enter_context(mock.patch.multiple(driver, _active=made, _default=made))

        if "triton" in sys.modules:
            install()
        else:
            sys.meta_path.insert(0, finder := _AfterTriton(install))
            undo.callback(sys.meta_path.remove, finder)
        yield
