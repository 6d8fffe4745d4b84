"""The listings and T4, how files reach the disk, and the command's errors."""

import csv
import gzip
import io
import json
import os
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

import tilewright as tw
from support import need
from tilewright._cli.main import app
from tilewright._formats import listings
from tilewright._formats.base.writing import Export, FreelyNamed, NothingToExport
from tilewright._formats.smm import c_source
from tilewright._formats.t4 import writer as t4_writer
from tilewright._runtime.apply.winners import text_of
from tilewright._workflows import overwriting
from tilewright._workflows.writing import write
from tilewright_core.answer import Answer, Found, Query
from tilewright_core.errors import InputError
from tilewright_core.imported import Origin, Role, Row, to_json
from tilewright_core.trial import Status
from tilewright_db.engine.database import Database
from tilewright_db.store import SqlStore
from tilewright_server.coordinator import Coordinator
from tilewright_server.rpc.service import Server

ORIGIN = Origin("fake", "A/B GPU", "Some tool")
FAILURES = ["invalid", "compile_error", "wrong_result", "timeout", "crash"]
WON = Answer(
    *("k", "v1", "CPU", "gcc", "wall", {"m": 4}, {"x": -1}),
    *(False, True, 1000.0, 1500.0, 1.5, 1.42, 1.58, 12),
)


def job_with(*answers, **options):
    return Export(None, Query("k"), Found(answers), **options)


def job_of(store, kernel="fake"):
    return Export(store, Query(kernel), store.find(Query(kernel)))


@pytest.fixture
def filled(tmp_path):
    rows = [
        Row(
            ORIGIN,
            to_json({"m": m}),
            to_json({"x": x}),
            2e6 * x,
            build_s=0.5,
            samples_ns=(2e6 * x,),
        )
        for m in (1, 2)
        for x in (1, 2)
    ]
    rows += [Row(ORIGIN, rows[0].shape, to_json({"x": f}), status=Status(f)) for f in FAILURES]
    with closing(SqlStore(Database(tmp_path / "results.db"))) as store:
        store.import_rows([rows])
        yield store


def test_csv_keeps_text_as_text_and_numbers_as_numbers():
    texts = ["=1+1", "+1", "-x", "@a", "\tx", " =1", "'q", 'a,"b"\r\nc', "007", "\xe9"]
    answers = [replace(WON, device=text, config={text: text, "x": -1}) for text in texts]
    table = listings.as_csv(job_with(*answers, replace(WON, shape={"n": 2})))
    *rows, last = csv.DictReader(io.StringIO(table, newline=""))
    wanted = [f"'{text}" for text in texts[:7]] + texts[7:]
    assert [row["device"] for row in rows] == wanted
    assert [row[f"config.{text}"] for row, text in zip(rows, texts, strict=True)] == wanted
    assert (last["shape.m"], last["shape.n"], last["speedup"]) == ("", "2", "1.5")
    assert ',"007",' in table and ",-1," in table


def test_json_lists_every_answer_and_a_missing_config_is_told():
    job = job_with(WON, replace(WON, config=None))
    assert [Answer(**data) for data in json.loads(listings.as_json(job))] == [*job.found.answers]
    assert not job.complete and "no valid config for 1" in job.notes[0]


def rendered_rows(text):
    rows = []
    for token in MarkdownIt().enable("table").parse(text):
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline" and rows:
            rows[-1].append([(t.type, t.content) for t in token.children if t.content])
    return rows[1:]


def test_markdown_says_plainly_what_each_answer_is():
    changes = [{}, {"is_default": True}, {"confirmed": False}, {"source": "imported"}]
    changes += [{"config": None}, {"speedup": None}]
    rows = rendered_rows(listings.as_markdown(job_with(*(replace(WON, **c) for c in changes))))
    assert ["".join(text for _, text in row[3]) for row in rows] == [
        "1.50x (1.42 to 1.58)",
        "keep the default",
        "not confirmed: only the best so far",
        "imported, not measured here",
        "no valid config",
        "no default to compare with",
    ]
    assert [cell[0][1] for cell in rows[0][:3]] == ["m=4", "1.5 us", "1 us"]


