"""From a model's `config.json` to the sizes of its MoE layer on one GPU."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tilewright._formats.moe.names import SGLANG, Loader
from tilewright._io import files, json_stream
from tilewright_core.errors import InputError, suggestion
from tilewright_core.values import Value

_MAX_BYTES = 16 * 2**20
_FIELDS = {
    "experts": ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"),
    "top_k": (
        *("num_experts_per_tok", "num_experts_per_token", "experts_per_token"),
        *("top_k_experts", "moe_topk", "moe_top_k", "moe_k"),
    ),
    "n": ("moe_intermediate_size", "expert_hidden_dim", "ffn_hidden_size", "intermediate_size"),
    "k": ("moe_hidden_size", "hidden_size", "d_model"),
}
"""Each size's names in the families of models. The first that a config has counts."""
_NESTED = ("thinker_config", "text_config", "llm_config", "language_config", "ffn_config")
_FLOATS = ("bfloat16", "float16")
_SHORT = {"bf16": "bfloat16", "fp16": "float16", "fp8": "fp8_w8a8", "int4": "int4_w4a16"}
_LEAST_GROUP = 32
_GLM4 = ("Glm4MoeForCausalLM", "Glm4MoeLiteForCausalLM")


def read(model: str) -> dict[str, Any]:
    """`model` is the file, its folder, or a name on the Hugging Face Hub."""
    path = Path(model).expanduser()
    if path.is_dir():
        path /= "config.json"
    elif not (path.exists() or model.endswith(".json") or model.startswith(("/", ".", "~"))):
        path = _downloaded(model)
    if not path.is_file():
        raise InputError(
            f"{path} does not exist. Give a config.json, its folder or a model's name."
        )
    config = json_stream.load(files.whole(path, _MAX_BYTES))
    if not isinstance(config, dict):
        raise InputError(f"{path} is not a model's config: it holds no JSON object.")
    return config


def _downloaded(name: str) -> Path:
    """Only `config.json` is fetched, so none of the model's code runs."""
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise InputError(
            f"{name!r:.100} is no file or folder. To look a model up by name, run: "
            "pip install huggingface_hub"
        ) from None
    try:
        return Path(hf_hub_download(name, "config.json"))
    except Exception as error:  # Its releases raise the errors of different HTTP libraries.
        cause = " ".join(str(error).split())
        raise InputError(
            f"{name!r:.100} is no file or folder, and its config.json is not to be had from the "
            f"Hugging Face Hub or its cache. A gated model needs `hf auth login`. {cause:.300}"
        ) from None


