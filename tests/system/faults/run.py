"""Deals out a seeded order of faults to each database in turn, and gathers the verdicts."""

import random
import shutil
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from support.postgres import Postgres
from system.faults.checks import Audit
from system.faults.host import Host, Stuck
from system.faults.injuries import KINDS
from system.faults.system import System

_TRIES = 10
_NONE_LEFT = "no process is left"


@dataclass(frozen=True)
class Plan:
    faults: dict[str, dict[str, int]]
    """For `sqlite` and `postgresql`, how many faults of each kind must hit."""
    workers_each: int
    """On each of the two nodes."""
    shapes_each: int
    strategies: tuple[str, ...]


@dataclass
class Outcome:
    folder: Path
    """It has the logs, and is kept only after a run that has failed."""
    hits: dict = field(default_factory=lambda: defaultdict(Counter))
    figures: dict = field(default_factory=lambda: defaultdict(Counter))
    verdicts: dict = field(default_factory=lambda: defaultdict(list))
    """By check, what was found wrong."""

    @property
    def wrong(self):
        return {check: found for check, found in self.verdicts.items() if found}


def run(plan, seed, say=lambda text: None):
    outcome = Outcome(Path(tempfile.mkdtemp(prefix="twf-", dir="/tmp")))
    with closing(Host(outcome.folder, plan.workers_each)) as host:
        for name, counts in plan.faults.items():
            with ExitStack() as stack:
                postgres = name == "postgresql" and stack.enter_context(closing(Postgres()))
                db = postgres.new_database() if postgres else outcome.folder / "store.db"
                system = System(host, name, db, postgres, plan.shapes_each, plan.strategies)
                stack.callback(system.close)
                system.start()
                _injure(system, counts, f"{seed}/{name}", outcome, say)
                _judge(system, outcome)
        host.stop_ray()
        outcome.verdicts[_NONE_LEFT] += host.left()
    if not outcome.wrong:
        shutil.rmtree(outcome.folder, ignore_errors=True)
    return outcome


def _injure(system, counts, seed, outcome, say):
    order = list(Counter(counts).elements())
    random.Random(seed).shuffle(order)
    stuck = outcome.verdicts["every fault hits, and the system recovers"]
    for number, kind in enumerate(order, 1):
        # A generator of its own, so that a miss does not change the faults that follow.
        rng = random.Random(f"{seed}/{number}")
        try:
            for _ in range(_TRIES):
                system.feed()
                hit = KINDS[kind](system, rng)
                system.trap.clear()
                say(f"{system.name} {number}/{len(order)}: {kind}{'' if hit else ' (missed)'}")
                if hit:
                    outcome.hits[system.name][kind] += 1
                    break
                outcome.figures[system.name]["faults that missed (not counted)"] += 1
            else:
                raise Stuck(f"It missed {_TRIES} times.")
        except Stuck as error:
            stuck.append(f"{system.name}, fault {number} ({kind}): {error}")
            return


def _judge(system, outcome):
    clients = system.finish()
    left = system.stop()
    audit = Audit(system.db, system.ledger, clients)
    for check, found in (audit.verdicts() | {_NONE_LEFT: left}).items():
        outcome.verdicts[check] += [f"{system.name}: {text}" for text in found]
    receipts = Counter(receipt for _, receipt in system.ledger.answered)
    outcome.figures[system.name].update(
        {
            "faults that missed (not counted)": 0,
            "jobs": len(clients),
            "shapes": len(audit.tasks),
            "reports acknowledged": len(audit.acknowledged),
            "measurements stored": len(audit.rows),
            "reports answered duplicate": receipts["duplicate"],
            "reports answered stale": receipts["stale"],
            "trials leased more than once": sum(t["attempt"] > 1 for t in audit.trials.values()),
            "trials lost after three attempts": len(audit.lost),
        }
    )
