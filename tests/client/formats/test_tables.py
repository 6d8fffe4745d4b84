"""Tables as people save them: AutoHeuristic's logs, and a user's own."""

import csv
import io
import json
import zipfile
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewright as tw
from support.readers import DATA, brief, real, rows_of, saved
from tilewright_core.errors import InputError

OWN = {"shape_columns": ("m",), "config_columns": ("tile",), "time_column": "time", "unit": "us"}
HEADER = {"shared_memory": 1000, "device_capa": [8, 0], "name": "mm"}
HEADER |= {"numerical_features": ["m", "load"], "categorical_features": ["flat"]}
TRITON = "type=triton_BLOCK-M=16_BLOCK-K=-1_numstages=2_numwarps=4"
LOG = f"""{json.dumps(HEADER)}
m,load,flat,choice,feedback
4,0.5,True,extern_mm,0.25
8,1.0,False,{TRITON},148.8771209716797
"""
SIZES = {"BLOCK_M": 16, "BLOCK_K": -1, "num_stages": 2, "num_warps": 4}
LOGGED = [
    ({"m": 4, "load": 0.5, "flat": True}, {"choice": "extern_mm"}, 250_000),
    ({"m": 8, "load": 1.0, "flat": False}, {"choice": TRITON, **SIZES}, 148.8771209716797e6),
]


def written(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def resaved(text, **dialect):
    rows = list(csv.reader(text.splitlines()))
    return written((row + [""] * (max(map(len, rows)) - len(row)) for row in rows), **dialect)


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        LOG.rstrip(),
        resaved(LOG),
        resaved(LOG, delimiter=";").replace(".", ","),
        resaved(LOG, delimiter="\t", quoting=csv.QUOTE_ALL).encode("utf-16"),
        written([line] for line in LOG.splitlines()),
        "\ufeffMy run, 3 May\n\n" + LOG.replace("True", "TRUE").replace("False", "false"),
        LOG.replace(json.dumps(HEADER), json.dumps(HEADER).upper()).replace("choice,", "Choice,"),
        LOG.replace("4,0.5", "4.0,0.5").replace("8,1.0", "m,load,flat,choice,feedback\n,,\n8,1"),
    ],
    ids=["clean", "unended", "excel", "german", "tabs", "one-column", "title", "case", "retyped"],
)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, text):
    rows, reading = rows_of(saved(tmp_path, text))
    assert brief(rows) == [(*row[:2], pytest.approx(row[2])) for row in LOGGED]
    assert rows[1].shape == '{"flat": false, "load": 1, "m": 8}'
    assert json.loads(rows[0].origin.details) == HEADER and not reading.skipped


