"""The fields of some models' `config.json` that say how large their experts are."""

import json

_FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
MIXTRAL = {
    "architectures": ["MixtralForCausalLM"],
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "torch_dtype": "bfloat16",
    "num_local_experts": 8,
    "num_experts_per_tok": 2,
}
QWEN2 = {
    "architectures": ["Qwen2MoeForCausalLM"],
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "moe_intermediate_size": 2560,
    "num_experts": 64,
    "num_experts_per_tok": 8,
    "torch_dtype": "bfloat16",
}
QWEN3 = {
    "architectures": ["Qwen3MoeForCausalLM"],
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "moe_intermediate_size": 768,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "torch_dtype": "bfloat16",
}
DEEPSEEK = {
    "architectures": ["DeepseekV3ForCausalLM"],
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "moe_intermediate_size": 2048,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "torch_dtype": "bfloat16",
    "quantization_config": _FP8,
}
AWQ = QWEN3 | {"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 128}}


def saved(config, folder, encoding="utf-8"):
    (path := folder / "config.json").write_text(json.dumps(config), encoding)
    return path
