"""Finds the letter case in which a kernel wants a shape's keys."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from tilewright_core.errors import InputError
from tilewright_core.values import Shape
from tilewright_worker.child.blame import CheckedShape, MissingShapeKey

T = TypeVar("T")


class _WatchedShape(CheckedShape):
    """Notes the keys that are asked for, whether or not it has them."""

    def __init__(self, values: Shape) -> None:
        super().__init__(values)
        self.asked: set[object] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return CheckedShape, (dict(self),)

    def __getitem__(self, key: str) -> Any:
        self.asked.add(key)
        return super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        self.asked.add(key)
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.asked.add(key)
        return super().get(key, default)


def respelt(
    given: Shape, defaults: Shape, spelling: dict[str, str], read: Callable[[CheckedShape], T]
) -> tuple[CheckedShape, T]:
    """The shape as the kernel spells it, and what `read` makes of that.

    `spelling` has the kernel's keys by their folded case, and gains those that are found out.
    """
    try:
        return _as_asked(given, defaults, spelling, read)
    except InputError:
        # A kernel that checks the keys itself, or takes them as arguments, asks for none.
        for case in (str.lower, str.upper):
            guess = {key.casefold(): case(key) for key in given} | spelling
            if any(guess[key.casefold()] != spelling.get(key.casefold(), key) for key in given):
                with suppress(InputError):
                    found = _as_asked(given, defaults, guess, read)
                    spelling |= guess
                    return found
        raise


def _as_asked(
    given: Shape, defaults: Shape, spelling: dict[str, str], read: Callable[[CheckedShape], T]
) -> tuple[CheckedShape, T]:
    counts = Counter(key.casefold() for key in given)
    single = {key.casefold(): key for key in given if counts[key.casefold()] == 1}
    while True:
        names = {key: spelling.get(fold, key) for fold, key in single.items()}
        shape = _WatchedShape({**defaults, **{names.get(k, k): v for k, v in given.items()}})
        unsettled = {fold: key for fold, key in single.items() if fold not in spelling}
        try:
            result = read(shape)
        except MissingShapeKey as missing:
            if (fold := str(missing.key).casefold()) not in unsettled:
                raise
            spelling[fold] = missing.key
            continue
        except InputError:
            spelling |= {fold: key for fold, key in unsettled.items() if key in shape.asked}
            raise
        # An optional key in the wrong case raises nothing, and would be passed over.
        wanted = {
            key.casefold(): key
            for key in shape.asked
            if isinstance(key, str) and unsettled.get(key.casefold(), key) not in shape.asked
        }
        if not wanted:
            return CheckedShape(shape), result
        spelling |= wanted
