"""The properties of this host's GPUs, as timing children read them, for builders to show.

They pass through a file because a builder may belong to another process than its worker's.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from tilewright_core.errors import InputError
from tilewright_core.files import data_folder, make_private_folder, replacing
from tilewright_core.target import Target, key_of

Record = dict[str, dict[str, Any]]
"""A `GpuProperties`, as data."""


def _path(target: Target) -> Path:
    return data_folder() / "gpus" / f"{key_of(target)}.v1.json"


def save(target: Target, record: Record) -> None:
    """Without the file, builders guess, and the timing side mends the wrong guesses."""
    with suppress(OSError, InputError):
        make_private_folder(_path(target).parent)
        with replacing(_path(target)) as file:
            file.write(json.dumps(record).encode())


def load(target: Target) -> Record | None:
    with suppress(OSError, InputError, ValueError, KeyError, TypeError):
        found = json.loads(_path(target).read_bytes())
        return {side: dict(found[side]) for side in ("torch", "triton")}
    return None
