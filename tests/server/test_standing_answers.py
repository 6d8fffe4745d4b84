"""Which answer stands after edits, upgrades, small or broken jobs, loads and namesakes."""

import io
import random
from contextlib import closing
from dataclasses import replace

import pytest

from support import query
from support.simulated import CPU, Simulated
from tilewright_core import incumbent, stats
from tilewright_core.answer import Query
from tilewright_core.bundle import Bundle, SourceFile
from tilewright_core.errors import InputError
from tilewright_core.job import JobRequest
from tilewright_core.trial import Measurement, Phase, Status, TrialKind
from tilewright_db.dump import dump
from tilewright_db.dump.lines import DumpReader
from tilewright_db.dump.load import load
from tilewright_db.engine.database import Database
from tilewright_server.coordinator import Coordinator

FILE = Bundle((SourceFile("k.py", b"# a kernel"),))


def quicker(_, config):
    return 400 / max(config.values())


def worker(values=(1, 2, 4), name="rows", time_ns=quicker, **options):
    return Simulated(time_ns, {name: values}, **options)


def tune(coordinator, who, *sizes, file="a", answer=None, **options):
    shapes = tuple({"n": n} for n in sizes or (8,))
    request = JobRequest("fake", shapes, strategy="exhaustive", file=file, **options)
    return [one.config for one in who.run(coordinator, request, answer, FILE)]


def best(coordinator, name="fake"):
    return [answer.config for answer in coordinator.store.find(Query(name)).answers]


def leased(who, kind):
    return [config for lease in who.leases if lease.kind is kind for config in lease.configs]


def test_results_are_reused_only_with_the_libraries_that_they_ran(coordinator):
    old = worker(libraries={"acme": "1", "numpy": "n"})
    assert tune(coordinator, old) == [{"rows": 4}]
    new = replace(old, libraries={"acme": "2", "numpy": "n"}, leases=[])
    new.time_ns = lambda _, config: None if config["rows"] == 4 else quicker(_, config)
    assert tune(coordinator, new) == best(coordinator) == [{"rows": 2}]
    assert new.status.reused == 0 and len(leased(new, TrialKind.SEARCH)) == 3
    [sweep] = coordinator.store.sweeps(Query("fake")).sweeps
    assert [one.status for one in sweep.results] == ["ok", "ok", "crash"]

    tune(coordinator, new)
    assert len(new.leases) == 1 and new.status.reused == 3
    assert [(f.status, f.count) for f in new.status.failures] == [("crash", 1)]
    assert tune(coordinator, old) == best(coordinator) == [{"rows": 4}]
    assert not leased(old, TrialKind.SEARCH)


def test_a_library_that_changes_during_a_job_ends_it(coordinator):
    who = worker(libraries={"acme": "1"})

    def answer(lease):
        who.libraries = {"acme": "1" if len(who.leases) < 3 else "2"}
        return who(lease)

    tune(coordinator, who, answer=answer)
    assert who.status.state == "failed" and "acme changed during the job" in who.status.message


def test_only_configs_of_todays_space_count(coordinator):
    assert tune(coordinator, worker((1, 2, 8))) == [{"rows": 8}]
    assert tune(coordinator, narrower := worker((1, 2, 4))) == best(coordinator) == [{"rows": 4}]
    assert leased(narrower, TrialKind.SEARCH) == [{"rows": 4}]
    [sweep] = coordinator.store.sweeps(Query("fake")).sweeps
    assert [one.config["rows"] for one in sweep.results] == [4, 2, 1]
    assert tune(coordinator, worker((1, 2))) == best(coordinator) == [{"rows": 2}]
    tune(coordinator, worker((2, 1)))  # Another default.
    assert coordinator.store.find(Query("fake")).answers[0].is_default


def with_worker(coordinator, who):
    """Its worker comes first, since a job that has none may be taken by the other coordinator."""
    assert coordinator.lease(who.info, 0) is None
    return coordinator


def test_a_job_keeps_its_space_when_another_is_given_a_different_one(store):
    first, second = worker((1, 2, 8)), worker((1, 2, 4))
    with closing(Coordinator(Database(store))) as one, closing(Coordinator(Database(store))) as two:

        def answer(lease):
            if len(first.leases) == 1:
                with_worker(two, second).submit(JobRequest("fake", ({"n": 8},), seed=1), FILE)
                while not (other := two.lease(second.info, 1)):
                    pass
                two.report(second(other))
            return first(lease)

        assert tune(one, first, answer=answer) == [{"rows": 8}]


@pytest.mark.parametrize(
    "change", [{"version": "v2"}, {"target": replace(CPU, toolchain="cc 2")}], ids=str
)
def test_the_earlier_winner_is_a_finalist_of_the_smallest_job(store, change):
    with closing(Coordinator(Database(store))) as coordinator:
        tune(coordinator, worker())
    with closing(Coordinator(Database(store))) as coordinator:
        who = worker(**change)
        assert tune(coordinator, who, trials=1) == best(coordinator) == [{"rows": 4}]
        assert leased(who, TrialKind.CONFIRM) == [{"rows": 1}, {"rows": 4}]
        tune(coordinator, who, trials=1)
        assert len(who.leases) == 1


