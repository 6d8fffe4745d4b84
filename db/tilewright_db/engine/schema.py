"""Which revision a database is at, and bringing it to the newest."""

from pathlib import Path

import sqlalchemy as sa

from tilewright_core.errors import InputError

VERSION_TABLE = "tilewright_version"
VIEWS = ("best_configs", "results", "current_answers", "job_status")
REVISIONS = ("0001", "0002", "0003", "0004", "0005", "0006", "0007")
"""Oldest first. Listed here so that opening a current database need not import Alembic."""


def revision(connection: sa.Connection, name: str) -> str | None:
    """The database's revision; None when it is empty. Refuses a foreign or a newer one."""
    inspector = sa.inspect(connection)
    # Other views may be an extension's, which a managed server puts in every database.
    present = inspector.get_table_names() or [v for v in inspector.get_view_names() if v in VIEWS]
    if not present:
        return None
    if VERSION_TABLE not in present:
        raise InputError(
            f"{name} is not a Tilewright database: it holds other tables "
            f"({', '.join(present[:3])}). It was left as it is; choose another with --db."
        )
    found = connection.scalar(
        sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE))
    )
    if found not in REVISIONS:
        raise InputError(
            f"{name} was written by a newer Tilewright (schema {found}; this one reads up to "
            f"{REVISIONS[-1]}). It was left as it is; upgrade Tilewright to open it."
        )
    return str(found)


def upgrade(connection: sa.Connection) -> None:
    """Migrates inside the caller's transaction, so that a failure changes nothing."""
    from alembic import command
    from alembic.config import Config

    from tilewright_db.results import families

    config = Config()
    folder = Path(__file__).parents[1] / "migrations"
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    config.attributes["connection"] = connection
    command.upgrade(config, "head")
    families.record(connection)
