"""Tuning time with 10 builders and overlapping rounds, against building in line.

The kernel only sleeps. Its build lasts ten times as long as all that a trial does on the device,
which a short run measures first. Both runs have one timing worker, and start-up counts.
"""

import argparse
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import tilewright as tw

CALL_S = 0.004


def build(shape, config, target):
    time.sleep(shape["build_s"])
    return repr(dict(config)).encode()


@tw.kernel(
    space={"a": range(32), "b": range(32)},
    default={"a": 0, "b": 0},
    inputs=lambda shape, rng: rng.random(4),
    reference=abs,
    compile=build,
)
def sleeper(shape, config, binary):
    def run(a):
        time.sleep(CALL_S)
        return a

    return run


def tune(db, build_s, trials, **options):
    """The wall time, and the mean time that a trial spent on the device."""
    started = time.perf_counter()
    tw.tune(sleeper, {"build_s": build_s}, trials=trials, db=db, workers=1, **options)
    wall_s = time.perf_counter() - started
    with closing(sqlite3.connect(db)) as store:
        query = "SELECT avg(check_s + timing_s) FROM results WHERE phase = 'search'"
        query += " AND id > 20"  # The first trials pay for start-up.
        return wall_s, store.execute(query).fetchone()[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build_s = 10 * tune(folder / "probe.db", 0.0, 40, ray=False)[1]
        inline_s, device_s = tune(folder / "inline.db", build_s, trials, ray=False)
        print(f"{trials} trials: {build_s:.2f} s to build, {device_s:.3f} s on the device")
        print(f"in line: {inline_s:.1f} s", flush=True)
        for label, ray in (("processes", False), ("Ray tasks", True)):
            wall_s, _ = tune(folder / f"{ray}.db", build_s, trials, ray=ray, builders=10)
            print(f"10 builders as {label}: {wall_s:.1f} s, {inline_s / wall_s:.2f} times as fast")


if __name__ == "__main__":
    main()
