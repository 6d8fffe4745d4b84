"""The faults. Each takes the system and the run's generator, and says whether it hit something."""

import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg

from support import is_gone, query, triggers
from system.faults.host import Stuck, frozen, until, within
from system.faults.ledger import key
from system.faults.proxy import DROP, lease_in, report_in
from system.faults.waits import OWNER_S, TIMEOUT_S
from tilewright_core.trial import Receipt, TrialKind
from tilewright_proto import coordinator_pb2 as pb
from tilewright_proto.convert import pack

_NOTICE_S = 15.0
"""A fault that nothing has run into by then has missed."""
_STAGES = ("build", "run")
_NO_ROOM = ("database or disk is full", "disk I/O error", "No space left on device")
_SQLITE_WRITE_LOCK = re.compile(r"POSIX +ADVISORY +WRITE \d+ \S+ 120 ")
_WRITES = [
    ("INSERT", "measurements"),
    ("INSERT", "answers"),
    ("INSERT", "trials"),
    ("UPDATE", "trials"),
    ("UPDATE", "tasks"),
    ("UPDATE", "jobs"),
]


def _kill_child(system, stage):
    """Once for a lease: a config whose child is killed twice is taken to exhaust the memory."""
    victim = system.catch(stage, lambda one: key(one.lease) not in system.bereaved)
    system.bereaved.add(key(victim.lease))
    victim.child.kill()
    return until("the child to die", lambda: is_gone(victim.child)) and victim.file.exists()


def kill_child(system, rng):
    return _kill_child(system, rng.choice(_STAGES))


def kill_builder(system, _):
    return _kill_child(system, "compile")


def kill_workshop(system, _):
    victim = system.catch("compile")
    victim.worker.kill()
    return until("the builder to die with its actor", lambda: is_gone(victim.child))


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


def kill_head(system, rng):
    """The run plays the supervisor, which starts Ray and `tilewright workers` again."""
    victim, host = system.catch(rng.choice(_STAGES)), system.host
    host.head.kill()
    hit = system.is_held(victim.lease)
    victim.release()
    until("`tilewright workers` to miss the head", lambda: system.fleet.poll() is not None)
    if system.fleet.returncode != 3:
        raise Stuck(f"With no head, `tilewright workers` exited {system.fleet.returncode}.")
    host.stop_ray()
    host.start_ray()
    until("the worker to die with its cluster", lambda: is_gone(victim.worker))
    system.start_fleet()
    return hit


def _in_traffic(system, rng):
    """Returns at a random moment around a trial's report, with a count of later failed calls."""
    system.catch("build").release()
    time.sleep(rng.uniform(0, 0.2))
    before = len(system.ledger.errors)
    return lambda status: any(one == status for one, _ in system.ledger.errors[before:])


def kill_coordinator(system, rng):
    failed = _in_traffic(system, rng)
    system.kill_coordinator(system.proxy.route)
    hit = within(_NOTICE_S, lambda: failed("UNAVAILABLE"))
    system.await_coordinator(system.proxy.route)
    return hit


def _fail_over(system, meanwhile=lambda: None):
    """Sends all calls to the other coordinator, and says whether that took jobs up."""
    old = system.proxy.route
    jobs, system.proxy.route = system.jobs_of(old), 1 - old
    meanwhile()
    until("the other coordinator to take the jobs", lambda: not system.jobs_of(old))
    return bool(jobs & system.jobs_of(1 - old))


def kill_and_fail_over(system, rng):
    system.await_coordinator(1 - system.proxy.route)
    _in_traffic(system, rng)
    system.kill_coordinator(system.proxy.route)
    return _fail_over(system)


def _is_writing(system):
    """Of the coordinator that gets the calls, and not of the other. It must be frozen."""
    coordinator = system.coordinator
    if system.postgres:
        locking = "wait_event = 'ClientRead' AND backend_xid IS NOT NULL"
        rows = query(system.db, f"SELECT client_port FROM pg_stat_activity WHERE {locking}")
        ports = {connection.laddr.port for connection in coordinator.net_connections("tcp")}
        return any(row["client_port"] in ports for row in rows)
    files = Path(f"/proc/{coordinator.pid}/fdinfo").iterdir()
    return any(_SQLITE_WRITE_LOCK.search(file.read_text()) for file in files)


def _freeze(system, rng, in_write, then):
    """Freezes the coordinator again and again, until that is inside a write or outside one."""
    old, coordinator = system.proxy.route, system.coordinator
    system.await_coordinator(1 - old)
    _in_traffic(system, rng)
    for _ in range(200):
        with frozen(lambda: [coordinator]):
            if _is_writing(system) == in_write:
                hit = then()
                time.sleep(rng.uniform(0, 1))
                break
        time.sleep(rng.uniform(0, 0.02))
    else:
        return False
    system.await_coordinator(old)
    return hit


def freeze_and_fail_over(system, rng):
    """It wakes to the calls that it never answered, and to find its jobs taken."""
    return _freeze(system, rng, False, lambda: _fail_over(system))


def freeze_in_write(system, rng):
    """On PostgreSQL the other coordinator must end that write, and take over.

    On SQLite nobody can. It must name the process to blame, and take over once that wakes or dies.
    """
    if system.postgres:
        return _freeze(system, rng, True, lambda: _fail_over(system))
    old, coordinator = system.proxy.route, system.coordinator
    system.await_coordinator(1 - old)
    said, blame = system.follow_log(1 - old), f"process {coordinator.pid}, which is stopped"

    def name_and_free():
        until("the other coordinator to name the frozen one", lambda: blame in said())
        time.sleep(rng.choice([0, OWNER_S + 1]))
        if rng.random() < 0.5:
            system.kill_coordinator(old)
        else:
            coordinator.resume()
        until("the store to be back", lambda: "The store is back." in said().partition(blame)[2])

    return _freeze(system, rng, True, lambda: _fail_over(system, name_and_free))


