"""The tables at the newest revision. They are private: the views are the public face."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

metadata = sa.MetaData()

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class Json(sa.TypeDecorator[Any]):
    """JSON with sorted keys: text on SQLite, jsonb on PostgreSQL."""

    impl = sa.JSON(none_as_null=True)
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> Any:
        if dialect.name != "postgresql":
            return self.impl
        from sqlalchemy.dialects.postgresql import JSONB

        return JSONB(none_as_null=True)


class now(FunctionElement[float]):
    """Seconds since 1970 on the database's clock, the only one that deadlines are read on."""

    type = sa.Double()
    inherit_cache = True


@compiles(now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS double precision)"


class member(FunctionElement[str]):
    """The text under a key of a JSON object."""

    type = sa.Text()
    inherit_cache = True


@compiles(member, "sqlite")
def _sqlite_member(element: member, compiler: Any, **options: Any) -> str:
    data, key = (compiler.process(clause, **options) for clause in element.clauses)
    return f"""json_extract({data}, '$."' || {key} || '"')"""


@compiles(member, "postgresql")
def _postgresql_member(element: member, compiler: Any, **options: Any) -> str:
    data, key = (compiler.process(clause, **options) for clause in element.clauses)
    return f"(CAST({data} AS jsonb) ->> {key})"


def _id() -> sa.Column[int]:
    return sa.Column("id", Id, primary_key=True)


def _link(table: str, **options: Any) -> sa.Column[int]:
    options.setdefault("nullable", False)
    return sa.Column(f"{table[:-1]}_id", Id, sa.ForeignKey(f"{table}.id"), **options)


def _needed(name: str, kind: Any, default: object = None) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, default=default)


