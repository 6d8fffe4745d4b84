"""The variables with which a user or a scheduler hides devices."""

import os


def is_visible(variable: str, index: int | str, uuid: str = "") -> bool:
    listed = os.environ.get(variable)
    if listed is None:
        return True
    names = filter(None, (name.strip() for name in listed.split(",")))
    return any(name == str(index) or (uuid and uuid.startswith(name)) for name in names)
