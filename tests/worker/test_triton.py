"""Triton kernels without a GPU: the real compiler, a second process, and the interpreter."""

import itertools
import json
import os
import random
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

import tilewright as tw
from support import KERNELS, ROOT, gpu
from tilewright import triton as twt
from tilewright._workflows.kernel_source import KernelSource
from tilewright_core import sampling
from tilewright_core.kernel import default_for, space_for
from tilewright_core.target import Target
from tilewright_worker.backends.torch_gpu import Gpu
from tilewright_worker.child import loading
from tilewright_worker.child.checking.workload import Workload
from tilewright_worker.child.watched_config import WatchedConfig
from tilewright_worker.devices import accelerators
from tilewright_worker.frontends.gpu import impersonate
from tilewright_worker.frontends.triton.stand_ins import stand_ins

triton = pytest.importorskip("triton")

H100 = Target.parse("cuda:90")
SMALL = KERNELS / "triton_small.py"
MOE = f"{ROOT}/examples/triton_moe.py:moe"
SUMS = f"{ROOT}/examples/triton_autotuned.py:column_sums"
MOE_SHAPE = {"tokens": 37, "n": 48, "k": 80, "experts": 5, "top_k": 2}
MATMUL_SHAPE = {"m": 1, "n": 48, "k": 272, "dtype": "float16", "layout": "nt"}
N = {"n": 100}


@cache
def load(name):
    path, _, entry = name.rpartition(":")
    return loading.load_file(Path(path), entry) if path else loading.load_built_in(entry)[0]


@pytest.fixture(scope="module")
def small():
    return type("Small", (), load(f"{SMALL}:plain").build.__wrapped__.__globals__.copy())


def configs_of(kernel, shape, target=H100):
    space = space_for(kernel, shape, target)
    return [space.config(row) for row in sampling.pool(space).rows]


