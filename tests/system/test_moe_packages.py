"""vLLM's and SGLang's own kernels, launchers and loaders. `make test-moe` installs them."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest

import tilewright as tw
from support.gpu.triton_side import Launcher
from support.moe_models import AWQ, DEEPSEEK, MIXTRAL, QWEN2, QWEN3, saved
from tilewright_core.kernel import default_for, space_for
from tilewright_core.target import Target
from tilewright_worker.backends.torch_gpu import Gpu
from tilewright_worker.child.checking.workload import Workload
from tilewright_worker.frontends.gpu import impersonate
from tilewright_worker.sandbox.faults import Fault

pytestmark = pytest.mark.system
if not (find_spec("vllm") and find_spec("sglang")):
    pytest.skip("needs vllm and sglang: run `make test-moe`", allow_module_level=True)

from tilewright_worker.kernels.moe import declare, packages  # noqa: E402
from tilewright_worker.kernels.moe.layer import ExpertLayer  # noqa: E402

H100 = Target.parse("cuda:90")
PACKAGES = {"vllm": packages.Vllm, "sglang": packages.Sglang}
VARIABLES = {"vllm": "VLLM_TUNED_CONFIG_FOLDER", "sglang": "SGLANG_MOE_CONFIG_DIR"}
both = pytest.mark.parametrize("name", PACKAGES)


@pytest.fixture
def device(device, monkeypatch):
    """The interpreter cannot run the instructions with which SGLang overlaps launches."""
    from triton.language.core import builtin

    nothing = builtin(lambda _semantic=None: None).__wrapped__
    nothing.__triton_builtin__ = True
    for name in ("gdc_wait", "gdc_launch_dependents"):
        monkeypatch.setattr(f"triton.language.extra.cuda.{name}", nothing)
    return device


def todays(name, shape):
    """Through the package's own look-up, which has yet to remember anything."""
    package = PACKAGES[name]()
    shape = declare.declared(name, package).shape_defaults | shape
    return package.today(ExpertLayer.of(shape, package.packs_n))


@both
@pytest.mark.parametrize(
    ("config", "tp", "dtype"),
    [
        *((config, 4, "auto") for config in (MIXTRAL, QWEN2, QWEN3, AWQ)),
        *((MIXTRAL, 2, dtype) for dtype in ("fp8", "int8_w8a16")),
        (DEEPSEEK, 8, "auto"),
    ],
)
def test_the_package_loads_a_table_of_that_name(name, config, tp, dtype, tmp_path, monkeypatch):
    options = {"package": name, "tp": tp, "dtype": dtype, "target": "cuda:90"}
    table = tw.tune_moe(saved(config, tmp_path), dry_run=True, **options)
    (folder := tmp_path / ("configs/triton_0_0_0" * (name == "sglang"))).mkdir(
        parents=True, exist_ok=True
    )
    marked = {"BLOCK_SIZE_M": 5, "BLOCK_SIZE_N": 6, "BLOCK_SIZE_K": 7}
    (folder / table.file_name).write_text(json.dumps({"1": marked}))
    monkeypatch.setenv(VARIABLES[name], str(tmp_path))
    with impersonate(H100):
        assert todays(name, table.layer | {"tokens": 8}) == marked


@both
@pytest.mark.parametrize(("config", "tp"), [(MIXTRAL, 2), (QWEN3, 1), (AWQ, 2), (DEEPSEEK, 8)])
def test_the_real_kernel_compiles_for_hopper(name, config, tp, tmp_path):
    options = {"package": name, "tp": tp, "batch_sizes": [1, 4096], "builders": 1}
    table = tw.tune_moe(saved(config, tmp_path), target="cuda:90", **options)
    assert [(one.status, one.message) for one in table.compiled] == [("ok", "")] * 2
    assert all(one.registers for one in table.compiled)
    if config is MIXTRAL:  # Both ship a table for it, which is what there is to beat.
        shipped = Path(find_spec(name).origin).parent.rglob(table.file_name)
        entries = [json.loads(path.read_text())["4096"] for path in shipped]
        assert any(table.compiled[1].config.items() <= entry.items() for entry in entries)


