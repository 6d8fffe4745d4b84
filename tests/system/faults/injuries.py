"""The faults. Each takes the system and the run's generator, and says whether it hit something."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from support import triggers
from system.faults.host import is_gone, until, within
from system.faults.ledger import key
from system.faults.proxy import DROP, lease_in, report_in
from tilewright_core.trial import Receipt, TrialKind
from tilewright_proto import coordinator_pb2 as pb
from tilewright_proto.convert import pack

_NOTICE_S = 15.0
"""A fault that nothing has run into by then has missed."""
_STAGES = ("build", "run")
_WRITES = [
    ("INSERT", "measurements"),
    ("INSERT", "answers"),
    ("INSERT", "trials"),
    ("UPDATE", "trials"),
    ("UPDATE", "tasks"),
    ("UPDATE", "jobs"),
]


def kill_child(system, rng):
    """Once for a lease: a config whose child is killed twice is taken to exhaust the memory."""
    victim = system.catch(rng.choice(_STAGES), lambda one: key(one.lease) not in system.bereaved)
    system.bereaved.add(key(victim.lease))
    victim.child.kill()
    return until("the child to die", lambda: is_gone(victim.child))


def kill_worker(system, rng):
    victim = system.catch(rng.choice(_STAGES))
    victim.worker.kill()
    until("the child to die with its worker", lambda: is_gone(victim.child))
    return system.is_taken_back(victim.lease)


def kill_node(system, rng):
    raylet = system.host.raylet
    victim = system.catch(rng.choice(_STAGES), lambda one: raylet in one.worker.parents())
    raylet.kill()
    system.host.replace_node()  # This also reaps the raylet: to Ray's workers a zombie is alive.
    until("the worker to die with its node", lambda: is_gone(victim.worker))
    until("the child to die with its node", lambda: is_gone(victim.child))
    return system.is_taken_back(victim.lease)


def _in_traffic(system, rng):
    """Returns at a random moment around a trial's report, with a count of later failed calls."""
    system.catch("build").release()
    time.sleep(rng.uniform(0, 0.2))
    before = len(system.ledger.errors)
    return lambda status: any(one == status for one, _ in system.ledger.errors[before:])


def kill_coordinator(system, rng):
    failed = _in_traffic(system, rng)
    system.coordinator.kill()
    system.coordinator.wait()
    hit = within(_NOTICE_S, lambda: failed("UNAVAILABLE"))
    system.start_coordinator()
    return hit


@contextmanager
def _store_away(system, crash):
    if system.postgres:
        system.postgres.stop(crash)
        yield
        system.postgres.start()
    else:
        with closing(sqlite3.connect(system.db, timeout=60, isolation_level=None)) as foreign:
            foreign.execute("BEGIN IMMEDIATE")
            yield


def restart_database(system, rng):
    failed = _in_traffic(system, rng)
    with _store_away(system, crash=rng.random() < 0.5):
        hit = within(_NOTICE_S, lambda: failed("ABORTED"))
        time.sleep(rng.choice([0, 0, 0, 4]))  # Some outages outlast a lease.
    return hit


def fail_write(system, rng):
    words = f"refusal {rng.getrandbits(32):08x}"

    def met():
        told = (details for _, details in system.ledger.errors)
        return words in system.coordinator_log() or any(words in details for details in told)

    victim = system.catch("build")
    with triggers.refusing(system.db, *rng.choice(_WRITES), words):
        victim.release()
        return within(_NOTICE_S, met)


def _is_disowned(system, lease):
    return within(4 * _NOTICE_S, lambda: key(lease) in system.ledger.disowned)


def freeze_worker(system, rng):
    victim = system.catch(rng.choice(_STAGES))
    if not (system.host.folder / "locks" / str(victim.worker.pid)).is_dir():
        raise RuntimeError("The worker holds the host's device locks, and must not be frozen.")
    victim.worker.suspend()
    try:
        victim.release()
        lapsed = system.is_taken_back(victim.lease)
        time.sleep(rng.uniform(0, 0.5))
    finally:
        victim.worker.resume()
    return lapsed and _is_disowned(system, victim.lease)


