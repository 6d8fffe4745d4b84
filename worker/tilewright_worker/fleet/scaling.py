"""Works out, from the jobs' demand, which workers to keep and what to ask of Ray's autoscaler."""

from collections import Counter
from collections.abc import Mapping, Sequence

from tilewright_core.fleet import Demand
from tilewright_core.job import EACH_DEVICE

MAX_WORKERS = 256
"""The most that are asked for of one resource."""
STEP_S = 10.0
"""How long one request stands: two of the autoscaler's rounds."""
PATIENCE_S = 300.0
"""A job that may take several kinds of node waits this long for one, then asks for the next."""
_RESOURCE = {"cpu": "CPU", "cuda": "GPU", "hip": "GPU", "tpu": "TPU"}


class Scaling:
    def __init__(self, idle_s: float) -> None:
        self._idle_s = idle_s
        self._wanted_at: dict[str, float] = {}
        self._since: dict[tuple[int, tuple[str, ...]], float] = {}
        self._short: tuple[list[str], float] = [], 0.0

    def plan(
        self, jobs: Sequence[Demand], have: Mapping[str, int], now: float
    ) -> tuple[set[str], dict[str, int]]:
        """The resources whose workers are to run, and for how many workers each to ask.

        `have` is how many the live nodes can hold, with the resources that have workers first.
        """
        keys = [(job.job, job.device_kinds) for job in jobs]
        self._since = {key: self._since.get(key, now) for key in keys}
        needed: Counter[str] = Counter()
        for job, key in zip(jobs, keys, strict=True):
            resource, others = _choose(job, have, now - self._since[key])
            self._wanted_at |= dict.fromkeys([resource, *others], now)
            if job.device_kinds:
                needed[resource] += job.workers
            else:
                needed[resource] = max(1, needed[resource])
        wanted = {kind for kind, at in self._wanted_at.items() if now - at <= self._idle_s}
        full = {resource: min(count, MAX_WORKERS) for resource, count in sorted(needed.items())}
        return wanted, self._request(full, have, now)

    def _request(self, full: dict[str, int], have: Mapping[str, int], now: float) -> dict[str, int]:
        """Ray's autoscaler v2 ignores a whole request if any part is past a pool's limit.

        It does not publish those limits. So while nodes are missing, the full request takes turns
        with smaller ones, each of which grows one resource: by 1 worker, then by 2, 4, ...
        """
        held = {resource: min(count, have.get(resource, 0)) for resource, count in full.items()}
        short = [resource for resource in full if held[resource] < full[resource]]
        if short != self._short[0]:
            self._short = short, now
        turns = [full]
        for more in (2**power for power in range(MAX_WORKERS.bit_length())):
            for resource in short:
                smaller = held | {resource: min(full[resource], held[resource] + more)}
                if (smaller := {key: n for key, n in smaller.items() if n}) not in turns:
                    turns.append(smaller)
        return turns[int((now - self._short[1]) / STEP_S) % len(turns)]


def _choose(job: Demand, have: Mapping[str, int], waited_s: float) -> tuple[str, list[str]]:
    """The resource to ask for, and any others whose workers might serve the job."""
    device = job.device.casefold()
    if device in _RESOURCE:
        return _RESOURCE[device], []
    names_model = device not in ("", EACH_DEVICE)
    anywhere = ["cuda", "cpu", "tpu"] if names_model else ["cpu", "cuda", "tpu"]
    kinds = job.device_kinds or (["tpu"] if device.startswith("tpu") else anywhere)
    choices = list(dict.fromkeys(_RESOURCE.get(kind, "CPU") for kind in kinds))
    present = [one for one in (choices if job.device_kinds else have) if have.get(one)]
    if present and not names_model:
        return present[0], choices if device == EACH_DEVICE else []
    return choices[int(waited_s / PATIENCE_S) % len(choices)], choices if names_model else []
