"""What is asked of Ray's autoscaler, and which workers are kept."""

import pytest

from tilewright_core.fleet import Demand
from tilewright_worker.fleet.scaling import MAX_WORKERS, PATIENCE_S, STEP_S, Scaling


def job(kinds="", workers=1, device="", number=1):
    return Demand(number, tuple(kinds.split()), device, workers)


@pytest.mark.parametrize(
    ("jobs", "have", "asked"),
    [
        ([], {"CPU": 4}, {}),
        ([job("cuda", 3), job("hip", 2), job("tpu", 8)], {}, {"GPU": 5, "TPU": 8}),
        ([job("cpu", 10**6)], {}, {"CPU": MAX_WORKERS}),
        ([job(), job(number=2)], {}, {"CPU": 1}),
        ([job()], {"GPU": 8, "CPU": 64}, {"GPU": 1}),
        ([job(device="cuda")], {"CPU": 4}, {"GPU": 1}),
        ([job("cuda cpu")], {}, {"GPU": 1}),
        ([job("cuda cpu")], {"CPU": 4}, {"CPU": 1}),
    ],
)
def test_the_request_follows_the_jobs(jobs, have, asked):
    assert Scaling(60).plan(jobs, have, 0) == (set(asked), asked)


def test_a_named_model_may_be_on_any_node():
    assert Scaling(60).plan([job(device="H100")], {"CPU": 4}, 0) == (
        {"CPU", "GPU", "TPU"},
        {"GPU": 1},
    )


def test_workers_outlast_their_last_job_by_the_idle_time():
    scaling, have = Scaling(60), {"GPU": 1, "CPU": 1}
    scaling.plan([job("cuda")], have, 0)
    assert scaling.plan([job("cpu")], have, 59) == ({"CPU", "GPU"}, {"CPU": 1})
    assert scaling.plan([job("cpu")], have, 61) == ({"CPU"}, {"CPU": 1})


def test_an_unread_job_tries_another_kind_when_no_node_comes():
    scaling = Scaling(60)
    assert scaling.plan([job()], {}, 0)[1] == {"CPU": 1}
    assert scaling.plan([job()], {}, PATIENCE_S + 1)[1] == {"GPU": 1}


def test_pools_fill_under_an_autoscaler_that_grants_all_or_nothing():
    limits, have = {"CPU": 11, "GPU": 4, "TPU": 0}, {}
    scaling, jobs = Scaling(60), [job("cpu", 100), job("cuda", 3), job("tpu", 2)]
    for turn in range(40):
        request = scaling.plan(jobs, have, turn * STEP_S)[1]
        if all(count <= limits[resource] for resource, count in request.items()):
            have |= {key: max(count, have.get(key, 0)) for key, count in request.items()}
    assert have == {"CPU": 11, "GPU": 3}
