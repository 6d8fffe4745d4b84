"""Timing modes, baselines, a shape's bytes, what results were held to, captures, and stopping."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("timing", sa.Text, nullable=False, server_default=""))
    op.add_column("problems", sa.Column("bytes", sa.Double))
    # Until now every kernel had a reference.
    op.add_column(
        "problems",
        sa.Column("checked_against", sa.Text, nullable=False, server_default="reference"),
    )
    op.add_column("answers", sa.Column("baseline_ns", sa.Double))

    json = sa.Text().with_variant(JSONB(), "postgresql")
    op.add_column(
        "kernels", sa.Column("captured", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("problems", sa.Column("rivals", json))
    op.add_column("jobs", sa.Column("kernels", json))
    op.add_column("tasks", sa.Column("kernel_index", sa.Integer))
    op.add_column("trials", sa.Column("kernel_index", sa.Integer))
    op.add_column("trials", sa.Column("compiles", sa.Boolean))

    op.add_column("trials", sa.Column("expected_gain", sa.Double))
    op.add_column("tasks", sa.Column("twins", sa.Integer, nullable=False, server_default="0"))
    op.add_column("tasks", sa.Column("stopped", sa.Text, nullable=False, server_default=""))

    when = "strftime('%Y-%m-%dT%H:%M:%fZ', x.measured_at, 'unixepoch')"
    # Replacing a view keeps its grants, and the views that people have built on it.
    verb = "CREATE OR REPLACE"
    if op.get_bind().dialect.name == "postgresql":
        when = "to_timestamp(x.measured_at)"
    else:
        op.execute("DROP VIEW best_configs")
        op.execute("DROP VIEW results")
        verb = "CREATE"
    identity = """k.name AS kernel, k.version AS kernel_version, p.device AS device,
        p.toolchain AS toolchain, p.timing AS timing, p.shape AS shape"""
    checked = "CASE WHEN p.timing <> 'imported' THEN p.checked_against END AS checked_against"
    joins = "JOIN problems p ON p.id = x.problem_id JOIN kernels k ON k.id = p.kernel_id"
    op.execute(f"""
        {verb} VIEW best_configs AS
        SELECT {identity}, x.config, x.is_default, x.confirmed, x.median_ns, x.default_ns,
            x.speedup, x.speedup_low, x.speedup_high, x.trials, x.source, {when} AS measured_at,
            x.baseline_ns, {checked}
        FROM answers x {joins}""")
    op.execute(f"""
        {verb} VIEW results AS
        SELECT x.id, {identity}, x.job_id AS job, x.config, x.phase, x.status, x.median_ns,
            x.paired_ns, x.message, x.samples_ns, x.build_s, x.check_s, x.timing_s,
            {when} AS measured_at, x.libraries, {checked}
        FROM measurements x {joins}""")
