"""What all imports share: the store's side, the files, and what the rows then serve."""

import gzip
import json
import logging
import threading
import warnings
import zipfile
from contextlib import closing
from dataclasses import replace

import grpc
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tilewright as tw
from support import query
from support.simulated import Simulated
from tilewright._io import files
from tilewright_core.answer import Query
from tilewright_core.errors import InputError
from tilewright_core.imported import Origin, Role, Row, to_json
from tilewright_core.job import JobRequest
from tilewright_core.trial import Status
from tilewright_core.values import canonical, check_value
from tilewright_db.engine.database import Database
from tilewright_db.results import imports
from tilewright_db.store import SqlStore
from tilewright_proto import coordinator_pb2_grpc, import_stream
from tilewright_proto.remote import Remote
from tilewright_server.coordinator import Coordinator
from tilewright_server.rpc.handlers import Handlers
from tilewright_server.rpc.service import Server

ORIGIN = Origin("fake", "Old GPU", "Some tool", details='{"release": 3}')
HEADER = {"name": "mm", "numerical_features": ["m"], "categorical_features": []}
LOG = json.dumps(HEADER | {"shared_memory": 1000, "device_capa": [8, 0]})
LOG += "\nm,choice,feedback\n4,a,2.0\n4,b,1.0\n8,a,inf\n"


def row(x, time_ns=None, m=1, **more):
    return Row(ORIGIN, to_json({"m": m}), to_json({"x": x}), time_ns, **more)


@pytest.fixture(params=["direct", "server"])
def reached(request, store):
    if request.param == "direct":
        with closing(SqlStore(Database(store))) as direct:
            yield direct
        return
    with (
        closing(Server(Coordinator(Database(store)), "127.0.0.1:0")) as server,
        closing(Remote(server.address)) as remote,
    ):
        yield remote


PLAIN = st.booleans() | st.integers(-2, 2) | st.floats(-2, 2) | st.text('a"\\ ,é', max_size=3)


@given(st.dictionaries(st.text('ab" !é', max_size=3), PLAIN))
def test_a_row_is_spelt_as_the_store_spells_it(values):
    assert to_json(values) == canonical(
        {key: check_value(value, "") for key, value in values.items()}
    )
    with pytest.raises(InputError, match="use an int"):
        to_json(values | {"x": [1]})


def test_rows_come_back_as_answers_and_sweeps(reached, store):
    rows = [row(1, 9.0), row(1, 30.0), row(1, 30.0), row(1e20, 20.0, samples_ns=(19.0, 21.0))]
    rows += [row("it's 100%", status=Status.CRASH, message="no"), row(7, m=2, role=Role.WINNER)]
    rows += [row(8, m=3, role=Role.PREDICTED, details='{"perf": 0}')]
    assert reached.import_rows([rows, rows[::-1]]).rows == 7
    again = reached.import_rows([rows])
    assert (again.kernels, again.rows, again.known, again.shapes) == (("fake",), 0, 7, 3)
    timed, winner, guess = reached.sweeps(Query("fake")).sweeps
    assert (timed.answer.config, timed.answer.median_ns, timed.answer.trials) == (
        {"x": 1e20},
        20,
        3,
    )
    assert [(one.time_ns, one.runs_ns) for one in timed.results] == [
        (20, (19, 21)),
        (30, (9, 30, 30)),
        (None, ()),
    ]
    assert type(timed.results[0].config["x"]) is float and not timed.answer.confirmed
    assert (winner.answer.source, winner.answer.median_ns, winner.results) == ("imported", None, ())
    assert (guess.answer.source, guess.details) == ("predicted", {"release": 3, "perf": 0})
    assert len(query(store, "SELECT 1 FROM results WHERE phase = 'imported'")) == 5

    assert reached.import_rows([[*rows, row(1, 9.0), row(1, 9.0)]]).rows == 2
    assert reached.find(Query("fake")).answers[0].config == {"x": 1}


def test_an_import_lands_whole_or_not_at_all(reached, store):
    def broken():
        yield from (row(x, 1.0) for x in range(2500))
        raise InputError("line 2501 is wrong")

    with pytest.raises(InputError, match="line 2501"):
        reached.import_rows([[row(1, 1.0, m=2)], broken()])
    with pytest.raises(InputError, match="a time above zero"):
        reached.import_rows([[row(1, 1.0), row(2, -1.0)]])
    assert not query(store, "SELECT 1 FROM results") and not reached.find(Query("fake")).answers


