"""One store with its coordinator, its workers and its clients, all real and all running."""

import itertools
import json
import subprocess
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

from support import query
from support.postgres import free_port
from system.faults.host import HERE, PATIENCE_S, Stuck, until, within
from system.faults.kernel import CONFIGS
from system.faults.ledger import Ledger, key
from system.faults.link import Link
from system.faults.proxy import Proxy
from system.faults.trap import Trap
from tilewright_core.trial import TrialKind

CLIENTS = 3


@dataclass(frozen=True)
class Client:
    """A `tune` command that has ended."""

    job: int
    shapes: list[int]
    status: int | None
    answers: list[dict]


class System:
    """worker -> link -> proxy -> coordinator -> store. Clients join at the proxy."""

    def __init__(self, host, name, db, postgres, shapes_each, strategies):
        self.host, self.name, self.db, self.postgres = host, name, db, postgres
        self._shapes_each, self._strategies = shapes_each, itertools.cycle(strategies)
        self._address, self._clients = f"127.0.0.1:{free_port()}", []
        self.ledger, self.bereaved = Ledger(), set()
        self.trap = Trap(host.folder, self.ledger)
        self.coordinator = self._fleet = None
        with ExitStack() as stack:
            self.proxy = stack.enter_context(closing(Proxy(self._address, self.ledger)))
            self.link = stack.enter_context(closing(Link(self.proxy.port)))
            self.close = stack.pop_all().close

    def start(self):
        self.start_coordinator()
        if not self.host.ray_address:
            self.host.await_nodes()
        where = ("--server", self.link.address, "--ray-address", self.host.ray_address)
        command = ("-m", "tilewright", "workers", *where)
        self._fleet = self.host.start(
            f"{self.name}-workers", *command, env={"RAY_AUTH_MODE": "token"}
        )
        self.feed()

    def start_coordinator(self):
        command = (HERE / "serve.py", self.db, self._address)
        self.coordinator = self.host.start(f"{self.name}-serve", *command, stdout=subprocess.PIPE)
        if not self.coordinator.stdout.readline():
            raise Stuck(f"The coordinator did not start: {self.coordinator_log()[-2000:]}")

    def coordinator_log(self):
        return self.host.log(f"{self.name}-serve").read_text()

    def feed(self):
        """Keeps several jobs open. A client that cannot submit exits, so no fault may be on."""
        if self._fleet.poll() is not None:
            raise Stuck(f"`tilewright workers` exited with status {self._fleet.returncode}.")
        while sum(process.poll() is None for process, *_ in self._clients) < CLIENTS:
            self._submit()

    def _submit(self):
        number = len(self._clients)
        shapes = list(range(number * self._shapes_each, (number + 1) * self._shapes_each))
        # After a restart, the proxy takes a moment to find the coordinator again.
        until("the proxy to reach the coordinator", self.proxy.is_through)
        out = self.host.folder / f"{self.name}-client{number}.json"
        with out.open("w") as file:
            process = self.host.start(
                f"{self.name}-client{number}",
                *("-m", "tilewright", "tune", f"{HERE / 'kernel.py'}:known", "--json"),
                *("--shape", f"id={'/'.join(map(str, shapes))}", "--trials", CONFIGS),
                *("--strategy", next(self._strategies), "--timeout", 4 * PATIENCE_S),
                *("--server", self.proxy.address),
                stdout=file,
            )
        jobs = self.ledger.jobs
        until("a submission", lambda: len(jobs) > number or process.poll() is not None)
        if len(jobs) <= number:
            raise Stuck(f"Client {number} exited with status {process.returncode}, with no job.")
        self._clients.append((process, jobs[number], shapes, out))

    def fed(self, what, condition):
        """Waits for something that happens only while there is work."""
        return until(what, lambda: condition() or self.feed())

    def catch(self, stage, suits=lambda victim: True):
        """A child that is held in a trial on which its worker has a live lease."""

        def attempt():
            self.trap.clear()
            self.trap.set(stage)
            victim = self.trap.victim(self.fed("a child to be caught", self.trap.sprung))
            if victim and self.is_held(victim.lease) and self.may_lose(victim.lease):
                return suits(victim) and victim
            return None

        return until("a suitable victim", attempt)

    @staticmethod
    def may_lose(lease):
        """A config may use up its attempts. Reading a kernel and confirming a winner may not."""
        return lease.kind is TrialKind.SEARCH or lease.attempt == 1

    def _state(self, lease):
        rows = query(self.db, "SELECT state FROM trials WHERE id = ? AND attempt = ?", *key(lease))
        return rows[0]["state"] if rows else "leased again"

    def is_held(self, lease):
        return self._state(lease) == "leased"

    def is_taken_back(self, lease):
        """Waits for a lease to end, and says whether it did so with no report."""
        until(f"the end of lease {key(lease)}", lambda: not self.is_held(lease))
        return self._state(lease) != "done"

    def finish(self):
        """Lets the jobs end, and returns their clients."""
        self.trap.clear()

        def over():
            return all(process.poll() is not None for process, *_ in self._clients)

        reports = None
        while reports != (reports := len(self.ledger.answered)) and not within(PATIENCE_S, over):
            pass
        clients = []
        for process, job, shapes, out in self._clients:
            answers = []
            with suppress(ValueError):
                answers = json.loads(out.read_text())
            clients.append(Client(job, shapes, process.poll(), answers))
        return clients

    def stop(self):
        """Stops the workers and the coordinator as an operator would, and says what is left."""
        for process in (self._fleet, self.coordinator):
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(PATIENCE_S)
        return self.host.left("-m tilewright", "-guard", "-compiler", "WorkerActor", "serve.py")
