"""The wall time and peak memory of `tilewright import` into a new SQLite store, as files grow."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FEATURES = ["m", "k", "n", "mat1_stride_0", "mat1_stride_1", "mat2_stride_0", "mat2_stride_1"]
CHOICES = [
    f"type=triton_BLOCK-M={m}_BLOCK-K={k}_BLOCK-N=64_numstages={stages}_numwarps=4"
    for m in (16, 32, 64, 128)
    for k in (32, 64)
    for stages in (2, 4)
]
REPEATS = 3
COLUMNS = ["--shape-columns", "m,n,k", "--config-columns", "a,b,c,d,e,f", "--time-column", "time"]


def log(count, rng):
    """As PyTorch collects them: every choice on an input, a few times over."""
    header = {"name": "mm", "shared_memory": 166912, "device_capa": [8, 0]}
    header |= {"numerical_features": FEATURES, "categorical_features": ["dtype", "contiguous"]}
    yield f"{json.dumps(header)}\n{','.join(FEATURES)},dtype,contiguous,choice,feedback\n"
    for i in range(count):
        if i % (REPEATS * len(CHOICES)) == 0:
            m, k, n = (rng.randrange(1, 16384) for _ in range(3))
        choice = CHOICES[i % len(CHOICES)]
        yield f"{m},{k},{n},{k},1,1,{k},torch.float16,True,{choice},{rng.uniform(0.01, 9)}\n"


def table(count, rng):
    """A random search of a vast space, where nearly every row is a new config."""
    yield "m,n,k,a,b,c,d,e,f,time\n"
    for i in range(count):
        config = ",".join(str(rng.randrange(1, 65)) for _ in range(6))
        yield f"{64 * (1 + i // 5000)},512,512,{config},{rng.uniform(0.01, 9):.6f}\n"


def imported(path, db, options):
    command = [sys.executable, "-m", "tilewright", "import", path, "--db", db, "--json", *options]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        out.seek(0)
        errors.seek(0)
        if status:
            sys.exit(errors.read())
        return json.load(out), seconds, usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[250_000, 2_500_000])
    sizes = parser.parse_args().rows
    print("| file | rows | MB | shapes | rows added | seconds | peak MB |\n" + "|---" * 7 + "|")
    for make, options in ((log, []), (table, [*COLUMNS, "--unit", "ms"])):
        for count in sizes:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "sweep.csv")
                with path.open("w") as file:
                    file.writelines(make(count, random.Random(0)))
                for again in ("", ", again")[: 2 if count == min(sizes) else 1]:
                    done, seconds, peak = imported(path, Path(folder, "a.db"), options)
                    print(
                        f"| {make.__name__}{again} | {count:,} | {path.stat().st_size / 1e6:.0f} "
                        f"| {done['shapes']:,} | {done['rows']:,} | {seconds:.1f} | {peak:.0f} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
