"""`db forget`, on stores that simulated workers fill."""

import io
import json
import random
import threading
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import datetime

import pytest
import sqlalchemy as sa

from support import query
from support.save_store import SAVED
from support.simulated import Simulated
from tilewright._cli.main import run as command
from tilewright_core.answer import Query
from tilewright_core.errors import InputError
from tilewright_core.imported import Origin, Role, Row, to_json
from tilewright_core.job import JobRequest
from tilewright_core.record import RecordQuery
from tilewright_core.retraction import ForgetRequest
from tilewright_core.rivals import Rivals
from tilewright_core.trial import TrialKind, WorkerInfo
from tilewright_db.dump import dump
from tilewright_db.dump.lines import DumpReader
from tilewright_db.dump.load import load
from tilewright_db.engine import turns
from tilewright_db.engine.database import Database
from tilewright_db.results.history import History
from tilewright_db.retracting import repair
from tilewright_server.coordinator import Coordinator

TRUE_NS = [400, 300, 100, 200, 50]
LIES_NS = [4000, 10, 3000, 2000, None]


@dataclass
class Named(Simulated):
    name: str = "good"

    @property
    def info(self):
        return WorkerInfo(self.name, self.target)


class Team:
    def __init__(self, location):
        self.location, self.coordinator = location, Coordinator(Database(location))
        self.store = self.coordinator.store

    def close(self):
        self.coordinator.close()

    def tune(self, name="good", size=4, m=(1,), version="v1", **options):
        times = LIES_NS if name.startswith("bad") else TRUE_NS
        who = Named(lambda _, config: times[config["x"]], {"x": range(size)}, version=version)
        who.name, shapes = name, tuple({"m": one} for one in m)
        who.run(self.coordinator, JobRequest("fake", shapes, strategy="exhaustive", **options))
        self.searched = [one.configs[0]["x"] for one in who.leases if one.kind is TrialKind.SEARCH]
        return who.status.id

    def forget(self, **asked):
        """Every use also checks that the preview changes nothing, and tells the truth."""
        before, answers = self.state(), self.best()
        preview = self.store.forget(ForgetRequest(**asked))
        assert self.state() == before
        done = self.store.forget(ForgetRequest(**asked, apply=True, expected=preview.results))
        assert replace(done, retraction=None, applied=False) == replace(preview, retraction=None)
        for side, (these, those) in {
            "before": (answers, self.best()),
            "after": (self.best(), answers),
        }.items():
            said = [getattr(one, side) for one in done.changes if getattr(one, side)]
            assert sorted(map(repr, said)) == sorted(repr(one) for one in these if one not in those)
        return done.retraction.id

    def best(self):
        return self.store.find(Query("fake")).answers

    def winners(self):
        return [(one.config and one.config["x"], one.confirmed) for one in self.best()]

    def rows(self, sql):
        with self.store.database.read() as connection:
            return [tuple(row) for row in connection.execute(sa.text(sql))]

    def state(self):
        tables = ("measurements", "answers", "problems")
        return [self.rows(f"SELECT * FROM {table} ORDER BY 1") for table in tables]

    def dump(self):
        dump.write(self.store.database, file := io.BytesIO())
        return file.getvalue()

    def load(self, data):
        return load(self.store.database, DumpReader(io.BufferedReader(io.BytesIO(data)), "dump"))


@pytest.fixture
def teams(tmp_path):
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(closing(Team(tmp_path / f"{name}.db")))


@pytest.fixture
def team(teams):
    return teams("team")


@pytest.fixture
def either(store):
    with closing(Team(store)) as made:
        yield made


def timeless(answers):
    return [replace(one, measured_at=None) for one in answers]


