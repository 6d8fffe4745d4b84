"""Results record the libraries that they ran, and winners what they were timed beside."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0004"
down_revision = "0003"

JSON = sa.Text().with_variant(JSONB(), "postgresql")


def upgrade() -> None:
    for table, names in {
        "kernels": "files",
        "jobs": "libraries installed",
        "tasks": "described stored_failures",
        "measurements": "libraries",
        "answers": "libraries compared",
    }.items():
        for name in names.split():
            op.add_column(table, sa.Column(name, JSON))
    op.add_column("answers", sa.Column("space_key", sa.Text))
    op.add_column(
        "answers", sa.Column("set_aside", sa.Boolean, nullable=False, server_default=sa.false())
    )

    when = "strftime('%Y-%m-%dT%H:%M:%fZ', x.measured_at, 'unixepoch')"
    # Replacing a view keeps its grants, and the views that people have built on it.
    verb = "CREATE OR REPLACE"
    if op.get_bind().dialect.name == "postgresql":
        when = "to_timestamp(x.measured_at)"
    else:
        op.execute("DROP VIEW results")
        verb = "CREATE"
    op.execute(f"""
        {verb} VIEW results AS
        SELECT x.id, k.name AS kernel, k.version AS kernel_version, p.device AS device,
            p.toolchain AS toolchain, p.timing AS timing, p.shape AS shape, x.job_id AS job,
            x.config, x.phase, x.status, x.median_ns, x.paired_ns, x.message, x.samples_ns,
            x.build_s, x.check_s, x.timing_s, {when} AS measured_at, x.libraries
        FROM measurements x
        JOIN problems p ON p.id = x.problem_id JOIN kernels k ON k.id = p.kernel_id""")
