"""The time of a lease and of a `best` query, in stores of two sizes that are asked in turn."""

import random
import statistics
import time
from contextlib import ExitStack, closing

import psutil
import scale_fleet as fleet
import sqlalchemy as sa

from tilewright_core.answer import Query
from tilewright_core.codec import to_data
from tilewright_core.job import JobRequest
from tilewright_core.space import Space
from tilewright_core.trial import WorkerInfo
from tilewright_core.values import digest
from tilewright_db.engine import tables
from tilewright_db.engine.database import Database

SIZES = (100_000, 1_000_000)
PER_SHAPE = 200
"""100 trials, each with its candidate and its reference."""
ASKED = 400
WORKER = WorkerInfo("w", fleet.TARGET)


def shape(number):
    return {"m": 8 + number % 100 * 8, "n": 8 + number // 100 * 8, "k": 512}


def finish(remote, request):
    job = remote.submit(request, None).job
    while remote.job(job).state.is_open:
        if lease := remote.lease(WORKER, 0.05):
            remote.report(fleet.answer(lease))


def fill(db, measurements):
    """Tunes one shape, and copies its job's rows for as many more as make up the size."""
    with fleet.serving(db) as (remote, _):
        finish(remote, JobRequest("gemm", (shape(0),), trials=PER_SHAPE // 2, strategy="random"))
    numbers = range(1, measurements // PER_SHAPE)
    with closing(Database(db)) as database, database.write() as connection:
        [first] = connection.execute(sa.select(tables.problems)).mappings()
        rows = [
            {**first, "id": n + 1, "shape": shape(n), "shape_key": digest(shape(n))}
            | {"space": to_data(Space.of(fleet.PARAMETERS, (), shape(n)))}
            for n in numbers
        ]
        connection.execute(sa.insert(tables.problems), rows)
        copies = sa.select((tables.problems.c.id - 1).label("n")).where(tables.problems.c.id > 1)
        copies, steps = copies.subquery(), dict.fromkeys(["problem_id", "job_id", "task_id"], 1)
        for table in (
            tables.jobs,
            tables.tasks,
            tables.trials,
            tables.measurements,
            tables.answers,
        ):
            count = connection.scalar(sa.select(sa.func.count()).select_from(table))
            steps["id"] = steps[f"{table.name[:-1]}_id"] = count
            moved = [c + copies.c.n * steps[c.name] if c.name in steps else c for c in table.c]
            source = sa.select(*moved).select_from(copies.join(table, sa.true()))
            connection.execute(sa.insert(table).from_select(table.c, source.order_by(copies.c.n)))
        if not database.is_sqlite:
            for name in ("problems", "jobs", "tasks", "trials", "measurements"):
                connection.exec_driver_sql(f"SELECT setval('{name}_id_seq', max(id)) FROM {name}")
            connection.exec_driver_sql("ANALYZE")
        return connection.scalar(sa.select(sa.func.count()).select_from(tables.measurements))


def timed(call, *arguments):
    started = time.perf_counter()
    return call(*arguments), time.perf_counter() - started


def peak_mb(pid):
    with open(f"/proc/{pid}/status") as status:
        peak = next((line.split()[1] for line in status if line.startswith("VmHWM")), None)
    return int(peak) / 1024 if peak else psutil.Process(pid).memory_info().rss / 2**20


def run(label, stores):
    counts = [fill(db, size) for db, size in zip(stores, SIZES, strict=True)]
    leases, bests = [[], []], [[], []]
    with ExitStack() as stack:
        servers = [stack.enter_context(fleet.serving(db)) for db in stores]
        request = JobRequest("gemm", fleet.shapes(8), trials=1000, strategy="random")
        jobs = [remote.submit(request, None).job for remote, _ in servers]
        for _ in range(ASKED):
            for i, (remote, _) in enumerate(servers):
                time.sleep(0.01)  # A trial's time, in which the planner fills the queue.
                lease, took_s = timed(remote.lease, WORKER, 4.0)
                remote.report(fleet.answer(lease))
                leases[i].append(took_s)
                wanted = shape(random.randrange(SIZES[i] // PER_SHAPE))
                found, took_s = timed(remote.find, Query("gemm", shapes=(wanted,)))
                assert found.complete
                bests[i].append(took_s)
        for (remote, _), job in zip(servers, jobs, strict=True):
            remote.cancel(job)
        # What takes the most memory: the model with its history, and every answer at once.
        remote, pid = servers[-1]
        finish(remote, JobRequest("gemm", ({"m": 99, "n": 99, "k": 99},), trials=40))
        listed, took_s = timed(remote.find, Query("gemm"))
        peak = peak_mb(pid)
    print(f"{label}: {counts[0]:,} and {counts[1]:,} measurements")
    for name, times in (("lease", leases), ("best", bests)):
        small, large = (1000 * statistics.median(each) for each in times)
        print(f"  {name}: {small:.2f} ms and {large:.2f} ms, a ratio of {large / small:.2f}")
    print(f"  all {len(listed.answers):,} answers: {took_s:.2f} s; peak memory {peak:.0f} MB")