# A blob is a bundle of one file with no path.
bundle_files = sa.Table(
    "bundle_files",
    metadata,
    sa.Column("bundle", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    _needed("path", sa.Text),
    _needed("content", sa.LargeBinary),
)

kernels = sa.Table(
    "kernels",
    metadata,
    _id(),
    _needed("name", sa.Text),
    _needed("version", sa.Text),
    _needed("entry", sa.Text),
    _needed("bundle", sa.Text),
    _needed("shape_defaults", Json),
    _needed("fixed_space", sa.Boolean),
    # Hashes of the paths that it has been tuned from, which tell it from others of its name.
    sa.Column("files", Json),
    # Its launches are in a capture and not here, so its bundle alone cannot run it.
    _needed("captured", sa.Boolean, False),
    # Among the versions of its name, as `families.record` numbers them. Imports' mean nothing.
    _needed("family", sa.Integer, 0),
    _needed("lineage", sa.Integer, 0),
    sa.Index("kernels_identity", "name", "version", unique=True),
)

# A problem is a result's identity without the config: what one answer is about.
problems = sa.Table(
    "problems",
    metadata,
    _id(),
    _link("kernels"),
    _needed("shape_key", sa.Text),
    _needed("shape", Json),
    _needed("device", sa.Text),
    _needed("toolchain", sa.Text),
    _needed("timing", sa.Text),
    _needed("kind", sa.Text),
    _needed("arch", sa.Text),
    sa.Column("space", Json),
    sa.Column("default_config", Json),
    sa.Column("flops", sa.Double),
    # What an imported file said beside its rows, for writing that tool's formats again.
    # For a layout kernel that a model has steered, `program` is the key of its program's blob.
    sa.Column("details", Json),
    # Measurements up to this id are not reused: a recheck showed that something has since changed.
    _needed("stale_through", Id, 0),
    sa.Column("bytes", sa.Double),
    # It means nothing for imported results.
    _needed("checked_against", sa.Text, "reference"),
    # An autotuner's list. `default_config` is then the fastest of it, as far as that is known.
    sa.Column("rivals", Json),
    sa.Index(
        "problems_identity", "kernel_id", "shape_key", "device", "toolchain", "timing", unique=True
    ),
)

jobs = sa.Table(
    "jobs",
    metadata,
    _id(),
    _needed("key", sa.Text),
    _needed("kernel", sa.Text),
    _needed("entry", sa.Text),
    _needed("bundle", sa.Text),
    _needed("strategy", sa.Text),
    _needed("timeout_s", sa.Double),
    sa.Column("time_s", sa.Double),
    sa.Column("total_trials", sa.Integer),
    _needed("request", Json),
    _needed("priority", sa.Integer, 0),
    _needed("state", sa.Text),
    _needed("message", sa.Text, ""),
    # A shared job outlives its coordinator; any other ends with the command that began it.
    _needed("shared", sa.Boolean),
    _needed("owner", sa.Text),
    _needed("owner_seen_at", sa.Double),
    _needed("device_kinds", Json),
    _needed("compiles", sa.Boolean, False),
    sa.Column("siblings", Json),
    _needed("declined", Json),
    sa.Column("target", Json),
    _needed("submitted_at", sa.Double),
    sa.Column("started_at", sa.Double),
    sa.Column("finished_at", sa.Double),
    # Time that an interrupted run of the same request had already spent.
    _needed("carried_s", sa.Double, 0.0),
    _needed("model_s", sa.Double, 0.0),
    # The libraries that its trials have imported, and how its first worker found earlier jobs'.
    sa.Column("libraries", Json),
    sa.Column("installed", Json),
    # As the request has it. Every lease carries it, and a request is too long to read so often.
    _needed("timing", sa.Text, ""),
    # For a capture, a `KernelState` for each kernel. `target` is then one of theirs, for show.
    sa.Column("kernels", Json),
    # The person whose job it is, where `owner` is its coordinator. Empty if the token had no name.
    _needed("submitter", sa.Text, ""),
    _needed("label", sa.Text, ""),
    sa.Index("jobs_by_state", "state"),
    sa.Index("jobs_by_key", "key"),
)

tasks = sa.Table(
    "tasks",
    metadata,
    _id(),
    _link("jobs"),
    _link("problems"),
    _needed("state", sa.Text),
    _needed("message", sa.Text, ""),
    _needed("tried", sa.Integer, 0),
    _needed("reused", sa.Integer, 0),
    sa.Column("planned", sa.Integer),
    sa.Column("space_size", sa.Double),
    _needed("rounds", sa.Integer, 0),
    _needed("pruned_share", sa.Double, 0.0),
    _needed("spent_s", sa.Double, 0.0),
    _needed("weight", sa.Double, 1.0),
    # What the next round is expected to gain.
    sa.Column("gain", sa.Double),
    # Only releases before 0005 set it. An upgrade drops no column.
    _needed("quiet", sa.Integer, 0),
    # In a recheck, the winner that is on trial and how it fared.
    sa.Column("baseline", Json),
    _needed("verdict", sa.Text, ""),
    sa.Column("best_config", Json),
    sa.Column("best_ns", sa.Double),
    sa.Column("default_ns", sa.Double),
    # Its space and default, if a later job has since given the problem others.
    sa.Column("described", Json),
    # The failures among the results that it reused.
    sa.Column("stored_failures", Json),
    # Its place among the job's `kernels`, if that has any.
    sa.Column("kernel_index", sa.Integer),
    # The configs that `tried` leaves out, since each is the same kernel as another.
    _needed("twins", sa.Integer, 0),
    # Why its search ended: a `Stop`, or empty.
    _needed("stopped", sa.Text, ""),
    sa.Index("tasks_by_job", "job_id", "state"),
    sa.Index("tasks_by_problem", "problem_id"),
)

trials = sa.Table(
    "trials",
    metadata,
    _id(),
    _link("jobs"),
    _link("tasks", nullable=True),
    _needed("kind", sa.Text),
    _needed("target_key", sa.Text),
    _needed("state", sa.Text),
    _needed("attempt", sa.Integer, 0),
    # The attempts that a worker gave back, which do not count against the trial.
    _needed("returns", sa.Integer, 0),
    sa.Column("worker", sa.Text),
    sa.Column("deadline", sa.Double),
    _needed("configs", Json),
    sa.Column("reference", Json),
    sa.Column("reference_ns", sa.Double),
    sa.Column("round", sa.Integer),
    sa.Column("origin", sa.Text),
    sa.Column("predicted_ns", sa.Double),
    # Both only in a job that has `kernels`.
    sa.Column("kernel_index", sa.Integer),
    sa.Column("compiles", sa.Boolean),
    # What the model expected of its round.
    sa.Column("expected_gain", sa.Double),
    sa.Index("trials_by_state", "state", "target_key"),
    sa.Index("trials_by_job", "job_id", "state"),
)

measurements = sa.Table(
    "measurements",
    metadata,
    _id(),
    _link("problems"),
    _link("jobs", nullable=True),
    _link("trials", nullable=True),
    _needed("config", Json),
    _needed("phase", sa.Text),
    _needed("status", sa.Text),
    _needed("message", sa.Text),
    sa.Column("median_ns", sa.Double),
    # The time with drift taken out: its ratio to the reference, times the reference's first time.
    sa.Column("paired_ns", sa.Double),
    _needed("samples_ns", Json),
    _needed("build_s", sa.Double),
    _needed("check_s", sa.Double),
    _needed("timing_s", sa.Double),
    sa.Column("timeout_s", sa.Double),
    sa.Column("binary", sa.Text),
    sa.Column("reads", Json),
    # The measurement whose time this one shares, since both configs are the same kernel.
    sa.Column("twin_of", Id),
    _needed("measured_at", sa.Double),
    sa.Column("libraries", Json),
    # `paired_ns` as it was stored, while the time that set its scale is retracted.
    sa.Column("first_paired_ns", sa.Double),
    sa.Index("measurements_in_order", "problem_id", "id"),
    sa.Index("measurements_by_problem", "problem_id", "phase"),
    sa.Index("measurements_by_job", "job_id", "status"),
    sqlite_autoincrement=True,
)

answers = sa.Table(
    "answers",
    metadata,
    _link("problems", primary_key=True, autoincrement=False),
    sa.Column("config", Json),
    _needed("is_default", sa.Boolean),
    _needed("confirmed", sa.Boolean),
    sa.Column("median_ns", sa.Double),
    sa.Column("default_ns", sa.Double),
    sa.Column("speedup", sa.Double),
    sa.Column("speedup_low", sa.Double),
    sa.Column("speedup_high", sa.Double),
    _needed("trials", sa.Integer),
    _needed("source", sa.Text),
    # After a recheck, the winner as it was tuned. Later rechecks are held against that too.
    sa.Column("baseline", Json),
    _needed("measured_at", sa.Double),
    # When a job last ended on this answer, which is later if the job had nothing new to measure.
    _needed("given_at", sa.Double),
    # What a confirmed answer rests on: `answers.Evidence`.
    sa.Column("libraries", Json),
    sa.Column("compared", Json),
    sa.Column("space_key", sa.Text),
    # It was never held against the winner that stands for its shape, so being newer does not count.
    _needed("set_aside", sa.Boolean, False),
    # The time of the kernel's `baseline=`, which has nothing to do with `baseline` above.
    sa.Column("baseline_ns", sa.Double),
)

# Each says which results not to believe: a job's, a worker's or a kernel version's.
retractions = sa.Table(
    "retractions",
    metadata,
    _id(),
    _needed("key", sa.Text),
    _link("jobs", nullable=True),
    _link("kernels", nullable=True),
    _needed("worker", sa.Text),
    sa.Column("since_at", sa.Double),
    sa.Column("until_at", sa.Double),
    _needed("reason", sa.Text),
    _needed("results", sa.Integer),
    _needed("made_by", sa.Text),
    _needed("made_at", sa.Double),
    _needed("undone_by", sa.Text, ""),
    sa.Column("undone_at", sa.Double),
    sa.Index("retractions_identity", "key", unique=True),
)

# Rows of `answers` that were displaced, and that a retraction or its undoing may bring back.
earlier_answers = sa.Table(
    "earlier_answers",
    metadata,
    _id(),
    _link("problems"),
    # Null if the problem had none.
    sa.Column("answer", Json),
    # Where a retraction displaced it, a digest of the results that the problem had until then.
    _needed("basis", sa.Text),
    _needed("kept_at", sa.Double),
    sa.Index("earlier_answers_by_problem", "problem_id"),
)

# What `import --replace` has removed. All rows and answers of one import have the same time.
replaced_imports = sa.Table(
    "replaced_imports",
    metadata,
    _link("problems", primary_key=True),
    sa.Column("measured_at", sa.Double, primary_key=True),
)

# Retracted measurements are moved here, so that no reader has to know of retractions. It is not in
# `metadata`, since a dump lists its rows with the other measurements.
retracted = sa.Table(
    "retracted",
    sa.MetaData(),
    *(sa.Column(c.name, c.type, primary_key=c.primary_key) for c in measurements.c),
)


def every_row(table: sa.Table) -> Any:
    """The table or, for `measurements`, that with the retracted rows."""
    if table is not measurements:
        return table
    return sa.union_all(sa.select(measurements), sa.select(retracted)).subquery("every_measurement")
