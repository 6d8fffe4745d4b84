"""Chooses which of a kernel's different launches are described, so that the frequent ones are."""

from collections import Counter

_FREE, _DOUBLING = 4096, 256
"""So many are taken at first sight. Then the calls that it takes double with every so many."""
_FREE_PER_LAYOUT = 256
"""Launches that differ only in their integers may be one launch with a seed or a step counter."""
_MAX_WAITING = 1 << 15


class Admission:
    def __init__(self) -> None:
        self._kept: Counter[int] = Counter()
        self._total = 0
        self._waiting: dict[int, int] = {}

    def admit(self, layout: int, launch: int) -> int:
        """Counts a call of a launch that is not kept. Returns its calls if it now is, or else 0."""
        calls = self._waiting.pop(launch, 0) + 1
        needed = 1 if self._total < _FREE else 2 << (self._total - _FREE) // _DOUBLING
        if calls >= max(needed, 1 + (self._kept[layout] >= _FREE_PER_LAYOUT)):
            self._kept[layout] += 1
            self._total += 1
            return calls
        self._waiting[launch] = calls
        if len(self._waiting) > _MAX_WAITING:
            by_calls = sorted(self._waiting.items(), key=lambda entry: entry[1])
            self._waiting = dict(by_calls[_MAX_WAITING // 2 :])
        return 0
