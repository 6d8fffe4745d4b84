"""Files and options that could be read wrongly in silence."""

import json

import pytest

from support.readers import brief, rows_of, saved
from tilewright._workflows import filing
from tilewright_core.bundle import SourceFile
from tilewright_core.errors import InputError

OWN = {"shape_columns": ("m",), "config_columns": ("rows",), "time_column": "time", "unit": "ms"}
CACHE = {"device_name": "", "tune_params_keys": ["x"], "cache": {"1": {"x": 1, "time": 2.0}}}


@pytest.fixture
def read(tmp_path):
    return lambda text, **options: rows_of(saved(tmp_path, text), **OWN | options)


def outcomes(rows):
    return [outcome for _, _, outcome in brief(rows)]


@pytest.mark.parametrize(
    ("header", "words"),
    [
        *[(name, "is in .*, but --unit says ms") for name in ("time_us", "Time (s)", "timeNs")],
        *[(name, "is a rate") for name in ("GFLOPs", "GB/s", "items_per_second", "TFlops")],
    ],
)
def test_a_header_that_contradicts_the_unit_is_refused(read, header, words):
    with pytest.raises(InputError, match=words):
        read(f"m,rows,{header}\n1,2,3\n", time_column=header)


@pytest.mark.parametrize("header", ["times", "ms/step", "Runtime [msec]", "ms_per_sample"])
def test_a_header_that_agrees_is_read(read, header):
    assert outcomes(read(f"m,rows,{header}\n1,2,3\n", time_column=header)[0]) == [3e6]


def test_a_unit_column_is_obeyed(read):
    assert outcomes(read("m,rows,time,Unit\n1,2,3,us\n1,3,3,\n")[0]) == [3e3, 3e6]
    with pytest.raises(InputError, match="line 2: time_unit is 'GB', not ns"):
        read("m,rows,time,time_unit\n1,2,3,GB\n")


def test_options_that_do_nothing_or_overwrite_are_refused(read, tmp_path):
    with pytest.raises(InputError, match="Leave out --unit"):
        rows_of(saved(tmp_path, CACHE, "a.json"), unit="us")
    with pytest.raises(InputError, match=r"named 'row'\. Did you mean 'rows'"):
        read("m,rows,time\n1,2,3\n", renames={"row": "r"})
    with pytest.raises(InputError, match="m=128, and --shape says m=64"):
        read("m,rows,time\n64,2,3\n128,2,3\n", shape={"M": 64})
    assert read("m,rows,time\n64,2,3\n", shape={"m": 64, "k": 1})[0][0].shape == '{"k": 1, "m": 64}'


@pytest.mark.parametrize("time", ["1.5", "1.234", "2"])
def test_tiles_with_commas_stay_text(read, time):
    tiles = ["16,16", "32,8", "32,80", "64,128"]
    rows, _ = read("m,rows,time\n" + "".join(f'1024,"{tile}",{time}\n' for tile in tiles))
    assert brief(rows) == [({"m": 1024}, {"rows": tile}, float(time) * 1e6) for tile in tiles]


def test_a_tile_is_no_evidence_of_decimal_commas(read):
    assert brief(read('m,rows,time\n"1,024","16,16",1.5\n')[0])[0][0] == {"m": 1024}
    assert brief(read('m,rows,time\n"1,024","16,16",2\n')[0]) == [
        ({"m": 1024}, {"rows": "16,16"}, 2e6)
    ]


@pytest.mark.parametrize("cell", ["64,128", "64 128", "64_128"])
def test_a_cell_that_may_be_two_numbers_is_text_in_a_config_and_refused_in_a_shape(read, cell):
    assert brief(read(f'm,rows,time\n8,"{cell}",1.5\n')[0])[0][1] == {"rows": cell}
    with pytest.raises(InputError, match=f"line 2: m is '{cell}', which is ambiguous"):
        read(f'm,rows,time\n"{cell}",8,1.5\n')
    rows, _ = read(f'm,rows,time\n"{cell}","{cell}",1.5\n8,8,1.5\n')
    assert brief(rows)[0][:2] == ({"m": 64128}, {"rows": 64128})


