"""Which imports were replaced, so that a merge does not bring them back."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "replaced_imports",
        sa.Column("problem_id", ID, sa.ForeignKey("problems.id"), primary_key=True),
        sa.Column("measured_at", sa.Double, primary_key=True),
    )
