"""Runs Alembic on the connection, and in the transaction, that `schema.upgrade` hands it."""

from alembic import context

from tilewright_db.engine.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