def test_a_new_parameter_takes_its_default_in_the_earlier_winner(coordinator):
    tune(coordinator, worker())
    wider = Simulated(quicker, {"rows": (1, 2, 4), "pad": (0, 1)}, version="v2")
    assert tune(coordinator, wider, trials=1) == best(coordinator) == [{"rows": 4, "pad": 0}]


def test_an_interrupted_job_displaces_nothing(coordinator):
    tune(coordinator, worker())
    edited = worker(version="v2")

    def answer(lease):
        if len(edited.leases) < 2:
            return edited(lease)
        coordinator.store.cancel(lease.job, interrupt=True)

    assert tune(coordinator, edited, answer=answer) == [{"rows": 1}]
    assert best(coordinator) == [{"rows": 4}]


@pytest.mark.parametrize("works", [(), (2,)])
@pytest.mark.parametrize("change", [{"version": "v2"}, {"libraries": {"acme": "2"}}], ids=str)
def test_a_job_in_which_the_default_fails_too_displaces_nothing(coordinator, change, works):
    sound = worker(libraries={"acme": "1"})
    tune(coordinator, sound)
    broken = replace(sound, time_ns=lambda _, c: 5 if c["rows"] in works else None, **change)
    assert tune(coordinator, broken) == [None]
    assert "winner stays rows=4" in broken.status.tasks[0].message
    assert best(coordinator) == [{"rows": 4}]
    assert coordinator.store.sweeps(Query("fake")).sweeps[0].results[0].config == {"rows": 4}
    assert tune(coordinator, sound) == [{"rows": 4}]


@pytest.mark.parametrize(
    ("status", "timeout_s", "rows"),
    [(Status.LOST, 60, 4), (Status.TIMEOUT, 1, 4), (Status.TIMEOUT, 60, 1), (Status.CRASH, 1, 1)],
)
def test_only_a_failure_of_its_own_displaces_a_winner(coordinator, status, timeout_s, rows):
    tune(coordinator, worker())
    edited = worker(version="v2")

    def answer(lease):
        report = edited(lease)
        failed = Measurement({"rows": 4}, Phase.CONFIRM, status, "No.")
        taken = [failed if one.config == failed.config else one for one in report.measurements]
        return replace(report, measurements=tuple(taken))

    tune(coordinator, edited, answer=answer, trials=1, timeout_s=timeout_s)
    assert best(coordinator) == [{"rows": rows}]


def test_a_noisy_re_timing_keeps_the_winner_and_a_clear_one_does_not():
    rng = random.Random(0)

    def timed(times, noise):
        return [[t * rng.lognormvariate(0, noise) for _ in range(stats.BLOCKS)] for t in times]

    noisy = [timed((120, 100), 0.2) for _ in range(200)]
    assert sum(stats.decide(samples, 0).winner == 1 for samples in noisy) < 130
    assert sum(incumbent.defended(samples, 0, 1).winner == 1 for samples in noisy) > 180
    assert incumbent.defended(timed((120, 100, 90), 0.01), 0, 1).winner == 2
    assert incumbent.defended(timed((100, 100), 0.001), 0, 1).winner == 0


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("small_first", [False, True])
@pytest.mark.parametrize("into_small", [False, True])
def test_a_smaller_job_from_a_dump_displaces_nothing(
    store, tmp_path, version, small_first, into_small
):
    places = [store, tmp_path / "other.db"]
    jobs = [
        (places[into_small], worker(), None),
        (places[not into_small], worker(version=version), 1),
    ]
    for place, who, trials in jobs[:: -1 if small_first else 1]:
        with closing(Coordinator(Database(place))) as coordinator:
            tune(coordinator, who, trials=trials)
    with closing(Coordinator(Database(store))) as coordinator:
        loaded_from(coordinator, places[1])
        assert best(coordinator) == [{"rows": 4}]
        assert tune(coordinator, worker()) == best(coordinator) == [{"rows": 4}]


def test_a_chain_of_winners_does_not_bring_the_first_back(coordinator):
    for version, fastest in (("v1", 4), ("v2", 2), ("v2", 8), ("v3", 16)):
        who = worker((1, fastest), version=version)
        assert tune(coordinator, who) == best(coordinator) == [{"rows": fastest}]


def test_different_kernels_of_one_name_are_never_mixed(coordinator):
    tune(coordinator, worker(version="aaaa"), 8, 16)
    tune(coordinator, worker(name="unroll", version="bbbb"), 16, 32, file="b")
    recheck = JobRequest("fake", (), recheck=True)
    for ask in (
        coordinator.store.find,
        coordinator.store.sweeps,
        lambda _: coordinator.submit(recheck, None),
    ):
        with pytest.raises(InputError, match=r"fake@bbbb \(unroll\); fake@aaaa \(rows\)"):
            ask(Query("fake"))
    assert best(coordinator, "fake@aa") == [{"rows": 4}] * 2
    assert best(coordinator, "fake@bbbb") == [{"unroll": 4}] * 2
    who = worker(version="aaaa")
    who.run(coordinator, replace(recheck, entry="fake@aaaa"))
    assert [(t.shape["n"], t.verdict) for t in who.status.tasks] == [(8, "good"), (16, "good")]


