"""Describes a launch's arguments, their memory and their values."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from tilewright._capture import tiles
from tilewright._capture.access import Access
from tilewright._runtime.keys import jit_of, source_of
from tilewright_core.capture import source
from tilewright_core.capture.folder import MAX_TENSOR_BYTES
from tilewright_core.capture.launch import (
    Allocation,
    Argument,
    Descriptor,
    Floats,
    Function,
    Group,
    Integers,
    JitOrigin,
    Scalar,
    Tensor,
)
from tilewright_core.errors import InputError
from tilewright_core.spelling import stored


class NotReplayable(Exception):
    """Its text completes "It cannot be replayed: "."""


@dataclass(frozen=True)
class Sight:
    """How values are got at."""

    keep: Callable[[bytes], str]
    has_values: Callable[[Any], bool]


def origin_of(jit: Any) -> JitOrigin:
    return JitOrigin(jit.fn.__module__, jit.fn.__qualname__, source_of(jit), source.describe(jit))


def scalar(name: str, value: Any) -> Scalar:
    if type(value).__name__ == "constexpr":
        return replace(scalar(name, value.value), constexpr=True)
    if isinstance(value, float) and not math.isfinite(value):
        return Scalar(str(float(value)), "float")
    if type(value) is int and not -(2**63) <= value < 2**63:
        return Scalar(str(value), "int")
    try:
        return Scalar(stored(value))
    except InputError:
        kind = type(value).__name__
        raise NotReplayable(f"its argument {name} is a {kind}, which cannot be recorded") from None


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_descriptor(value: Any) -> bool:
    return hasattr(value, "block_shape") and is_tensor(getattr(value, "base", None))


def tensors_of(value: Any) -> Iterator[Any]:
    if is_tensor(value):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from tensors_of(item)
    elif is_tensor(getattr(value, "base", None)):
        yield value.base


@contextmanager
def unobserved() -> Iterator[None]:
    """Neither autograd nor the program's modes, such as a counter of operators, see what we do."""
    with ExitStack() as undo:
        if torch := sys.modules.get("torch"):
            undo.enter_context(torch._C.DisableTorchFunction())
            undo.enter_context(torch._C._DisableTorchDispatch())
            undo.enter_context(torch.no_grad())
        yield


