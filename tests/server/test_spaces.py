"""Searches of conditional and tight spaces, from the job to what is shown of it."""

from contextlib import closing

import numpy as np
import pytest

from support.simulated import Simulated
from tilewright._report import setup, why
from tilewright_core import solver
from tilewright_core.answer import Query
from tilewright_core.job import JobRequest
from tilewright_core.record import RecordQuery
from tilewright_core.trial import TrialKind
from tilewright_db.engine.database import Database
from tilewright_model.heuristic import declared
from tilewright_model.heuristic.conditions import Domain
from tilewright_model.predict import forest
from tilewright_server.coordinator import Coordinator

PARAMETERS = {"split": [1, 2], "chunk": [8, 16, 32], "tile": range(1, 11)}


@pytest.fixture
def coordinator(tmp_path):
    with closing(Coordinator(Database(str(tmp_path / "t.db")))) as running:
        yield running


def time_ns(shape, config):
    return 100 * config["tile"] ** 0.1 * (3 if config["split"] == shape["slow"] else 1)


def notes(coordinator):
    return " ".join(coordinator.store.find(Query(job=1)).notes)


def test_an_inactive_parameter_costs_no_trial_and_gets_no_credit(coordinator):
    simulated = Simulated(time_ns, PARAMETERS, active={"chunk": "split > 1"})
    shape, given = {"slow": 2}, ({"chunk": 32, "tile": 2},)
    request = JobRequest("fake", (shape,), trials=120, strategy="random", try_configs=given)
    [answer] = simulated.run(coordinator, request)
    tried = [one.configs[0] for one in simulated.leases if one.kind is TrialKind.SEARCH]
    assert answer.trials == len(tried) == 10 + 30
    assert {config["chunk"] for config in tried if config["split"] == 1} == {8}
    assert "chunk is active only where split > 1, so it stays 8." in notes(coordinator)

    [record] = coordinator.store.records(RecordQuery(Query(job=1))).records
    assert setup.changes({"split": 2, "chunk": 32, "tile": 1}, record) == "split=2→1"
    [shown] = setup.arrange([record])
    assert [len(one.inactive) for one in shown.parameters] == [10, 0, 0]
    assert np.argmin(why._importance(shown).shares) == 0

    [sweep] = coordinator.store.sweeps(Query("fake")).sweeps
    [rule] = declared.rules([sweep.space], Domain([shape]))
    assert rule.text == "chunk == 8 or (split > 1)"


def test_a_winner_from_before_the_condition_is_predicted_without_its_inactive_value(coordinator):
    def lucky(shape, config):
        return time_ns(shape, config) - 20 * (config == {"split": 1, "chunk": 32, "tile": 2})

    request = JobRequest("fake", ({"slow": 2},), trials=1, try_configs=({"chunk": 32, "tile": 2},))
    Simulated(lucky, PARAMETERS).run(coordinator, request)
    [past] = coordinator.store.precedents(Query("fake", shapes=({"slow": 3},)))
    space = past.space.where({"chunk": "split > 1"}, past.default)
    assert forest.choose(space, past.default, past.sources) == {"split": 1, "chunk": 8, "tile": 2}


def test_a_search_with_nothing_but_the_default_says_so(coordinator):
    simulated = Simulated(time_ns, PARAMETERS, ("split * chunk * tile <= 8",))
    [answer] = simulated.run(coordinator, JobRequest("fake", ({"slow": 2},), strategy="random"))
    assert answer.is_default and "constraints leave only the default" in notes(coordinator)


def test_a_search_whose_solver_gives_up_says_so(coordinator, monkeypatch):
    monkeypatch.setattr(solver, "_WORK", 0)
    lists = {name: range(1, 101) for name in ("split", "tile", "a", "b")}
    simulated = Simulated(time_ns, lists, ("(split, tile, a, b) in [(1, 1, 1, 1), (5, 6, 7, 8)]",))
    [answer] = simulated.run(coordinator, JobRequest("fake", ({"slow": 1},), strategy="random"))
    assert answer.is_default and answer.trials == 1
    assert "the solver found no config that meets the constraint '(split," in notes(coordinator)