def test_a_failure_while_rows_land_undoes_them_and_their_removals(reached, store, monkeypatch):
    reached.import_rows([[row(1, 5.0)]])
    answer, calls = imports._Landing._answer, []

    def fail_second(self, outcomes):
        answer(self, outcomes)
        calls.append(outcomes)
        if len(calls) == 2:
            raise InputError("the disk is full")

    monkeypatch.setattr(imports, "_SHAPES_AT_ONCE", 1)
    monkeypatch.setattr(imports._Landing, "_answer", fail_second)
    with pytest.raises(InputError, match="disk is full"):
        reached.import_rows([[row(2, 1.0), row(2, 1.0, m=2)]], replace=True)
    assert len(query(store, "SELECT 1 FROM results")) == 1
    assert [one.config for one in reached.find(Query("fake")).answers] == [{"x": 1}]


def test_a_config_that_was_ever_wrong_cannot_win(reached):
    def wrong(x, m):
        return row(x, m=m, status=Status.WRONG_RESULT)

    first = [row(1, 1.0), wrong(1, 1), row(2, 2.0), row(1, 1.0, m=2), row(2, 2.0, m=2)]
    reached.import_rows([[*first, row(1, 1.0, m=3), row(1, m=4, role=Role.WINNER), wrong(1, 5)]])
    reached.import_rows([[wrong(1, 2), wrong(1, 3), wrong(1, 4), row(1, m=5, role=Role.WINNER)]])
    sweeps = reached.sweeps(Query("fake")).sweeps
    assert [one.answer.config for one in sweeps] == [{"x": 2}, {"x": 2}, None, None, None]
    assert {one.results[-1].status for one in sweeps} == {Status.WRONG_RESULT}


def test_replacing_removes_only_the_imported_rows_of_the_shapes_covered(reached, store, caplog):
    caplog.set_level(logging.INFO)
    worker = Simulated(lambda _, config: 100, {"x": [0, 1]})
    with closing(Coordinator(Database(store))) as coordinator:
        worker.run(coordinator, JobRequest("fake", ({"m": 1},), trials=2))
    measured = query(store, tuned := "SELECT id FROM results WHERE phase != 'imported' ORDER BY id")
    reached.import_rows([[row(1, 1.0), row(2, 2.0), row(1, 7.0, m=2), row(1, 8.0, m=3)]])
    space = Row(ORIGIN, to_json({"m": 3}), "", details='{"space": 1}')
    done = reached.import_rows([[row(2, 2000.0), space]], replace=True)
    assert (done.rows, done.removed) == (1, 2)
    assert ("replaced 2 imported rows of fake" in caplog.text) == isinstance(reached, Remote)
    answers = reached.find(Query("fake", device=ORIGIN.device)).answers
    assert [one.median_ns for one in answers] == [2000, 7, 8]
    assert measured and query(store, tuned) == measured


def test_a_cancelled_import_is_no_fault_of_the_server(tmp_path, caplog, monkeypatch):
    started, ended, serve = threading.Event(), threading.Event(), Handlers.ImportRows

    def watched(*arguments):
        started.set()
        try:
            return serve(*arguments)
        finally:
            ended.set()

    def batches():
        yield next(import_stream.send([]))
        ended.wait(10)

    monkeypatch.setattr(Handlers, "ImportRows", watched)
    with (
        closing(Server(Coordinator(Database(tmp_path / "a.db")), "127.0.0.1:0")) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        call = coordinator_pb2_grpc.CoordinatorStub(channel).ImportRows.future(batches())
        assert started.wait(10) and call.cancel() and ended.wait(10)
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([1.0, 2.0])), min_size=1), st.data())
def test_a_file_that_has_grown_adds_only_its_new_rows(tmp_path_factory, pairs, data):
    rows, cut = [row(*pair) for pair in pairs], data.draw(st.integers(0, len(pairs)))
    with closing(SqlStore(Database(tmp_path_factory.mktemp("grown") / "a.db"))) as store:
        counts = [store.import_rows([part]).rows for part in (rows[:cut], rows, rows)]
    assert counts == [cut, len(rows) - cut, 0]


