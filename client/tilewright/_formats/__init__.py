"""Other tools' file formats: one module or folder for each, and the registry of them all."""

from tilewright_core.registry import Registry

_BUILT_IN = (
    ("csv", "w", "listings:CSV"),
    ("json", "w", "listings:JSON"),
    ("markdown", "w", "listings:MARKDOWN"),
    ("tpugraphs", "r", "tpugraphs:FORMAT"),
    ("table", "r", "own_table.reader:FORMAT"),
    ("autoheuristic", "r", "autoheuristic:FORMAT"),
    ("kernel-tuner", "r", "kernel_tuner:FORMAT"),
    ("t4", "rw", "t4.writer:FORMAT"),
    ("t1", "r", "t1.reader:FORMAT"),
    ("c", "w", "smm.c_source:FORMAT"),
    ("cuda", "w", "smm.cuda_source:FORMAT"),
    ("dbcsr", "rw", "dbcsr.parameters:FORMAT"),
    ("dbcsr-log", "r", "dbcsr.logs:FORMAT"),
    ("dbcsr-raw", "rw", "dbcsr.training:RAW"),
    ("dbcsr-derived", "w", "dbcsr.training:DERIVED"),
    ("dbcsr-performance", "w", "dbcsr.training:PERFORMANCE"),
    ("moe", "r", "moe.reader:FORMAT"),
    ("vllm", "w", "moe.writer:VLLM_FORMAT"),
    ("sglang", "w", "moe.writer:SGLANG_FORMAT"),
    ("triton", "w", "triton.writer:FORMAT"),
    ("winners", "w", "winners:FORMAT"),
    ("jax", "w", "jax_layouts:FORMAT"),
)
"""Each `Format`'s name, whether it reads or writes, and its place. An import asks them in order.

The middle column lets help and completion list formats without importing any.
"""

FORMATS = Registry(
    "format", {name: f"{__name__}.{place}" for name, _, place in _BUILT_IN}, "tilewright.formats"
)
READABLE = tuple(name for name, does, _ in _BUILT_IN if "r" in does)
WRITABLE = tuple(name for name, does, _ in _BUILT_IN if "w" in does)
