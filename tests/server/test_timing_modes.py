"""A shape that is tuned in several timing modes has an answer in each, and they never meet."""

from contextlib import closing
from dataclasses import replace

import pytest

from support.simulated import Simulated
from tilewright_core.answer import Query
from tilewright_core.errors import InputError
from tilewright_core.imported import Origin, Row
from tilewright_core.job import JobRequest
from tilewright_core.record import RecordQuery
from tilewright_core.trial import TrialKind
from tilewright_db.dump import dump
from tilewright_db.dump.lines import DumpReader
from tilewright_db.dump.load import load
from tilewright_db.engine.database import Database
from tilewright_server.coordinator import Coordinator

ONE, TWO = {"m": 1}, {"m": 2}
WARM, COLD = ("wall", {"x": 1}, 100), ("wall-cold", {"x": 2}, 700)


def worker(**options):
    warm, cold = [400, 100, 300, 200], [900, 800, 700, 1000]
    return Simulated(
        lambda _, c: warm[c["x"]], {"x": range(4)}, cold_ns=lambda _, c: cold[c["x"]], **options
    )


def request(timing="", shapes=(ONE,), **options):
    return JobRequest("fake", shapes, timing=timing, **{"strategy": "exhaustive"} | options)


def gist(answers):
    return [(one.timing, one.config, one.median_ns) for one in answers]


def test_each_mode_has_its_own_results_and_winner(coordinator):
    simulated, find = worker(), coordinator.store.find
    assert gist(simulated.run(coordinator, request(shapes=(ONE, TWO)))) == [WARM] * 2
    # One trial is the default's: the warm winner is no finalist here.
    assert gist(simulated.run(coordinator, request("cold", trials=1))) == [(COLD[0], {"x": 0}, 900)]
    assert gist(simulated.run(coordinator, request("cold"))) == [COLD]
    assert {lease.timing for lease in simulated.leases} == {"cold"}
    assert simulated.status.reused == 1
    assert gist(simulated.run(coordinator, request("warm"))) == [WARM]
    assert [lease.kind for lease in simulated.leases] == [TrialKind.DESCRIBE]

    assert gist(find(Query("fake")).answers) == [WARM, COLD, WARM]
    assert gist(find(Query("fake", shapes=(ONE,))).answers) == [WARM, COLD]
    cold = find(Query("fake", timing="cold"))
    assert gist(cold.answers) == [COLD] and cold.complete and "--timing warm" in cold.notes[0]
    missing = find(Query("fake", shapes=(TWO,), timing="cold"))
    assert not (missing.answers or missing.complete) and "--timing warm" in missing.notes[0]
    assert not find(Query("fake", timing="graph")).complete
    [sweep] = coordinator.store.sweeps(Query("fake", timing="cold")).sweeps
    assert [one.time_ns for one in sweep.results] == pytest.approx([700, 800, 900, 1000])
    records = coordinator.store.records(RecordQuery(Query("fake", timing="wall-cold"))).records
    assert gist(record.answer for record in records) == [COLD]
    precedents = coordinator.store.precedents(Query("fake", shapes=({"m": 3},)))
    assert [(one.timing, len(one.sources)) for one in precedents] == [("wall", 2), ("wall-cold", 1)]


def test_an_import_stands_only_where_the_mode_has_no_answer(coordinator):
    row = Row(Origin("fake", "Test CPU", "table"), '{"m": 1}', '{"x": 3}', 5.0)
    coordinator.store.import_rows([[row]])
    worker().run(coordinator, request())
    for shapes in ((), (ONE,)):
        assert gist(coordinator.store.find(Query("fake", shapes=shapes)).answers) == [WARM]
        [answer] = coordinator.store.find(Query("fake", shapes=shapes, timing="cold")).answers
        assert (answer.source, answer.checked_against) == ("imported", None)


def test_a_mode_is_part_of_a_request_and_is_checked_first(coordinator):
    numbers = [coordinator.submit(request(mode), None).job for mode in ("", "cold", "cold")]
    assert numbers == [1, 2, 2]
    with pytest.raises(InputError, match="Did you mean 'cold'"):
        coordinator.submit(request("colt"), None)


def test_a_worker_that_ignores_the_mode_gets_no_trials(coordinator):
    old = worker()
    assert not old.run(coordinator, request("cold"), lambda lease: old(replace(lease, timing="")))
    assert old.status.state == "failed" and "too old" in old.status.message


def test_a_recheck_times_a_winner_in_the_mode_that_it_won_in(coordinator):
    simulated = worker()
    simulated.run(coordinator, request(shapes=(ONE, TWO)))
    simulated.run(coordinator, request("cold"))
    for mode, expected in (("", [COLD]), ("warm", [WARM] * 2)):
        assert gist(simulated.run(coordinator, request(mode, (), recheck=True))) == expected
        assert {task.verdict for task in simulated.status.tasks} == {"good"}


def test_a_loaded_winner_is_not_set_aside_for_another_mode(coordinator, tmp_path):
    worker().run(coordinator, request("cold", trials=1))
    with closing(Coordinator(Database(tmp_path / "other.db"))) as other:
        worker(version="v2").run(other, request("cold"))
        dump.save(other.database, tmp_path / "dump")
    simulated = worker()
    simulated.time_ns = lambda _, config: [400, 300, 200, 100][config["x"]]
    simulated.run(coordinator, request())
    with (tmp_path / "dump").open("rb") as file:
        load(coordinator.database, DumpReader(file, "dump"))
    assert gist(coordinator.store.find(Query("fake")).answers) == [("wall", {"x": 3}, 100), COLD]
