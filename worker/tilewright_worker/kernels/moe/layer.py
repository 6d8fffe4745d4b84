"""A layer's two products: their operands, their routing, and what they should give."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from tilewright_core.errors import InputError
from tilewright_core.values import Shape

FLOATS = ("bfloat16", "float16")
QUANTISED = ("fp8_w8a8", "int8_w8a8", "int8_w8a16", "int4_w4a16")
_SKEW = 0.7
"""The spread of the experts' log-popularity: the busiest of 256 gets about 5 times the mean."""


@dataclass(frozen=True)
class ExpertLayer:
    tokens: int
    experts: int
    """Shared ones included, which come last and get every token."""
    shared: int
    top_k: int
    """Shared ones included."""
    n: int
    k: int
    dtype: str
    activations: str
    block: tuple[int, int] | None
    """Of weights that share a scale. `(0, size)` for groups along a row."""
    per_channel: bool

    @classmethod
    def of(cls, shape: Shape, packs_n: bool) -> "ExpertLayer":
        """With `packs_n`, a table's N counts the bytes of a row of 4-bit weights."""
        sizes = {key: shape[key] for key in ("tokens", "experts", "top_k", "n", "k")}
        more = {key: shape[key] for key in ("shared", "block_n", "block_k")}
        for key, size in (sizes | more).items():
            if type(size) is not int or size < (key in sizes):
                raise InputError(
                    f"{key}={size} is not a whole number of {int(key in sizes)} or more."
                )
        dtype, block = shape["dtype"], (more["block_n"], more["block_k"])
        activations = dtype if dtype in FLOATS else shape["activations"]
        if dtype not in FLOATS + QUANTISED or activations not in FLOATS:
            raise InputError(
                f"dtype is one of {', '.join(FLOATS + QUANTISED)}, and activations a 16-bit one."
            )
        if sizes["top_k"] + more["shared"] > sizes["experts"]:
            raise InputError("top_k and shared come to more than the experts.")
        sizes["top_k"] += more["shared"]
        sizes["n"] *= 2 if packs_n and dtype == "int4_w4a16" else 1
        if dtype.endswith("a16"):
            needs_group = block[1] or dtype == "int4_w4a16"
            fits = block[1] and not (block[0] or sizes["n"] % block[1] or sizes["k"] % block[1])
            if needs_group and not fits:
                raise InputError(f"{dtype} needs a block_k that divides n and k, and no block_n.")
        elif any(block) and (dtype in FLOATS or not all(block)):
            raise InputError("block_n and block_k go together, with fp8_w8a8 or int8_w8a8.")
        per_channel = bool(shape["per_channel_quant"]) or (dtype == "int8_w8a8" and not block[1])
        return cls(
            **sizes,
            shared=more["shared"],
            dtype=dtype,
            activations=activations,
            block=block if block[1] else None,
            per_channel=per_channel,
        )

    @property
    def is_grouped(self) -> bool:
        """Both packages have a second kernel for these."""
        return self.dtype.endswith("a16") and self.block is not None

    @property
    def weight_shapes(self) -> list[tuple[int, int, int]]:
        packed = 2 if self.dtype == "int4_w4a16" else 1
        return [
            (self.experts, 2 * self.n, self.k // packed),
            (self.experts, self.k, self.n // packed),
        ]


class Operands(NamedTuple):
    rows: Any
    row_scales: Any
    weights: Any
    weight_scales: Any


class Routing(NamedTuple):
    """Pairs of a token and an expert, sorted by expert and padded to whole tiles."""

    pairs: Any
    experts: Any
    padded: Any
    slots: Any
    """Where each pair went."""


def inputs(layer: ExpertLayer, rng: np.random.Generator) -> tuple[Any, ...]:
    """The second product has rows of its own.

    Quantising the first one's result again would turn a last bit into a whole step.
    """
    own = np.random.default_rng(rng.integers(2**63))  # A builder's would leave out large arrays.
    scores = own.gumbel(size=(layer.tokens, layer.experts)) + own.normal(0, _SKEW, layer.experts)
    scores[:, layer.experts - layer.shared :] = np.inf
    chosen = np.argsort(-scores, axis=1)[:, : layer.top_k].astype(np.int32)
    gates = own.uniform(0.5, 1.0, chosen.shape).astype(np.float32)
    up, down = layer.weight_shapes
    return (
        layer,
        chosen,
        gates,
        _operands(layer, layer.tokens, layer.k, up),
        _operands(layer, layer.tokens * layer.top_k, layer.n, down),
    )


def _operands(layer: ExpertLayer, count: int, depth: int, size: tuple[int, int, int]) -> Operands:
    """Scaled so that a result is near 1."""
    half, (experts, width, _) = getattr(torch, layer.activations), size
    block_n, block_k = layer.block or (0, 0)
    groups = -(-depth // (block_k or depth))

    def normal(*size: int) -> Any:
        return torch.randn(size, dtype=half, device="cuda")

    def scales(mean: float, *size: int) -> Any:
        return (torch.rand(size, device="cuda") + 0.5) * mean

    def quantised(*size: int) -> Any:
        if layer.dtype == "fp8_w8a8":
            return normal(*size).to(_fp8())
        if layer.is_grouped:
            return torch.randint(256, size, dtype=torch.uint8, device="cuda")
        return torch.randint(-127, 128, size, dtype=torch.int8, device="cuda")

    if layer.dtype in FLOATS:
        return Operands(normal(count, depth), None, normal(*size).mul_(depth**-0.5), None)
    unit = {"fp8_w8a8": 1, "int4_w4a16": 1 / 4}.get(layer.dtype, 1 / 64)
    mean = unit * depth**-0.5
    if layer.dtype.endswith("a16"):
        each = scales(mean, experts, width, groups)
        each = each.to(half) if layer.is_grouped else each.squeeze(2)
        return Operands(normal(count, depth), None, quantised(*size), each)
    if layer.block:
        both = scales(unit, count, groups), scales(mean, experts, -(-width // block_n), groups)
    elif layer.per_channel:
        both = scales(unit, count, 1), scales(mean, experts, width, 1)
    else:
        both = scales(unit, 1), scales(mean, experts)
    return Operands(quantised(count, depth), both[0], quantised(*size), both[1])


def _fp8() -> torch.dtype:
    is_mi300 = torch.version.hip and "gfx94" in torch.cuda.get_device_properties(0).gcnArchName
    return torch.float8_e4m3fnuz if is_mi300 else torch.float8_e4m3fn


def routed(chosen: Any, tile: int, experts: int) -> Routing:
    """What the packages' compiled `moe_align_block_size` gives, with as much room to spare."""
    flat, count = chosen.flatten().long(), chosen.numel()
    room = min(count * tile, count + experts * (tile - 1))
    sizes = flat.new_zeros(experts).index_add_(0, flat, torch.ones_like(flat))
    padded = (sizes + tile - 1) // tile * tile
    ends = padded.cumsum(0)
    order, counted = flat.argsort(stable=True), torch.arange(count, device=flat.device)
    shift = (ends - padded) - (sizes.cumsum(0) - sizes)
    slots = torch.empty_like(flat).index_copy_(0, order, counted + shift[flat[order]])
    pairs = flat.new_full((room,), count).index_copy_(0, slots, counted)
    tiles = torch.arange(0, room, tile, device=flat.device)
    owners = torch.searchsorted(ends, tiles, right=True).clamp(max=experts - 1)
    return Routing(pairs.int(), owners.int(), ends[-1:].int(), slots)


def reference(
    layer: ExpertLayer, chosen: Any, gates: Any, up: Operands, down: Operands
) -> tuple[Any, Any]:
    first = _product(layer, chosen, up, layer.top_k)
    second = _product(layer, chosen, down, 1) * gates.reshape(-1, 1)
    half = getattr(torch, layer.activations)
    return first.to(half), second.to(half)


def _product(layer: ExpertLayer, chosen: Any, given: Operands, pairs_a_row: int) -> Any:
    block_n, block_k = layer.block or (0, 0)
    rows = _scaled(given.rows.float(), given.row_scales, 1, block_k)
    flat = chosen.flatten()
    out = rows.new_empty((len(flat), given.weights.shape[1]))
    for expert in flat.unique().tolist():
        weights = given.weights[expert]
        if layer.dtype == "int4_w4a16":
            weights = torch.stack([weights & 15, weights >> 4], dim=2).flatten(1).float() - 8
        else:
            weights = weights.float() - 128 * layer.is_grouped
        if given.weight_scales is not None:
            weights = _scaled(weights, given.weight_scales[expert], block_n or 1, block_k)
        [pairs] = torch.where(flat == expert)
        out[pairs] = rows[pairs // pairs_a_row] @ weights.T
    return out


def _scaled(values: Any, scales: Any, height: int, depth: int) -> Any:
    if scales is None:
        return values
    if not depth:
        return values * scales.reshape(-1, 1)
    spread = scales.float().repeat_interleave(height, 0).repeat_interleave(depth, 1)
    return values * spread[: values.shape[0], : values.shape[1]]
