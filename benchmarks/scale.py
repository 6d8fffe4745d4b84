"""How much one coordinator serves, on loopback, with PostgreSQL flushing every commit.

throughput  64 workers whose trials take no time, against as many on Optuna's storage
busy        32 workers whose trials sleep, on a 100-shape job under the learned model
growth      a lease and a `best` query at 100,000 and at 1,000,000 measurements
"""

import argparse
import functools
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
import scale_fleet as fleet
import scale_growth

from tilewright_core.answer import Query
from tilewright_core.job import JobRequest, JobState

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support.postgres import Postgres

WARM_UP_S, WINDOW_S = 5.0, 20.0


def rate(results, pid=None):
    """Results a second, and the process's processor time for each."""

    def read():
        return results.value, sum(psutil.Process(pid).cpu_times()[:2]), time.perf_counter()

    while not results.value:
        time.sleep(0.1)
    time.sleep(WARM_UP_S)
    before = read()
    time.sleep(WINDOW_S)
    count, cpu_s, wall_s = (after - first for after, first in zip(read(), before, strict=True))
    return count / wall_s, cpu_s / count


@functools.cache
def _storage(url):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    url = url.replace("postgresql:", "postgresql+psycopg:")
    return optuna.storages.RDBStorage(url, engine_kwargs={"pool_size": 32})


def _optuna_worker(url, name, results):
    import optuna

    sampler, [shape] = optuna.samplers.RandomSampler(), fleet.shapes(1)
    study = optuna.load_study(study_name="gemm", storage=_storage(url), sampler=sampler)
    while True:
        trial = study.ask()
        config = {key: trial.suggest_categorical(key, v) for key, v in fleet.PARAMETERS.items()}
        study.tell(trial, fleet.time_ns(shape, config))
        with results.get_lock():
            results.value += 1


def throughput(postgres, options):
    import optuna

    with fleet.serving(postgres.new_database()) as (remote, pid), fleet.fleet(remote, 64) as totals:
        job = remote.submit(
            JobRequest("gemm", fleet.shapes(50), trials=1000, strategy="random"), None
        )
        ours, cpu_s = rate(totals[0], pid)
        assert remote.job(job.job).state is JobState.RUNNING, "the job was too short"
    print(
        f"Tilewright, 64 workers: {ours:.0f} results/s, "
        f"{1000 * cpu_s:.2f} ms of the coordinator's processor time each"
    )
    for count in (64, 4):
        url, results = postgres.new_database(), fleet.counter("q")
        optuna.create_study(study_name="gemm", storage=_storage(url))
        with fleet.running(_optuna_worker, count, (url,), (results,)):
            theirs, _ = rate(results)
        print(f"Optuna, {count} workers: {theirs:.1f} results/s, a ratio of {ours / theirs:.1f}")


def busy(postgres, options):
    request = JobRequest("gemm", fleet.shapes(100), trials=options.trials)
    with (
        fleet.serving(postgres.new_database()) as (remote, pid),
        fleet.fleet(remote, options.workers, 2.0) as (_, busy_s),
    ):
        started, job = time.perf_counter(), remote.submit(request, None).job
        while (status := remote.job(job)).state.is_open:
            time.sleep(0.25)
        wall_s, answers = time.perf_counter() - started, remote.find(Query(job=job)).answers
        assert status.state is JobState.DONE and all(answer.confirmed for answer in answers)
        print(
            f"{options.workers} workers, {status.tried:,} trials in {wall_s:.0f} s: "
            f"{busy_s.value / options.workers / wall_s:.1%} busy; the model thought for "
            f"{status.model_s / wall_s:.0%} of the time; "
            f"peak memory {scale_growth.peak_mb(pid):.0f} MB"
        )


def growth(postgres, options):
    scale_growth.run("PostgreSQL", [postgres.new_database() for _ in scale_growth.SIZES])
    with tempfile.TemporaryDirectory() as folder:
        scale_growth.run("SQLite", [f"{folder}/{size}.db" for size in scale_growth.SIZES])


def main():
    parts = {part.__name__: part for part in (throughput, busy, growth)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=list(parts), help="by default, all")
    parser.add_argument("--trials", type=int, default=100, help="for each shape, in busy")
    parser.add_argument("--workers", type=int, default=32, help="in busy")
    options = parser.parse_args()
    with closing(Postgres()) as postgres:
        for name in [options.part] if options.part else parts:
            parts[name](postgres, options)


if __name__ == "__main__":
    main()
