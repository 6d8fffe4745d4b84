"""The few things that the harness does to NumPy arrays, torch tensors and JAX arrays alike."""

import math
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError

ALIGNMENT = 64
"""Vector code on a buffer off a cache line's edge runs up to half as slowly again."""
_FENCE_BYTES = 256
_DEVICE_ALIGNMENT = 512
"""That of torch's allocations on a GPU. A fence there is as long, and so keeps it."""
_FENCE = 0xA5
INTEGER_POISON = 0x5A


class FloatType(NamedTuple):
    name: str
    epsilon: float
    """The gap between 1 and the next number."""
    tiny: float
    """The smallest normal number."""

    @property
    def is_exponent(self) -> bool:
        """Whether it holds only powers of two, as e8m0 scales do."""
        return self.epsilon == 1


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_jax(value: object) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.Array)


def is_array(value: Any) -> bool:
    """Dense arrays only. Anything else reaches the kernel as it is."""
    if is_tensor(value):
        return bool(value.layout == sys.modules["torch"].strided)
    return is_jax(value) or (isinstance(value, np.ndarray) and not value.dtype.hasobject)


def is_on_device(value: Any) -> bool:
    """Whether it is an array of numbers on an accelerator."""
    if is_jax(value):
        return isinstance(value.dtype, np.dtype) and _platform(value) != "cpu"
    return is_tensor(value) and is_array(value) and value.device.type != "cpu"


def _platform(array: Any) -> str:
    return str(next(iter(array.devices())).platform)


def parts(shape: Sequence[int], most: int) -> Iterator[tuple[Any, ...]]:
    """Indices that cut an array into views of at most so many elements."""
    if math.prod(shape) <= most:
        yield (...,)
        return
    axis = next(i for i in range(len(shape)) if math.prod(shape[i + 1 :]) <= most)
    step = most // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(*shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*outer, slice(start, min(start + step, shape[axis])))


def fits_torch(array: Any) -> bool:
    """Whether a tensor can have its layout: whole elements apart, forwards, in native order."""
    return is_tensor(array) or (
        array.dtype.isnative
        and array.flags.aligned
        and all(stride >= 0 and not stride % array.itemsize for stride in array.strides)
    )


def to_tensor(array: Any) -> Any:
    """A NumPy array's own memory, or a dense copy with its order of axes where that cannot be."""
    torch, narrow = sys.modules["torch"], _is_narrow(array.dtype)
    if narrow and not (
        array.dtype.name.startswith(("bf", "float8")) and hasattr(torch, array.dtype.name)
    ):
        raise InputError(
            f"inputs() gives an array of {array.dtype}, which torch cannot put on a GPU. Pack its "
            "elements into uint8 or int32, as the kernel reads them."
        )
    if not fits_torch(array):
        array = array.astype(array.dtype if narrow else array.dtype.newbyteorder("="), order="K")
    with warnings.catch_warnings(action="ignore"):  # It may be read-only, and is only read.
        if narrow:
            bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
            return bits.view(getattr(torch, array.dtype.name))
        return torch.from_numpy(array)


def to_numpy(value: Any) -> NDArray[Any]:
    if is_jax(value) and not isinstance(value.dtype, np.dtype):
        value = sys.modules["jax"].random.key_data(value)
    if not is_tensor(value):
        array = np.asarray(value)
        return array.astype(np.float32) if _is_narrow(array.dtype) else array
    value = unpacked(value.detach()).cpu().resolve_conj().resolve_neg()
    try:
        return np.asarray(value.numpy())
    except TypeError:  # NumPy has no bfloat16 and no 8-bit floats.
        return np.asarray((value.cfloat() if value.is_complex() else value.float()).numpy())


def unpacked(tensor: Any) -> Any:
    """torch cannot compute with types of under 8 bits, so they are handled as bytes."""
    return tensor.view(sys.modules["torch"].uint8) if _is_packed(tensor.dtype) else tensor


@cache
def _is_packed(dtype: Any) -> bool:
    return bool(re.fullmatch(r"torch\.(u?int[1-7]|float4_.*|bits(\dx\d|8))", str(dtype)))


def _is_narrow(dtype: Any) -> bool:
    """Whether it is bfloat16, an 8-bit float or the like, which NumPy knows only as an add-on."""
    return bool(dtype.type.__module__ == "ml_dtypes")