@contextmanager
def _store_away(system, crash):
    if system.postgres:
        system.postgres.stop(crash)
        try:
            yield
        finally:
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


def _listening_for(system, *words):
    """Returns a test of whether a coordinator has since said any of these, to a log or a caller."""

    def count():
        said = system.coordinators_log() + "".join(details for _, details in system.ledger.errors)
        if system.postgres:  # What makes it stop, it tells only its own log.
            said += system.postgres.folder.with_suffix(".log").read_text()
        return sum(map(said.count, words))

    before = count()
    return lambda: count() > before


def _is_up(system):
    if system.postgres.process.poll() is not None:
        system.postgres.start()
    with suppress(psycopg.OperationalError):
        return query(system.db, "SELECT 1")
    return False


def fill_store_disk(system, rng):
    victim, met = system.catch("build"), _listening_for(system, *_NO_ROOM)
    if not system.postgres:  # The room in its log would last for many reports.
        query(system.db, "PRAGMA wal_checkpoint(TRUNCATE)")
    with system.disk.full():
        victim.release()
        hit = within(_NOTICE_S, met)
        time.sleep(rng.choice([0, 0, 0.5, OWNER_S + 1]))
    if system.postgres:  # It stops if its log cannot grow.
        until("the database to come back", lambda: _is_up(system))
    return hit


def fill_temporary_folder(system, rng):
    victim = system.catch(rng.choice(["compile", "build"]))
    with system.host.temporary[int(victim.child.environ()["FAULTS_NODE"])].full():
        victim.release()
        hit = within(_NOTICE_S, system.trap.found_no_room)
        if hit and rng.random() < 0.3:  # Until its worker goes out of service.
            system.is_taken_back(victim.lease)
    return hit


def fail_write(system, rng):
    words = f"refusal {rng.getrandbits(32):08x}"
    met = _listening_for(system, words)
    victim = system.catch("build")
    with triggers.refusing(system.db, *rng.choice(_WRITES), words):
        victim.release()
        return within(_NOTICE_S, met)


def _is_disowned(system, lease):
    return within(4 * _NOTICE_S, lambda: key(lease) in system.ledger.disowned)


def _pause(system, rng):
    time.sleep(rng.choice(system.plan.pauses_s))


def pause_worker(system, rng):
    victim = system.catch(rng.choice(_STAGES))
    if not (system.host.folder / "locks" / str(victim.worker.pid)).is_dir():
        raise RuntimeError("The worker holds the host's device locks, and must not be frozen.")
    with frozen(lambda: [victim.worker]):
        victim.release()
        _pause(system, rng)
        lapsed = system.is_taken_back(victim.lease)
    return lapsed and _is_disowned(system, victim.lease)


def pause_child(system, rng):
    """Or a builder. The pause lasts until its worker replaces it, which it must."""
    victim = system.catch(rng.choice([*_STAGES, "compile"]))
    with frozen(lambda: [victim.child]):
        hit = victim.file.exists()  # If it has left the trap, it may be idle, and missed by nobody.
        return hit and until("a stopped child to be replaced", lambda: is_gone(victim.child))


def _pause_service(system, rng, processes):
    """Says whether some call was held up for longer than a trial may take."""
    _in_traffic(system, rng)
    waits_s, before = system.ledger.waits_s, len(system.ledger.waits_s)
    with frozen(processes):
        _pause(system, rng)
    return within(_NOTICE_S, lambda: max(waits_s[before:], default=0) > TIMEOUT_S)


def pause_coordinator(system, rng):
    return _pause_service(system, rng, lambda: [system.coordinator])


def pause_database(system, rng):
    """SQLite has no process to stop, so a program that holds its lock stands for one."""
    if system.postgres:
        return _pause_service(system, rng, system.database_processes)
    failed = _in_traffic(system, rng)
    with _store_away(system, crash=False):
        _pause(system, rng)
    return failed("ABORTED")


def pause_everything(system, rng):
    """Clients, coordinators, the database, Ray, workers and children. They wake in any order."""
    victim = system.catch(rng.choice(_STAGES))
    with frozen(lambda: [*system.host.processes(), *system.database_processes()]):
        hit = victim.file.exists()
        _pause(system, rng)
    return hit and not is_gone(victim.worker)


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
        return (DROP, lease) if lease else (reply, None)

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
        if not lease:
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
    "builder killed": kill_builder,
    "builders' actor killed": kill_workshop,
    "worker killed": kill_worker,
    "Ray node killed": kill_node,
    "Ray's head killed": kill_head,
    "coordinator killed": kill_coordinator,
    "failover, killed": kill_and_fail_over,
    "failover, frozen": freeze_and_fail_over,
    "failover, frozen in a write": freeze_in_write,
    "child paused": pause_child,
    "worker paused": pause_worker,
    "coordinator paused": pause_coordinator,
    "database paused": pause_database,
    "everything paused": pause_everything,
    "database away": restart_database,
    "write failed": fail_write,
    "store's disk full": fill_store_disk,
    "temporary folder full": fill_temporary_folder,
    "report's reply lost": lose_report_reply,
    "lease's reply lost": lose_lease_reply,
    "report repeated": repeat_report,
    "lease's request repeated": repeat_lease_request,
    "lease's reply repeated": repeat_lease_reply,
    "link reset": reset_link,
    "link silent": silence_link,
    "link dead": kill_link,
}
NEED_MOUNTS = {"store's disk full", "temporary folder full"}