def elsewhere(jobs, **env):
    done = subprocess.run(
        [sys.executable, KERNELS / "triton_timing_side.py"],
        input=json.dumps(jobs),
        env=os.environ | env | {"PYTHONPATH": str(ROOT / "tests")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.system
def test_results_are_right_in_the_interpreter():
    cases = [(MOE, MOE_SHAPE), (MOE, MOE_SHAPE | {"tokens": 1})]
    cases += [(SUMS, {"m": 130, "n": 70}), (SUMS, {"m": 128, "n": 128}), (f"{SMALL}:zeroed", N)]
    for m, n, k, dtype, layout in [
        (64, 32, 64, "float16", "nn"),
        (83, 37, 50, "float16", "nt"),
        (1, 70, 129, "float32", "tn"),
        (100, 17, 7, "float32", "tt"),
    ]:
        cases.append(("triton-matmul", {"m": m, "n": n, "k": k, "dtype": dtype, "layout": layout}))
    jobs = []
    for name, shape in cases:
        configs = configs_of(load(name), shape)
        for config in random.Random(0).sample(configs, min(3, len(configs))):
            jobs.append({"kernel": name, "shape": shape, "config": config})
    for split_k, group_m, k in [(2, 4, 64), (4, 1, 75), (16, 4, 40)]:
        config = dict.fromkeys(["block_m", "block_n", "block_k"], 16)
        config |= {"split_k": split_k, "group_m": group_m}
        shape = MATMUL_SHAPE | {"m": 70, "n": 20, "k": k}
        jobs.append({"kernel": "triton-matmul", "shape": shape, "config": config})
    # Padding for both inputs, for both transposed, and for B alone.
    for k, layout in [(141, "nn"), (141, "tt"), (48, "nn")]:
        config = dict.fromkeys(["block_m", "block_n", "block_k"], 32) | {"split_k": 1, "group_m": 1}
        shape = MATMUL_SHAPE | {"m": 35, "n": 21, "k": k, "layout": layout}
        jobs.append({"kernel": "triton-matmul", "shape": shape, "config": config, "padded": True})
    # A library launches this one itself, and no decorator stands between it and the interpreter.
    handed_on = f"{KERNELS}/triton_library.py:handed_on"
    jobs.append({"kernel": handed_on, "shape": {}, "config": {"BLOCK": 16}})
    # Only the first of these has the hook that clears the output.
    for config in configs_of(load(f"{SMALL}:hooked"), N):
        jobs.append({"kernel": f"{SMALL}:hooked", "shape": N, "config": config})
    assert elsewhere(jobs, TRITON_INTERPRET="1") == ["ok"] * (len(jobs) - 1) + ["wrong_result"]


@pytest.mark.parametrize("target", ["cuda:90", "hip:gfx942"])
@pytest.mark.system
def test_a_launch_in_another_process_is_a_cache_hit(target, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "users"))
    jobs, where = [], Target.parse(target)
    for name, shape in [
        (SUMS, {"m": 130, "n": 64}),
        (MOE, MOE_SHAPE),
        ("triton-matmul", MATMUL_SHAPE),
        (f"{SMALL}:plain", {"n": 2**21}),
    ]:
        kernel = load(name)
        config = default_for(kernel, shape, where, space_for(kernel, shape, where))
        binary = kernel.compile(shape, config, where).decode()
        jobs.append(
            {"kernel": name, "shape": shape, "config": config, "binary": binary, "target": target}
        )
    # A binary built for a length that 16 divides would be wrong for this one.
    jobs.append(jobs[-1] | {"shape": {"n": 101}})
    jobs.append(jobs[-1] | {"kernel": f"{SMALL}:hoard", "config": load(f"{SMALL}:hoard").default})
    jobs = jobs if where.kind == "cuda" else jobs[:-1]
    (scratch := tmp_path / "scratch").mkdir()
    outcomes = elsewhere(jobs, TMPDIR=str(scratch))
    suited, (unsuited, *spilling) = outcomes[:4], outcomes[4:]
    for job, notes in zip(jobs, suited, strict=False):
        assert notes["hits"] == [True] and len(notes["grids"]) == 2
        assert notes["loaded"][0] in job["binary"]
    assert suited[0]["grids"][0] == [5, 1, 1]
    assert unsuited["hits"] == [False]
    # What was compiled at the launch is screened too, and no longer stands for its binary's twins.
    assert "num_stages" in unsuited["reads"] and "num_stages" not in suited[-1]["reads"]
    assert all("registers" in notes["invalid"] for notes in spilling)
    assert not (tmp_path / "users").exists() and not list(scratch.glob("triton*"))


@pytest.mark.system
@pytest.mark.parametrize("target", ["cuda:90", "hip:gfx942"])
def test_one_binary_gives_equal_bytes_from_any_folder(target, small, tmp_path):
    (copy := tmp_path / "moved.py").write_text(SMALL.read_text())
    where, default = Target.parse(target), small.DEFAULT
    first = small.plain.compile(N, default, where)
    assert load(f"{copy}:plain").compile(N, default | {"num_stages": 3}, where) == first
    assert small.plain.compile(N, default | {"num_warps": 2}, where) != first
    small.plain.build(N, WatchedConfig(default, reads := set()), first)
    assert reads == {"BLOCK", "num_warps"}


def test_configs_that_cannot_run_are_invalid_with_the_reason(small):
    big = {"block_m": 64, "block_n": 64, "block_k": 128, "split_k": 1, "group_m": 1}
    square = MATMUL_SHAPE | {"m": 64, "n": 64, "k": 2048}
    for kernel, shape, config, target, reason in [
        (small.plain, N, small.DEFAULT | {"num_warps": 64}, "cuda:90", "2,048 threads"),
        (small.plain, N, small.DEFAULT | {"num_warps": 3}, "cuda:90", "power of 2, not 3"),
        (small.plain, N, small.DEFAULT | {"kpack": 2}, "cuda:90", "no option kpack on cuda"),
        (small.plain, N, small.DEFAULT | {"maxnreg": 64}, "hip:gfx942", "no option maxnreg"),
        (small.plain, N, small.DEFAULT | {"BLOCK": 16}, "cuda:90", "under a warp"),
        (small.plain, N, small.DEFAULT | {"BLOCK": 2**17}, "cuda:90", "BLOCK is too long"),
        (small.pruned, N, configs_of(small.pruned, N)[1], "cuda:90", "early_config_prune"),
        (small.hoard, N, small.HOARD, "cuda:90", "registers"),
        (load("triton-matmul"), square, big | {"num_stages": 9}, "cuda:90", "shared.*232,448"),
        (load("triton-matmul"), square, big | {"num_stages": 4}, "hip:gfx942", "shared.*65,536"),
    ]:
        with pytest.raises(tw.InvalidConfig, match=reason):
            kernel.compile(shape, config, Target.parse(target))


@pytest.mark.filterwarnings("ignore:The store does not hold")
def test_the_space_is_exactly_the_autotuners_list(small):
    product = list(itertools.product([2**i for i in range(5, 15)], [1, 2, 4, 8], range(1, 9)))
    listed = [
        triton.Config({"BLOCK": block}, warps, stages, maxnreg=None if stages % 2 else 128)
        for block, warps, stages in random.Random(0).sample(product, 150)
    ]
    kernel = small.autotuned(listed)
    winners = enumerate(configs_of(kernel, N))
    answers = [tw.Answer("k", "", "", "", "", {"n": n}, c, confirmed=True) for n, c in winners]
    assert len(answers) == 150
    assert {str(c) for c in twt.configs(answers)} == {str(c) for c in listed}
    assert kernel.default["BLOCK"] == listed[0].kwargs["BLOCK"]


def test_a_launch_function_written_for_gpu_tensors_compiles(small):
    def launch(kernel, x, out):
        assert x.is_cuda and x.to("cuda:0").is_cuda and x.cuda().device == x.device
        assert x.device == triton.runtime.driver.active.get_active_torch_device()

        class Backward(torch.autograd.Function):
            forward = staticmethod(lambda context, x: x.clone())

            @staticmethod
            def backward(context, gradient):
                with torch.cuda.device(gradient.device.index):
                    small.launch(kernel, gradient, torch.empty(len(x), device=torch.device("cuda")))

        Backward.apply(x.requires_grad_()).backward(out)

    declare = twt.kernel(small.add_one, space=small.SPACE, default=small.DEFAULT, **small.SETTINGS)
    binary = declare(launch).compile(N, small.DEFAULT, H100)
    assert binary == small.plain.compile(N, small.DEFAULT, H100)
    assert not torch.empty(1).is_cuda


@pytest.mark.parametrize("n", [100, 2**20 + 16])
def test_stand_ins_lie_in_memory_as_the_timed_arguments_do(n):
    def inputs(shape, rng):
        whole, there = rng.standard_normal(n + 3, np.float32), torch.randn(n, 2, device="cuda")
        lone = rng.standard_normal(n + 1, np.float32)[1:]
        return whole[:n], whole[3:], lone, there.T, there[1:, 1], rng.random((n, 2))[:, 0]

    def layout(given):
        a, b, _, d, e, _ = given
        places = [(x.device, x.dtype, x.shape, x.stride(), x.data_ptr() % 16) for x in given]
        return places, b.data_ptr() - a.data_ptr(), e.data_ptr() - d.data_ptr()

    declared = replace(load(f"{SMALL}:plain"), inputs=inputs, reference=lambda *x: x[0], outputs=())
    with gpu.installed():
        timed = layout(Workload(declared, {}, Gpu(H100)).bind(lambda *given: given, 0)())
    with impersonate(H100):
        assert layout(stand_ins(inputs, {}, H100)) == timed and timed[1:] == (12, 12)


def test_a_declared_kernel_is_found_in_its_file():
    source = KernelSource.of(load(SUMS))
    assert source.entry == "column_sums" and source.bundle
    assert KernelSource.of(load("triton-matmul")).entry == "triton-matmul"


def test_mistakes_in_a_declaration_are_named(small):
    one = [triton.Config({"BLOCK": 32})]

    def compiled(launch, **config):
        space = {key: [value] for key, value in config.items()}
        declare = twt.kernel(small.add_one, space=space, default=config, **small.SETTINGS)
        declare(launch).compile(N, config, H100)

    for mistake, message in [
        (lambda: twt.kernel(print, **small.SETTINGS), "under @triton.jit"),
        (lambda: twt.kernel(small.add_one, **small.SETTINGS), "give space="),
        (lambda: twt.kernel(small.add_one, space=small.SPACE, **small.SETTINGS), "give default="),
        (lambda: small.autotuned(one, post_hook=print), "only while it benchmarks"),
        (lambda: small.autotuned([*one, triton.Config({})]), "set BLOCK, and some do not"),
        (lambda: small.autotuned([triton.Config({"BLOCK": print})]), "use an int"),
        (lambda: compiled(small.launch, BLOCK=32, num_warp=2), "Did you mean 'num_warps'"),
        (lambda: compiled(small.launch, BLOK=32), "missing .*BLOCK"),
        (lambda: compiled(lambda k, x, y: k[1,](x, y, 1, 64), BLOCK=32), "passes BLOCK"),
        (lambda: compiled(lambda k, x, y: k(x, y, 1), BLOCK=32), "needs a grid"),
        (lambda: compiled(lambda k, x, y: int(x.repeat(2**15).argmax()), BLOCK=32), "no GPU"),
        (lambda: compiled(lambda k, x, y: k[4](x, y, 1), BLOCK=32), "tuple .* not 4"),
        (lambda: compiled(lambda k, x, y: k[lambda m: m["n"]](x, y, 7), BLOCK=32), "not 7"),
        (lambda: compiled(lambda k, x, y: small.add_one[1,](x, y, 1, 64), BLOCK=32), "nothing"),
    ]:
        with pytest.raises(tw.InputError, match=message):
            mistake()
    with pytest.raises(tw.InputError, match="cannot compile for cuda:91"):
        small.plain.compile(N, small.DEFAULT, Target.parse("cuda:91"))


@pytest.mark.device
@pytest.mark.skipif(
    not any(slot.target.kind in ("cuda", "hip") for slot in accelerators.slots()),
    reason="needs a GPU",
)
@pytest.mark.parametrize(
    ("kernel", "shape"),
    [
        ("triton-matmul", "16x512x4096"),
        (SUMS, "m=1000,n=500"),
        (MOE, "tokens=64,n=256,k=256"),
    ],
    ids=["matmul", "sums", "moe"],
)
def test_it_tunes_on_a_gpu(kernel, shape, tmp_path):
    [answer] = tw.tune(kernel, shape, trials=8, db=tmp_path / "a.db", ray=False)
    assert answer.confirmed and answer.timing == "events-cold-l2"