def float_type(value: Any) -> FloatType | None:
    """None for exact types."""
    if is_tensor(value):
        inexact = unpacked(value).is_floating_point() or value.is_complex()
        return _described(sys.modules["torch"], value.dtype) if inexact else None
    if isinstance(value, list | tuple) and value and is_array(value[0]):
        return float_type(value[0])
    dtype = value.dtype if is_jax(value) else np.asarray(value).dtype
    if not isinstance(dtype, np.dtype):  # A random key.
        return None
    if _is_narrow(dtype):
        return None if "int" in dtype.name else _described(sys.modules["ml_dtypes"], dtype)
    return _described(np, dtype) if dtype.kind in "fc" else None


@cache
def _described(library: Any, dtype: Any) -> FloatType:
    info = library.finfo(dtype)
    tiny = max(float(info.tiny), sys.float_info.min)
    return FloatType(str(dtype).removeprefix("torch."), float(info.eps), tiny)


def field_names(value: Any) -> tuple[str, ...]:
    """Those of a structured NumPy array or record. Anything else has none."""
    return (value.dtype.names or ()) if isinstance(value, np.ndarray | np.void) else ()


def fields(array: Any) -> list[Any]:
    """Views of a structured array's innermost fields, or else the array itself."""
    return [leaf for name in field_names(array) for leaf in fields(array[name])] or [array]


def distinct(array: Any) -> Any:
    """A view without the repeats of a broadcast array, which has one element for a whole axis."""
    array, strides = (array.data, array.stride()) if is_tensor(array) else (array, array.strides)
    if all(strides):
        return array
    return array[tuple(slice(None) if stride else slice(1) for stride in strides)]


def assign(target: Any, source: Any) -> None:
    if is_tensor(target):
        target, source = distinct(unpacked(target.data)), unpacked(source.data)
        if target.shape != source.shape:
            source = source[tuple(map(slice, target.shape))]
        target.copy_(source)
    else:
        np.copyto(target, source)


def same(one: Any, other: Any) -> bool:
    """Whether two arrays of one shape and type have the same values, NaN included."""
    if is_tensor(one):
        torch, (one, other) = sys.modules["torch"], _as_words(one, other)
        return all(torch.equal(one[at], other[at]) for at in parts(one.shape, 2**26))
    if is_jax(one):
        return bool(sys.modules["jax"].numpy.array_equal(one, other, equal_nan=True))
    return all(
        np.array_equal(a, b) or bool(((a == b) | ((a != a) & (b != b))).all())
        for a, b in zip(fields(one), fields(other), strict=True)
    )


def _as_words(*tensors: Any) -> list[Any]:
    """Their bits as integers, as wide as they all allow, which are compared in one pass."""
    torch = sys.modules["torch"]
    plain = [tensor.detach().resolve_conj().resolve_neg() for tensor in tensors]
    plain = [torch.view_as_real(t) if t.is_complex() else t for t in plain]
    width = plain[0].itemsize
    if plain[0].numel() > 1 and all(
        t.is_contiguous() and t.nbytes % 8 == t.storage_offset() * width % 8 == 0 for t in plain
    ):
        return [t.view(-1).view(torch.int64) for t in plain]
    return [t.view(getattr(torch, f"int{8 * width}")) for t in plain]


def poison(array: Any) -> None:
    """Fills an array with values that no right answer has."""
    for field in [distinct(unpacked(array.data))] if is_tensor(array) else fields(array):
        if float_type(field):
            field[...] = float("nan")
        elif is_tensor(field):
            field[...] = True if "bool" in str(field.dtype) else INTEGER_POISON
        elif field.dtype.kind != "V" or _is_narrow(field.dtype):
            field[...] = np.array(INTEGER_POISON).astype(field.dtype)


def copy_of(value: Any) -> Any:
    if is_tensor(value):
        return unpacked(value.detach()).clone().view(value.dtype)
    return value.copy() if isinstance(value, np.ndarray) else value


def poison_free_memory(like: Any) -> None:
    """Spoils the buffers that the allocator will hand out next, which may hold an old result."""
    if is_array(like) and not is_jax(like):
        make = sys.modules["torch"].empty_like if is_tensor(like) else np.empty_like
        for buffer in [make(like) for _ in range(4 if like.nbytes < 2**25 else 1)]:
            poison(buffer)


def poison_free_jax_memory(like: Any) -> None:
    """The same on JAX's device, where a Pallas kernel's output starts as whatever was there."""
    jax = sys.modules["jax"]
    like = like if is_jax(like) or isinstance(like, np.ndarray) else to_numpy(like)
    if isinstance(like.dtype, np.dtype):
        spoilt = np.empty((), jax.dtypes.canonicalize_dtype(like.dtype))
        poison(spoilt)
        count = 4 if like.nbytes < 2**25 else 1
        jax.block_until_ready([jax.numpy.full(like.shape, spoilt) for _ in range(count)])


