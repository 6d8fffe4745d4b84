"""A worker: leases trials, builds them, times each while holding its device, and reports.

It has one lane for itself and one for each builder. To the coordinator each lane is a worker, so it
keeps enough trials out for all of them; only the timing is done one at a time.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import TypeVar

from tilewright_core import clock
from tilewright_core.errors import InputError, TilewrightError, UnreachableError
from tilewright_core.trial import Lease, Phase, Report, TrialKind, Trouble, WorkerInfo
from tilewright_core.values import canonical
from tilewright_proto.credentials import Credentials
from tilewright_proto.remote import Remote
from tilewright_worker.agent.builder import LocalBuilder, MakeBuilder
from tilewright_worker.agent.device_queue import DeviceQueue
from tilewright_worker.agent.duplicate_binary import DuplicateBinaries
from tilewright_worker.agent.lane import Lane
from tilewright_worker.agent.logs import Absence, WorkerLog
from tilewright_worker.agent.runner import Runner
from tilewright_worker.devices.slot import Slot
from tilewright_worker.sandbox import health
from tilewright_worker.sandbox.binaries import Binary
from tilewright_worker.sandbox.faults import Abandoned, DeviceFault, Fault, HostError, failed

T = TypeVar("T")

_WAIT_S = 2.0
"""How long a call for a lease stays open, and so how long an idle worker takes to stop."""
_REPLY_S = 0.7
_IDLE_S = 30.0
"""After this long with no work, a child gives back its memory and its device."""
_PROBE_S = 10.0
_TRIES = 3
"""For a trial that meets the host's trouble, or a pause."""
_PATIENCE_S = 5.0
"""How long a trial waits for its host to get well, before the worker goes out of service."""
_MAX_SHORTAGES = 5
"""When this many trials in a row run short, the host is unwell in a way that no probe shows."""


