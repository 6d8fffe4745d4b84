"""Tensors on the double: host tensors whose storage is marked, so that views share the mark."""

import weakref
from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from support.gpu import model

Tensor, aten = torch.Tensor, torch.ops.aten
_CUDA = torch.device("cuda", 0)
_ANSWERS = {Tensor.device: _CUDA, Tensor.is_cuda: True, Tensor.is_cpu: False}
_MOVES = {Tensor.to, Tensor.cuda, Tensor.cpu, Tensor.type_as}
_MAY_MIX = {Tensor.copy_, Tensor.__getitem__, Tensor.__setitem__, Tensor.set_, Tensor.view_as}
_MAY_MIX |= {Tensor.expand_as, Tensor.reshape_as, torch._has_compatible_shallow_copy_type}
_QUERIES = {Tensor.data_ptr, Tensor.stride, Tensor.size, Tensor.dim, Tensor.numel}
_QUERIES |= {Tensor.untyped_storage, Tensor.element_size, Tensor.storage_offset}
_UNTOUCHED = {torch.device, torch._C._nn._parse_to}
_ALLOCATIONS = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty}
_ALLOCATIONS |= {aten.new_empty_strided, aten._unsafe_view}
_WAITS = {aten._local_scalar_dense, aten.equal, aten.allclose, aten.nonzero, aten.masked_select}
_WAITS |= {aten._unique2, aten.is_nonzero}
_SHORTEST_US = 1.2


def _leaves(value):
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    return [t for item in value for t in _leaves(item)] if isinstance(value, list | tuple) else []


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if tensor.layout == torch.strided else None


def on_device(tensor):
    return hasattr(_storage(tensor), "on_double")


def extents(tensors):
    with torch._C.DisableTorchFunction():
        return tuple({t.data_ptr(): min(t.nbytes, _storage(t).nbytes()) for t in tensors}.items())


def touch(tensors):
    """For those that a test kernel is launched on, and may write to."""
    for tensor in tensors:
        if not on_device(tensor):
            raise ValueError("Pointer argument cannot be accessed from the GPU (cpu tensor?)")
        _storage(tensor).zeroed = False
    return extents(tensors)


def unobserved(function):
    def run():
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad():
            return function()

    return run


def _place(device, tensor):
    storage = _storage(tensor)
    if storage is None or hasattr(storage, "on_double") or storage.device.type != "cpu":
        return
    if device.allocated_bytes + (size := storage.nbytes()) > device.memory_bytes:
        raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes.")
    storage.on_double, storage.zeroed = True, False
    device.allocated_bytes += size
    device.peak_bytes = max(device.peak_bytes, device.allocated_bytes)
    weakref.finalize(storage, _free, device, size).atexit = False


def _free(device, size):
    device.allocated_bytes -= size


def _kind(where):
    return "cuda" if isinstance(where, int) else torch.device(where).type


