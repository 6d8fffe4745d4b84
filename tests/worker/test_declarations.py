"""What a declaration may say, and the message for each way of getting it wrong."""

import sys
import textwrap

import pytest

import tilewright as tw
from tilewright_worker.child.loading import load_file

TEMPLATE = """
import numpy as np
import tilewright as tw
{before}
@tw.kernel({arguments})
def mine(shape, config):
{body}
"""
USUAL = {
    "space": '{"rows": [1, 2, 4]}',
    "default": '{"rows": 1}',
    "inputs": 'lambda shape, rng: rng.standard_normal(shape["m"])',
    "reference": "np.sort",
}


@pytest.fixture
def declare(tmp_path):
    def write(body="return np.sort", before="", **arguments):
        listed = ", ".join(f"{key}={value}" for key, value in (USUAL | arguments).items())
        body = textwrap.indent(textwrap.dedent(body), "    ")
        (tmp_path / "k.py").write_text(TEMPLATE.format(before=before, arguments=listed, body=body))
        return f"{tmp_path}/k.py:mine"

    return write


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"constraints": '["rwos <= m"]'}, "Did you mean 'rows'"),
        ({"constraints": '["rows <= "]'}, "cannot be read"),
        ({"constraints": "[\"rows < 'a'\"]"}, "fails for rows=1"),
        ({"space": '{"rows": []}'}, "'rows' has no values"),
        ({"space": "{}"}, "The space is empty"),
        ({"space": '{"rows": [object()]}'}, "A value of parameter 'rows'"),
        ({"default": '{"rows": 3}'}, "not among"),
        ({"default": '{"row": 1}'}, "Did you mean 'rows'"),
        ({"inputs": 'lambda shape, rng: shape["k"]'}, "shape key 'k'"),
        ({"body": 'shape["depth"]'}, "shape key 'depth'"),
        ({"body": 'config["row"]'}, "Did you mean 'rows'"),
        ({"body": "pass"}, "must return the callable"),
        ({"reference": "lambda a: 1 / 0"}, r"reference\(\) failed: ZeroDivisionError"),
        ({"reference": "lambda a: None"}, "must return a number"),
        ({"reference": "lambda a: a * np.nan"}, "only NaN"),
        ({"outputs": "[4]"}, "argument 4"),
        ({"before": "import no_such_module"}, "No module named 'no_such_module'"),
        ({"before": "import os; os.abort()"}, "SIGABRT while importing"),
        ({"before": "def broken(:"}, "k.py, line 4"),
        ({"before": "tw.tune('smm', '4x4x4')"}, "__main__"),
        ({"device": "'fpga'"}, "not one of tpu, cuda"),
    ],
)
def test_a_mistake_gets_one_message_and_stores_nothing(cluster, declare, change, words):
    source = declare(**change)
    with pytest.raises(tw.InputError, match=words):
        cluster.tune(source, "m=8")
    if "line" not in words:
        assert tw.best(source, server=cluster.address) == []


def test_an_unknown_function_is_named(cluster, declare):
    with pytest.raises(tw.InputError, match="Did you mean 'mine'"):
        cluster.tune(declare() + "r", "m=8")


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads a file's function in this process, and leaves no trace."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(text, function):
        (path := tmp_path / "newcomer.py").write_text(text)
        return load_file(path, function)

    yield load
    sys.modules.pop("newcomer", None)


@pytest.mark.parametrize("extra", ["triton", "jax"])
def test_an_import_that_an_extra_would_meet_names_it(load, monkeypatch, extra):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(tw.InputError, match=rf"pip install '\.\[{extra}\]'$"):
        load(f"import {extra}", "mine")


def test_a_jitted_function_is_told_from_the_one_that_launches_it(load):
    pytest.importorskip("triton")
    with pytest.raises(tw.InputError, match=r"launches it with @twt\.kernel\. Its kernels: mine"):
        load("from support.kernels.triton_library import advance, scanned as mine", "advance")


def test_a_shape_that_no_config_fits_has_no_answer_and_others_do(cluster, declare):
    small, large = cluster.tune(declare(constraints='["rows * 4 <= m"]'), "m=2/8")
    assert small.config is None and large.trials == 2
    assert cluster.notes == [
        "m=2: The space is empty: no config meets the constraint 'rows * 4 <= m'."
    ]


def test_a_default_that_does_not_fit_is_never_run(cluster, declare):
    [answer] = cluster.tune(declare(constraints='["rows > 1"]'), "m=8")
    assert answer.confirmed and answer.speedup is None
    assert {"rows": 1} not in [row["config"] for row in cluster.rows]


def test_shape_keys_take_the_kernels_letter_case(cluster, declare):
    source = declare(shape_defaults='{"dtype": "float64"}')
    [answer] = cluster.tune(source, ["M=8", "m=8,DTYPE=float64"], trials=1)
    assert answer.shape == {"m": 8, "dtype": "float64"}
    assert tw.best(source, "M=8", server=cluster.address) == [answer]


