"""Holds captured launches for their job's life, in memory alone.

They may be token ids, and whatever is once written to a database stays in its files and backups.
"""

import threading
from collections.abc import Collection, Iterable, Mapping

from tilewright_core.bundle import Bundle, SourceFile, has_private
from tilewright_core.errors import InputError

MAX_BYTES = 2**30
"""For all open jobs together."""
LOST = (
    "The server has restarted, and a capture's contents are never stored. "
    "Run the command again: it goes on from here."
)


class PrivateFiles:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: dict[int, Mapping[str, Bundle]] = {}

    def receive(self, bundles: Iterable[Bundle], wanted: Collection[str]) -> dict[str, Bundle]:
        """By address. What several kernels were launched with is held once."""
        found: dict[str, Bundle] = {}
        contents: dict[bytes, bytes] = {}
        with self._lock:
            held = [bundle for own in self._jobs.values() for bundle in own.values()]
        held_bytes = sum(map(len, {file.content for bundle in held for file in bundle.private}))
        for bundle in bundles:
            if bundle.address not in wanted:
                raise InputError("Files were sent that none of the job's kernels has.")
            shared = (
                SourceFile(file.path, contents.setdefault(file.content, file.content))
                for file in bundle.private
            )
            found[bundle.address] = Bundle(bundle.files, tuple(shared))
            if held_bytes + sum(map(len, contents)) > MAX_BYTES:
                raise InputError(
                    f"A coordinator holds at most {MAX_BYTES >> 20} MiB of captured launches. "
                    "Choose fewer kernels with --kernel, or wait for its other jobs."
                )
        if found.keys() != set(wanted):
            raise InputError("The files of some of the job's kernels did not arrive.")
        return found

    def hold(self, job: int, bundles: Mapping[str, Bundle]) -> None:
        with self._lock:
            self._jobs[job] = bundles

    def has_all(self, job: int, addresses: Iterable[str]) -> bool:
        with self._lock:
            return job in self._jobs or not any(map(has_private, addresses))

    def bundle(self, address: str) -> Bundle:
        with self._lock:
            for bundles in self._jobs.values():
                if address in bundles:
                    return bundles[address]
        raise InputError(LOST)

    def keep(self, jobs: Collection[int]) -> None:
        with self._lock:
            self._jobs = {job: own for job, own in self._jobs.items() if job in jobs}