@pytest.mark.parametrize("text", ["a|b", "a\\|b", "`` <b>x</b> `", "[a](b) @me #1 *x*", "a\n# b\\"])
def test_markdown_shows_users_text_as_it_is(text):
    page = listings.as_markdown(job_with(replace(WON, kernel=text, config={"x": text})))
    [row] = rendered_rows(page)
    assert row[5] == [("code_inline", f"x={text}".replace("\n", " "))]
    assert MarkdownIt().parse(page)[1].children[0].content == text.replace("\n", " ")


def test_t4_has_a_file_for_each_shape_with_its_failures(filled, tmp_path):
    filled.import_rows([[Row(ORIGIN, to_json({"m": 3}), to_json({"x": 1}), role=Role.WINNER)]])
    paths = write(tmp_path / "t4", t4_writer.export(job := job_of(filled)))
    first, second = (json.loads(path.read_text()) for path in paths)
    assert (second["metadata"]["shape"], second["metadata"]["device"]) == ({"m": 2}, "A/B GPU")
    assert {r["configuration"]["x"]: r["invalidity"] for r in first["results"]} == {
        1: "correct",
        2: "correct",
        "invalid": "constraints",
        "compile_error": "compile",
        "wrong_result": "correctness",
        "timeout": "timeout",
        "crash": "runtime",
    }
    assert first["results"][1]["times"] == {"compilation_time": 500, "runtimes": [4]}
    assert first["results"][1]["measurements"] == [{"name": "time", "value": 4, "unit": "ms"}]
    assert not job.complete and "Left out 1" in job.notes[0]


def test_t4_is_valid_by_kernel_tuners_copy_of_the_schema(filled, tmp_path):
    need(package := find_spec("kernel_tuner"), "Kernel Tuner")
    from jsonschema import ValidationError, validate

    path = Path(package.origin).parent / "schema/T4/1.0.0/results-schema.json"
    schema = json.loads(path.read_text())
    paths = tw.export("fake", format="t4", out=tmp_path / "t4", db=tmp_path / "results.db")
    documents = [json.loads(path.read_text()) for path in paths]
    # The schema itself allows a file with no results.
    assert [len(document["results"]) for document in documents] == [7, 2]
    for document in documents:
        validate(document, schema)
        document["results"][0]["invalidity"] = "odd"
        with pytest.raises(ValidationError):
            validate(document, schema)


def test_t4_comes_back_through_import(filled, tmp_path):
    paths = tw.export("fake", format="t4", out=tmp_path / "t4", db=tmp_path / "results.db")
    assert tw.import_files(paths, db=tmp_path / "other.db")["rows"] == 9
    with closing(SqlStore(Database(tmp_path / "other.db"))) as other:
        before, after = (
            [
                (sweep.answer.shape, sweep.answer.device, replace(timed, message=""))
                for sweep in job_of(store).sweeps
                for timed in sweep.results
            ]
            for store in (filled, other)
        )
    assert len(before) == 9 and after == before


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("csv", {"gpu": "A100"}),
        ("json", {"partial": True}),
        ("markdown", {"fill": ({"m": 1},)}),
        ("t4", {"gpu": "A100"}),
        ("c", {"partial": True}),
        ("vllm", {"fill": ({"m": 1},)}),
    ],
)
def test_an_option_that_a_format_does_not_use_is_refused(tmp_path, name, option):
    with pytest.raises(InputError, match=f"no use for --{next(iter(option))}"):
        tw.export("fake", format=name, out=tmp_path / "a", db=tmp_path / "a.db", **option)


def test_only_confirmed_or_imported_answers_are_winners():
    imported, lucky = (replace(WON, confirmed=False, source=s) for s in ("imported", "measured"))
    job = job_with(WON, imported, lucky)
    assert job.winners == [WON, imported] and not job.complete
    with pytest.raises(NothingToExport):
        _ = job_with(lucky).winners


