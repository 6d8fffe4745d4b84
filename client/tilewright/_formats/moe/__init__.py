"""The fused-MoE tables of vLLM and SGLang: a Triton config for each batch size."""