@pytest.mark.parametrize("seed", range(4))
def test_undoing_is_the_identity_and_forgetting_is_never_having_had(teams, seed):
    rng, team, spared = random.Random(seed), teams("team"), teams("spared")

    def some_job(name):
        m, version = rng.sample([1, 2, 3], rng.randint(1, 2)), rng.choice(["v1", "v1", "v2"])
        job = {"name": name, "size": rng.randint(2, 5), "m": m, "version": version}
        if rng.random() < 0.4 and (tuned := [one.shape["m"] for one in team.best() if one.config]):
            job |= {"m": tuned[:2], "recheck": True, "retune": rng.random() < 0.5}
        return job

    for _ in range(rng.randint(1, 3)):
        team.tune(**(job := some_job("good")))
        spared.tune(**job)
    bad = [team.tune(**some_job(f"bad{i}/gpu0+1")) for i in range(rng.randint(1, 3))]
    whole, made = team.state(), []
    # Retractions that overlap, in any order.
    ways = [{"job": job} for job in bad] + [{"worker": "bad*/gpu0"}]
    for way in rng.sample(ways, len(ways)):
        try:
            made.append(team.forget(**way))
        except InputError as error:
            assert "no results" in str(error)
    assert timeless(team.best()) == timeless(spared.best())
    same = (
        "SELECT shape, kernel_version, config, phase, median_ns, paired_ns FROM results ORDER BY id"
    )
    assert team.rows(same) == spared.rows(same)
    (moved := teams("moved")).load(team.dump())
    assert moved.state() == team.state()

    for number in rng.sample(made, len(made)):
        team.forget(undo=number)
        moved.forget(undo=number)
    assert team.state() == whole == moved.state()

    team.forget(worker="bad*")
    for one in (team, spared):
        one.tune(size=5, m=(1, 2, 3))
    assert sorted(team.searched) == sorted(spared.searched)
    assert timeless(team.best()) == timeless(spared.best())


def test_a_bad_recheck_leaves_no_trace_in_any_reader(either):
    def seen():
        asked, store = Query("fake", shapes=({"m": 1},)), either.store
        views = [either.rows(f"SELECT * FROM {v}") for v in ("best_configs", "current_answers")]
        near = [(s.shape, s.observations) for p in store.precedents(asked) for s in p.sources]
        read = (
            store.sweeps(asked),
            store.records(RecordQuery(asked, samples=True)).records[0].results,
        )
        return either.state(), views, near, read, store.kernels()

    either.tune()
    good = seen()
    job = either.tune("bad", recheck=True, retune=True)
    bad, older_dump = seen(), either.dump()
    assert either.winners() == [(1, True)]
    number = either.forget(job=job, reason="The fan died.")
    assert seen() == good
    assert not any(either.load(older_dump).added.values()) and seen() == good
    either.tune()
    assert either.searched == []  # Its times are no longer stale.
    either.forget(undo=number)
    assert seen() == bad
    [listed] = either.store.retractions()
    assert (listed.job, listed.reason, bool(listed.undone_at)) == (job, "The fan died.", True)


def test_a_rerun_measures_again_and_an_undoing_keeps_the_newer_answer(either):
    job = either.tune("bad")
    ids, number = either.rows("SELECT id FROM results"), either.forget(job=job)
    assert either.store.job(job).message == "Its results are retracted."
    assert either.best() == () and either.store.kernels() == []
    either.tune()
    assert sorted(either.searched) == [0, 1, 2, 3] and either.winners() == [(2, True)]
    newer = either.best()
    either.forget(undo=number)
    assert either.best() == newer
    assert sorted(either.rows(f"SELECT id FROM results WHERE job = {job}")) == sorted(ids)


def test_good_ratios_to_a_bad_reference_are_put_on_a_true_scale(team):
    first = team.tune("bad", size=1)
    team.tune(size=5)
    paired = "SELECT paired_ns FROM results WHERE phase = 'search' AND worker = 'good' ORDER BY 1"
    assert team.rows(paired)[0][0] == pytest.approx(500)
    history, whole = History(), team.state()

    def warm_start():
        with team.store.database.read() as connection:
            [near] = history.precedents(connection, Query("fake", shapes=({"m": 2},)))
        return min(one.time_ns for one in near.sources[0].observations)

    assert warm_start() == pytest.approx(500)
    number = team.forget(job=first)
    assert [row[0] for row in team.rows(paired)] == pytest.approx([50, 100, 200, 300])
    assert warm_start() == pytest.approx(50) and team.winners() == [(4, True)]
    team.forget(undo=number)
    assert team.state() == whole


def test_with_its_confirmation_gone_a_shape_has_only_its_best_so_far(team):
    team.tune()
    with team.store.database.write() as connection:
        connection.execute(sa.text("UPDATE trials SET worker = 'other' WHERE kind = 'confirm'"))
    team.forget(worker="other")
    assert team.winners() == [(2, False)]
    team.tune()
    assert team.searched == [] and team.winners() == [(2, True)]


