"""Fills in the templates. Every value is escaped, and every link is relative."""

import re
import time
from collections.abc import Mapping
from datetime import datetime
from importlib import metadata
from typing import Any
from urllib.parse import urlencode

import jinja2

from tilewright._io import figures
from tilewright_core.answer import timestamp
from tilewright_core.job import JobStatus
from tilewright_core.mode_choice import is_usual, mode_word
from tilewright_core.values import Config, shape_order
from tilewright_core.wording import count

_HIDDEN = re.compile(r"\x1b\[[0-9;]*[mK]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""Compilers' colours, control characters, and those that would turn the text around."""


def _printable(value: object) -> object:
    if value is None:
        return ""
    return _HIDDEN.sub("", value) if type(value) is str and not value.isprintable() else value


def _ago(moment: str | float) -> str:
    then = datetime.fromisoformat(moment).timestamp() if isinstance(moment, str) else moment
    seconds = time.time() - then
    if seconds > 30 * 86400:
        return timestamp(then)[:10]
    for unit, size, least in (("days", 86400, 2), ("h", 3600, 1), ("min", 60, 1)):
        if seconds >= least * size:
            return f"{seconds // size:.0f} {unit} ago"
    return "just now"


def _share_done(job: JobStatus) -> float:
    """By whichever will end the job: its shapes, its trials or its time."""
    shares = [
        job.shapes_done / max(1, job.shapes),
        0.99 * job.tried / (job.planned or float("inf")),
    ]
    if job.left_s is not None and job.elapsed_s:
        shares.append(0.99 * job.elapsed_s / (job.elapsed_s + job.left_s))
    return min(1.0, max(shares))


def _pairs(values: Config) -> list[tuple[str, object]]:
    return [(key, value) for key, _, value in shape_order(values)]


def _query(given: Mapping[str, object] | None = None, /, **changes: object) -> str:
    kept = {key: value for key, value in {**(given or {}), **changes}.items() if value}
    return f"?{urlencode(kept)}" if kept else ""


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__ or ""),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=_printable,
)
_TEMPLATES.filters.update(
    ago=_ago,
    clock=figures.clock,
    config_text=figures.config_text,
    counted=count,
    duration=lambda seconds: figures.duration(round(seconds)),
    iso=lambda moment: moment if isinstance(moment, str) else timestamp(moment),
    mode=mode_word,
    n="{:,}".format,
    ns=lambda time_ns: figures.nanoseconds(time_ns).replace("us", "\N{MICRO SIGN}s"),
    pairs=_pairs,
    share_done=_share_done,
    verdict=figures.verdict_text,
    versus_baseline=figures.baseline_text,
)
_TEMPLATES.tests.update(usual=is_usual)
_TEMPLATES.globals.update(query=_query, zip=zip, release=metadata.version("tilewright"))


def render(template: str, values: Mapping[str, Any]) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(values)