class JaxBuffer:
    """A copy of a JAX array. A kernel cannot write to it, but may use it up by donating it."""

    overrun = False

    def __init__(self, source: Any) -> None:
        self.array = self._copy(source)

    @staticmethod
    def _copy(source: Any) -> Any:
        jax = sys.modules["jax"]
        if not isinstance(source.dtype, np.dtype):
            return source.copy()
        return jax.device_put(source, source.format, may_alias=False).block_until_ready()

    def suits(self, source: Any) -> bool:
        return False

    def differs(self, source: Any) -> bool:
        return bool(self.array.is_deleted())

    def restore(self, source: Any) -> None:
        if self.array.is_deleted():
            self.array = self._copy(source)


def fenced(size: int) -> tuple[NDArray[np.uint8], list[NDArray[np.uint8]]]:
    """Aligned bytes on the host, and the fences on either side of them."""
    raw = np.full(size + 2 * _FENCE_BYTES + ALIGNMENT, _FENCE, dtype=np.uint8)
    start = _FENCE_BYTES + -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size], [raw[:start], raw[start + size :]]


def fenced_on(device: Any, size: int, lead: int) -> tuple[Any, list[Any]]:
    """The same on a GPU, starting `lead` bytes past an aligned address."""
    torch, length = sys.modules["torch"], _DEVICE_ALIGNMENT
    raw = torch.empty(lead + size + 2 * length, dtype=torch.uint8, device=device)[lead:]
    return raw[length : length + size], [
        raw.as_strided((2, length), (length + size, 1)).fill_(_FENCE)
    ]


def lead(array: Any) -> int:
    """How far from aligned its copy on a GPU starts. Compilers and vector loads depend on that."""
    if is_tensor(array):
        return int(array.storage_offset() * array.itemsize % _DEVICE_ALIGNMENT)
    return int(array.ctypes.data % 16 // array.itemsize * array.itemsize)


def tensor_in(memory: Any, start: int, strides: Sequence[int], like: Any) -> Any:
    """A tensor with the shape and type of `like`, `start` bytes into a tensor of bytes."""
    view = sys.modules["torch"].empty(0, dtype=like.dtype, device=memory.device)
    offset = (memory.storage_offset() + start) // like.itemsize
    view.set_(memory.untyped_storage(), offset, like.shape, strides)
    return view.requires_grad_(like.requires_grad)


def on_gpu(source: Any, device: Any, start: int) -> "Buffer":
    """A tensor's copy with the same strides, `start` bytes past an aligned address."""
    return Buffer(source, *_room_on(device, source, start))


def _room_on(device: Any, like: Any, start: int) -> tuple[Any, list[Any]]:
    reach = sum((n - 1) * stride for n, stride in zip(like.shape, like.stride(), strict=True))
    memory, fences = fenced_on(device, like.numel() and (reach + 1) * like.itemsize, start)
    return tensor_in(memory, 0, like.stride(), like), fences


class Buffer:
    """A copy of an array with the same strides. It is fenced, unless it is a tensor on the host."""

    def __init__(self, source: Any, view: Any = None, fences: Sequence[Any] = ()) -> None:
        """`view` is where the copy goes, for one that shares its memory with others."""
        self._fences = fences
        if view is not None:
            self.array = view
        elif is_on_device(source):
            self.array, self._fences = _room_on(source.device, source, lead(source))
        elif is_tensor(source):
            self.array = (
                sys.modules["torch"]
                .empty_strided(
                    source.shape, source.stride(), dtype=source.dtype, device=source.device
                )
                .requires_grad_(source.requires_grad)
            )
        else:
            reaches = [(n - 1) * s for n, s in zip(source.shape, source.strides, strict=True) if n]
            below = -sum(reach for reach in reaches if reach < 0)
            memory, self._fences = fenced(sum(map(abs, reaches)) + source.itemsize)
            self.array = np.ndarray(source.shape, source.dtype, memory, below, source.strides)
        assign(self.array, source)

    def suits(self, source: Any) -> bool:
        def outline(array: Any) -> tuple[Any, ...]:
            strides = array.stride() if is_tensor(array) else array.strides
            start = lead(array) if is_on_device(array) else None
            return is_tensor(array), tuple(array.shape), strides, array.dtype, start

        return not is_jax(source) and outline(source) == outline(self.array)

    def differs(self, source: Any) -> bool:
        return not same(self.array, source)

    def restore(self, source: Any) -> None:
        assign(self.array, source)

    @property
    def overrun(self) -> bool:
        return any((fence != _FENCE).any() for fence in self._fences)
