"""Tensors that say they are on the GPU, and lie on the host.

torch's own fake tensors cannot stand in: autograd opens the device that they name, they have no
addresses for Triton to specialise on, and none has values.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device, checkpoint
from torch.utils._python_dispatch import TorchDispatchMode

from tilewright_worker.frontends.gpu import hollow, operators, saving
from tilewright_worker.frontends.gpu.operators import notes, tensors_in
from tilewright_worker.frontends.gpu.swapping import swap
from tilewright_worker.frontends.gpu.torch_cuda import GPU

_Tensor: Any = torch.Tensor
_C: Any = torch._C
_ANSWERS = {
    _Tensor.device.__get__: GPU,
    _Tensor.is_cuda.__get__: True,
    _Tensor.is_cpu.__get__: False,
    _Tensor.get_device: 0,
    _Tensor.record_stream: None,
}
_READERS = {_Tensor.tolist, _Tensor.numpy, _Tensor.__array__}
_COPIERS = {_Tensor.to, _Tensor.type_as, torch.as_tensor, torch.asarray}
"""These return their argument if it is already what they are asked for."""


class _Destination(threading.local):
    on_gpu: bool | None = None
    """Where the call in progress puts its results. None in autograd's own calls."""


_destination = _Destination()


@contextmanager
def _making(on_gpu: bool | None) -> Iterator[None]:
    before, _destination.on_gpu = _destination.on_gpu, on_gpu
    try:
        yield
    finally:
        _destination.on_gpu = before


def _on_gpu(values: Any) -> bool:
    return any("on_gpu" in notes(tensor) for tensor in tensors_in(values))


def _mark(results: Any, given: Any) -> None:
    old = [notes(tensor) for tensor in tensors_in(given)]
    for new in map(notes, tensors_in(results)):
        if not any(new is other for other in old):
            new["on_gpu"] = True


def _kind(device: Any) -> str | None:
    if isinstance(device, str | torch.device):
        return torch.device(device).type
    return "cuda" if type(device) is int else None


class _Functions(TorchFunctionMode):
    """Sees calls as Python makes them, before torch would open the device that they name."""

    def __init__(self, memory: bool | str) -> None:
        super().__init__()
        self._refuses = memory != "host"

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = dict(kwargs or {})
        if function in _ANSWERS and _on_gpu(args[0]):
            return _ANSWERS[function]
        if function in (torch.device, _C._nn._parse_to) or function.__name__ == "__get__":
            return function(*args, **kwargs)
        if function in _READERS:
            if self._refuses and not all(map(operators.is_known, tensors_in(args[0]))):
                raise hollow.UnknownValues(f"Tensor.{function.__name__}()")
            operators.note_reading(tensors_in(args[0]))
        if function is _Tensor.pin_memory:
            return args[0]
        if function in (_Tensor.cuda, _Tensor.cpu):
            function, args = _Tensor.to, (args[0], function.__name__)
            kwargs = {key: kwargs[key] for key in kwargs.keys() & {"memory_format"}}
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        if kwargs.get("device") is None and function in _device._device_constructors():
            kwargs["device"] = _device.CURRENT_DEVICE
        if (kind := _kind(kwargs.get("device"))) == "cuda":
            kwargs["device"] = "cpu"
        if function in (_Tensor.to, _Tensor.type_as) and len(args) > 1:
            if tensors_in(args[1]):
                kind = "cuda" if _on_gpu(args[1]) else "cpu"
            elif (named := _kind(args[1])) and (kind := named) == "cuda":
                args = (args[0], "cpu", *args[2:])
        on_gpu = kind == "cuda" if kind else _on_gpu((args, kwargs))
        with _making(on_gpu), _autocast() if on_gpu else nullcontext():
            result = function(*args, **kwargs)
            if kind and function in _COPIERS and _must_copy(result, on_gpu):
                result = result.clone()
        if kind == "cuda":
            _mark(result, args)
        return result


def _must_copy(result: Any, on_gpu: bool) -> bool:
    """Whether a move between the host and the GPU has been taken for no move at all."""
    return bool(tensors_in(result)) and _on_gpu(result) != on_gpu


def _autocast() -> Any:
    if not torch.is_autocast_enabled("cuda"):
        return nullcontext()
    return torch.autocast("cpu", torch.get_autocast_dtype("cuda"))


