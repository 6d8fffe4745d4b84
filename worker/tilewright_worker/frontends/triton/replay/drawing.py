"""Fills a captured launch's tensors on the device: floats by their summaries, integers as kept."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tilewright_core.capture import drawing
from tilewright_core.capture.launch import Floats, Integers, Launch, Tensor
from tilewright_worker.child.checking import arrays
from tilewright_worker.frontends.triton.replay import binding

_DRAWN_ON_HOST = 2**20
"""A larger tensor is made on the device, of slices that are picked at random from so many."""


@dataclass(frozen=True)
class Filling:
    launch: Launch
    read_integers: Callable[[str], bytes]
    unread: Collection[Tensor]
    """The places that the kernel never reads. They get values that no result has."""
    updated: Collection[Tensor]
    """Those that it may write. One that held only zeros is a sum's start, and gets zeros."""
    scale: float = 1.0
    """Below 1, floats are drawn so much nearer zero, and none is all zeros."""

    def draw(self, rng: np.random.Generator) -> tuple[list[Any], list[Any]]:
        """A tensor for each of the launch's places, and the bytes of each of its buffers."""
        buffers = [
            torch.zeros(each.misalignment + each.size, dtype=torch.uint8, device="cuda")[
                each.misalignment :
            ]
            for each in self.launch.buffers
        ]
        views = {p: binding.view(p, buffers[p.buffer]) for p in binding.places(self.launch)}
        # Tensors may overlap. What is read goes over what is not, and kept integers over all.
        given = [tensor for _, tensor in binding.named_tensors(self.launch)]
        for tensor in sorted(given, key=self._precedence):
            target = arrays.distinct(arrays.unpacked(views[binding.place_of(tensor)]))
            if target.numel():
                self._fill(tensor, target, buffers[tensor.buffer], rng)
        return list(views.values()), buffers

    def _precedence(self, tensor: Tensor) -> tuple[bool, bool, bool]:
        return binding.place_of(tensor) not in self.unread, bool(tensor.values), is_kept(tensor)

    def _fill(self, tensor: Tensor, target: Any, buffer: Any, rng: np.random.Generator) -> None:
        place, values = binding.place_of(tensor), tensor.values
        if place in self.unread and target.is_floating_point():
            bits(target).fill_(-1)  # A NaN that arithmetic does not make.
        elif place in self.unread:
            arrays.poison(target)
        elif isinstance(values, Integers) and values.contents:
            kept = np.frombuffer(self.read_integers(values.contents), np.uint8).copy()
            buffer[values.start : values.start + len(kept)].copy_(torch.from_numpy(kept))
        elif target.is_floating_point():
            summary = values if isinstance(values, Floats) else Floats(seen=False)
            if self.scale < 1 or place not in self.updated:
                summary = _varied(summary)
            sizes = _shrunk(target.shape, summary.axis if summary.trend else None)
            drawn = drawing.draw(summary, sizes, rng) * (1 if summary.whole else self.scale)
            _spread(np.asarray(drawn, np.float32), target, rng)
        else:
            known = values if isinstance(values, Integers) else Integers(0, 1)
            low, high = (known.low, known.high) if known.low < known.high else (0, 1)
            high = min(high, 2**63 - 1)
            _spread(rng.integers(low, high, _shrunk(target.shape), endpoint=True), target, rng)


def is_kept(tensor: Tensor) -> bool:
    return isinstance(tensor.values, Integers) and bool(tensor.values.contents)


def bits(tensor: Any) -> Any:
    return tensor.view(getattr(torch, f"int{8 * tensor.itemsize}"))


def _varied(summary: Floats) -> Floats:
    """A tensor of one value, as a new layer's weights may be, would hide a wrong index."""
    if summary.minus_inf or summary.plus_inf:
        return summary
    if summary.zeros >= 1 or summary.low == summary.high == 0:
        return Floats()
    if summary.spread or summary.zeros:
        return summary
    low, high = sorted((summary.mean / 2, summary.mean))
    return Floats(low, high, 0.75 * summary.mean, abs(summary.mean) / 8)


def _shrunk(sizes: Collection[int], whole: int | None = None) -> list[int]:
    shrunk = list(sizes)
    axes = [axis for axis in range(len(shrunk)) if axis != whole]
    while math.prod(shrunk) > _DRAWN_ON_HOST and any(shrunk[axis] > 1 for axis in axes):
        shrunk[max(axes, key=shrunk.__getitem__)] //= 2
    return shrunk


def _spread(drawn: Any, target: Any, rng: np.random.Generator) -> None:
    if target.is_floating_point():
        limit = torch.finfo(target.dtype).max
        drawn = np.where(np.isinf(drawn), drawn, drawn.clip(-min(limit, 3e38), min(limit, 3e38)))
    values = bits(torch.from_numpy(np.array(drawn)).to(target.dtype)).to("cuda")
    for axis, size in enumerate(target.shape):
        if (have := values.shape[axis]) < size:
            picks = torch.from_numpy(rng.integers(have, size=size)).to("cuda")
            values = values.index_select(axis, picks)
    bits(target).copy_(values)
