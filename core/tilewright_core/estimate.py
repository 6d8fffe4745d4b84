"""What is asked of a run-time estimate, and what it says."""

from dataclasses import dataclass

from tilewright_core.errors import InputError, check_choice

ESTIMATORS = ("network", "table")
DEFAULT_TOP = 10
MAX_TOP = 10_000
MAX_MODULE_BYTES = 32 * 2**20
"""For a module that is sent to a server. With the largest model, it still fits in one message."""


@dataclass(frozen=True)
class Cost:
    name: str
    opcode: str
    shape: str
    label: str
    """The `op_name` that the front end gave the instruction."""
    executions: float
    """How often it runs in one run of the program."""
    time_ns: float
    """Of all those executions."""
    collective: bool


@dataclass(frozen=True)
class Estimate:
    """`time_ns` is the sum of `overhead_ns`, the `costliest` and `others_ns`."""

    module: str
    estimator: str
    time_ns: float
    overhead_ns: float
    """What a run costs outside its instructions, such as its dispatch."""
    collectives_ns: float
    """The part of `time_ns` that goes to all-reduce and its kind."""
    costliest: tuple[Cost, ...]
    others_ns: float
    fallback_share: float | None
    """For the table: the share of `time_ns` from instructions that it does not list."""
    notes: tuple[str, ...]
    """Reasons to doubt the estimate."""


def check_request(estimator: str, top: int) -> None:
    check_choice("estimator", estimator, ESTIMATORS)
    if not 0 <= top <= MAX_TOP:
        raise InputError(f"From 0 to {MAX_TOP:,} instructions can be listed, not {top}.")
