"""Runs torch's operators on small tensors, and for large ones works out only the results' layout.

Whether a tensor is on the GPU, and whether its values are known, is noted on its storage, which
its views share.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from tilewright_worker.frontends.gpu import hollow

_aten = torch.ops.aten
_PRODUCTS = {_aten.mm, _aten.addmm, _aten.bmm, _aten.baddbmm, _aten.convolution}
_PRODUCT_ELEMENTS = 2**18
"""A product's cost grows faster than its operands, and hosts are slow at 16-bit ones."""
_UNFILLED = {_aten.empty, _aten.empty_like, _aten.empty_strided, _aten.new_empty}
_OVERWRITING = {_aten.zero_, _aten.fill_, _aten.copy_, _aten.random_, _aten.normal_, _aten.uniform_}
_GROWING = {
    *(_aten.repeat, _aten.index, _aten.index_select, _aten.embedding, _aten.constant_pad_nd),
    *(_aten.new_empty, _aten.new_empty_strided, _aten.new_zeros, _aten.new_ones, _aten.new_full),
}
"""These, like a factory, may make much of little."""
on_stale_read: list[Callable[[], None]] = []


def tensors_in(values: Any) -> list[torch.Tensor]:
    """The plain, dense ones on the host: all that can stand for a GPU's."""
    with torch._C.DisableTorchFunction():
        return [
            value
            for value in tree_leaves(values)
            if isinstance(value, torch.Tensor)
            and not value._python_dispatch  # type: ignore[attr-defined]
            and value.is_cpu
            and torch._C._has_storage(value)
        ]


def notes(tensor: torch.Tensor) -> dict[str, Any]:
    with torch._C.DisableTorchFunction():
        return vars(tensor.untyped_storage())


def is_known(tensor: torch.Tensor) -> bool:
    with torch._C.DisableTorchFunction():
        storage = tensor.untyped_storage()
        return "unknown" not in vars(storage) and not hollow.contains(storage.data_ptr())


class _Recording(threading.local):
    written: list[dict[str, Any]] | None = None
    """While a CUDA graph is recorded, the notes of what its replays would write."""


graph = _Recording()


def mark_stale(tensors: Iterable[torch.Tensor]) -> None:
    """A skipped launch would have written them. They can still be read, so the program goes on."""
    for tensor in tensors:
        notes(tensor)["stale"] = True
        if graph.written is not None:
            graph.written.append(notes(tensor))


def is_stale(tensor: torch.Tensor) -> bool:
    return "stale" in notes(tensor)


def note_reading(tensors: list[torch.Tensor]) -> None:
    """Their values are about to become Python's, where they cannot be followed."""
    with torch._C.DisableTorchFunction():
        counts = [t for t in tensors if not t.is_floating_point() and t.dtype != torch.bool]
    for listener in on_stale_read if any(is_stale(t) or not is_known(t) for t in counts) else ():
        listener()


def pass_on_staleness(
    operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
) -> None:
    name = operator.overloadpacket.__name__
    if operator.is_view or name.endswith("_like") or name.startswith("new_"):
        return
    given = tensors_in((args, kwargs))
    if operator is _aten._local_scalar_dense.default:
        note_reading(given)
    overwrites = operator.overloadpacket in _OVERWRITING and tensors_in(args[0])
    whole = overwrites and args[0].nbytes == args[0].untyped_storage().nbytes()
    if graph.written is None and whole and not any(map(is_stale, given[1:])):
        notes(args[0]).pop("stale", None)
    elif graph.written is not None or any(map(is_stale, given)):
        mark_stale([*tensors_in(result), *_written(operator, args, kwargs)])