def test_an_input_that_the_kernel_changes_is_restored_before_every_call(cluster, declare):
    body = """
    def run(a):
        assert (np.diff(a) < 0).any()
        a.sort()
        return a
    return run
    """
    assert cluster.tune(declare(body), "m=100")[0].confirmed and not cluster.failed


def test_an_output_argument_is_poisoned_and_fenced(cluster, declare):
    body = """
    last = {1: 8, 2: 7, 4: 9}[config["rows"]]
    loop = f"for (int i = 0; i < {last}; i++) b[i] = -a[i % 8];"
    return tw.load_c(tw.compile_c("void f(double *a, double *b) {" + loop + "}"), "f")
    """
    inputs = "lambda shape, rng: (rng.standard_normal(8), np.empty(8))"
    cluster.tune(declare(body, inputs=inputs, outputs="[1]", reference="np.negative"), "m=8")
    messages = {row["config"]["rows"]: row["message"] for row in cluster.failed}
    assert "never written" in messages[2] and "outside the bounds of argument 1" in messages[4]
    assert 1 not in messages


def test_values_keep_their_types_all_the_way(cluster, declare):
    values = [1, 1.0, True, "1", -(2**63), 1e-9, "it's \N{SNOWMAN}"]
    cluster.tune(declare(space=repr({"rows": values})), "m=8")
    assert [repr(row["config"]["rows"]) for row in cluster.searched] == list(map(repr, values))


def test_helpers_and_data_travel_with_the_kernel_and_change_its_version(cluster, declare, tmp_path):
    (tmp_path / "helper.py").write_text("from numpy import sort\n")
    (tmp_path / "size.txt").write_text("8")
    inputs = "lambda shape, rng: rng.random(int(open('size.txt').read()))"
    source = declare("return helper.sort", "import helper", inputs=inputs, sources="['size.txt']")
    [first] = cluster.tune(source, "m=1", trials=1)
    (tmp_path / "size.txt").write_text("9")
    assert tw.best(source, server=cluster.address) == []
    [second] = cluster.tune(source, "m=1", trials=1)
    assert first.confirmed and len(cluster.searched) == 1
    assert second.kernel_version != first.kernel_version
    assert tw.best("mine", "m=1", server=cluster.address) == [second]


def test_a_space_too_large_to_list_is_searched(cluster, declare):
    space = "{f'p{i}': range(1, 11) for i in range(12)}"
    source = declare(
        space=space, default="{f'p{i}': 1 for i in range(12)}", constraints="['p0 * p1 <= m']"
    )
    [answer] = cluster.tune(source, "m=8", trials=30, strategy="model")
    assert answer.trials == len(cluster.searched) == 30
    assert all(row["config"]["p0"] * row["config"]["p1"] <= 8 for row in cluster.searched)


def test_a_process_wide_setting_holds_for_the_config_that_made_it(cluster, declare):
    body = """
    setting["rows"] = config["rows"]
    return lambda a: (setting["rows"] == 4 or time.sleep(0.001), np.sort(a))[1]
    """
    [answer] = cluster.tune(declare(body, "import time; setting = {}"), "m=8")
    assert answer.config == {"rows": 4} and answer.speedup > 2


def test_drawn_scalars_and_arrays_in_lists_are_checked_and_restored(cluster, declare):
    body = """
    memo = []
    def run(alpha, parts):
        assert (np.diff(parts[1]) < 0).any()
        parts[1].sort()
        memo[1:] = [alpha * parts[1]]
        return memo[0 if config["rows"] == 4 else -1]
    return run
    """
    inputs = "lambda shape, rng: (rng.random(), [rng.random(3), rng.random(50)])"
    reference = "lambda alpha, parts: alpha * np.sort(parts[1])"
    cluster.tune(declare(body, inputs=inputs, reference=reference), "m=1")
    assert [(r["config"], r["status"]) for r in cluster.failed] == [({"rows": 4}, "wrong_result")]


def test_outputs_come_in_the_declared_order_and_may_be_single_numbers(cluster, declare):
    body = """
    def run(a, least, most):
        least[0], most[0] = a.min(), a.max()
    return run
    """
    inputs = "lambda shape, rng: (rng.random(9), np.empty(1), np.empty(1))"
    source = declare(
        body, inputs=inputs, outputs="[2, 1]", reference="lambda a: (a.max(), a.min())"
    )
    assert cluster.tune(source, "m=1")[0].confirmed and not cluster.failed


def test_torch_inputs_may_need_gradients_be_expanded_or_be_sparse(cluster, declare):
    before = """
import torch
def inputs(shape, rng):
    x, row = torch.from_numpy(rng.random((4, 4))), torch.from_numpy(rng.random(4))
    return x.requires_grad_(), row.expand(4, 4), torch.eye(4).double().to_sparse()
def backward(x, rows, eye):
    return torch.autograd.grad((eye @ (x * x * rows)).sum(), x)[0]
"""
    source = declare("return backward", before, inputs="inputs", reference="backward")
    assert cluster.tune(source, "m=1", trials=2)[0].confirmed and not cluster.failed
