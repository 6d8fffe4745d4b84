"""`torch.cuda`, over the modelled device."""

import math
import warnings
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace

import torch

from support.gpu import model

_HostGenerator = torch.Generator


def _device():
    return model.installed[-1]


class Stream:
    device_index = 0

    def __init__(self, device=None, priority=0, queue=None):
        self.queue, self.device = queue or model.Queue(), torch.device("cuda", 0)
        if not queue:
            _device().queues.append(self.queue)
        self.cuda_stream = _device().queues.index(self.queue)

    def __eq__(self, other):
        return isinstance(other, Stream) and self.queue is other.queue

    def __hash__(self):
        return hash(self.queue)

    def synchronize(self):
        _device().wait(self.queue.free_us)

    def query(self):
        _device().refuse_in_capture()
        return self.queue.free_us <= _device().host_us

    def record_event(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        event.wait(self)

    def wait_stream(self, stream):
        self.wait_event(stream.record_event())


class Event:
    def __init__(self, enable_timing=False, blocking=False, interprocess=False):
        self._timed, self._us, self._capture = enable_timing, None, None

    def record(self, stream=None):
        device = _device()
        queue = stream.queue if stream else device.queue
        captured = device.capture and queue in device.capture.queues
        self._capture = device.capture if captured else None
        self._us = None if captured else device.record(queue)

    def wait(self, stream=None):
        queue = stream.queue if stream else _device().queue
        if self._capture:
            self._capture.queues.add(queue)
        elif self._us:
            queue.free_us = max(queue.free_us, self._us)

    def query(self):
        _device().refuse_in_capture()
        _device().host_us += 1
        return (self._us or 0) <= _device().host_us

    def synchronize(self):
        _device().wait(self._us or 0)

    def elapsed_time(self, end):
        if not (self._timed and end._timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._us is None or end._us is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if max(self._us, end._us) > _device().host_us:
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        ticks = math.floor(end._us / model.TICK_US) - math.floor(self._us / model.TICK_US)
        return ticks * model.TICK_US / 1e3


class CUDAGraph:
    def __init__(self, keep_graph=False):
        self._launches = None

    def capture_begin(self, pool=None, capture_error_mode="global"):
        device = _device()
        if device.queue is device.queues[0]:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        device.refuse_in_capture()
        device.capture = model.Capture(device.queue)
        self._workspaces, self._queue = device.workspaces, device.queue

    def capture_end(self):
        capture, _device().capture = _device().capture, None
        if capture.spoilt:
            raise RuntimeError(
                "CUDA error: operation failed due to a previous error during capture"
            )
        if not capture.launches:
            warnings.warn("The CUDA Graph is empty.", stacklevel=2)
        self._launches = capture.launches

    def replay(self):
        if self._launches is None:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        _device().refuse_in_capture()
        _device().replay(self._launches)

    def reset(self):
        """As torch's, it frees the cuBLAS workspace of its stream, whoever else uses that."""
        if self._launches is not None:
            self._workspaces.pop(self._queue, None)
        self._launches = None

    __del__ = reset

    def pool(self):
        return (0, id(self))


class graph:
    """As torch's, it leaves its stream current when the capture fails."""

    def __init__(self, cuda_graph, pool=None, stream=None, capture_error_mode="global"):
        self._graph, self._stream = cuda_graph, stream or Stream()

    def __enter__(self):
        _device().synchronize()
        self._before = current_stream()
        set_stream(self._stream)
        self._graph.capture_begin()

    def __exit__(self, *error):
        self._graph.capture_end()
        set_stream(self._before)


def current_stream(device=None):
    return Stream(queue=_device().queue)


def set_stream(stream):
    _device().queue = stream.queue


@contextmanager
def _on_stream(stream):
    before = current_stream()
    set_stream(stream or before)
    try:
        yield
    finally:
        set_stream(before)


class _AnyGenerator(type(_HostGenerator)):
    def __instancecheck__(cls, value):
        return isinstance(value, _HostGenerator)

    def __call__(cls, device="cpu"):
        return _HostGenerator()


class Generator(_HostGenerator, metaclass=_AnyGenerator):
    pass


@contextmanager
def patched(device):
    properties = SimpleNamespace(
        name=model.NAME,
        major=9,
        minor=0,
        total_memory=device.memory_bytes,
        L2_cache_size=device.l2_bytes,
        multi_processor_count=16,
        max_threads_per_multi_processor=2048,
        max_threads_per_block=1024,
        regs_per_multiprocessor=65536,
        shared_memory_per_block=49152,
        shared_memory_per_block_optin=232448,
        shared_memory_per_multiprocessor=233472,
        warp_size=32,
        clock_rate=model.CLOCK_MHZ * 1000,
    )

    def answer(value):
        return lambda *args, **options: value

    def reset_peak(index=None):
        device.peak_bytes = device.allocated_bytes

    cuda = {
        "is_available": answer(True),
        "is_initialized": answer(True),
        "is_bf16_supported": answer(True),
        "init": answer(None),
        "device_count": answer(1),
        "current_device": answer(0),
        "set_device": answer(None),
        "device": answer(nullcontext()),
        "get_device_name": answer(model.NAME),
        "get_device_capability": answer((9, 0)),
        "get_device_properties": answer(properties),
        "manual_seed": torch.default_generator.manual_seed,
        "manual_seed_all": torch.default_generator.manual_seed,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
        "empty_cache": answer(None),
        "mem_get_info": lambda index=None: (
            device.memory_bytes - device.allocated_bytes,
            device.memory_bytes,
        ),
        "memory_allocated": lambda index=None: device.allocated_bytes,
        "memory_reserved": lambda index=None: device.allocated_bytes,
        "max_memory_allocated": lambda index=None: device.peak_bytes,
        "reset_peak_memory_stats": reset_peak,
        "synchronize": lambda index=None: device.synchronize(),
        "_sleep": device.sleep,
        "Stream": Stream,
        "Event": Event,
        "CUDAGraph": CUDAGraph,
        "graph": graph,
        "graph_pool_handle": answer((0, 1)),
        "stream": _on_stream,
        "set_stream": set_stream,
        "current_stream": current_stream,
        "default_stream": lambda index=None: Stream(queue=device.queues[0]),
        "is_current_stream_capturing": lambda: device.capturing,
    }
    changes = [(torch.cuda, name, value) for name, value in cuda.items()]
    changes += [(torch.version, "cuda", "13.0"), (torch, "Generator", Generator)]
    with ExitStack() as undo:
        for owner, name, value in changes:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        torch._C._cuda_clearCublasWorkspaces = device.workspaces.clear
        undo.callback(vars(torch._C).pop, "_cuda_clearCublasWorkspaces", None)
        yield
