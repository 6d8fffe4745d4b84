"""One job and one budget for the kernels of a capture."""

import base64
import os
from collections import Counter
from contextlib import closing

import pytest

from support import query, wait_for
from support.simulated import CPU, Simulated
from support.simulated_capture import Captured, request_for, run
from tilewright_core.answer import Query
from tilewright_core.errors import InputError
from tilewright_core.job import JobRequest, JobState
from tilewright_core.target import Target
from tilewright_core.trial import TrialKind
from tilewright_db.engine.database import Database
from tilewright_server.coordinator import Coordinator

GPU = Target("cuda", "Test GPU", "cuda 1", "90")
SPACE = {"x": list(range(30))}


def slope(shape, config):
    """The default takes 100 us for each unit of size, and the last config 42."""
    return shape["m"] * (100_000 - 2000 * config["x"])


def captured(name, calls, space=SPACE, time_ns=slope, target=CPU, **options):
    return Captured(name, calls, Simulated(time_ns, space, target=target), **options)


def test_kernels_for_two_devices_are_stored_apart_and_a_broken_one_fails_alone(coordinator):
    small = {"x": [0, 10, 25]}
    kernels = [
        captured("host", {1: 30}, small),
        captured("broken", {1: 60}, unreadable="No module named fla."),
        captured("device", {1: 6, 4: 4}, small, target=GPU, rivals=({"x": 10},)),
    ]
    status, found = run(coordinator, kernels, (GPU, CPU))
    assert (status.state, status.kernel, status.kernels) == (JobState.DONE, "work", 3)
    assert {(a.kernel, a.kernel_version, a.device, a.config["x"]) for a in found.answers} == {
        ("host", "host-1", CPU.device, 25),
        ("device", "device-1", GPU.device, 25),
    }
    assert not found.complete and found.notes == ("broken: No module named fla.",)
    saved = status.savings
    assert saved.time_saved == pytest.approx((30 * 50 + 22 * 30) / (30 * 100 + 22 * 80))
    assert (saved.time_covered, saved.calls_covered, saved.kernels_untimed) == (1, 0.4, 1)

    leases = []
    assert run(coordinator, kernels, (GPU, CPU), leases=leases)[1] == found
    assert {lease.kind for lease in leases} == {TrialKind.DESCRIBE}


def test_a_time_budget_holds_and_goes_to_the_shapes_that_cost_most(alone):
    tail = dict.fromkeys(range(1, 80), 1)
    kernels = [captured(f"k{i}", tail) for i in range(4)]
    # Neither is called most, and the sizes do not show that the second is slow.
    kernels[2] = captured("k2", tail | {2: 400, 5000: 20})
    kernels.append(captured("slow", {1: 1}, time_ns=lambda *given: 50_000 * slope(*given)))
    status, found = run(alone, kernels, time_s=120.0)
    assert 110 < status.elapsed_s <= 132
    deep = {(a.kernel, a.shape["m"]): a for a in found.answers if a.trials >= 25}
    assert deep.keys() == {("k2", 5000), ("slow", 1)} and all(a.confirmed for a in deep.values())
    assert found.complete and len(found.answers) < 40
    assert any("more: The budget ran out before it was reached." in note for note in found.notes)
    total = 4 * sum(tail) + 399 * 2 + 20 * 5000 + 50_000
    assert status.savings.time_covered == pytest.approx(150_000 / total, abs=0.01)
    assert 0.5 < status.savings.time_saved < 0.58 and status.savings.time_estimated > 0


