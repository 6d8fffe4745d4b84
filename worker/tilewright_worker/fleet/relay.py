"""Turns all that a fleet prints, Ray's own lines included, into one JSON object a line."""

import json
import logging
import re
import sys
from collections.abc import Iterable
from contextlib import suppress

log = logging.getLogger("tilewright_worker.fleet.output")

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_RAY_PREFIX = re.compile(r"^\([^()]*pid=\d+[^()]*\) ")


def relay(lines: Iterable[bytes]) -> None:
    for line in lines:
        text = _COLOUR.sub("", line.decode(errors="replace")).rstrip()
        if _is_record(bare := _RAY_PREFIX.sub("", text)):
            sys.stderr.write(f"{bare}\n")
        elif bare.strip():
            # Ray and kernels print plain text, which has no level but its words.
            level = logging.WARNING if re.search("error|warn|fail", text, re.I) else logging.INFO
            log.log(level, "%s", text)


def _is_record(text: str) -> bool:
    with suppress(ValueError):
        return text.startswith("{") and {"time", "level", "message"} <= json.loads(text).keys()
    return False