def test_joined_logs_keep_their_own_kernels_and_cut_lines_are_counted(tmp_path):
    other = LOG.replace('"mm"', '"pad"').replace("[8, 0]", "[9, 0]")
    bad = "".join(f"4,0.5,True,x,{word}\n" for word in ("inf", "None", "nan", "0", "-1", ""))
    text = LOG + bad + "4,0.5,Tr" + other + "4,0.5,True,exte"
    rows, reading = rows_of(saved(tmp_path, text))
    assert [(row.origin.kernel, row.origin.device[7:12]) for row in rows] == (
        [("mm", "sm_80")] * 2 + [("pad", "sm_90")] * 2
    )
    assert reading.skipped == {"rows with no finite time": 6, "rows that are cut short": 2}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LOG + "4,0.5,True,x,0,25\n", "line 5: there are more cells"),
        (LOG + "four,0.5,True,x,0.25\n", "line 5: m is 'four', not a number"),
        (LOG + "4,0.5,True,x,1..2\n", "line 5: feedback is '1..2'"),
        (LOG + '4,0.5,True,"x,1\n4,0.5,True,x,1\n', "line 5: a quote is never closed"),
        (LOG.replace("m,load,", "m,"), "line 2: there is no column 'load'"),
        (LOG.replace('"name"', '"title"'), "line 1: .* no `name`"),
    ],
    ids=["wide", "word", "time", "quote", "column", "name"],
)
def test_a_bad_log_is_refused_with_its_line(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        rows_of(saved(tmp_path, text))


def test_best_finds_a_logged_shape_as_it_is_typed(tmp_path):
    assert tw.import_files(saved(tmp_path, LOG), db=tmp_path / "a.db")["rows"] == 2
    [answer] = tw.best("mm", "m=8,load=1.0,flat=FALSE", db=tmp_path / "a.db")
    assert answer.config == LOGGED[1][1]


@pytest.mark.parametrize(
    "options",
    [
        {"shape_columns": "m, n", "config_columns": "bs", "rename": "bs=block", "shape": "k=2"},
        {"shape_columns": ["m", "n"], "config_columns": ["bs"]}
        | {"rename": {"bs": "block"}, "shape": {"k": 2}},
    ],
)
def test_python_takes_the_options_as_text_or_as_values(tmp_path, options):
    path, db = saved(tmp_path, "m,n,bs,time\n1,2,16,3\n"), tmp_path / "a.db"
    options = options | {"kernel": "k", "device": "A", "time_column": "time", "db": db}
    tw.import_files(path, unit="ms", **options)
    done = tw.import_files([str(path)], unit="us", replace=True, **options)
    counts = {"rows": 1, "known": 0, "shapes": 1, "removed": 1}
    assert done == {"kernels": ["k"], **counts, "skipped": {}}
    [answer] = tw.best("k", {"m": 1, "n": 2, "k": 2}, db=db)
    assert (answer.device, answer.config, answer.median_ns) == ("A", {"block": 16}, 3000)
    with pytest.raises(
        InputError, match=r"nothing to import.\nSkipped rows with no time above zero: 1 "
    ):
        tw.import_files(
            saved(tmp_path, "m,n,bs,time\n1,2,16,0\n"), unit="us", **options | {"rename": ()}
        )


LABELS = st.text('ab ,;|"\N{LATIN SMALL LETTER E WITH ACUTE}', max_size=6).map("x{}x".format)


@settings(max_examples=120)
@given(
    st.lists(st.tuples(st.integers(1, 10**7), LABELS, st.integers(1, 10**9)), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sets(st.sampled_from(["comma", "grouped", "title", "upper", "repeat"])),
)
def test_any_table_comes_back_as_it_was_written(
    tmp_path_factory, data, separator, end, encoding, quoting, habits
):
    def spell(number, form):
        text = format(number, ("," if "grouped" in habits else "") + form)
        return text.translate(str.maketrans(".,", ",.")) if "comma" in habits else text

    data = [*data, (8, "x", 1)]  # Or 64,128 could be two sizes.
    header = [name.upper() if "upper" in habits else name for name in ("m", "tile", "time")]
    lines = [["Sweep of 3 May"], []] * ("title" in habits) + [header]
    lines += [[spell(m, "d"), tile, spell(time / 100, ".2f")] for m, tile, time in data]
    lines += [[], header] * ("repeat" in habits)
    text = written(lines, delimiter=separator, lineterminator=end, quoting=quoting)
    rows, reading = rows_of(saved(tmp_path_factory.mktemp("t"), text.encode(encoding)), **OWN)
    assert brief(rows) == [({"m": m}, {"tile": x}, pytest.approx(t * 10)) for m, x, t in data]
    assert not reading.skipped


@settings(max_examples=200)
@given(st.integers(0, len(LOG)), st.integers(0, 9), st.text('01.,;"e-#{}[]\n \t', max_size=6))
def test_a_damaged_log_gives_sound_rows_or_names_its_file(tmp_path_factory, at, gone, added):
    path = saved(tmp_path_factory.mktemp("t"), LOG[:at] + added + LOG[at + gone :])
    try:
        assert all(row.time_ns > 0 for row in rows_of(path)[0])
    except InputError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    ("body", "times"),
    [
        ("1;a;1,234\n2;a;0,5", [1234, 500]),
        ("1;a;1.234\n2;a;0,5", [1_234_000, 500]),
        ("1;a;1.234\n2;a;0.5", [1234, 500]),
        ("1;a;1.5 ms\n2;a;2E-1", [1_500_000, 200]),
        ("1;a;1,234\n2;a;5", None),
        ("1;a;1.234\n2;a;5", None),
    ],
)
def test_an_ambiguous_number_is_settled_by_other_rows_or_refused(tmp_path, body, times):
    path = saved(tmp_path, f"m;tile;time\n{body}\n")
    if times:
        assert [row.time_ns for row in rows_of(path, **OWN)[0]] == pytest.approx(times)
    else:
        with pytest.raises(InputError, match=r"line 2: time .* a whole number or a fraction"):
            rows_of(path, **OWN)


@pytest.mark.parametrize(
    "text",
    [
        "m,tile,time\n8,16,148.87712012\n8,64,14.5",
        "m,tile,time\r\n8,16,148.87712012\r\n8,64,14.5\x1a",
        'm,tile,time\n8,16,148.87712012\n"8","64","14.5"',
        "m,tile,time,note\n8,16,148.87712012\n8,64,14.5",
        "m,tile,time,gflops,note\n8,16,148.87712012,1,a\n8,64,14.5,2",
    ],
)
def test_a_last_row_needs_no_line_end(tmp_path, text):
    rows, reading = rows_of(saved(tmp_path, text), **OWN)
    assert brief(rows)[1] == ({"m": 8}, {"tile": 64}, 14_500) and not reading.skipped


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_encoding_is_not_judged_by_the_first_lines_alone(tmp_path, encoding):
    text = "m,tile,time\n" + f"8,{'x' * 900},1\n" * 300 + "8,caf\xe9,2\n"
    rows, _ = rows_of(saved(tmp_path, text.encode(encoding)), **OWN)
    assert brief(rows)[-1][1] == {"tile": "caf\xe9"}


def test_a_row_that_did_not_pass_never_gives_a_time(tmp_path):
    body = ["passed,5", "incorrect,1", "failed,0", "not_run,0", "odd,2", ",timeout", "passed,"]
    text = "m,tile,Disposition,time\n" + "".join(f"1,,{line}\n" for line in body)
    rows, reading = rows_of(saved(tmp_path, text), **OWN)
    assert brief(rows) == [({"m": 1}, {}, x) for x in (5000, "wrong_result", "crash", "timeout")]
    assert reading.skipped == {
        "rows with no time above zero": 2,
        "rows whose status is not a known word": 1,
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "none of the known formats"),
        (OWN | {"unit": ""}, "give --unit"),
        ({"time_column": "time"}, "give --shape-columns .* and --config-columns"),
        (OWN | {"time_column": "tmie"}, "no column 'tmie'. Did you mean 'time'"),
    ],
)
def test_a_missing_option_or_column_lists_the_columns(tmp_path, options, words):
    with pytest.raises(InputError, match=rf"{words}.* The columns are m, tile, time\.$"):
        rows_of(saved(tmp_path, "A title\nm,tile,time\n1,2,3\n4,5,6\n"), **options)


def test_a_folder_whose_tables_lack_the_columns_says_so(tmp_path):
    saved(tmp_path, "a,b,c\n1,2,3\n")
    with pytest.raises(InputError, match=r"no column 'm'\. The columns are a, b, c"):
        rows_of(tmp_path, **OWN)


@real
def test_the_real_cutlass_tables():
    options = {"shape_columns": ("m", "n", "k"), "config_columns": ("Operation", "split_k_slices")}
    rows, reading = rows_of(DATA / "cutlass", time_column="runtime", unit="ms", **options)
    assert Counter(row.status for row in rows) == {"ok": 9600, "crash": 80}
    assert len({row.shape for row in rows}) == 70 and not reading.skipped


@real
@pytest.mark.system
def test_every_line_of_a_real_log_is_a_row_or_is_counted():
    with zipfile.ZipFile(path := DATA / "autoheuristic" / "pad_mm_a100_data.zip") as archive:
        lines = archive.read(archive.namelist()[0]).splitlines()[2:]
    rows, reading = rows_of(path)
    assert len(rows) + reading.skipped.total() == len(lines)
    assert rows[0].time_ns == float(lines[0].rpartition(b",")[2]) * 1e6
