"""Faults on running jobs, on both databases and two-node Ray clusters.

It needs Linux, Ray, openssl and PostgreSQL's server, and root for the full disks. It exits with
status 1 if a check fails.
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from system.faults.injuries import KINDS
from system.faults.run import Plan, run
from system.faults.waits import PAUSE_S

STORES = ("sqlite", "postgresql")
SHARES = dict.fromkeys(KINDS, 4) | {
    "child killed": 7,
    "builder killed": 7,
    "write failed": 8,
    "report's reply lost": 6,
    "report repeated": 6,
    "Ray node killed": 2,
    "Ray's head killed": 1,
    "failover, killed": 3,
    "failover, frozen": 2,
    "failover, frozen in a write": 2,
    "worker paused": 3,
    "coordinator paused": 2,
    "database paused": 2,
    "everything paused": 2,
    "link silent": 2,
    "link dead": 2,
}
"""Those that take long to get over are dealt less often."""
PAUSES_S = (PAUSE_S,) * 11 + (35.0,)
"""The last also outlasts the waits that the run does not cut short, such as a call's 30 s."""


def plans(faults: int, clusters: int, kinds: list[str]) -> list[Plan]:
    """Each kind comes once before any comes twice, and then by its share."""
    turns = sorted((turn / SHARES[kind], kind) for kind in kinds for turn in range(faults))
    dealt = sorted(kind for _, kind in turns[:faults])
    return [
        Plan(
            STORES[i % 2],
            Counter(dealt[i::clusters]),
            shapes_each=5,
            strategies=("exhaustive", "random", "model"),
            pauses_s=PAUSES_S,
        )
        for i in range(min(clusters, faults))
    ]


def show(title: str, columns: dict[str, Counter[str]], rows: list[str]) -> None:
    print(f"\n| {title} | {' | '.join(STORES)} |\n|---|{'---:|' * len(STORES)}")
    for row in rows:
        print(f"| {row} | {' | '.join(str(columns[store][row]) for store in STORES)} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000, help="how many must hit, in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--clusters", type=int, default=4, help="side by side, a store each")
    parser.add_argument("--only", action="append", choices=KINDS, metavar="KIND")
    given, started = parser.parse_args(), time.monotonic()
    if min(given.faults, given.clusters) < 1:
        parser.error("--faults and --clusters must be 1 or more.")
    kinds = given.only or list(KINDS)
    outcome = run(plans(given.faults, given.clusters, kinds), given.seed)
    show("fault", outcome.hits, kinds)
    show(
        "figure", outcome.figures, sorted({row for one in outcome.figures.values() for row in one})
    )
    total = sum(hits.total() for hits in outcome.hits.values())
    print(f"\nSeed {given.seed}: {total} faults in {time.monotonic() - started:.0f} s.\n")
    for kind in sorted(outcome.left_out):
        print(f"Left out, since this user cannot mount a file system: {kind}")
    for check, found in outcome.verdicts.items():
        print("FAIL" if found else "pass", check)
        for text in found[:10]:
            print(f"       {text}")
    for folder in outcome.folders:
        print(f"Logs and a store are in {folder}.")
    return bool(outcome.wrong)


if __name__ == "__main__":
    sys.exit(main())
