"""Over 200 faults on running jobs, on both databases and a two-node Ray cluster.

It needs Linux, Ray and PostgreSQL's server, and exits with status 1 if a check fails.
"""

import argparse
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from system.faults.run import Plan, run

EACH = {
    "child killed": 12,
    "worker killed": 8,
    "Ray node killed": 3,
    "coordinator killed": 8,
    "worker frozen": 5,
    "database away": 7,
    "write failed": 14,
    "report's reply lost": 9,
    "lease's reply lost": 7,
    "report repeated": 9,
    "lease's request repeated": 5,
    "lease's reply repeated": 6,
    "link reset": 7,
    "link silent": 3,
    "link dead": 2,
}
LONG = Plan(
    {"sqlite": EACH, "postgresql": EACH},
    workers_each=2,
    shapes_each=5,
    strategies=("exhaustive", "random", "model"),
)


def show(title: str, columns: dict[str, dict[str, int]], rows: list[str]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for row in rows:
        print(f"| {row} | {' | '.join(str(column[row]) for column in columns.values())} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed, started = parser.parse_args().seed, time.monotonic()

    def say(text: str) -> None:
        print(f"{time.monotonic() - started:5.0f} s  {text}", file=sys.stderr, flush=True)

    outcome = run(LONG, seed, say)
    show("fault", outcome.hits, list(EACH))
    show("figure", outcome.figures, sorted(outcome.figures["sqlite"]))
    total = sum(hits.total() for hits in outcome.hits.values())
    print(f"\nSeed {seed}: {total} faults in {time.monotonic() - started:.0f} s.\n")
    for check, found in outcome.verdicts.items():
        print("FAIL" if found else "pass", check)
        for text in found[:10]:
            print(f"       {text}")
    if outcome.wrong:
        print(f"\nThe logs are in {outcome.folder}.")
    return bool(outcome.wrong)


if __name__ == "__main__":
    sys.exit(main())
