"""A kernel's baseline stands beside the winner, and takes no part in the search."""

from dataclasses import replace

import pytest

from support import query
from support.simulated import Simulated
from tilewright_core.answer import Query
from tilewright_core.errors import InputError
from tilewright_core.job import JobRequest
from tilewright_core.trial import TrialKind

REQUEST = JobRequest("fake", ({"m": 1},), strategy="exhaustive")


def worker(baseline_ns, **options):
    return Simulated(
        lambda _, config: [400, 100, 300][config["x"]],
        {"x": range(3)},
        baseline_ns=lambda _: baseline_ns,
        **options,
    )


def test_a_baseline_that_wins_is_stored_and_is_no_config(coordinator, store):
    simulated = worker(50, checked_against="default", amounts={"bytes": 800})
    [answer] = simulated.run(coordinator, REQUEST)
    assert (answer.config, answer.median_ns, answer.trials) == ({"x": 1}, 100, 3)
    assert (answer.baseline_ns, answer.checked_against) == (pytest.approx(50), "default")
    assert simulated.status.tasks[0].bytes == 800
    assert "only held to the default" in coordinator.store.find(Query(job=1)).notes[0]
    [row] = query(store, "SELECT * FROM best_configs")
    assert row.keys() == answer.to_dict().keys()
    assert (row["baseline_ns"], row["checked_against"]) == (answer.baseline_ns, "default")
    rows = query(store, "SELECT config, median_ns FROM results WHERE phase = 'baseline'")
    assert rows == [{"config": "{}", "median_ns": 50}]
    [precedent] = coordinator.store.precedents(Query("fake", shapes=({"m": 2},)))
    assert [one.config["x"] for one in precedent.sources[0].observations] == [1, 2, 0]

    [again] = worker(150).run(coordinator, replace(REQUEST, recheck=True))
    assert (again.baseline_ns, again.checked_against) == (pytest.approx(150), "default")


def test_a_default_that_a_shape_rules_out_cannot_stand_in_for_the_reference(coordinator):
    request = replace(REQUEST, shapes=({"m": 1}, {"m": 0}))
    simulated = worker(50, constraints=("x != m",), checked_against="default")
    assert not simulated.run(coordinator, request)
    assert "breaks the constraint 'x != m' for m=0" in simulated.status.message
    assert len(worker(50, constraints=("x != m",)).run(coordinator, request)) == 2


def test_drift_that_hits_both_leaves_their_ratio(coordinator):
    simulated = worker(50)

    def drifting(lease):
        report = simulated(lease)
        if lease.kind is not TrialKind.CONFIRM:
            return report
        count = len(report.measurements[0].samples_ns)
        taken = (
            replace(one, samples_ns=tuple(one.median_ns * (1 + i) for i in range(count)))
            for one in report.measurements
        )
        return replace(report, measurements=tuple(taken))

    [answer] = simulated.run(coordinator, REQUEST, drifting)
    assert answer.baseline_ns / answer.median_ns == pytest.approx(0.5)


def test_a_baseline_that_fails_gets_a_note_until_it_is_tried_again(coordinator):
    for simulated in (worker(None), worker(50)):
        [answer] = simulated.run(coordinator, REQUEST)
        assert answer.confirmed and answer.baseline_ns is None and not simulated.status.failures
        [note] = coordinator.store.find(Query(job=simulated.status.id)).notes
        assert "The baseline failed" in note and "It crashed." in note
    [answer] = simulated.run(coordinator, replace(REQUEST, retry_failed=True))
    assert answer.baseline_ns and not coordinator.store.find(Query(job=3)).notes


def test_a_report_with_two_baselines_is_refused(coordinator):
    simulated = worker(50)

    def twice(lease):
        report = simulated(lease)
        more = report.measurements[-1:] if lease.kind is TrialKind.CONFIRM else ()
        return replace(report, measurements=report.measurements + more)

    with pytest.raises(InputError, match="at most one baseline"):
        simulated.run(coordinator, REQUEST, twice)