def _written(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    return [
        tensor
        for i, argument in enumerate(operator._schema.arguments)
        if argument.alias_info and argument.alias_info.is_write
        for tensor in tensors_in(args[i] if i < len(args) else kwargs.get(argument.name))
    ]


def hollow_storage(size: int) -> torch.UntypedStorage:
    return torch.from_numpy(hollow.allocate(size)).untyped_storage()


def run(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    given = tensors_in((args, kwargs))
    only_layout = operator.is_view or torch.Tag.inplace_view in operator.tags
    if only_layout or _is_meta(args, kwargs):
        return operator(*args, **kwargs)
    name = operator.overloadpacket.__name__
    known = name.endswith("_like") or name.startswith("new_") or all(map(is_known, given))
    if not known and operator is _aten._local_scalar_dense.default:
        if given[0].is_floating_point():
            return 1.0  # Triton does not specialise on a float, so any will do.
        raise hollow.UnknownValues("Reading a tensor's value, as .item(), int() or `if` does,")
    cheap = known and not any(_is_large(tensor, operator) for tensor in given)
    if cheap and given and not _may_grow(operator, given):
        return for_real(operator, args, kwargs)
    try:
        outline, originals = _on_meta(operator, args, kwargs)
    except (NotImplementedError, RuntimeError):
        if known:
            return operator(*args, **kwargs)
        if {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & {*operator.tags}:
            raise hollow.UnknownValues(f"torch's {name}") from None
        raise
    made = [leaf for leaf in tree_leaves(outline) if isinstance(leaf, torch.Tensor)]
    if cheap and not any(_is_large(tensor, operator) for tensor in made):
        return for_real(operator, args, kwargs)
    return _without_values(operator, args, kwargs, outline, originals)


def run_anyway(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Where `run` would refuse for want of values, it takes the zeros that lie in their place."""
    try:
        return run(operator, args, kwargs)
    except hollow.UnknownValues:
        mark_stale(tensors_in(result := operator(*args, **kwargs)))
        return result


def _is_meta(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    leaves = tree_leaves((args, kwargs))
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    return len(tensors) > len(tensors_in(tensors)) or kwargs.get("device") == torch.device("meta")


def _is_large(tensor: torch.Tensor, operator: Any) -> bool:
    if operator.overloadpacket in _PRODUCTS:
        return hollow.is_large(tensor.numel() * (2**20 // _PRODUCT_ELEMENTS))
    inexact = tensor.is_floating_point() or tensor.is_complex()
    return hollow.is_large(tensor.numel(), 0 if inexact else tensor.itemsize)


def _may_grow(operator: Any, given: list[torch.Tensor]) -> bool:
    """Asking for a result's size first would import much of torch, and few operators need it."""
    if operator.overloadpacket in _GROWING | _PRODUCTS:
        return True
    rank = max(tensor.dim() for tensor in given)
    padded = [(1,) * (rank - tensor.dim()) + tuple(tensor.shape) for tensor in given]
    broadcast = torch.Size(map(max, zip(*padded, strict=True))).numel()
    return hollow.is_large(max(broadcast, sum(tensor.numel() for tensor in given)))


def for_real(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        result = operator(*args, **kwargs)
    except NotImplementedError:  # Only GPUs have it, as much of float8's arithmetic.
        return _without_values(operator, args, kwargs, *_on_meta(operator, args, kwargs))
    # What a skipped launch leaves must not vary by chance. Large blocks come as fresh zeros.
    if operator.overloadpacket in _UNFILLED and tensors_in(result) and result.nbytes <= 2**26:
        result.untyped_storage().fill_(0)
    return result


def _on_meta(
    operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, dict[int, tuple[torch.Tensor, torch.Tensor]]]:
    originals = {}

    def outline(tensor: torch.Tensor) -> torch.Tensor:
        like = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
        originals[id(like)] = like, tensor
        return like

    args, kwargs = tree_map_only(torch.Tensor, outline, (args, kwargs))
    if any(argument.name == "device" for argument in operator._schema.arguments):
        kwargs = kwargs | {"device": torch.device("meta")}
    if "generator" in kwargs:
        kwargs = kwargs | {"generator": None}
    return operator(*args, **kwargs), originals


def _without_values(
    operator: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    outline: Any,
    originals: dict[int, tuple[torch.Tensor, torch.Tensor]],
) -> Any:
    for written in _written(operator, args, kwargs):
        notes(written)["unknown"] = True

    def filled(like: torch.Tensor) -> torch.Tensor:
        _, tensor = originals.get(id(like), (None, None))
        if tensor is not None and tensor.shape == like.shape:
            return tensor
        tensor = torch.empty(0, dtype=like.dtype) if tensor is None else tensor
        storage = hollow_storage(like.untyped_storage().nbytes())
        return tensor.set_(storage, like.storage_offset(), like.shape, like.stride())

    return tree_map_only(torch.Tensor, filled, outline)
