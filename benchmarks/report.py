"""The time and the size of a report on 100,000 measurements, from the command's start to its end.

The times in the stores are made up. The second store is the harder case: each of its devices gets
all the plots, and two comparisons are added.
"""

import itertools
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import scale_fleet as fleet
import scale_growth

MEASUREMENTS = 100_000
DEVICES = ("one", "two", "three")


def tilewright(*arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "tilewright", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - started


def import_sweeps(folder, db):
    rng, shapes = random.Random(0), fleet.shapes(100)
    configs = list(itertools.product(*fleet.PARAMETERS.values()))
    for device in DEVICES:
        lines = [",".join(["m", "n", "k", *fleet.PARAMETERS, "time_ns"])]
        for shape in shapes:
            for values in rng.sample(configs, -(-MEASUREMENTS // len(shapes) // len(DEVICES))):
                time_ns = fleet.time_ns(shape, dict(zip(fleet.PARAMETERS, values, strict=True)))
                cells = [*shape.values(), *values, time_ns * rng.uniform(1, 1.1)]
                lines.append(",".join(map(str, cells)))
        (table := folder / f"{device}.csv").write_text("\n".join(lines))
        columns = ["--shape-columns", "m,n,k", "--time-column", "time_ns", "--unit", "ns"]
        columns += ["--config-columns", ",".join(fleet.PARAMETERS)]
        tilewright("import", table, "--kernel", "gemm", "--device", device, *columns, "--db", db)


def measure(label, page, *where):
    took_s = tilewright("report", "gemm", "--out", page, *where)
    print(f"{label}: {took_s:.1f} s, {page.stat().st_size / 1e6:.1f} MB", flush=True)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(sys.argv[1] if sys.argv[1:] else name)
        tuned, imported = folder / "tuned.db", folder / "imported.db"
        count = scale_growth.fill(str(tuned), MEASUREMENTS)
        measure(f"{count:,} tuned, on 500 shapes", folder / "tuned.html", "--db", tuned)
        with fleet.serving(str(tuned)) as (remote, _):
            measure("the same, from a server", folder / "served.html", "--server", remote.address)
        import_sweeps(folder, imported)
        measure("as many imported, on 3 devices", folder / "imported.html", "--db", imported)


if __name__ == "__main__":
    main()