SMALL = {"tokens": 19, "experts": 5, "top_k": 2, "n": 64, "k": 128, "activations": "float16"}


@both
@pytest.mark.parametrize(
    "kind",
    [
        {"dtype": "float16"},
        {"dtype": "float16", "tokens": 1, "experts": 13, "shared": 1},
        {"dtype": "fp8_w8a8"},
        {"dtype": "fp8_w8a8", "per_channel_quant": True},
        {"dtype": "fp8_w8a8", "block_n": 64, "block_k": 64},
        {"dtype": "int8_w8a16"},
        {"dtype": "int8_w8a16", "block_k": 32},
        {"dtype": "int4_w4a16", "block_k": 32},
        {"dtype": "int8_w8a8"},
        {"dtype": "int8_w8a8", "block_n": 64, "block_k": 64},
    ],
    ids=lambda kind: "-".join(map(str, kind.values())),
)
def test_the_real_kernel_agrees_with_the_reference(name, kind, device):
    if (name, kind["dtype"]) == ("vllm", "int8_w8a8"):
        pytest.skip("vLLM has no such table")
    assert_right(name, SMALL | kind)


def test_a_tile_that_spans_two_scales_is_caught(device):
    with pytest.raises(Fault, match="wrong"):
        assert_right("sglang", SMALL | {"dtype": "fp8_w8a8", "block_n": 64, "block_k": 32})


def assert_right(name, shape):
    kernel = declare.declared(name, PACKAGES[name]())
    shape = kernel.shape_defaults | shape
    config = default_for(kernel, shape, H100, space_for(kernel, shape, H100))
    config |= {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 64}
    workload = Workload(kernel, shape, Gpu(H100))
    workload.check(workload.bind(kernel(shape, config), 0), 0)


def test_sglangs_second_product_keeps_its_own_table(device, tmp_path, monkeypatch):
    (folder := tmp_path / "configs/triton_0_0_0").mkdir(parents=True)
    own = {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 32, "GROUP_SIZE_M": 1}
    name = "E=5,N=64,device_name=Tilewright_Test_GPU,dtype=fp8_w8a8,block_shape=[64, 64]_down.json"
    (folder / name).write_text(json.dumps({"1": own | {"USE_TMA": True}}))
    monkeypatch.setenv(VARIABLES["sglang"], str(tmp_path))
    tiles, call = [], Launcher.__call__

    def noting(self, *args):
        named = dict(zip(self._jit.arg_names, args[9:], strict=True))
        tiles.append((named["BLOCK_SIZE_M"], named["BLOCK_SIZE_N"], named["a_desc"] is not None))
        call(self, *args)

    monkeypatch.setattr(Launcher, "__call__", noting)
    assert_right("sglang", SMALL | {"dtype": "fp8_w8a8", "block_n": 64, "block_k": 64})
    assert tiles == [(16, 64, False), (16, 32, True)]


@both
def test_from_a_config_to_a_table_that_the_package_loads(name, inline, gpu, tmp_path, monkeypatch):
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_local_experts": 4}
    path, out = saved(MIXTRAL | sizes | {"torch_dtype": "float16"}, tmp_path), tmp_path / "tuned"
    options = "--package", name, "--tp", 2, "--batch-sizes", "2", "--partial", "--trials", 4
    done = inline.json("moe", path, "--out", out, *options, "--builders", 1, "--no-ray")
    assert {row["status"] for row in inline.results()} == {"ok"}
    assert [(one["confirmed"], one["timing"]) for one in done["answers"]] == [(True, "graph-cold")]
    assert any(not one["is_default"] for one in done["answers"])
    monkeypatch.setenv(VARIABLES[name], str(out))
    with impersonate(Target("cuda", done["answers"][0]["device"], arch="90")):
        for answer in done["answers"]:
            assert todays(name, answer["shape"]) == answer["config"]
