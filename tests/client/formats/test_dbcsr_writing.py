"""DBCSR's files written from a store, with and without predictions."""

import csv
import itertools
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import tilewright as tw
from support.simulated import Simulated
from tilewright._formats.base import detection
from tilewright._formats.base.reading import Options, Reading
from tilewright._formats.base.writing import Export
from tilewright._formats.dbcsr import fill, gpus, launch, parameters, training
from tilewright._io import files
from tilewright._io.shapes import shapes_from
from tilewright._workflows import filing
from tilewright._workflows.writing import write
from tilewright_core.answer import Query
from tilewright_core.errors import InputError
from tilewright_core.imported import Origin, Row, to_json
from tilewright_core.job import JobRequest
from tilewright_db.engine.database import Database
from tilewright_db.store import SqlStore
from tilewright_server.coordinator import Coordinator

REAL = Path(__file__).parents[4] / "shared/data/dbcsr"
real = pytest.mark.skipif(not REAL.exists(), reason="DBCSR's files in ../shared/data are absent")
K20X = gpus.GPUS["K20X"]
BLOCK = '"threads": 64, "grouping": 9, "minblocks": 2'
TABLE = f"""[
{{"m": 4, "n": 4, "k": 4, {BLOCK}, "algorithm": "tiny", "perf": 17, "source": "autotuned"}},
{{"m": 4, "n": 4, "k": 5, {BLOCK}, "algorithm": "tiny", "source": "predicted"}},
{{"m": 4, "n": 4, "k": 6, {BLOCK}, "algorithm": "tiny", "perf": 0.9, "source": "predicted"}},
{{"m": 10, "n": 9, "k": 8, "tile_m": 2, "tile_n": 1, {BLOCK}, "algorithm": "medium", \
"perf": 101.3, "source": "autotuned"}}
]
"""
LOG = """\
OK Kernel_dnt_medium m 9 n 7 k 8 tile_m 3 tile_n 1 threads 64 grouping 10 minblocks 4 GFlop/s 80
OK Kernel_dnt_medium m 9 n 7 k 8 tile_m 2 tile_n 2 threads 32 grouping 15 minblocks 2 GFlop/s 50
OK Kernel_dnt_tiny m 9 n 7 k 8 threads 64 grouping 16 minblocks 2 GFlop/s 20.5
OK Kernel_dnt_largeDB2 m 9 n 7 k 8 tile_m 2 tile_n 3 w 4 v 6 threads 32 grouping 16 minblocks 1 \
GFlop/s 100
ERROR Kernel_dnt_tiny m 9 n 7 k 8 threads 32 grouping 16 minblocks 2 checksum_diff: 4
Number of errors: 1
"""
MEDIUM = {"algorithm": "medium", "tile_m": 2, "tile_n": 2}
MEDIUM |= {"threads": 128, "grouping": 16, "minblocks": 4}
LARGE = MEDIUM | {"algorithm": "largeDB1", "w": 4, "v": 8}


class Bench:
    def __init__(self, folder, store):
        self.folder, self.store = folder, store

    def load(self, name, text, **options):
        (path := self.folder / name).write_text(text)
        meter, reading = files.Meter(), Reading(Options(**options))
        assigned = detection.assign(files.find([path], meter), reading)
        return self.store.import_rows(filing.rows_by_file(assigned, reading, meter))

    def export(self, render=parameters.export, kernel="dbcsr", fill=(), **options):
        query, shapes = Query(kernel), tuple(shapes_from(fill))
        self.job = Export(self.store, query, self.store.find(query), shapes, **options)
        return {name: "".join(text) for name, text in render(self.job).items()}


@pytest.fixture
def bench(tmp_path):
    with closing(SqlStore(Database(tmp_path / "bench.db"))) as store:
        yield Bench(tmp_path, store)


def test_a_table_comes_back_under_another_name(tmp_path):
    (path := tmp_path / "parameters_V100.json").write_text(TABLE)
    db, out = tmp_path / "results.db", tmp_path / "plain.json"
    assert tw.import_files(path, kernel="mine", db=db)["rows"] == 4
    assert [row["phase"] for row in tw.results(db=db)] == ["imported"] * 2
    tw.export("mine", format="dbcsr", out=out, db=db)
    assert out.read_text() == TABLE
    with pytest.raises(InputError, match="the limit is 512,000"):
        tw.export("mine", format="dbcsr", out=out, fill="m=1..99,n=1..99,k=1..99", db=db)


@real
@pytest.mark.parametrize(
    ("gpu", "rejected"),
    [
        ("K20X", {"a tile within the block": 5, "minblocks: shared memory": 66}),
        ("K40", {"minblocks: shared memory": 1}),
        ("Mi250", {"minblocks: blocks": 43}),
    ],
)
@pytest.mark.system
def test_real_tables_come_back_byte_for_byte_and_keep_the_rules(bench, gpu, rejected):
    text = (REAL / (name := f"parameters_{gpu}.json")).read_bytes().decode()
    bench.load(name, text)
    assert bench.export() == {name: text}
    rows = launch.as_rows(((row["m"], row["n"], row["k"]), row) for row in json.loads(text))
    kept = launch.rules(rows, gpus.GPUS[gpu])
    assert {rule: (~flags).sum() for rule, flags in kept.items() if not flags.all()} == rejected


