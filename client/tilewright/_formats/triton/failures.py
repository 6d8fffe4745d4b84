"""Where the configs of some answers are known to fail, on any shape of their kernel."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tilewright._io.records import records_of
from tilewright_core.answer import Answer, Query
from tilewright_core.imported import TIMING, Origin
from tilewright_core.record import Record
from tilewright_core.store import Store
from tilewright_core.sweep import Sweep
from tilewright_core.trial import Status
from tilewright_core.values import Config, Shape, canonical, format_values


@dataclass(frozen=True)
class _Failure:
    status: str
    device: str
    shape: Shape


class KnownFailures:
    def __init__(self) -> None:
        self._failed: dict[str, tuple[Config, list[_Failure]]] = {}
        self._sweeps: list[Sweep] = []
        self.versions: set[str] = set()
        """The kernel versions of which anything was found."""

    def read(self, store: Store, answers: Sequence[Answer]) -> "KnownFailures":
        """Takes in every shape of the answers' sources and of their kernel's imports."""
        devices = {answer.device for answer in answers}
        modes = {(answer.device, answer.timing) for answer in answers}
        modes |= {(device, TIMING) for device in devices}
        # An imported winner has no mode, so a failure in any counts against it.
        any_mode = {answer.device for answer in answers if answer.timing == TIMING}
        versions = {(answer.kernel, answer.kernel_version) for answer in answers}
        versions |= {(kernel, Origin(kernel, "", "").version) for kernel, _ in versions}
        for query in (Query(*version) for version in sorted(versions)):
            for record in records_of(store, query).records:
                self.versions.add(query.version)
                device, timing = record.answer.device, record.answer.timing
                self._add(record, device in any_mode or (device, timing) in modes)
            if any(a.source == "measured" and a.kernel_version == query.version for a in answers):
                self._sweeps += (
                    s for s in store.sweeps(query).sweeps if s.answer.device in devices
                )
        return self

    def _add(self, record: Record, on_own_setup: bool) -> None:
        """A wrong result stands wherever it was seen. A retry can clear any other failure."""
        statuses: dict[str, str] = {}
        for result in record.results:
            if (
                result.status != Status.LOST
                and statuses.get(result.config_json) != Status.WRONG_RESULT
            ):
                statuses[result.config_json] = result.status
        for text, status in statuses.items():
            if status == Status.WRONG_RESULT or (status != Status.OK and on_own_setup):
                config = json.loads(text)
                failure = _Failure(status, record.answer.device, record.answer.shape)
                self._failed.setdefault(canonical(config), (config, []))[1].append(failure)

    def _of(self, config: Config) -> Iterable[_Failure]:
        """An imported table may name only some of the parameters."""
        for failed, failures in self._failed.values():
            shared = failed.keys() & config.keys()
            if shared and all(failed[key] == config[key] for key in shared):
                yield from failures

    def anywhere(self, winner: Answer) -> str:
        """One way in which a winner's config fails; empty if none is known."""
        config = winner.config or {}
        for failure in self._of(config):
            return f"{format_values(config)} is {failure.status} at {format_values(failure.shape)}"
        for sweep in self._sweeps:
            same = sweep.answer.kernel_version == winner.kernel_version
            if same and sweep.space and not sweep.space.allows(config):
                shape = format_values(sweep.answer.shape)
                return f"{format_values(config)} is outside the space at {shape}"
        return ""

    def at(self, config: Config, device: str, shape: Shape) -> bool:
        return any((one.device, one.shape) == (device, shape) for one in self._of(config))