class Placing(TorchFunctionMode):
    """Answers where a tensor is, and decides where a call's new tensors go."""

    def __init__(self, device, costing):
        super().__init__()
        self._device, self._costing = device, costing

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in _QUERIES:
            return func(*args, **kwargs)
        if getattr(func, "__name__", "") == "__get__":
            if func.__self__ in _ANSWERS and on_device(args[0]):
                return _ANSWERS[func.__self__]
            return func(*args)
        if func in _UNTOUCHED or getattr(func, "__name__", "") == "__set__":
            return func(*args, **kwargs)
        if func is Tensor.zero_ and self._is_zero_already(args[0]):
            return args[0]
        if func in _MOVES:
            return self._move(func, *args, **kwargs)
        tensors = _leaves([args, kwargs])
        there = [t for t in tensors if on_device(t)]
        if there:
            if func is Tensor.get_device:
                return 0
            if func is Tensor.record_stream:
                return None
            self._refuse(func, tensors, args, kwargs)
        placing = bool(there) or None
        if kwargs.get("device") is not None:
            kind = _kind(kwargs["device"])
            if func in (torch.as_tensor, torch.asarray, torch.tensor) and kind != "meta":
                made = self._call(None, func, args, kwargs | {"device": "cpu"})
                return self._move(Tensor.to, made, kind)
            if placing := kind == "cuda":
                kwargs = kwargs | {"device": "cpu"}
        if func is Tensor.tolist and there:
            self._fetch(args[0])
        if func in (Tensor.copy_, Tensor.__setitem__) and there and not on_device(args[0]):
            self._fetch(there[0])
            return unobserved(lambda: func(*args, **kwargs))()
        return self._call(placing, func, args, kwargs)

    def _is_zero_already(self, tensor):
        """Clearing a buffer to flush the cache, again and again, need not take the test's time."""
        storage = _storage(tensor)
        if not getattr(storage, "zeroed", False) or self._device.capture:
            return False
        self._device.launch(_launch([tensor]))
        return True

    def _refuse(self, func, tensors, args, kwargs):
        if func in (Tensor.numpy, Tensor.__array__) and not kwargs.get("force"):
            raise TypeError(
                "can't convert cuda:0 device type tensor to numpy. "
                "Use Tensor.cpu() to copy the tensor to host memory first."
            )
        if func not in _MAY_MIX and any(t.dim() and t.is_cpu and not on_device(t) for t in tensors):
            raise RuntimeError(
                "Expected all tensors to be on the same device, "
                "but found at least two devices, cuda:0 and cpu!"
            )

    def _call(self, placing, func, args, kwargs):
        before, self._costing.placing = self._costing.placing, placing
        try:
            return func(*args, **kwargs)
        finally:
            self._costing.placing = before

    def _fetch(self, tensor):
        self._device.wait(self._device.queue.free_us)
        self._device.to_host_bytes += tensor.nbytes

    def _move(self, func, tensor, *args, **kwargs):
        here, copy = "cuda" if on_device(tensor) else tensor.device.type, kwargs.pop("copy", False)
        layout = kwargs.get("memory_format", torch.preserve_format)
        if func in (Tensor.cuda, Tensor.cpu):
            kind, dtype = func.__name__, None
        elif args and isinstance(args[0], Tensor):
            kind, dtype = "cuda" if on_device(args[0]) else args[0].device.type, args[0].dtype
        else:
            if args and isinstance(args[0], int):
                args = ("cuda", *args[1:])
            where, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
            kind = where.type if where else here
        if (here, kind) == ("cuda", "cpu"):
            self._fetch(tensor)
        elif (here, kind) == ("cpu", "cuda") and not kwargs.get("non_blocking"):
            self._device.wait(self._device.queue.free_us)
        options = {"copy": copy or kind != here, "memory_format": layout}
        target = "cpu" if kind == "cuda" else kind
        return self._call(kind == "cuda", Tensor.to, (tensor, target, dtype), options)


def _launch(tensors, run=None):
    touched = extents(tensors)
    us = _SHORTEST_US + sum(size for _, size in touched) / model.L2_BYTES_PER_US
    return model.Launch(us, touched, None, run)


class Costing(TorchDispatchMode):
    """Makes each operation on the device a launch, which a capture records and does not run."""

    def __init__(self, device):
        super().__init__()
        self._device, self.placing = device, None

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # Skipping it would import it, which takes seconds.

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, device = kwargs or {}, self._device
        given = _leaves([args, kwargs])
        there = [t for t in given if on_device(t)]
        if not (bool(there) if self.placing is None else self.placing):
            return func(*args, **kwargs)
        for tensor in there:
            _storage(tensor).zeroed = False
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        masked = func.overloadpacket is aten.index and any(t.dtype == torch.bool for t in given[1:])
        if there and (masked or func.overloadpacket in _WAITS):
            device.wait(device.queue.free_us)
            device.to_host_bytes += 8
        if device.capturing and func._schema.is_mutable:
            device.launch(_launch(there, unobserved(lambda: (touch(there), func(*args, **kwargs)))))
            written = [kwargs[a.name] for a in func._schema.arguments if a.is_out] or [args[0]]
            return (written[0] if len(written) == 1 else written) if func._schema.returns else None
        result = func(*args, **kwargs)
        made = _leaves(result)
        for tensor in made:
            _place(device, tensor)
        if func.overloadpacket in _ALLOCATIONS:
            return result
        again = None
        if device.capturing:
            again = unobserved(lambda: _copy(made, _leaves(func(*args, **kwargs))))
            for tensor in made:
                _storage(tensor).fill_(0xFF if tensor.is_floating_point() else 0)
        device.launch(_launch(there + made, again))
        if func is aten.zero_.default:
            _storage(result).zeroed = device.l2_bytes <= result.nbytes == _storage(result).nbytes()
        return result


def _copy(targets, sources):
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


@contextmanager
def intercepted(device):
    costing = Costing(device)
    run_backward = torch.autograd._engine_run_backward

    def backward(*args, **kwargs):
        # A mode is off while it handles a call, and this call runs the user's own functions.
        before, costing.placing = costing.placing, None
        try:
            with Placing(device, costing):
                return run_backward(*args, **kwargs)
        finally:
            costing.placing = before

    with (
        mock.patch.object(torch.autograd, "_engine_run_backward", backward),
        Placing(device, costing),
        costing,
    ):
        yield
