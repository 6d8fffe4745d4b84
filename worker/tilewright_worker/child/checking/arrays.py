"""The few things that the harness does to NumPy arrays, torch tensors and JAX arrays alike."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64
"""Vector code on a buffer off a cache line's edge runs up to half as slowly again."""
_FENCE_BYTES = 256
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


def to_numpy(value: Any) -> NDArray[Any]:
    if is_jax(value) and not isinstance(value.dtype, np.dtype):
        value = sys.modules["jax"].random.key_data(value)
    if not is_tensor(value):
        array = np.asarray(value)
        return array.astype(np.float32) if _is_narrow(array.dtype) else array
    value = _unpacked(value.detach()).cpu().resolve_conj().resolve_neg()
    try:
        return np.asarray(value.numpy())
    except TypeError:  # NumPy has no bfloat16 and no 8-bit floats.
        return np.asarray((value.cfloat() if value.is_complex() else value.float()).numpy())


def _unpacked(tensor: Any) -> Any:
    """torch cannot compute with pairs of 4-bit floats, so they are handled as bytes."""
    torch = sys.modules["torch"]
    return tensor.view(torch.uint8) if tensor.dtype == torch.float4_e2m1fn_x2 else tensor


def _is_narrow(dtype: Any) -> bool:
    """Whether it is bfloat16, an 8-bit float or the like, which NumPy knows only as an add-on."""
    return bool(dtype.type.__module__ == "ml_dtypes")


def float_type(value: Any) -> FloatType | None:
    """None for exact types."""
    if is_tensor(value):
        inexact = _unpacked(value).is_floating_point() or value.is_complex()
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


def nudge(value: Any, epsilon: float, rng: np.random.Generator) -> Any:
    """Moves each float with this epsilon up or down by it, in place where that can be done."""
    for array in fields(value) if is_array(value) else ():
        if (kind := float_type(array)) and kind.epsilon == epsilon:
            signs = np.asarray(2 * rng.integers(2, size=tuple(array.shape), dtype=np.int8) - 1)
            if is_tensor(array):
                steps = sys.modules["torch"].from_numpy(signs).to(array.device, array.dtype)
                assign(array, array.detach() * (1 + epsilon * steps))
                continue
            factors = np.asarray(1 + epsilon * signs).astype(array.dtype)
            if is_jax(array):
                return sys.modules["jax"].device_put(array * factors, array.format)
            assign(array, array * factors)
    return value


def assign(target: Any, source: Any) -> None:
    if is_tensor(target):
        # An expanded tensor has one element for a whole dimension, and torch will not fill that.
        once = tuple(slice(None) if stride else slice(1) for stride in target.stride())
        _unpacked(target.data)[once].copy_(_unpacked(source.data)[once])
    else:
        np.copyto(target, source)


def same(one: Any, other: Any) -> bool:
    if is_tensor(one):
        one, other = _unpacked(one), _unpacked(other)
        return bool(((one == other) | ((one != one) & (other != other))).all())
    return all(
        np.array_equal(a, b) or bool(((a == b) | ((a != a) & (b != b))).all())
        for a, b in zip(fields(one), fields(other), strict=True)
    )


def poison(array: Any) -> None:
    """Fills an array with values that no right answer has."""
    for field in [_unpacked(array.data)] if is_tensor(array) else fields(array):
        if float_type(field):
            field[...] = float("nan")
        elif is_tensor(field):
            field[...] = True if "bool" in str(field.dtype) else INTEGER_POISON
        elif field.dtype.kind != "V" or _is_narrow(field.dtype):
            field[...] = np.array(INTEGER_POISON).astype(field.dtype)


def is_void(result: Any) -> bool:
    """Whether it has nothing but NaN and infinity."""
    return bool(result.size and result.dtype.kind in "fc" and not np.isfinite(result).any())


def is_integer_poison(result: Any) -> bool:
    array = to_numpy(result)
    return bool(array.size and array.dtype.kind in "iu" and (array == INTEGER_POISON).all())


def copy_of(value: Any) -> Any:
    if is_tensor(value):
        return _unpacked(value.detach()).clone().view(value.dtype)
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


class Buffer:
    """A copy of an array with the same strides. On the host it is aligned, and fenced."""

    def __init__(
        self, source: Any, view: Any = None, fences: Sequence[NDArray[np.uint8]] = ()
    ) -> None:
        """`view` is where the copy goes, for one that shares its memory with others."""
        self._fences = fences
        if view is not None:
            self.array = view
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
            return is_tensor(array), tuple(array.shape), strides, array.dtype

        return not is_jax(source) and outline(source) == outline(self.array)

    def differs(self, source: Any) -> bool:
        return not same(self.array, source)

    def restore(self, source: Any) -> None:
        assign(self.array, source)

    @property
    def overrun(self) -> bool:
        return any((fence != _FENCE).any() for fence in self._fences)