def test_a_point_that_may_group_thousands_is_refused(read):
    with pytest.raises(InputError, match=r"line 2: time is '1\.234'.* Write 1234 or 1\.2340"):
        read("m\trows\ttime\n1.024\t16\t1.234\n1.024\t32\t987\n")
    with pytest.raises(InputError, match=r"line 2: m is '1\.024'"):
        read("m\trows\ttime\n1.024\t16\t5\n")
    rows, _ = read("m\trows\ttime\n1024\t16\t1.234\n1024\t32\t2\n")
    assert outcomes(rows) == pytest.approx([1.234e6, 2e6])


@pytest.mark.parametrize(
    ("column", "good", "bad", "status"),
    [
        ("correct", "TRUE", "FALSE", "wrong_result"),
        ("Passed", "1", "0", "wrong_result"),
        ("is_valid", "yes", "no", "wrong_result"),
        ("success", "1.0", "0.0", "crash"),
        ("error", "", "out of registers", "crash"),
        ("error", "0", "139", "crash"),
        ("error", "False", "True", "crash"),
    ],
)
def test_verdict_columns_are_obeyed(read, column, good, bad, status):
    rows, _ = read(f"m,rows,time,{column}\n1,1,2,{good}\n1,2,1,{bad}\n")
    assert outcomes(rows) == [2e6, status]


@pytest.mark.parametrize(("column", "cell"), [("status", "0"), ("ok", "maybe"), ("error", "0.01")])
def test_an_unclear_verdict_is_refused(read, column, cell):
    with pytest.raises(InputError, match=f"line 2: {column} is '{cell}'"):
        read(f"m,rows,time,{column}\n1,1,2,{cell}\n")


def test_placeholders_are_no_times(read):
    rows, reading = read("m,rows,time\n1,1,1e20\n1,2,3.4028235e38\n1,3,2147483647\n")
    assert not rows and reading.skipped == {"rows whose time is a placeholder for a failure": 3}


def test_repeats_far_apart_name_the_column_left_out(read):
    text = "m,n,rows,time,gflops\n1,8,2,1,0.5\n1,800,2,{},0.6\n"
    [note] = read(text.format(100), kernel="k")[1].notes
    assert "line 3" in note and "100 times apart. They differ in n." in note
    assert not read(text.format(2), kernel="k")[1].notes


def test_a_cell_does_not_depend_on_the_rows_after_it(read):
    text = "m,rows,time\n1,16,1\n1,32.0,2\n"
    assert read(text + "1,0.5,3\n")[0][:2] == read(text)[0]


def test_reductions_and_short_rows_are_rows_and_totals_are_not(read):
    text = "rows,m,time,note\nsum,1,1,a\nmean,1,2\nmax,1,3,\nsum,,6,\nTotal,3,6,\n"
    rows, reading = read(text)
    assert [config["rows"] for _, config, _ in brief(rows)] == ["sum", "mean", "max"]
    assert reading.skipped == {"lines that are not rows of the table": 2}
    assert len(read("m,rows,time\n1,2,3\nmean,2,3\n")[0]) == 1
    assert not read("m,rows,time,correct\n1,2,3\n")[0]


