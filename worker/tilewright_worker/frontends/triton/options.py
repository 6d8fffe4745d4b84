"""The parameters of a config that are for Triton's compiler, not arguments of the kernel."""

from collections.abc import Sequence
from typing import Any

from tilewright_core.values import Config

CODE_ONLY = frozenset(
    {
        "num_stages",
        "maxnreg",
        "enable_fp_fusion",
        "waves_per_eu",
        "matrix_instr_nonkdim",
        "kpack",
        "schedule_hint",
    }
)
"""These shape the binary and play no part in a launch, so equal binaries make them moot."""
ALL = CODE_ONLY | {"num_warps", "num_ctas", "launch_cooperative_grid", "launch_pdl"}
UNSET = {"maxnreg": 0, "waves_per_eu": 0, "matrix_instr_nonkdim": 0, "kpack": 1}
"""The value that means "not given". So does None, for any option."""


def keywords(config: Config, arguments: Sequence[str]) -> dict[str, Any]:
    """What a launch passes for `config`, to a kernel that has these arguments."""
    return {
        key: value
        for key, value in config.items()
        if key in arguments or (key in ALL and value not in (None, UNSET.get(key)))
    }


def config_arguments(config: Config) -> dict[str, Any]:
    """The keywords with which `triton.Config` makes the same launch."""
    rest = dict(config)
    # Left out, num_stages would be Config's 3, where a bare launch on AMD has 2.
    named = {"num_warps": rest.pop("num_warps", None), "num_stages": rest.pop("num_stages", None)}
    named |= {key: value for key in ("num_ctas", "maxnreg") if (value := rest.pop(key, None))}
    rest = {key: value for key, value in rest.items() if key not in ALL or value is not None}
    return {"kwargs": rest, **named}
