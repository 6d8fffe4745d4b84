"""Keeps Triton's interpreter from being timed, and has it run more of what compiles."""

import ast
import dataclasses
import functools
import os
import sys
from typing import Any

import numpy as np

from tilewright_core.errors import InputError

_LIBDEVICE: dict[str, Any] = {
    **{name: getattr(np, name) for name in ("tanh", "exp", "exp2", "expm1", "log", "log1p")},
    **{f"fast_{name}f": getattr(np, name) for name in ("tanh", "exp", "log", "log2")},
    "rsqrt": lambda values: 1 / np.sqrt(values),
}
"""The commonest of the functions that the interpreter has only as stubs."""


def refuse_interpreter() -> None:
    if "triton" in sys.modules and os.environ.get("TRITON_INTERPRET", "0") not in ("", "0"):
        raise InputError(
            "TRITON_INTERPRET is set. The interpreter's speed says nothing about a device, so it "
            "is never timed; unset the variable."
        )


@functools.cache
def mend_interpreter() -> None:
    """For the rest of the process. It changes only what would have raised an error."""
    from triton.runtime import interpreter

    class Mending(interpreter.ASTTransformer):  # type: ignore[misc]
        def visit_Assign(self, node: ast.Assign) -> Any:
            node.value = self.visit(node.value)
            return super().visit_Assign(node)

        def visit_Call(self, node: ast.Call) -> ast.Call:
            self.generic_visit(node)
            called = node.func
            # A loop's variable and a float argument are Python's numbers there, with no `to`.
            if isinstance(called, ast.Attribute) and called.attr == "to":
                convert = ast.parse("interpreter_semantic.to_tensor", mode="eval").body
                called.value = ast.Call(convert, [called.value, ast.Constant(False)], [])
            elif getattr(called, "attr", getattr(called, "id", "")) in _LIBDEVICE:
                node.func = ast.Call(ast.Name("_with_numpy", ast.Load()), [called], [])
            return node

    def with_numpy(function: Any) -> Any:
        if not str(getattr(function, "__module__", "")).endswith(".libdevice"):
            return function

        def computed(value: Any) -> Any:
            value = interpreter.interpreter_semantic.to_tensor(value)
            handle = builder.unary_op(value.handle, _LIBDEVICE[function.__name__])
            return type(value)(handle, value.type)

        return computed

    # A rewritten function sees that module's globals.
    vars(interpreter)["_with_numpy"] = with_numpy
    interpreter.FunctionRewriter.ast_transformer = Mending()
    builder = interpreter.interpreter_builder
    precisions = (*builder.options.allowed_dot_input_precisions, "bf16x3", "bf16x6")
    builder.options = dataclasses.replace(builder.options, allowed_dot_input_precisions=precisions)
