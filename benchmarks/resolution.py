"""How often a confirmation tells two short kernels apart, on the test double's modelled clock.

No GPU takes part. Usage: python benchmarks/resolution.py [RUNS]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.gpu.confirming import race


def main(runs: int = 200) -> None:
    print(f"{runs} runs each. Share in which the rival is confirmed as faster:")
    print(f"{'--timing':12}{'5.1 and 5 us':>14}{'both 5 us':>12}")
    for timing in ("cold", "warm", "graph", "graph-cold"):
        found, claimed = (
            sum(race(timing, default_us, 5.0, seed).winner for seed in range(runs)) / runs
            for default_us in (5.1, 5.0)
        )
        print(f"{timing:12}{found:14.1%}{claimed:12.1%}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
