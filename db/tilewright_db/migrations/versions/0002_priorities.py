"""Jobs have priorities, and a worker that is stopping can return a trial at no cost to it."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("priority", sa.Integer, nullable=False, server_default="0"))
    op.add_column("trials", sa.Column("returns", sa.Integer, nullable=False, server_default="0"))