def test_a_workers_results_go_only_within_the_range(team):
    jobs = [team.tune("w", m=[m]) for m in (1, 2, 3)]
    began = [datetime.fromisoformat(team.store.job(job).submitted_at).timestamp() for job in jobs]
    team.forget(worker="w", since_at=began[1] + 0.0005, until_at=began[2] + 0.0005)
    team.tune("w", m=[4])
    assert [one.shape["m"] for one in team.best()] == [1, 3, 4]


def test_a_twin_goes_with_the_time_that_it_shares(team):
    def tune(size):
        who = Named(lambda *_: 100, {"x": range(size)}, binary=lambda _: "same")
        who.run(team.coordinator, JobRequest("fake", ({"m": 1},), strategy="exhaustive"))

    tune(1), tune(2)
    assert team.rows("SELECT job FROM results WHERE phase = 'search'") == [(1,), (2,)]
    team.forget(job=1)
    assert team.rows("SELECT job FROM results WHERE phase = 'search'") == []


def test_a_version_gives_way_to_the_one_before_it(team):
    team.tune()
    first = team.best()
    team.tune("bad", version="v2")
    with pytest.raises(InputError, match="Choose from: fake@v2, fake@v1"):
        team.forget(kernel="fake")
    team.forget(kernel="fake@v2")
    assert team.best() == first


def test_an_import_can_be_made_again_and_is_never_doubled(team):
    origin = Origin("fake", "GPU", "tool")
    rows = [Row(origin, to_json({"m": 1}), to_json({"x": x}), time_ns=10.0 + x) for x in range(3)]
    rows.append(Row(origin, to_json({"m": 2}), to_json({"x": 7}), role=Role.WINNER))
    team.store.import_rows([rows])
    whole, number = team.state(), team.forget(kernel="fake")
    assert team.best() == ()
    team.forget(undo=number)
    assert team.state() == whole
    number = team.forget(kernel="fake")
    team.store.import_rows([rows[1:3]])
    assert team.winners() == [(1, False)]
    team.forget(undo=number)
    assert team.winners() == [(0, False), (7, False)]
    assert team.rows("SELECT count(*) FROM results") == [(3,)]


def test_a_retraction_travels_to_a_store_that_has_the_rows(teams, either):
    (team := teams("team")).tune()
    job = team.tune("bad", recheck=True, retune=True)
    either.tune(m=[9], version="v0")
    either.load(team.dump())
    team.forget(job=job)
    either.load(team.dump())
    assert either.best()[0] == team.best()[0] and either.winners() == [(2, True)] * 2
    assert either.rows("SELECT count(*) FROM results WHERE worker = 'bad'") == [(0,)]
    assert either.store.retractions()[0].job == job + 1


def test_rows_that_a_dump_brings_later_are_held_to_a_retraction(teams):
    team, laptop = teams("team"), teams("laptop")
    team.tune("bad")
    laptop.tune("bad", m=[1, 2])
    team.forget(worker="bad")
    team.load(laptop.dump())
    assert team.best() == () and team.rows("SELECT * FROM results") == []


def test_an_answer_that_an_older_release_overwrote_is_worked_out_again(team):
    team.load((SAVED / "0005.jsonl").read_bytes())
    assert [one.median_ns for one in team.best()] == [100, 200]
    team.forget(job=2)
    found = [(one.config, one.confirmed, one.median_ns, one.speedup) for one in team.best()]
    assert found == [({"x": 2}, True, 100, pytest.approx(4))] * 2


def test_shapes_that_are_being_tuned_are_left_alone(either):
    job, who = either.tune(), Named(lambda *_: 1, {"x": range(5)})
    later = either.coordinator.submit(JobRequest("fake", ({"m": 1},), strategy="random"), None).job
    either.coordinator.report(who(either.coordinator.lease(who.info, 5)))
    before = either.state()
    for asked, why in {job: f"being tuned by job {later}", later: "has not ended"}.items():
        with pytest.raises(InputError, match=why):
            either.store.forget(ForgetRequest(asked, apply=True))
    either.store.cancel(later)
    with pytest.raises(InputError, match="no longer those that were shown"):
        either.store.forget(ForgetRequest(job, apply=True, expected=1))
    assert either.state() == before and either.store.retractions() == []


