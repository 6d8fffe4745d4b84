"""A layout kernel's program as data, so that a coordinator without JAX can show it to a model."""

import json
from dataclasses import dataclass

from tilewright_core.blob import Blob
from tilewright_core.codec import from_data, to_data
from tilewright_core.errors import InputError
from tilewright_core.values import canonical

_VERSION = 1


@dataclass(frozen=True)
class Placement:
    """One array whose layout a parameter sets. An operation that is used twice has two."""

    parameter: str
    """Its values are `default`, or dimension numbers from major to minor, as in `1-0-2`."""
    instruction: str
    """Its name in the HLO."""
    operand: int | None = None
    """None for the instruction's own result."""


@dataclass(frozen=True)
class LayoutProgram:
    hlo: str
    """As text, before optimization, with calls inlined."""
    placements: tuple[Placement, ...] = ()

    def to_blob(self) -> Blob:
        return Blob(canonical({"version": _VERSION, **to_data(self)}).encode())

    @classmethod
    def from_blob(cls, blob: Blob) -> "LayoutProgram":
        data = json.loads(blob.content)
        if data["version"] > _VERSION:
            raise InputError("The kernel's program was stored by a newer Tilewright.")
        return from_data(cls, data)