class _Operators(TorchDispatchMode):
    """Sees every operator, autograd's too."""

    supports_higher_order_operators = True

    def __init__(self, memory: bool | str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._memory = memory

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or the first operator imports all of torch.compile.

    def __torch_dispatch__(
        self,
        operator: Any,
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        given = tensors_in((args, kwargs))
        if not isinstance(operator, torch._ops.OpOverload):
            return operator(*args, **kwargs)
        if _on_gpu(given) and _is_written_in_python(operator):
            with _modes(_Functions(self._memory), self), _making(None):
                return operator.redispatch(_C.DispatchKeySet(_C.DispatchKey.CUDA), *args, **kwargs)
        if (on_gpu := _destination.on_gpu) is None:
            on_gpu = not given or _on_gpu(given)
        is_hosts = self._memory == "host" and not on_gpu and all(map(operators.is_known, given))
        with _C.DisableTorchFunction():
            if self._memory is True:
                result = operator(*args, **kwargs)
            elif is_hosts:
                result = operators.for_real(operator, args, kwargs)
            elif self._memory == "host":
                result = operators.run_anyway(operator, args, kwargs)
            else:
                result = operators.run(operator, args, kwargs)
            if self._memory == "host":
                operators.pass_on_staleness(operator, args, kwargs, result)
        if on_gpu:
            _mark(result, given)
        return result


def _is_written_in_python(operator: Any) -> bool:
    """Whether it is a library's own operator for GPUs, which may well launch Triton kernels."""
    prefix, keys = operator.name().replace("::", "/"), ("CUDA", "CompositeExplicitAutograd")
    is_torchs = operator.namespace in ("aten", "prims")
    return not is_torchs and any(f"{prefix}/{key}" in torch.library._impls for key in keys)


def _modes(functions: _Functions | None, operators: _Operators | None = None) -> ExitStack:
    """For this thread. A mode's own `with` keeps state that threads would share."""
    undo = ExitStack()
    if functions:
        _C._push_on_torch_function_stack(functions)
        undo.callback(_C._pop_torch_function_stack)
    if operators:
        _C._push_on_torch_dispatch_stack(operators)
        undo.callback(_C._pop_torch_dispatch_stack, None)
    return undo


def install(undo: ExitStack, memory: bool | str) -> None:
    functions, every_operator = _Functions(memory), _Operators(memory)
    undo.enter_context(_modes(functions, every_operator))
    start = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]
    backward = torch.autograd._engine_run_backward  # type: ignore[attr-defined]

    def start_with_modes(thread: threading.Thread) -> None:
        with _modes(functions, every_operator):
            start(thread)

    def backward_with_modes(*args: Any, **kwargs: Any) -> Any:
        # A mode is off inside the calls that it sees, and backward() is one of those.
        with _modes(functions), _making(None):
            return backward(*args, **kwargs)

    swap(undo, threading.Thread, _bootstrap_inner=start_with_modes)
    swap(undo, torch.autograd, _engine_run_backward=backward_with_modes)
    _move_storages(undo)
    saving.refuse_made_up_values(undo)
    # Checkpointing compares devices, and notes the first inside a call, where the mode is off.
    checks = checkpoint._allowed_determinism_checks_to_fns
    swap(undo, checkpoint, _allowed_determinism_checks_to_fns=checks | {"default": _outline})
    # torch.compile would trace these modes, and build for the host.
    if "TORCHDYNAMO_DISABLE" not in os.environ:
        os.environ["TORCHDYNAMO_DISABLE"] = "1"
        undo.callback(os.environ.pop, "TORCHDYNAMO_DISABLE", None)


def _move_storages(undo: ExitStack) -> None:
    """`torch.load` and `torch.save` see storages, and no tensors."""
    move, tag = vars(torch.storage)["_to"], torch.serialization.location_tag

    def moved(storage: Any, device: torch.device, *args: Any, **kwargs: Any) -> Any:
        if device.type != "cuda":
            return move(storage, device, *args, **kwargs)
        if "on_gpu" not in vars(storage):
            with _making(False):
                storage = storage.clone()
            vars(storage)["on_gpu"] = True
        return storage

    def tagged(storage: Any) -> Any:
        return str(GPU) if "on_gpu" in vars(storage) else tag(storage)

    swap(undo, torch.storage, _to=moved)
    swap(undo, torch.serialization, location_tag=tagged)


def _outline(tensor: torch.Tensor) -> dict[str, Any]:
    return {"shape": tensor.shape, "dtype": tensor.dtype}
