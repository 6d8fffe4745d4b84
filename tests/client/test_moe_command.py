"""`tilewright moe` as far as it needs neither package. tests/system/test_moe_packages.py does."""

import pytest

import tilewright as tw
from support.moe_models import AWQ, DEEPSEEK, MIXTRAL, QWEN2, QWEN3, saved
from tilewright._workflows import moe
from tilewright_worker.kernels.moe.sources import PackageSources

PER_TOKEN = {"weights": {"type": "float", "num_bits": 8}}
PER_TOKEN |= {"input_activations": {"num_bits": 8, "strategy": "token"}}
DYNAMIC = QWEN3 | {"quantization_config": {"config_groups": {"group_0": PER_TOKEN}}}
NESTED = {"hidden_size": 1152, "text_config": QWEN3}
NEXT = QWEN3 | {"architectures": ["Qwen3NextForCausalLM"], "shared_expert_intermediate_size": 768}
GLM5 = DEEPSEEK | {"architectures": ["GlmMoeDsaForCausalLM"]}


@pytest.mark.parametrize(
    ("config", "options", "name", "rest"),
    [
        (MIXTRAL, "vllm --tp 2", "E=8,N=7168,G", (2, 4096)),
        (MIXTRAL, "vllm --tp 4 --dtype fp8", "E=8,N=3584,G,dtype=fp8_w8a8", (2, 4096)),
        (MIXTRAL, "sglang --dtype int8_w8a16", "E=8,N=14336,G,dtype=int8_w8a16", (2, 4096)),
        (QWEN2, "sglang --tp 4", "E=64,N=640,G", (8, 3584)),
        (NESTED, "vllm --tp 4 --ep 4", "E=32,N=768,G", (8, 2048)),
        (QWEN3, "sglang --tp 4 --ep 2", "E=64,N=384,G", (8, 2048)),
        (NEXT, "sglang", "E=129,N=768,G", (8, 2048)),
        (GLM5, "sglang --dtype bf16", "E=257,N=2048,G", (8, 7168)),
        (MIXTRAL | {"expert_hidden_dim": 512}, "vllm", "E=8,N=512,G", (2, 4096)),
        (DYNAMIC, "vllm", "E=128,N=768,G,dtype=fp8_w8a8", (8, 2048)),
        (DYNAMIC, "sglang", "E=128,N=768,G,dtype=fp8_w8a8,per_channel_quant=True", (8, 2048)),
        (AWQ, "vllm --tp 4", "E=128,N=192,G,dtype=int4_w4a16", (8, 2048)),
        (AWQ, "sglang --tp 4", "E=128,N=96,G,dtype=int4_w4a16", (8, 2048)),
        (DEEPSEEK, "vllm --tp 8", "E=256,N=256,G,dtype=fp8_w8a8,block_shape=[128,128]", (8, 7168)),
        (
            DEEPSEEK,
            "sglang --tp 8",
            "E=257,N=256,G,dtype=fp8_w8a8,block_shape=[128, 128]",
            (8, 7168),
        ),
        (DEEPSEEK, "sglang --tp 16 --dtype bf16 --shared-experts 0", "E=256,N=128,G", (8, 7168)),
    ],
)
def test_sizes_and_names(config, options, name, rest, inline, tmp_path):
    path = saved(config, tmp_path, "utf-16")
    shown = inline.json(
        "moe", path, "--dry-run", "--target", "cuda:90", "--package", *options.split()
    )
    assert shown["file_name"] == name.replace("G", "device_name=NVIDIA_H100_80GB_HBM3") + ".json"
    assert (shown["layer"]["top_k"], shown["layer"]["k"]) == rest
    assert len(shown["batch_sizes"]) == 18 and not shown["files"]


