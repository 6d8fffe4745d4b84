"""How often `export --format dbcsr --fill` agrees with real winners that it was not shown.

random  a fifth of a table's shapes are left out
sizes   every shape is left out that has one of a few sizes as its m, n or k. Sizes are drawn until
        that makes a fifth of the table, so the model has never seen them in any place.

The baseline is the winner of the nearest shape that stayed in, by Euclidean distance between the
sizes or between their logarithms. A parameter is compared on the shapes whose real winner has it.
The legality rules are also held against every winner of each table.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from tilewright._formats.dbcsr import fill, gpus, kernels, launch

NAMES = launch.COLUMNS[3:]
LEFT_OUT = 0.2
MIN_SHAPES = 100


def winners(path):
    return {
        kernels.sizes_of(row): kernels.config_of(row["algorithm"], row)
        for row in json.loads(path.read_text())
        if row["source"] == "autotuned"
    }


def left_out(shapes, split, rng):
    if split == "random":
        return rng.permutation(len(shapes)) < LEFT_OUT * len(shapes)
    out = np.zeros(len(shapes), bool)
    for size in rng.permutation(np.unique(shapes)):
        out |= (shapes == size).any(axis=1)
        if out.mean() >= LEFT_OUT:
            break
    return out


def nearest(known, shapes, scale):
    gaps = scale(shapes[:, None]) - scale(known[None, :, :3])
    return np.hstack([shapes, known[(gaps**2).sum(axis=2).argmin(axis=1), 3:]])


def agreement(guessed, real, gpu):
    same, has = guessed[:, 3:] == real[:, 3:], real[:, 3:] > 0
    has[:, 0] = True
    each = [same[has[:, i], i].mean() if has[:, i].any() else np.nan for i in range(len(NAMES))]
    return [same.all(axis=1).mean(), *each, launch.legal(guessed, gpu).mean()]


def compare(table, gpu, split, seed):
    rows = launch.as_rows(table.items())
    out = left_out(rows[:, :3], split, np.random.default_rng(seed))
    timed = {s: [(table[s], 1.0)] for s, hidden in zip(table, out, strict=True) if not hidden}
    wanted = [sizes for sizes in table if sizes not in timed]
    predicted = fill.predict(timed, wanted, gpu)
    guesses = {
        "predicted": launch.as_rows((sizes, predicted[sizes]) for sizes in wanted),
        "nearest": nearest(rows[~out], rows[out, :3], np.asarray),
        "nearest, log": nearest(rows[~out], rows[out, :3], np.log),
    }
    return {method: agreement(guessed, rows[out], gpu) for method, guessed in guesses.items()}


def mean(shares):
    known = shares[~np.isnan(shares)]
    return f"{known.mean():.1f}" if len(known) else "-"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="+", type=Path, metavar="parameters_GPU.json")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    for path in args.tables:
        table, gpu = winners(path), gpus.GPUS[gpus.named_in(path.name)]
        rows = launch.as_rows(table.items())
        print(f"\n{path.name}: {(~launch.legal(rows, gpu)).sum()} of {len(rows)} winners rejected")
        for rule, kept in launch.rules(rows, gpu).items():
            if not kept.all():
                print(f"  {rule}: {(~kept).sum()}, the first at {rows[~kept][0, :3].tolist()}")
        if len(table) < MIN_SHAPES:
            continue
        print(f"\n| split | method | all (range) | {' | '.join(NAMES)} | legal |")
        print("|---" * (len(NAMES) + 4) + "|")
        for split in ("random", "sizes"):
            seeds = range(args.first_seed, args.first_seed + args.seeds)
            runs = [compare(table, gpu, split, seed) for seed in seeds]
            for method in runs[0]:
                shares = 100 * np.array([run[method] for run in runs])
                first, *rest = map(mean, shares.T)
                spread = f"{shares[:, 0].min():.1f} to {shares[:, 0].max():.1f}"
                print(
                    f"| {split} | {method} | {first} ({spread}) | {' | '.join(rest)} |", flush=True
                )


if __name__ == "__main__":
    main()
