"""Turns a captured launch, and tensors for it, into the call that a config makes of it."""

from collections import namedtuple
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from tilewright_core.capture.launch import (
    Argument,
    Descriptor,
    Function,
    Group,
    Launch,
    Scalar,
    Tensor,
    leaves,
)
from tilewright_core.capture.source import JitSource
from tilewright_core.errors import InputError
from tilewright_core.spelling import real, stored_config
from tilewright_core.values import Config
from tilewright_worker.child.checking import arrays
from tilewright_worker.frontends.gpu import hollow
from tilewright_worker.frontends.triton import options
from tilewright_worker.frontends.triton.replay.finding import jitted


def place_of(tensor: Tensor) -> Tensor:
    """Equal for arguments that are the same view of the same memory."""
    return replace(tensor, values=None, written=True, reinterpreted="")


def named_tensors(launch: Launch) -> Iterator[tuple[str, Tensor]]:
    """In the kernel's own order, each with the argument that it is, or is part of."""
    for name in launch.names:
        if name in launch.original.arguments:
            for leaf in leaves([launch.original.arguments[name]]):
                if isinstance(leaf, Tensor):
                    yield name, leaf


def places(launch: Launch) -> list[Tensor]:
    return list(dict.fromkeys(place_of(tensor) for _, tensor in named_tensors(launch)))


def dtype_of(tensor: Tensor) -> torch.dtype:
    if not isinstance(dtype := getattr(torch, tensor.dtype, None), torch.dtype):
        raise InputError(f"The capture has a tensor of {tensor.dtype}, which this torch lacks.")
    return dtype


def outline(tensor: Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.sizes, tensor.strides, dtype=dtype_of(tensor), device="meta")


def view(tensor: Tensor, buffer: Any) -> Any:
    """`buffer` is a tensor of bytes."""
    return arrays.tensor_in(buffer, tensor.offset, tensor.strides, outline(tensor))


def without_memory(launch: Launch) -> list[Any]:
    """Tensors whose addresses Triton specialises on as it did on the program's."""
    buffers = [
        torch.from_numpy(hollow.allocate(each.misalignment + each.size))[each.misalignment :]
        for each in launch.buffers
    ]
    return [view(place, buffers[place.buffer]) for place in places(launch)]


class BoundLaunch:
    def __init__(self, launch: Launch, tensors: Sequence[Any], config: Config) -> None:
        """`tensors` stand in the launch's `places`, and any after those are passed over."""
        self._tensors = dict(zip(places(launch), tensors, strict=False))
        # As in `Stages.build`, only the parameters that the launch depends on are seen to be read.
        values = stored_config(dict(dict.items(config)) if isinstance(config, dict) else config)
        supplied = values.keys() & {*launch.names, *options.ALL}
        for name in {*launch.reads, *values.keys() - supplied}:
            config.get(name)
        call = launch.under(values)
        self.grid = call.grid
        self.keywords = {
            name: self._made(argument)
            for name, argument in {**call.arguments, **call.options}.items()
            if name not in supplied
        }
        """All but those that the config supplies."""
        self.zeroed = [
            self._tensors[place_of(leaf)]
            for leaf in leaves(call.arguments[name] for name in call.zeroed)
            if isinstance(leaf, Tensor)
        ]

    def _made(self, argument: Argument) -> Any:
        match argument:
            case Tensor():
                tensor = self._tensors[place_of(argument)]
                cast = argument.reinterpreted
                return triton.reinterpret(tensor, real(cast)) if cast else tensor
            case Descriptor(base, shape, strides, block_shape, more):
                sizes = list(shape), list(strides), list(block_shape)
                return TensorDescriptor(self._made(base), *sizes, **more)
            case Group(items, fields):
                made = map(self._made, items)
                return _named_tuple(fields)(*made) if fields else tuple(made)
            case Function(origin):
                return jitted(JitSource.of(origin))
            case Scalar(value, kind, constexpr):
                value = {"float": float, "int": int}.get(kind, real)(value)
                return tl.constexpr(value) if constexpr else value


def _named_tuple(fields: tuple[str, ...]) -> Any:
    return namedtuple("Arguments", fields)