def test_a_name_is_found_in_the_hubs_cache(tmp_path, monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    (snapshot := tmp_path / "models--some--model/snapshots" / ("a" * 40)).mkdir(parents=True)
    (refs := snapshot.parents[1] / "refs").mkdir()
    (refs / "main").write_text(snapshot.name)
    saved(AWQ, snapshot)
    options = {"package": "vllm", "dry_run": True, "tp": 4, "gpu": "A B"}
    table = tw.tune_moe("some/model", **options)
    assert table == tw.tune_moe(snapshot, **options) and "=A_B," in table.file_name
    assert table.layer["block_k"] == 64  # A shard of 192 ends inside a group of 128.
    with pytest.raises(tw.InputError, match="Hugging Face Hub or its cache"):
        tw.tune_moe("some/other", **options)


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ([], {}, "no JSON object"),
        ({"hidden_size": 8, "intermediate_size": 8}, {}, "has no experts"),
        (MIXTRAL | {"hidden_size": "wide"}, {}, "hidden_size is 'wide'"),
        (MIXTRAL | {"quantization_config": {"quant_method": "mxfp4"}}, {}, r"\(mxfp4\)"),
        (MIXTRAL, {"tp": 3}, "14,336 columns of an expert cannot be split among 3"),
        (MIXTRAL, {"tp": 0}, "--tp is 1 or more"),
        (MIXTRAL, {"tp": 4, "ep": 2}, "1 or equal"),
        (MIXTRAL, {"dtype": "int8_w8a8"}, "not auto or one of vLLM's"),
        (MIXTRAL, {"dtype": "int4"}, "no group size"),
        (MIXTRAL, {"dtype": "int4", "block": (128, 128)}, "a group's size"),
        (MIXTRAL, {"block": "wide"}, "two sizes"),
        (MIXTRAL, {"package": "tgi"}, "vllm or sglang"),
        (MIXTRAL, {"target": "tpu:v5e"}, "is a GPU"),
        (MIXTRAL, {"batch_sizes": [0]}, "from 1"),
        (MIXTRAL, {"batch_sizes": [1, 2]}, "5 to 4096 tokens would get the config for 2"),
        (MIXTRAL, {"out": None}, "Give --out"),
        (MIXTRAL, {"out": __file__}, "is a folder"),
    ],
)
def test_mistakes_are_named_before_any_tuning(config, options, message, tmp_path):
    with pytest.raises(tw.InputError, match=message):
        tw.tune_moe(saved(config, tmp_path), **{"package": "vllm", "out": tmp_path} | options)


def test_sglangs_table_for_the_second_product_comes_along(tmp_path, monkeypatch):
    monkeypatch.setenv("SGLANG_MOE_CONFIG_DIR", str(tmp_path / "today"))
    (today := tmp_path / "today/configs/triton_3_4_0").mkdir(parents=True)
    (out := tmp_path / "out/configs/triton_3_7_1").mkdir(parents=True)
    for name in ("E=8,block_shape=[1, 1]_down.json", "E=9_down.json"):
        (today / name).write_text(name)
    [copy] = moe._keep_down_tables(out / "E=8,block_shape=[1, 1].json")
    assert copy.parent == out.with_name("triton_3_4_0") and copy.read_text() == copy.name


def test_only_the_statements_that_are_needed_run(tmp_path, monkeypatch):
    (package := tmp_path / "heavy").mkdir()
    (package / "__init__.py").write_text("import missing\nsize = 2")
    (package / "envs.py").write_text("def __getattr__(name):\n    return len(name)")
    (package / "ops.py").write_text(
        "import missing, heavy.envs as envs\n"
        "from . import size, absent\n"
        "from heavy.device import gpu\n"
        "raise SystemExit\n"
        "try:\n    from math import prod\nexcept ImportError:\n    prod = None\n"
        "class Sizes:\n    own = size\n"
        "def launch(x: missing.Type):\n    return prod([x, Sizes.own, envs.FIVE5, gpu])"
    )
    monkeypatch.syspath_prepend(tmp_path)
    ops = PackageSources("heavy", {"gpu": 7}).first("moved", "ops")
    assert ops.launch(3) == 3 * 2 * 5 * 7 and not hasattr(ops, "other")
