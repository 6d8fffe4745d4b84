"""One store with its coordinators, its workers and its clients, all real and all running."""

import itertools
import json
import subprocess
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

import psutil

from support import query
from support.ports import free_address
from support.postgres import Postgres
from system.faults.host import HERE, PATIENCE_S, Stuck, until, within
from system.faults.kernel import CONFIGS
from system.faults.ledger import Ledger, key
from system.faults.link import Link
from system.faults.proxy import Proxy
from system.faults.trap import Trap
from system.faults.waits import TIMEOUT_S


@dataclass(frozen=True)
class Client:
    """A `tune` command that has ended."""

    job: int
    shapes: list[int]
    status: int | None
    answers: list[dict]


class System:
    """worker -> link -> proxy -> one of two coordinators -> store. Clients join at the proxy."""

    def __init__(self, host, plan):
        self.host, self.name, self.plan = host, plan.store, plan
        self._strategies = itertools.cycle(plan.strategies)
        self._addresses = [free_address() for _ in range(2)]
        self._clients, self._open = [], [None] * len(plan.kernels)
        self.ledger, self.bereaved = Ledger(), set()
        self.trap, self.disk = Trap(host.folder, self.ledger), host.disk(self.name)
        self._coordinators, self.fleet, self.postgres = [None, None], None, None
        self.db = self.disk.folder / "store.db"
        with ExitStack() as stack:
            if self.name == "postgresql":
                self.postgres = Postgres(folder=self.disk.folder)
                stack.callback(self.postgres.stop)
                self.db = self.postgres.new_database()
            proxy = Proxy(self._addresses, self.ledger, host.keys)
            self.proxy = stack.enter_context(closing(proxy))
            self.link = stack.enter_context(closing(Link(self.proxy.port)))
            self.close = stack.pop_all().close

    def start(self):
        self.await_coordinator(0)
        if (said := self.proxy.ask(0, role=None)) != "UNAUTHENTICATED":
            raise Stuck(f"A call with no token was answered {said}.")
        self.start_fleet()
        self.feed()

    def start_fleet(self):
        if not self.host.ray_address:
            self.host.await_nodes()
        where = ("--server", self.link.address, "--ray-address", self.host.ray_address)
        env = self.host.keys.environment("worker") | {"RAY_AUTH_MODE": "token"}
        command = ("-m", "tilewright", "workers", *where)
        self.fleet = self.host.start(f"{self.name}-workers", *command, env=env)

    def _start_coordinator(self, route):
        """Each is on a host of its own, as far as either can tell."""
        command = (HERE / "serve.py", f"host{route}", "serve", "--no-web", *self.host.keys.to_serve)
        where = ("--db", self.db, "--listen", self._addresses[route])
        where += ("--planners", int("model" in self.plan.strategies))
        self._coordinators[route] = self.host.start(f"{self.name}-serve{route}", *command, *where)

    def await_coordinator(self, route):
        """Starts it if need be, and again if it found the store away."""

        def answers():
            if not (process := self._coordinators[route]) or (status := process.poll()) == 3:
                self._start_coordinator(route)
            elif status is not None:
                log = self.host.log(f"{self.name}-serve{route}").read_text()
                raise Stuck(f"Coordinator {route} exited with status {status}: {log[-1000:]}")
            return self.proxy.ask(route) == "OK"

        until(f"coordinator {route} to answer", answers)

    @property
    def coordinator(self):
        """The one that gets the calls."""
        return psutil.Process(self._coordinators[self.proxy.route].pid)

    def kill_coordinator(self, route):
        self._coordinators[route].kill()
        self._coordinators[route].wait()
        self._coordinators[route] = None

    def follow_log(self, route):
        """Returns a function that gives what a coordinator has logged from now on."""
        log = self.host.log(f"{self.name}-serve{route}")
        start = len(log.read_text())
        return lambda: log.read_text()[start:]

    def coordinators_log(self):
        return "".join(log.read_text() for log in self.host.folder.glob(f"{self.name}-serve*"))

    def jobs_of(self, route):
        """The open jobs that a coordinator owns."""
        owned = "SELECT id FROM jobs WHERE state IN ('queued', 'running') AND owner LIKE ?"
        return {row["id"] for row in query(self.db, owned, f"host{route}/%")}

    def database_processes(self):
        if not self.postgres:
            return []
        server = psutil.Process(self.postgres.process.pid)
        return [server, *server.children()]

    def feed(self):
        """Keeps the jobs coming. A client that cannot submit exits, so no fault may be on."""
        if self.fleet.poll() is not None:
            raise Stuck(f"`tilewright workers` exited with status {self.fleet.returncode}.")
        for place, kernel in enumerate(self.plan.kernels):
            if not self._open[place] or self._open[place].poll() is not None:
                self._open[place] = self._submit(kernel)

    def _submit(self, kernel):
        number, each = len(self._clients), self.plan.shapes_each
        shapes = list(range(number * each, (number + 1) * each))
        self.await_coordinator(self.proxy.route)
        out = self.host.folder / f"{self.name}-client{number}.json"
        with out.open("w") as file:
            process = self.host.start(
                f"{self.name}-client{number}",
                *("-m", "tilewright", "tune", f"{HERE / 'kernel.py'}:{kernel}", "--json"),
                *("--shape", f"id={'/'.join(map(str, shapes))}", "--trials", CONFIGS),
                *("--strategy", next(self._strategies), "--timeout", TIMEOUT_S),
                *("--server", self.proxy.address),
                env=self.host.keys.environment("submit"),
                stdout=file,
            )
        jobs = self.ledger.jobs
        until("a submission", lambda: len(jobs) > number or process.poll() is not None)
        if len(jobs) <= number:
            raise Stuck(f"Client {number} exited with status {process.returncode}, with no job.")
        self._clients.append((process, jobs[number], shapes, out))
        return process

    def fed(self, what, condition):
        """Waits for something that happens only while there is work."""
        return until(what, lambda: condition() or self.feed())

    def catch(self, stage, suits=lambda victim: True):
        """A child that is held in a trial on which its worker has a live lease."""

        def attempt():
            self.trap.clear()
            file = self.fed("a child to be caught", lambda: self.trap.sprung(stage))
            victim = self.trap.victim(file)
            return (
                victim
                and self.is_held(victim.lease)
                and suits(victim)
                and victim.will_stay
                and victim
            )

        return until("a suitable victim", attempt)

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
        self.await_coordinator(self.proxy.route)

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
        """Stops the workers and the coordinators as an operator would, and says what is left."""
        for process in filter(None, [self.fleet, *self._coordinators]):
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(PATIENCE_S)
        return self.host.left(
            "-m tilewright", "-guard", "-compiler", "WorkerActor", "Workshop", "serve.py"
        )
