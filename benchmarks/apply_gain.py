"""What capture, tune, export and run gain on examples/vector_search.py, end to end.

It runs the four commands in a new store. Then it times the whole program by the clock, alone and
under `tilewright run`, in pairs whose order alternates. Both times include Python's start and
compiling the kernel, and the second also the start of `tilewright run` itself.

Last, it times each winner alone against the default: with the stored vectors on a cache line's
edge, as workers place them, and 16 bytes past one, as NumPy places a large array.
"""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tilewright as tw
from tilewright_core.stats import interval

EXAMPLE = Path(__file__).parents[1] / "examples" / "vector_search.py"
TILEWRIGHT = [sys.executable, "-m", "tilewright"]


def by_alignment(shape, config):
    example = runpy.run_path(str(EXAMPLE))
    configs = example["best_match"].default, config
    calls = [tw.load_c(example["build"](shape, one, None), "best_match") for one in configs]
    queries, stored, found = example["inputs"](shape, np.random.default_rng(0))
    memory = np.empty(stored.nbytes + 128, np.uint8)
    for offset in (0, 16):
        start = -memory.ctypes.data % 64 + offset
        placed = np.ndarray(stored.shape, stored.dtype, memory, start)
        placed[...] = stored
        seconds = [], []
        for _ in range(200):
            for call, times in zip(calls, seconds, strict=True):
                started = time.perf_counter()
                call(queries, placed, found)
                times.append(time.perf_counter() - started)
        print(f"{shape}, {offset} bytes off: {interval(*seconds)[0]:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--requests", default="20000")
    parser.add_argument("--time", default="1m", help="The campaign's budget.")
    parser.add_argument("--pairs", type=int, default=8)
    options = parser.parse_args()
    if options.pairs < 8:
        parser.error("The interval needs 8 pairs or more.")
    program = [sys.executable, str(EXAMPLE), "--requests", options.requests]

    with tempfile.TemporaryDirectory() as folder:
        env = {
            k: v
            for k, v in os.environ.items()
            if k not in ("TILEWRIGHT_SERVER", "TILEWRIGHT_WINNERS")
        }
        env["TILEWRIGHT_DB"] = os.path.join(folder, "results.db")

        def timed(command):
            started = time.perf_counter()
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
            return time.perf_counter() - started, done

        for words in (
            ["capture", "--out", "work", "--", *program],
            ["tune", "work", "--time", options.time, "--no-ray", "--workers", "1"],
            ["export", "work", "--format", "winners", "--out", "winners.json"],
        ):
            print(f"{words[0]}: {timed([*TILEWRIGHT, *words])[0]:.1f} s")
        print(winners := Path(folder, "winners.json").read_text())

        commands = [program, [*TILEWRIGHT, "run", "--winners", "winners.json", "--", *program]]
        seconds, last = ([], []), {}
        for pair in range(options.pairs):
            for side in (0, 1) if pair % 2 else (1, 0):
                took, last[side] = timed(commands[side])
                seconds[side].append(took)
            if last[0].stdout != last[1].stdout:
                sys.exit(f"The results differ:\n{last[0].stdout}{last[1].stdout}")

    print(last[1].stdout + last[1].stderr)
    alone, applied = map(statistics.median, seconds)
    print(f"alone {alone:.2f} s, with winners {applied:.2f} s (medians of {options.pairs})")
    print("gain {:.2f}x (95% interval {:.2f} to {:.2f})".format(*interval(*seconds)))
    for winner in json.loads(winners)["winners"]:
        by_alignment(winner["key"], winner["config"])


if __name__ == "__main__":
    main()
