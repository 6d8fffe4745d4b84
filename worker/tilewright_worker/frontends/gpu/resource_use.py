"""What a compiled config takes of a GPU, as the compilers report it along the way."""

from collections.abc import Iterator
from contextlib import contextmanager

_notes: list[dict[str, int]] = []


@contextmanager
def noting(into: dict[str, int]) -> Iterator[None]:
    """Of several kernels that are compiled meanwhile, each figure is the largest."""
    _notes.append(into)
    try:
        yield
    finally:
        _notes.pop()


def note(
    *, registers: int | None = None, spill_bytes: int | None = None, shared_bytes: int | None = None
) -> None:
    """Registers and spills are a thread's, and shared memory a block's. None is for unknown."""
    figures = {"registers": registers, "spill_bytes": spill_bytes, "shared_bytes": shared_bytes}
    for noted in _notes:
        for name, figure in figures.items():
            if figure is not None:
                noted[name] = max(int(figure), noted.get(name, 0))
