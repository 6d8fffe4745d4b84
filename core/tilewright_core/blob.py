"""A file that the coordinator keeps under its content's hash, such as a trained model."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tilewright_core.errors import InputError
from tilewright_core.files import read_past

MAX_BLOB_BYTES = 16 * 2**20
"""As base64 this still fits one line of a dump."""
PREFIX = "sha256:"
"""Sets a blob's key apart from a bundle's, since they share a table."""


@dataclass(frozen=True)
class Blob:
    content: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if len(self.content) > MAX_BLOB_BYTES:
            raise InputError(f"A coordinator takes a model of at most {MAX_BLOB_BYTES >> 20} MiB.")

    @classmethod
    def read(cls, path: Path) -> "Blob":
        content = read_past(path, MAX_BLOB_BYTES)
        if not content:
            raise InputError(f"{path} is empty.")
        try:
            return cls(content)
        except InputError as error:
            raise InputError(f"{path} is too large. {error}") from None

    @cached_property
    def key(self) -> str:
        return PREFIX + hashlib.sha256(self.content).hexdigest()
