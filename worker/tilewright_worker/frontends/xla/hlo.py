"""Reads an HLO file as a JAX function."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.mlir import hlo_to_stablehlo
from jax.interpreters import mlir
from jaxlib import xla_client
from jaxlib.mlir import ir

from tilewright_worker.frontends.xla.program import calling

_ELEMENT_TYPES = (
    "bool int4 int8 int16 int32 int64 uint4 uint8 uint16 uint32 uint64 float8_e4m3fn float8_e5m2 "
    "bfloat16 float16 float32 float64 complex64 complex128"
)


class HloError(ValueError):
    """The file holds no program that can be run here."""


class HloFile:
    """HLO text, an `HloProto`, an `HloModuleProto`, or StableHLO text."""

    def __init__(self, path: Path, encoding_of: Callable[[bytes], str] | None = None) -> None:
        """An export copies this module without the rest, and there text is taken to be UTF-8."""
        self._name = path.name
        try:
            content = path.read_bytes()
        except OSError as error:
            raise HloError(f"{self._name} cannot be read: {error.strerror}.") from None
        if not content.strip():
            raise HloError(f"{self._name} is empty.")
        text = content.decode(encoding_of(content) if encoding_of else "utf-8-sig", "replace")
        with mlir.make_ir_context():
            try:
                module = ir.Module.parse(self._stablehlo(content, text))
                signature = ir.SymbolTable(module.operation)["main"].type
            except HloError:
                raise
            except (RuntimeError, ValueError, KeyError, ir.MLIRError) as error:
                reason = " ".join(re.sub(r"\(callsite\(.*\)\):", ":", str(error)).split())
                raise HloError(f"{self._name} is not a whole HLO program: {reason:.300}") from None
            self._bytecode = mlir.module_to_bytecode(module)
            self.parameters = [self._outline(one) for one in signature.inputs]
            self._results = [self._outline(one) for one in signature.results]

    @property
    def needs_x64(self) -> bool:
        dtypes = (one.dtype for one in (*self.parameters, *self._results))
        return any(jax.dtypes.canonicalize_dtype(dtype) != dtype for dtype in dtypes)

    def function(self) -> Callable[..., Any]:
        """Takes the parameters and returns a tuple of the results, with tuples flattened."""
        if self.needs_x64:
            raise HloError(f"{self._name} has 64-bit types; set jax_enable_x64.")

        def stand_in(*_: Any) -> tuple[Any, ...]:
            return tuple(jnp.zeros(one.shape, one.dtype) for one in self._results)

        # The file was not lowered for this process's platform, and may be compiled for another.
        anywhere = [jax.export.DisabledSafetyCheck.platform()]
        export = jax.export.export(jax.jit(stand_in, keep_unused=True), disabled_checks=anywhere)
        exported = export(*self.parameters)
        with mlir.make_ir_context():
            return calling(exported, ir.Module.parse(self._bytecode))

    def _stablehlo(self, content: bytes, text: str) -> bytes:
        if re.match(r"(\s|//.*\n|#loc.*\n)*(module|func\.func)\b", text):
            return text.encode()
        if re.match(r"(\s|//.*\n)*(HloModule|ENTRY)\b", text):
            if "constant({...})" in text:
                raise HloError(
                    f"{self._name} leaves out the values of its large constants. "
                    "Dump it as a proto, or with --xla_dump_large_constants."
                )
            module = xla_client.hlo.hlo_module_from_text(text)
        else:
            module = self._from_proto(content)
        # Its fusions and bitcasts hold only under the layouts that it already has.
        if "is_scheduled=true" in module.to_string().partition("\n")[0]:
            raise HloError(
                f"{self._name} is already compiled, so its layouts are fixed. "
                "Give the module that XLA dumps as before_optimizations."
            )
        return bytes(hlo_to_stablehlo(module.as_serialized_hlo_module_proto()))

    def _from_proto(self, content: bytes) -> Any:
        for message in (_first_field(content), content):
            try:
                return xla_client.hlo.HloModule.from_serialized_hlo_module_proto(message)
            except RuntimeError:
                continue
        raise HloError(f"{self._name} is neither HLO text nor a whole HloProto or HloModuleProto.")

    def _outline(self, kind: Any) -> Any:
        dtypes = {str(mlir.dtype_to_ir_type(jnp.dtype(n))): n for n in _ELEMENT_TYPES.split()}
        static = isinstance(kind, ir.RankedTensorType) and kind.has_static_shape
        if not static or str(kind.element_type) not in dtypes:
            raise HloError(f"{self._name} takes or returns {kind}, which is not a plain array.")
        return jax.ShapeDtypeStruct(tuple(kind.shape), jnp.dtype(dtypes[str(kind.element_type)]))


def _first_field(message: bytes) -> bytes:
    """An `HloProto` starts with its module: a tag, a length in base 128, and that many bytes."""
    if not (head := re.match(rb"\x0a([\x80-\xff]{0,9}[\x00-\x7f])", message)):
        return b""
    length = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(head[1]))
    field = message[head.end() : head.end() + length]
    return field if len(field) == length else b""
