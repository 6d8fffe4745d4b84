import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilewright._io.durations import seconds
from tilewright._io.shapes import shapes_from
from tilewright_core.errors import InputError
from tilewright_core.values import format_values

TWO = [{"m": 5, "n": 13, "k": 1024}, {"m": 23, "n": 23, "k": 23}]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("m=5/13,n=2", [{"m": 5, "n": 2}, {"m": 13, "n": 2}]),
        ("m=4..13:4", [{"m": 4}, {"m": 8}, {"m": 12}]),
        ("m=1..2/8/2", [{"m": 1}, {"m": 2}, {"m": 8}]),
        ("1x2X3,dtype=float32", [{"m": 1, "n": 2, "k": 3, "dtype": "float32"}]),
        ("1 x 2 x 3/4", [{"m": 1, "n": 2, "k": 3}, {"m": 1, "n": 2, "k": 4}]),
        (" m = 1 , n=2 causal=True, ", [{"m": 1, "n": 2, "causal": True}]),
        ("alpha=0.5,name=nan", [{"alpha": 0.5, "name": "nan"}]),
    ],
)
def test_typed_shapes(text, expected):
    assert repr(shapes_from(text)) == repr(expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("m=5,13", "slashes"),
        ("m=1,m=2", "twice"),
        ("m=", "lacks a value"),
        ("m=8..4", "is empty"),
        ("m=1..8:0", "is empty"),
        ("m=1..x", "not a range"),
        ("23x23", "MxNxK"),
        ("2x3x4q", "whole number"),
        ("m=1..1000000000000", "limit is 10,000"),
        ("m=1..9999,n=1..9999,k=1..9999", "limit is 10,000"),
        ("m=99999999999999999999", "64 bits"),
        ("m=1e999", "finite"),
        ("missing.csv", "cannot be read"),
    ],
)
def test_bad_text_names_its_fault(text, words):
    with pytest.raises(InputError, match=words):
        shapes_from(text)


names = st.text("abcxyz_", min_size=1, max_size=5)


@given(st.dictionaries(names, st.integers(-(10**9), 10**9) | st.booleans() | names, min_size=1))
def test_a_printed_shape_reads_back(shape):
    assert shapes_from(format_values(shape)) == [shape]


