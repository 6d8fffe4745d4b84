"""The space of `triton-matmul`, and the processes that run Triton kernels."""

import itertools

import pytest

import tilewright as tw
from support import query
from support.cores import own_slot
from support.serving import serving
from tilewright_core import sampling
from tilewright_core.kernel import default_for, space_for
from tilewright_core.target import Target

pytest.importorskip("triton")

from tilewright_worker.kernels.triton_matmul import triton_matmul


@pytest.mark.system
def test_the_interpreter_is_never_timed(tmp_path):
    (tmp_path / "k.py").write_text(
        "import numpy as np, tilewright as tw, triton\n"
        "@tw.kernel(space={'x': [1]}, default={'x': 1}, inputs=lambda s, r: r.random(3),\n"
        "           reference=np.sort)\n"
        "def k(shape, config): return np.sort\n"
    )
    with (
        serving(tmp_path / "a.db", [own_slot()], [{"TRITON_INTERPRET": "1"}]) as server,
        pytest.raises(tw.InputError, match="never timed"),
    ):
        tw.tune(f"{tmp_path}/k.py:k", "m=1", server=server.address)
    assert not query(tmp_path / "a.db", "SELECT * FROM results")


@pytest.mark.system
def test_the_command_compiles_it(inline):
    options = ["--target", "cuda:90", "--shape", "16x32x512", "--trials", 2, "--builders", 1]
    outcomes = inline.json("compile", "triton-matmul", *options)
    assert [one["status"] for one in outcomes] == ["ok"] * 2
    assert all(one["registers"] > 8 and one["shared_bytes"] > 1024 for one in outcomes)


@pytest.mark.parametrize("target", ["cuda:75", "cuda:90", "hip:gfx942", "hip:gfx1100"])
def test_the_default_is_always_in_the_space(target):
    where, sizes = Target.parse(target), [1, 17, 100, 257, 4096, 30000]
    for m, n, k, dtype in itertools.product(sizes, sizes, [1, 4096], ["float16", "float32"]):
        shape = {"m": m, "n": n, "k": k, "dtype": dtype, "layout": "nn"}
        space = space_for(triton_matmul, shape, where)
        assert space.allows(default_for(triton_matmul, shape, where, space)), shape


def test_the_space_has_the_large_tiles_of_tritons_tutorial_and_of_inductor():
    shape = {"m": 4096, "n": 4096, "k": 4096, "dtype": "float16", "layout": "nn"}
    space = space_for(triton_matmul, shape, where := Target.parse("cuda:90"))
    names = ("block_m", "block_n", "block_k", "num_stages", "num_warps")
    listed = [(128, 256, 64, 3, 8), (128, 256, 64, 4, 8), (64, 256, 32, 4, 4), (128, 128, 64, 5, 8)]
    configs = [dict(zip(names, row, strict=True), split_k=1, group_m=8) for row in listed]
    assert all(map(space.allows, configs))
    assert default_for(triton_matmul, shape, where, space) == configs[0]


def test_k_is_split_only_when_there_are_few_tiles():
    def splits(m):
        shape = {"m": m, "n": 4096, "k": 4096, "dtype": "float16", "layout": "nn"}
        space = space_for(triton_matmul, shape, Target.parse("cuda:90"))
        return {space.config(row)["split_k"] for row in sampling.pool(space).rows}

    assert splits(4096) == {1} and splits(16) == {1, 2, 4, 8, 16}
