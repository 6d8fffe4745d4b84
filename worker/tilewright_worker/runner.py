"""Carries out leases in a child process, and works out which config a failure belongs to."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from tilewright_core.bundle import Bundle
from tilewright_core.codec import from_data
from tilewright_core.errors import InputError
from tilewright_core.target import Target
from tilewright_core.trial import Description, Lease, Measurement, Phase, Report, Status, TrialKind
from tilewright_core.values import Config, Value, canonical, storable
from tilewright_worker.binaries import Binary
from tilewright_worker.confirmation import Confirmation
from tilewright_worker.faults import MAX_MESSAGE_LENGTH, Abandoned, DeviceFault, Fault
from tilewright_worker.host import Host, Session
from tilewright_worker.slot import Slot


class Runner:
    def __init__(
        self, slot: Slot, environment: Mapping[str, str], fetch: Callable[[str], Bundle]
    ) -> None:
        self._host = Host(slot, environment, fetch)
        self._bad_reference = ""
        self.binaries = self._host.binaries
        self.trouble = ""
        """Why the device is out of service; empty while it works."""
        self._last: Lease | None = None

    def close(self) -> None:
        self._host.close()

    def run(
        self,
        lease: Lease,
        abandoned: threading.Event | None = None,
        built: Mapping[str, Binary | Fault] | None = None,
        match: Callable[[str], bool] = lambda binary: False,
    ) -> Report | None:
        """Returns None when `match` has settled the trial from an identical binary's result."""
        self._host.abandoned, self._host.built = abandoned or threading.Event(), built or {}
        report, self._last = Report(lease.trial, lease.attempt), lease
        try:
            if lease.kind is TrialKind.DESCRIBE:
                data = self._host.set_up(
                    lease,
                    "describe",
                    "reading the kernel",
                    shapes=lease.shapes,
                    programs=lease.wants_program,
                )
                return replace(report, description=from_data(Description, data))
            searching = lease.kind is TrialKind.SEARCH
            taken = self._search(lease, match) if searching else self._confirm(lease)
            return replace(report, measurements=tuple(taken)) if taken else None
        except InputError as error:
            self.close()
            return replace(report, error=storable(str(error)[:MAX_MESSAGE_LENGTH]))
        except DeviceFault as fault:
            self.trouble = str(fault)
            raise
        except Abandoned:
            self.close()
            raise

    def probe(self) -> None:
        """Puts the device back in service if it now passes the known-good kernel."""
        self._host.abandoned = threading.Event()
        with suppress(DeviceFault):
            with suppress(InputError):
                if self._last:
                    self._host.prepared(self._last)
            self.trouble = ""

    def _with_reference(self, lease: Lease) -> tuple[Session, Config | None]:
        """Where the reference config fails on this worker, the candidate is timed alone."""
        name = canonical([lease.version, lease.shapes[0], lease.reference, lease.timeout_s])
        while lease.reference and name != self._bad_reference:
            session = self._host.prepared(lease)
            used = session.builds > 0
            try:
                self._host.enrol(session, lease, lease.reference)
                return session, lease.reference
            except Fault:
                self.close()
                self._bad_reference = "" if used else name
        return self._host.prepared(lease), None

    def _search(self, lease: Lease, match: Callable[[str], bool]) -> list[Measurement]:
        config = lease.configs[0]
        failure: Measurement | None = None
        while True:
            try:
                session, reference = self._with_reference(lease)
            except DeviceFault as trouble:
                if not failure:
                    raise
                # Sent round again, the config that took this device down would take another.
                self.trouble = str(trouble)
                return [failure]
            used, started = session.builds > bool(reference), time.monotonic()
            try:
                binary = self._host.binary(session, lease, config) if lease.compiles else None
                if binary and match(binary.hash):
                    return []
                return self._measure(session, lease, reference, binary)
            except (Fault, InputError) as error:
                if isinstance(error, InputError) and not reference:
                    raise
                fault, retried = Fault.of_one_config(error), failure is not None
                spent_s = time.monotonic() - started
                failure = fault.measurement(config, Phase.SEARCH, lease.timeout_s, spent_s)
                if not fault.harmless:
                    self.close()
                # Only a failure in a clean process proves the config guilty. A timeout is too dear
                # to repeat, and the reference config has vouched for the process anyway.
                dear = fault.is_timeout and reference
                doubtful = (used and not dear) or fault.from_outside
                if fault.harmless or retried or not doubtful:
                    return [failure]

    def _measure(
        self, session: Session, lease: Lease, reference: Config | None, binary: Binary | None
    ) -> list[Measurement]:
        config, deadline = lease.configs[0], time.monotonic() + lease.timeout_s
        costs = self._host.enrol(session, lease, config)
        left_s = deadline - time.monotonic()
        configs = [config, reference] if reference else [config]
        # The reference's calls are not charged to the candidate.
        slack_s = 4 * session.resident[canonical(reference)]["sample_s"] if reference else 0.0
        started = time.monotonic()
        timed = session.child.call(
            "race", left_s + slack_s, "being timed", configs=configs, budget_s=left_s / 2
        )
        session.untidy = timed["untidy"]
        for key in list(session.resident):
            if key != canonical(reference):
                del session.resident[key]
        phases = (Phase.SEARCH, Phase.REFERENCE)
        taken = [
            Measurement(dict(one), phase, Status.OK, timed["note"], tuple(samples))
            for one, phase, samples in zip(configs, phases, timed["samples"], strict=False)
        ]
        taken[0] = replace(
            taken[0],
            build_s=costs["build_s"],
            check_s=costs["check_s"],
            timing_s=time.monotonic() - started,
            binary=binary.hash if binary else "",
            reads=tuple(timed["reads"]) if binary else (),
        )
        return taken

    def _confirm(self, lease: Lease) -> list[Measurement]:
        self._bad_reference = ""
        return Confirmation(self._host, lease).run()


def describe_here(
    target: Target, entry: str, bundle: Bundle | None, shapes: Sequence[dict[str, Value]]
) -> Description:
    """Reads a kernel for a device that need not be present, in a child on this host."""
    lease = Lease(
        0, 0, TrialKind.DESCRIBE, entry, bundle.key if bundle else "", tuple(shapes), 0, 0
    )
    held = {bundle.key: bundle} if bundle else {}
    with closing(Runner(Slot("reader", target), os.environ, held.__getitem__)) as runner:
        report = runner.run(lease)
    if not report or not report.description:
        raise InputError(report.error if report else "The kernel was not read.")
    if not report.description.shapes:
        kinds = " or ".join(report.description.device_kinds)
        raise InputError(f"{report.description.name} runs on {kinds}, not on {target.kind}.")
    return report.description