def test_a_failed_export_changes_nothing(tmp_path):
    def failing():
        yield "half"
        assert (tmp_path / "a").read_text() == "old"
        raise OSError(28, "No space left on device")

    (tmp_path / "a").write_text("old")
    for out, rendered in [
        (tmp_path / "a", failing()),
        (tmp_path, {"a": "new", "b/c": failing()}),
        (tmp_path / "new" / "folder", {"a": failing()}),
    ]:
        with pytest.raises(InputError, match="No space left"):
            write(out, rendered)
        assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_a_file_is_replaced_whole_and_keeps_its_mode_and_its_link(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o640)
    (tmp_path / "link").symlink_to(real)
    with real.open() as reader:
        write(tmp_path / "link", iter(["n", "ew\r\n"]))
        assert reader.read() == "old"
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"new\r\n", 0o640)
    assert (tmp_path / "link").is_symlink()


@pytest.mark.parametrize(
    ("out", "rendered", "wanted"),
    [
        ("new/deep", {"a.json": "x"}, "new/deep/a.json"),
        ("a.json", {"a.json": "x"}, "a.json"),
        ("new", {"top/v_1/a": "x"}, "new/top/v_1/a"),
        ("top", {"top/v_1/a": "x"}, "top/v_1/a"),
        ("top/v_22", {"top/v_1/a": "x"}, "top/v_22/a"),
        ("mine.json", FreelyNamed({"a.json": "x"}), "mine.json"),
        (".", FreelyNamed({"a.json": "x"}), "a.json"),
    ],
)
def test_where_named_files_go(tmp_path, out, rendered, wanted):
    assert write(tmp_path / out, rendered) == [tmp_path / wanted]
    assert (tmp_path / wanted).read_text() == "x"


@pytest.mark.parametrize(
    ("out", "rendered", "words"),
    [
        ("results.db", "x", "database"),
        ("results.db-wal", "x", "database"),
        ("link", "x", "database"),
        (".", {"a": "x", "results.db": "x"}, "database"),
        (".", "x", "is a folder"),
        ("pipe", "x", "not an ordinary file"),
        ("missing/a", "x", "there is no folder"),
        ("results.db/a", {"a.json": "x"}, "Not a directory"),
        ("x" * 300, "x", "too long"),
        ("b.json", {"a.json": "x"}, "looks for a.json, so give --out a folder"),
        ("b.json", FreelyNamed(a="x", b="x"), "2 files, so give --out a folder"),
        *((".", {name: "x"}, "file's name") for name in ("../a", "/a", "", "a\0", "a" * 256)),
    ],
    ids=lambda value: str(value)[:20].replace("\0", ""),
)
def test_a_bad_place_is_refused(tmp_path, out, rendered, words):
    (tmp_path / "results.db").write_bytes(content := b"SQLite format 3\0 and rows")
    (tmp_path / "link").symlink_to("results.db")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match=words):
        write(tmp_path / out, rendered)
    assert len(list(tmp_path.iterdir())) == 3 and (tmp_path / "results.db").read_bytes() == content


KERNEL = """
import tilewright as tw
from parts import helper

@tw.kernel(space={}, default={}, inputs=list, reference=list, sources=["data/table.csv"])
def mine(shape, config): ...
"""
DUMP = b'{"format":"tilewright-dump","version":9}\n'
SOURCES = {
    "k.py": KERNEL.encode(),
    "k.kernel": KERNEL.encode(),
    "parts/__init__.py": b"",
    "parts/helper.py": b'"""Generated by `tilewright heuristic`: do not edit."""',
    "data/table.csv": b"a,b\n",
    "library.py": b"def tile(): ...\n",
    "body.cuh": b"#define X 1\n",
    "program.txt": b"HloModule m\n",
    "saved.jsonl": DUMP,
    "saved.gz": gzip.compress(DUMP),
}


@pytest.fixture
def project(tmp_path):
    for name, content in SOURCES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    yield tmp_path
    assert {name: (tmp_path / name).read_bytes() for name in SOURCES} == SOURCES


@pytest.mark.parametrize("name", SOURCES)
def test_no_kernels_file_and_no_dump_is_replaced(project, name):
    (project / "link").symlink_to(name)
    for out, rendered in [(project / name, "x"), (project / "link", "x"), (project, {name: "x"})]:
        with pytest.raises(InputError, match="dump" if "saved" in name else "source"):
            write(out, rendered)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_winners_file_gives_way_only_to_winners(tmp_path, encoding):
    (out := tmp_path / "winners.json").write_text(old := text_of([]), encoding)
    with pytest.raises(InputError, match="is a winners file"):
        write(out, "[]", "json")
    assert out.read_text(encoding) == old
    write(out, "new", "winners")
    assert out.read_text() == "new"


