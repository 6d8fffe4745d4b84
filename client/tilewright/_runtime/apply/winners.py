"""The winners file: versioned JSON, with one winner a line and nothing of any tensor's contents."""

import json
from collections.abc import Iterable
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any

from tilewright_core.errors import InputError
from tilewright_core.files import read_past
from tilewright_core.values import Value, canonical, check_value

FORMAT, VERSION = "tilewright-winners", 1
AUTOTUNED, PLAIN, DECLARED = KINDS = ("autotuned", "plain", "declared")
MAX_BYTES = 64 << 20
_LISTS = {"launches": str, "integers": int}


@dataclass(frozen=True, eq=False)
class WinnerEntry:
    kernel: str
    """A Triton function's own name, or a declared kernel's."""
    kind: str
    source: str
    device: str
    compiler: str
    """Triton's version, or a declared kernel's whole toolchain."""
    key: dict[str, Value]
    """What a launch is looked up by, or a declared kernel's shape."""
    config: dict[str, Value]
    launches: list[str] = field(default_factory=list)
    """Under an autotuner, the digests of those that the config was checked on."""
    integers: list[int] = field(default_factory=list)
    """All of those launches' integer arguments, which rule most others out with no digest."""
    default: dict[str, Value] = field(default_factory=dict)
    """Under an autotuner, the fastest of the library's own configs."""
    speedup: float | None = None

    @property
    def place(self) -> tuple[str, ...]:
        return self.kind, self.source, self.device, self.compiler, canonical(self.key)


def text_of(winners: Iterable[WinnerEntry]) -> str:
    entries = ({name: value for name, value in vars(one).items() if value} for one in winners)
    lines = ",\n".join(json.dumps(entry) for entry in entries)
    return f'{{"format": "{FORMAT}", "version": {VERSION}, "winners": [\n{lines}\n]}}\n'


def read(path: Path) -> list[WinnerEntry]:
    """In the file's order, which has the newer of two for one key last."""
    if path.is_dir():
        raise InputError(
            f"{path} is a folder. Write a winners file with `tilewright export CAPTURE --format "
            "winners`."
        )
    if len(content := read_past(path, MAX_BYTES)) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, too large for a winners file.")
    try:
        # Given bytes, it reads UTF-16 and a BOM too: a user's Python may have no other library.
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a winners file, or is damaged: {error}.") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(f"{path} is not a winners file. Export one with --format winners.")
    version, entries = data.get("version"), data.get("winners")
    if type(version) in (int, float) and data["version"] > VERSION:
        raise InputError(
            f"{path} is a winners file of version {version}, and this release reads up to "
            f"{VERSION}. Upgrade Tilewright."
        )
    if version != VERSION or not isinstance(entries, list):
        raise InputError(f"{path} is damaged: it needs a version number and a list of winners.")
    return [_winner(entry, f"{path}, winner {n}") for n, entry in enumerate(entries, 1)]


def _winner(entry: Any, where: str) -> WinnerEntry:
    if not isinstance(entry, dict):
        raise InputError(f"{where} is not an object.")
    given: dict[str, Any] = {"key": {}}  # A kernel may have no key, and a shape no entries.
    for one in fields(WinnerEntry):
        name, value = one.name, entry.get(one.name)
        if value is None:
            if one.default is MISSING is one.default_factory and name not in given:
                raise InputError(f"{where} has no {name}.")
        elif name in _LISTS and type(value) is list and {*map(type, value)} <= {_LISTS[name]}:
            given[name] = value
        elif name in ("key", "config", "default"):
            given[name] = _values(value, f"{where}: its {name}")
        elif type(value) in ((int, float) if name == "speedup" else (one.type,)):
            given[name] = check_value(value, f"{where}: its {name}")
        else:
            raise InputError(f"{where} cannot have {value!a:.60} for its {name}.")
    if given["kind"] not in KINDS or not given["config"]:
        raise InputError(f"{where} needs a config, and one of {', '.join(KINDS)} for its kind.")
    return WinnerEntry(**given)


def _values(given: Any, where: str) -> dict[str, Value]:
    if not isinstance(given, dict):
        raise InputError(f"{where} is not an object.")
    return {name: check_value(value, f"{where}'s {name!a:.60}") for name, value in given.items()}
