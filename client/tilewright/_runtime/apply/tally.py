"""Counts hits and misses over all of a program's processes, for one line at its end.

Workers are often killed, and forks skip exit handlers. So each process appends what it finds to
one file at once, and only the process that made the file prints.
"""

import atexit
import json
import os
import tempfile
from collections import Counter
from contextlib import suppress

from tilewright._runtime.hooks import say

VARIABLE = "_TILEWRIGHT_TALLY"
HIT, MISS, FAILED, PROBLEM = "hit", "miss", "failed", "problem"
_MAX_BYTES = 16 << 20
_NAMED = 3


class Tally:
    def __init__(self, path: str = "") -> None:
        """Adds to the file of another process, or else makes its own."""
        self.path, self._owner = path, 0
        self._notes: dict[tuple[str, ...], None] = {}
        if not path:
            self._owner = os.getpid()
            with suppress(OSError):  # Each process then counts for itself.
                handle, self.path = tempfile.mkstemp(prefix="tilewright-tally-")
                os.close(handle)

    def note(self, outcome: str, kernel: str, key: str = "", why: str = "") -> None:
        """`key` tells a kernel's entries apart. Noting one again changes nothing."""
        if (entry := (outcome, kernel, key, why)) in self._notes:
            return
        self._notes[entry] = None
        try:
            handle = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)
            try:
                if os.fstat(handle).st_size < _MAX_BYTES:
                    os.write(handle, json.dumps(entry).encode() + b"\n")
            finally:
                os.close(handle)
        except OSError:  # The file's maker has ended, or is on another host.
            if self._owner != os.getpid():
                self.path, self._owner = "", os.getpid()
                self.say_at_exit()

    def say_at_exit(self) -> None:
        atexit.register(lambda: say(self.close()) if self._owner == os.getpid() else None)

    def close(self) -> str:
        """Removes the file, and returns the line."""
        notes = dict(self._notes)
        with suppress(OSError), open(self.path, "rb") as file:
            os.unlink(self.path)
            for line in file:
                with suppress(ValueError):
                    notes[tuple(json.loads(line))] = None
        return _line(list(notes))


def _line(notes: list[tuple[str, ...]]) -> str:
    failed = {(kernel, key): why for outcome, kernel, key, why in notes if outcome == FAILED}
    hits = {(kernel, key) for outcome, kernel, key, _ in notes if outcome == HIT} - failed.keys()
    misses = {(kernel, key): why for outcome, kernel, key, why in notes if outcome == MISS} | failed
    line = f"{len(hits)} hit{'s' * (len(hits) != 1)}, {len(misses)} miss{'es' * (len(misses) != 1)}"
    if problems := [text for outcome, text, _, _ in notes if outcome == PROBLEM]:
        return f"{line}. {problems[0]}"
    if not hits and not misses:
        return f"{line}: no Triton launch and no call of tw.tuned was seen."
    causes = Counter(f"{kernel}: {why}" for (kernel, _), why in (failed | misses).items())
    named = [cause for cause, _ in causes.most_common(_NAMED)] + ["..."] * (len(causes) > _NAMED)
    return f"{line} ({'; '.join(named)})" if named else line
