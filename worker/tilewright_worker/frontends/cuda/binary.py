"""What a builder hands to the timing process: a cubin, followed by how to launch it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from tilewright_core.errors import InputError

Extent = int | Sequence[int]
"""A size in one, two or three dimensions."""

_MARK = b"\0tilewright-launch\0"


def dimensions(extent: Extent, name: str) -> tuple[int, int, int]:
    sizes = list(extent) if isinstance(extent, Sequence) else [extent]
    if not 1 <= len(sizes) <= 3 or not all(isinstance(s, Integral) and s >= 0 for s in sizes):
        raise InputError(
            f"{name}= takes a whole number, or up to three of them, not {extent!r:.60}."
        )
    x, y, z = map(int, [*sizes, 1, 1][:3])
    return x, y, z


@dataclass(frozen=True)
class CudaBinary:
    cubin: bytes
    symbol: str
    parameters: tuple[int, ...]
    """Each parameter's type, as `signature.Parameter.of` reads it."""
    block: tuple[int, ...]
    dynamic_shared_bytes: int
    static_shared_bytes: int
    registers: int
    spilled_bytes: int

    def to_bytes(self) -> bytes:
        """The cubin comes first, so that `cuobjdump` and `nvdisasm` can read the whole."""
        facts = {name: value for name, value in vars(self).items() if name != "cubin"}
        return self.cubin + _MARK + json.dumps(facts).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> "CudaBinary":
        if not isinstance(content, bytes) or _MARK not in content:
            raise InputError("cuda.load takes the bytes that cuda.compile returned.")
        cubin, _, text = content.rpartition(_MARK)
        facts = json.loads(text)
        return cls(cubin, **facts | {key: tuple(facts[key]) for key in ("parameters", "block")})
