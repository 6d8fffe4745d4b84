import ast

import pytest

import tilewright as tw
from tilewright_worker.child.blame import CheckedConfig, CheckedShape, explain


def test_a_nested_triton_error_begins_with_its_reason():
    errors = pytest.importorskip("triton.compiler.errors")

    def raised_in(source, message, cause):
        error = errors.CompilationError(source, ast.parse(source).body[0].body[0], message)
        error.__cause__ = cause
        return error

    inner = raised_in("def sigmoid(x):\n    exp(x)", "Expected fp32", ValueError("Expected fp32"))
    assert explain(raised_in("def gate(y):\n    sigmoid(y)", None, inner)) == (
        "CompilationError: Expected fp32, in sigmoid at `exp(x)`, called from gate at `sigmoid(y)`"
    )
    assert "KeyError('k'), in f" in explain(raised_in("def f():\n    g()", None, KeyError("k")))


def test_a_function_that_takes_the_arrays_itself_is_told_what_it_gets():
    with pytest.raises(TypeError) as raised:
        CheckedShape() @ CheckedConfig()
    said = explain(raised.value)
    assert "takes (shape, config)" in said and "Checked" not in said


def test_a_missing_key_is_not_blamed_on_an_option_that_python_callers_lack():
    with pytest.raises(tw.InputError, match="Add n=VALUE to the shape"):
        CheckedShape(m=8)["n"]


def test_a_wrong_decorator_is_told_what_to_write():
    with pytest.raises(tw.InputError, match=r"@tw.kernel\(space="):
        tw.kernel(len)
    with pytest.raises(tw.InputError, match="device='any' is for JAX kernels"):
        tw.kernel(space={}, default={}, inputs=len, device="any")
