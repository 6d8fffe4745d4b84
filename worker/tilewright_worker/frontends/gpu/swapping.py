"""Replaces attributes until an `ExitStack` closes."""

from contextlib import ExitStack
from typing import Any


def swap(undo: ExitStack, owner: Any, **values: Any) -> None:
    for name, value in values.items():
        if name in vars(owner):
            undo.callback(setattr, owner, name, vars(owner)[name])
        else:
            undo.callback(delattr, owner, name)
        setattr(owner, name, value)
