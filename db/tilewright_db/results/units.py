"""Finds one file's times imported in two units, whose median would be a time that nobody took."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from tilewright_core.errors import InputError

_FACTORS = (1e3, 1e6, 1e9, 1e-3, 1e-6, 1e-9)


def check(rows: Iterable[Sequence[Any]], advice: str) -> None:
    """Each row is a shape, a config, whether it is new, and a time. They are sorted in that order.

    One config may take 1 ms and then 1,000 by chance, so most of a shape's must have done so.
    """
    for _, of_shape in groupby(rows, itemgetter(0)):
        shared, clashes = 0, []
        for config, repeats in groupby(of_shape, itemgetter(1)):
            old, new = sides = set[float](), set[float]()
            for _, _, is_new, time_ns in repeats:
                sides[is_new].add(time_ns)
            shared += bool(old and new)
            if pair := _rescaled(old - new, new - old):
                clashes.append((config, *pair))
        if 2 * len(clashes) > shared:
            config, old_ns, new_ns = clashes[0]
            raise InputError(
                f"The config {config:.200} comes with {new_ns:g} ns, and the store has imported it "
                f"with {old_ns:g}: the same time in another unit. {advice}"
            )


def _rescaled(old: set[float], new: set[float]) -> tuple[float, float] | None:
    rounded = {f"{time_ns:.9e}": time_ns for time_ns in old} if new else {}
    for time_ns in new if old else ():
        for factor in _FACTORS:
            if before := rounded.get(f"{time_ns * factor:.9e}"):
                return before, time_ns
    return None
