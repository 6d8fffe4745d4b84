"""`pallas-matmul` and the TPU compile stage: interpreted, and compiled with no TPU."""

import os
import subprocess
import sys
from functools import partial
from importlib.util import find_spec

import pytest

import tilewright as tw
from support import kernel
from tilewright_core import sampling
from tilewright_core.kernel import space_for
from tilewright_worker.backends import open_backend
from tilewright_worker.child.checking.workload import Workload
from tilewright_worker.devices import accelerators
from tilewright_worker.kernels.pallas_matmul import pallas_matmul
from tilewright_worker.sandbox.faults import Fault

os.environ["JAX_PLATFORMS"] = "cpu"

ARCHES = ["v4", "v5e", "v5p", "v6e"]
HAS_TPU = any(slot.target.kind == "tpu" for slot in accelerators.slots())
needs_jax = pytest.mark.skipif(not find_spec("jax"), reason="jax is not installed")
needs_libtpu = pytest.mark.skipif(not find_spec("libtpu"), reason="libtpu is not installed")


def shape_of(m, n, k, dtype="bfloat16"):
    return {"m": m, "n": n, "k": k, "dtype": dtype}


def blocks(m, n, k):
    return {"block_m": m, "block_n": n, "block_k": k}


def configs(shape, arch):
    space = space_for(pallas_matmul, shape, tw.Target("tpu", arch=arch))
    return [space.config(row) for row in sampling.pool(space).rows]


def check(shape, function):
    workload = Workload(pallas_matmul, shape, open_backend(pallas_matmul, tw.Target("cpu")))
    for case in (0, 1):
        workload.check(workload.bind(function, case), case)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (7, 130, 257), (1000, 5000, 300), (8192,) * 3])
def test_every_config_keeps_the_tiling_rules_and_the_default_is_one(sizes, dtype):
    shape = shape_of(*sizes, dtype)
    for arch in ARCHES:
        listed = configs(shape, arch)
        assert pallas_matmul.default(shape, tw.Target("tpu", arch=arch)) in listed
        for config in listed:
            for key, tile in (("m", 8), ("n", 128), ("k", 128)):
                assert config[f"block_{key}"] % tile == 0 or config[f"block_{key}"] == shape[key]


def test_a_larger_vmem_admits_larger_blocks():
    shape, large = shape_of(8192, 8192, 8192), blocks(2048, 2048, 512)
    assert [large in configs(shape, arch) for arch in ARCHES] == [False, True, True, True]


@pytest.mark.parametrize("wrong", [{"m": 0}, {"k": 1.5}, {"dtype": "float16"}, {"batch": 2}])
def test_a_bad_shape_is_explained(wrong):
    with pytest.raises(tw.InputError, match=next(iter(wrong))):
        configs(shape_of(8, 8, 8) | wrong, "v5e")


def test_it_is_declared_without_jax():
    code = (
        "import sys, tilewright as tw\n"
        "from tilewright_worker.kernels.pallas_matmul import pallas_matmul as k\n"
        "from tilewright_core.kernel import space_for\n"
        "space_for(k, dict(m=8, n=8, k=8, dtype='float32'), tw.Target('tpu', arch='v4'))\n"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(HAS_TPU, reason="there is a TPU")
@pytest.mark.system
def test_without_a_tpu_it_says_that_it_needs_one(inline):
    said = inline("tune", "pallas-matmul", "--shape", "8x8x8", "--no-ray", "--workers", 1, status=2)
    assert "tpu" in said.stderr.lower() and not inline.results("1")


@needs_jax
@pytest.mark.parametrize(
    ("shape", "config"),
    [
        (shape_of(32, 256, 384), blocks(16, 128, 128)),
        (shape_of(33, 130, 300), blocks(16, 128, 128)),
        (shape_of(7, 130, 257, "float32"), blocks(7, 128, 256)),
        (shape_of(40, 77, 100, "float32"), blocks(32, 77, 100)),
        (shape_of(1, 1, 1), blocks(1, 1, 1)),
    ],
)
def test_the_interpreter_gives_the_right_product(shape, config):
    """It pads blocks with NaN, so anything read past an edge would show."""
    import jax

    from tilewright.jax import pallas_matmul as matmul

    assert config in configs(shape, "v5e")
    check(shape, jax.jit(partial(matmul, **config, interpret=True)))


@needs_jax
def test_a_skipped_tail_would_be_caught():
    with pytest.raises(Fault, match="is wrong in"):
        check(shape_of(33, 130, 300), lambda a, b: a[:, :256] @ b[:256])


@needs_libtpu
@pytest.mark.system
def test_it_compiles_for_every_generation():
    """In a process of its own, so that libtpu and its settings stay out of this one."""
    code = f"""
import json, tilewright as tw
from tilewright_worker.kernels.pallas_matmul import pallas_matmul as k
for arch in {ARCHES}:
    for dtype in ("bfloat16", "float32"):
        shape = dict(m=33, n=130, k=300, dtype=dtype)
        binary = k.compile(shape, {blocks(16, 128, 128)}, tw.Target("tpu", arch=arch))
        label, _, executable = binary.partition(b"\\n")
        assert len(executable) > 10_000
    print(json.loads(label)["device"])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["TPU v4", "TPU v5 lite", "TPU v5", "TPU v6 lite"], (
        done.stderr
    )


@needs_libtpu
@pytest.mark.system
def test_builders_side_by_side_reject_illegal_blocks_and_vmem_overflow(inline):
    options = ["--target", "tpu:v5e", "--shape", "m=8192", "--builders", 2]
    outcomes = inline.json("compile", kernel("jax_pallas:doubled"), *options)
    by_rows = {outcome["config"]["rows"]: outcome for outcome in outcomes}
    assert [by_rows[rows]["status"] for rows in (8, 12, 2048)] == ["ok", "invalid", "invalid"]
    assert "divisible by 8 and 128" in by_rows[12]["message"]
    assert "vmem" in by_rows[2048]["message"].lower()


@pytest.mark.device
@pytest.mark.skipif(not HAS_TPU, reason="needs a TPU")
def test_it_tunes_on_a_tpu_from_its_builders_binaries(cli):
    shapes = ["--shape", "1024x1024x1024", "--shape", "m=300,n=1000,k=700,dtype=float32"]
    strict = {"PYTHONWARNINGS": "error:The binary"}
    answers = cli.json("tune", "pallas-matmul", *shapes, "--trials", 6, "--no-ray", env=strict)
    assert all(answer["confirmed"] for answer in answers)
    assert {row["status"] for row in cli.results()} <= {"ok", "invalid"}