def test_a_search_tries_imported_winners_first_and_learns_from_imported_times(store):
    worker = Simulated(lambda _, config: 100 + abs(config["x"] - 700), {"x": range(0, 1000, 5)})
    request = JobRequest("fake", ({"m": 1, "dtype": "float64"},), trials=4)
    with closing(Coordinator(Database(store))) as coordinator:
        timed = [row(x, 5.0 + abs(x - 700)) for x in range(0, 1000, 20)]
        coordinator.store.import_rows([timed, [row(333, m=64, role=Role.WINNER)]])
        [answer] = worker.run(coordinator, request)
        assert worker.leases[2].configs == ({"x": 335},)
        assert (answer.config, answer.source, answer.trials) == ({"x": 700}, "measured", 4)
        [cold] = worker.run(coordinator, replace(request, shapes=({"m": 2},), cold=True))
        assert cold.config != {"x": 700}


def test_files_come_from_folders_and_archives_and_are_left_as_they_were(cli, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    (folder / "notes.md").write_text("# What these are\n")
    (folder / "a.txt.gz").write_bytes(gzip.compress(LOG.replace("\n", "\r\n").encode("utf-16")))
    with zipfile.ZipFile(folder / "more.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("deep/b.txt", LOG.replace("4,", "16,"))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = cli.json("import", "logs", "--kernel", "mine", "--rename", "m=rows", "--shape", "k=2")
    assert (done["kernels"], done["rows"]) == (["mine"], 4)
    assert sorted(done["skipped"].values()) == [1, 2]
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    [answer] = tw.best("mine", "rows=16,k=2", db=cli.db)
    assert (answer.config, answer.median_ns) == ({"choice": "b"}, 1e6)
    with warnings.catch_warnings(action="ignore"):
        [answer] = tw.best("mine", "rows=8,k=2", predict=True, db=cli.db)
    assert (answer.config, answer.source) == ({"choice": "b"}, "predicted")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (gzip.compress(LOG.encode())[:-12], "cut off or damaged"),
        (gzip.compress(b"0,a,1.0\n" * (5 << 20)), "grows more than 500 times"),
        (b"x" * (2 << 20), "a line of over 1 MiB"),
        (b"PK\x03\x04 and no more", "cut off or damaged"),
    ],
    ids=["cut", "bomb", "line", "zip"],
)
def test_a_damaged_or_swollen_file_is_refused(tmp_path, content, words):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=words):
        for file in files.find([tmp_path / "file"], files.Meter()):
            sum(1 for _ in file.lines())


def test_a_log_is_refused_names_and_formats_that_do_not_suit_it(inline):
    (inline.folder / "a.txt").write_text(LOG + "4,type=triton_numwarps=4,3.0\n")
    clash = inline("import", "a.txt", "--rename", "num_warps=choice", status=2)
    assert "gives choice and num_warps the same name" in clash.stderr
    inline("import", "a.txt", "--kernel", "mine")
    for name in ("triton", "inductor"):
        refused = inline("export", "mine", "--format", name, "--out", "a.py", status=2)
        assert "heuristic --format inductor" in refused.stderr


def test_a_new_name_that_the_tuned_kernel_lacks_is_noted(inline):
    worker = Simulated(lambda _, config: 100, {"block": [0, 1], "warps": [1]})
    with closing(Coordinator(Database(inline.db))) as coordinator:
        worker.run(coordinator, JobRequest("fake", ({"rows": 1},), trials=2))
    (inline.folder / "a.csv").write_text("m,bs,warps,time_us\n4,1,1,2.0\n")
    words = ("import", "a.csv", "--shape-columns", "m", "--config-columns", "bs,warps")
    words += ("--time-column", "time_us", "--unit", "us", "--rename")
    said = inline(*words, "m=row,bs=blok", "--kernel", "fake").stderr
    assert "Did you mean 'rows'?" in said and "Did you mean 'block'?" in said
    assert "nothing named" not in inline(*words, "m=ROWS,bs=block", "--kernel", "fake").stderr
    assert "nothing named" not in inline(*words, "bs=blok", "--kernel", "untuned").stderr
