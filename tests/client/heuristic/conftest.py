"""A made-up AutoHeuristic log, whose right answers are known, and what is learnt from it."""

import json
import random
import runpy
from contextlib import chdir, closing
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from support import Cli
from tilewright._cli.main import app
from tilewright._formats.heuristic import building
from tilewright._workflows.connect import connect
from tilewright_core.answer import Query

TILES = (16, 64, 256)
HEADER = {
    "name": "toy_mm",
    "numerical_features": ["m", "n"],
    "categorical_features": ["dtype", "contiguous"],
    "shared_memory": 1234,
    "device_capa": [8, 0],
}


def label(tile):
    return f"type=triton_BLOCK-M={tile}_BLOCK-K=32_BLOCK-N=64_numstages=2_numwarps=4"


def times_ms(shape):
    """The best tile is the least that covers m. The library wins only for some layouts."""
    tiles = {label(t): 1 + (0.1 * i if t >= shape["m"] else 0.6) for i, t in enumerate(TILES)}
    quick = shape["dtype"] == "torch.float32" and not shape["contiguous"]
    return {"extern_mm": 0.7 if quick else 1.9, **tiles}


def shapes(count, seed):
    rng = random.Random(seed)
    return [
        {
            "m": round(2 ** rng.uniform(1, 8)),
            "n": rng.randrange(100, 5000),
            "dtype": rng.choice(["torch.float16", "torch.float32"]),
            "contiguous": rng.random() < 0.5,
        }
        for _ in range(count)
    ]


def write_log(path, count, seed):
    lines = [json.dumps(HEADER), "m,n,dtype,contiguous,choice,feedback"]
    for shape in shapes(count, seed):
        for choice, time in times_ms(shape).items():
            cells = ",".join(map(str, shape.values()))
            lines += [f"{cells},{choice},{time * scale}" for scale in (0.999, 1, 1.001)]
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture(scope="package")
def run():
    """Runs a command in this process, which has already paid for loading scikit-learn."""

    def command(folder, *args):
        with chdir(folder):
            done = CliRunner().invoke(app, [*args, "--db", "results.db"], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done

    return command


@pytest.fixture(scope="package")
def toy(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("toy")
    with closing(Cli(folder)) as cli:
        write_log(folder / "log.txt", 400, 0)
        run(folder, "import", "log.txt", "--format", "autoheuristic")
        write_log(folder / "more.txt", 30, 1)
        learn = "heuristic", "toy_mm", "--out", "toy.py", "--evaluate", "more.txt", "--json"
        report = json.loads(run(folder, *learn).stdout)
        with closing(connect(cli.db, None)) as store:
            sweeps = store.sweeps(Query("toy_mm")).sweeps
        yield SimpleNamespace(
            cli=cli,
            report=report,
            sweeps=sweeps,
            path=folder / "toy.py",
            module=SimpleNamespace(**runpy.run_path(str(folder / "toy.py"))),
            tree=building.build(sweeps, {}, "tree", False, 0, 0.01),
            label=label,
            labels=["extern_mm", *map(label, TILES)],
            unseen=shapes(100, 2),
            best=lambda shape: min(times_ms(shape), key=times_ms(shape).get),
        )