def test_a_kept_line_yields_to_a_faster_result(bench):
    bench.load("parameters_V100.json", TABLE)
    line = "OK Kernel_dnt_tiny m 4 n 4 k 4 threads 32 grouping 9 minblocks 2 GFlop/s 30\n"
    bench.load("v100.log", line)
    first = json.loads(bench.export()["parameters_V100.json"])[0]
    assert (first["threads"], first["perf"]) == (32, 30)


def test_fill_adds_a_legal_predicted_row_for_each_shape_that_has_none(bench):
    bench.load("table.json", TABLE)
    with pytest.raises(InputError, match="Give --gpu one of K20X"):
        bench.export(fill="5x5x5")
    with pytest.raises(InputError, match="k is missing"):
        bench.export(fill="m=5,n=5", gpu="Mi250")
    written = bench.export(
        fill=["m=1/4/10/45/80,n=1/4/9/80,k=1/4/5/8/80", "900x900x9"], gpu="mi250"
    )
    rows = {(r["m"], r["n"], r["k"]): r for r in json.loads(written["parameters_Mi250.json"])}
    assert list(rows) == sorted(rows) and len(rows) == 5 * 4 * 5 + 1
    for old in json.loads(TABLE):
        assert rows.pop((old["m"], old["n"], old["k"])) == old
    assert all(row["source"] == "predicted" and "perf" not in row for row in rows.values())
    assert launch.legal(launch.as_rows(rows.items()), gpus.GPUS["Mi250"]).all()
    assert not bench.job.complete and "first: 900x900x9" in bench.job.notes[-1]


@pytest.mark.parametrize(
    ("sizes", "config", "rule"),
    [
        ((16, 16, 16), MEDIUM | {"w": 2}, "the algorithm's own parameters"),
        ((16, 16, 16), MEDIUM | {"threads": 100}, "whole warps in one block"),
        ((23, 23, 8), MEDIUM, "a thread for each tile"),
        ((1, 16, 16), MEDIUM, "a tile within the block"),
        ((16, 16, 7), LARGE, "slabs"),
        ((16, 6, 16), LARGE, "slabs"),
        ((16, 16, 16), LARGE | {"w": 1}, "slabs"),
        ((16, 16, 200), MEDIUM | {"minblocks": 1}, "shared memory of a block"),
        ((24, 24, 8), MEDIUM | {"tile_m": 12, "tile_n": 12}, "registers of a thread"),
        ((4, 4, 4), MEDIUM | {"threads": 32, "minblocks": 17}, "minblocks: blocks"),
        ((4, 4, 4), MEDIUM | {"threads": 1024}, "minblocks: threads"),
        ((16, 16, 48), MEDIUM, "minblocks: shared memory"),
        ((16, 16, 4), MEDIUM | {"tile_m": 8, "minblocks": 16}, "minblocks: registers"),
    ],
)
def test_each_rule_rejects_its_own_fault(sizes, config, rule):
    rows = launch.as_rows([((16, 16, 16), MEDIUM), ((16, 16, 16), LARGE), (sizes, config)])
    assert not launch.rules(rows, K20X)[rule][-1]
    assert launch.legal(rows, K20X).tolist() == [True, True, False]


def test_predictions_learn_from_whole_sweeps_and_not_only_their_winners():
    """Each shape has another lucky winner. One config is always a close second; others are slow."""
    timed, wanted = {}, [(5, 5, 5), (9, 7, 11)]
    for number, sizes in enumerate(itertools.product((4, 8, 12), repeat=3)):
        groupings = [2 + number % 4, 20, *({2, 3, 4, 5} - {2 + number % 4})]
        configs = [MEDIUM | {"grouping": grouping} for grouping in groupings]
        timed[sizes] = list(zip(configs, (100.0, 100.5, 150.0, 150.0, 150.0), strict=True))
    said = []
    guesses = fill.predict(timed, wanted, K20X, lambda share, doing: said.append(doing))
    assert list(guesses.values()) == [MEDIUM | {"grouping": 20}] * 2
    assert said == ["Learning from the tuned shapes", "Predicting 2 shapes"]
    winners = {sizes: results[:1] for sizes, results in timed.items()}
    assert all(config["grouping"] != 20 for config in fill.predict(winners, wanted, K20X).values())


