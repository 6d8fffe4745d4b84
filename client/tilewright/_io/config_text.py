"""Configs as they are typed or pasted: `rows=16,order=C`, or the JSON that `best` prints."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from tilewright._io.shape_text import scalar
from tilewright_core.errors import InputError
from tilewright_core.space import check_config
from tilewright_core.values import Config, Value

# A value may hold commas and spaces, so they part two settings only where `name=` follows.
_BETWEEN = re.compile(r"[ ,;](?=[^ ,;=]+=)")
_MAX_LENGTH = 2**20


def configs_from(given: str | Config | Iterable[str | Config]) -> tuple[dict[str, Value], ...]:
    """One config or several, each a dict or a text."""
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    listed: Iterable[object] = given if several else [given]
    return tuple(parse_config(one) if isinstance(one, str) else check_config(one) for one in listed)


def parse_config(text: str) -> dict[str, Value]:
    """Names and values are not yet held to any space: `space.completed` does that."""
    if len(text) > _MAX_LENGTH:
        raise InputError(f"A config has at most {_MAX_LENGTH:,} characters.")
    if text.lstrip().startswith(("{", "[")):
        return check_config(_in_json(text))
    tight = "=".join(part.strip() for part in " ".join(text.split()).split("="))
    config: dict[str, Value] = {}
    for part in filter(None, (part.strip(" ,;") for part in _BETWEEN.split(tight))):
        name, _, value = part.partition("=")
        if not (name and value):
            raise InputError(
                f"Cannot read {part!r:.60} in the config {text!r:.80}: write name=value,name=value."
            )
        if name in config:
            raise InputError(f"The config {text!r:.80} sets {name:.60} twice.")
        config[name] = scalar(value)
    return check_config(config)


def _in_json(text: str) -> Any:
    """A config, an answer that holds one, or a list of one answer."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The config {text!r:.80} is not valid JSON: {error}.") from None
    if isinstance(data, list):
        if len(data) != 1:
            raise InputError(f"The config {text!r:.80} lists {len(data):,} entries; give one.")
        [data] = data
    is_answer = isinstance(data, Mapping) and isinstance(data.get("config", ""), Mapping | None)
    return data["config"] if is_answer else data
