"""Real Triton kernels on the GPU's double: launched, benchmarked, autotuned and tuned."""

import json

import pytest
import torch

from support.gpu.triton_side import modelled_us

triton = pytest.importorskip("triton")
import triton.language as tl  # noqa: E402


@triton.jit
def block_sums(x, out, BLOCK: tl.constexpr):
    values = tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
    tl.store(out + tl.program_id(0), tl.sum(values) + values.max())


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))


def test_launches_are_run_captured_and_timed(device):
    x, out = torch.ones(64, device="cuda"), torch.zeros(4, device="cuda")

    def call():
        block_sums[(4,)](x, out, 16)

    call()
    assert out.tolist() == [17] * 4
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        call()
    for value in (2, 1):
        x.fill_(value)
        graph.replay()
        assert out.tolist() == [17 * value] * 4
    with pytest.raises(ValueError, match="cpu tensor"):
        block_sums[(4,)](torch.ones(64), out, 16)
    us = modelled_us(4, 4, 3)
    assert us < 1e3 * triton.testing.do_bench_cudagraph(call, rep=1) < us + 1
    assert us < 1e3 * triton.testing.do_bench(call, warmup=1, rep=5) < us + 4

    # The second config is compiled after the interpreter has run.
    configs = [triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 64})]
    tuner = triton.autotune(configs, [])(block_sums)
    tuner[lambda meta: (64 // meta["BLOCK"],)](x, out)
    assert tuner.best_config is configs[1] and out[0].item() == 65


KERNEL = """
import os
import torch, triton, triton.language as tl
from tilewright import triton as twt

def note(cache_hit, **_):
    with open(LOG, "a") as log:
        print("timer" if os.environ.get("CUDA_VISIBLE_DEVICES") else "builder", cache_hit, file=log)

triton.knobs.compilation.listener = note

@triton.jit
def doubling(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at))

@twt.kernel(
    doubling,
    space={"BLOCK": [32, 128, 256]},
    default={"BLOCK": 32},
    inputs=lambda shape, rng: tuple(torch.randn(shape["n"], device="cuda") for _ in range(2)),
    outputs=[1],
    reference=lambda x: 2 * x,
    baseline=lambda x: x + x,
)
def double(kernel, x, out):
    kernel[(len(x) // kernel.config["BLOCK"],)](x, out)  # 256 leaves a tail.
"""


def test_tune_from_the_builder_to_the_baseline(inline, gpu, tmp_path):
    log = tmp_path / "compiles"
    (tmp_path / "k.py").write_text(f"LOG = {str(log)!r}\n{KERNEL}")
    options = "--shape", "n=384", "--timing", "graph", "--strategy", "exhaustive", "--builders", 1
    [answer] = inline.json("tune", f"{tmp_path / 'k.py'}:double", *options, "--no-ray")
    assert (answer["config"], answer["confirmed"]) == ({"BLOCK": 128}, True)
    assert answer["timing"] == "graph-warm" and answer["baseline_ns"]
    assert answer["median_ns"] / 1e3 == pytest.approx(modelled_us(3, 4, 3) + 0.6, rel=0.1)
    failed = [row for row in inline.results() if row["status"] != "ok"]
    assert [(json.loads(row["config"]), row["status"]) for row in failed] == [
        ({"BLOCK": 256}, "wrong_result")
    ]
    assert set(log.read_text().splitlines()) == {"builder False", "timer True"}
