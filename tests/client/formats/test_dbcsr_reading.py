"""DBCSR's logs, raw tables and parameters files, read without a store."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilewright._formats.base.reading import Options, Reading
from tilewright._formats.dbcsr import kernels, logs, parameters, raw
from tilewright._io import files
from tilewright_core.errors import InputError
from tilewright_core.imported import Role, check

CONFIG = {"algorithm": "small", "tile_m": 2, "tile_n": 1}
CONFIG |= {"threads": 64, "grouping": 8, "minblocks": 4}
OK = "OK Kernel_dnt_small m 4  n 5  k 6  tile_m 2  tile_n 1  threads 64  grouping 8  minblocks 4 "
END = "Number of errors: 0\n"
HEADER = "m,n,k,tile_m,tile_n,threads,grouping,minblocks,perf (Gflop/s)\n"
RECORD = {"m": 4, "n": 5, "k": 6, **CONFIG, "perf": 12.5, "source": "autotuned"}
LOG, TABLE = "tune_4x5x6/tune_4x5x6_exe0.log", "raw_training_data_small.csv"
WINNERS = "parameters_P100.json"
READERS = {".log": logs, ".csv": raw, ".json": parameters}


def read(folder, name, text):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")
    [file], reading = files.find([path], files.Meter()), Reading(Options())
    reader = READERS[path.suffix]
    assert [one for one in READERS.values() if one.recognises(file, Reading(Options()))] == [reader]
    rows = list(reader.rows(file, reading))
    for row in rows:
        check(row)
    return rows, reading


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (f"p100/{LOG}", f"{OK} GFlop/s 12.5\n{END}"),
        (f"P100/{LOG}", f"\ufeff{OK.upper()}\tGFlops 1.25e+01\r\n{END}"),
        (f"P100/{LOG}", f"0: \x1b[32m{OK} GFlop/s 12.5\x1b[0m\n0: {END}"),
        (f"P100/{TABLE}", HEADER.replace("_", " ").title() + "4,5,6,2,1,64,8,4,12.5\n"),
        (f"K40/P100/{TABLE}", HEADER + "4,5,6,2,1,64,8,4,12.5\n"),
        (
            "tesla-p100/raw_training_data_4x5x6_small_b.csv",
            "Title\n\n" + HEADER.upper().replace(",", ";") + "4;5;6;2;1;64;8;4;12,5\n",
        ),
        (
            "P100/all.csv",
            ",algorithm,w,v,"
            + HEADER.replace("threads", "threads_per_blk")
            + "0,small,,,4,5,6,2.0,1.0,64,8,4,12.5\n",
        ),
        (WINNERS, json.dumps([RECORD], indent=2)),
    ],
)
def test_every_format_spells_a_result_alike(tmp_path, name, text):
    [row], reading = read(tmp_path, name, text)
    assert (row.origin.kernel, row.origin.device, row.origin.kind) == ("dbcsr", "P100", "cuda")
    assert (row.shape, row.config) == (
        '{"k": 6, "m": 4, "n": 5}',
        json.dumps(CONFIG, sort_keys=True),
    )
    assert (row.time_ns, row.role, reading.notes) == (2 * 120 / 12.5, Role.MEASURED, [])


def test_a_predicted_row_has_no_time_even_if_it_states_a_speed(tmp_path):
    records = [RECORD | {"source": "predicted"}, RECORD | {"perf": 0}]
    rows, _ = read(tmp_path, WINNERS, json.dumps(records))
    assert [(row.role, row.time_ns) for row in rows] == [
        (Role.PREDICTED, None),
        (Role.WINNER, None),
    ]


def test_what_a_log_lacks_is_counted(tmp_path):
    text = f"{OK} GFlop/s inf\n{OK} GFlop/s 3\n{OK[:40]}srun: job cancelled\nbye\n"
    rows, reading = read(tmp_path, LOG, text)
    assert [(row.time_ns, row.origin.device) for row in rows] == [(80, "unknown")]
    assert list(reading.skipped.values()) == [1, 1, 1] and "--device" in reading.notes[0]
    _, reading = read(tmp_path, f"V100/{LOG}", "WINNER: None\nNumber of errors: 2\n")
    assert "counts 2 errors, but the log has 0" in reading.notes[0]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        (LOG, f"\n{OK} GFlop/s 1,5\n{END}", "line 2: the speed '1,5'"),
        (LOG, f"{OK.replace('small', 'huge')} GFlop/s 1\n{END}", "line 1: the algorithm 'huge'"),
        (LOG, f"{OK.replace('small', 'largeDB1')} GFlop/s 1\n{END}", "line 1: w is missing"),
        (LOG, f"{OK} threads 32 GFlop/s 1\n{END}", "line 1: each parameter should come once"),
        (TABLE, HEADER + "4,5,6,2,1,64,8,4,fast\n", "line 2: perf .* is 'fast'"),
        (TABLE, HEADER + "4,0,6,2,1,64,8,4,1\n", "line 2: n is 0, not a whole number"),
        ("raw_training_data_tiny.csv", HEADER + "4,5,6,2,1,64,8,4,1\n", "tiny has no tile_m"),
        (TABLE, HEADER.replace("perf", "x") + "4,5,6,2,1,64,8,4,1\n", "line 1: there is no column"),
        ("data.csv", HEADER + "4,5,6,2,1,64,8,4,1\n", "line 1: only the file's name can tell"),
        (WINNERS, f"[\n{json.dumps(RECORD | {'source': 'x'})}\n]", "line 2: source is 'x'"),
        (WINNERS, f"[\n{json.dumps(RECORD | {'threads': True})}\n]", "line 2: threads is True"),
        (WINNERS, f"[\n{json.dumps(RECORD)},\n7]", "line 3: each entry should be an object"),
        (WINNERS, f"[\n{json.dumps(RECORD)},\n", "cut off"),
    ],
)
def test_bad_input_is_named_by_line_and_cause(tmp_path, name, text, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, name, text)


@st.composite
def whole_logs(draw):
    """A log's text, and for each result its last offset, config and speed (None for an error)."""
    text, results = "Initializing ...\n", []
    gaps, numbers = st.sampled_from([" ", "  ", "\t"]), st.integers(1, 1024)
    for number in range(draw(st.integers(0, 5))):
        algorithm = draw(st.sampled_from(list(kernels.PARAMETERS)))
        values = {name: draw(numbers) for name in kernels.PARAMETERS[algorithm]}
        pairs = [f"{name} {value}" for name, value in ({"m": 4, "n": 5, "k": 6} | values).items()]
        named = draw(gaps).join([f"Kernel_dnt_{algorithm}", *pairs])
        speed = draw(st.none() | st.floats(1e-6, 1e8).map("{:g}".format))
        unit = draw(st.sampled_from(["GFlop/s", "GFlops"]))
        result = f"OK {named}  {unit} {speed}" if speed else f"ERROR {named} checksum_diff: -1e+09"
        text += f"params {number + 1} / 5\n{result}\n"
        results.append((len(text), values | {"algorithm": algorithm}, speed and float(speed)))
    text += "\n\nWINNER: 1 Kernel_dnt_tiny(m=4, n=5, k=6, threads=32, grouping=2, minblocks=1)"
    errors = sum(speed is None for _, _, speed in results)
    return f"{text} , # 9 GFlop/s \nNumber of errors: {errors}\n", results


