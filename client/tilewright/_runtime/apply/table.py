"""A process's winners, and why a launch has none."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tilewright._runtime.apply.tally import Tally
from tilewright._runtime.apply.winners import WinnerEntry
from tilewright_core.values import Value, canonical, digest


@dataclass(frozen=True)
class Sought:
    """What a winner must have been confirmed on."""

    kernel: str
    kind: str
    source: str
    device: str
    compiler: str
    key: Mapping[str, Value]

    @property
    def place(self) -> tuple[str, ...]:
        return self.kind, self.source, self.device, self.compiler, canonical(self.key)


_UNSEEN_DIFFERENCE = (
    "tuned for another toolchain, which counts the compiler's files, XLA_FLAGS, "
    "and the versions of Python and of any SciPy, torch, Triton, JAX or Numba that is installed"
)
"""For two toolchains that are named alike, and differ only in the hash."""


class WinnerTable:
    def __init__(self, winners: Iterable[WinnerEntry], tally: Tally) -> None:
        self.tally = tally
        self._placed: dict[tuple[str, ...], list[WinnerEntry]] = defaultdict(list)
        self._named: dict[tuple[str, str], list[WinnerEntry]] = defaultdict(list)
        self._reasons: dict[tuple[str, ...], str] = {}
        for winner in winners:
            self._placed[winner.place].insert(0, winner)
            self._named[winner.kernel, winner.kind].append(winner)

    def named(self, kernel: str, kind: str) -> list[WinnerEntry]:
        return self._named.get((kernel, kind), [])

    def find(self, sought: Sought) -> list[WinnerEntry]:
        """The newest first. Only an autotune key has several, each for other launches."""
        return self._placed.get(sought.place, [])

    def note(self, outcome: str, sought: Sought, why: str = "", apart: bool = False) -> None:
        """With `apart`, it is of some of a key's launches, and counts beside the others."""
        self.tally.note(outcome, sought.kernel, digest([sought.place, apart]), why)

    def why_not(self, sought: Sought) -> str:
        if (place := (sought.kernel, *sought.place[:-1])) not in self._reasons:
            self._reasons[place] = self._reason(sought)
        return self._reasons[place]

    def _reason(self, sought: Sought) -> str:
        if not (left := self.named(sought.kernel, sought.kind)):
            return "not tuned"
        for part in ("source", "device", "compiler"):
            ours, theirs = getattr(sought, part), [getattr(winner, part) for winner in left]
            if not (left := [winner for winner in left if getattr(winner, part) == ours]):
                if part == "compiler" and _unhashed(ours) in map(_unhashed, theirs):
                    return _UNSEEN_DIFFERENCE
                return f"tuned for another {part}" + f" than {ours}" * (part != "source")
        return "tuned for other shapes"


def _unhashed(toolchain: str) -> str:
    return toolchain.partition(" [")[0]


def failure(error: Exception) -> str:
    """Why a winner was given up, in a few words."""
    return f"its winner failed with {type(error).__name__}"
