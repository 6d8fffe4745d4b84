"""Compiled configs, and a bounded cache of them."""

import hashlib
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from functools import cached_property

from tilewright_core.libraries import Libraries, changed
from tilewright_core.trial import Lease
from tilewright_core.values import Config, digest
from tilewright_worker.sandbox.agreement import Declared
from tilewright_worker.sandbox.gpu_records import Record

CACHE_BYTES = 256 * 2**20
IDENTITY = b"tilewright-identity "
"""A first line that starts with this stands for the whole binary, when binaries are compared."""


@dataclass(frozen=True)
class Binary:
    content: bytes
    build_s: float
    libraries: Libraries = field(default_factory=dict)
    """Those of the process that compiled it."""
    declared: Declared | None = None
    """The shape's space, as a builder for a GPU read it."""
    assumed: Record = field(default_factory=dict)
    """The GPU's properties that the builder had been asked for, with its answers."""

    def suits(self, real: Record | None) -> bool:
        return not real or all(
            real[side].get(name) == value
            for side, asked in self.assumed.items()
            for name, value in asked.items()
        )

    @cached_property
    def hash(self) -> str:
        named = self.content.startswith(IDENTITY)
        compared = self.content.partition(b"\n")[0] if named else self.content
        return hashlib.sha256(compared).hexdigest()[:32]


class BinaryCache:
    """One worker's, so its target is fixed. What was used longest ago goes first."""

    def __init__(self, max_bytes: int = CACHE_BYTES) -> None:
        self._max_bytes, self._bytes = max_bytes, 0
        self._held: OrderedDict[str, Binary] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, lease: Lease, config: Config) -> Binary | None:
        key = _key(lease, config)
        with self._lock:
            if key in self._held:
                self._held.move_to_end(key)
                if changed(self._held[key].libraries, lease.libraries):
                    self._bytes -= _size(self._held.pop(key))
            return self._held.get(key)

    def put(self, lease: Lease, config: Config, binary: Binary) -> None:
        key = _key(lease, config)
        with self._lock:
            if key in self._held:
                self._bytes -= _size(self._held[key])
            self._held[key] = binary
            self._bytes += _size(binary)
            while self._bytes > self._max_bytes and len(self._held) > 1:
                self._bytes -= _size(self._held.popitem(last=False)[1])


def _key(lease: Lease, config: Config) -> str:
    return digest([lease.bundle, lease.entry, lease.shapes[0], config])


def _size(binary: Binary) -> int:
    return len(binary.content) + 1024
