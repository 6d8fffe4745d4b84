"""The variables with which a user or a scheduler hides devices."""

import os
from collections.abc import Sequence


def listed(variable: str) -> list[str] | None:
    """None where it is not set, and so hides nothing."""
    text = os.environ.get(variable)
    return None if text is None else [name for name in map(str.strip, text.split(",")) if name]


def positions(names: list[str] | None, uuids: Sequence[str]) -> list[int]:
    """The devices that `names` picks, in its order, by index or by the start of their UUIDs."""
    if names is None:
        return list(range(len(uuids)))
    found = (i for name in names for i, uuid in enumerate(uuids) if picks(name, i, uuid))
    return list(dict.fromkeys(found))


def picks(name: str, index: int, *uuids: str) -> bool:
    return name == str(index) or any(uuid.lower().startswith(name.lower()) for uuid in uuids)
