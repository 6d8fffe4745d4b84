"""Fused-MoE tables: in, through a search, and out under each loader's name."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewright as tw
from support import ROOT
from support.simulated import Simulated
from tilewright._formats.base import detection
from tilewright._formats.base.reading import Options, Reading
from tilewright._formats.base.writing import Export
from tilewright._formats.moe import coverage, writer
from tilewright._io import files
from tilewright._workflows import filing
from tilewright._workflows.writing import write
from tilewright_core.answer import Answer, Found, Query
from tilewright_core.errors import InputError
from tilewright_core.job import JobRequest
from tilewright_core.kernel import space_for
from tilewright_core.record import Record, Records
from tilewright_core.target import Target
from tilewright_db.engine.database import Database
from tilewright_server.coordinator import Coordinator

REAL = ROOT.parent / "shared" / "data" / "vllm-moe"
NAME = "E=8,N=512,device_name=NVIDIA_H100.json"
SIZES = (1, 3, 9, 27, 81, 243, 729, 2187)
CONFIG = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 1}
TABLE = {str(size): CONFIG | {"num_stages": 2 + i % 3} for i, size in enumerate(SIZES)}
H100 = Target("cuda", "NVIDIA H100", "driver 580, torch 2.9.0, triton 3.5.1+git1 [0a1b]", "90")


@pytest.fixture
def coordinator(tmp_path):
    with closing(Coordinator(Database(tmp_path / "a.db"))) as coordinator:
        yield coordinator


@pytest.fixture
def db(coordinator):
    return coordinator.store


def read(path, **options):
    reading, meter = Reading(Options(**options)), files.Meter()
    assigned = detection.assign(files.find([path], meter), reading)
    return [list(rows) for rows in filing.rows_by_file(assigned, reading, meter)]


def saved(path, table=TABLE):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(table if isinstance(table, str) else json.dumps(table))
    return path


def job_of(db, kernel="fused_moe", shapes=(), **options):
    query = Query(kernel, shapes=shapes)
    return Export(db, query, db.find(query), **options)


def tuned(sizes=SIZES, device=H100.device, config=CONFIG, **shape):
    answer = Answer("moe", "v1", device, H100.toolchain, "events", {}, config, confirmed=True)
    shape = {"experts": 8, "n": 512, "k": 1024} | shape
    return [replace(answer, shape=shape | {"tokens": size}) for size in sizes]


def job_with(answers, **options):
    found = Found(tuple(answers))
    records = Records(tuple(Record(*pair) for pair in enumerate(answers)))
    return Export(SimpleNamespace(records=lambda _: records), Query("moe"), found, **options)


def tables(rendered):
    return {name: json.loads(text) for name, text in rendered.items() if name.endswith(".json")}


def test_real_tables_come_back_equal(tmp_path):
    if not REAL.is_dir():
        pytest.skip("the shared vLLM tables are absent")
    real = {path.name: json.loads(path.read_text()) for path in REAL.iterdir()}
    db = tmp_path / "results.db"
    assert tw.import_files(REAL, db=db)["rows"] == sum(map(len, real.values())) > 0
    tw.export("fused_moe", format="vllm", out=tmp_path / "out", db=db)
    assert {p.name: json.loads(p.read_text()) for p in tmp_path.glob("out/*.json")} == real


@pytest.mark.parametrize(
    ("render", "name", "head"),
    [
        (writer.vllm, NAME, {"triton_version": "3.4.0"}),
        (writer.vllm, "E=8,N=4,device_name=A-1,dtype=fp8_w8a8,block_shape=[64,128]_down.json", {}),
        (writer.sglang, "configs/triton_3_2_0/E=8,N=4,device_name=A_B_down.json", {}),
        (
            writer.sglang,
            "configs/triton_3_3_1/E=8,N=4,device_name=NVIDIA_H200_NVL,dtype=int8_w8a8,"
            "block_shape=[64, 128],per_channel_quant=True.json",
            {},
        ),
    ],
)
def test_a_table_comes_back_under_its_own_name(db, tmp_path, render, name, head):
    rows = read(saved(tmp_path / "in" / name, head | TABLE))
    assert (db.import_rows(rows).rows, db.import_rows(rows).rows) == (len(TABLE), 0)
    table, provenance = write(tmp_path / "out", render(job_of(db)))
    assert table == tmp_path / "out" / name and json.loads(table.read_text()) == head | TABLE
    assert provenance.suffix == ".provenance"
    assert {a["source"] for a in json.loads(provenance.read_text())["answers"]} == {"imported"}
    assert read(tmp_path / "out") == rows


def test_sglang_gets_no_key_that_it_fails_on(db, tmp_path):
    split = {size: config | {"SPLIT_K": 1} for size, config in TABLE.items()}
    db.import_rows(read(saved(tmp_path / NAME, split | {"triton_version": "3.4.0"})))
    assert tables(writer.sglang(job_of(db))) == {f"configs/triton_3_4_0/{NAME}": TABLE}


def test_a_table_of_no_known_triton_version_goes_where_sglang_looks_last(db, tmp_path):
    db.import_rows(read(saved(tmp_path / NAME)))
    assert list(tables(writer.sglang(job := job_of(db)))) == [f"configs/triton_0_0_0/{NAME}"]
    assert "unknown Triton version" in job.notes[0]


@pytest.mark.parametrize(
    ("answers", "gpu", "in_vllm", "in_sglang"),
    [
        (tuned(dtype="bfloat16"), "", "NVIDIA_H100", "NVIDIA_H100"),
        (tuned(device="NVIDIA H200 NVL"), "", "NVIDIA_H200", "NVIDIA_H200_NVL"),
        (tuned(device="NVIDIA GH200 480GB"), "", "NVIDIA_GH200_480GB", "NVIDIA_GH200_480GB"),
        (tuned(dtype="float32"), "AMD X", "AMD_X,dtype=float32", "AMD_X,dtype=float32"),
        (
            tuned(dtype="fp8_w8a8", block_n=128, block_k=64, per_channel_quant=True),
            "A",
            "A,dtype=fp8_w8a8,block_shape=[128,64]",
            "A,dtype=fp8_w8a8,block_shape=[128, 64],per_channel_quant=True",
        ),
    ],
)
def test_names_are_spelt_as_each_loader_spells_them(answers, gpu, in_vllm, in_sglang):
    start, table = "E=8,N=512,device_name=", dict.fromkeys(TABLE, CONFIG)
    assert tables(writer.vllm(job_with(answers, gpu=gpu))) == {f"{start}{in_vllm}.json": table}
    path = f"configs/triton_3_5_1/{start}{in_sglang}.json"
    assert tables(writer.sglang(job_with(answers, gpu=gpu))) == {path: table}


def test_vllms_weight_only_kernel_gets_the_key_that_it_needs():
    [table] = tables(writer.vllm(job_with(tuned(dtype="int4_w4a16")))).values()
    assert table["1"] == CONFIG | {"SPLIT_K": 1}


def test_an_imported_table_is_tried_first_and_keeps_the_sizes_not_tuned(coordinator, db, tmp_path):
    theirs = CONFIG | {"BLOCK_SIZE_N": 128, "num_stages": 4}
    db.import_rows(read(saved(tmp_path / NAME, TABLE | {"81": theirs}), kernel="fake"))
    space = {name: [value, 2 * value] for name, value in CONFIG.items()} | {"num_stages": [2, 3, 4]}
    target = replace(H100, kind="cpu")  # The only kind that a simulated kernel runs on.
    worker = Simulated(lambda _, config: 100 - config["num_stages"] * 9, space, target=target)
    shapes = tuple({"tokens": size, "experts": 8, "n": 512, "k": 64} for size in (81, 100))
    worker.run(coordinator, JobRequest("fake", shapes[:1], trials=2))
    assert worker.leases[2].configs == (theirs,)
    worker.time_ns = lambda _, config: 100 * config["GROUP_SIZE_M"]
    [answer] = worker.run(coordinator, JobRequest("fake", shapes[1:], trials=1))
    job = job_of(db, "fake", shapes)
    assert tables(writer.vllm(job)) == {NAME: TABLE | {"81": theirs, "100": answer.config}}
    assert job.notes == [f"{NAME} has 2 tuned batch sizes, and keeps 7 imported."]


def test_a_tuned_size_replaces_an_imported_one():
    old = [
        replace(answer, source="imported", toolchain="vLLM", config=CONFIG | {"num_warps": 8})
        for answer in tuned(k=0)
    ]
    [table] = tables(writer.vllm(job_with([*tuned([9]), *old]))).values()
    assert [size for size in table if table[size] == CONFIG] == ["9"] and len(table) == len(SIZES)


def test_sglang_gets_a_table_for_each_triton_version(db, tmp_path):
    wanted = {}
    for folder, warps, more in [("3_4_0", 2, "5"), ("3_2_0", 4, "7"), ("3_2_0", 8, "7")]:
        name = f"configs/triton_{folder}/{NAME}"
        wanted[name] = last = dict.fromkeys([*TABLE, more], CONFIG | {"num_warps": warps})
        db.import_rows(read(saved(tmp_path / name, last)))
        assert tables(writer.sglang(job_of(db))) == wanted
    assert tables(writer.vllm(job_of(db))) == {NAME: last}
    assert tables(writer.sglang(job_of(db, out=tmp_path / "triton_3_2_0"))) == {name: last}
    with pytest.raises(InputError, match=r"Triton 3\.\d\.0 and 3\.\d\.0"):
        writer.sglang(job_of(db, out=tmp_path / "triton_3_6_0"))


def test_winners_of_two_triton_versions_are_not_blended():
    older = [
        replace(answer, toolchain="driver 580, triton 3.4.0", config=CONFIG | {"num_warps": 8})
        for answer in tuned([*SIZES, 5])
    ]
    job = replace(job_with([*older, *tuned()]), found=Found((*tuned(), older[-1])))
    assert tables(writer.sglang(job)) == {
        f"configs/triton_3_4_0/{NAME}": dict.fromkeys([*TABLE, "5"], older[0].config),
        f"configs/triton_3_5_1/{NAME}": dict.fromkeys(TABLE, CONFIG),
    }
    job = replace(job_with([older[0], *tuned()]), found=Found(tuple(tuned())))
    assert list(tables(writer.sglang(job))) == [f"configs/triton_3_5_1/{NAME}"]
    assert "left out" in job.notes[0]


@pytest.mark.parametrize(
    ("render", "name", "head"),
    [
        (writer.vllm, NAME, {"triton_version": "3.4.0"}),
        (writer.sglang, f"configs/triton_3_5_1/{NAME}", {}),
    ],
)
def test_an_existing_table_keeps_the_sizes_that_were_not_tuned(tmp_path, render, name, head):
    path = saved(tmp_path / name, head | TABLE)
    shipped = [replace(a, source="imported", toolchain="vLLM") for a in tuned([27, 50], k=0)]
    for sizes in ([9, 10], [11]):
        job = job_with([*tuned(sizes), *shipped], out=tmp_path)
        _, provenance = write(tmp_path, render(job := replace(job, found=Found(tuned(sizes)))))
    assert json.loads(path.read_text()) == head | TABLE | dict.fromkeys(
        ["9", "10", "11", "50"], CONFIG
    )
    assert job.changes == [f"{path}: kept 10 of its entries, replaced 0 and added 1."]
    told = json.loads(provenance.read_text())["answers"]
    assert [answer["shape"]["tokens"] for answer in told] == [9, 10, 11, 50]
    for damaged in (path.read_text()[:-9], "[]", '{"1": {"other": 2}}'):
        saved(path, damaged)
        with pytest.raises(InputError, match="entries would be lost"):
            render(job_with(tuned(), out=tmp_path))


def test_of_tables_that_share_a_name_in_vllm_the_devices_own_is_kept(db, tmp_path):
    for gpu, warps in [("H200", 4), ("H200_NVL", 8)]:
        table = dict.fromkeys(TABLE, CONFIG | {"num_warps": warps})
        db.import_rows(read(saved(tmp_path / NAME.replace("H100", gpu), table), kernel="moe"))
    for device, warps in [("NVIDIA H200", 4), ("NVIDIA H200 NVL", 8)]:
        job = Export(db, Query("moe"), Found(tuple(tuned([9], device))))
        [table] = tables(writer.vllm(job)).values()
        assert table["1"]["num_warps"] == warps


def test_a_partial_table_is_refused_with_the_sizes_to_tune():
    with pytest.raises(InputError) as refusal:
        writer.vllm(job_with(tuned([1, 2, 4, 8])))
    assert "17 to 4096 tokens would get the config for 8" in str(refusal.value)
    assert "tokens=16/32/64/128/256/512/1024/2048/4096,n=512,k=1024,experts=8" in str(refusal.value)
    job = job_with(tuned([1, 2, 4, 8]), partial=True)
    assert list(tables(writer.vllm(job))[NAME]) == ["1", "2", "4", "8"]
    assert "17 to 4096" in job.notes[0]


@settings(max_examples=30)
@given(st.sets(st.integers(1, 40) | st.integers(1, 9000), min_size=1, max_size=12))
def test_gaps_are_the_sizes_that_a_loader_would_give_a_far_key(sizes):
    keys, gaps = sorted(sizes), coverage.gaps(sizes)
    nearest = {m: min(keys, key=lambda key: abs(key - m)) for m in range(1, 4097)}
    far = {m: key for m, key in nearest.items() if max(m / key, key / m) > 2}
    assert {m: gap.key for gap in gaps for m in range(gap.first, gap.last + 1)} == far
    assert not coverage.gaps(sizes | {size for gap in gaps for size in gap.to_tune})


@pytest.mark.parametrize(
    ("answers", "gpu", "words"),
    [
        ([replace(tuned()[0], shape={"m": 4, "n": 4})], "", "not a fused-MoE.*tokens, experts"),
        (tuned(config={"rows": 4}), "", "not a fused-MoE kernel: its configs lack BLOCK_SIZE_M"),
        (tuned(config=CONFIG | {"mine": 1}), "", "no parameter mine"),
        (tuned(["many"]), "", "whole numbers"),
        (tuned(dtype="float8_e4m3fn"), "", "never looks for a table with dtype=float8_e4m3fn"),
        (tuned() + tuned(k=2048), "", "would share.*--shape"),
        (tuned() + tuned(device="NVIDIA A100"), "X", "would share.*--device"),
        (tuned(device="unknown"), "", "--gpu"),
        (tuned(), "../a", "cannot be a file's name"),
    ],
)
def test_what_would_make_a_wrong_table_is_refused(answers, gpu, words):
    with pytest.raises(InputError, match=words):
        writer.sglang(job_with(answers, gpu=gpu))


def test_tables_as_people_save_them_read_like_clean_ones(tmp_path):
    clean = read(saved(tmp_path / NAME))
    text = json.dumps(TABLE, indent=1).lower().replace(": 16", ': "16"').replace(": 64", ": 64.0")
    path = tmp_path / NAME.replace("=", "%3D").replace(".json", " (1).JSON")
    path.write_text(text, "utf-16", newline="\r\n")
    assert read(path) == clean
    renamed = saved(tmp_path / "mine.json")
    assert read(renamed, shape={"experts": 8, "n": 512}, device="NVIDIA H100") == clean
    with pytest.raises(InputError, match="--shape experts=E,n=N"):
        read(renamed)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('{\n"1": {"BLOCK_SIZE_M": 16},\n', "cut off, at line 3"),
        ("[]", "not a JSON object"),
        ('{"1": {}, "1": {}}', "'1' twice"),
        ({"1": CONFIG, "01": CONFIG}, "batch size 1 twice"),
        ({"0": CONFIG}, "'0' is not a number of tokens"),
        ({"4": 3}, "batch size 4: 3 is not a config"),
        ({"4": CONFIG | {"BLOCK_SIZE_K": 0}}, "BLOCK_SIZE_K is 0"),
        ({"4": CONFIG | {"num_warps": [4]}}, r"num_warps is \[4\]"),
        ({"triton_version": "../x"}, "not a version"),
    ],
)
def test_a_broken_table_is_refused_with_the_cause(tmp_path, table, words):
    with pytest.raises(InputError, match=words):
        read(saved(tmp_path / NAME, table))


def test_the_example_takes_real_configs_and_its_winners_export():
    pytest.importorskip("triton")
    from tilewright_worker.child.loading import load_file

    kernel = load_file(Path(ROOT, "examples", "triton_moe.py"), "moe")
    [table] = tables(writer.vllm(job_with(tuned(config=dict(kernel.default))))).values()
    assert table["1"] == kernel.default
    for path in REAL.glob("*.json"):
        for row in read(path)[0]:
            shape = kernel.shape_defaults | json.loads(row.shape) | {"k": 4096}
            assert space_for(kernel, shape, H100).allows(json.loads(row.config)), row


def test_a_table_never_holds_winners_from_two_modes(tmp_path):
    out, graph = tmp_path / "out", [replace(one, timing="graph-warm") for one in tuned()]
    write(out, writer.vllm(job_with(tuned(), out=out)))
    with pytest.raises(InputError, match="events timing beside those of graph timing"):
        writer.vllm(job_with(graph[:2], out=out))
    assert len(tables(writer.vllm(job_with(graph, out=out)))[NAME]) == len(SIZES)
