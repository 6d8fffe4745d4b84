"""Keeps Pallas's interpreter from being timed."""

import re

from tilewright_core.errors import InputError

_INTERPRETED = re.compile(r"\binterpret=(?!False|None)")


def refuse_interpreted(jaxpr: str) -> None:
    if _INTERPRETED.search(jaxpr):
        raise InputError(
            "The kernel runs Pallas's interpreter, whose speed says nothing about a device, so it "
            "is never timed. Leave out interpret=."
        )
