"""Makes a `Kernel` of a package's fused-MoE kernel."""

from dataclasses import replace
from functools import partial
from typing import Any

from tilewright_core.kernel import Kernel
from tilewright_core.target import Target
from tilewright_core.values import Config, Shape
from tilewright_worker.frontends.triton.declare import kernel
from tilewright_worker.kernels.moe import layer as layers
from tilewright_worker.kernels.moe.layer import ExpertLayer
from tilewright_worker.kernels.moe.packages import MoePackage

_TOLERANCE = 0.05
"""Hopper sums fp8 products in about 14 bits. A wrong index or scale is off by far more."""
_SUMS_A_WARP = 4096
"""A thread has registers for 128 of a tile's sums, and not for twice that."""


def declared(name: str, package: MoePackage) -> Kernel:
    layer_of = partial(ExpertLayer.of, packs_n=package.packs_n)

    def default(shape: Shape, target: Target) -> Config:
        unsaid = {"GROUP_SIZE_M": 1, "num_warps": 4, "num_stages": 2 if target.kind == "hip" else 3}
        amds = {"waves_per_eu": 0} if target.kind == "hip" else {}
        return unsaid | amds | package.today(layer_of(shape))

    def space(shape: Shape, target: Target) -> dict[str, list[Any]]:
        usual = _usual(layer_of(shape), target)
        return {
            key: sorted({*usual.get(key, ()), value})
            for key, value in default(shape, target).items()
        }

    def constraints(shape: Shape, target: Target) -> list[str]:
        own = default(shape, target)
        most = max(_SUMS_A_WARP, own["BLOCK_SIZE_M"] * own["BLOCK_SIZE_N"] // own["num_warps"])
        return [f"BLOCK_SIZE_M * BLOCK_SIZE_N <= {most} * num_warps"]

    def flops(shape: Shape) -> float:
        layer = layer_of(shape)
        return 6 * layer.tokens * layer.top_k * layer.n * layer.k

    def products(layer: Any, chosen: Any, gates: Any, up: Any, down: Any, *, config: Config) -> Any:
        return package.products(layer, chosen, gates, up, down, dict(config))

    plain, grouped = (
        kernel(
            jitted,
            name=name,
            space=space,
            constraints=constraints,
            default=default,
            shape_defaults={
                "dtype": "bfloat16",
                "activations": "bfloat16",
                "shared": 0,
                "block_n": 0,
                "block_k": 0,
                "per_channel_quant": False,
            },
            inputs=lambda shape, rng: layers.inputs(layer_of(shape), rng),
            reference=layers.reference,
            tolerance=_TOLERANCE,
            flops=flops,
            # A server replays graphs, and other layers' weights have had the cache.
            timing="graph-cold",
            max_spill_bytes=None,  # Today's config must be timed, whatever it spills.
        )(products)
        for jitted in (package.kernels.fused_moe_kernel, package.kernels.fused_moe_kernel_gptq_awq)
    )

    def chosen(shape: Shape) -> Any:
        return grouped if layer_of(shape).is_grouped else plain

    return replace(
        plain,
        build=lambda shape, *rest: chosen(shape).build(shape, *rest),
        compile=lambda shape, *rest: chosen(shape).compile(shape, *rest),
    )


def _usual(layer: ExpertLayer, target: Target) -> dict[str, list[int]]:
    """The values that the packages' own scripts try, less those that cannot help."""
    depths = [32, 64, 128, 256] if target.kind == "hip" or layer.is_grouped else [64, 128, 256]
    if layer.block and not layer.is_grouped:  # A tile takes one scale for its whole depth.
        depths = [depth for depth in depths if layer.block[1] % depth == 0]
    values = {
        # No expert gets more rows than there are tokens.
        "BLOCK_SIZE_M": [
            rows for rows in (16, 32, 64, 128, 256) if rows < 2 * max(layer.tokens, 16)
        ],
        "BLOCK_SIZE_N": [32, 64, 128, 256],
        "BLOCK_SIZE_K": depths,
        "GROUP_SIZE_M": [1, 16, 32, 64],
        "num_warps": [4, 8],
        "num_stages": [2, 3, 4, 5],
    }
    amds = {
        "BLOCK_SIZE_N": [16, 32, 64, 128, 256],
        "GROUP_SIZE_M": [1, 4, 8, 16, 32],
        "num_warps": [1, 2, 4, 8],
        "num_stages": [2],
        "waves_per_eu": [0, 1, 2, 4],
    }
    return values | amds if target.kind == "hip" else values
