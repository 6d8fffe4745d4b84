"""A JAX function at given argument shapes, compiled with chosen layouts.

Operands are constrained in StableHLO rather than in the jaxpr. There, nested jits, loops, branches
and custom derivatives are all plain functions and regions, in every version of JAX.
"""

import dataclasses
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.layout import Format, Layout
from jax.extend.mlir import serialize_portable_artifact
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from tilewright_worker.frontends.xla.hlo_text import MARK
from tilewright_worker.frontends.xla.sites import DEFAULT, OPTION, LayoutError, Order, Site
from tilewright_worker.frontends.xla.verify import verify_layouts

_OPERANDS = {
    "stablehlo.dot": ("dot", "lhs", "rhs"),
    "stablehlo.dot_general": ("dot", "lhs", "rhs"),
    "stablehlo.convolution": ("conv", "input", "kernel"),
    "stablehlo.reshape": ("reshape", "input"),
}


class Program:
    def __init__(
        self, function: Callable[..., Any], args: Sequence[Any], platform: str | None = None
    ) -> None:
        """`platform` is what to lower for, such as `tpu`; by default this process's own."""
        self._function = function
        self.arguments = jax.tree.map(_outline, tuple(args))
        jitted = jax.jit(function, keep_unused=True)
        platforms = (platform or jax.export.default_export_platform(),)
        # The checks guard a module that is stored for later versions of JAX, which this is not.
        text = jitted.trace(*self.arguments).lower(lowering_platforms=platforms).as_text()
        targets = set(re.findall(r'custom_call @"?([^\s"(]+)', text))
        unchecked = [jax.export.DisabledSafetyCheck.custom_call(target) for target in targets]
        export = jax.export.export(jitted, platforms=platforms, disabled_checks=unchecked)
        self._exported = export(*self.arguments)
        ends = (("in", self._exported.in_avals), ("out", self._exported.out_avals))
        sites = [
            Site(f"{kind}{i}", tuple(aval.shape), position=i)
            for kind, avals in ends
            for i, aval in enumerate(avals)
            if not jax.dtypes.issubdtype(aval.dtype, jax.dtypes.extended)
        ]
        with mlir.make_ir_context():
            module = self.module()
            sites += [site for site, _ in operand_sites(module)]
        self.sites = {site.name: site for site in sites}

    def compile(self, config: Mapping[str, Any], device: Any) -> Any:
        """A `jax.stages.Compiled` that has every layout in `config`, or a `LayoutError`."""
        compiled = self.jitted(config, device).lower(*self.arguments).compile()
        self.verify(compiled, config)
        return compiled

    def verify(self, compiled: Any, config: Mapping[str, Any]) -> None:
        verify_layouts(compiled, self._read(config)[0])

    def jitted(self, config: Mapping[str, Any], device: Any) -> Any:
        """The function under a `jax.jit` that asks for the layouts and options in `config`."""
        asked, options = self._read(config)
        sharding = jax.sharding.SingleDeviceSharding(device)
        formats = {site.name: Format(Layout(order), sharding) for site, order in asked.items()}

        def each(kind: str, tree: Any) -> Any:
            names = (f"{kind}{i}" for i in range(tree.num_leaves))
            return tree.unflatten([formats.get(name, sharding) for name in names])

        constrained = any(site.operation for site in asked)
        return jax.jit(
            self._constrained(asked) if constrained else self._function,
            in_shardings=each("in", jax.tree.structure(self.arguments)),
            out_shardings=each("out", self._exported.out_tree),
            keep_unused=True,
            compiler_options=options or None,
        )

    def _read(self, config: Mapping[str, Any]) -> tuple[dict[Site, Order], dict[str, Any]]:
        asked: dict[Site, Order] = {}
        options = {}
        for name, value in config.items():
            if not name.startswith(OPTION) and name not in self.sites:
                raise LayoutError(f"This program has no {name}, so it is not the one tuned.")
            if value == DEFAULT:
                continue
            if name.startswith(OPTION):
                options[name.removeprefix(OPTION)] = value
            else:
                asked[self.sites[name]] = self.sites[name].read(value)
        return asked, options

    def module(self) -> Any:
        return self._exported.mlir_module(serialized=False)

    def _constrained(self, asked: Mapping[Site, Order]) -> Callable[..., Any]:
        with mlir.make_ir_context():
            module = self.module()
            for site, operation in list(operand_sites(module)):
                if site in asked:
                    _constrain(operation, site, asked[site])
            return calling(self._exported, module)


def calling(exported: Any, module: Any) -> Callable[..., Any]:
    """A JAX function that runs `module`, which has the signature of `exported`."""
    artifact = serialize_portable_artifact(module, stablehlo.get_current_version(), True)
    call: Callable[..., Any] = dataclasses.replace(exported, mlir_module_serialized=artifact).call
    return call


def _outline(value: Any) -> Any:
    aval = jax.typeof(value)
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)


def operand_sites(module: Any) -> Iterator[tuple[Site, Any]]:
    """Each operand with its operation. Operations are numbered in the order that they run."""
    unseen = {
        ir.StringAttr(op.attributes["sym_name"]).value: op.operation
        for op in module.body.operations
        if op.operation.name == "func.func"
    }
    counts: Counter[str] = Counter()

    def inside(parent: Any) -> Iterator[Any]:
        for block in (block for region in parent.regions for block in region.blocks):
            for op in (view.operation for view in block.operations):
                yield op
                yield from inside(op)
                if op.name == "func.call":
                    callee = ir.FlatSymbolRefAttr(op.attributes["callee"]).value
                    if callee in unseen:
                        yield from inside(unseen.pop(callee))

    for op in inside(unseen.pop("main")):
        if op.name in _OPERANDS:
            kind, *roles = _OPERANDS[op.name]
            name = f"{kind}{counts[kind]}"
            counts[kind] += 1
            for position, role in enumerate(roles):
                dims = tuple(ir.RankedTensorType(op.operands[position].type).shape)
                yield Site(f"{name}_{role}", dims, name, position), op


def _constrain(operation: Any, site: Site, order: Order) -> None:
    """Emits what `jax.experimental.layout.with_layout_constraint` lowers to."""

    def layouts(minor_to_major: Sequence[int]) -> Any:
        numbers = np.array(minor_to_major, np.int64)
        return ir.ArrayAttr.get([ir.DenseIntElementsAttr.get(numbers, type=ir.IndexType.get())])

    operand = operation.operands[site.position]
    with ir.InsertionPoint(operation), ir.Location.name(f"{MARK}.{site.name}"):
        constraint = ir.Operation.create(
            "stablehlo.custom_call",
            results=[operand.type],
            operands=[operand],
            attributes={
                "call_target_name": ir.StringAttr.get("LayoutConstraint"),
                "operand_layouts": layouts(range(len(order))),
                "result_layouts": layouts(order[::-1]),
            },
        )
    operation.operands[site.position] = constraint.result
    operation.location = ir.Location.name(f"{MARK}.{site.operation}")