class Worker:
    def __init__(
        self,
        address: str,
        credentials: Credentials,
        slot: Slot,
        name: str,
        environment: Mapping[str, str] | None = None,
        make_builder: MakeBuilder = LocalBuilder,
    ) -> None:
        """`environment` is what kernels see; by default, this process's own."""
        self._remote = Remote(address, credentials)
        self._name, self._log = name, WorkerLog(name)
        self._absence = Absence(name)
        environment = dict(os.environ) if environment is None else environment
        fetch = self._fetch = lru_cache(8)(lambda key: self._retry(self._remote.bundle, key))
        self._runner = Runner(slot, environment, fetch)
        self._duplicates = DuplicateBinaries()
        self._device_queue = DeviceQueue(slot, self._runner.close)
        # The first lane takes any trial. The others only make sense for a kernel that compiles.
        names = [name, *(f"{name}+{i + 1}" for i in range(len(slot.builder_cores)))]
        cores = len(slot.cores) if slot.target.kind == "cpu" else 0
        self._lanes = [
            Lane(WorkerInfo(lane, slot.target, ahead=lane != name, cores=cores)) for lane in names
        ]
        self._shortages = 0
        for lane, core in zip(self._lanes[1:], slot.builder_cores, strict=True):
            lane.builder = make_builder(slot.builder(core), environment, fetch, lane.abandoned)
        if slot.builder_cores:
            first, place = self._lanes[0], slot.builder(slot.builder_cores[-1])
            first.builder = make_builder(place, environment, fetch, first.abandoned)
        self._lease_lock = threading.Lock()
        self._draining, self._deadline = threading.Event(), math.inf
        self._stopping = threading.Event()
        self._heartbeat_s = 0.1
        self._error: BaseException | None = None

    def drain(self, within_s: float) -> None:
        """Takes no new lease. Trials that are unfinished after `within_s` are given back."""
        with self._lease_lock:
            self._deadline = min(self._deadline, time.monotonic() + within_s)
            self._draining.set()

    def stop(self) -> None:
        self.drain(0)

    def run(self) -> None:
        """Serves until `drain` or `stop`, waiting out any time that the coordinator is away."""
        beat = _started(self._beat)
        lanes = [_started(self._work, lane) for lane in self._lanes]
        try:
            self._draining.wait()
            if held := sum(bool(lane.lease) for lane in self._lanes):
                self._log.info("%s: stopping, with %d in hand.", self._name, held)
            while time.monotonic() < self._deadline and any(lane.is_alive() for lane in lanes):
                time.sleep(0.02)
        finally:
            threads = [*(_started(self._give_back, lease) for lease in self._abandon()), *lanes]
            # A call for a lease is left to end by itself, since its reply may hold one.
            limit = time.monotonic() + _WAIT_S + _REPLY_S
            for thread in threads:
                thread.join(max(0.0, limit - time.monotonic()))
            self._remote.close()
            for thread in (beat, *threads):
                thread.join()
            self._device_queue.rest(0)
        if self._error:
            raise self._error

    def _abandon(self) -> list[Lease]:
        with self._lease_lock:
            held = [lease for lane in self._lanes if (lease := lane.lease)]
            self._draining.set()
            self._stopping.set()
            for lane in self._lanes:
                lane.abandoned.set()
        return held

    def _give_back(self, lease: Lease) -> None:
        about = {"job": lease.job, "trial": lease.trial}
        try:
            self._remote.give_back(lease)
        except (TilewrightError, ValueError):  # The latter is a call on a closed channel.
            text = "%s: trial %d could not be given back; its lease will run out."
            self._log.warning(text, self._name, lease.trial, extra=about)
        else:
            self._log.info("%s: gave back trial %d.", self._name, lease.trial, extra=about)

    def _work(self, lane: Lane) -> None:
        try:
            while not self._draining.is_set():
                with suppress(Abandoned):
                    info = replace(lane.info, trouble=self._runner.trouble)
                    lease = self._retry(self._remote.lease, info, _WAIT_S, until=self._draining)
                    if lease:
                        self._serve(lane, lease)
                        lane.busy_at = time.monotonic()
                        continue
                    if self._draining.is_set():
                        break
                    self._device_queue.rest(_IDLE_S)
                    idle_s = time.monotonic() - lane.busy_at
                    if idle_s > _IDLE_S:
                        lane.rest()
                    if self._runner.trouble and not info.ahead and idle_s > _PROBE_S:
                        with suppress(InputError, OSError), self._device_queue.turn(""):
                            self._runner.probe()
                        lane.busy_at = time.monotonic()
        except BaseException as error:
            if not self._stopping.is_set():
                self._error = error
            self.stop()
        finally:
            lane.abandoned.set()  # This also ends a warming, and keeps off any later one.
            lane.rest()

    def _serve(self, lane: Lane, lease: Lease) -> None:
        with self._lease_lock:
            if not (late := self._draining.is_set()):
                lane.lease, self._heartbeat_s = lease, lease.heartbeat_s
                lane.abandoned.clear()
        if late:
            self._give_back(lease)
            return
        try:
            if lease.bundle:
                self._fetch(lease.bundle)  # Now, or a refusal would be put down to a config.
            if lease.compiles and lease.kind is TrialKind.SEARCH and not lease.reference:
                # A default runs alone. Meanwhile the idle builders load what its round will need.
                for other in self._lanes:
                    if other.builder and not other.lease:
                        _started(other.warm, lease)
            self._carry_out(lane, lease)
        except DeviceFault as fault:
            about = {"job": lease.job, "trial": lease.trial}
            self._log.error("%s is out of service: %s", self._name, fault, extra=about)
        except InputError as error:
            self._fail(lease, error)
        finally:
            lane.lease = None

    def _carry_out(self, lane: Lane, lease: Lease) -> None:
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
                    self._report(report)
                    return
            if short or paused:
                self._close_children(lane)
            if short and (finding := self._wait_until_well(lane)):
                self._leave_service(lease, finding)
                return
        assert report
        self._shortages += 1
        if self._shortages < _MAX_SHORTAGES:
            self._report(report)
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
            ask = partial(self._retry, self._remote.match_binary, lease)
            asked = own.hash if isinstance(own, Binary) and lease.kind is TrialKind.SEARCH else ""
            if asked and ask(asked):
                return None
            match = until_reported.enter_context(self._duplicates.trial(ask, asked))
            with self._device_queue.turn(shape, lane.abandoned):
                return self._runner.run(lease, lane.abandoned, built, match)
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
        about = {"job": lease.job, "trial": lease.trial}
        self._log.error("%s is out of service: %s", self._name, trouble, extra=about)
        self._give_back(lease)

    def _fail(self, lease: Lease, error: InputError) -> None:
        report, about = failed(lease, error), {"job": lease.job, "trial": lease.trial}
        text = "%s: trial %d failed: %s"
        self._log.warning(text, self._name, lease.trial, report.error, extra=about)
        with suppress(InputError):  # The coordinator then counts the lease as lost.
            self._report(report)

    def _report(self, report: Report) -> None:
        try:
            self._retry(self._remote.report, report)
        except InputError as error:
            raise InputError(f"The coordinator refused a worker's report: {error}") from None

    def _beat(self) -> None:
        while not self._stopping.wait(self._heartbeat_s):
            for lane in self._lanes:
                # ValueError is a call on a channel that has just been closed.
                with suppress(TilewrightError, ValueError):
                    lease = lane.lease
                    if lease and not self._remote.heartbeat(lane.info, lease.trial, lease.attempt):
                        with self._lease_lock:
                            if lane.lease is lease:
                                lane.abandoned.set()

    def _retry(
        self, call: Callable[..., T], *args: object, until: threading.Event | None = None
    ) -> T:
        pause_s, until = 0.0, until or self._stopping
        while not until.wait(pause_s):
            try:
                result = call(*args)
            except UnreachableError as error:
                if not until.is_set():
                    self._absence.begin(error)
                pause_s = min(2.0, 2 * pause_s + 0.1)
            else:
                self._absence.end()
                return result
        raise Abandoned


def _started(job: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(target=job, args=args, daemon=True)
    thread.start()
    return thread
