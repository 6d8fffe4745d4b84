"""The workers that a coordinator has heard from, and why a job may have none."""

import threading
from collections.abc import Sequence

from tilewright_core import clock
from tilewright_core.job import EACH_DEVICE
from tilewright_core.target import Target, key_of, matching
from tilewright_core.trial import WorkerInfo
from tilewright_db.queue.jobs import Job


class WorkerRegistry:
    def __init__(self, silence_s: float, fixed: Sequence[Target] = ()) -> None:
        """`fixed` has one entry for each worker of a fleet that is known ahead and cannot grow."""
        self._silence_s = silence_s
        self._seen: dict[str, tuple[WorkerInfo, float]] = {}
        self._since: dict[str, float] = {}
        self._lock = threading.Lock()
        self.fixed = tuple(fixed)

    def note(self, worker: WorkerInfo) -> bool:
        """Records a sign of life, and says whether there is anything new in it."""
        with self._lock:
            before = self._seen.get(worker.name, (None,))[0]
            self._seen[worker.name] = (worker, clock.awake_s())
            self._since.setdefault(worker.name, clock.awake_s())
        return before != worker

    def ages_s(self, name: str) -> tuple[float, float]:
        """The time since a worker was first heard from, and since it last was."""
        with self._lock:
            now = clock.awake_s()
            return now - self._since.get(name, now), now - self._seen.get(name, (None, now))[1]

    def timer_of(self, name: str) -> tuple[str, bool]:
        """The worker that a lane belongs to, and whether that has builders."""
        timer = seen[0].timer if (seen := self._seen.get(name)) else name
        return timer, f"{timer}+1" in self._seen

    def lanes(self) -> list[WorkerInfo]:
        with self._lock:
            oldest = clock.awake_s() - self._silence_s
            self._seen = {name: seen for name, seen in self._seen.items() if seen[1] > oldest}
            self._since = {name: self._since[name] for name in self._seen}
            return [worker for worker, _ in self._seen.values()]

    def workers(self) -> list[WorkerInfo]:
        return sorted((w for w in self.lanes() if not w.ahead), key=lambda worker: worker.name)

    def targets(self) -> list[Target]:
        """One entry for each worker in service."""
        workers = self.workers()
        targets = list(self.fixed) or [worker.target for worker in workers]
        for worker in workers:
            if worker.trouble and worker.target in targets:
                targets.remove(worker.target)
        return targets

    def capacity(self, job: Job) -> int:
        """How many of a job's trials can be out at once. Builders hold some, if it compiles."""
        ahead = [w for w in self.lanes() if w.ahead and not w.trouble and w.target == job.target]
        timing = sum(target == job.target for target in self.targets())
        return timing and timing + len(ahead) * job.compiles

    def suitable(self, job: Job, device: str) -> list[Target]:
        """The live targets that might serve a job, the kind that its kernel prefers first."""
        kinds = job.device_kinds
        live = [t for t in dict.fromkeys(self.targets()) if not kinds or t.kind in kinds]
        if device != EACH_DEVICE:
            named = matching(((target.kind, target.device) for target in live), device)
            live = [target for target in live if target.device in named]
        live.sort(key=lambda target: kinds.index(target.kind) if kinds else 0)
        return [target for target in live if key_of(target) not in job.declined]

    def why_unserved(self, job: Job, device: str) -> str:
        live = dict.fromkeys(self.targets())
        for worker in self.workers():
            wanted = job.target == worker.target if job.target else not live
            if worker.trouble and (wanted or worker.target.kind in job.device_kinds):
                return f"{worker.name} ({worker.target.device}) is out of service: {worker.trouble}"
        if not live:
            return "No worker is connected. Start some with `tilewright workers`."
        if job.target:
            have = "; ".join(f"{target.device} with {target.toolchain}" for target in live)
            return (
                f"The job began on {job.target.device} with {job.target.toolchain}, and no such "
                f"worker is left. The workers have: {have}."
            )
        have = ", ".join(dict.fromkeys(f"{target.device} ({target.kind})" for target in live))
        kind = f"a {' or '.join(job.device_kinds)} device" if job.device_kinds else "a device"
        named = f" whose name contains {device!r}" if device not in ("", EACH_DEVICE) else ""
        return f"The job needs {kind}{named}, and no worker has one. The workers have: {have}."