def reset_link(system, rng):
    victim, link = system.catch("build"), system.link
    wires, refused = link.wires_of(victim.worker), link.refused
    link.down = True
    victim.release()
    time.sleep(rng.uniform(0, 0.1))
    for wire in wires:
        wire.reset()
    hit = wires and within(_NOTICE_S, lambda: link.refused > refused)
    link.down = False
    return hit


def _silence(system, heals):
    victim = system.catch("build")
    if not (wires := system.link.wires_of(victim.worker)):
        return False
    for wire in wires:
        wire.silent = True
    victim.release()
    lapsed = system.is_taken_back(victim.lease)
    for wire in wires:
        wire.silent = not heals
    return lapsed and _is_disowned(system, victim.lease)


def silence_link(system, _):
    """Past the lease. What the worker sent meanwhile then arrives late."""
    return _silence(system, heals=True)


def kill_link(system, _):
    """Silent for good: the worker has to find that out, and connect again."""
    return _silence(system, heals=False)


def _tamper(system, method, trick):
    """Returns what the trick hit. It lets some calls pass, such as those that get no lease."""

    def attempt():
        hit = system.proxy.tamper(method, trick)
        system.fed(f"a call of {method}", hit.done)
        return hit.result()

    return until(f"a call of {method} to tamper with", attempt)


def _is_repeat(system, lease):
    return within(_NOTICE_S, lambda: Receipt.DUPLICATE in system.ledger.receipts(lease))


def lose_report_reply(system, _):
    def trick(request, forward):
        forward()
        return DROP, report_in(request)

    report = _tamper(system, "ReportTrial", trick)
    return system.ledger.receipts(report)[0] != "stale" and _is_repeat(system, report)


def lose_lease_reply(system, _):
    def trick(_, forward):
        lease = lease_in(reply := forward())
        return (DROP, lease) if lease and system.may_lose(lease) else (reply, None)

    lease = _tamper(system, "LeaseTrial", trick)
    return system.is_taken_back(lease)


def repeat_report(system, _):
    """Three copies at once, so that some share a transaction."""

    def trick(request, forward):
        with ThreadPoolExecutor(3) as threads:
            copies = [threads.submit(forward) for _ in range(3)]
        return copies[0].result(), report_in(request)

    report = _tamper(system, "ReportTrial", trick)
    return Receipt.DUPLICATE in system.ledger.receipts(report)


def repeat_lease_request(system, _):
    """The worker hears the first reply, whose lease the second request has ended."""

    def trick(_, forward):
        lease = lease_in(reply := forward())
        if not (lease and system.may_lose(lease)):
            return reply, None
        forward()
        return reply, lease

    lease = _tamper(system, "LeaseTrial", trick)
    return _is_disowned(system, lease)


def repeat_lease_reply(system, rng):
    """A worker is handed a lease that is long settled, and times it again with other samples."""
    ledger = system.ledger

    def settled():
        searches = [lease for lease in ledger.leases[-30:] if lease.kind is TrialKind.SEARCH]
        return [lease for lease in searches if ledger.receipts(lease) == [Receipt.ACCEPTED]]

    old = system.fed("a settled lease", settled)
    lease, before = old[int(rng.random() * len(old))], len(ledger.disowned)
    reply = pack(pb.LeaseTrialResponse, lease=lease).SerializeToString()
    _tamper(system, "LeaseTrial", lambda *_: (reply, lease))

    def refused():
        return key(lease) in ledger.disowned[before:] or Receipt.DUPLICATE in ledger.receipts(lease)

    return within(_NOTICE_S, refused)


KINDS = {
    "child killed": kill_child,
    "worker killed": kill_worker,
    "Ray node killed": kill_node,
    "coordinator killed": kill_coordinator,
    "worker frozen": freeze_worker,
    "database away": restart_database,
    "write failed": fail_write,
    "report's reply lost": lose_report_reply,
    "lease's reply lost": lose_lease_reply,
    "report repeated": repeat_report,
    "lease's request repeated": repeat_lease_request,
    "lease's reply repeated": repeat_lease_reply,
    "link reset": reset_link,
    "link silent": silence_link,
    "link dead": kill_link,
}
