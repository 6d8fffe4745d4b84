"""Takes a leased trial from building to its report, again if the host gets in the way."""

from contextlib import ExitStack
from functools import partial

from tilewright_core import clock
from tilewright_core.trial import Lease, Phase, Report, TrialKind, Trouble
from tilewright_core.values import canonical
from tilewright_worker.agent.connection import Connection
from tilewright_worker.agent.device_queue import DeviceQueue
from tilewright_worker.agent.disturbances import past_disturbances
from tilewright_worker.agent.duplicate_binary import DuplicateBinaries
from tilewright_worker.agent.lane import Lane
from tilewright_worker.agent.logs import WorkerLog, about
from tilewright_worker.agent.runner import Runner
from tilewright_worker.sandbox import health
from tilewright_worker.sandbox.binaries import Binary
from tilewright_worker.sandbox.faults import (
    Abandoned,
    DeviceFault,
    Disturbed,
    Fault,
    HostError,
    failed,
)

_TRIES = 3
"""For a trial that meets the host's trouble, or a pause."""
_PATIENCE_S = 5.0
"""How long a trial waits for its host to get well, before the worker goes out of service."""
_MAX_SHORTAGES = 5
"""When this many trials in a row run short, the host is unwell in a way that no probe shows."""


class TrialHandler:
    """One serves all the lanes of a worker."""

    def __init__(
        self, worker: str, connection: Connection, runner: Runner, device_queue: DeviceQueue
    ) -> None:
        self._worker, self._log = worker, WorkerLog(worker)
        self._connection, self._runner, self._device_queue = connection, runner, device_queue
        self._duplicates = DuplicateBinaries()
        self._shortages = 0

    def carry_out(self, lane: Lane, lease: Lease) -> None:
        try:
            self._repeat(lane, lease)
        except Disturbed as fault:
            self._leave_service(lease, str(fault))
        except DeviceFault as fault:
            self._runner.trouble = str(fault)
            self._log.error("%s is out of service: %s", self._worker, fault, extra=about(lease))

    def _repeat(self, lane: Lane, lease: Lease) -> None:
        """Repeats a trial that met the host's trouble, or whose samples may span a pause."""
        for left in reversed(range(_TRIES)):
            paused_s = clock.paused_s()
            with ExitStack() as until_reported:
                if not (report := self._try(lane, lease, until_reported)):
                    return
                short = report.trouble is Trouble.SHORTAGE
                paused = clock.paused_s() > paused_s and lease.kind is not TrialKind.DESCRIBE
                if not (short or (left and (paused or report.trouble))):
                    self._shortages = 0
                    self._connection.report(lease, report)
                    return
            if short or paused:
                self._close_children(lane)
            if short and (finding := self._wait_until_well(lane)):
                self._leave_service(lease, finding)
                return
        assert report
        self._shortages += 1
        if self._shortages < _MAX_SHORTAGES:
            self._connection.report(lease, report)
        else:
            cause = report.error or next(m.message for m in report.measurements if not m.samples_ns)
            self._leave_service(lease, f"{_MAX_SHORTAGES} trials in a row ran short. {cause}")

    def _try(self, lane: Lane, lease: Lease, until_reported: ExitStack) -> Report | None:
        """Returns None for a trial that an identical binary's result has settled."""
        try:
            with lane.building:
                built = lane.build(lease, self._runner.binaries)
            own = built.get(canonical(lease.configs[0])) if lease.configs else None
            if isinstance(own, Fault) and lease.kind is TrialKind.SEARCH:
                failure = own.measurement(lease.configs[0], Phase.SEARCH, lease.timeout_s)
                return Report(
                    lease.trial,
                    lease.attempt,
                    (failure,),
                    trouble=own.trouble,
                    libraries=own.libraries,
                )
            shape = canonical([lease.bundle, lease.entry, lease.shapes[:1]])
            ask = partial(self._connection.match_binary, lease)
            asked = own.hash if isinstance(own, Binary) and lease.kind is TrialKind.SEARCH else ""
            if asked and ask(asked):
                return None
            match = until_reported.enter_context(self._duplicates.trial(ask, asked))
            with self._device_queue.turn(shape, lane.abandoned):
                run = partial(self._runner.run, lease, lane.abandoned, built, match)
                return past_disturbances(self._worker, self._runner, lease, run, lane.abandoned)
        except HostError as error:
            return failed(lease, error)
        except OSError as error:
            return failed(lease, HostError(f"The worker failed: {error}", Trouble.SHORTAGE))

    def _close_children(self, lane: Lane) -> None:
        """What has run out may be held by one of them."""
        lane.rest()
        self._device_queue.rest(0)

    def _wait_until_well(self, lane: Lane) -> str:
        """Returns what is still wrong with the host after a while."""
        deadline = clock.awake_s() + _PATIENCE_S
        while (finding := health.probe()) and clock.awake_s() < deadline:
            if lane.abandoned.wait(0.25):
                raise Abandoned
        return finding

    def _leave_service(self, lease: Lease, trouble: str) -> None:
        self._runner.trouble, self._shortages = trouble, 0
        self._log.error("%s is out of service: %s", self._worker, trouble, extra=about(lease))
        self._connection.give_back(lease)