def layer(
    config: Mapping[str, Any],
    loader: Loader,
    tp: int,
    ep: int = 1,
    dtype: str = "auto",
    block: tuple[int, int] | None = None,
    shared: int | None = None,
) -> dict[str, Value]:
    """The shape, less its `tokens`. `shared` counts the shared experts among the routed ones."""
    fields: dict[str, Any] = {}
    for level in _levels(config):
        fields |= {key: value for key, value in level.items() if value is not None}
    experts, top_k, n, k = (_size(fields, key) for key in _FIELDS)
    if min(tp, ep) < 1 or tp % ep or (ep not in (1, tp) and loader is not SGLANG):
        rule = "divide" if loader is SGLANG else "be 1 or equal"
        raise InputError(f"--tp is 1 or more, and for {loader.tool} --ep must {rule} it.")
    for size, parts, what in ((experts, ep, "experts"), (n, tp // ep, "columns of an expert")):
        if size % parts:
            raise InputError(f"The model's {size:,} {what} cannot be split among {parts} GPUs.")
    experts, n = experts // ep, n // (tp // ep)
    types = _types(fields, loader, dtype, block)
    if group := 0 if "block_n" in types else int(types.get("block_k", 0)):
        while (n % group or k % group) and group >= 2 * _LEAST_GROUP:
            group //= 2  # As both packages do when a shard ends inside a group.
        if n % group or k % group:
            raise InputError(f"Groups of {types['block_k']} weights do not fit n={n} and k={k}.")
        types["block_k"] = group
    if shared is None:
        shared = _fused(fields) if loader is SGLANG and ep == 1 and not group else 0
    if shared < 0:
        raise InputError("--shared-experts is 0 or more.")
    if loader is SGLANG and types["dtype"] == "int4_w4a16":
        n //= 2  # It names a table for the bytes of a row.
    sizes = {"experts": experts + shared, "top_k": min(top_k, experts), "n": n, "k": k}
    return sizes | ({"shared": shared} if shared else {}) | types


def _levels(config: Mapping[str, Any], depth: int = 0) -> Iterator[Mapping[str, Any]]:
    """The language model's own fields come last."""
    yield config
    for key in _NESTED:
        if isinstance(inner := config.get(key), Mapping) and depth < len(_NESTED):
            yield from _levels(inner, depth + 1)


def _size(fields: Mapping[str, Any], key: str) -> int:
    if not (name := next((name for name in _FIELDS[key] if name in fields), None)):
        problem = "has no experts" if key == "experts" else "cannot be read"
        raise InputError(f"The model {problem}: its config has none of {', '.join(_FIELDS[key])}.")
    size = fields[name]
    if isinstance(size, list) and size and all(one == size[0] for one in size):  # One a layer.
        size = size[0]
    return _whole(size, name)


def _whole(size: object, name: str) -> int:
    if type(size) is not int or not 0 < size < 2**24:
        raise InputError(f"The config's {name} is {size!r:.40}, not one size of 1 or more.")
    return size


def _fused(fields: Mapping[str, Any]) -> int:
    """SGLang runs these models' shared expert as one more routed one, unless told not to."""
    names = fields.get("architectures")
    name = str(names[0]) if isinstance(names, list) and names else ""
    if name.startswith("Qwen3Next"):
        return int(fields.get("shared_expert_intermediate_size") == _size(fields, "n"))
    is_v3 = name.startswith(("DeepseekV3", "GlmMoeDsa")) and _size(fields, "experts") == 256
    return int((is_v3 or name in _GLM4) and fields.get("n_shared_experts") == 1)


def _types(
    fields: Mapping[str, Any], loader: Loader, dtype: str, block: tuple[int, int] | None
) -> dict[str, Value]:
    half = "float16" if fields.get("dtype", fields.get("torch_dtype")) == "float16" else "bfloat16"
    own, own_block, per_channel = _quantisation(_mapping(fields.get("quantization_config")))
    known = [*_FLOATS, *(one for one in loader.dtypes if one not in ("float32", "fp8_w8a16"))]
    if dtype == "auto" and (dtype := own or half) not in known:
        raise InputError(
            f"{loader.tool}'s fused-MoE kernel has no table for this model's quantisation "
            f"({own:.40}). Give --dtype, one of {', '.join(known)}."
        )
    if (dtype := _SHORT.get(dtype, dtype)) not in known:
        raise InputError(
            f"--dtype {dtype:.40} is not auto or one of {loader.tool}'s: {', '.join(known)}."
            + suggestion(dtype, known)
        )
    weights_only = dtype.endswith("a16")
    if block and (dtype in _FLOATS or weights_only == bool(block[0])):
        raise InputError("--block is N,K for a dtype that ends in a8, and a group's size for a16.")
    if dtype in _FLOATS:
        return {"dtype": dtype}
    if not block and own_block and weights_only != bool(own_block[0]):
        block = own_block
    if not block and dtype == "int4_w4a16":
        raise InputError("The config names no group size for int4_w4a16. Give one: --block 128.")
    types: dict[str, Value] = {"dtype": dtype, "activations": half}
    if block:
        return types | {key: v for key, v in zip(("block_n", "block_k"), block, strict=True) if v}
    if dtype == "int8_w8a8" or (per_channel and not weights_only):
        types["per_channel_quant"] = True
    return types


def _quantisation(settings: Mapping[str, Any]) -> tuple[str, tuple[int, int] | None, bool]:
    """The checkpoint's dtype, the weights that share a scale, and whether each row has its own."""
    method = str(settings.get("quant_method", "fp8" * ("weight_block_size" in settings)))
    groups: list[object] = [*_mapping(settings.get("config_groups")).values(), {}]
    weights, rows = (
        _mapping(_mapping(groups[0]).get(key)) for key in ("weights", "input_activations")
    )
    if weights:  # compressed-tensors
        kind = "fp" if weights.get("type") == "float" else "int"
        bits = weights.get("num_bits")
        method = f"{kind}{bits}_w{bits}a{rows.get('num_bits', 16)}"
    elif method in ("awq", "gptq", "moe_wna16"):
        method = "int{0}_w{0}a16".format(settings.get("bits"))
    method = {"fp8": "fp8_w8a8", "w8a8_int8": "int8_w8a8"}.get(method, method)
    if block := settings.get("weight_block_size") or weights.get("block_structure"):
        if not isinstance(block, list) or len(block) != 2:
            raise InputError(f"The config's block of weights is {block!r:.40}, not two sizes.")
        return method, (_whole(block[0], "block size"), _whole(block[1], "block size")), False
    if (group := settings.get("group_size") or weights.get("group_size")) not in (None, -1):
        return method, (0, _whole(group, "group_size")), False
    return method, None, rows.get("strategy") == "token"


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}