def test_caches_with_no_device_are_kept_apart(tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        saved(tmp_path / name, CACHE, "cache.json")
    saved(tmp_path, CACHE, "MI250X.json")
    rows, reading = rows_of(tmp_path)
    assert [row.origin.device for row in rows] == ["MI250X", "a/cache", "b/cache"]
    assert len(reading.notes) == 3 and not rows_of(tmp_path, device="mine")[1].notes


def test_a_kernel_is_checked_without_being_run():
    file = SourceFile("mine.py", b"import absent\nif absent:\n def blocked():\n  inner = 1\n")
    filing.check_binds(file, "blocked")
    for name, words in (("blokced", "Did you mean 'blocked'"), ("inner", "defines no 'inner'")):
        with pytest.raises(InputError, match=words):
            filing.check_binds(file, name)


def test_parameters_that_the_kernel_lacks_are_noted(read):
    names = read("m,rows,time\n1,2,3\n", kernel="k")[1].parameters
    assert "--rename" in filing.parameter_notes("k", names, {"block"})[0]
    assert not filing.parameter_notes("k", names, {"block", "rows"})


def test_a_moe_table_may_have_comments_and_a_last_comma(tmp_path):
    text = '{"1": {"BLOCK_SIZE_M": 16, "note": "a,} // b", /* c */}, // d\n}'
    rows, _ = rows_of(saved(tmp_path, text, "E=8,N=64,device_name=NVIDIA_A2.json"))
    assert json.loads(rows[0].config) == {"BLOCK_SIZE_M": 16, "note": "a,} // b"}


def test_a_t4_failure_keeps_its_message(tmp_path):
    result = {"configuration": {"x": 1}, "invalidity": "compile", "message": "no registers"}
    assert rows_of(saved(tmp_path, {"results": [result]}))[0][0].message == "no registers"


def t4_result(name, value, unit, runtimes=(250.0,), build=900_000.0):
    return {
        "configuration": {"x": 1},
        "objectives": [name],
        "times": {"compilation_time": build, "runtimes": list(runtimes)},
        "invalidity": "correct",
        "measurements": [
            {"name": "CompilationOverhead", "value": 7, "unit": "s"},
            {"name": name, "value": value, "unit": unit},
        ],
    }


@pytest.mark.parametrize(
    ("result", "metadata"),
    [
        (t4_result("TotalDuration", 250.0, "Microseconds"), {}),
        (t4_result("kernel_time_us", 250.0, ""), {}),
        (t4_result("time", 0.00025, "s"), {}),
        (t4_result("Latency", 250_000, "Nanoseconds", [0.25], 900), {}),
        (t4_result("TotalDuration", 250.0, ""), {"TimeUnit": "Microseconds"}),
        (t4_result("GFLOPs", 3.0, "GFLOP/s"), {"time_unit": "\xb5s"}),
    ],
)
def test_t4_times_are_in_the_unit_that_the_file_gives(tmp_path, result, metadata):
    failed = {"configuration": {"x": 2}, "invalidity": "compile", "times": result["times"]}
    document = {"results": [failed, result], "metadata": metadata}
    (first, row), reading = rows_of(saved(tmp_path, document))
    assert (row.time_ns, *row.samples_ns) == pytest.approx((250_000, 250_000))
    assert (first.build_s, row.build_s) == pytest.approx((0.9, 0.9))
    assert not any("milliseconds" in note for note in reading.notes)


def test_values_that_are_not_finite_are_kept_as_text(tmp_path):
    values = [1.0, float("inf"), float("-inf"), float("nan")]
    entries = {str(x): {"x": x, "time": 2.0, "times": [2.0, float("nan")]} for x in values}
    entries["slow"] = {"x": 2.0, "time": float("inf")}
    results = [t4_result("time", 1, "ms") | {"configuration": {"x": x}} for x in values]
    for document in (
        CACHE | {"tune_params": {"x": values}, "cache": entries},
        {"results": results},
    ):
        rows, _ = rows_of(saved(tmp_path, document))
        assert [config["x"] for _, config, _ in brief(rows)] == [1, "Infinity", "-Infinity", "NaN"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("N=64,K=32,device_name=A,dtype=fp8_w8a8,block_shape=[128,128]", "a dense block-fp8"),
        ("N=64,K=32,device_name=A,dtype=int8_w8a8,block_shape=[128, 128]", "a dense block-int8"),
        ("gfx942-GEMM-N=64-K=32", "a dense GEMM"),
        ("E=8,N=64,device_name=A,backend=other", "a table for a kernel with backend="),
        ("N=64,device_name=A", "a table for a kernel with no experts"),
    ],
)
def test_another_kernels_table_is_not_taken_for_a_moe_table(tmp_path, name, words):
    path = saved(tmp_path, {"1": {"BLOCK_SIZE_M": 16}}, f"{name}.json")
    for options in ({}, {"shape": {"experts": 8, "n": 64}, "device": "A", "format": "moe"}):
        with pytest.raises(InputError, match=f"is {words}"):
            rows_of(path, **options)
    saved(tmp_path, {"1": {"BLOCK_SIZE_M": 32}}, "E=8,N=64,device_name=A.json")
    rows, reading = rows_of(tmp_path)
    assert len(rows) == 1 and reading.skipped == {"files in no known format": 1}
