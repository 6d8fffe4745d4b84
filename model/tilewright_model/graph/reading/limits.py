"""The most that the readers take. Each is several times the largest of TpuGraphs."""

from tilewright_core.errors import InputError

MAX_NODES = 500_000
MAX_EDGES = 5_000_000
MAX_MODULE_BYTES = 2**28
MAX_RANK = 64
MAX_TUPLE_DEPTH = 32
MAX_CALL_DEPTH = 100
MAX_CONFIGS = 2_000_000
MAX_LAYOUTS = 500_000_000
"""Configs times configurable nodes, in a file."""
MAX_HELD_BYTES = 2**32
"""Of the configs that are kept, which a sample makes fewer."""


def at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"It has {count:,} {what}; the limit is {limit:,}.")