class SeenArguments:
    """Make it under `unobserved`."""

    def __init__(self, given: dict[str, Any], access: Access, sight: Sight) -> None:
        self._access, self._sight, self._torch = access, sight, sys.modules.get("torch")
        self.unknown: list[str] = []
        self.buffers: list[Allocation] = []
        self._places: dict[int, tuple[int, int]] = {}
        self._views: defaultdict[int, list[Any]] = defaultdict(list)
        for tensor in tensors_of(tuple(given.values())):
            self._views[tensor.untyped_storage()._cdata].append(tensor)
        for identity, views in self._views.items():
            self._place(identity, views)
        self.described = {name: self._argument(name, value) for name, value in given.items()}

    def _place(self, identity: int, views: list[Any]) -> None:
        storage = views[0].untyped_storage()
        start, end = min(_span(v)[0] for v in views), max(_span(v)[1] for v in views)
        # A kernel may reach past the view that it is given, but a view of a pool is not the pool.
        if storage.nbytes() <= 4 * (end - start) + 65_536:
            start, end = 0, max(end, storage.nbytes())
        address = storage.data_ptr() if storage.device.type != "meta" else 0
        self._places[identity] = len(self.buffers), start
        self.buffers.append(Allocation(end - start, (address + start) % 256))

    def _argument(self, name: str, value: Any) -> Argument:
        if is_tensor(value):
            return self._tensor(name, value)
        if isinstance(value, tuple):
            items = tuple(self._argument(name, item) for item in value)
            return Group(items, tuple(getattr(value, "_fields", ())))
        if is_descriptor(value) and "gluon" not in type(value).__module__:
            sizes = {
                n: tuple(map(int, getattr(value, n))) for n in ("shape", "strides", "block_shape")
            }
            more = {n: stored(v) for n, v in vars(value).items() if n not in (*sizes, "base")}
            return Descriptor(self._tensor(name, value.base), **sizes, more=more)
        if type(value).__name__ == "TensorWrapper":
            return replace(self._tensor(name, value.base), reinterpreted=str(stored(value.dtype)))
        inner = value.value if type(value).__name__ == "constexpr" else value
        if hasattr(inner, "arg_names") and hasattr(inner, "fn"):
            return Function(origin_of(jit_of(inner)))
        return scalar(name, value)

    def _tensor(self, name: str, tensor: Any) -> Tensor:
        buffer, start = self._places[tensor.untyped_storage()._cdata]
        values = None
        if name in self._access.reads:
            inexact = tensor.is_floating_point() or tensor.is_complex()
            values = self._floats(name, tensor) if inexact else self._integers(name, tensor)
        return Tensor(
            buffer,
            _span(tensor)[0] - start,
            str(tensor.dtype).removeprefix("torch."),
            tuple(map(int, tensor.shape)),
            tuple(map(int, tensor.stride())),
            values,
            name in self._access.writes,
        )

    def _floats(self, name: str, tensor: Any) -> Floats:
        from tilewright._capture import summaries

        if self._sight.has_values(tensor) and not tensor.is_complex():
            try:
                largest = self._torch.finfo(tensor.dtype).max  # type: ignore[union-attr]
                return summaries.summarise(_distinct(tensor), name, largest)
            except (RuntimeError, TypeError):  # A packed dtype, or no memory left for a sample.
                pass
        return summaries.guess(name)

    def _integers(self, name: str, tensor: Any) -> Integers | None:
        if not tensor.numel():
            return Integers()
        tensor = _distinct(tensor)
        is_bool = tensor.dtype == self._torch.bool  # type: ignore[union-attr]
        bulky = tensor.itemsize == 1 and tensor.numel() > (MAX_TENSOR_BYTES if is_bool else 65_536)
        if not self._sight.has_values(tensor):
            if tensor.itemsize == 1:  # Too narrow to lead far out of bounds.
                return Integers(0, 1)
            self.unknown.append(name)
            return None
        from tilewright._capture.summaries import sample

        some = sample(tensor, 1 << 15).cpu().numpy()
        low, high = int(some.min()), int(some.max())
        if tensor.itemsize == 8 and high >> 32 and tiles.reads_addresses(self._access):
            raise NotReplayable(f"{name} seems to hold addresses")
        if bulky or _is_packed(some.ravel()):
            return Integers(low, high)
        start, data = self._contents(tensor)
        if data is None or not (contents := self._sight.keep(data)):
            self.unknown.append(name)
            return None
        return Integers(low, high, contents, start)

    def _contents(self, tensor: Any) -> tuple[int, bytes | None]:
        """The tensor's own elements in their places. What lies between them may be floats."""
        torch: Any = self._torch
        start, end = _span(tensor)
        if end - start > MAX_TENSOR_BYTES:
            return 0, None
        identity = tensor.untyped_storage()._cdata
        for view in self._views[identity]:
            if view.is_floating_point() and _span(view)[0] < end and start < _span(view)[1]:
                return 0, None
        host = torch.zeros((end - start) // tensor.itemsize, dtype=tensor.dtype, device="cpu")
        host.as_strided(tensor.shape, tensor.stride()).copy_(tensor)
        return start - self._places[identity][1], host.numpy().tobytes()


def _is_packed(some: Any) -> bool:
    """Whether the bits spread over the whole type, as those of packed weights or of floats do.

    A sentinel among indices is as large, and is one value.
    """
    wide = some[abs(some.astype(float)) > 2 ** (8 * some.itemsize - 3)]
    varied = 2 * wide.size > some.size and len(set(wide[:64])) > 8
    return bool(some.itemsize > 1 and varied and (some.size > 4096 or wide.min() < 0))


def _span(tensor: Any) -> tuple[int, int]:
    """Its first byte in its storage, and the one after its last."""
    start = int(tensor.storage_offset()) * tensor.itemsize
    if not tensor.numel():
        return start, start
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return start, start + (int(last) + 1) * tensor.itemsize


def _distinct(tensor: Any) -> Any:
    sizes = [
        min(n, 1) if step == 0 else n for n, step in zip(tensor.shape, tensor.stride(), strict=True)
    ]
    return tensor.detach().as_strided(sizes, tensor.stride())
