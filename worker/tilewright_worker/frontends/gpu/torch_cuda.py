"""The queries, guards, streams and events of `torch.cuda`, for a GPU that is not here."""

from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import Any

import torch

from tilewright_core.target import Target
from tilewright_worker.frontends.gpu.properties import GpuProperties
from tilewright_worker.frontends.gpu.stopwatch import Stopwatch
from tilewright_worker.frontends.gpu.swapping import swap

GPU = torch.device("cuda", 0)
_VERSIONS = {"cuda": "13.0", "hip": "7.0.0"}
"""For a build of torch that has none of its own."""
_HostGenerator: Any = torch.Generator


def _always(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class _IdleEvent(torch.Event):
    __init__ = record = wait = synchronize = _always(None)
    query = _always(True)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(cls, "cpu")


class _IdleStream(torch.Stream):
    device, device_index, cuda_stream, priority = GPU, 0, 0, 0
    __init__ = synchronize = wait_event = wait_stream = __exit__ = _always(None)
    query = _always(True)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(cls, "cpu")

    def __enter__(self) -> Any:
        return self

    def record_event(self, event: Any = None) -> Any:
        return event or _IdleEvent()


class _DeviceProperties:
    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._values:
            raise AttributeError(f"A GPU's properties have no {name!r}")
        return self._values[name]

    def __dir__(self) -> list[str]:
        return list(self._values)


class _MakesHostGenerators(type):
    def __call__(cls, device: Any = "cpu") -> Any:
        return _HostGenerator()

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _HostGenerator)


def install(undo: ExitStack, target: Target, shown: GpuProperties, stopwatch: Stopwatch) -> None:
    """Where torch derives one answer from another, as a device's name, its own code still does."""
    versions = {"cuda": None, "hip": None}
    swap(undo, torch.version, **versions | {target.kind: _version(target.kind)})
    stream, device = _IdleStream(), _DeviceProperties(shown.torch)
    common = {"is_available": True, "device_count": 1, "current_stream": stream}
    idle = ["synchronize", "set_stream", "empty_cache", "reset_peak_memory_stats"]
    _answer(
        undo,
        torch.cuda,
        **common,
        **dict.fromkeys([*idle, "init", "_lazy_init", "set_device", "set_rng_state"]),
        **dict.fromkeys(["current_device", "_exchange_device", "_maybe_exchange_device"], 0),
        _get_device_properties=device,
        get_arch_list=[f"sm_{target.arch}" if target.kind == "cuda" else target.arch],
        get_rng_state=torch.get_rng_state(),
        is_current_stream_capturing=False,
        default_stream=stream,
    )
    _answer(undo, torch._C, _cuda_getCurrentRawStream=0)  # Libraries look it up at import.
    _answer(undo, torch.cuda.nvtx, range_push=0, range_pop=0, mark=None)
    _answer(
        undo,
        torch.accelerator,
        **common,
        **dict.fromkeys([*idle, "set_device_index"]),
        current_accelerator=torch.device("cuda"),
        current_device_index=0,
        device_index=nullcontext(),
    )
    swap(undo, torch.cuda, mem_get_info=lambda index=None: (device.total_memory,) * 2)
    swap(undo, torch.cuda, Stream=_IdleStream, ExternalStream=_IdleStream, Event=_IdleEvent)
    swap(undo, torch, Stream=_IdleStream, Event=_IdleEvent)
    swap(undo, _IdleEvent, elapsed_time=lambda start, end_event: stopwatch())
    swap(undo, torch, Generator=_MakesHostGenerators("Generator", (), {}))


def _answer(undo: ExitStack, module: Any, **answers: Any) -> None:
    """Each gets a function of its own, since torch.compile keeps a table of them."""
    swap(undo, module, **{name: _always(answer) for name, answer in answers.items()})


def _version(kind: str) -> str:
    return getattr(torch.version, kind) or _VERSIONS[kind]