def test_the_default_is_the_fastest_of_an_autotuners_list_in_what_remains(team):
    def tune(times, **options):
        def listing(lease):
            report, rivals = who(lease), Rivals(tuple({"x": x} for x in range(3)))
            if not (read := report.description):
                return report
            shapes = tuple(replace(shape, rivals=rivals) for shape in read.shapes)
            return replace(report, description=replace(read, shapes=shapes))

        who = Named(lambda _, config: times[config["x"]], {"x": range(4)})
        asked = JobRequest("fake", ({"m": 1},), strategy="exhaustive", **options)
        who.run(team.coordinator, asked, listing)

    def default():
        return json.loads(team.rows("SELECT default_config FROM problems")[0][0])["x"]

    tune(TRUE_NS), tune(LIES_NS, recheck=True, retune=True)
    whole, seen = team.state(), [default()]
    for asked in ({"job": 2}, {"job": 1}, {"undo": 2}, {"undo": 1}):
        team.forget(**asked)
        seen.append(default())
    assert seen == [1, 2, 0, 2, 1] and team.state() == whole


def test_other_writers_of_a_file_wait_for_a_retraction_however_long(team, monkeypatch):
    monkeypatch.setattr("tilewright_db.engine.database.LOCK_WAIT_S", 0)
    job, seen, has_come = team.tune(), [], threading.Event()
    team.coordinator.close()

    def write_beside():
        with closing(Database(team.location)) as other, other.write() as connection:
            seen.append(connection.scalar(sa.text("SELECT count(*) FROM retractions")))

    def waiting(store):
        has_come.set()
        return turns.waiting(store)

    def slowly(*given, write=repair.write):
        writer.start()
        has_come.wait()
        write(*given)

    writer = threading.Thread(target=write_beside)
    monkeypatch.setattr("tilewright_db.engine.database.waiting", waiting)
    monkeypatch.setattr(repair, "write", slowly)
    team.store.forget(ForgetRequest(job, apply=True))
    writer.join()
    assert seen == [1]


def test_the_command_shows_first_and_asks(team, capsys, monkeypatch):
    def forget(*words):
        status = command(["db", "forget", *words, "--db", str(team.location)])
        return status, "".join(capsys.readouterr())

    def at_a_terminal(reply):
        monkeypatch.setattr("sys.stdin", typed := io.StringIO(reply))
        typed.isatty = lambda: True

    team.tune()
    team.tune("bad", recheck=True)
    before = team.state()
    status, said = forget("--job", "2")
    assert status == 2 and "before: x=1" in said and "after:  x=2" in said and "give --yes" in said
    status, said = forget("--worker", "bad", "--since", "2020-01-01", "--dry-run", "--json")
    assert status == 0 and json.loads(said)["changes"][0]["after"]["config"] == {"x": 2}
    at_a_terminal("\n")
    assert forget("--job", "2")[0] == 2 and team.state() == before
    at_a_terminal("y\n")
    assert "db forget --undo 1" in forget("--job", "2", "--reason", "hot")[1]
    assert "hot" in forget("--list")[1] and len(query(team.location, "SELECT * FROM retracted")) > 0
    assert forget("--undo", "1", "--yes")[0] == 0 and team.state() == before
    for words, why in {
        "": "Give one of",
        "--job 9": "no job 9",
        "--undo 1": "undone already",
        "--undo 5": "no retraction 5",
        "--worker nobody": "The latest are: bad, good",
        "--worker bad --since today": "a date or a time",
        "--worker bad --until 2020-01-01": "There are no results of worker bad until 2020",
        "--job 1 --since 2020-01-01": "go with --worker",
        "--kernel faek": "Did you mean 'fake'",
    }.items():
        status, said = forget(*words.split(), "--yes")
        assert status == 2 and why in said, words


def test_a_shape_with_an_empty_space_goes_with_its_job(team, teams):
    who = Named(lambda _, config: 100, {"x": [4]}, ("x <= m",))
    for m in (8, 1):
        who.run(team.coordinator, JobRequest("fake", ({"m": m},)))
    before, other = team.best(), teams("other")
    other.load(team.dump())
    retraction = team.forget(job=who.status.id)
    other.load(team.dump())
    assert team.winners() == other.winners() == [(4, True)]
    team.forget(undo=retraction)
    assert team.best() == before and len(before) == 2