def test_a_budget_of_trials_is_spent_exactly_though_the_shapes_are_more(alone):
    kernels = [captured(name, {m: 100 // m**2 for m in range(1, 11)}) for name in "abc"]
    status, found = run(alone, kernels, total_trials=20)
    assert status.tried == 20 and all(answer.confirmed for answer in found.answers)
    assert max(found.answers, key=lambda answer: answer.trials).shape == {"m": 1}
    again, same = run(alone, kernels, total_trials=20)
    assert (again.tried, again.reused, same.answers) == (20, 20, found.answers)
    assert run(alone, kernels, total_trials=30)[0].tried == 30


def test_a_kernel_that_cannot_be_replayed_is_soon_given_up(alone):
    kernels = [captured("bad", dict.fromkeys(range(1, 40), 9), unprepared="Unknown indices.")]
    leases = []
    status, _ = run(alone, kernels, leases=leases)
    assert status.state is JobState.FAILED
    assert status.message == "bad: Given up after 5 of its shapes failed. Unknown indices."
    assert len(leases) < 10


def crashing_at_20(shape, config):
    return None if config["x"] == 20 else slope(shape, config)


LISTED = tuple({"x": x} for x in (3, 20, 10, 5))


def test_the_fastest_right_one_of_an_autotuners_list_is_the_config_to_beat(coordinator):
    kernels, leases = [captured("k", {1: 1}, time_ns=crashing_at_20, rivals=LISTED)], []
    _, found = run(coordinator, kernels, trials=2, leases=leases)
    searched = [one.configs[0]["x"] for one in leases if one.kind is TrialKind.SEARCH]
    assert searched == [0, 3, 20, 10, 5]
    [kept] = found.answers
    assert (kept.config, kept.is_default, kept.speedup) == ({"x": 10}, True, 1)

    for options in ({}, {"recheck": True}):
        status, found = run(coordinator, kernels, **options)
        [won] = found.answers
        assert (won.config, won.is_default, won.default_ns) == ({"x": 29}, False, 80_000)
        assert won.speedup == pytest.approx(80 / 42)
    assert status.tasks[0].verdict == "good"
    [sweep] = coordinator.store.sweeps(Query("k")).sweeps
    assert sweep.default == {"x": 10}


def test_the_confirmation_corrects_the_search_on_which_of_the_list_is_fastest(alone):
    seen = Counter()

    def flattered_at_first(shape, config):
        seen[config["x"]] += 1
        return 1000 if config["x"] == 5 and seen[5] == 1 else slope(shape, config)

    kernels = [captured("k", {1: 1}, time_ns=flattered_at_first, rivals=LISTED)]
    [answer] = run(alone, kernels, trials=1)[1].answers
    assert (answer.config, answer.is_default, answer.speedup) == ({"x": 20}, True, 1)


@pytest.mark.parametrize("picked", [False, True])
def test_a_list_that_is_partly_timed_gives_an_answer_only_if_its_pick_is_known(alone, picked):
    kernels = [captured("k", {1: 1}, rivals=LISTED, picked=picked)]
    status, found = run(alone, kernels, total_trials=2)
    stored = query(alone.database.name, "SELECT * FROM best_configs WHERE config IS NOT NULL")
    assert status.tried == 2 and len(stored) == len(found.answers) == picked
    if picked:
        assert found.answers[0].is_default and found.answers[0].confirmed
    else:
        assert "its autotuner's list was timed" in found.notes[0] and not found.complete
    assert run(alone, kernels, total_trials=5)[1].answers[0].config == {"x": 20}


def test_launches_are_never_stored_and_are_dropped_with_their_job(tmp_path):
    secret = os.urandom(24).hex().encode()
    kernel = captured("k", {1: 1}, {"x": [0, 1]}, private=secret)
    with closing(Coordinator(Database(tmp_path / "a.db"))) as first:
        job = first.submit_capture(request_for([kernel]), [kernel.bundle]).job
        assert first.bundle(kernel.bundle.address).private[0].content == secret
    with closing(Coordinator(Database(tmp_path / "a.db"))) as second:
        wait_for(lambda: second.store.job(job).state is JobState.INTERRUPTED)
        assert "Run the command again" in second.store.job(job).message
        assert run(second, [kernel])[1].complete
        second.maintenance.step()
        with pytest.raises(InputError):
            second.bundle(kernel.bundle.address)
        with pytest.raises(InputError, match="Give the capture"):
            second.submit(JobRequest("k", (), recheck=True), None)
        stored = b"".join(path.read_bytes() for path in tmp_path.glob("a.db*"))
    assert b"k-1" in stored
    assert not any(form in stored for form in (secret, base64.b64encode(secret)))


def test_a_job_whose_files_did_not_all_arrive_is_refused(alone):
    kernels = [captured(name, {1: 1}, private=b"1") for name in "ab"]
    with pytest.raises(InputError, match="did not arrive"):
        alone.submit_capture(request_for(kernels), [kernels[0].bundle])
    with pytest.raises(InputError, match="SubmitCapture"):
        alone.submit(JobRequest("a", ({"m": 1},)), kernels[0].bundle)
    assert not alone.store.jobs(10)


def test_a_cheap_shape_that_is_soon_searched_does_not_take_a_dear_ones_confirmation(alone):
    kernels = [captured("cheap", {1: 1}, {"x": [0, 1]}), captured("dear", {1: 5}, {"x": range(49)})]
    _, found = run(alone, kernels, time_s=40.0, confirm_s=35.0)
    assert {answer.kernel: answer.confirmed for answer in found.answers}["dear"]
