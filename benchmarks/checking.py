"""How often the correctness check errs, on a seeded family of right and wrong kernels.

python benchmarks/checking.py [--seeds 10] [--first 0] [--no-reference] [--messages]
"""

import argparse
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support.checked_kernels import verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--messages", action="store_true", help="print every refusal")
    parser.add_argument("--no-reference", action="store_true", help="check against a right kernel")
    options = parser.parse_args()
    torch.set_num_threads(1)
    right, wrong = [], []
    for seed in range(options.first, options.first + options.seeds):
        for verdict in verdicts(seed, options.no_reference):
            (right if verdict.right else wrong).append(bool(verdict.refusal))
            if verdict.right == bool(verdict.refusal) or (options.messages and verdict.refusal):
                print(f"seed {seed}, {verdict.name}: {verdict.refusal or 'passed'}")
    print(f"Wrong kernels passed: {wrong.count(False):,} of {len(wrong):,}")
    print(f"Right kernels refused: {right.count(True):,} of {len(right):,}")


if __name__ == "__main__":
    main()