def test_our_own_output_and_other_files_are_replaced(project):
    overwriting.check(project / "saved.gz", "dump")
    for name, old in [
        ("data/other.csv", "a,b\n"),
        ("empty.py", ""),
        ("_MM.py", "# fmt: off\n# This file was generated by AutoHeuristic.\nx = 1\n"),
        ("chooser.py", SOURCES["parts/helper.py"].decode()),
        ("smm.c", c_source._HEAD),
    ]:
        (project / name).write_text(old)
        assert write(project / name, "new")[0].read_text() == "new"


def test_every_command_that_writes_is_guarded(filled, project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("TILEWRIGHT_DB", "results.db")
    for *command, name in [
        ("report", "fake", "--out", "k.py"),
        ("export", "fake", "--format", "t4", "--shape", "m=1", "--out", "saved.jsonl"),
        ("heuristic", "fake", "--out", "library.py"),
        ("db", "dump", "parts/__init__.py"),
        ("graph", "train", "program.txt", "--out", "saved.gz"),
    ]:
        with pytest.raises(InputError, match="left as it is"):
            CliRunner().invoke(app, [*command, name], catch_exceptions=False)


def test_t4_adds_to_its_own_file_and_leaves_any_other_alone(filled, tmp_path):
    def export(store, m):
        query = Query("fake", shapes=({"m": m},))
        write(out, t4_writer.export(Export(store, query, store.find(query), out=out)))
        return {r["configuration"]["x"]: r["measurements"][0]["value"] for r in results()}

    def results():
        return json.loads(out.read_text())["results"]

    out = tmp_path / "one.json"
    assert export(filled, 2) == {1: 2, 2: 4}
    with closing(SqlStore(Database(tmp_path / "other.db"))) as other:
        other.import_rows(
            [[Row(ORIGIN, to_json({"m": 2}), to_json({"x": x}), 9e6) for x in (2, 3)]]
        )
        assert export(other, 2) == {1: 2, 2: 9, 3: 9}
    with pytest.raises(InputError, match="its shape is not this export's"):
        export(filled, 1)
    assert len(results()) == 3


def test_an_export_names_its_errors(filled, tmp_path):
    db = tmp_path / "results.db"
    for kernel, name, out, status, words in [
        ("fake", "cvs", "a", 2, "csv"),
        ("faek", "csv", "a", 1, "no results for 'faek'"),
        ("fake", "csv", db, 2, "database"),
    ]:
        with pytest.raises(InputError, match=words) as caught:
            tw.export(kernel, format=name, out=tmp_path / out, db=db)
        assert caught.value.exit_status == status
    assert not (tmp_path / "a").exists() and len(filled.find(Query("fake")).answers) == 2


def test_a_shape_left_out_is_a_warning_in_python_and_a_status_of_the_command(filled, tmp_path):
    filled.import_rows([[Row(ORIGIN, to_json({"m": 3}), to_json({"x": 1}), role=Role.WINNER)]])
    out, db = tmp_path / "one.json", tmp_path / "results.db"
    with pytest.warns(UserWarning, match="Left out 1 of the shapes"):
        assert tw.export("fake", "m=2/3", format="t4", out=out, db=db) == [out]
    words = ["export", "fake", "--shape", "m=2/3", "--format", "t4", "--out", out, "--db", db]
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 1 and "Left out 1" in done.stderr and "replaced 2" in done.stderr


def test_a_server_gives_the_same_files_and_errors(filled, tmp_path):
    with closing(Server(Coordinator(Database(tmp_path / "results.db")), "127.0.0.1:0")) as server:
        where = {"out": tmp_path / "t4", "server": server.address}
        with pytest.raises(InputError, match="not a fused-MoE kernel"):
            tw.export("fake", format="vllm", **where)
        paths = tw.export("fake", format="t4", **where)
    direct = {name: "".join(text) for name, text in t4_writer.export(job_of(filled)).items()}
    assert {path.name: path.read_text() for path in paths} == direct