def test_training_tables_and_performance_records(bench):
    bench.load("p100.log", LOG)
    written = bench.export(training.derived)
    raws = bench.export(training.raw)
    assert len(raws) == 3 and raws.items() < written.items()
    assert raws["raw_training_data_tiny.csv"] == (
        "m,n,k,threads,grouping,minblocks,perf (Gflop/s)\n9,7,8,64,16,2,20.5\n"
    )

    def column(algorithm, *names):
        rows = csv.DictReader(written[f"training_data_{algorithm}.csv"].splitlines())
        return [[float(row[name]) for name in names] for row in rows]

    assert column("medium", "perf_scaled", "nblks", "sm_desired", "ru_smallmed_smem_per_block") == [
        [0.8, 1601, 401, 8 * (72 + 56) + 120],
        [0.5, 1067, 534, 8 * (72 + 64) + 180],
    ]
    assert column("largeDB2", "ru_large_regs_per_thread", "ru_smallmedlarge_min_threads") == [
        [9, 15]
    ]
    assert column("tiny", "ru_tiny_nsm", "tiny_estimate_Nmem") == [[32, 16 * (500 * 6 + 4 * 25)]]
    records = {name: json.loads(text) for name, text in bench.export(training.performance).items()}
    assert records["max_performances.json"] == {"9x7x8": 100}
    assert records["max_performances_medium.json"] == {"9x7x8": 80}
    assert records["baseline_performances_by_algo.json"] == {
        "medium": {"9x7x8": 50},
        "tiny": {"9x7x8": 20.5},
        "largeDB2": {},
    }
    again = [bench.load(name, text, device="P100") for name, text in raws.items()]
    assert (sum(done.rows for done in again), sum(done.known for done in again)) == (0, 4)


@pytest.mark.parametrize("render", [parameters.export, training.raw, training.performance])
def test_other_results_are_refused_with_the_reason(bench, tmp_path, render):
    shape = {"m": 4, "n": 4, "k": 4}
    row = Row(Origin("dbcsr", "K40", "a table"), to_json(shape), to_json(MEDIUM), 5.0)
    renamed = row._replace(
        origin=replace(row.origin, kernel="odd", tool="DBCSR"), config=to_json(MEDIUM | {"x": 1})
    )
    bench.store.import_rows([[row, renamed]])
    with closing(Coordinator(Database(tmp_path / "bench.db"))) as coordinator:
        worker = Simulated(lambda *_: 100, {name: [value] for name, value in MEDIUM.items()})
        worker.run(coordinator, JobRequest("fake", (shape,), trials=1))
    for kernel, reason in [("dbcsr", "from a table"), ("odd", "x=1"), ("fake", "other code")]:
        with pytest.raises(InputError, match=f"not of DBCSR's own kernels: .*{reason}"):
            bench.export(render, kernel)


def test_one_file_is_for_one_gpu(bench):
    bench.load("parameters_K40.json", TABLE)
    with pytest.raises(InputError, match="from a K40, so --gpu cannot be 'V100'"):
        bench.export(gpu="V100")
    bench.load("a.log", LOG, device="Tesla V100-SXM2")
    with pytest.raises(InputError, match="Choose with --device: K40, Tesla V100"):
        bench.export()
    assert len(json.loads(bench.export(gpu="V100")["parameters_V100.json"])) == 1


def test_an_existing_table_keeps_the_lines_that_are_not_replaced(bench, tmp_path):
    tuned = TABLE.splitlines()[1].replace('"perf": 17', '"perf": 20.5')
    guess = TABLE.splitlines()[2].replace('"m": 4, "n": 4, "k": 5', '"m": 10, "n": 9, "k": 8')
    bench.load("parameters_V100.json", f"[\n{tuned}\n{guess[:-1]}\n]\n")
    (out := tmp_path / "parameters_V100.json").write_text(old := TABLE.replace(": 0.9", ":  0.90"))
    [text] = bench.export(out=tmp_path, fill="4x4x5").values()
    assert text == old.replace('"perf": 17', '"perf": 20.5')
    assert bench.job.changes == [f"{out}: kept 3 of its entries, replaced 1 and added 0."]
    for name, content in [("parameters_K40.json", TABLE), ("a.json", TABLE[:-9]), ("b.json", "{}")]:
        (tmp_path / name).write_text(content)
        with pytest.raises(InputError, match="entries would be lost"):
            bench.export(out=tmp_path / name)


@pytest.mark.parametrize("render", [training.raw, training.derived, training.performance])
def test_training_data_adds_up_over_exports(bench, tmp_path, render):
    out, other = tmp_path / "out", LOG.replace("m 9 n 7", "m 8 n 7")
    for kernel, log in [("first", LOG), ("second", other)]:
        bench.load("a.log", log, kernel=kernel, device="V100")
        bench.load("a.log", log, kernel="both", device="V100")
        write(out, bench.export(render, kernel, out=out))
    assert {p.name: p.read_text() for p in out.iterdir()} == bench.export(render, "both")
    max(out.iterdir(), key=lambda path: path.name.startswith("raw")).write_text("mine, by hand")
    with pytest.raises(InputError, match="entries would be lost"):
        bench.export(render, "first", out=out)
