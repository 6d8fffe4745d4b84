"""Guesses, without running it, whether this host lacks something that a kernel needs.

It is only a guess, so it refuses nothing: the worker that reads the kernel decides.
"""

import ast
from collections.abc import Iterable, Iterator

ACCELERATOR = "accelerator"
"""Every other need is a package."""

_TRITON = frozenset({ACCELERATOR, "triton"})
BUILT_IN_NEEDS = {
    "triton-matmul": _TRITON,
    "vllm-moe": _TRITON,
    "sglang-moe": _TRITON,
    "pallas-matmul": frozenset({ACCELERATOR, "jax"}),
}
_IMPORT_NEEDS = {
    "jax": {"jax"},
    "triton": {"triton"},
    "tilewright.jax": {"jax"},
    "tilewright.xla": {"jax"},
    "tilewright.triton": _TRITON,
    "tilewright.cuda": {ACCELERATOR},
}


def needs_of(code: Iterable[ast.AST]) -> frozenset[str]:
    return frozenset(need for node in code for need in _needs(node))


def _needs(node: ast.AST) -> Iterator[str]:
    imported = []
    match node:
        case ast.Import(names):
            imported = [alias.name for alias in names]
        case ast.ImportFrom(module, names, 0):
            imported = [f"{module}.{alias.name}" for alias in names]
        case ast.keyword("device", ast.Constant("cuda" | "hip" | "tpu")):
            yield ACCELERATOR
    for name in imported:
        package, *parts = name.split(".")
        key = ".".join([package, *parts[:1]]) if package == "tilewright" else package
        yield from _IMPORT_NEEDS.get(key, ())


def is_lacking(needs: frozenset[str]) -> bool:
    from tilewright_worker import extras
    from tilewright_worker.devices import accelerators

    if not all(map(extras.is_installed, needs - {ACCELERATOR})):
        return True
    return ACCELERATOR in needs and not accelerators.slots()