def outcomes(rows):
    return [
        (
            json.loads(row.config),
            row.status,
            row.time_ns and kernels.gflops_of((4, 5, 6), row.time_ns),
        )
        for row in rows
    ]


@settings(max_examples=60)
@given(whole_logs(), st.data())
def test_a_log_cut_anywhere_gives_exactly_its_whole_lines(tmp_path_factory, log, data):
    (text, results), folder = log, tmp_path_factory.mktemp("log")
    for cut in (len(text), data.draw(st.integers(1, len(text) - 2))):
        rows, reading = read(folder, f"K80/{LOG}", text[:cut])
        assert outcomes(rows) == [
            (config, "ok" if speed else "wrong_result", speed)
            for end, config, speed in results
            if end <= cut
        ]
        assert bool(reading.skipped) == (cut < len(text)) and not reading.notes


@settings(max_examples=100)
@given(whole_logs(), st.data(), st.text(" \n0-9.ekmO_\N{SUPERSCRIPT TWO}", max_size=4))
def test_damage_to_a_log_is_reported_or_stays_in_its_line(tmp_path_factory, log, data, noise):
    (text, results), folder = log, tmp_path_factory.mktemp("log")
    at = data.draw(st.integers(0, len(text) - 1))
    try:
        rows, _ = read(folder, LOG, text[:at] + noise + text[at + 1 :])
    except InputError as error:
        assert ".log, line " in str(error)
    else:
        found = [(config, speed) for config, _, speed in outcomes(rows)]
        assert sum((config, speed) not in found for _, config, speed in results) <= 1
        assert len(found) <= len(results)


@given(st.tuples(*[st.integers(1, 200)] * 3), st.floats(1e-3, 1e6), st.integers(1, 14))
def test_a_speed_comes_back_from_its_time(sizes, gflops, digits):
    gflops = float(f"{gflops:.{digits}g}")
    assert kernels.gflops_of(sizes, kernels.time_ns_of(sizes, gflops)) == gflops
