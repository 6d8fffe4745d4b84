"""Keeps Triton's interpreter from being timed."""

import os
import sys

from tilewright_core.errors import InputError


def refuse_interpreter() -> None:
    if "triton" in sys.modules and os.environ.get("TRITON_INTERPRET", "0") not in ("", "0"):
        raise InputError(
            "TRITON_INTERPRET is set. The interpreter's speed says nothing about a device, so it "
            "is never timed; unset the variable."
        )
