"""Files and options that could be read wrongly in silence."""

import json

import pytest

from readers import brief, rows_of, saved
from tilewright._importing import filing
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
    with pytest.raises(InputError, match="line 2: m is '1,024'"):
        read('m,rows,time\n"1,024","16,16",2\n')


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
