"""How often a confirmed interval holds the speed-up that a recheck finds, to within 1%.

It tunes `smm` shapes with a few trials each, then rechecks them in a command of its own.
"""

import argparse
import itertools
import json
import math
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tilewright_core import stats
from tilewright_core.values import canonical

SLACK = 1.01
SIZES = (3, 4, 5, 7, 9, 13, 17, 23, 32)

RECHECKED = """
SELECT problems.shape, measurements.config, measurements.samples_ns
FROM measurements JOIN problems ON problems.id = measurements.problem_id
WHERE job_id = (SELECT max(id) FROM jobs) AND phase = 'confirm' AND status = 'ok'
"""
DEFAULTS = """
SELECT problems.shape, trials.configs
FROM trials JOIN tasks ON tasks.id = task_id JOIN problems ON problems.id = problem_id
WHERE origin = 'default'
"""


def run(*args):
    command = [sys.executable, "-m", "tilewright", *map(str, args), "--no-ray", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def rechecked(db, answers):
    """Each winner's speed-up in the recheck, even where that put another config in its place."""
    with closing(sqlite3.connect(db)) as connection:
        samples = {
            canonical([json.loads(shape), json.loads(config)]): json.loads(times)
            for shape, config, times in connection.execute(RECHECKED)
        }
        defaults = {
            canonical(json.loads(shape)): json.loads(configs)[0]
            for shape, configs in connection.execute(DEFAULTS)
        }
    for answer in answers:
        shape = answer["shape"]
        pair = answer["config"], defaults[canonical(shape)]
        yield stats.describe([samples[canonical([shape, one])] for one in pair], 0, 1).speedup


def summarise(label, pairs):
    if not pairs:
        print(f"{label}: none")
        return
    held = sum(a["speedup_low"] / SLACK <= again <= a["speedup_high"] * SLACK for a, again in pairs)
    width = statistics.median(math.log(a["speedup_high"] / a["speedup_low"]) for a, _ in pairs)
    print(
        f"{label}: {held} of {len(pairs)} intervals hold ({held / len(pairs):.0%}); "
        f"median width {math.expm1(width):.1%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=50)
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    sizes = random.Random(args.seed).sample(list(itertools.product(SIZES, repeat=3)), args.shapes)
    shapes = [f"--shape={m}x{n}x{k}" for m, n, k in sizes]
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "intervals.db")
        answers = run("tune", "smm", *shapes, "--trials", args.trials, "--db", db)
        run("recheck", "smm", "--db", db)
        pairs = list(zip(answers, rechecked(db, answers), strict=True))
    winners = [(answer, again) for answer, again in pairs if not answer["is_default"]]
    for answer, again in winners:
        print(
            "{m}x{n}x{k}: ".format(**answer["shape"])
            + "{speedup:.3f} ({speedup_low:.3f} to {speedup_high:.3f}), ".format(**answer)
            + f"then {again:.3f}"
        )
    summarise("all answers", pairs)
    summarise("winners other than the default", winners)


if __name__ == "__main__":
    main()