def test_another_file_with_the_same_parameters_is_kept_apart(coordinator, store):
    tune(coordinator, worker(version="aaaa"), 8, 16)
    assert tune(coordinator, worker(version="bbbb"), 16, file="b", trials=1) == [{"rows": 4}]
    found = coordinator.store.find(Query("fake"))
    assert [(a.shape["n"], a.kernel_version) for a in found.answers] == [(16, "bbbb")]
    assert found.complete and "Left out: fake@aaaa" in found.notes[0]
    tune(coordinator, worker(version="aaaa"), 8, file="b")  # So it was the same file, moved.
    found = coordinator.store.find(Query("fake"))
    assert len(found.answers) == 2 and not found.notes
    assert len(query(store, "SELECT 1 FROM best_configs")) == 3


def loaded_from(coordinator, path):
    with closing(Database(path)) as other:
        dump.write(other, file := io.BytesIO(), None)
    load(coordinator.database, DumpReader(io.BufferedReader(io.BytesIO(file.getvalue())), "dump"))


@pytest.mark.parametrize("theirs_first", [False, True])
@pytest.mark.parametrize("file", ["a", "b"])
def test_a_loaded_winner_waits_for_a_re_timing(coordinator, tmp_path, theirs_first, file):
    def here():
        tune(coordinator, worker((1, 2, 4, 8), version="v2"), trials=3)

    def there():
        with closing(Coordinator(Database(tmp_path / "other.db"))) as other:
            tune(other, worker((1, 8)), file=file)

    for job in (there, here) if theirs_first else (here, there):
        job()
    loaded_from(coordinator, tmp_path / "other.db")
    assert best(coordinator) == [{"rows": 4}]
    here()
    assert best(coordinator) == [{"rows": 8}]


def test_a_winner_that_another_job_confirms_meanwhile_keeps_its_place(store):
    small = worker(version="v2")
    with closing(Coordinator(Database(store))) as one, closing(Coordinator(Database(store))) as two:
        # The first looks for jobs that have no worker at any time, so let it do so at the worst.
        two.lease = lambda *asked, lease=two.lease: one.maintenance.step() or lease(*asked)

        def answer(lease):
            if lease.kind is TrialKind.CONFIRM:
                tune(with_worker(two, worker()), worker())
            return small(lease)

        assert tune(one, small, answer=answer, trials=1) == [{"rows": 1}]
        assert best(one) == [{"rows": 4}]


def test_a_default_that_won_is_not_displaced_by_failing_unless_that_is_asked_for(coordinator):
    tune(coordinator, worker((4, 2, 1)))
    broken = worker((4, 2, 1), time_ns=lambda _, config: 400 if config["rows"] == 1 else None)
    broken.run(coordinator, JobRequest("fake", (), recheck=True))
    assert "--retry-failed" in broken.status.tasks[0].message
    assert best(coordinator) == tune(coordinator, worker((4, 2, 1))) == [{"rows": 4}]
    broken.version = "v2"
    assert tune(coordinator, broken) == [None] and best(coordinator) == [{"rows": 4}]
    assert tune(coordinator, broken, retry_failed=True) == best(coordinator) == [{"rows": 1}]


def test_a_winner_that_an_edit_rules_out_gives_way_though_the_default_goes_too(coordinator):
    tune(coordinator, worker((2, 1, 4)))
    edited = worker((2, 1, 4), version="v2")

    def answer(lease):
        report = edited(lease)
        refused = {"status": Status.INVALID, "samples_ns": ()}
        taken = [replace(m, **refused) if m.config["rows"] > 1 else m for m in report.measurements]
        return replace(report, measurements=tuple(taken))

    assert tune(coordinator, edited, answer=answer) == best(coordinator) == [{"rows": 1}]


def test_a_winner_carries_over_to_a_shape_that_has_gained_a_default(coordinator):
    tune(coordinator, worker())
    typed = worker(version="v2")

    def answer(lease):
        report = typed(replace(lease, shapes=({"n": 8, "dtype": "float64"},)))
        if report.description:
            described = replace(report.description, shape_defaults={"dtype": "float64"})
            return replace(report, description=described)
        return report

    assert tune(coordinator, typed, answer=answer, trials=1) == [{"rows": 4}]
    [found] = coordinator.store.find(Query("fake", shapes=({"n": 8},))).answers
    assert found.kernel_version == "v2"


def test_two_copies_of_a_file_part_when_each_is_edited(coordinator):
    for version, file, size in (("v1", "a", 8), ("v1", "b", 8), ("v2", "b", 16), ("v3", "a", 32)):
        tune(coordinator, worker(version=version), size, file=file)
    assert [answer.shape["n"] for answer in coordinator.store.find(Query("fake")).answers] == [32]