@pytest.mark.parametrize(
    "content",
    [
        "m,n,k\n5,13,1024\n23,23,23\n",
        "\ufeffm;n;k\r\n5;13;1024\r\n;;\r\n23;23;23",
        "sep=;\nm;n;k\n5,0;13;1 024\n23;23;23\n",
        "Shapes from run 7,,\n\nk,m,n\n1024,5,13\n23,23,23\n",
        ',m,n,k\n0,5.0,13.0,"1,024"\n1,23.0,23.0,23.0\n',
        "m\tn\tk\t\n5\t13\t1024\t\nm\tn\tk\t\n23\t23\t23\t\n",
        "| m | n | k |\n|---|---|---|\n| 5 | 13 | 1024 |\n| 23 | 23 | 23 |\n",
        "m,n,k\n5,13,1024\n23,23,23\x1a",
        "m,n,k,note\n5,13,1024\n23,23,23",
        "m,n,k\n5,13,1024\nk,n,m\n23,23,23\n",
        "Shapes for run 7\n\nm | n | k\n5 | 13 | 1024\n23 | 23 | 23\n",
        "Shapes for run 7\nm n k\n5 13 1024\n23 23 23\n",
        "5 13 1024\n23  23  23\n",
        "# k,m,n\n1.024e+03,5.0e+00,1.3e+01\n23,23,23\n",
        "name,m,n,k\nqkv,5,13,1024\nmlp,23,23,23\n",
        '{"small": [[5, 13, 1024]], "large": ["23x23x23"], "comment": "hot"}',
        '{"columns": ["k", "m", "n"], "data": [[1024, 5, 13], [23, 23, 23]]}',
        "(5, 13, 1024),\n(23, 23, 23)\n",
        "# hot shapes\n5x13x1024  # the big one\n\n23 \N{MULTIPLICATION SIGN} 23 x 23\n5x13x1024",
        "shape\n5x13x1024, 23x23x23\n",
        "m=5,n=13,k=1024\nm=23 n=23 k=23\n",
        "[[5, 13, 1024], [23, 23, 23],]",
        '{"shapes": ["5x13x1024", {"m": "23", "n": 23.0, "k": 23}]} // mine',
        "\n".join(map(json.dumps, TWO)),
        json.dumps([{"kernel": "smm", "shape": shape} for shape in TWO]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_files_as_people_save_them(tmp_path, content, encoding):
    (tmp_path / "s").write_bytes(content.lstrip("\ufeff" * (encoding != "utf-8")).encode(encoding))
    assert json.dumps(shapes_from(tmp_path / "s"), sort_keys=True) == json.dumps(
        TWO, sort_keys=True
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("m,n,k\n1,2,3\n4,5\n", "line 3"),
        ("m,n,k\n1,2,3\n4,,6\n", "line 3: n has no value"),
        ("m,n,k\n1,2,3\n4,five,6\n", "line 3: n is 'five'"),
        ("m;n;k\n1.024;2;3\n", "line 2: m is '1.024', which could be"),
        ("m,n,k\n1,n/a,3\n4,5,6\n", "line 2: n has no value"),
        ("m,n,k\n1,2,3\n#REF!,5,6\n", "line 3: m is '#REF!'"),
        ("m\tn\tk\n2.000\t2\t3\n", "line 2: m is '2.000', which could be"),
        ("m,n,k\n2.000,2,3\n", "line 2: m is '2.000', which could be"),
        ('m,n,k\n"64,128",8,8\n', "line 2: m is '64,128', which is ambiguous"),
        ("m\tn\tk\n64,128\t8\t8\n", "line 2: m is '64,128', which is ambiguous"),
        ("m;n;k\n64,128;8;8\n", "line 2: m is '64,128', which could be"),
        ("m,n,k\n64 128,8,8\n", "line 2: m is '64 128', which is ambiguous"),
        ('m,n,k\n"64,128,256",8,8\n', "ambiguous"),
        ('m,n,k\n4,4,4\n"16,32",8,8\n', "line 3: m is '16,32', which is ambiguous"),
        ('m,n,k\n4,4,4\n"64,128",8,8\n"8,16",8,8\n', "line 3: m is '64,128'"),
        ("m,n,k\n1,2,3\n4 5 6\n7,8,9\n1,1,1\n", "line 3: the row lacks"),
        ("m,n,k\n1,2,3\n4", "line 3: the row lacks"),
        ("window,n\n128,2\n64,4\nall,3\n", "line 4: window is 'all'"),
        ("op,n\nadd,4\nmul,8\nSum,12\n", "line 4: op is 'Sum'.*summary"),
        ('[{"m": null, "n": 1}, {"m": 2, "n": 1}]', "item 1: m has no value"),
        ('[{"m": 2}, {"m": "n/a"}]', "item 2: m has no value"),
        ("l6x16x16\n4x4x4\n", "line 1"),
        ('{"dtype": "float32", "shapes": [[4, 4, 4]]}', "'dtype' stands beside"),
        ("m,m,k\n1,2,3\n", "same name"),
        ("1,2\n3,4\n", "without a header"),
        ("1x2x3\n4x5\n", "line 2"),
        ('[{"m": 1},\n{"m": ]', "line 2"),
        ('{"m": [1, 2], "n": [3, 4]}', "columns or could be choices"),
        ("[" * 100_000, "nesting too deep"),
        ("m,n,k\n", "no shapes"),
        ("PK\x03\x04", "save it as CSV"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_names_the_line_and_the_cause(tmp_path, content, words):
    (tmp_path / "s").write_text(content)
    with pytest.raises(InputError, match=words):
        shapes_from(tmp_path / "s")


def listed(tmp_path, content, encoding="utf-8"):
    (tmp_path / "s.csv").write_text(content, encoding)
    return shapes_from(tmp_path / "s.csv")


@pytest.mark.parametrize(
    "summary",
    [
        *("Total,28,36,1047", "TOTAL:,,,1047", "Grand Total,1,2,3", "Total (2 shapes),28,36,1047"),
        *("Sum,28,36,1047", "Summe,28,36,1047", "All,28,36,1047", ",28,36,1047", "Sum,,,1047"),
        *("Average,14,18,523.5", "Mean size,14,18,524", "count,2,2,2", "Total,2"),
        "Total,28,36,1047\nAvg,14,18,523.5\nMin,5,13,23\nMax,23,23,1024",
    ],
)
def test_summary_rows_are_no_shapes(tmp_path, summary):
    lines = ["name,m,n,k", "qkv,5,13,1024", "mlp,23,23,23", *summary.split("\n")]
    assert listed(tmp_path, "\n".join(lines)) == TWO
    numbered = (f"{i or ''},{line}" for i, line in enumerate(lines))
    assert listed(tmp_path, "\n".join(numbered)) == TWO


def test_subtotals_and_totals_in_other_places_are_no_shapes(tmp_path):
    for text in [
        "m,n,k,name\n5,13,1024,a\n23,23,23,b\n28,36,1047,Total\n",
        "m,n,k\n5,13,1024\n23,23,23\nTotal,36,1047\nMax,23,1024\n",
        "name,m,n,k\nTotal,28,36,1047\na,5,13,1024\nb,23,23,23\n",
        "name,m,n,k\na,5,13,1024\nA total,5,13,1024\nb,23,23,23\nB total,23,23,23\n",
        "5x13x1024\n23x23x23\nTotal: 2 shapes\n",
    ]:
        assert listed(tmp_path, text) == TWO


def test_rows_that_only_look_like_summaries_are_shapes(tmp_path):
    for names in ("sum mean max", "small medium large", "a b total_proj"):
        rows = "".join(f"{name},{n}\n" for name, n in zip(names.split(), (4, 8, 12), strict=True))
        assert listed(tmp_path, f"name,n\n{rows}") == [{"n": 4}, {"n": 8}, {"n": 12}]
    assert len(listed(tmp_path, "op,n\nadd,8\nsum,8\nmean,8\nmax,8\n")) == 4


@pytest.mark.parametrize("other", ["8", '"1,024"'])
def test_a_grouped_number_is_settled_by_its_column(tmp_path, other):
    assert listed(tmp_path, f'm,n\n"64,128",1\n{other},2\n')[0] == {"m": 64128, "n": 1}


def test_keys_and_values_are_passed_on_as_written(tmp_path):
    assert listed(tmp_path, "M,N,K\n8,8,8\n") == shapes_from("M=8,N=8,K=8")
    assert list(shapes_from("M=8,N=8,K=8")[0]) == ["M", "N", "K"]
    assert listed(tmp_path, "n\n8\n4/16\n") == [{"n": 8}, {"n": 4}, {"n": 16}]
    assert listed(tmp_path, "alpha\tn\n0,5\t8\n") == [{"alpha": 0.5, "n": 8}]
    assert listed(tmp_path, "n,op\n8,caf\xe9\n", "cp1252") == [{"n": 8, "op": "caf\xe9"}]


@given(st.text('mnkx0123 ,;=\n\t"[]{}:./#()-', max_size=40))
def test_any_file_gives_shapes_or_a_clear_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any-shapes"
    path.write_text(content)
    try:
        assert shapes_from(path)
    except InputError as error:
        assert "any-shapes" in str(error)


def test_durations():
    assert [seconds(t) for t in ("90", "1.5m", "1h30m", "2 min", 3)] == [90, 90, 5400, 120, 3]
    for text in ("", "-1s", "1h30", "5 ages", "nan", "inf", "1e400", "1,5h", "1..5s", ".s"):
        with pytest.raises(InputError, match="not a length of time"):
            seconds(text)
