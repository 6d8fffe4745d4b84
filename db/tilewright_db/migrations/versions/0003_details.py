"""A problem keeps what an imported file said beside its rows."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("problems", sa.Column("details", sa.Text().with_variant(JSONB(), "postgresql")))
