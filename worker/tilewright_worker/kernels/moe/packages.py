"""vLLM and SGLang: their kernels, their launchers, and the config that each would run today."""

import inspect
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
import triton
import triton.language as tl

from tilewright_core.errors import InputError
from tilewright_core.values import Config
from tilewright_worker.kernels.moe.layer import FLOATS, QUANTISED, ExpertLayer, Operands, routed
from tilewright_worker.kernels.moe.sources import PackageSources


class _Silent(logging.Logger):
    """Both add methods such as `warning_once` to their loggers."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *args, **kwargs: None


def _capability() -> int:
    major, minor = torch.cuda.get_device_capability()
    return 10 * major + minor


def _is_hip() -> bool:
    return bool(torch.version.hip)


def _is_cuda() -> bool:
    return not _is_hip()


_LOGGER = _Silent("moe", logging.CRITICAL)
_PLATFORM = SimpleNamespace(
    is_cuda=_is_cuda,
    is_rocm=_is_hip,
    is_xpu=lambda: False,
    is_cuda_alike=lambda: True,
    is_integrated_gpu=lambda index=0: bool(
        getattr(torch.cuda.get_device_properties(0), "is_integrated", 0)
    ),
    is_device_capability=lambda wanted: _capability() == wanted,
    has_device_capability=lambda wanted: _capability() >= wanted,
    is_device_capability_family=lambda wanted: _capability() // 10 == wanted // 10,
    get_device_name=lambda index=0: torch.cuda.get_device_name(0),
)


class MoePackage(ABC):
    packs_n = False
    kernels: Any
    """The module that has `fused_moe_kernel` and `fused_moe_kernel_gptq_awq`."""

    @abstractmethod
    def today(self, layer: ExpertLayer) -> dict[str, Any]:
        """From its table for this layer and GPU, or else from its rule of thumb."""

    @abstractmethod
    def products(
        self,
        layer: ExpertLayer,
        chosen: Any,
        gates: Any,
        up: Operands,
        down: Operands,
        config: Config,
    ) -> tuple[Any, Any]:
        """Each has a row for each pair of a token and an expert."""


def _arguments(layer: ExpertLayer, given: Operands, gates: Any, is_down: bool) -> dict[str, Any]:
    """Those that all the launchers name alike."""
    size = (layer.tokens, layer.top_k, given.weights.shape[1])
    return {
        "A": given.rows,
        "A_scale": given.row_scales,
        "B": given.weights,
        "B_scale": given.weight_scales,
        "B_zp": None,
        "C": gates.new_empty(size, dtype=getattr(torch, layer.activations)),
        "topk_weights": gates,
        "mul_routed_weight": is_down,
        "top_k": 1 if is_down else layer.top_k,
        "compute_type": getattr(tl, layer.activations),
        "per_channel_quant": layer.per_channel,
        "block_shape": layer.block and list(layer.block),
        **{f"use_{dtype}": layer.dtype == dtype for dtype in QUANTISED},
    }


def _call(function: Callable[..., Any], **offered: Any) -> Any:
    """Gives it the arguments that it takes in this release."""
    taken = inspect.signature(function).parameters
    return function(**{name: value for name, value in offered.items() if name in taken})


def _look_up(layer: ExpertLayer) -> dict[str, Any]:
    up, down = layer.weight_shapes
    return {
        "w1_shape": up,
        "w2_shape": down,
        "top_k": layer.top_k,
        "dtype": None if layer.dtype in FLOATS else layer.dtype,
        "M": layer.tokens,
        "block_shape": layer.block and list(layer.block),
        "per_channel_quant": layer.per_channel,
    }


class Vllm(MoePackage):
    def __init__(self) -> None:
        given = {"current_platform": _PLATFORM, "logger": _LOGGER, "triton": triton, "tl": tl}
        given["moe_align_block_size"] = lambda ids, tile, count, *_, **__: routed(ids, tile, count)[
            :3
        ]
        sources = PackageSources("vllm", given)
        self.kernels = sources.first("model_executor.layers.fused_moe.fused_moe")

    def today(self, layer: ExpertLayer) -> dict[str, Any]:
        if layer.dtype == "int8_w8a8":
            raise InputError("vLLM has no table for int8_w8a8.")
        config = dict(_call(self.kernels.try_get_optimal_moe_config, **_look_up(layer)))
        config.pop("SPLIT_K", None)
        if layer.block and layer.is_grouped:  # Its launcher fills in the rest of the tile.
            pairs, tile = layer.tokens * layer.top_k, config["BLOCK_SIZE_M"]
            sizes = layer.k, 2 * layer.n, layer.experts, layer.block[1], layer.top_k, tile
            config |= self.kernels.get_moe_wna16_block_config(config, False, pairs, *sizes)
        return config

    def products(
        self,
        layer: ExpertLayer,
        chosen: Any,
        gates: Any,
        up: Operands,
        down: Operands,
        config: Config,
    ) -> tuple[Any, Any]:
        module, config, results = self.kernels, {**config, "SPLIT_K": 1}, []
        name = f"invoke_fused_moe{'_wna16' * layer.is_grouped}_triton_kernel"
        launcher = getattr(module, name, None) or module.invoke_fused_moe_kernel
        common = _arguments(layer, up, gates, is_down=False)
        if assign := getattr(module, "_prepare_expert_assignment", None):
            # With few tokens for many experts, it sorts nothing.
            counts = {"num_tokens": layer.tokens, "top_k_num": layer.top_k, "expert_map": None}
            routing = _call(
                assign,
                topk_ids=chosen,
                config=config,
                global_num_experts=layer.experts,
                **counts,
                **common,
            )
        else:
            routing = routed(chosen, config["BLOCK_SIZE_M"], layer.experts)[:3]
        order = dict(zip(_ORDER, routing, strict=True))
        for arguments in (common, _arguments(layer, down, gates, is_down=True)):
            _call(launcher, config=config, num_input_tokens=layer.tokens, **order, **arguments)
            results.append(arguments["C"].flatten(0, 1))
        return results[0], results[1]


_ORDER = ("sorted_token_ids", "expert_ids", "num_tokens_post_padded")
_QUANTISERS = (
    *("scaled_fp8_quant", "per_token_quant_int8"),
    *(f"{own}per_token_group_quant_{kind}" for own in ("", "sglang_") for kind in ("fp8", "int8")),
)


class Sglang(MoePackage):
    packs_n = True

    def __init__(self) -> None:
        self._scales: Any = None
        settings = SimpleNamespace(enable_deterministic_inference=False)
        given: dict[str, Any] = {
            "logger": _LOGGER,
            "is_cuda": _is_cuda,
            "is_hip": _is_hip,
            "is_xpu": lambda: False,
            "is_sm90_supported": lambda: _is_cuda() and _capability() // 10 == 9,
            "is_arch_support_pdl": lambda: _is_cuda() and _capability() >= 90,
            "is_gfx95_supported": lambda: _is_hip() and _capability() == 95,
            "is_batch_invariant_mode_enabled": lambda: False,
            "get_device_name": _PLATFORM.get_device_name,
            "get_exec": lambda: SimpleNamespace(deterministic=settings),
            "get_global_server_args": lambda: settings,
            "padding_size": 0,
            # Its launcher quantises the rows, with compiled code. Here they come quantised.
            **dict.fromkeys(_QUANTISERS, lambda rows, *_, **__: (rows, self._scales)),
        }
        sources = PackageSources("sglang", given)
        homes = "srt.layers.moe.moe_runner.triton_utils", "srt.layers.moe.fused_moe_triton"
        self.kernels = sources.first(
            *(f"{home}.fused_moe_triton_kernels" for home in ("kernels.ops.moe", *homes))
        )
        self._tables = sources.first(*(f"{home}.fused_moe_triton_config" for home in homes))

    def today(self, layer: ExpertLayer) -> dict[str, Any]:
        return dict(_call(self._tables.try_get_optimal_moe_config, **_look_up(layer)))

    def _own_down(self, layer: ExpertLayer) -> Config | None:
        """A table for the second product alone stays in force, whatever the first one's is."""
        asked = _look_up(layer)
        block_n, block_k = layer.block or (0, 0)
        sizes = {
            "E": layer.experts,
            "N": asked["w2_shape"][2],
            "block_n": block_n,
            "block_k": block_k,
        }
        table = _call(
            self._tables.get_moe_configs, down_moe=True, reuse_up_config=False, **sizes, **asked
        )
        return table[min(table, key=lambda size: abs(size - layer.tokens))] if table else None

    def products(
        self,
        layer: ExpertLayer,
        chosen: Any,
        gates: Any,
        up: Operands,
        down: Operands,
        config: Config,
    ) -> tuple[Any, Any]:
        config = dict(config)
        later = {**(self._own_down(layer) or config), "BLOCK_SIZE_M": config["BLOCK_SIZE_M"]}
        up_tma, down_tma = (bool(one.pop("USE_TMA", False)) for one in (config, later))
        routing = routed(chosen, config["BLOCK_SIZE_M"], layer.experts)
        first = _arguments(layer, up, gates, is_down=False)
        if down_tma:  # The rows between the two products then lie in the routing's order.
            first["C"] = first["C"].new_empty((len(routing.pairs), 2 * layer.n))
            order = routing.pairs.long().clamp(max=chosen.numel() - 1)
            rows = down.rows.view(torch.uint8)[order].view(down.rows.dtype)
            scales = down.row_scales[order] if layer.block else down.row_scales
            down = down._replace(rows=rows, row_scales=scales)
        second = _arguments(layer, down, gates, is_down=True)
        first |= {"config": config, "b_use_tma": up_tma, "c_sorted": down_tma}
        second |= {"config": later, "a_use_tma": down_tma, "b_use_tma": down_tma}
        common = {"bias": None, "topk_ids": chosen, "filter_expert": False}
        common |= zip(_ORDER, routing[:3], strict=True)
        for arguments in (first, second):
            self._scales = arguments["A_scale"]
            _call(self.kernels.invoke_fused_moe_kernel, **common, **arguments)
        ups = first["C"][routing.slots] if down_tma else first["C"].flatten(0, 1)
        return ups, second["C"].flatten(0, 1)
