"""Verdicts on stored winners after a change of toolchain."""

from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from support.simulated import CPU, Simulated
from tilewright_core.answer import Query
from tilewright_core.job import JobRequest
from tilewright_core.recheck import NEVER_WON
from tilewright_core.trial import TrialKind
from tilewright_db.engine.database import Database
from tilewright_db.engine.tables import answers
from tilewright_server.coordinator import Coordinator

GRID = {"x": range(30)}
RECHECK = JobRequest("fake", (), recheck=True, strategy="exhaustive")


def usual(x):
    return 100 + 5 * abs(x - 20)


def tune_two_shapes(store):
    with closing(Coordinator(Database(store))) as before:
        worker = Simulated(lambda _, config: usual(config["x"]), GRID)
        worker.run(before, JobRequest("fake", ({"m": 1}, {"m": 2}), strategy="exhaustive"))


@pytest.fixture
def upgraded(filled_store):
    """Gives a coordinator, and a worker on which m=2 has new times."""
    with closing(Coordinator(Database(filled_store(tune_two_shapes)))) as after:

        def change(now):
            def time_ns(shape, config):
                return (now if shape["m"] == 2 else usual)(config["x"])

            return after, Simulated(time_ns, GRID, target=replace(CPU, toolchain="cc 2"))

        yield change


def verdicts(worker):
    return [task.verdict for task in worker.status.tasks]


@pytest.mark.parametrize(
    ("now", "verdict", "words", "best"),
    [
        (usual, "good", "", 20),
        (lambda x: 1.2 * usual(x), "good", "", 20),
        (lambda x: usual(x) if x else 120, "good", "", 20),
        (lambda x: 2 * usual(x), "regressed", "2.00x as long", 20),
        (lambda x: usual(x) * (1.3 if x else 1), "regressed", "1.30x as long", 20),
        (lambda x: 90 if x == 19 else usual(x), "regressed", "A runner-up is now 1.11x", 19),
        (lambda x: usual(x) if x else 50, "regressed", "The default is now", 0),
        (lambda x: None if x in (20, 21) else usual(x), "broken", "It crashed", 19),
    ],
)
def test_one_confirmation_a_shape_gives_the_verdict(upgraded, now, verdict, words, best):
    coordinator, worker = upgraded(now)
    for _ in range(2):  # A loser stays one until it is tuned again.
        _, answer = worker.run(coordinator, RECHECK)
        assert verdicts(worker) == ["good", verdict] and words in worker.status.tasks[1].message
        assert answer.toolchain == "cc 2" and answer.config == {"x": best}
        assert [lease.kind for lease in worker.leases[1:]] == [TrialKind.CONFIRM] * 2
        assert all(len(lease.configs) == 5 for lease in worker.leases[1:])


@pytest.mark.parametrize("failing", [range(30), (0, 20)])
def test_nothing_is_decided_where_the_default_fails_too(upgraded, failing):
    coordinator, worker = upgraded(lambda x: None if x in failing else usual(x))
    worker.run(coordinator, RECHECK)
    assert verdicts(worker) == ["good", ""]
    assert "the default fails too (crash: It crashed.)" in worker.status.tasks[1].message
    answer = coordinator.store.find(Query("fake")).answers[1]
    assert (answer.config, answer.confirmed, answer.toolchain) == ({"x": 20}, True, "cc 1")


def test_retune_searches_only_for_the_losers(upgraded):
    coordinator, worker = upgraded(lambda x: {20: None, 3: 60}.get(x, usual(x)))
    worker.run(coordinator, RECHECK)
    kept, found = worker.run(coordinator, replace(RECHECK, retune=True, trials=10))
    searched = [lease.shapes[0] for lease in worker.leases if lease.kind is TrialKind.SEARCH]
    assert verdicts(worker) == ["good", "broken"] and searched == [{"m": 2}] * 11
    assert (kept.config, found.config) == ({"x": 20}, {"x": 3})
    worker.run(coordinator, RECHECK)
    assert verdicts(worker) == ["good", "good"]


def same_toolchain(coordinator):
    """A worker that has tuned one shape, and whose times the test can then change."""
    worker = Simulated(lambda _, config: usual(config["x"]), GRID)
    worker.run(coordinator, JobRequest("fake", ({"m": 1},), strategy="exhaustive"))
    return worker


def test_a_retune_does_not_trust_the_times_from_before_the_change(coordinator):
    worker = same_toolchain(coordinator)
    worker.time_ns = lambda _, config: usual(config["x"]) * (4 if config["x"] > 10 else 1)
    [answer] = worker.run(coordinator, replace(RECHECK, retune=True, trials=15))
    assert verdicts(worker) == ["regressed"] and answer.config == {"x": 10}


def test_a_slowdown_in_small_steps_is_held_against_the_tuned_time(coordinator):
    worker, found = same_toolchain(coordinator), []
    for factor in (1.4, 1.9):
        worker.time_ns = lambda _, config, factor=factor: factor * usual(config["x"])
        worker.run(coordinator, RECHECK)
        found += verdicts(worker)
    assert found == ["good", "regressed"]


def test_a_good_winner_keeps_its_place_and_its_search_still_teaches(upgraded):
    coordinator, worker = upgraded(lambda x: 98 if x == 19 else usual(x))
    assert [answer.config for answer in worker.run(coordinator, RECHECK)] == [{"x": 20}] * 2
    [precedent] = coordinator.store.precedents(Query("fake", shapes=({"m": 3},)))
    assert sorted(len(source.observations) for source in precedent.sources) == [5, 5, 30, 30]


def test_going_back_to_a_working_toolchain_brings_its_answers_back(upgraded):
    coordinator, worker = upgraded(lambda x: None if x == 20 else usual(x))
    worker.run(coordinator, replace(RECHECK, shapes=({"m": 2},)))
    assert coordinator.store.find(Query("fake")).answers[1].config == {"x": 19}
    before = Simulated(lambda _, config: usual(config["x"]), GRID)
    coordinator.lease(before.info, 0)
    before.run(coordinator, JobRequest("fake", ({"m": 2},), strategy="exhaustive"))
    assert len(before.leases) == 1
    assert coordinator.store.find(Query("fake")).answers[1].config == {"x": 20}


def test_a_shape_that_lost_its_winner_is_told_from_one_that_never_had_one(alone):
    worker = Simulated(lambda _, config: 100, {"x": [2, 3]}, ("x <= m",))
    worker.run(alone, JobRequest("fake", ({"m": 1}, {"m": 4})))
    with alone.database.write() as connection:  # As if the time had run out.
        connection.execute(sa.update(answers).values(confirmed=False))
    worker.time_ns = lambda _, config: None
    worker.run(alone, replace(RECHECK, retune=True))
    assert verdicts(worker) == ["", "broken"]
    assert [answer.config for answer in worker.run(alone, RECHECK)] == [None, None]
    never, lost = (task.message for task in worker.status.tasks)
    assert never == NEVER_WON and "lost an earlier recheck" in lost
