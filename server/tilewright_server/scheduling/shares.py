"""Which job a free worker serves: the highest priority, and among equals the least served."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

TURN_S = 10.0
"""A worker stays with a job until that is this far ahead, since a change of kernel is dear."""
_HEAD_START_S = 1.5 * TURN_S
_SMOOTHING = 0.1


@dataclass
class _Account:
    used_s: float = 0.0
    """The device time of the trials that have ended, less the start times of those still out."""
    out: int = 0
    trial_s: float | None = None
    offset_s: float = 0.0
    priority: int | None = None

    def served_s(self, now: float) -> float:
        return self.used_s + self.out * now + self.offset_s


class Shares:
    """Shares are of device time, so a job with slow trials gets no more than one with quick ones.

    None of this is stored: after a restart, all jobs begin level.
    """

    def __init__(self) -> None:
        self._accounts: dict[int, _Account] = {}
        self._level_s: dict[tuple[str, int], float] = {}

    def choose(self, target: str, waiting: Mapping[int, int], last: int | None, now: float) -> int:
        """`waiting` has the priority of each job that the worker could serve."""
        top = max(waiting.values())
        # A job that is new, or had nothing to run, has saved up only enough to go next.
        floor_s = self._level_s.setdefault((target, top), 0.0) - _HEAD_START_S
        peers = {}
        for job in (job for job, priority in waiting.items() if priority == top):
            account = peers[job] = self._accounts.setdefault(job, _Account())
            # Each priority keeps its own count, so time used at another is not held against it.
            if account.priority != top or account.served_s(now) < floor_s:
                account.priority = top
                account.offset_s += floor_s - account.served_s(now)
        # The level only rises, except that a job with the fleet to itself sets it.
        least_s = min(account.served_s(now) for account in peers.values())
        if len(self._accounts) == 1 or least_s > self._level_s[target, top]:
            self._level_s[target, top] = least_s

        def claim(job: int) -> tuple[float, int]:
            account = peers[job]
            return account.served_s(now) + TURN_S * (account.out - (job == last)), job

        return min(peers, key=claim)

    def begin(self, job: int, now: float) -> None:
        account = self._accounts[job]
        account.used_s -= now
        account.out += 1

    def end(self, job: int, now: float, took_s: float | None = None) -> None:
        """`took_s` is given for a candidate that was reported."""
        if account := self._accounts.get(job):
            account.used_s += now
            account.out -= 1
            if took_s is not None:
                before = took_s if account.trial_s is None else account.trial_s
                account.trial_s = before + _SMOOTHING * (took_s - before)

    def trial_s(self, job: int) -> float | None:
        """How long the job's recent candidates were out."""
        account = self._accounts.get(job)
        return account.trial_s if account else None

    def keep(self, jobs: Collection[int]) -> None:
        self._accounts = {j: a for j, a in self._accounts.items() if j in jobs or a.out}
